//! The files that `opencode export` writes and `opencode import` takes.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use keepsake_core::{Item, Session};
use serde::Deserialize;
use serde_json::error::Category;
use serde_json::value::RawValue;

use super::record::{Header, Info, Message, Messages, Part};
use super::{ids, window};
use crate::{Context, Error, Result, jsonl};

/// An export is one JSON value, so all of it has to be in memory.
const SIZE_LIMIT: u64 = 1 << 30;
const DATABASE_MAGIC: &[u8; 16] = b"SQLite format 3\0";

pub struct Export {
    pub header: Header,
    /// Oldest first.
    pub messages: Vec<Message>,
    /// In a live hand-over, the message that the history follows. opencode ignores the field.
    pub follows: Option<String>,
}

#[derive(Deserialize)]
struct Document<'a> {
    info: Header,
    #[serde(borrow)]
    messages: Vec<Entry<'a>>,
    follows: Option<String>,
}

#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(borrow)]
    info: &'a RawValue,
    parts: Vec<&'a RawValue>,
}

pub fn is_database(head: &[u8]) -> bool {
    head.starts_with(DATABASE_MAGIC)
}

/// Whether a file starts as an export does, whatever the order of its keys.
pub fn is_export(head: &[u8]) -> bool {
    let head = String::from_utf8_lossy(head);
    let mut tokens = head.trim_start_matches('\u{feff}').splitn(3, '"').map(str::trim);
    let marks: &[&str] = match (tokens.next(), tokens.next()) {
        (Some("{"), Some("info")) => &["\"ses_", "\"projectID\""],
        (Some("{"), Some("messages")) => &["\"ses_", "\"sessionID\"", "\"parts\""],
        _ => return false,
    };
    marks.iter().all(|mark| head.contains(mark))
}

impl Export {
    pub fn read(path: &Path) -> Result<Self> {
        let cannot_read = || format!("Cannot read {}", path.display());
        let mut file = File::open(path).context(cannot_read)?;
        if file.metadata().context(cannot_read)?.len() > SIZE_LIMIT {
            return Err(Error::new(format!("{}: it is larger than 1 GiB", cannot_read()))
                .hint("Choose the session by its id, so that it is read from opencode's database."));
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).context(cannot_read)?;
        Self::parse(&bytes).map_err(|error| Error { message: format!("{}: {}", cannot_read(), error.message), ..error })
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = jsonl::clean(bytes);
        // serde's own message can quote the file, and with it a secret.
        let document: Document<'_> = serde_json::from_str(&text).map_err(|error| {
            let again = "Make it again with `opencode export`.";
            let (fault, hint) = match error.classify() {
                Category::Eof => ("is cut short", again.to_owned()),
                Category::Data => ("has an unknown shape", window::verified_with()),
                _ => ("is not valid JSON", again.to_owned()),
            };
            let (version, line, column) = (window::version_name(version_in(&text)), error.line(), error.column());
            Error::new(format!("the export of opencode {version} {fault} at line {line}, column {column}")).hint(hint)
        })?;
        let header = document.info;
        if !ids::is_plain(&header.id) {
            return Err(Error::new("the export has no valid session id"));
        }
        let read = |entry: &Entry<'_>| {
            let info = Info::parse(entry.info.get());
            let part =
                |json: &&RawValue| Arc::new(Part::parse(id_of(json), json.get(), info.as_deref(), &header.directory));
            Message { id: id_of(entry.info), written: None, parts: entry.parts.iter().map(part).collect(), info }
        };
        let mut messages: Vec<_> = document.messages.iter().map(read).collect();
        if messages.iter().all(|message| message.info.is_some()) {
            messages.sort_by_cached_key(|it| (it.info.as_ref().map(|info| info.time.created), it.id.clone()));
        }
        Ok(Self { header, messages, follows: document.follows })
    }

    pub fn with_messages<T>(&self, read: impl FnOnce(Messages<'_>) -> Result<T>) -> Result<T> {
        read(&mut self.messages.iter().rev().cloned().map(Ok))
    }

    pub fn items(&self) -> Result<Vec<Item>> {
        let session = self.with_messages(|messages| window::read(&self.header, messages, 0))?;
        Ok(session.map(|Session { items, .. }| items).unwrap_or_default())
    }
}

/// The version in an export that does not parse. Inside a string, the key's quotes would be escaped.
fn version_in(export: &str) -> &str {
    let value = export.split_once("\"version\"").and_then(|(_, rest)| rest.split('"').nth(1));
    value.filter(|value| value.starts_with(|first: char| first.is_ascii_digit())).unwrap_or_default()
}

fn id_of(json: &RawValue) -> String {
    #[derive(Default, Deserialize)]
    struct Identified {
        id: String,
    }
    serde_json::from_str::<Identified>(json.get()).unwrap_or_default().id
}
