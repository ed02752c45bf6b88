//! The trigger's settings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Whether keepsake starts compactions by itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Never.
    Off,
    /// Only after a yes.
    #[default]
    Ask,
    /// Without asking, as far as `trigger.confirm` allows.
    Apply,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Confirm {
    /// Whenever the risk is not low.
    #[default]
    UnlessLowRisk,
    /// Only when the risk is critical.
    IfCritical,
    /// Never.
    Never,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unattended {
    /// Leave the question to an editor or a terminal.
    #[default]
    Postpone,
    /// Take a history that passes the verifier as a yes.
    ApplyIfValid,
    /// Turn the trigger off for the session.
    Disable,
}

/// Percentages are of the point where the agent compacts by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// From this percentage, compact if the gain is large and the risk is low.
    pub evaluate_at: u8,
    /// From this percentage, compact whatever the gain.
    pub recommend_at: u8,
    /// From this percentage, compact even if the trigger has not re-armed.
    pub force_at: u8,
    /// After a compaction, the trigger re-arms below this percentage.
    pub rearm_below: u8,
    /// The percentage of the request that must be freed for `evaluate_at` to act.
    pub min_gain: u8,
    /// The least time between two compactions.
    pub cooldown_seconds: u32,
    /// The least growth between two compactions.
    pub min_new_tokens: u64,
    /// When `auto = "apply"` still asks.
    pub confirm: Confirm,
    /// What a hook or a script does with a question, since it cannot ask.
    pub without_terminal: Unattended,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            evaluate_at: 65,
            recommend_at: 75,
            force_at: 90,
            rearm_below: 45,
            min_gain: 30,
            cooldown_seconds: 300,
            min_new_tokens: 10_000,
            confirm: Confirm::default(),
            without_terminal: Unattended::default(),
        }
    }
}

impl Settings {
    /// What is wrong with the thresholds taken together.
    pub fn conflict(&self) -> Option<String> {
        let Self { rearm_below, evaluate_at, recommend_at, force_at, min_gain, .. } = *self;
        let rises = [1, rearm_below, evaluate_at.saturating_sub(1)].is_sorted()
            && [evaluate_at, recommend_at, force_at, 100].is_sorted();
        (!rises || min_gain > 100).then(|| {
            format!(
                "`rearm_below` ({rearm_below}), `evaluate_at` ({evaluate_at}), `recommend_at` ({recommend_at}) and `force_at` \
                 ({force_at}) must rise from 1 to 100, and `min_gain` ({min_gain}) is at most 100"
            )
        })
    }

    /// Acts from `percent` on, with the other thresholds moved out of its way.
    #[must_use]
    pub fn with_threshold(&self, percent: u8) -> Self {
        let rearm_below = self.rearm_below.min((u16::from(percent) * 2 / 3) as u8).max(1);
        Self {
            evaluate_at: percent,
            recommend_at: percent,
            force_at: self.force_at.max(percent),
            rearm_below,
            ..self.clone()
        }
    }
}
