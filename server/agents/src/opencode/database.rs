//! opencode's SQLite store, opened read-only.
//!
//! The same file holds the user's credentials. The connection never leaves this module, and each statement is a
//! literal that names a table of sessions, messages, parts, todos or events.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Params, Row};
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::record::{Header, Info, Message, Messages, Model, Part, Removal, Role, Times};
use super::window::{USAGE_SEARCH, not_understood};
use super::{NAME, ids};
use crate::{Environment, Error, Location, Result, Scope, jsonl};

/// About what a message takes with its parts. Adding up the true sizes would read every row.
const MESSAGE_BYTES: u64 = 4096;

pub fn folder(environment: &Environment) -> PathBuf {
    environment.folder("XDG_DATA_HOME", ".local/share").join("opencode")
}

/// The database that `opencode` would open.
pub fn default_path(environment: &Environment) -> PathBuf {
    folder(environment)
        .join(environment.variable("OPENCODE_DB").filter(|it| *it != ":memory:").unwrap_or("opencode.db"))
}

pub struct Database {
    path: PathBuf,
    connection: Connection,
}

/// Changes whenever a session does. `opencode import` raises the counts and leaves the sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision {
    updated: i64,
    sequence: i64,
    messages: i64,
    parts: i64,
}

/// Parsed rows by id, each with the time and length that it had.
#[derive(Default)]
pub struct Cache {
    infos: FxHashMap<String, (Stamp, Option<Arc<Info>>)>,
    parts: FxHashMap<String, (Stamp, Arc<Part>)>,
}

