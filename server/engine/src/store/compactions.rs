//! The record of our compactions.

use keepsake_core::plan::{Decision, Plan};
use keepsake_core::{ItemId, Journal};
use rusqlite::{OptionalExtension, params};

use super::lineage::WITH_FAMILY;
use super::{Db, Json, Packed, Sql, now};
use crate::history::Compaction;

/// Adds a compaction, or updates its record.
pub fn put(db: &Db, lineage: i64, id: ItemId, compaction: &Compaction) -> Sql<()> {
    let statement = "INSERT INTO compactions (id, lineage, time, record) VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET record = excluded.record";
    db.execute(
        statement,
        params![id.as_str(), lineage, now(), Json(Compaction { summary: None, number: None, ..compaction.clone() })],
    )
    .map(drop)
}

/// A compaction's lineage, and its record without the digest.
pub fn get(db: &Db, id: ItemId) -> Sql<Option<(i64, Compaction)>> {
    let mut query = db.prepare_cached("SELECT lineage, record FROM compactions WHERE id = ?")?;
    query.query_row([id.as_str()], |row| Ok((row.get(0)?, row.get::<_, Json<_>>(1)?.0))).optional()
}

pub fn delete(db: &Db, id: ItemId) -> Sql<()> {
    db.execute("DELETE FROM compactions WHERE id = ?", [id.as_str()]).map(drop)
}

/// Adds what a compaction hands over.
pub fn put_plan(db: &Db, plan: &Plan) -> Sql<()> {
    let statement = "UPDATE compactions SET digest = ?, decisions = ? WHERE id = ?";
    db.execute(statement, params![&*plan.digest().text, Packed(&plan.decisions), plan.id.as_str()])?;
    let statement = "REPLACE INTO journals SELECT id, lineage, ? FROM compactions WHERE id = ?";
    db.execute(statement, params![Packed(&plan.journal), plan.id.as_str()]).map(drop)
}

/// Those of the lineage, and of its ancestors before the fork, newest first.
pub fn of(db: &Db, lineage: i64, most: u32) -> Sql<Vec<Compaction>> {
    let mut query = db.prepare_cached(&format!(
        "{WITH_FAMILY} SELECT record, digest FROM compactions JOIN family ON family.id = lineage WHERE time <= until ORDER BY time DESC LIMIT ?2"
    ))?;
    query
        .query_map(params![lineage, most], |row| {
            Ok(Compaction { summary: row.get(1)?, ..row.get::<_, Json<_>>(0)?.0 })
        })?
        .collect()
}

fn column<T: rusqlite::types::FromSql>(db: &Db, name: &str, id: ItemId) -> Sql<Option<T>> {
    let mut query = db.prepare_cached(&format!("SELECT {name} FROM compactions WHERE id = ?"))?;
    Ok(query.query_row([id.as_str()], |row| row.get::<_, Option<T>>(0)).optional()?.flatten())
}

pub fn journal(db: &Db, id: ItemId) -> Sql<Option<Journal>> {
    let mut query = db.prepare_cached("SELECT journal FROM journals WHERE id = ?")?;
    query.query_row([id.as_str()], |row| Ok(row.get::<_, Packed<_>>(0)?.0)).optional()
}

pub fn decisions(db: &Db, id: ItemId) -> Sql<Vec<Decision>> {
    Ok(column(db, "decisions", id)?.map(|Packed(decisions)| decisions).unwrap_or_default())
}

pub fn digest(db: &Db, id: ItemId) -> Sql<Option<String>> {
    column(db, "digest", id)
}

pub fn set_digest(db: &Db, id: ItemId, digest: &str) -> Sql<()> {
    db.execute("UPDATE compactions SET digest = ? WHERE id = ?", [digest, id.as_str()]).map(drop)
}
