//! Removing `drop_always` items, and what was derived from them, from all that we store.

use keepsake_core::marks::Echo;
use keepsake_core::secrets::Redactor;
use keepsake_core::{Checkpoint, Item, Kind, Mark, Policy, Rule};

use crate::secrets::forbidden_text;
use crate::store::{Db, Sql, archive, compactions, lineage, packs, scratch, waiting};
use crate::{Engine, Result};

impl Engine {
    /// Tells what the rules of a lineage's project forbid, if they forbid anything. It needs no transcript.
    pub(crate) fn ruling(&self, db: &Db, lineage: i64) -> Sql<Option<impl Fn(&Item) -> bool + use<>>> {
        let settings = self.settings(lineage::project(db, lineage)?.as_deref());
        let marks = settings.can_forbid().then(|| lineage::marks(db, lineage)).transpose()?;
        Ok(marks.map(|marks| move |item: &Item| settings.treat(item, marks.get(&item.id)).is_forbidden()))
    }

    /// The archived items that a lineage can read and a rule has forbidden since, each with the lineage that holds it.
    pub(crate) fn ruled_out(&self, db: &Db, lineage: i64) -> Sql<Vec<(i64, Item)>> {
        let Some(forbids) = self.ruling(db, lineage)? else { return Ok(Vec::new()) };
        archive::filter(db, lineage, |item| forbids(item))
    }

    /// Purges what a rule has forbidden since it was archived. Where that was anything, [`Self::scrub`] must follow.
    pub(crate) fn purge_by_rules(&self, db: &Db, lineage: i64) -> Sql<bool> {
        // A file with a mistake is left out, and might have made an exception.
        if !self.settings(lineage::project(db, lineage)?.as_deref()).mistakes.is_empty() {
            return Ok(false);
        }
        // One project's rules do not erase what another has lent it.
        let own = self.ruled_out(db, lineage)?.into_iter().filter(|(holder, _)| *holder == lineage);
        let own: Vec<Item> = own.map(|(_, item)| item).collect();
        if own.is_empty() { Ok(false) } else { items(db, lineage, &[], &own).map(|()| true) }
    }

    /// Clears the index, the store's log and the cached documents of text that was deleted.
    pub(crate) fn scrub(&self) -> Result<()> {
        self.erase(|_| Ok(()))
    }
}

/// `window` has their attachments, and the items that may repeat them.
pub fn items(db: &Db, lineage: i64, window: &[Item], items: &[Item]) -> Sql<()> {
    let is_marked = |item: &Item| items.iter().any(|marked| marked.id == item.id);
    let turns = window.chunk_by(|_, next| next.kind != Kind::Prompt).filter(|turn| is_marked(&turn[0]));
    let mut originals = Vec::new();
    for item in items.iter().chain(turns.flatten().filter(|item| item.attached)) {
        originals.push(archive::get(db, lineage, item.id)?.map_or_else(|| item.clone(), |(_, original)| original));
        archive::delete(db, item.id)?;
    }
    note_echoes(db, lineage, window, &originals)?;
    let heirs = packs::with_heirs(db, lineage)?;
    heirs.iter().try_for_each(|heir| waiting::delete_quoting(db, *heir))?;
    // A fork, or a chat that started from a pack, holds the item under the same id.
    for taker in heirs.into_iter().filter(|taker| *taker != lineage) {
        let forbidden = Mark { rule: Rule::with_policy(Policy::DropAlways), ..Mark::default() };
        originals.iter().try_for_each(|original| lineage::set_mark(db, taker, original.id, &forbidden))?;
    }
    scratch::clear(db)?;
    copies(db, lineage, &Redactor::new(originals.iter().filter_map(forbidden_text)), &originals)
}

/// Where ours was the only original, its mark says which item of the window repeats the text.
fn note_echoes(db: &Db, lineage: i64, window: &[Item], originals: &[Item]) -> Sql<()> {
    let mut marks = lineage::marks(db, lineage)?;
    for original in
        originals.iter().filter(|original| window.iter().all(|item| item.id != original.id || item.abridged))
    {
        if let Some((text, _)) = forbidden_text(original)
            && let Some(echo) = window.iter().find_map(|holder| Echo::find(&text, holder))
            && let Some(mark) = marks.remove(&original.id)
        {
            lineage::set_mark(db, lineage, original.id, &Mark { echo: Some(echo), ..mark })?;
        }
    }
    Ok(())
}

/// Rewrites the archived items, packs and stored digests that hold forbidden text, or that quote one of `gone`.
pub fn copies(db: &Db, lineage: i64, redactor: &Redactor, gone: &[Item]) -> Sql<()> {
    for (holder, item) in archive::filter(db, lineage, |item| redactor.item(item))? {
        archive::put(db, holder, &item)?;
    }
    crate::packs::purge(db, lineage, redactor, gone)?;
    for taker in packs::with_heirs(db, lineage)? {
        for compaction in compactions::of(db, taker, u32::MAX)? {
            let (Some(id), Some(digest)) = (compaction.id, compaction.summary) else { continue };
            let mut checkpoint = Checkpoint::parse(&digest);
            gone.iter().for_each(|item| checkpoint.forget(item));
            compactions::set_digest(db, id, &redactor.text(&checkpoint.render(id, true)))?;
        }
    }
    archive::delete_unused_bodies(db)
}
