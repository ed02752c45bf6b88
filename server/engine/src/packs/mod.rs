//! Packs: what one chat knows, in a form that any chat of any agent can take in.

mod deliver;
mod file;
mod gather;

pub use deliver::NewChat;
pub(crate) use deliver::foreign;
pub use gather::Carry;
use keepsake_core::secrets::Redactor;
use keepsake_core::text::{counted, one_line};
use keepsake_core::{Call, Checkpoint, Image, Item, ItemId, Kind};
use serde::{Deserialize, Serialize};

use crate::store::{Db, Sql, archive, packs};
use crate::{Engine, Error, Result};

const LONGEST_NAME: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pack {
    /// Of the file's format.
    pub version: u32,
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The agent that it was saved from.
    pub agent: String,
    pub saved: jiff::Timestamp,
    /// With the summary, if there was one.
    pub digest: String,
    #[serde(default)]
    pub items: Vec<Entry>,
    /// Holds the archive that the digest refers to.
    #[serde(skip)]
    pub(crate) lineage: Option<i64>,
}

/// An item, with nothing that only its own agent would understand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub id: ItemId,
    pub kind: Kind,
    #[serde(default)]
    pub pinned: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<Call>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

/// A row of `pack list`.
#[derive(Clone, Debug, Serialize)]
pub struct PackRow {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    pub agent: String,
    pub saved: jiff::Timestamp,
    pub items: usize,
    pub pins: usize,
}

impl Entry {
    fn item(&self) -> Item {
        let bare = Item::new(self.kind, &[], &*self.text);
        Item { id: self.id, call: self.call.clone(), images: self.images.clone(), ..bare }
    }
}

impl PackRow {
    /// `3 items, 2 pinned, from codex`
    pub fn contents(&self) -> String {
        format!("{}, {} pinned, from {}", counted(self.items, "item"), self.pins, self.agent)
    }
}

impl Pack {
    /// The name of one that goes straight into a new chat.
    pub const UNNAMED: &str = "carried-items";

    pub fn row(&self) -> PackRow {
        let (name, note, agent) = (self.name.clone(), self.note.clone(), self.agent.clone());
        let pins = self.items.iter().filter(|entry| entry.pinned).count();
        PackRow { name, note, agent, saved: self.saved, items: self.items.len(), pins }
    }

    /// All that a model would be given, each part under its heading.
    pub fn sections(&self) -> Vec<(String, String)> {
        let entry = |entry: &Entry| {
            let tags: String = entry.tags.iter().map(|tag| format!(" #{}", one_line(tag, LONGEST_NAME))).collect();
            let pinned = if entry.pinned { ", pinned" } else { "" };
            (format!("{} {}{pinned}{tags}", entry.kind.name(), entry.id), entry.item().full_text().into_owned())
        };
        let note = self.note.clone().map(|note| ("note".to_owned(), note));
        note.into_iter()
            .chain([("digest".to_owned(), self.digest.clone())])
            .chain(self.items.iter().map(entry))
            .collect()
    }

    fn set_digest(&mut self, checkpoint: &Checkpoint) {
        let id = ItemId::derive(b's', &[&self.saved.to_string()]);
        self.digest = checkpoint.render(id, self.lineage.is_some());
    }

    fn redact(&mut self, redactor: &Redactor) {
        for text in self.note.iter_mut().chain([&mut self.digest]) {
            *text = redactor.text(text).into_owned();
        }
        for entry in &mut self.items {
            let mut item = entry.item();
            redactor.item(&mut item);
            (entry.text, entry.call, entry.images) = (item.text.to_string(), item.call, item.images);
        }
    }
}

/// Clears the packs that came from a lineage of forbidden text, and every pack of the items that are `gone`.
pub(crate) fn purge(db: &Db, lineage: i64, redactor: &Redactor, gone: &[Item]) -> Sql<()> {
    let related = [archive::readable(db, lineage)?, packs::with_heirs(db, lineage)?].concat();
    for mut pack in packs::all(db)? {
        let count = pack.items.len();
        pack.items.retain(|entry| gone.iter().all(|item| item.id != entry.id));
        if pack.items.len() < count || pack.lineage.is_some_and(|lineage| related.contains(&lineage)) {
            let mut checkpoint = Checkpoint::parse(&pack.digest);
            gone.iter().for_each(|item| checkpoint.forget(item));
            pack.set_digest(&checkpoint);
        }
        pack.redact(redactor);
        packs::put(db, &pack)?;
    }
    Ok(())
}

impl Engine {
    pub fn packs(&self) -> Result<Vec<PackRow>> {
        Ok(self.store.read(packs::all)?.iter().map(Pack::row).collect())
    }

    pub fn pack(&self, name: &str) -> Result<Pack> {
        let missing =
            || Error::new(format!("There is no pack called {name:?}")).hint("`keepsake pack list` lists them.");
        let mut pack = self.store.read(|db| packs::get(db, name))?.ok_or_else(missing)?;
        // A rule that came after the pack was saved holds for it too.
        let forbidden =
            self.store.read(|db| pack.lineage.map_or(Ok(Vec::new()), |lineage| self.ruled_out(db, lineage)))?;
        if let Some(id) = keepsake_core::text::digest_id(&pack.digest).filter(|_| !forbidden.is_empty()) {
            let mut checkpoint = Checkpoint::parse(&pack.digest);
            forbidden.iter().for_each(|(_, item)| checkpoint.forget(item));
            pack.digest = checkpoint.render(id, true);
            pack.items.retain(|entry| forbidden.iter().all(|(_, item)| item.id != entry.id));
        }
        Ok(pack)
    }

    pub fn save_pack(&self, pack: &Pack, may_replace: bool) -> Result<PackRow> {
        let (name, is_allowed) = (&pack.name, |letter: char| letter.is_alphanumeric() || "-_.".contains(letter));
        if !name.starts_with(char::is_alphanumeric) || !name.chars().all(is_allowed) || name.len() > LONGEST_NAME {
            return Err(Error::usage(format!("{:?} cannot be a pack's name", one_line(name, LONGEST_NAME + 1))).hint(
                format!("Use up to {LONGEST_NAME} letters, digits and `-_.`, starting with a letter or digit."),
            ));
        }
        let is_saved = self.store.write(|db| {
            let is_free = may_replace || packs::get(db, name)?.is_none();
            if is_free { packs::put(db, pack).map(|()| true) } else { Ok(false) }
        })?;
        let taken = || Error::new(format!("There is a pack called {name} already"));
        is_saved.then(|| pack.row()).ok_or_else(|| taken().hint("Choose another name, or replace it with --force."))
    }

    pub fn remove_pack(&self, name: &str) -> Result<PackRow> {
        let row = self.pack(name)?.row();
        self.erase(|db| packs::delete(db, name)).map(|()| row)
    }
}
