//! Which sessions continue which, and the marks that follow them.

use std::path::{Path, PathBuf};

use keepsake_core::{ItemId, Kind, Mark, Marks, Session};
use rusqlite::types::FromSqlError;
use rusqlite::{OptionalExtension, params};

use super::{Db, Json, Sql, now};
use crate::Location;

/// Starts a query that can read `family`: lineage `?1` and its ancestors, each with the time at which it was left.
pub const WITH_FAMILY: &str = "WITH RECURSIVE family (id, until) AS (
    SELECT ?1, 9223372036854775807
    UNION SELECT parent, created FROM lineages JOIN family USING (id) WHERE parent IS NOT NULL)";

/// The lineage of a session that the store knows, and the window that its agent stated.
pub fn of(db: &Db, agent: &str, id: &str) -> Sql<Option<(i64, Option<i64>)>> {
    let mut query = db.prepare_cached("SELECT lineage, stated_window FROM sessions WHERE id = ? AND agent = ?")?;
    query.query_row([id, agent], |row| Ok((row.get(0)?, row.get(1)?))).optional()
}

fn first_item(session: &Session) -> Option<String> {
    let first = session.items.iter().find(|item| matches!(item.kind, Kind::Prompt | Kind::Summary));
    first.map(|item| item.id.to_string())
}

/// The lineage that an unknown session was forked from: the agent says so, or it starts as a known one does.
pub fn origin(db: &Db, location: &Location, session: &Session) -> Sql<Option<i64>> {
    let digest = session.digest().map(|(_, id)| id.to_string());
    let mut query = db.prepare_cached(
        "SELECT coalesce((SELECT lineage FROM sessions WHERE id = ? AND agent = ?),
                         (SELECT lineage FROM journals WHERE id = ?),
                         (SELECT min(id) FROM lineages WHERE first_item = ?))",
    )?;
    query.query_row(params![session.forked_from, location.agent, digest, first_item(session)], |row| row.get(0))
}

/// The session's lineage, which is started if need be. A fork starts with a copy of its origin's marks.
pub fn ensure(db: &Db, location: &Location, session: &Session) -> Sql<i64> {
    let lineage = match of(db, location.agent, &location.id)? {
        Some((lineage, _)) => lineage,
        None => {
            let (parent, project) = (origin(db, location, session)?, session.cwd.as_deref().map(Path::to_string_lossy));
            db.execute(
                "INSERT INTO lineages (parent, project, created) VALUES (?, ?, ?)",
                params![parent, project, now()],
            )?;
            let lineage = db.last_insert_rowid();
            db.execute(
                "INSERT INTO marks SELECT ?, item, mark FROM marks WHERE lineage = ?",
                params![lineage, parent],
            )?;
            lineage
        }
    };
    // A fork copies the window that is current, which the agent's own compaction replaces.
    db.execute(
        "UPDATE lineages SET first_item = ?1 WHERE id = ?2 AND first_item IS NOT ?1",
        params![first_item(session), lineage],
    )?;
    join(db, lineage, location.agent, &location.id, &location.path)?;
    Ok(lineage)
}

pub fn join(db: &Db, lineage: i64, agent: &str, id: &str, path: &Path) -> Sql<()> {
    let statement = "INSERT INTO sessions (agent, id, path, lineage) VALUES (?, ?, ?, ?)
                     ON CONFLICT DO UPDATE SET path = excluded.path WHERE path != excluded.path";
    db.execute(statement, params![agent, id, path.to_string_lossy(), lineage]).map(drop)
}

pub fn leave(db: &Db, agent: &str, id: &str) -> Sql<()> {
    db.execute("DELETE FROM sessions WHERE id = ? AND agent = ?", [id, agent]).map(drop)
}

/// The agent, id and path of each session in the lineage.
pub fn members(db: &Db, lineage: i64) -> Sql<Vec<(String, String, PathBuf)>> {
    let mut query = db.prepare_cached("SELECT agent, id, path FROM sessions WHERE lineage = ?")?;
    query.query_map([lineage], |row| Ok((row.get(0)?, row.get(1)?, row.get::<_, String>(2)?.into())))?.collect()
}

/// The paths of known sessions whose id starts so, for agents that have no store to search.
pub fn paths_of(db: &Db, id_prefix: &str) -> Sql<Vec<PathBuf>> {
    let mut query = db.prepare("SELECT path FROM sessions WHERE substr(id, 1, length(?1)) = ?1")?;
    query.query_map([id_prefix], |row| Ok(row.get::<_, String>(0)?.into()))?.collect()
}

pub fn project(db: &Db, lineage: i64) -> Sql<Option<PathBuf>> {
    db.query_row("SELECT project FROM lineages WHERE id = ?", [lineage], |row| {
        Ok(row.get::<_, Option<String>>(0)?.map(Into::into))
    })
}

pub fn marks(db: &Db, lineage: i64) -> Sql<Marks> {
    let mut query = db.prepare_cached("SELECT item, mark FROM marks WHERE lineage = ?")?;
    let rows = query.query_map([lineage], |row| {
        let id: ItemId = row.get_ref(0)?.as_str()?.parse().map_err(FromSqlError::other)?;
        Ok((id, row.get::<_, Json<Mark>>(1)?.0))
    })?;
    rows.collect()
}

pub fn set_mark(db: &Db, lineage: i64, item: ItemId, mark: &Mark) -> Sql<()> {
    match mark.tags.is_empty() && mark.rule == keepsake_core::Rule::default() {
        true => db.execute("DELETE FROM marks WHERE lineage = ? AND item = ?", params![lineage, item.as_str()]),
        false => db.execute("REPLACE INTO marks VALUES (?, ?, ?)", params![lineage, item.as_str(), Json(mark)]),
    }
    .map(drop)
}

pub fn cleared_secrets(db: &Db, project: &Path) -> Sql<Vec<String>> {
    let mut query = db.prepare_cached("SELECT fingerprint FROM cleared WHERE project = ?")?;
    query.query_map([project.to_string_lossy()], |row| row.get(0))?.collect()
}

pub fn set_cleared(db: &Db, project: &Path, fingerprint: &str, is_cleared: bool) -> Sql<()> {
    let statement = if is_cleared {
        "REPLACE INTO cleared VALUES (?, ?)"
    } else {
        "DELETE FROM cleared WHERE project = ? AND fingerprint = ?"
    };
    db.execute(statement, params![project.to_string_lossy(), fingerprint]).map(drop)
}
