//! Keeping ids through a hand-over, although agents give copied records new names.

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Calibration, Item, ItemId, Kind, Session, text};

/// An agent may leave out some of what we handed over, but not more than this in a row.
const LOOKAHEAD: usize = 32;

/// The ordered ids of a history that we handed over. It holds none of the text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Journal {
    pub entries: Vec<Entry>,
    pub calibration: Calibration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: ItemId,
    kind: Kind,
    likeness: u32,
    age: u32,
    pub abridged: bool,
}

/// Equal for an item and an agent's copy of it, whatever the agent did to white space.
pub(crate) fn likeness(item: &Item) -> u32 {
    let start = item.call.as_ref().map_or(&item.text, |call| &call.name).bytes();
    let input = item.call.iter().flat_map(|call| call.id.bytes());
    let bytes: Vec<u8> = start.chain(input).filter(|byte| !byte.is_ascii_whitespace()).take(200).collect();
    xxh3_64(&bytes) as u32 ^ u32::from(item.kind == Kind::Answer)
}

impl Session {
    /// The place and id of our digest, if this window came from one of our hand-overs.
    pub fn digest(&self) -> Option<(usize, ItemId)> {
        let summaries = self.items.iter().enumerate().filter(|(_, item)| item.kind == Kind::Summary);
        summaries.filter_map(|(index, item)| Some((index, text::digest_id(&item.text)?))).next_back()
    }
}

impl Journal {
    pub fn of(history: &[Item], calibration: Calibration) -> Self {
        let entry = |item: &Item| Entry {
            id: item.id,
            kind: item.kind,
            likeness: likeness(item),
            age: item.age,
            abridged: item.abridged,
        };
        Self { entries: history.iter().filter(|item| item.kind != Kind::Preamble).map(entry).collect(), calibration }
    }

    /// Gives the history that this was made of the fields that are not stored with an item.
    pub(crate) fn restore(&self, history: &mut [Item]) {
        for (item, entry) in history.iter_mut().filter(|item| item.kind != Kind::Preamble).zip(&self.entries) {
            (item.age, item.abridged) = (entry.age, entry.abridged);
        }
    }

    /// Gives the copies in `session` the ids and ages of their originals.
    pub fn apply(&self, session: &mut Session) {
        let Some((start, _)) = session.digest() else { return };
        let taken: FxHashSet<ItemId> = self.entries.iter().map(|entry| entry.id).collect();
        let mut entries = &self.entries[..];
        for item in session.items[start..].iter_mut().filter(|item| item.kind != Kind::Preamble) {
            let likeness = (!entries.is_empty()).then(|| likeness(item));
            if let Some(found) = entries.iter().take(LOOKAHEAD).position(|entry| Some(entry.likeness) == likeness) {
                let entry = &entries[found];
                (item.id, item.kind, item.age, item.abridged) = (entry.id, entry.kind, entry.age, entry.abridged);
                entries = &entries[found + 1..];
            } else if taken.contains(&item.id) {
                item.id = ItemId::derive(item.id.letter(), &[item.id.as_str(), "again"]);
            }
        }
        session.calibration = self.calibration;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Script;

    #[test]
    fn identical_prompts_get_their_own_ids_back_and_later_ones_do_not() {
        let digest = "<keepsake-digest id=\"saaaaaaaa\"></keepsake-digest>";
        let script = || Script::new().prompt(digest).prompt("continue").answer("Yes.").prompt("continue");
        let mut history = script().finish().items;
        for item in &mut history {
            item.id = ItemId::derive(b'p', &[item.id.as_str()]);
        }
        let mut copy = script().answer("More.").prompt("continue").finish();
        let later = copy.items[5].id;
        Journal::of(&history, Calibration::default()).apply(&mut copy);
        let ids = |items: &[Item]| items.iter().map(|item| item.id).collect::<Vec<_>>();
        assert_eq!(ids(&copy.items[..4]), ids(&history));
        assert_eq!(copy.items[5].id, later);
    }
}
