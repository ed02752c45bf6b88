//! Putting back what left the context: some items, or all that a compaction removed.

use keepsake_core::plan::{Action, Decision};
use keepsake_core::text::{self, counted, short_count};
use keepsake_core::{Item, ItemId, Kind};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::compact::Wish;
use crate::history::By;
use crate::store::compactions;
use crate::{Engine, Error, Result, Snapshot};

/// A partial return fills this share of the room, so that the agent does not compact again at once.
const PARTIAL_SHARE: f64 = 0.8;

/// What a hand-over puts into the context. Such a hand-over compacts nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bring {
    pub items: Vec<ItemId>,
    pub pack: Option<String>,
    /// How many of our compactions are undone in full, so that the digest goes back as far.
    pub undone: usize,
}

/// Items that are ready to come back, if they fit.
pub struct Comeback {
    /// Such as `3 items` or `compaction 2`.
    pub what: String,
    trigger: &'static str,
    bring: Bring,
    /// The tokens that each of the items adds.
    costs: Vec<u64>,
    room: u64,
}

/// One of the compactions that led to a window.
pub(crate) struct Step {
    pub id: ItemId,
    decisions: Vec<Decision>,
}

impl Comeback {
    /// How many of the newest items fit, with room left to work.
    fn fitting(&self) -> usize {
        let mut total = 0;
        let fits = |cost: &&u64| {
            total += **cost;
            total as f64 <= self.room as f64 * PARTIAL_SHARE
        };
        self.costs.iter().rev().take_while(fits).count()
    }

    /// By how much it is too large, and what would fit, if it is.
    pub fn shortfall(&self) -> Option<String> {
        let excess = self.costs.iter().sum::<u64>().checked_sub(self.room).filter(|excess| *excess > 0)?;
        Some(format!(
            "Bringing back {} would overfill the context by ~{} tokens; the newest {} of {} would fit",
            self.what,
            short_count(excess),
            self.fitting(),
            counted(self.costs.len(), "item"),
        ))
    }

    /// What to ask of [`Engine::compact`]. With `is_partial`, it settles for the newest items that fit.
    pub fn wish(&self, is_partial: bool) -> Result<Wish> {
        let bring = match (self.shortfall(), self.fitting()) {
            (None, _) => self.bring.clone(),
            (Some(shortfall), 0) => return Err(Error::new(shortfall).hint("Compact or drop something first.")),
            (Some(shortfall), _) if !is_partial => {
                return Err(Error::new(shortfall).hint("Bring those back with --partial, or restore single items."));
            }
            (_, fitting) => Bring { items: self.bring.items[self.costs.len() - fitting..].into(), ..Bring::default() },
        };
        Ok(bring.wish(self.trigger))
    }
}

impl Bring {
    pub(crate) fn wish(self, trigger: &str) -> Wish {
        Wish { bring: Some(self), trigger: Some(trigger.to_owned()), ..Wish::default() }
    }
}

impl Snapshot {
    pub fn holds_whole(&self, id: ItemId) -> bool {
        self.item(id).is_some_and(|item| !item.abridged)
    }

    /// The tokens that the context can still take.
    pub(crate) fn spare_tokens(&self) -> u64 {
        let limit = crate::compact::request_limit(self);
        limit.map_or(u64::MAX, |limit| limit.saturating_sub(self.measure.total.unwrap_or(0)))
    }

    fn comeback(&self, what: String, trigger: &'static str, items: &[Item], undone: usize) -> Comeback {
        let cost = |item: &Item| {
            let stub = self.session.index_of(item.id).map_or(0, |index| self.measure.tokens[index]);
            self.measure.estimator.item(item).saturating_sub(stub)
        };
        let bring = Bring { items: items.iter().map(|item| item.id).collect(), pack: None, undone };
        Comeback { what, trigger, bring, costs: items.iter().map(cost).collect(), room: self.spare_tokens() }
    }
}

fn can_return(item: &Item) -> bool {
    !matches!(item.kind, Kind::Reasoning | Kind::Preamble) && text::digest_id(&item.text).is_none()
}

/// Every id that the steps saw, in the order of the conversation.
pub(crate) fn order_of(steps: &[Step]) -> Vec<ItemId> {
    let mut seen = FxHashSet::default();
    let ids = steps.iter().rev().flat_map(|step| &step.decisions).map(|decision| decision.id);
    ids.filter(|id| seen.insert(*id)).collect()
}

impl Engine {
    /// Our compactions that led to this window, newest first. Each merged the digest of the one before it.
    pub(crate) fn steps(&self, snapshot: &Snapshot) -> Result<Vec<Step>> {
        self.store.read(|db| {
            let (mut steps, mut candidates) = (Vec::new(), Vec::from_iter(snapshot.session.digest().map(|it| it.1)));
            while let Some(id) = candidates.pop() {
                let decisions = compactions::decisions(db, id)?;
                if !decisions.is_empty() {
                    let merged =
                        decisions.iter().filter(|it| it.action == Action::Fold && it.id.letter() == id.letter());
                    candidates = merged.map(|decision| decision.id).collect();
                    steps.push(Step { id, decisions });
                }
            }
            Ok(steps)
        })
    }

