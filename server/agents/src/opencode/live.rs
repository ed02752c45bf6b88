//! Replacing a running session's history. opencode reads its store again before every model call, so importing a
//! compaction and copies of the kept messages into the same session is enough.

use std::time::Duration;

use keepsake_core::{Item, Kind, Session};

use super::database::Database;
use super::export::Export;
use super::import::{Importer, Stored};
use super::reader::DatabaseReader;
use super::state::{self, SessionState, Turn};
use super::writer::Writer;
use super::{NAME, is_in_database};
use crate::{Draft, Environment, Error, LiveRoute, Location, Reader, Readiness, Result, Successor, platform};

/// opencode starts the next model call at once, so a turn that has rested this long between two is over.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct Import;

impl LiveRoute for Import {
    fn name(&self) -> &'static str {
        "import"
    }

    fn readiness(&self, environment: &Environment, location: &Location, session: &Session) -> Readiness {
        let unavailable = |reason: &str| Readiness::Unavailable(reason.to_owned());
        if !is_in_database(&location.path) {
            return unavailable("the session is an export file");
        }
        if !platform::is_on_path(environment, NAME) {
            return unavailable("opencode is not on the PATH");
        }
        if !session.cwd.as_ref().is_some_and(|cwd| cwd.is_dir()) {
            return unavailable("the session's folder is gone");
        }
        let may_go_on = match SessionState::of(session).turn {
            Turn::Undone => return unavailable("an undo is pending, and the next prompt would delete the new history"),
            Turn::Over => false,
            Turn::Responding => true,
            Turn::BetweenSteps => !location.modified.elapsed().is_ok_and(|pause| pause > LONGEST_PAUSE),
        };
        // An import ends a running turn without an answer, so any opencode that may be behind it counts.
        if may_go_on && platform::processes_of(NAME).iter().any(|process| state::ran_at(process, location.modified)) {
            return Readiness::Wait("opencode is in the middle of a turn".to_owned());
        }
        Readiness::Ready
    }

    fn draft(&self, environment: &Environment, successor: &Successor<'_>) -> Result<Draft> {
        let source =
            successor.source.and_then(|(location, session)| Some((location, SessionState::of(session).newest?)));
        let Some((location, newest)) = source else { return Err(Error::new("There is no history to replace")) };
        if successor.history.first().is_none_or(|item| item.kind != Kind::Summary) {
            return Err(Error::new("A running opencode takes only a history that starts with a digest"));
        }
        let bytes = Writer::continuing(environment, successor, &location.id, &newest).write(Some(&newest.id));
        Ok(Draft { id: location.id.clone(), path: location.path.clone(), bytes })
    }

    fn read_draft(&self, draft: &Draft) -> Result<Vec<Item>> {
        Export::parse(&draft.bytes)?.items()
    }

    fn deliver(&self, environment: &Environment, location: &Location, _session: &Session, draft: &Draft) -> Result<()> {
        let export = Export::parse(&draft.bytes)?;
        let importer = Importer { environment, database: &location.path, directory: &export.header.directory };
        let stored = importer.stored(&export)?;
        if stored == Stored::All {
            return Ok(());
        }
        check_boundary(environment, location, &export, &stored)?;
        importer.import(draft, &export).or_else(|error| match importer.stored(&export)? {
            Stored::All => Ok(()),
            Stored::Nothing => Err(error),
            Stored::Some => Err(match importer.withdraw(&export) {
                Ok(()) => error,
                Err(_) => error.hint("The old history stands, followed by some copies of it. Compact again."),
            }),
        })
    }
}

/// Looks at the store once more, since the caller's view of it may be seconds or days old.
fn check_boundary(environment: &Environment, location: &Location, export: &Export, stored: &Stored) -> Result<()> {
    let database = Database::open(&location.path)?;
    let location = database.location(&location.id)?.unwrap_or_else(|| location.clone());
    let session = DatabaseReader::new(environment, &location).refresh()?.unwrap_or_default();
    if let Readiness::Wait(reason) | Readiness::Unavailable(reason) = Import.readiness(environment, &location, &session)
    {
        return Err(Error::new(format!("Cannot replace the session's history: {reason}")));
    }
    let follows = export.follows.as_deref().unwrap_or_default();
    let is_in_place = match stored {
        Stored::Nothing => SessionState::of(&session).newest.is_some_and(|newest| newest.id == follows),
        _ => database.part_count(&location.id, follows)?.is_some(),
    };
    if is_in_place {
        return Ok(());
    }
    Err(Error::new("The session changed before its history could be replaced").hint("Compact it again."))
}
