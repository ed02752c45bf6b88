//! How much the store holds for each lineage, and deleting it.

use keepsake_core::Mark;
use rusqlite::params;

use super::{Db, Sql, archive, lineage, scratch, waiting};

/// Archived items that no mark needs, not even a fork's. A pin comes back from its copy after the agent's own compaction.
const UNMARKED: &str = "item NOT IN (SELECT item FROM marks)";

pub struct Holding {
    pub lineage: i64,
    pub project: Option<String>,
    pub items: u32,
    /// A text that several items share counts for each.
    pub bytes: i64,
    /// The part of `bytes` that a limit may delete.
    pub unmarked_bytes: i64,
    /// When it was started or last compacted.
    pub time: i64,
    pub orphaned: Option<i64>,
}

pub fn all(db: &Db) -> Sql<Vec<Holding>> {
    let mut query = db.prepare(&format!(
        "SELECT lineages.id, project, coalesce(items, 0), coalesce(bytes, 0), coalesce(unmarked, 0), since,
                coalesce((SELECT max(time) FROM compactions WHERE lineage = lineages.id), created)
         FROM lineages LEFT JOIN orphans ON orphans.lineage = lineages.id
         LEFT JOIN (SELECT lineage AS holder, count(*) AS items, sum(length(rest) + length(text)) AS bytes,
                           sum(length(rest) + length(text)) FILTER (WHERE {UNMARKED}) AS unmarked
                    FROM archive JOIN bodies ON bodies.id = body GROUP BY lineage) ON holder = lineages.id"
    ))?;
    let rows = query.query_map([], |row| {
        Ok(Holding {
            lineage: row.get(0)?,
            project: row.get(1)?,
            items: row.get(2)?,
            bytes: row.get(3)?,
            unmarked_bytes: row.get(4)?,
            orphaned: row.get(5)?,
            time: row.get(6)?,
        })
    })?;
    rows.collect()
}

/// How many lineages have an archive, other than these.
pub fn count_others(db: &Db, lineages: &[i64]) -> Sql<u32> {
    let query = "SELECT count(*) FROM lineages WHERE id NOT IN (SELECT value FROM json_each(?))
                 AND EXISTS (SELECT 1 FROM archive WHERE lineage = lineages.id)";
    db.query_row(query, [super::Json(lineages)], |row| row.get(0))
}

/// The lineages of the sessions with this path, or whose id starts so.
pub fn named(db: &Db, id_prefix: &str, path: &str) -> Sql<Vec<i64>> {
    let mut query =
        db.prepare("SELECT DISTINCT lineage FROM sessions WHERE substr(id, 1, length(?1)) = ?1 OR path = ?2")?;
    query.query_map([id_prefix, path], |row| row.get(0))?.collect()
}

pub fn set_orphaned(db: &Db, lineage: i64, since: Option<i64>) -> Sql<()> {
    db.execute("DELETE FROM orphans WHERE lineage = ?", [lineage])?;
    let statement = "INSERT INTO orphans SELECT id, ?2 FROM lineages WHERE id = ?1 AND ?2 IS NOT NULL";
    db.execute(statement, params![lineage, since]).map(drop)
}

/// Deletes all of the lineages `whole`, and the unmarked items of those `trimmed`.
pub fn delete(db: &Db, whole: &[i64], trimmed: &[i64]) -> Sql<()> {
    for lineage in whole {
        db.execute("DELETE FROM lineages WHERE id = ?", [lineage])?;
    }
    for lineage in trimmed {
        db.execute(&format!("DELETE FROM archive WHERE lineage = ? AND {UNMARKED}"), [lineage])?;
    }
    scratch::clear_cache(db)?;
    archive::delete_unused_bodies(db)
}

/// Deletes all of a lineage but what keeps its `drop_always` items forbidden: their marks, and the ids that those name.
pub fn forget(db: &Db, lineage: i64) -> Sql<()> {
    scratch::clear(db)?;
    waiting::delete_quoting(db, lineage)?;
    let mut forbidding = lineage::marks(db, lineage)?;
    forbidding.retain(|_, mark| mark.forbids());
    if forbidding.is_empty() {
        return delete(db, &[lineage], &[]);
    }
    for table in ["archive", "compactions", "loans", "marks", "packs", "spending"] {
        db.execute(&format!("DELETE FROM {table} WHERE lineage = ?"), [lineage])?;
    }
    db.execute("DELETE FROM loans WHERE lender = ?", [lineage])?;
    for (item, mark) in forbidding {
        lineage::set_mark(db, lineage, item, &Mark { tags: Default::default(), ..mark })?;
    }
    delete(db, &[], &[])
}
