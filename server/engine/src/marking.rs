//! Pins, tags, policies and notes.

use keepsake_core::marks::{DISCARDED_TAG, PINNING_TAGS};
use keepsake_core::plan::KeepRecent;
use keepsake_core::suggest::{self, Suggestion};
use keepsake_core::{Item, ItemId, Kind, Mark, NOTE_LETTER, Policy, Rule, Treatment};
use serde::Serialize;

use crate::store::{Db, archive, lineage, now};
use crate::{Engine, Error, Result, Snapshot, purge};

const LONGEST_TAG: usize = 40;

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Pin,
    Unpin,
    Tag(String),
    Untag(String),
    /// Sets the fields that the rule has.
    Rule(Rule),
    /// `drop_ok`.
    Drop,
    /// `drop_ok`, and even from the newest exchanges.
    Discard,
    /// Removes all tags and rules.
    Reset,
}

/// An item's marks after a change.
#[derive(Clone, Debug, Serialize)]
pub struct Marked {
    pub id: ItemId,
    pub tags: Vec<String>,
    pub policy: Policy,
    pub preview: String,
}

impl Engine {
    /// Changes the marks of items in the window or the archive. `drop_always` also purges our copies.
    pub fn mark(&self, snapshot: &Snapshot, ids: &[ItemId], change: &Change) -> Result<Vec<Marked>> {
        if let Change::Tag(tag) = change
            && (tag.is_empty()
                || tag.chars().count() > LONGEST_TAG
                || !tag.chars().all(|letter| letter.is_alphanumeric() || "-_./".contains(letter)))
        {
            return Err(Error::usage(format!("{tag:?} cannot be a tag"))
                .hint(format!("Use up to {LONGEST_TAG} letters, digits and `-_./`.")));
        }
        snapshot.require_store()?;
        let find = |id: &ItemId| match snapshot.item(*id) {
            Some(item) => Ok(item.clone()),
            // A purged item has only its mark left.
            None if snapshot.marks.get(id).is_some_and(Mark::forbids) => {
                Ok(Item { id: *id, abridged: true, ..Item::new(Kind::Injected, &[], "") })
            }
            None => self.archived(snapshot, *id)?.map_or_else(|| self.recall(snapshot, *id), Ok),
        };
        let items = ids.iter().map(find).collect::<Result<Vec<_>>>()?;
        if *change == Change::Pin && !items.is_empty() && items.iter().all(|item| item.kind == Kind::Reasoning) {
            return Err(Error::new("Reasoning cannot be pinned: a provider refuses it in a changed history")
                .hint("Put what matters of it into a note, with `keepsake note`."));
        }
        self.change_marks(snapshot, &items, change)
    }

    pub(crate) fn change_marks(&self, snapshot: &Snapshot, items: &[Item], change: &Change) -> Result<Vec<Marked>> {
        let is_purge = matches!(change, Change::Rule(rule) if rule.policy == Some(Policy::DropAlways));
        let redactor = snapshot.redactor(items);
        let statements = |db: &Db| {
            let lineage = lineage::ensure(db, &snapshot.location, &snapshot.session)?;
            let (mut marks, mut marked) = (lineage::marks(db, lineage)?, Vec::new());
            for item in items {
                let mark = marks.entry(item.id).or_default();
                let treat = |mark: &Mark| snapshot.settings.treat(item, Some(mark));
                // What may not be archived must not become archivable by the way.
                if !(matches!(change, Change::Drop | Change::Discard) && snapshot.forbids(item)) {
                    apply(change, mark, item.age);
                }
                if *change == Change::Unpin && treat(mark).is_pinned() {
                    mark.rule.policy = Some(Policy::SummarizeOk);
                }
                lineage::set_mark(db, lineage, item.id, mark)?;
                let (treatment, mut copy) = (treat(mark), item.clone());
                redactor.item(&mut copy);
                // The copy lets a pin be put back after the agent's own compaction has lost it.
                if treatment.is_pinned() && !item.abridged {
                    archive::put(db, lineage, &copy)?;
                }
                let preview = if treatment.is_forbidden() { String::new() } else { copy.headline(80) };
                marked.push(Marked {
                    id: item.id,
                    tags: treatment.tags.into_iter().collect(),
                    policy: treatment.policy,
                    preview,
                });
            }
            if is_purge {
                purge::items(db, lineage, &snapshot.session.items, items)?;
            }
            Ok(marked)
        };
        if is_purge { self.erase(statements) } else { self.store.write(statements) }
    }