    /// Those of the items that the context lacks and that can be had.
    fn missing(&self, snapshot: &Snapshot, mut ids: Vec<ItemId>) -> Result<Vec<Item>> {
        ids.retain(|id| !snapshot.holds_whole(*id));
        Ok(self.recall_each(snapshot, &ids)?.into_iter().flatten().filter(can_return).collect())
    }

    /// `list` takes ids, the indexes of stubs, and ranges of either.
    pub fn restoring(&self, snapshot: &Snapshot, list: &str) -> Result<Comeback> {
        let (order, mut ids) = (order_of(&self.steps(snapshot)?), Vec::new());
        let place = |name: &str| order.iter().position(|id| id.as_str() == name);
        for part in list.split([',', ' ']).filter(|part| !part.is_empty()) {
            match part.split_once('-').map(|(first, last)| place(first).zip(place(last))) {
                Some(Some((first, last))) if first <= last => ids.extend(&order[first..=last]),
                Some(_) => ids.extend(snapshot.select(part)?),
                // An item that was named by itself is not passed over in silence.
                None => ids.push(self.recall(snapshot, snapshot.select(part)?[0])?.id),
            }
        }
        let mut seen = FxHashSet::default();
        ids.retain(|id| seen.insert(*id));
        let mut items = self.missing(snapshot, ids)?;
        if items.is_empty() {
            return Err(Error::new("There is nothing to restore: that is in the context already, or cannot go back")
                .hint("`keepsake search` finds what was removed."));
        }
        items.sort_by_cached_key(|item| (place(item.id.as_str()), item.time));
        Ok(snapshot.comeback(counted(items.len(), "item"), "restore", &items, 0))
    }

    /// Goes back to before compaction `number`, or else the newest one that is not undone yet.
    pub fn undoing(&self, snapshot: &Snapshot, number: Option<usize>) -> Result<Comeback> {
        let wanted = number.map(|number| self.show(snapshot, number)).transpose()?;
        let (history, steps) = (self.history(snapshot)?, self.steps(snapshot)?);
        let named = |number: Option<usize>| number.map_or("the compaction".into(), |it| format!("compaction {it}"));
        for (depth, step) in steps.iter().enumerate() {
            if wanted.as_ref().is_some_and(|wanted| wanted.id != Some(step.id)) {
                continue;
            }
            let (items, is_exact) = self.removed_since(snapshot, &steps, depth)?;
            if !items.is_empty() {
                let number = history.iter().find(|it| it.id == Some(step.id)).and_then(|it| it.number);
                return Ok(snapshot.comeback(named(number), "undo", &items, if is_exact { depth + 1 } else { 0 }));
            }
        }
        let own = history.iter().find(|it| it.by == By::Agent && it.source.as_ref() == Some(&snapshot.location.id));
        let own = own.filter(|own| steps.is_empty() && wanted.as_ref().is_none_or(|it| it.number == own.number));
        if let Some(own) = own
            && let Some(window) = self.earlier(&snapshot.location, 1)?
        {
            let items = self.missing(snapshot, window.session.items.iter().map(|item| item.id).collect())?;
            if !items.is_empty() {
                return Ok(snapshot.comeback(named(own.number), "undo", &items, 0));
            }
        }
        Err(Error::new("There is nothing to undo: no compaction that led to this window removed what can come back")
            .hint("After a compaction into a new session, undo it in that one. `keepsake history` lists them."))
    }

    /// What the steps up to `depth` removed, and whether that makes up the window before them.
    fn removed_since(&self, snapshot: &Snapshot, steps: &[Step], depth: usize) -> Result<(Vec<Item>, bool)> {
        let before = steps.get(depth + 1).map(|step| self.store.read(|db| compactions::journal(db, step.id)));
        let entries = before.transpose()?.flatten().unwrap_or_default().entries;
        let stubs: FxHashSet<ItemId> = entries.iter().filter(|entry| entry.abridged).map(|entry| entry.id).collect();
        let decisions = steps[..=depth].iter().flat_map(|step| &step.decisions);
        let removed: FxHashSet<ItemId> =
            decisions.filter(|it| !matches!(it.action, Action::Keep | Action::Redact)).map(|it| it.id).collect();
        let ids = order_of(steps).into_iter().filter(|id| removed.contains(id));
        let mut items = self.missing(snapshot, ids.collect())?;
        // What was a stub then would come back larger than it was. Only a turn's lost answer is worth that.
        let is_lost = |item: &Item| snapshot.item(item.id).is_none();
        let is_exact = !items.iter().any(|item| stubs.contains(&item.id) && item.kind != Kind::Answer && is_lost(item));
        items.retain(|item| !stubs.contains(&item.id) || item.kind == Kind::Answer && is_lost(item));
        Ok((items, is_exact))
    }
}
