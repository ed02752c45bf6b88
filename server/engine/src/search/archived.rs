//! Searching archives. They are indexed here and not when they are written, so that a compaction never waits for it.

use std::cell::{LazyCell, OnceCell};
use std::path::Path;
use std::sync::Arc;

use keepsake_core::Treatment;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Reach, Search, searched_text, terms};
use crate::config::Settings;
use crate::store::index::{self, Holder, Row};
use crate::store::{Db, Sql, archive};
use crate::{Engine, Result, Snapshot};

/// Rows for each transaction, so that other processes get their turn to write.
const BATCH: usize = 2_000;
/// How many of the newest rows that match the index are read at most.
const MOST_READ: u32 = 5_000;
/// Ranking chooses among this many matches for each hit that is asked for.
const CHOICE: usize = 5;
/// A shorter word is the start of too many others.
const LEAST_PREFIX_BYTES: usize = 3;

/// The lineages that a search covers.
struct Covered<'a> {
    engine: &'a Engine,
    snapshot: Option<&'a Snapshot>,
    own: Vec<i64>,
    holders: FxHashMap<i64, (Holder, OnceCell<Arc<Settings>>)>,
}

impl Covered<'_> {
    /// The row, unless it is out of reach, or a rule that came after it was archived forbids it.
    fn allowed(&self, db: &Db, id: i64) -> Sql<Option<Row>> {
        Ok(index::row(db, id)?.filter(|Row { lineage, item, .. }| {
            let Some((holder, settings)) = self.holders.get(lineage) else { return false };
            if let Some(snapshot) = self.snapshot.filter(|_| self.own.contains(lineage)) {
                return !snapshot.forbids(item);
            }
            let settings = settings.get_or_init(|| self.engine.settings(holder.project.as_deref().map(Path::new)));
            !Treatment::of(item, None, &settings.rules, &settings.root).is_forbidden()
        }))
    }

    fn index(&self, rows: &[i64]) -> Result<()> {
        self.engine.store.write(|db| {
            for id in rows {
                let Some(Row { id, lineage, item }) = self.allowed(db, *id)? else { continue };
                let labels = [terms::label(lineage), terms::label(item.kind.name()), item.id.to_string()];
                index::put(db, id, &(terms::of(&searched_text(&item)) + &labels.join(" ")))?;
            }
            Ok(())
        })
    }
}

impl Engine {
    pub(super) fn search_archives(&self, snapshot: Option<&Snapshot>, search: &mut Search<'_>) -> Result<()> {
        let query = search.query;
        let (own, holders) = self.store.read(|db| {
            let own = snapshot.and_then(|snapshot| snapshot.lineage).map(|lineage| archive::readable(db, lineage));
            Ok((own.transpose()?.unwrap_or_default(), index::holders(db)?))
        })?;
        let here = snapshot.map_or(&*self.environment.cwd, Snapshot::folder);
        let project = crate::files::repository_root(here);
        let is_covered = |holder: &Holder| match query.reach {
            _ if own.contains(&holder.lineage) => true,
            Reach::Lineage => false,
            Reach::Project => holder.project.as_ref().is_some_and(|folder| Path::new(folder).starts_with(project)),
            Reach::Machine => true,
        };
        let holders = holders.into_iter().filter(is_covered).map(|it| (it.lineage, (it, OnceCell::new()))).collect();
        let covered = Covered { engine: self, snapshot, own, holders };
        let lineages: Vec<i64> = covered.holders.keys().copied().collect();
        if lineages.is_empty() {
            return Ok(());
        }
        // An agent's sandbox may not let us write. What is not indexed is then read row by row.
        let waiting = self.store.read(|db| index::waiting(db, &lineages))?;
        let indexed = waiting.chunks(BATCH).try_for_each(|rows| covered.index(rows));
        indexed.unwrap_or_else(|error| tracing::debug!("the archive was not indexed: {error}"));

        let redactor = LazyCell::new(|| snapshot.map(|snapshot| snapshot.redactor(&[])).unwrap_or_default());
        let enough = search.found.len().saturating_add(query.limit.saturating_mul(CHOICE));
        let expressions = [false, true].map(|is_loose| expression(search, &lineages, is_loose));
        self.store.read(|db| {
            let mut read = FxHashSet::default();
            let mut look_at = |rows: &dyn Fn() -> Sql<Vec<i64>>| -> Sql<()> {
                let rows = if search.found.len() < enough { rows()? } else { Vec::new() };
                for id in rows.into_iter().filter(|id| read.insert(*id)) {
                    let Some(Row { lineage, item, .. }) = covered.allowed(db, id)? else { continue };
                    if let Some(found) = search.offer(&item, |item| redactor.item(item))
                        && !covered.own.contains(&lineage)
                    {
                        found.session = covered.holders[&lineage].0.session.clone();
                    }
                    if search.found.len() >= enough {
                        break;
                    }
                }
                Ok(())
            };
            if let Some(tag) = &query.tag {
                return look_at(&|| index::tagged(db, tag));
            }
            look_at(&|| Ok(index::waiting(db, &lineages)?.into_iter().rev().collect()))?;
            expressions.iter().try_for_each(|expression| look_at(&|| index::matching(db, expression, MOST_READ)))
        })
    }
}

/// A term is letters, digits and underscores alone, so in quotes none can be taken for syntax.
fn expression(search: &Search<'_>, lineages: &[i64], is_loose: bool) -> String {
    let query = search.query;
    let quoted = |term: String| format!("\"{term}\"");
    let word =
        |term: String| if is_loose && term.len() >= LEAST_PREFIX_BYTES { quoted(term) + "*" } else { quoted(term) };
    let typed = if is_loose { &search.parts } else { &search.words };
    let path = query.path.iter().flat_map(|path| terms::words(path)).flat_map(terms::parts).map(terms::term);
    let mut all: Vec<String> = typed.iter().cloned().chain(path).map(word).collect();
    all.extend(query.kind.map(|kind| quoted(terms::label(kind.name()))));
    if query.reach != Reach::Machine || all.is_empty() {
        let labels: Vec<String> = lineages.iter().map(|lineage| quoted(terms::label(lineage))).collect();
        all.push(format!("({})", labels.join(" OR ")));
    }
    all.join(" AND ")
}
