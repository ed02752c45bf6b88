//! From marks and scoped rules to one treatment for each item.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use globset::{GlobBuilder, GlobMatcher};

use crate::marks::{DISCARDED_TAG, SUMMARY_TAG};
use crate::{Detail, DropResultIf, Item, ItemId, Kind, Mark, Policy, Rule};

pub type Marks = BTreeMap<ItemId, Mark>;

/// The rank of an item's own mark, above every scope.
const ITEM_RANK: u8 = 5;

#[derive(Clone, Debug)]
enum Scope {
    Default,
    ToolResult,
    Role(&'static [Kind]),
    Tag(String),
    File(GlobMatcher),
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidScope {
    #[error("{0:?} is no scope: use `file:GLOB`, `tag:NAME`, `role:NAME`, `tool_result` or `default`")]
    Unknown(String),
    #[error("{0:?} is no role: use `user`, `assistant`, `tool` or `system`")]
    Role(String),
    #[error("{0}")]
    Glob(#[from] globset::Error),
}

#[derive(Clone, Debug)]
pub struct ScopedRule {
    scope: Scope,
    rule: Rule,
    /// How `explain` names it.
    name: Arc<str>,
}

impl ScopedRule {
    /// `origin` says where it was written, such as `keepsake.toml:12`.
    pub fn new(scope: &str, rule: Rule, origin: &str) -> Result<Self, InvalidScope> {
        let name = format!("rule {scope:?} ({origin})").into();
        let scope = match scope.split_once(':') {
            None if scope == "default" => Scope::Default,
            None if scope == "tool_result" => Scope::ToolResult,
            Some(("role", "user")) => Scope::Role(&[Kind::Prompt, Kind::Image]),
            Some(("role", "assistant")) => Scope::Role(&[Kind::Answer]),
            Some(("role", "tool")) => Scope::Role(&[Kind::Tool]),
            Some(("role", "system")) => Scope::Role(&[Kind::Injected, Kind::Instructions]),
            Some(("role", other)) => return Err(InvalidScope::Role(other.to_owned())),
            Some(("tag", tag)) => Scope::Tag(tag.to_owned()),
            Some(("file", glob)) => {
                // As in .gitignore, a pattern without a slash matches at any depth.
                let glob =
                    if glob.contains('/') { glob.trim_start_matches("./").to_owned() } else { format!("**/{glob}") };
                Scope::File(GlobBuilder::new(&glob).literal_separator(true).build()?.compile_matcher())
            }
            _ => return Err(InvalidScope::Unknown(scope.to_owned())),
        };
        Ok(Self { scope, rule, name })
    }

    /// How narrow the scope is, if the item is in it.
    fn rank(&self, item: &Item, tags: &BTreeSet<String>, root: &Path) -> Option<u8> {
        let (rank, holds) = match &self.scope {
            Scope::Default => (0, item.kind != Kind::Summary),
            Scope::ToolResult => (1, item.kind == Kind::Tool),
            Scope::Role(kinds) => (2, kinds.contains(&item.kind)),
            Scope::Tag(tag) => (3, tags.contains(tag)),
            Scope::File(glob) => {
                let matches =
                    |path: &Path| glob.is_match(path) || path.strip_prefix(root).is_ok_and(|path| glob.is_match(path));
                (4, item.paths().map(Path::new).any(matches))
            }
        };
        holds.then_some(rank)
    }
}

/// What marks and rules come to for one item.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Treatment {
    pub policy: Policy,
    pub tags: BTreeSet<String>,
    pub detail: Detail,
    pub truncate_result_to: Option<u64>,
    pub keep_result_sections: Option<Vec<String>>,
    pub drop_clean_result: bool,
    /// Whether the item's own mark gave the policy.
    pub is_marked: bool,
    /// Whether the item's own mark cuts its result, which asks for the rest to stay.
    pub is_cut_by_mark: bool,
    /// For each field that is not the default, what decided it.
    pub decided_by: Vec<(&'static str, Arc<str>)>,
}

impl Treatment {
    pub fn is_pinned(&self) -> bool {
        self.policy == Policy::KeepVerbatim
    }

    pub fn is_forbidden(&self) -> bool {
        self.policy == Policy::DropAlways
    }

    pub fn is_discarded(&self) -> bool {
        self.policy == Policy::DropOk && self.tags.contains(DISCARDED_TAG)
    }

    pub fn origin_of(&self, field: &str) -> &str {
        self.decided_by.iter().find(|(name, _)| *name == field).map_or("the default", |(_, origin)| origin)
    }

    /// The narrowest scope that sets a field decides it; between equals, the one that keeps more.
    pub fn of(item: &Item, mark: Option<&Mark>, rules: &[ScopedRule], root: &Path) -> Self {
        let mut tags = mark.map(|mark| mark.tags.clone()).unwrap_or_default();
        if item.kind == Kind::Summary {
            tags.insert(SUMMARY_TAG.to_owned());
        }
        let scoped = rules.iter().filter(|_| !matches!(item.kind, Kind::Preamble | Kind::Reasoning));
        let scoped = scoped.filter_map(|scoped| {
            let rank = scoped.rank(item, &tags, root)?;
            Some(Layer {
                rank,
                name: scoped.name.clone(),
                rule: &scoped.rule,
                policy: scoped.rule.policy_after(item.age),
            })
        });
        let own = mark.map(|mark| Layer {
            rank: ITEM_RANK,
            name: "its mark".into(),
            rule: &mark.rule,
            policy: mark.policy(item.age),
        });
        let mut verdict = Verdict { layers: scoped.chain(own).collect(), decided_by: Vec::new() };

        let (policy_rank, policy) = verdict.decide("policy", 0, |layer| layer.policy).unzip();
        // Only something narrower than a pin may cut what it pins.
        let least = if policy == Some(Policy::KeepVerbatim) { policy_rank.map_or(0, |rank| rank + 1) } else { 0 };
        let detail = verdict.decide("summarize_detail", least, |layer| layer.rule.summarize_detail);
        let truncate = verdict.decide("truncate_result_to", least, |layer| layer.rule.truncate_result_to);
        let sections = verdict.decide("keep_result_sections", least, |layer| {
            layer.rule.keep_result_sections.as_ref().map(|sections| (sections.len(), sections))
        });
        let drop_if = verdict.decide("drop_result_if", least, |layer| layer.rule.drop_result_if);
        Self {
            policy: policy.unwrap_or_default(),
            detail: detail.map(|(_, detail)| detail).unwrap_or_default(),
            truncate_result_to: truncate.map(|(_, tokens)| tokens),
            keep_result_sections: sections
                .map(|(_, (_, sections))| sections.clone())
                .filter(|sections| !sections.is_empty()),
            drop_clean_result: drop_if.is_some_and(|(_, condition)| condition == DropResultIf::NoErrors),
            is_marked: policy_rank == Some(ITEM_RANK),
            is_cut_by_mark: truncate.is_some_and(|(rank, _)| rank == ITEM_RANK),
            decided_by: verdict.decided_by,
            tags,
        }
    }

    /// For each item in order. An attachment follows its prompt's mark, unless it has its own or a rule forbids it.
    pub fn of_all(items: &[Item], marks: &Marks, rules: &[ScopedRule], root: &Path) -> Vec<Self> {
        let mut prompt: Option<(Policy, bool)> = None;
        let treat = |item: &Item| {
            let mut treatment = Self::of(item, marks.get(&item.id), rules, root);
            if item.kind == Kind::Prompt {
                prompt = treatment.is_marked.then(|| (treatment.policy, treatment.is_discarded()));
            } else if let Some((policy, is_discarded)) = prompt
                && item.attached
                && !treatment.is_marked
                && treatment.policy != Policy::DropAlways
            {
                treatment.policy = policy;
                treatment.tags.extend(is_discarded.then(|| DISCARDED_TAG.to_owned()));
                treatment.decided_by.insert(0, ("policy", "its prompt's mark".into()));
            }
            treatment
        };
        items.iter().map(treat).collect()
    }
}

struct Layer<'a> {
    rank: u8,
    name: Arc<str>,
    rule: &'a Rule,
    policy: Option<Policy>,
}

struct Verdict<'a> {
    layers: Vec<Layer<'a>>,
    decided_by: Vec<(&'static str, Arc<str>)>,
}

impl<'a> Verdict<'a> {
    /// A greater `T` keeps more.
    fn decide<T: Ord>(
        &mut self,
        field: &'static str,
        least_rank: u8,
        value: impl Fn(&Layer<'a>) -> Option<T>,
    ) -> Option<(u8, T)> {
        let layers = self.layers.iter().filter(|layer| layer.rank >= least_rank);
        let (rank, value, name) = layers.filter_map(|layer| Some((layer.rank, value(layer)?, &layer.name))).max()?;
        self.decided_by.push((field, name.clone()));
        Some((rank, value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Script;

    fn treat(rules: &[(&str, Rule)], mark: Option<Mark>, age: u32) -> Treatment {
        let mut item = Script::new().read("/shop/src/cart.rs", "fn total()").finish().items.remove(0);
        item.age = age;
        let rules: Vec<_> =
            rules.iter().map(|(scope, rule)| ScopedRule::new(scope, rule.clone(), "here").unwrap()).collect();
        Treatment::of(&item, mark.as_ref(), &rules, Path::new("/shop"))
    }

    #[test]
    fn a_narrower_scope_wins_and_is_named() {
        let rules = [
            ("file:src/*.rs", Rule::with_policy(Policy::DropOk)),
            ("role:tool", Rule::with_policy(Policy::KeepVerbatim)),
        ];
        let treatment = treat(&rules, None, 0);
        assert_eq!(
            (treatment.policy, treatment.origin_of("policy")),
            (Policy::DropOk, r#"rule "file:src/*.rs" (here)"#)
        );
    }

    #[test]
    fn between_equals_more_is_kept() {
        let cut = |tokens| Rule { truncate_result_to: Some(tokens), ..Rule::default() };
        assert_eq!(treat(&[("file:*.rs", cut(500)), ("file:src/**", cut(50))], None, 0).truncate_result_to, Some(500));
    }

    #[test]
    fn a_pin_on_the_item_overrides_every_scope_and_is_not_cut() {
        let rule = Rule { truncate_result_to: Some(5), ..Rule::with_policy(Policy::DropOk) };
        let mut mark = Mark::default();
        mark.tag("constraint");
        let treatment = treat(&[("file:*.rs", rule)], Some(mark), 0);
        assert_eq!((treatment.policy, treatment.truncate_result_to), (Policy::KeepVerbatim, None));
    }

    #[test]
    fn counts_run_from_when_the_mark_was_set() {
        let mut mark = Mark::default();
        mark.set(Rule { keep_verbatim_until: Some(1), drop_ok_after: Some(2), ..Rule::default() }, 3);
        let policies = [3, 4, 5].map(|age| treat(&[], Some(mark.clone()), age).policy);
        assert_eq!(policies, [Policy::KeepVerbatim, Policy::SummarizeOk, Policy::DropOk]);
    }
}
