//! What models have cost along a lineage.

use rusqlite::params;

use super::{Db, Sql};

/// Records a run. Returns the sum of the known prices, and how many runs have none.
pub fn add(db: &Db, lineage: i64, dollars: Option<f64>) -> Sql<(Option<f64>, u32)> {
    db.execute("INSERT INTO spending VALUES (?, ?)", params![lineage, dollars])?;
    let total = "SELECT sum(dollars), count(*) - count(dollars) FROM spending WHERE lineage = ?";
    db.query_row(total, [lineage], |row| Ok((row.get(0)?, row.get(1)?)))
}
