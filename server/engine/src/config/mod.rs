//! The settings. This type also generates the JSON Schema, the reference page and the editors' settings.

mod layers;

use std::collections::BTreeMap;

use keepsake_core::plan::{KeepRecent, Profile};
use keepsake_core::{Levels, Rule, trigger};
pub(crate) use layers::Layers;
pub use layers::{Mistake, PROJECT_FILE, Settings, check_project_file};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::summarize::SummarizerConfig;

/// What a project's file may set. It arrives with a cloned repository, so nothing here sends, runs or loses anything.
pub const PROJECT_KEYS: &[&str] = &[
    "window",
    "profile",
    "budget",
    "keep_recent",
    "warn_at",
    "high_at",
    "oversized_tokens",
    "auto_tag",
    "auto_threshold",
    "trigger.evaluate_at",
    "trigger.recommend_at",
    "trigger.force_at",
    "trigger.rearm_below",
    "trigger.min_gain",
    "rules",
];

/// keepsake's settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The context window in tokens, in place of what the agent or the model table says.
    #[schemars(range(min = 1))]
    pub window: Option<u64>,
    /// How hard to compact.
    pub profile: Profile,
    /// The size in tokens to compact the history to, in place of the profile's share.
    pub budget: Option<u64>,
    /// What stays verbatim at the end, in place of the profile's: a number of exchanges, or `"2 turns"`.
    pub keep_recent: Option<KeepRecent>,
    /// The gauge turns amber at this percentage of the point where the agent compacts.
    #[schemars(range(min = 1, max = 100))]
    pub warn_at: u8,
    /// The gauge turns red at this percentage.
    #[schemars(range(min = 1, max = 100))]
    pub high_at: u8,
    /// A tool result above this many tokens gets a diagnostic.
    pub oversized_tokens: u64,
    /// Replace detected secrets in all that keepsake writes or sends.
    pub redact: bool,
    /// Archive what leaves the context, so that it can be recalled.
    pub archive: bool,
    /// When archives are deleted.
    pub retention: Retention,
    /// Compact sub-agents too, where the agent lets our plugin.
    pub sub_agents: bool,
    /// Whether keepsake starts compactions by itself.
    pub auto: trigger::Mode,
    /// Act from this percentage on, in place of `trigger.evaluate_at` and `trigger.recommend_at`.
    #[schemars(range(min = 2, max = 100))]
    pub auto_threshold: Option<u8>,
    /// When automatic compaction acts.
    pub trigger: trigger::Settings,
    /// Suggested goals, constraints and decisions.
    pub auto_tag: AutoTag,
    /// Summaries written by a model.
    pub summarizer: SummarizerConfig,
    /// Rules by scope: `file:GLOB`, `tag:NAME`, `role:NAME`, `tool_result` or `default`.
    pub rules: BTreeMap<String, Rule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AutoTag {
    /// Suggest tags for what you typed.
    pub enabled: bool,
    /// The least confidence of a suggestion, from 0 to 1.
    #[schemars(range(min = 0, max = 1))]
    pub min_confidence: f64,
    /// Which suggested tags also pin when they are applied.
    pub pin: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            window: None,
            profile: Profile::default(),
            budget: None,
            keep_recent: None,
            warn_at: 75,
            high_at: 90,
            oversized_tokens: 10_000,
            redact: true,
            archive: true,
            retention: Retention::default(),
            sub_agents: true,
            auto: trigger::Mode::default(),
            auto_threshold: None,
            trigger: trigger::Settings::default(),
            auto_tag: AutoTag::default(),
            summarizer: SummarizerConfig::default(),
            rules: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// Delete an archive this many days after the last session or pack that refers to it is gone.
    pub gone_days: u32,
    /// Keep only this many sessions' archives, the newest. Limits spare running sessions, packs and marked items.
    pub max_sessions: Option<u32>,
    /// Delete the archive of a session that has been idle for this many days.
    pub max_age_days: Option<u32>,
    /// Delete the oldest archives while all of them take more megabytes than this.
    pub max_megabytes: Option<u32>,
}

impl Default for Retention {
    fn default() -> Self {
        Self { gone_days: 30, max_sessions: None, max_age_days: None, max_megabytes: None }
    }
}

impl Default for AutoTag {
    fn default() -> Self {
        Self { enabled: true, min_confidence: 0.7, pin: keepsake_core::marks::PINNING_TAGS.map(str::to_owned).into() }
    }
}

impl Config {
    pub fn levels(&self) -> Levels {
        Levels { warn: self.warn_at, high: self.high_at }
    }

    /// With every type in place, and without the nulls that TOML cannot say.
    pub fn schema() -> serde_json::Value {
        let settings = schemars::generate::SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
        let without_null = schemars::transform::RecursiveTransform(|schema: &mut schemars::Schema| {
            let Some(fields) = schema.as_object_mut() else { return };
            fields.retain(|name, value| name != "default" || !value.is_null());
            for (name, value) in fields {
                let Some(choices) = value.as_array_mut().filter(|_| ["type", "anyOf", "enum"].contains(&&**name))
                else {
                    continue;
                };
                choices.retain(|choice| !choice.is_null() && choice != "null" && choice["type"] != "null");
                if let ("type", [only]) = (&**name, &choices[..]) {
                    *value = only.clone();
                }
            }
        });
        settings.with_transform(without_null).into_generator().into_root_schema_for::<Self>().to_value()
    }

    /// What is wrong with the values taken together, with the key to point at.
    fn conflict(&self) -> Option<(&'static str, String)> {
        if self.window == Some(0) {
            Some(("window", "`window` must be above 0".to_owned()))
        } else if !(1..=self.high_at).contains(&self.warn_at) || self.high_at > 100 {
            Some((
                "warn_at",
                format!("`warn_at` ({}) and `high_at` ({}) must rise from 1 to 100", self.warn_at, self.high_at),
            ))
        } else if self.auto_threshold.is_some_and(|percent| !(2..=100).contains(&percent)) {
            Some(("auto_threshold", "`auto_threshold` must be from 2 to 100".to_owned()))
        } else if let Some(conflict) = self.trigger.conflict() {
            Some(("trigger", conflict))
        } else if !(0.0..=1.0).contains(&self.auto_tag.min_confidence) {
            Some(("min_confidence", "`min_confidence` must be from 0 to 1".to_owned()))
        } else {
            self.summarizer.conflict()
        }
    }
}
