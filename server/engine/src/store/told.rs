//! What agents have told their hooks.

use rusqlite::{OptionalExtension, params};

use super::{Db, Sql, now};
use crate::Location;

pub fn set_window(db: &Db, location: &Location, tokens: i64) -> Sql<()> {
    let statement = "UPDATE sessions SET stated_window = ? WHERE id = ? AND agent = ?";
    db.execute(statement, params![tokens, location.id, location.agent]).map(drop)
}

/// When the agent began a compaction that it has not said to have ended, and on what trigger.
pub fn compacting(db: &Db, agent: &str, session: &str) -> Sql<Option<(i64, Option<String>)>> {
    let mut query = db.prepare_cached("SELECT time, cause FROM compacting WHERE session = ? AND agent = ?")?;
    query.query_row([session, agent], |row| Ok((row.get(0)?, row.get(1)?))).optional()
}

pub fn set_compacting(db: &Db, agent: &str, session: &str, trigger: Option<&str>) -> Sql<()> {
    db.execute("REPLACE INTO compacting VALUES (?, ?, ?, ?)", params![agent, session, now(), trigger]).map(drop)
}

pub fn clear_compacting(db: &Db, agent: &str, session: &str) -> Sql<()> {
    db.execute("DELETE FROM compacting WHERE session = ? AND agent = ?", [session, agent]).map(drop)
}