    /// Pins free text, which enters the context at the next compaction. An essence stays for that one alone.
    pub fn note(&self, snapshot: &Snapshot, text: &str, is_essence: bool) -> Result<Marked> {
        if text.trim().is_empty() {
            return Err(Error::usage("A note needs some text"));
        }
        let id = ItemId::derive(NOTE_LETTER, &[&snapshot.location.id, &now().to_string(), text]);
        let note = Item {
            id,
            time: Some(jiff::Timestamp::now()),
            ..Item::new(Kind::Prompt, &[], format!("Pinned note: {text}"))
        };
        let once = Rule { keep_verbatim_until: Some(1), drop_ok_after: Some(1), ..Rule::default() };
        snapshot.require_store()?;
        Ok(self.change_marks(snapshot, &[note], &if is_essence { Change::Rule(once) } else { Change::Pin })?.remove(0))
    }

    /// Discards the last exchanges or turns, but for their pins. Counting exchanges leaves the prompts.
    pub fn drop_last(&self, snapshot: &Snapshot, count: KeepRecent) -> Result<Vec<Marked>> {
        let present = || {
            snapshot.session.items.iter().zip(&snapshot.treatments).filter(|(_, treatment)| !treatment.is_discarded())
        };
        let (wanted, is_turns) = match count {
            KeepRecent::Exchanges(wanted) => (wanted as usize, false),
            KeepRecent::Turns(wanted) => (wanted as usize, true),
        };
        let starts = present()
            .map(|(item, _)| item)
            .filter(|item| if is_turns { item.kind == Kind::Prompt } else { item.kind.is_from_model() });
        let mut starts: Vec<u32> = starts.map(|item| item.exchange).collect();
        starts.dedup();
        let Some(first) = starts.len().checked_sub(wanted).and_then(|place| starts.get(place)) else {
            return Err(
                Error::usage(format!("Cannot drop {count}")).hint(format!("Give a number from 1 to {}.", starts.len()))
            );
        };
        let goes = |item: &Item| {
            item.kind.is_from_model() || is_turns && matches!(item.kind, Kind::Prompt | Kind::Image | Kind::Injected)
        };
        let is_free = |treatment: &Treatment| !matches!(treatment.policy, Policy::KeepVerbatim | Policy::DropAlways);
        let ids = present()
            .filter(|(item, treatment)| item.exchange >= *first && goes(item) && is_free(treatment))
            .map(|(item, _)| item.id);
        self.mark(snapshot, &ids.collect::<Vec<_>>(), &Change::Discard)
    }

    /// Tags the suggested items, and pins those whose tag the settings name.
    pub fn apply_suggestions(&self, snapshot: &Snapshot, suggestions: &[Suggestion]) -> Result<()> {
        for Suggestion { item, tag, .. } in suggestions {
            self.mark(snapshot, &[*item], &Change::Tag((*tag).to_owned()))?;
            let policy = match (
                snapshot.settings.config.auto_tag.pin.iter().any(|pins| pins == tag),
                PINNING_TAGS.contains(tag),
            ) {
                (true, false) => Policy::KeepVerbatim,
                (false, true) => Policy::SummarizeOk,
                _ => continue,
            };
            self.mark(snapshot, &[*item], &Change::Rule(Rule::with_policy(policy)))?;
        }
        Ok(())
    }
}

impl Snapshot {
    /// Likely goals, constraints and decisions among the prompts that have no mark yet.
    pub fn suggestions(&self) -> Vec<Suggestion> {
        let settings = &self.settings.config.auto_tag;
        let mut all = if settings.enabled { suggest::tags(&self.session.items) } else { Vec::new() };
        all.retain(|suggestion| {
            suggestion.confidence >= settings.min_confidence && !self.marks.contains_key(&suggestion.item)
        });
        for suggestion in &mut all {
            suggestion.reason = self.without_own_secrets(&suggestion.reason).into_owned();
        }
        all
    }
}

fn apply(change: &Change, mark: &mut Mark, age: u32) {
    match change {
        Change::Pin => mark.set(Rule::with_policy(Policy::KeepVerbatim), age),
        Change::Unpin => mark.unpin(),
        Change::Tag(tag) => mark.tag(tag),
        Change::Untag(tag) => drop(mark.tags.remove(tag)),
        Change::Rule(rule) => mark.set(rule.clone(), age),
        Change::Drop => mark.set(Rule::with_policy(Policy::DropOk), age),
        Change::Discard => {
            mark.set(Rule::with_policy(Policy::DropOk), age);
            mark.tag(DISCARDED_TAG);
        }
        Change::Reset => *mark = Mark::default(),
    }
}
