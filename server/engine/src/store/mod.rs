//! The one SQLite file that every keepsake process shares.

pub mod archive;
pub mod compactions;
pub mod holdings;
pub mod index;
pub mod lineage;
pub mod packs;
pub mod relayed;
pub mod scratch;
pub mod spending;
#[cfg(test)]
mod tests;
pub mod told;
pub mod triggers;
pub mod waiting;

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Context, Error, Result, platform};

/// Each takes the store from the version before it. Only ever add to the end.
const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// The fastest level of zstd that still packs text well.
const COMPRESSION: i32 = 1;
pub const DISK_FULL: &str = "Free some disk space.";
pub const UNWRITABLE: &str = "Check its permissions, or set KEEPSAKE_HOME to a folder that you can write to.";
const READ: &str = "read";

pub type Db = Connection;
pub type Sql<T> = rusqlite::Result<T>;

pub struct Store {
    path: PathBuf,
    /// Opened on first use, and never created by a read. With it, the identity of the file that it has open.
    connection: Mutex<Option<(Connection, Option<u64>)>>,
}

impl Store {
    pub fn at(path: PathBuf) -> Self {
        Self { path, connection: Mutex::new(None) }
    }

    /// Runs queries on one view of the store. A store that does not exist yet gives the default.
    pub fn read<T: Default>(&self, queries: impl FnOnce(&Db) -> Sql<T>) -> Result<T> {
        if !self.path.exists() {
            return Ok(T::default());
        }
        self.transact(TransactionBehavior::Deferred, READ, queries)
    }

    /// Runs statements as one durable transaction.
    pub fn write<T>(&self, statements: impl FnOnce(&Db) -> Sql<T>) -> Result<T> {
        if !self.path.exists() {
            let folder = self.path.parent().unwrap_or(&self.path);
            let created =
                platform::create_private_folder(folder).and_then(|()| platform::private_file().open(&self.path));
            created.context(|| format!("Cannot create the store {}", self.path.display()))?;
        }
        self.transact(TransactionBehavior::Immediate, "write", statements)
    }

