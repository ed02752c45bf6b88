//! What the user can say about an item: tags, a policy, and rules.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Item, ItemId};

/// Tags that pin.
pub const PINNING_TAGS: [&str; 2] = ["goal", "constraint"];
/// The tag that every digest and summary has.
pub const SUMMARY_TAG: &str = "compaction_summary";
/// With `drop_ok`, removes an item even from the newest exchanges.
pub const DISCARDED_TAG: &str = "discarded";

/// What a compaction may do with an item. Ordered by how much stays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    /// Removed, and never archived or sent anywhere.
    DropAlways,
    /// Removed, and can be recalled.
    DropOk,
    /// Shortened or folded into the digest when the budget needs it.
    #[default]
    SummarizeOk,
    /// Pinned: stays word for word.
    KeepVerbatim,
}

impl Policy {
    pub const ALL: [Self; 4] = [Self::KeepVerbatim, Self::SummarizeOk, Self::DropOk, Self::DropAlways];

    pub fn name(self) -> &'static str {
        match self {
            Self::DropAlways => "drop_always",
            Self::DropOk => "drop_ok",
            Self::SummarizeOk => "summarize_ok",
            Self::KeepVerbatim => "keep_verbatim",
        }
    }

    /// What stands beside an item. The default goes unsaid.
    pub fn badge(self) -> Option<&'static str> {
        match self {
            Self::SummarizeOk => None,
            Self::KeepVerbatim => Some("pinned"),
            other => Some(other.name()),
        }
    }
}

/// How much of an item stays when it is not kept whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Detail {
    /// Folded first, and none of its names reach the digest.
    Low,
    /// Its names, and a line for its call, reach the digest.
    #[default]
    Medium,
    /// Never folded: its start and end stay in place.
    High,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DropResultIf {
    /// The call succeeded.
    NoErrors,
    /// Overrides a wider rule.
    Never,
}

/// What to do with an item, or with all the items of a scope.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// What a compaction may do with the item.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Policy>,
    /// Pin it for this many compactions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_verbatim_until: Option<u32>,
    /// Remove it once it has stayed through this many compactions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drop_ok_after: Option<u32>,
    /// How much stays when it is not kept whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summarize_detail: Option<Detail>,
    /// Cut a tool's result to this many tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truncate_result_to: Option<u64>,
    /// Of a tool's result, keep only each line that holds one of these words and the lines up to the next blank one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_result_sections: Option<Vec<String>>,
    /// Replace a tool's result by a stub.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drop_result_if: Option<DropResultIf>,
}

impl Rule {
    pub fn with_policy(policy: Policy) -> Self {
        Self { policy: Some(policy), ..Self::default() }
    }

    /// The policy that this rule gives after `compactions`, if it gives one.
    pub(crate) fn policy_after(&self, compactions: u32) -> Option<Policy> {
        match (self.policy, self.keep_verbatim_until, self.drop_ok_after) {
            (Some(Policy::DropAlways), ..) => self.policy,
            (_, Some(until), _) if compactions < until => Some(Policy::KeepVerbatim),
            (_, _, Some(after)) if compactions >= after => Some(Policy::DropOk),
            (Some(Policy::KeepVerbatim), Some(_), _) => Some(Policy::SummarizeOk),
            _ => self.policy,
        }
    }
}

/// All that the user set on one item.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mark {
    pub tags: BTreeSet<String>,
    pub rule: Rule,
    /// The item's age when the rule's counts were set, since they count from then.
    pub counted_from: u32,
    /// Where the window repeats this item, once `drop_always` has purged our only copy of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub echo: Option<Echo>,
}

/// Finds a forbidden text again in an item that repeats it, without holding the text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Echo {
    pub holder: ItemId,
    span: std::ops::Range<usize>,
    hash: u64,
}

impl Echo {
    pub fn find(text: &str, holder: &Item) -> Option<Self> {
        let start = holder.full_text().find(text)?;
        Some(Self { holder: holder.id, span: start..start + text.len(), hash: xxh3_64(text.as_bytes()) })
    }

    /// `None` once the holder has been redacted or shortened.
    pub fn text_in(&self, holder: &Item) -> Option<String> {
        holder
            .full_text()
            .get(self.span.clone())
            .filter(|text| xxh3_64(text.as_bytes()) == self.hash)
            .map(str::to_owned)
    }
}

impl Mark {
    pub fn forbids(&self) -> bool {
        self.rule.policy == Some(Policy::DropAlways)
    }

    /// Takes over the fields that `rule` sets. A new policy or count replaces the old ones, which could outvote it.
    pub fn set(&mut self, rule: Rule, age: u32) {
        let old = std::mem::replace(&mut self.rule, rule);
        let new = &mut self.rule;
        if new.policy.is_none() && new.keep_verbatim_until.is_none() && new.drop_ok_after.is_none() {
            (new.keep_verbatim_until, new.drop_ok_after) = (old.keep_verbatim_until, old.drop_ok_after);
            new.policy = old.policy;
        } else {
            new.policy = new.policy.or(old.policy.filter(|policy| *policy != Policy::DropOk));
            self.counted_from = age;
            self.tags.remove(DISCARDED_TAG);
        }
        new.summarize_detail = new.summarize_detail.or(old.summarize_detail);
        new.truncate_result_to = new.truncate_result_to.or(old.truncate_result_to);
        new.keep_result_sections = new.keep_result_sections.take().or(old.keep_result_sections);
        new.drop_result_if = new.drop_result_if.or(old.drop_result_if);
    }

    /// A pinning tag also lifts a policy that would outvote it, short of `drop_always`.
    pub fn tag(&mut self, tag: &str) {
        if PINNING_TAGS.contains(&tag) {
            self.rule.policy.take_if(|policy| matches!(policy, Policy::DropOk | Policy::SummarizeOk));
            self.tags.remove(DISCARDED_TAG);
        }
        self.tags.insert(tag.to_owned());
    }

    pub fn unpin(&mut self) {
        self.tags.retain(|tag| !PINNING_TAGS.contains(&tag.as_str()));
        self.rule.policy.take_if(|policy| *policy == Policy::KeepVerbatim);
        self.rule.keep_verbatim_until = None;
    }

    /// Whether it pins an item of this age, whatever the rules say.
    pub fn pins(&self, age: u32) -> bool {
        self.policy(age) == Some(Policy::KeepVerbatim)
    }

    pub(crate) fn policy(&self, age: u32) -> Option<Policy> {
        let by_tag = || PINNING_TAGS.iter().any(|tag| self.tags.contains(*tag)).then_some(Policy::KeepVerbatim);
        self.rule.policy_after(age.saturating_sub(self.counted_from)).or_else(by_tag)
    }
}
