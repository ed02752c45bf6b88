//! Getting an item back by its id.

use keepsake_core::{Item, ItemId, Kind, Mark};

use crate::store::{archive, compactions, lineage};
use crate::{Engine, Error, Result, Snapshot};

pub fn unknown(id: ItemId) -> Error {
    Error::new(format!("There is no item {id} in this session or its archive"))
        .hint("Check the id, or name its session with -s.")
}

impl Engine {
    /// The item in full, from this session's lineage alone: the archive, the window, or an earlier window.
    pub fn recall(&self, snapshot: &Snapshot, id: ItemId) -> Result<Item> {
        self.recall_each(snapshot, &[id])?.remove(0)
    }

    /// Each item, or why it cannot be had. An earlier window is read once for all of them.
    pub(crate) fn recall_each(&self, snapshot: &Snapshot, ids: &[ItemId]) -> Result<Vec<Result<Item>>> {
        snapshot.require_store()?;
        snapshot.settings.require_valid()?;
        let is_marked = |id: &ItemId| snapshot.marks.get(id).is_some_and(Mark::forbids);
        let mut all: Vec<Wanted> = ids.iter().map(|id| (*id, is_marked(id).then(|| Err(forbidden(*id))))).collect();
        take_from(snapshot, &mut all);
        for (id, found) in all.iter_mut().filter(|(_, found)| found.is_none()) {
            let archived = self.archived(snapshot, *id)?;
            *found = archived.map(|item| if snapshot.forbids(&item) { Err(forbidden(*id)) } else { Ok(item) });
        }
        let mut windows = self.earlier_windows(snapshot);
        while all.iter().any(|(_, found)| found.is_none())
            && let Some(window) = windows.next().transpose()?
        {
            take_from(&window, &mut all);
        }
        let mut all: Vec<_> = all.into_iter().map(|(id, found)| found.unwrap_or_else(|| Err(unknown(id)))).collect();
        snapshot.redact(all.iter_mut().flatten());
        Ok(all)
    }

    /// From any session's archive. It reads no transcript.
    pub fn recall_from_any_archive(&self, id: ItemId) -> Result<Option<Item>> {
        let found = self.store.read(|db| {
            let Some((holder, item)) = archive::find(db, id)? else { return Ok(None) };
            Ok(Some(match self.ruling(db, holder)?.is_some_and(|forbids| forbids(&item)) {
                true => Err(forbidden(id)),
                false => self.settings(lineage::project(db, holder)?.as_deref()).require_valid().map(|()| item),
            }))
        })?;
        found.transpose()
    }

    /// Those of `ids` that the archive holds and that may be shown.
    pub fn archived_items(&self, snapshot: &Snapshot, ids: impl Iterator<Item = ItemId>) -> Result<Vec<Item>> {
        snapshot.settings.require_valid()?;
        let mut items = ids.filter_map(|id| self.archived(snapshot, id).transpose()).collect::<Result<Vec<_>>>()?;
        items.retain(|item| !snapshot.forbids(item));
        snapshot.redact(&mut items);
        Ok(items)
    }

    /// An archived item of this lineage, or one of its digests, as it is stored.
    pub(crate) fn archived(&self, snapshot: &Snapshot, id: ItemId) -> Result<Option<Item>> {
        let Some(lineage) = snapshot.lineage else { return Ok(None) };
        self.store.read(|db| match archive::get(db, lineage, id)? {
            // It may go back into the context, so one that came with another agent's pack must not stay a call.
            Some((holder, item)) => Ok(Some(match archive::agent_of(db, holder)? {
                Some(agent) if agent != snapshot.agent.name() => crate::packs::foreign(item),
                _ => item,
            })),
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

/// An id, and what has been found for it.
type Wanted = (ItemId, Option<Result<Item>>);

fn take_from(window: &Snapshot, all: &mut [Wanted]) {
    for (id, found) in all.iter_mut().filter(|(_, found)| found.is_none()) {
        let Some(index) = window.session.index_of(*id) else { continue };
        if window.treatments[index].is_forbidden() {
            *found = Some(Err(forbidden(*id)));
        } else if !window.session.items[index].abridged {
            *found = Some(Ok(window.shown(index)));
        }
    }
}

impl Snapshot {
    /// Whether an item is `drop_always`, by a mark or by a rule. It need not be in the window.
    pub(crate) fn forbids(&self, item: &Item) -> bool {
        self.settings.treat(item, self.marks.get(&item.id)).is_forbidden()
            || self.session.index_of(item.id).is_some_and(|index| self.treatments[index].is_forbidden())
    }
}

fn forbidden(id: ItemId) -> Error {
    Error::new(format!("Item {id} is marked drop_always, so keepsake neither keeps it nor passes it on"))
}
