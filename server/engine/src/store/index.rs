//! The search index over the archive.

use keepsake_core::Item;
use rusqlite::params;

use super::archive::{self, ITEMS};
use super::{Db, Json, Sql};

/// An archived item, with its row and the lineage that holds it.
pub struct Row {
    pub id: i64,
    pub lineage: i64,
    pub item: Item,
}

/// A lineage, with its project and one of its sessions.
pub struct Holder {
    pub lineage: i64,
    pub project: Option<String>,
    pub session: Option<String>,
}

pub fn holders(db: &Db) -> Sql<Vec<Holder>> {
    let mut query = db.prepare_cached(
        "SELECT lineages.id, project, session FROM lineages
         LEFT JOIN (SELECT lineage, max(id) AS session FROM sessions GROUP BY lineage) ON lineage = lineages.id",
    )?;
    query
        .query_map([], |row| Ok(Holder { lineage: row.get(0)?, project: row.get(1)?, session: row.get(2)? }))?
        .collect()
}

/// The rows of these lineages that wait to be indexed, oldest first.
pub fn waiting(db: &Db, lineages: &[i64]) -> Sql<Vec<i64>> {
    let mut query = db.prepare_cached(
        "SELECT id FROM unindexed CROSS JOIN archive USING (id) WHERE lineage IN (SELECT value FROM json_each(?))",
    )?;
    query.query_map([Json(lineages)], |row| row.get(0))?.collect()
}

pub fn row(db: &Db, id: i64) -> Sql<Option<Row>> {
    let mut query = db.prepare_cached(&format!("{ITEMS} WHERE archive.id = ?"))?;
    query.query_map([id], |row| Ok(Row { id, lineage: row.get(2)?, item: archive::item_of(row)? }))?.next().transpose()
}

/// `terms` are separated by spaces.
pub fn put(db: &Db, id: i64, terms: &str) -> Sql<()> {
    db.prepare_cached("REPLACE INTO words (rowid, terms) VALUES (?, ?)")?.execute(params![id, terms])?;
    db.prepare_cached("DELETE FROM unindexed WHERE id = ?")?.execute([id]).map(drop)
}

/// The newest rows that match an FTS5 expression.
pub fn matching(db: &Db, expression: &str, most: u32) -> Sql<Vec<i64>> {
    let mut query = db.prepare_cached("SELECT rowid FROM words WHERE words MATCH ? ORDER BY rowid DESC LIMIT ?")?;
    query.query_map(params![expression, most], |row| row.get(0))?.collect()
}

/// The rows of the items that have a tag.
pub fn tagged(db: &Db, tag: &str) -> Sql<Vec<i64>> {
    let mut query = db.prepare(
        "SELECT archive.id FROM marks JOIN archive USING (item)
         WHERE ? IN (SELECT value FROM json_each(mark, '$.tags')) GROUP BY archive.id ORDER BY archive.id DESC",
    )?;
    query.query_map([tag], |row| row.get(0))?.collect()
}

/// Deleting a row would only hide its terms until some later merge. Deleting them all overwrites their pages.
pub fn clear(db: &Db) -> Sql<()> {
    db.execute_batch(
        "INSERT INTO words (words) VALUES ('delete-all'); INSERT OR IGNORE INTO unindexed SELECT id FROM archive",
    )
}
