//! Saved packs, and the archives that they lend.

use rusqlite::{OptionalExtension, params};

use super::{Db, Packed, Sql};
use crate::packs::Pack;

fn pack_of(row: &rusqlite::Row<'_>) -> Sql<Pack> {
    Ok(Pack { lineage: row.get(0)?, ..row.get::<_, Packed<Pack>>(1)?.0 })
}

pub fn put(db: &Db, pack: &Pack) -> Sql<()> {
    db.execute("REPLACE INTO packs VALUES (?, ?, ?)", params![pack.name, pack.lineage, Packed(pack)]).map(drop)
}

pub fn get(db: &Db, name: &str) -> Sql<Option<Pack>> {
    db.query_row("SELECT lineage, pack FROM packs WHERE name = ?", [name], pack_of).optional()
}

pub fn all(db: &Db) -> Sql<Vec<Pack>> {
    db.prepare("SELECT lineage, pack FROM packs ORDER BY name")?.query_map([], pack_of)?.collect()
}

pub fn delete(db: &Db, name: &str) -> Sql<()> {
    db.execute("DELETE FROM packs WHERE name = ?", [name]).map(drop)
}

pub fn lend(db: &Db, lender: i64, lineage: i64) -> Sql<()> {
    db.execute("INSERT OR IGNORE INTO loans VALUES (?, ?)", [lineage, lender]).map(drop)
}

/// The lineage, and those that were forked from it or took in a pack of it, and so on.
pub fn with_heirs(db: &Db, lineage: i64) -> Sql<Vec<i64>> {
    let mut query = db.prepare(
        "WITH RECURSIVE takers (id) AS (SELECT ? UNION SELECT lineage FROM loans JOIN takers ON id = lender
                                        UNION SELECT lineages.id FROM lineages JOIN takers ON parent = takers.id)
         SELECT id FROM takers",
    )?;
    query.query_map([lineage], |row| row.get(0))?.collect()
}
