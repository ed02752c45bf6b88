//! The items that left a context.

use keepsake_core::{Item, ItemId};
use rusqlite::types::FromSqlError;
use rusqlite::{OptionalExtension, Row, params};
use xxhash_rust::xxh3::xxh3_128;

use super::{Db, Packed, Sql, compress, decompress};

/// The start of a query whose rows [`item_of`] reads.
pub const ITEMS: &str = "SELECT rest, text, lineage FROM archive JOIN bodies ON bodies.id = body";

/// Starts a query that can read `readable`: lineage `?1`, its ancestors, and those whose packs any of them took in.
const WITH_READABLE: &str = "WITH RECURSIVE readable (id) AS (
    SELECT ?1
    UNION SELECT parent FROM lineages JOIN readable USING (id) WHERE parent IS NOT NULL
    UNION SELECT lender FROM loans JOIN readable ON id = lineage)";

/// The lineages whose archives this one can read, with itself.
pub fn readable(db: &Db, lineage: i64) -> Sql<Vec<i64>> {
    let mut query = db.prepare_cached(&format!("{WITH_READABLE} SELECT id FROM readable"))?;
    query.query_map([lineage], |row| row.get(0))?.collect()
}

/// Stores an item, or a newer form of it. The caller has replaced its secrets.
pub fn put(db: &Db, lineage: i64, item: &Item) -> Sql<()> {
    let hash = xxh3_128(item.text.as_bytes()).to_le_bytes();
    let known =
        db.prepare_cached("SELECT id FROM bodies WHERE hash = ?")?.query_row([hash], |row| row.get(0)).optional()?;
    let body: i64 = match known {
        Some(body) => body,
        None => db
            .prepare_cached("INSERT INTO bodies (hash, text) VALUES (?, ?)")?
            .insert(params![hash, compress(item.text.as_bytes())?])?,
    };
    let rest = Packed(Item { text: "".into(), ..item.clone() });
    let mut statement = db.prepare_cached(
        "INSERT INTO archive (item, lineage, body, rest) VALUES (?, ?, ?, ?)
         ON CONFLICT DO UPDATE SET body = excluded.body, rest = excluded.rest RETURNING id",
    )?;
    let id: i64 = statement.query_row(params![item.id.as_str(), lineage, body, rest], |row| row.get(0))?;
    db.prepare_cached("INSERT OR IGNORE INTO unindexed VALUES (?)")?.execute([id]).map(drop)
}

pub fn item_of(row: &Row<'_>) -> Sql<Item> {
    let text = String::from_utf8(decompress(row.get_ref(1)?)?).map_err(FromSqlError::other)?;
    Ok(Item { text: text.into(), ..row.get::<_, Packed<Item>>(0)?.0 })
}

/// From the lineage or else one whose archive it can read, with the lineage that holds it.
pub fn get(db: &Db, lineage: i64, id: ItemId) -> Sql<Option<(i64, Item)>> {
    let mut query = db.prepare_cached(&format!(
        "{WITH_READABLE} {ITEMS} WHERE item = ?2 AND lineage IN (SELECT id FROM readable)
         ORDER BY lineage = ?1 DESC, lineage DESC"
    ))?;
    query.query_row(params![lineage, id.as_str()], |row| Ok((row.get(2)?, item_of(row)?))).optional()
}

/// The agent whose items a lineage holds.
pub fn agent_of(db: &Db, lineage: i64) -> Sql<Option<String>> {
    db.prepare_cached("SELECT agent FROM sessions WHERE lineage = ?")?.query_row([lineage], |row| row.get(0)).optional()
}

/// From any lineage.
pub fn find(db: &Db, id: ItemId) -> Sql<Option<(i64, Item)>> {
    let query = format!("{ITEMS} WHERE item = ? ORDER BY lineage DESC");
    db.query_row(&query, [id.as_str()], |row| Ok((row.get(2)?, item_of(row)?))).optional()
}

/// Each item of the archives that the lineage can read which `wanted` takes, with the lineage that holds it.
pub fn filter(db: &Db, lineage: i64, mut wanted: impl FnMut(&mut Item) -> bool) -> Sql<Vec<(i64, Item)>> {
    let mut query = db.prepare(&format!("{WITH_READABLE} {ITEMS} WHERE lineage IN (SELECT id FROM readable)"))?;
    let rows = query.query_map([lineage], |row| Ok((row.get(2)?, item_of(row)?)))?;
    rows.filter_map(|row| row.map(|(lineage, mut item)| wanted(&mut item).then_some((lineage, item))).transpose())
        .collect()
}

/// Deletes the item from every lineage, since a fork's copy is the same text.
pub fn delete(db: &Db, id: ItemId) -> Sql<()> {
    db.execute("DELETE FROM archive WHERE item = ?", [id.as_str()]).map(drop)
}

pub fn delete_unused_bodies(db: &Db) -> Sql<()> {
    db.execute("DELETE FROM bodies WHERE id NOT IN (SELECT body FROM archive)", []).map(drop)
}
