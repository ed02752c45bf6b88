//! Making a pack from a session, which stays as it is.

use keepsake_core::digest::ModelSummary;
use keepsake_core::{Checkpoint, Item, ItemId, Kind, NOTE_LETTER, Treatment, text};

use super::{Entry, Pack, file};
use crate::store::{archive, lineage};
use crate::{Engine, Error, Result, Snapshot};

/// The room for the content of a pack's digest.
const DIGEST_BYTES: usize = 16_000;

/// What goes into a pack.
#[derive(Clone, Copy, Debug)]
pub enum Carry<'a> {
    /// A digest of the whole session, its summary, its first task and its pins.
    Session,
    /// A digest of these items, with their prompts, pins and the answers that closed a turn.
    Condensed(&'a [ItemId]),
    /// These items word for word.
    Verbatim(&'a [ItemId]),
}

impl Engine {
    /// The pack is not saved yet, but what its digest refers to is archived.
    pub fn gather_pack(&self, snapshot: &Snapshot, carry: Carry<'_>, name: &str, note: Option<&str>) -> Result<Pack> {
        snapshot.require_store()?;
        snapshot.settings.require_valid()?;
        let chosen = self.chosen(snapshot, carry)?;
        let redactor = snapshot.redactor(&chosen.iter().map(|(item, _)| item.clone()).collect::<Vec<_>>());
        let (mut items, treatments): (Vec<Item>, Vec<Treatment>) = chosen.into_iter().unzip();
        for item in &mut items {
            redactor.item(item);
        }
        let is_task = |item: &Item| item.kind == Kind::Prompt && item.id.letter() != NOTE_LETTER;
        let first_task = items.iter().position(is_task);
        let closes_turn = |index: usize| {
            let next = items[index + 1..].iter().find(|item| matches!(item.kind, Kind::Prompt | Kind::Answer));
            items[index].kind == Kind::Answer && next.is_none_or(|next| next.kind == Kind::Prompt)
        };
        let stays = |index: usize| match carry {
            _ if text::digest_id(&items[index].text).is_some() => false,
            Carry::Verbatim(_) => true,
            _ if items[index].kind == Kind::Summary => false,
            _ if treatments[index].is_pinned() => true,
            Carry::Session => Some(index) == first_task,
            Carry::Condensed(_) => items[index].kind == Kind::Prompt || closes_turn(index),
        };
        let staying: Vec<bool> = (0..items.len()).map(stays).collect();
        let checkpoint = self.checkpoint(snapshot, &items, &treatments, &staying)?;
        let kept = items.iter().zip(&treatments).zip(&staying).filter(|(_, stays)| **stays);
        let entries = kept.map(|((item, treatment), _)| Entry {
            id: item.id,
            kind: item.kind,
            pinned: treatment.is_pinned(),
            tags: treatment.tags.iter().cloned().collect(),
            text: item.text.to_string(),
            call: item.call.clone(),
            images: item.images.clone(),
        });
        let mut pack = Pack {
            version: file::VERSION,
            name: name.to_owned(),
            note: note.map(|note| snapshot.without_own_secrets(note).into_owned()),
            agent: snapshot.agent.name().to_owned(),
            saved: jiff::Timestamp::now(),
            digest: String::new(),
            items: entries.collect(),
            lineage: None,
        };
        pack.set_digest(&checkpoint);
        let is_archived = snapshot.settings.config.archive;
        let is_cited = |item: &&Item| is_archived && !item.abridged && pack.digest.contains(item.id.as_str());
        let cited: Vec<&Item> = items.iter().filter(is_cited).filter(|item| snapshot.holds_whole(item.id)).collect();
        pack.lineage = Some(self.store.write(|db| {
            let lineage = lineage::ensure(db, &snapshot.location, &snapshot.session)?;
            cited.iter().try_for_each(|item| archive::put(db, lineage, item)).map(|()| lineage)
        })?);
        pack.digest = checkpoint.render(pack.digest_item().id, is_archived);
        pack.redact(&redactor);
        Ok(pack)
    }

    /// The items that may be carried, in the order of the conversation.
    fn chosen(&self, snapshot: &Snapshot, carry: Carry<'_>) -> Result<Vec<(Item, Treatment)>> {
        let window = || snapshot.session.items.iter().cloned().zip(snapshot.treatments.iter().cloned());
        let (rules, root) = (&snapshot.settings.rules, &snapshot.settings.root);
        let treated = |item: Item| {
            let outside = || Treatment::of(&item, snapshot.marks.get(&item.id), rules, root);
            let index = snapshot.session.index_of(item.id);
            let treatment = index.map_or_else(outside, |index| snapshot.treatments[index].clone());
            (item, treatment)
        };
        let mut chosen: Vec<(Item, Treatment)> = match carry {
            Carry::Session => {
                let mut all: Vec<_> = window().filter(|(_, treatment)| !treatment.is_discarded()).collect();
                let mut lost = Vec::new();
                for (pin, treatment) in self.waiting_pins(snapshot)?.into_iter().map(treated) {
                    match all.iter_mut().find(|(stub, _)| stub.id == pin.id) {
                        Some((stub, _)) => *stub = pin,
                        None => lost.push((pin, treatment)),
                    }
                }
                // After the first task, and before the newest request.
                let place = all.iter().position(|(item, _)| item.kind == Kind::Prompt).map_or(0, |index| index + 1);
                all.splice(place..place, lost);
                all
            }
            Carry::Condensed(ids) | Carry::Verbatim(ids) => {
                let mut all = Vec::new();
                for (id, found) in ids.iter().zip(self.recall_each(snapshot, ids)?) {
                    // In the window, a forbidden item is left out below, and a stub with no original goes as it is.
                    all.push(treated(found.or_else(|error| snapshot.item(*id).cloned().ok_or(error))?));
                }
                all.sort_by_cached_key(|(item, _)| (snapshot.session.index_of(item.id), item.time));
                all
            }
        };
        chosen.retain(|(item, treatment)| {
            let is_passing = item.kind == Kind::Injected && !item.attached && !treatment.is_pinned();
            // An encrypted summary says nothing to anyone else.
            let is_sealed = item.kind == Kind::Summary && item.native.record.is_some();
            let is_bound = is_sealed || matches!(item.kind, Kind::Reasoning | Kind::Preamble);
            !treatment.is_forbidden() && !is_passing && !is_bound
        });
        if chosen.is_empty() {
            return Err(Error::new("There is nothing to carry").hint("`keepsake items` lists what the session holds."));
        }
        Ok(chosen)
    }

    fn checkpoint(
        &self,
        snapshot: &Snapshot,
        items: &[Item],
        treatments: &[Treatment],
        staying: &[bool],
    ) -> Result<Checkpoint> {
        let (mut earlier, mut rest) = (Vec::new(), Vec::new());
        for ((item, treatment), stays) in items.iter().zip(treatments).zip(staying) {
            if let Some(id) = text::digest_id(&item.text) {
                // Our copy has been cleared of anything that was forbidden since.
                let ours = self.permitted_digest(snapshot, id)?;
                earlier.push(Checkpoint::parse(ours.as_deref().unwrap_or(&item.text)));
            } else if item.kind == Kind::Summary && !stays {
                let summary = ModelSummary { model: snapshot.agent.label().to_owned(), text: item.text.to_string() };
                earlier.insert(0, Checkpoint { summary: Some(summary), ..Checkpoint::default() });
            } else {
                rest.push((item, treatment, *stays));
            }
        }
        let window = snapshot.session.items.iter().zip(&snapshot.treatments);
        for (item, _) in window.filter(|(item, treatment)| treatment.is_forbidden() && item.age > 0) {
            earlier.iter_mut().for_each(|checkpoint| checkpoint.forget(item));
        }
        Ok(Checkpoint::of(&rest, &earlier, DIGEST_BYTES))
    }
}
