//! opencode keeps every session in one SQLite file, which we read while it runs and change only through its program.

mod config;
mod database;
mod export;
mod hooks;
mod ids;
mod import;
mod live;
mod reader;
mod record;
mod setup;
mod state;
mod summarizer;
#[cfg(test)]
mod tests;
mod tools;
mod window;
mod writer;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use keepsake_core::{Item, Session, State};

use self::database::Database;
use self::export::Export;
use self::import::Importer;
use self::reader::{DatabaseReader, ExportReader};
use self::state::SessionState;
use self::writer::Writer;
use crate::setup::{Kit, Setup, ToolCall, Wrapping};
use crate::{Agent, Draft, Environment, LiveRoute, Location, Program, Reader, Result, Scope, Successor, platform};

const NAME: &str = "opencode";
const VERIFIED: &str = "1.19.5";

pub struct Opencode;

/// Whether a path is a database, as against an export file.
///
/// A file that SQLite may have open is not looked into: closing it would release this process's locks on it.
fn is_in_database(path: &Path) -> bool {
    let mut head = [0; 16];
    path.extension().is_some_and(|extension| extension == "db")
        || with_suffix(path, "-shm").exists()
        || File::open(path).and_then(|mut file| file.read_exact(&mut head)).is_ok() && export::is_database(&head)
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

impl Agent for Opencode {
    fn name(&self) -> &'static str {
        NAME
    }

    fn label(&self) -> &'static str {
        NAME
    }

    fn summarizer(&self) -> Option<&'static dyn crate::summarizer::Summarizer> {
        Some(&Self)
    }

    fn program(&self) -> Option<Program> {
        Some(Program { binary: NAME, verified: &[VERIFIED] })
    }

    fn stores(&self, environment: &Environment, _folder: &Path) -> Vec<PathBuf> {
        Vec::from_iter(database::default_path(environment).parent().map(Path::to_owned))
    }

    fn find(&self, environment: &Environment, scope: Scope<'_>) -> Result<Vec<Location>> {
        let path = database::default_path(environment);
        if !path.exists() {
            return Ok(Vec::new());
        }
        let database = Database::open(&path)?;
        database.snapshot(|| database.locations(scope))
    }

    /// A database stands for its most recently active session.
    fn recognize(&self, _environment: &Environment, path: &Path, head: &[u8]) -> Result<Option<Location>> {
        if export::is_export(head) {
            return Location::of_file(NAME, Export::read(path)?.header.id, path.to_owned()).map(Some);
        }
        if !export::is_database(head) {
            return Ok(None);
        }
        let database = Database::open(path)?;
        if !(database.has_table("session")? && database.has_table("project")?) {
            return Ok(None);
        }
        let leads = database.locations(Scope::Machine)?.into_iter().filter(|location| location.parent.is_none());
        Ok(leads.max_by_key(|location| location.modified))
    }

    fn open(&self, environment: &Environment, location: &Location) -> Box<dyn Reader> {
        if is_in_database(&location.path) {
            Box::new(DatabaseReader::new(environment, location))
        } else {
            Box::new(ExportReader::new(environment, location))
        }
    }

    fn states(&self, environment: &Environment, sessions: &[(&Location, bool)]) -> Vec<State> {
        let path = database::default_path(environment);
        let is_stored = |location: &Location| location.path == path;
        let processes =
            if sessions.iter().any(|(it, _)| is_stored(it)) { platform::processes_of(NAME) } else { Vec::new() };
        let database = if processes.is_empty() { None } else { Database::open(&path).ok() };
        let state = |(location, mid_turn): &(&Location, bool)| {
            let directory = database.as_ref().filter(|_| is_stored(location))?.directory(&location.id).ok()??;
            Some(state::of_process(&processes, location, &directory, *mid_turn))
        };
        sessions.iter().map(|session| state(session).unwrap_or(State::Ended)).collect()
    }

    fn compacts_at(&self, _environment: &Environment, session: &Session, window: u64) -> Option<u64> {
        SessionState::of(session).limits.compacts_at(window)
    }

    fn hooks(&self) -> Option<&'static dyn crate::hooks::Hooks> {
        Some(&Self)
    }

    fn setup(&self) -> Option<&'static dyn Setup> {
        Some(&Self)
    }

    fn wrapping(&self, kit: &Kit<'_>) -> Result<Wrapping> {
        setup::wrapping(kit)
    }

    fn caller(&self, _environment: &Environment, call: &ToolCall<'_>) -> Option<String> {
        setup::caller(call)
    }

    /// The draft's path is the database where `opencode import` can put it there, and an export file otherwise.
    fn draft(&self, environment: &Environment, successor: &Successor<'_>) -> Result<Draft> {
        let writer = Writer::new_session(environment, successor);
        let id = writer.session().to_owned();
        let store = successor.source.map_or_else(|| database::default_path(environment), |(it, _)| it.path.clone());
        let can_import = is_in_database(&store) && platform::is_on_path(environment, NAME) && successor.cwd.is_dir();
        let path = if can_import { store } else { store.with_file_name(format!("{id}.json")) };
        Ok(Draft { id, path, bytes: writer.write(None) })
    }

    fn read_draft(&self, draft: &Draft) -> Result<Vec<Item>> {
        Export::parse(&draft.bytes)?.items()
    }

    fn publish(&self, environment: &Environment, successor: &Successor<'_>, draft: &Draft) -> Result<Location> {
        if is_in_database(&draft.path) {
            return Importer { environment, database: &draft.path, directory: successor.cwd }.publish(successor, draft);
        }
        draft.write(NAME)
    }

    fn resume_command(&self, successor: &Successor<'_>, draft: &Draft) -> Option<Vec<String>> {
        let mut resume = vec![NAME.to_owned(), "--session".to_owned(), draft.id.clone()];
        let lead = successor.source.filter(|(location, _)| location.parent.is_none());
        if let Some(agent) = lead.and_then(|(_, session)| SessionState::of(session).agent).filter(|it| it != "build") {
            resume.push(format!("--agent={agent}"));
        }
        if is_in_database(&draft.path) {
            return Some(resume);
        }
        let file = std::path::absolute(&draft.path).ok()?.display().to_string();
        Some(platform::in_sequence(&[NAME.to_owned(), "import".to_owned(), file], &resume))
    }

    fn live_route(&self) -> Option<&'static dyn LiveRoute> {
        Some(&live::Import)
    }

    fn copies(&self, _environment: &Environment, location: &Location) -> Vec<PathBuf> {
        let beside = [with_suffix(&location.path, "-wal"), location.path.with_file_name("tool-output")];
        let beside = beside.into_iter().filter(|path| is_in_database(&location.path) && path.exists());
        std::iter::once(location.path.clone()).chain(beside).collect()
    }
}
