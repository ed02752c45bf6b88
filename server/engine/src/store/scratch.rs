//! What can be made again: previews, and answers that took long to work out.

use keepsake_core::ItemId;
use rusqlite::{OptionalExtension, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Db, Json, Packed, Sql, now};

const PLAN_MILLISECONDS: i64 = 24 * 60 * 60 * 1000;
const MOST_PLANS: u32 = 50;

pub fn expire_plans(db: &Db) -> Sql<()> {
    let expire = "DELETE FROM plans WHERE time < ? OR id NOT IN (SELECT id FROM plans ORDER BY time DESC LIMIT ?)";
    db.execute(expire, params![now() - PLAN_MILLISECONDS, MOST_PLANS]).map(drop)
}

pub fn put_plan(db: &Db, id: ItemId, plan: &impl Serialize) -> Sql<()> {
    expire_plans(db)?;
    db.execute("REPLACE INTO plans VALUES (?, ?, ?)", params![id.as_str(), now(), Packed(plan)]).map(drop)
}

pub fn plan<T: DeserializeOwned>(db: &Db, id: ItemId) -> Sql<Option<T>> {
    let (query, since) = ("SELECT plan FROM plans WHERE id = ? AND time >= ?", now() - PLAN_MILLISECONDS);
    db.query_row(query, params![id.as_str(), since], |row| Ok(row.get::<_, Packed<T>>(0)?.0)).optional()
}

pub fn delete_plan(db: &Db, id: ItemId) -> Sql<()> {
    db.execute("DELETE FROM plans WHERE id = ?", [id.as_str()]).map(drop)
}

pub fn cached<T: DeserializeOwned>(db: &Db, key: &str, stamp: &str) -> Sql<Option<T>> {
    let mut query = db.prepare_cached("SELECT answer FROM cache WHERE key = ? AND stamp = ?")?;
    // A row that another version wrote is worked out again.
    Ok(query.query_row([key, stamp], |row| Ok(row.get::<_, Json<T>>(0).ok())).optional()?.flatten().map(|row| row.0))
}

pub fn put_cached(db: &Db, key: &str, stamp: &str, answer: &impl Serialize) -> Sql<()> {
    db.prepare_cached("REPLACE INTO cache VALUES (?, ?, ?)")?.execute(params![key, stamp, Json(answer)]).map(drop)
}

/// These quote sessions, so they go when some text must.
pub fn clear(db: &Db) -> Sql<()> {
    db.execute("DELETE FROM plans", []).and_then(|_| clear_cache(db))
}

pub fn clear_cache(db: &Db) -> Sql<()> {
    db.execute("DELETE FROM cache", []).map(drop)
}
