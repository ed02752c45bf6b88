//! Compactions that wait for a running agent: at most one for each session.

use keepsake_core::ItemId;
use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::{Db, Packed, Sql, now};
use crate::Location;
use crate::compact::{Preview, Wish};

const LIFE_MILLISECONDS: i64 = 60 * 60 * 1000;

#[derive(Serialize, Deserialize)]
pub struct Waiting {
    /// The id of its compaction.
    pub id: ItemId,
    pub wish: Wish,
    pub work: Work,
}

#[derive(Serialize, Deserialize)]
pub enum Work {
    /// To be planned when its time comes.
    Plan,
    Apply(Box<Preview>),
    /// A verified draft, whose delivery has begun.
    Deliver(String),
}

pub fn put(db: &Db, location: &Location, waiting: &Waiting) -> Sql<()> {
    db.execute("DELETE FROM waiting WHERE expires < ?", [now()])?;
    let (expires, quotes) =
        (now() + LIFE_MILLISECONDS, !matches!(waiting.work, Work::Plan) || waiting.wish.summary().is_some());
    let values = params![location.agent, location.id, waiting.id.as_str(), expires, quotes, Packed(waiting)];
    db.execute("REPLACE INTO waiting VALUES (?, ?, ?, ?, ?, ?)", values).map(drop)
}

pub fn of(db: &Db, location: &Location) -> Sql<Option<Waiting>> {
    let mut query = db.prepare_cached("SELECT work FROM waiting WHERE session = ? AND agent = ? AND expires >= ?")?;
    query.query_row(params![location.id, location.agent, now()], |row| Ok(row.get::<_, Packed<_>>(0)?.0)).optional()
}

pub fn holds(db: &Db, id: ItemId) -> Sql<bool> {
    db.prepare_cached("SELECT 1 FROM waiting WHERE id = ? AND expires >= ?")?.exists(params![id.as_str(), now()])
}

pub fn delete(db: &Db, id: ItemId) -> Sql<()> {
    db.execute("DELETE FROM waiting WHERE id = ?", [id.as_str()]).map(drop)
}

/// Cancels the work of a lineage that holds some of its text.
pub fn delete_quoting(db: &Db, lineage: i64) -> Sql<()> {
    let statement =
        "DELETE FROM waiting WHERE quotes AND (session, agent) IN (SELECT id, agent FROM sessions WHERE lineage = ?)";
    db.execute(statement, [lineage]).map(drop)
}