type Stamp = (i64, i64);

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags).map_err(|cause| unreadable(path, &cause))?;
        Ok(Self { path: path.to_owned(), connection })
    }

    fn explain(&self, cause: &rusqlite::Error) -> Error {
        if cause.sqlite_error_code().is_some_and(|code| code != ErrorCode::Unknown) {
            return unreadable(&self.path, cause);
        }
        let newest = "SELECT version FROM session ORDER BY rowid DESC LIMIT 1";
        let version: String = self.connection.query_row(newest, [], |row| row.get(0)).unwrap_or_default();
        let cause = cause.to_string();
        let cause = cause.split(" in SELECT").next().unwrap_or_default();
        not_understood(&version, &format!("{} gave \"{cause}\"", self.path.display()))
    }

    fn rows<T>(
        &self,
        query: &'static str,
        parameters: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let run = || self.connection.prepare_cached(query)?.query_map(parameters, read)?.collect::<Result<_, _>>();
        run().map_err(|cause: rusqlite::Error| self.explain(&cause))
    }

    fn value<T: rusqlite::types::FromSql>(&self, query: &'static str, parameters: impl Params) -> Result<Option<T>> {
        let run = || self.connection.prepare_cached(query)?.query_row(parameters, |row| row.get(0)).optional();
        run().map(Option::flatten).map_err(|cause| self.explain(&cause))
    }

    pub fn has_table(&self, name: &str) -> Result<bool> {
        Ok(self.value::<i64>("SELECT 1 FROM sqlite_master WHERE name = ?", [name])?.is_some())
    }

    /// Changes when any other connection commits.
    pub fn data_version(&self) -> Result<Option<i64>> {
        self.value("PRAGMA data_version", [])
    }

    /// Runs `read` on one state of the store, whatever opencode commits meanwhile.
    pub fn snapshot<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let _transaction = self.connection.unchecked_transaction().map_err(|cause| self.explain(&cause))?;
        read()
    }

    pub fn locations(&self, scope: Scope<'_>) -> Result<Vec<Location>> {
        // opencode creates the file a moment before its tables.
        if self.value::<i64>("SELECT 1 FROM sqlite_master", [])?.is_none() {
            return Ok(Vec::new());
        }
        let sessions = self.rows("SELECT id, directory, parent_id FROM session", [], |row| {
            Ok((row.get::<_, String>(0)?, row.get::<_, String>(1)?, row.get(2)?))
        })?;
        let mut real_paths = FxHashMap::default();
        let mut locations = Vec::new();
        for (id, directory, parent) in sessions {
            let real_path = |path: &String| Path::new(path).canonicalize().unwrap_or_else(|_| path.into());
            let cwd = || Some(real_paths.entry(directory).or_insert_with_key(real_path).clone());
            if ids::is_plain(&id) && scope.holds(&id, cwd) {
                locations.extend(self.location(&id)?.map(|location| Location { parent, ..location }));
            }
        }
        Ok(locations)
    }

    pub fn location(&self, id: &str) -> Result<Option<Location>> {
        Ok(self.revision(id)?.map(|revision| Location {
            agent: NAME,
            id: id.to_owned(),
            path: self.path.clone(),
            parent: None,
            modified: UNIX_EPOCH + Duration::from_millis(revision.updated.unsigned_abs()),
            size: revision.messages.unsigned_abs() * MESSAGE_BYTES
                + (revision.sequence + revision.parts).unsigned_abs(),
        }))
    }

    pub fn revision(&self, id: &str) -> Result<Option<Revision>> {
        let query = "SELECT max(time_updated, coalesce((SELECT time_updated FROM message WHERE session_id = ?1
                         ORDER BY time_created DESC, id DESC LIMIT 1), 0)),
                     (SELECT count(*) FROM message WHERE session_id = ?1),
                     (SELECT count(*) FROM part WHERE session_id = ?1)
                     FROM session WHERE id = ?1";
        let sequence = match self.has_table("event_sequence")? {
            true => self.value("SELECT seq FROM event_sequence WHERE aggregate_id = ?", [id])?.unwrap_or(0),
            false => 0,
        };
        let read =
            |row: &Row<'_>| Ok(Revision { updated: row.get(0)?, messages: row.get(1)?, parts: row.get(2)?, sequence });
        Ok(self.rows(query, [id], read)?.pop())
    }

    pub fn directory(&self, id: &str) -> Result<Option<PathBuf>> {
        Ok(self.value::<String>("SELECT directory FROM session WHERE id = ?", [id])?.map(PathBuf::from))
    }

    pub fn header(&self, id: &str) -> Result<Header> {
        let mut headers = self.rows("SELECT * FROM session WHERE id = ?", [id], |row| {
            let json =
                |column| row.get::<_, String>(column).ok().and_then(|it| serde_json::from_str::<Value>(&it).ok());
            Ok(Header {
                id: id.to_owned(),
                directory: row.get::<_, String>("directory")?.into(),
                title: row.get("title")?,
                slug: row.get("slug").ok(),
                time: Some(Times { created: row.get("time_created")?, completed: None }),
                version: row.get("version")?,
                revert: json("revert").and_then(|revert| serde_json::from_value(revert).ok()),
                permission: json("permission").unwrap_or_default(),
                metadata: json("metadata").unwrap_or_default(),
                removals: Vec::new(),
            })
        })?;
        let gone = || Error::new(format!("Session {id} is no longer in {}", self.path.display()));
        let mut header = headers.pop().ok_or_else(gone)?;
        let moved = "SELECT 1 FROM session_message WHERE session_id = ?1 AND type IN ('user', 'assistant')
                     AND time_created > coalesce((SELECT max(time_created) FROM message WHERE session_id = ?1), 0)";
        if self.has_table("session_message")? && self.value::<i64>(moved, [id])?.is_some() {
            return Err(not_understood(&header.version, "this session's messages are in the session_message table"));
        }
        if self.has_table("event")? {
            let removals = "SELECT id, data ->> 'messageID' FROM event WHERE aggregate_id = ?
                            AND type IN ('message.removed.1', 'message.part.removed.1') ORDER BY +seq DESC LIMIT 256";
            let read = |row: &Row<'_>| Ok(Removal { event: row.get(0)?, message: row.get(1).unwrap_or_default() });
            header.removals = self.rows(removals, [id], read)?;
        }
        Ok(header)
    }

    /// Gives `read` the session's messages. Only the rows that it asks for and that `cache` lacks are parsed, and
    /// they are all that the cache holds afterwards.
    pub fn with_messages<T>(
        &self,
        header: &Header,
        cache: &mut Cache,
        read: impl FnOnce(Messages<'_>) -> Result<T>,
    ) -> Result<T> {
        let query = "SELECT id, time_updated, octet_length(data) FROM message WHERE session_id = ?
                     ORDER BY time_created DESC, id DESC";
        let mut known = std::mem::take(cache);
        let mut statement = self.connection.prepare_cached(query).map_err(|cause| self.explain(&cause))?;
        let rows = statement.query_map([&header.id], stamped).map_err(|cause| self.explain(&cause))?;
        read(&mut rows.map(|row| self.message(header, row.map_err(|cause| self.explain(&cause))?, &mut known, cache)))
    }

    /// Gives `read` the session's messages, with no parts in those that can have no part in a compaction.
    pub fn with_outline<T>(&self, header: &Header, read: impl FnOnce(Messages<'_>) -> Result<T>) -> Result<T> {
        let query = "SELECT id, time_updated, data FROM message WHERE session_id = ?
                     ORDER BY time_created DESC, id DESC";
        let bare = self.rows(query, [&header.id], |row| {
            let info = Info::parse(&jsonl::clean(row.get_ref(2)?.as_bytes().unwrap_or_default()));
            Ok(Message { id: row.get(0)?, written: row.get(1)?, info, parts: Vec::new() })
        })?;
        read(&mut bare.into_iter().map(|message| match &message.info {
            Some(info) if info.role != Role::User && !info.summary => Ok(message),
            _ => {
                let row = (message.id, (message.written.unwrap_or(0), 0));
                self.message(header, row, &mut Cache::default(), &mut Cache::default())
            }
        }))
    }

    pub fn first_messages(&self, header: &Header) -> Result<Vec<Message>> {
        let query = "SELECT id, time_updated, octet_length(data) FROM message WHERE session_id = ?
                     ORDER BY time_created, id LIMIT ?";
        let rows = self.rows(query, (&header.id, USAGE_SEARCH as i64), stamped)?;
        rows.into_iter().map(|row| self.message(header, row, &mut Cache::default(), &mut Cache::default())).collect()
    }

    fn message(&self, header: &Header, row: (String, Stamp), known: &mut Cache, cache: &mut Cache) -> Result<Message> {
        let (id, stamp) = row;
        let info = match known.infos.remove(&id) {
            Some((known_stamp, Some(info))) if known_stamp == stamp => Some(info),
            _ => self.parse("SELECT data FROM message WHERE id = ?", &id, Info::parse)?.flatten(),
        };
        cache.infos.insert(id.clone(), (stamp, info.clone()));
        let mut parts = Vec::new();
        let query = "SELECT id, time_updated, octet_length(data) FROM part WHERE message_id = ? ORDER BY id";
        for (id, stamp) in self.rows(query, [&id], stamped)? {
            let part = match known.parts.remove(&id) {
                Some((known_stamp, part)) if known_stamp == stamp => Some(part),
                _ => self.parse("SELECT data FROM part WHERE id = ?", &id, |json| {
                    let part = Part::parse(id.clone(), json, info.as_deref(), &header.directory);
                    Arc::new(Part { written: Some(stamp.0), ..part })
                })?,
            };
            cache.parts.extend(part.clone().map(|part| (id, (stamp, part))));
            parts.extend(part);
        }
        Ok(Message { id, written: Some(stamp.0), info, parts })
    }

    fn parse<T>(&self, query: &'static str, id: &str, parse: impl Fn(&str) -> T) -> Result<Option<T>> {
        let read = |row: &Row<'_>| Ok(parse(&jsonl::clean(row.get_ref(0)?.as_bytes().unwrap_or_default())));
        Ok(self.rows(query, [id], read)?.pop())
    }

    /// How many of a message's parts the session holds, if it holds the message.
    pub fn part_count(&self, session: &str, message: &str) -> Result<Option<usize>> {
        let query = "SELECT (SELECT count(*) FROM part WHERE message_id = ?2) FROM message
                     WHERE id = ?2 AND +session_id = ?1";
        Ok(self.value::<u32>(query, [session, message])?.map(|count| count as usize))
    }

    /// The position and text of each task in the sidebar.
    pub fn todos(&self, session: &str) -> Result<Vec<(i64, String)>> {
        let query = "SELECT position, content FROM todo WHERE session_id = ? ORDER BY position";
        self.rows(query, [session], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// The model of the session that was started last.
    pub fn last_model(&self) -> Option<Model> {
        let query = "SELECT model FROM session WHERE model IS NOT NULL ORDER BY rowid DESC LIMIT 1";
        serde_json::from_str(&self.value::<String>(query, []).ok()??).ok()
    }
}

fn stamped(row: &Row<'_>) -> rusqlite::Result<(String, Stamp)> {
    Ok((row.get(0)?, (row.get(1)?, row.get(2)?)))
}

fn unreadable(path: &Path, cause: &rusqlite::Error) -> Error {
    Error::new(format!("Cannot read opencode's database {}: {cause}", path.display()))
}
