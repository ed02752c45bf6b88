//! What the conformance suite cannot say: a store that changes, a store that we cannot understand, and writing.

mod reading;
mod writing;

use std::fs;
use std::path::Path;

use keepsake_core::{Item, Kind, Session};
use rusqlite::Connection;
use serde_json::{Value, json};

use super::ids::Ids;
use super::{Opencode, database};
use crate::{Agent, Environment, Location, Reader, Result, Scope};

const DIGEST: &str = "<keepsake-digest id=\"sabcdefgh\">\nCheckpoint.\n</keepsake-digest>";

/// A recorded database, with a connection that stands for a running opencode.
struct Store {
    environment: Environment,
    connection: Connection,
    location: Location,
    clock: i64,
    _home: tempfile::TempDir,
}

impl Store {
    fn of(case: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let environment = Environment::at(home.path());
        fs::create_dir_all(database::folder(&environment)).unwrap();
        let connection = Connection::open(database::default_path(&environment)).unwrap();
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/opencode/1.19.5");
        let dump = fs::read_to_string(fixtures.join(case).join("opencode.sql")).unwrap();
        connection.execute_batch(&format!("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; {dump}")).unwrap();
        let mut found = Opencode.find(&environment, Scope::Machine).unwrap().into_iter();
        let location = found.find(|location| location.parent.is_none()).unwrap();
        let clock = connection.query_row("SELECT max(time_updated) FROM message", [], |row| row.get(0)).unwrap();
        Self { environment, connection, location, clock, _home: home }
    }

    fn reader(&self) -> Box<dyn Reader> {
        Opencode.open(&self.environment, &self.location)
    }

    fn read(&self) -> Result<Session> {
        self.reader().refresh().map(Option::unwrap)
    }

    fn execute(&self, statements: &str) {
        self.connection.execute_batch(statements).unwrap();
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.environment.home.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Adds a message a second after the last, and gives its id.
    fn add(&mut self, mut info: Value, parts: &[Value]) -> String {
        self.clock += 1_000;
        let mut ids = Ids::at(self.clock);
        let id = ids.next("msg");
        info["time"] = json!({"created": self.clock, "completed": self.clock});
        let row = (&id, &self.location.id, self.clock, info.to_string());
        self.connection.execute("INSERT INTO message VALUES (?1, ?2, ?3, ?3, ?4)", row).unwrap();
        for part in parts {
            let row = (ids.next("prt"), &id, &self.location.id, self.clock, part.to_string());
            self.connection.execute("INSERT INTO part VALUES (?1, ?2, ?3, ?4, ?4, ?5)", row).unwrap();
        }
        id
    }

    fn ask(&mut self, parts: &[Value]) -> String {
        self.add(json!({"role": "user", "agent": "plan", "model": {"providerID": "mock", "modelID": "m1"}}), parts)
    }

    fn answer(&mut self, parts: &[Value]) -> String {
        self.add(json!({"role": "assistant", "finish": "stop", "tokens": {"input": 13_000, "output": 7}}), parts)
    }

    fn compact(&mut self, summary: &str) {
        let question = self.ask(&[json!({"type": "compaction", "auto": true, "overflow": true})]);
        self.add(
            json!({"role": "assistant", "parentID": question, "summary": true, "finish": "stop"}),
            &[text(summary)],
        );
    }
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn tool(name: &str, input: Value, output: &str, metadata: Value) -> Value {
    let state = json!({"status": "completed", "input": input, "output": output, "metadata": metadata});
    json!({"type": "tool", "tool": name, "callID": format!("call_{name}"), "state": state})
}

fn outline(items: &[Item]) -> Vec<(Kind, &str)> {
    items.iter().map(|item| (item.kind, &*item.text)).collect()
}
