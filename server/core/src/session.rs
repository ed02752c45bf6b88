//! A session's live window, as an adapter reads it.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Item, ItemId};

#[derive(Clone, Debug, Default)]
pub struct Session {
    pub cwd: Option<PathBuf>,
    /// The name that the user or the agent gave it. Without one, the first prompt serves.
    pub title: Option<String>,
    pub model: Option<String>,
    /// The version of the agent that wrote it.
    pub version: Option<String>,
    /// The id of the session that this one was forked from.
    pub forked_from: Option<String>,
    pub permission_mode: Option<String>,
    /// What the agent's next request would hold, in order.
    pub items: Vec<Item>,
    /// The provider's counts for requests of this window, oldest first. Stale ones are left out.
    pub reports: Vec<Report>,
    pub calibration: Calibration,
    /// What the agent's store states, or else a model table.
    pub window: Option<Window>,
    /// The agent's compaction that opened this window, and its failed attempts since.
    pub compactions: Vec<NativeCompaction>,
    /// Whether an earlier window comes before this one.
    pub has_earlier: bool,
    /// Whether the store shows a turn that has not ended. Only with a live process does that mean busy.
    pub mid_turn: bool,
    pub problems: Vec<Problem>,
    /// What the adapter needs to write a successor. Nothing else looks inside.
    pub native: serde_json::Value,
}

impl Session {
    /// The largest request that the provider is known to have accepted.
    pub fn largest_request(&self) -> u64 {
        self.reports.iter().map(|report| report.input).chain(self.calibration.largest_request).max().unwrap_or(0)
    }

    /// Whether the window holds an item's words, in the item itself or quoted in another.
    pub fn says(&self, item: &Item) -> bool {
        let words = item.full_text();
        let is_copy = |own: &Item| own.texts() == item.texts() && own.images == item.images;
        self.items.iter().any(|own| is_copy(own) || item.images.is_empty() && own.text.contains(words.trim()))
    }

    pub fn index_of(&self, id: ItemId) -> Option<usize> {
        self.items.iter().position(|item| item.id == id)
    }
}

/// The provider's count for one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report {
    pub exchange: u32,
    /// The whole request, cached or not.
    pub input: u64,
    pub output: Option<u64>,
    /// False where the agent counted by itself or rounded.
    pub exact: bool,
}

/// What estimates rest on until the window has reports of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Calibration {
    /// Tokens of the system prompt and tools, with the [`crate::Kind::Preamble`] items.
    pub baseline: Option<u64>,
    /// UTF-8 bytes per token for this model. With neither this nor a report, the tokenizer counts.
    pub bytes_per_token: Option<f64>,
    /// The largest request of the windows that this one continues. It proves the model's window to be that large.
    pub largest_request: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub tokens: u64,
    pub source: WindowSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum WindowSource {
    /// The user's setting.
    Setting,
    /// Stated by the agent: in its store or settings, to a hook, or to its status line.
    Agent,
    /// A dated table of models.
    Table,
    /// Raised, because a request was larger than the size from any other source.
    Usage,
}

impl WindowSource {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Setting => "from your settings",
            Self::Agent => "as the agent states",
            Self::Table => "from the model table",
            Self::Usage => "raised to hold what was sent",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    /// A process has the session open and waits for the user.
    Idle,
    Busy,
    /// No process has the session open.
    Ended,
}

/// A compaction that the agent made or tried by itself. Any figure may be unknown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NativeCompaction {
    pub time: Option<Timestamp>,
    /// `manual`, `auto` or `overflow`.
    pub trigger: Option<String>,
    pub pre_tokens: Option<u64>,
    pub post_tokens: Option<u64>,
    pub duration_ms: Option<u64>,
    /// For a hand-over of ours, the digest. For an encrypted summary, a sentence that says so.
    pub summary: Option<Arc<str>>,
    /// The agent's own sentence, if it failed.
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub kind: ProblemKind,
    pub message: String,
    /// Where in the transcript, in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ProblemKind {
    /// A record that cannot be read, or a broken link between records. Compacting gives a clean session.
    Damage,
    /// The provider refused the last request as too long.
    Overflow,
    /// Something that the user should know about the figures, with nothing to fix.
    Notice,
}

impl Problem {
    pub fn damage(offset: Option<u64>, message: impl Into<String>) -> Self {
        Self { kind: ProblemKind::Damage, message: message.into(), offset }
    }

    /// Adds it, up to a number that a person can read. A megabyte of garbage is thousands of damaged lines.
    pub fn add_to(self, problems: &mut Vec<Self>) {
        const LISTED: usize = 20;
        match problems.len() {
            ..LISTED => problems.push(self),
            LISTED => problems.push(Self::damage(self.offset, "More records are damaged than are listed here")),
            _ => {}
        }
    }
}

/// What a way of handing over can carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capabilities {
    /// Structured calls and results.
    pub tools: bool,
    pub images: bool,
}

impl Capabilities {
    pub const ALL: Self = Self { tools: true, images: true };
}
