//! The state of each session's automatic compaction.

use rusqlite::{OptionalExtension, params};

use super::{Db, Json, Sql};
use crate::auto::Record;

pub fn get(db: &Db, agent: &str, session: &str) -> Sql<Record> {
    let mut query = db.prepare_cached("SELECT record FROM triggers WHERE session = ? AND agent = ?")?;
    Ok(query.query_row([session, agent], |row| Ok(row.get::<_, Json<_>>(0)?.0)).optional()?.unwrap_or_default())
}

pub fn put(db: &Db, agent: &str, session: &str, record: &Record) -> Sql<()> {
    db.execute("REPLACE INTO triggers VALUES (?, ?, ?)", params![agent, session, Json(record)]).map(drop)
}

/// A successor goes on with its source's settings and guards.
pub fn copy(db: &Db, agent: &str, from: &str, to: &str) -> Sql<()> {
    db.execute(
        "REPLACE INTO triggers SELECT agent, ?, record FROM triggers WHERE session = ? AND agent = ?",
        [to, from, agent],
    )
    .map(drop)
}
