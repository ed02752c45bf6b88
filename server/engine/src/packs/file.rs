//! A pack as one TOML file, for a team to read and commit.

use std::io::Read;
use std::path::Path;

use keepsake_core::secrets::{self, Redactor};
use keepsake_core::text::one_line;
use keepsake_core::{Checkpoint, Kind};

use super::{Entry, Pack};
use crate::{Context, Engine, Error, Result};

pub const VERSION: u32 = 1;
const LARGEST_MEGABYTES: u64 = 32;

impl Pack {
    pub fn to_file(&self) -> Result<String> {
        let body = toml::to_string(self).context(|| "Cannot write the pack as TOML")?;
        Ok(format!("# A keepsake pack. `keepsake pack import FILE` shows it and takes it in.\n{body}"))
    }

    /// Where it is exported to, unless the user names a file.
    pub fn file_name(&self) -> String {
        format!("{}.pack.toml", self.name)
    }

    fn from_file(text: &str) -> Result<Self, String> {
        // Git may have changed the line ends. A text's own carriage returns are written as escapes.
        let table: toml::Table =
            toml::from_str(&text.replace("\r\n", "\n")).map_err(|error| error.message().to_owned())?;
        match table.get("version").and_then(toml::Value::as_integer) {
            Some(version) if version == i64::from(VERSION) => {}
            Some(version) => {
                return Err(format!("it has version {version}, and this keepsake reads version {VERSION}"));
            }
            None => return Err("it has no `version`".to_owned()),
        }
        let mut pack: Self = table.try_into().map_err(|error: toml::de::Error| error.message().to_owned())?;
        let mut ids = rustc_hash::FxHashSet::default();
        for Entry { id, kind, call, .. } in &pack.items {
            if !ids.insert(id) || call.is_some() != (*kind == Kind::Tool) {
                return Err(format!("item {id} comes twice, or its `call` does not go with its `kind`"));
            }
        }
        // What is shown must be what is used, and only the parts that a digest has are used.
        pack.set_digest(&Checkpoint::parse(&pack.digest));
        pack.agent = one_line(&pack.agent, super::LONGEST_NAME);
        Ok(pack)
    }
}

impl Engine {
    /// Writes the pack's file. It replaces only an earlier export.
    pub fn export_pack(&self, pack: &Pack, path: &Path) -> Result<()> {
        if path.exists() && self.read_pack(path).is_err() {
            return Err(Error::new(format!("{} exists, and is no pack", path.display())).hint("Name another file."));
        }
        crate::files::rewrite(path, pack.to_file()?.as_bytes())
    }

    /// Reads a pack's file, without its secrets. It comes from others, so show it before saving it.
    pub fn read_pack(&self, path: &Path) -> Result<Pack> {
        let (mut text, most) = (String::new(), LARGEST_MEGABYTES << 20);
        let read = std::fs::File::open(path).and_then(|file| file.take(most + 1).read_to_string(&mut text));
        let pack = match read.context(|| format!("Cannot read {}", path.display()))? as u64 > most {
            true => Err(format!("it is larger than {LARGEST_MEGABYTES} MB")),
            false => Pack::from_file(&text),
        };
        let mut pack = pack.map_err(|cause| Error::new(format!("{} cannot be imported: {cause}", path.display())))?;
        if self.settings(None).config.redact {
            let in_items = pack.items.iter().flat_map(|entry| secrets::in_item(&entry.item()));
            let found = pack.note.iter().chain([&pack.digest]).flat_map(|text| secrets::in_text(text)).chain(in_items);
            pack.redact(&Redactor::new(found.map(|secret| secret.labelled())));
        }
        Ok(pack)
    }
}
