//! Applying a previewed plan to a session that may have moved on.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::slate::Entry;
use super::{Plan, Request};
use crate::{Effect, Item, ItemId, Journal, Outcome};

/// Enough of an item to notice that it changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Witness {
    id: ItemId,
    /// None for a call that still waited for its result.
    text: Option<u32>,
}

impl Witness {
    pub fn of(item: &Item) -> Self {
        let is_settled = item.outcome() != Some(Outcome::Pending);
        Self { id: item.id, text: is_settled.then(|| xxh3_64(item.text.as_bytes()) as u32) }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the previewed part of the session has changed, as it does in a rewind or another compaction")]
pub struct Changed;

impl Plan {
    /// Keeps every previewed decision, and adds what the session gained since. `now` describes the session as it is.
    pub fn carry_over(mut self, now: &Request<'_>) -> Result<Self, Changed> {
        let items = &now.session.items;
        let stands =
            |(was, item): (&Witness, &Item)| was.id == item.id && (was.text.is_none() || *was == Witness::of(item));
        if items.len() < self.covered.len() || !self.covered.iter().zip(items).all(stands) {
            return Err(Changed);
        }
        // Stored plans do not hold what only the journal needs.
        self.journal.restore(&mut self.history);
        for item in &mut self.history {
            now.redactor.item(item);
        }
        for (index, item) in items.iter().enumerate() {
            if self.covered.get(index).is_some_and(|was| was.text.is_some() || item.outcome() == Some(Outcome::Pending))
            {
                continue;
            }
            let mut entry = Entry::new(now, item, Cow::Borrowed(&now.treatments[index]), now.measure.tokens[index]);
            entry.protect("came after the preview");
            let decision = entry.decision();
            if index >= self.covered.len() {
                self.after += decision.tokens_after;
                self.decisions.push(decision);
                // The digest has not seen this change to the todo list, so the next one must take it as new.
                let changes_todos =
                    item.effects.iter().any(|effect| matches!(effect, Effect::Todos(_) | Effect::Task(_)));
                let age = item.age + u32::from(!changes_todos);
                self.history.extend(entry.into_successor().map(|kept| Item { age, ..kept }));
            } else if let Some(waiting) = self.history.iter_mut().find(|kept| kept.id == item.id)
                && let Some(previewed) = self.decisions.iter_mut().find(|previewed| previewed.id == item.id)
                && let Some(answered) = entry.into_successor()
            {
                self.after = (self.after + decision.tokens_after).saturating_sub(previewed.tokens_after);
                (*waiting, *previewed) = (answered, decision);
            }
        }
        self.before = now.measure.total.unwrap_or(0);
        self.covered = items.iter().map(Witness::of).collect();
        self.journal = Journal::of(&self.history, self.journal.calibration);
        Ok(self)
    }
}
