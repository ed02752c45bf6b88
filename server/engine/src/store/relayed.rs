//! The newest compaction of each session that an agent's stream has told of.

use rusqlite::{OptionalExtension, params};

use super::{Db, Json, Sql, now};
use crate::history::Compaction;

const KEPT_MILLISECONDS: i64 = 24 * 60 * 60 * 1000;

pub fn put(db: &Db, agent: &str, session: &str, compaction: &Compaction) -> Sql<()> {
    db.execute("DELETE FROM relayed WHERE time < ?", [now() - KEPT_MILLISECONDS])?;
    let values = params![session, agent, now(), std::process::id(), Json(compaction)];
    db.execute("REPLACE INTO relayed VALUES (?, ?, ?, ?, ?)", values).map(drop)
}

/// With the process that relayed it.
pub fn get(db: &Db, agent: &str, session: &str) -> Sql<Option<(Compaction, u32)>> {
    let mut query = db.prepare_cached("SELECT record, process FROM relayed WHERE session = ? AND agent = ?")?;
    query.query_row([session, agent], |row| Ok((row.get::<_, Json<_>>(0)?.0, row.get(1)?))).optional()
}
