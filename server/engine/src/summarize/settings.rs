//! The `[summarizer]` settings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SummarizerConfig {
    /// Who writes a summary for each compaction that you start: `auto`, `claude`, `codex`, `opencode`, `anthropic`
    /// or `openai`. Without it, no model is called.
    pub llm: Option<String>,
    /// The main model, in place of the summarizer's default.
    pub model: Option<String>,
    /// A model to try before the main one.
    pub fast_model: Option<String>,
    /// What happens when no model gives a summary.
    pub on_failure: OnFailure,
    /// The address of the API, in place of `ANTHROPIC_BASE_URL` or `OPENAI_BASE_URL`.
    pub base_url: Option<String>,
    /// The names of the environment variables that hold API keys, to be tried in turn.
    pub key_variables: Vec<String>,
    /// The tokens that one request to the summarizer can hold, in place of what the model table says.
    pub window: Option<u64>,
    /// How long to wait for one reply, in seconds.
    pub timeout_seconds: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnFailure {
    /// Compact with the digest alone, and say so.
    #[default]
    Digest,
    /// Leave the history as it is.
    Stop,
}

impl Default for SummarizerConfig {
    fn default() -> Self {
        Self {
            llm: None,
            model: None,
            fast_model: None,
            on_failure: OnFailure::default(),
            base_url: None,
            key_variables: Vec::new(),
            window: None,
            timeout_seconds: 180.0,
        }
    }
}

impl SummarizerConfig {
    /// What is wrong with the values, with the key to point at.
    pub(crate) fn conflict(&self) -> Option<(&'static str, String)> {
        if let Some(Err(error)) = self.llm.as_deref().map(super::caller::check_name) {
            Some(("llm", error.to_string()))
        } else if !(0.01..=86_400.0).contains(&self.timeout_seconds) {
            Some(("timeout_seconds", "`timeout_seconds` must be from 0.01 to 86400".to_owned()))
        } else if self.window.is_some_and(|window| window < 8_000) {
            Some(("window", "the summarizer's `window` must be at least 8000".to_owned()))
        } else {
            None
        }
    }
}
