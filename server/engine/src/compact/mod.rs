//! Previewing a compaction, and applying it.

mod apply;
mod inputs;
mod lease;
mod live;
mod plugin;
mod preview;
mod queue;

pub(crate) use apply::verified;
pub(crate) use inputs::{Inputs, UNBOUNDED_BUDGET, request_limit};
pub(crate) use inputs::{git_folder, reply_room, unfinished_work};
use keepsake_core::ItemId;
use keepsake_core::plan::{Decision, KeepRecent, Profile};
pub use preview::{CacheCost, Explanation, Preview};
use serde::{Deserialize, Serialize};

use crate::history::{Phase, SessionRef};

/// What the user asks of a compaction. Whatever is left out comes from the settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Wish {
    pub budget: Option<u64>,
    pub keep_recent: Option<KeepRecent>,
    pub profile: Option<Profile>,
    /// Compact these items alone.
    pub only: Option<Vec<ItemId>>,
    /// Compact the items up to and including this one.
    pub up_to: Option<ItemId>,
    /// Do nothing unless the occupancy is above this many tokens.
    pub threshold: Option<u64>,
    /// Write a new session even where the running one could be changed.
    pub new_session: bool,
    /// Put this into the context, and compact nothing.
    pub bring: Option<crate::restore::Bring>,
    /// The summarizer, its model, and what the user wants of its summary. [`crate::Engine::summarize`] reads these.
    pub llm: Option<String>,
    pub model: Option<String>,
    pub instructions: Option<String>,
    /// What the summarizer made of them.
    pub written: Option<crate::summarize::Written>,
    /// What asked for it, for the history. Without one, `manual`.
    pub trigger: Option<String>,
}

impl Wish {
    /// For the history.
    fn choices(&self) -> Vec<String> {
        let choices = [
            self.budget.map(|budget| format!("budget {budget}")),
            self.keep_recent.map(|keep| format!("keep {keep}")),
            self.profile.map(|profile| format!("profile {}", serde_json::json!(profile).as_str().unwrap_or_default())),
            self.only.as_ref().map(|only| format!("only {}", keepsake_core::text::counted(only.len(), "item"))),
            self.bring.as_ref().and_then(|bring| Some(format!("pack {}", bring.pack.as_ref()?))),
            self.up_to.map(|item| format!("up to {item}")),
            self.threshold.map(|threshold| format!("above {threshold}")),
        ];
        choices.into_iter().flatten().collect()
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Size {
    pub tokens: u64,
    pub items: usize,
}

/// What `compact` prints.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub plan_id: ItemId,
    pub applied: bool,
    /// Absent for a preview that could be applied. With `skipped`, the first warning says why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    pub before: Size,
    pub after: Size,
    pub decisions: Vec<Decision>,
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_cost: Option<CacheCost>,
    /// What a model wrote for the digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summarizer: Option<crate::summarize::Report>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionRef>,
    /// A shell command line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resume_command: Option<String>,
}
