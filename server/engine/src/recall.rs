//! Getting an item back by its id.

use keepsake_core::{Item, ItemId, Kind, Policy};

use crate::store::{archive, compactions};
use crate::{Engine, Error, Result, Snapshot};

/// How many of the agent's earlier windows are searched for an item that we never archived.
const EARLIER_WINDOWS: usize = 20;

pub fn unknown(id: ItemId) -> Error {
    Error::new(format!("There is no item {id} in this session or its archive"))
        .hint("Check the id, or name its session with -s.")
}

impl Engine {
    /// The item in full, from this session's lineage alone: the archive, the window, or an earlier window.
    pub fn recall(&self, snapshot: &Snapshot, id: ItemId) -> Result<Item> {
        let live = |window: &Snapshot| {
            let index = window.session.index_of(id)?;
            let mut item = window.session.items[index].clone();
            window.redactor(&[]).item(&mut item);
            Some(if window.treatments[index].policy == Policy::DropAlways { Err(forbidden(id)) } else { Ok(item) })
        };
        snapshot.require_store()?;
        if snapshot.marks.get(&id).is_some_and(|mark| mark.rule.policy == Some(Policy::DropAlways)) {
            return Err(forbidden(id));
        }
        match (live(snapshot), self.archived(snapshot, id)?) {
            (Some(Ok(item)), _) if !item.abridged => return Ok(item),
            (Some(Err(error)), _) => return Err(error),
            (_, Some(item)) if snapshot.forbids(&item) => return Err(forbidden(id)),
            (_, Some(item)) => return Ok(item),
            _ => {}
        }
        for back in (1..=EARLIER_WINDOWS).filter(|_| snapshot.session.has_earlier) {
            let Some(window) = self.earlier(&snapshot.location, back)? else { break };
            if let Some(found) = live(&window).filter(|found| !found.as_ref().is_ok_and(|item| item.abridged)) {
                return found;
            }
        }
        Err(unknown(id))
    }

    /// From any session's archive. It reads no transcript.
    pub fn recall_from_any_archive(&self, id: ItemId) -> Result<Option<Item>> {
        self.store.read(|db| archive::find(db, id))
    }

    /// An archived item of this lineage, or one of its digests.
    pub fn archived(&self, snapshot: &Snapshot, id: ItemId) -> Result<Option<Item>> {
        let Some(lineage) = snapshot.lineage else { return Ok(None) };
        self.store.read(|db| match archive::get(db, lineage, id)? {
            Some(item) => Ok(Some(item)),
            None => {
                let compaction =
                    compactions::of(db, lineage, u32::MAX)?.into_iter().find(|compaction| compaction.id == Some(id));
                Ok(compaction
                    .and_then(|compaction| compaction.summary)
                    .map(|digest| Item { id, ..Item::new(Kind::Summary, &[], digest) }))
            }
        })
    }
}

impl Snapshot {
    /// Whether an item from outside the window is `drop_always`, by its mark or by a rule.
    pub(crate) fn forbids(&self, item: &Item) -> bool {
        keepsake_core::Treatment::of(item, self.marks.get(&item.id), &self.settings.rules, &self.settings.root).policy
            == Policy::DropAlways
    }
}

fn forbidden(id: ItemId) -> Error {
    Error::new(format!("Item {id} is marked drop_always, so keepsake neither keeps it nor passes it on"))
}
