//! Stores of other versions, and damaged ones.

use std::fmt::Write;
use std::path::Path;

use keepsake_core::Kind;

use super::{Db, MIGRATIONS, Sql, compactions, lineage};
use crate::compact::Wish;
use crate::demo::{Demo, RULE, STEPS};
use crate::marking::Change;
use crate::packs::Carry;
use crate::search::{Query, Reach};
use crate::{Engine, Environment, STORE_FILE};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/store/v1.sql");

fn engine_in(folder: &Path) -> Engine {
    Engine::new(Environment::at(folder), folder, folder)
}

fn texts(db: &Db, query: &str) -> Sql<Vec<String>> {
    db.prepare(query)?.query_map([], |row| row.get(0))?.collect()
}

/// The statements that make the store again, with an empty search index.
fn dump(db: &Db) -> Sql<String> {
    let mut out = "PRAGMA foreign_keys = OFF;\nPRAGMA journal_mode = WAL;\nPRAGMA user_version = 1;\n".to_owned();
    let ours = "FROM sqlite_schema WHERE sql IS NOT NULL AND name NOT GLOB 'words_*' AND name NOT GLOB 'sqlite_*'";
    let mut statements = texts(db, &format!("SELECT sql {ours}"))?;
    for table in texts(db, &format!("SELECT name {ours} AND type = 'table' AND name != 'words'"))? {
        let values = texts(db, &format!("SELECT 'quote(\"' || name || '\")' FROM pragma_table_info('{table}')"))?;
        let values = values.join(" || ', ' || ");
        statements
            .extend(texts(db, &format!("SELECT 'INSERT INTO {table} VALUES (' || {values} || ')' FROM {table}"))?);
    }
    statements.iter().for_each(|statement| writeln!(out, "{statement};").unwrap());
    Ok(out)
}

/// A pin, a compaction and a pack, on the demo session.
fn write_fixture() {
    let demo = Demo::new().unwrap();
    let (engine, location) = (&demo.engine, demo.play(STEPS).unwrap());
    let snapshot = engine.snapshot(&location).unwrap();
    let items = &snapshot.session.items;
    engine.mark(&snapshot, &[items.iter().find(|item| &*item.text == RULE).unwrap().id], &Change::Pin).unwrap();
    let only = items.iter().filter(|item| item.kind == Kind::Tool).take(4).map(|item| item.id).collect();
    assert!(engine.compact(&location, &Wish { only: Some(only), ..Wish::default() }).unwrap().applied);
    let snapshot = engine.snapshot(&location).unwrap();
    let rule = [snapshot.marks.keys().copied().next().unwrap()];
    engine.save_pack(&engine.gather_pack(&snapshot, Carry::Verbatim(&rule), "shop", None).unwrap(), false).unwrap();
    std::fs::create_dir_all(Path::new(FIXTURE).parent().unwrap()).unwrap();
    std::fs::write(FIXTURE, engine.store.read(dump).unwrap()).unwrap();
}

/// `UPDATE_GENERATED=1` writes the fixture anew, for as long as version 1 is the newest.
#[test]
fn a_version_1_store_opens_with_all_that_it_held() {
    if std::env::var_os("UPDATE_GENERATED").is_some() && MIGRATIONS.len() == 1 {
        write_fixture();
    }
    let folder = tempfile::tempdir().unwrap();
    let fixture = std::fs::read_to_string(FIXTURE).unwrap();
    Db::open(folder.path().join(STORE_FILE)).unwrap().execute_batch(&fixture).unwrap();
    let engine = engine_in(folder.path());

    let hits = engine.search(None, &Query { reach: Reach::Machine, ..Query::new(RULE) }).unwrap();
    assert_eq!(&*engine.recall_from_any_archive(hits[0].id).unwrap().unwrap().text, RULE);
    assert!(engine.store.read(|db| lineage::marks(db, 1)).unwrap().contains_key(&hits[0].id));
    assert_eq!(engine.pack("shop").unwrap().items[0].text, RULE);
    let id = engine.store.read(|db| compactions::of(db, 1, 1)).unwrap()[0].id.unwrap();
    assert!(!engine.decisions(id).unwrap().is_empty());
    assert!(engine.store.read(|db| compactions::journal(db, id)).unwrap().is_some());
}

#[test]
fn a_newer_or_damaged_store_is_refused_and_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(STORE_FILE);
    Db::open(&path).unwrap().execute_batch("CREATE TABLE later (x); PRAGMA user_version = 99").unwrap();
    for (bytes, cause) in [(std::fs::read(&path).unwrap(), "has version 99"), (vec![7; 9_000], "not a database")] {
        std::fs::write(&path, &bytes).unwrap();
        let error = engine_in(folder.path()).store.write(|_| Ok(())).unwrap_err();
        assert!(error.message.contains(cause), "{error}");
        assert_eq!(std::fs::read(&path).unwrap(), bytes);
    }
}

#[test]
fn a_store_that_another_process_started_anew_gets_our_writes() {
    let folder = tempfile::tempdir().unwrap();
    let open = || super::Store::at(folder.path().join("data/store.db"));
    let (ours, put) = (open(), |db: &super::Db| super::scratch::put_cached(db, "key", "", &1));
    ours.write(put).unwrap();
    std::fs::rename(folder.path().join("data"), folder.path().join("old")).unwrap();
    open().write(|_| Ok(())).unwrap();
    ours.write(put).unwrap();
    assert_eq!(open().read(|db| super::scratch::cached(db, "key", "")).unwrap(), Some(1));
}