    /// Deletes, and then empties the search index and the write-ahead log, which still holds the old pages.
    pub fn erase<T>(&self, statements: impl FnOnce(&Db) -> Sql<T>) -> Result<T> {
        let value = self.write(|db| statements(db).and_then(|value| index::clear(db).map(|()| value)))?;
        let is_busy = self.with_connection("erase from", |db| {
            db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))
        })?;
        match is_busy {
            true => Err(Error::new("The text is deleted, but another process keeps its old pages in the store's log")
                .hint("Run the command again.")),
            false => Ok(value),
        }
    }

    /// Gives the file's free pages back to the disk.
    pub fn shrink(&self) -> Result<()> {
        self.with_connection("shrink", |db| db.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"))
    }

    /// Differs from the last call's value if any process wrote in between.
    pub fn version(&self) -> Result<(i64, u64)> {
        self.read(|db| Ok((db.pragma_query_value(None, "data_version", |row| row.get(0))?, db.total_changes())))
    }

    fn transact<T>(&self, behavior: TransactionBehavior, verb: &str, work: impl FnOnce(&Db) -> Sql<T>) -> Result<T> {
        self.with_connection(verb, |db| {
            let transaction = db.transaction_with_behavior(behavior)?;
            let value = work(&transaction)?;
            transaction.commit().map(|()| value)
        })
    }

    fn with_connection<T>(&self, verb: &str, work: impl FnOnce(&mut Db) -> Sql<T>) -> Result<T> {
        let mut slot = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        // A connection to a store that was deleted or replaced would write to nowhere.
        let identity = self.path.metadata().ok().map(|file| platform::file_identity(&file));
        slot.take_if(|(_, opened)| *opened != identity);
        let (db, _) = match &mut *slot {
            Some(open) => open,
            empty => empty.insert((self.open(verb == READ)?, identity)),
        };
        let result = work(db).map_err(|error| self.explain(verb, &error));
        // The next use may find the store writable again.
        slot.take_if(|(db, _)| db.is_readonly(rusqlite::MAIN_DB).unwrap_or(true));
        result
    }

    fn open(&self, is_for_reading: bool) -> Result<Db> {
        let version = |db: &Db| {
            db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).map(|version| version as usize)
        };
        let connect = |path: &std::path::Path, flags: OpenFlags| {
            let db = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
            db.busy_timeout(BUSY_TIMEOUT)?;
            version(&db).map(|version| (db, version))
        };
        let has_log = || self.path.with_extension("db-wal").metadata().is_ok_and(|log| log.len() > 0);
        let opened =
            connect(&self.path, OpenFlags::SQLITE_OPEN_READ_WRITE).or_else(|error| match error.sqlite_error_code() {
                // In a read-only sandbox or on a full disk SQLite cannot create its log. Without one, the file is whole.
                Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::SystemIoFailure)
                    if is_for_reading && !has_log() =>
                {
                    let path = self.path.to_string_lossy().replace('%', "%25").replace('?', "%3f").replace('#', "%23");
                    connect(
                        format!("file:{path}?immutable=1").as_ref(),
                        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
                    )
                }
                _ => Err(error),
            });
        let (mut db, found) = opened.map_err(|error| self.explain("open", &error))?;
        if found > MIGRATIONS.len() {
            let message = format!(
                "The store {} has version {found}, and this keepsake reads up to {}",
                self.path.display(),
                MIGRATIONS.len()
            );
            return Err(Error::new(message).hint("Upgrade keepsake. The store was not changed."));
        }
        let mut prepare = || {
            db.execute_batch("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")?;
            if found == MIGRATIONS.len() {
                return Ok(());
            }
            enter_wal_mode(&db)?;
            let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            // Another process may have migrated it meanwhile.
            for (index, migration) in MIGRATIONS.iter().enumerate().skip(version(&transaction)?) {
                transaction.execute_batch(migration)?;
                transaction.pragma_update(None, "user_version", index as u32 + 1)?;
            }
            transaction.commit()
        };
        prepare().map_err(|error| self.explain("open", &error))?;
        Ok(db)
    }

    fn explain(&self, verb: &str, error: &rusqlite::Error) -> Error {
        Error::new(format!("Cannot {verb} the store {}: {error}", self.path.display())).hint(
            match error.sqlite_error_code() {
                Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
                    "It was left as it is. Restore it from a backup, or move it away to start a new one."
                }
                Some(ErrorCode::DiskFull) => DISK_FULL,
                Some(ErrorCode::SystemIoFailure) => "Free some disk space, if the disk is full.",
                Some(ErrorCode::DatabaseBusy) => "Another process is holding it. Try again.",
                _ => UNWRITABLE,
            },
        )
    }
}

/// SQLite does not wait for the lock that this change needs, so processes that start together take turns here.
fn enter_wal_mode(db: &Db) -> Sql<()> {
    let deadline = std::time::Instant::now() + BUSY_TIMEOUT;
    loop {
        match db.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && std::time::Instant::now() < deadline =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            result => return result,
        }
    }
}

/// A column of JSON text.
pub struct Json<T>(pub T);

/// A column of JSON, compressed.
pub struct Packed<T>(pub T);

fn unwritable(error: impl std::error::Error + Send + Sync + 'static) -> rusqlite::Error {
    rusqlite::Error::ToSqlConversionFailure(error.into())
}

pub fn compress(bytes: &[u8]) -> Sql<Vec<u8>> {
    thread_local! {
        // Making a context costs more than packing a small text.
        static COMPRESSOR: std::cell::RefCell<zstd::bulk::Compressor<'static>> =
            zstd::bulk::Compressor::new(COMPRESSION).expect("the level is valid").into();
    }
    COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(bytes)).map_err(unwritable)
}

pub fn decompress(value: ValueRef<'_>) -> FromSqlResult<Vec<u8>> {
    zstd::decode_all(value.as_blob()?).map_err(FromSqlError::other)
}

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, slot: Assign) -> Sql<()> {
        serde_json::to_string(&self.0).map_err(unwritable)?.into_sql(slot)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}

impl<T: Serialize> ToSql for Packed<T> {
    fn to_sql(&self, slot: Assign) -> Sql<()> {
        compress(&serde_json::to_vec(&self.0).map_err(unwritable)?)?.into_sql(slot)
    }
}

impl<T: DeserializeOwned> FromSql for Packed<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_slice(&decompress(value)?).map(Self).map_err(FromSqlError::other)
    }
}

/// Now, as the store's columns of time hold it.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
