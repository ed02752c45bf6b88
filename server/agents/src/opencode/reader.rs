//! Following a session in the database or in an export file.

use std::time::SystemTime;

use keepsake_core::{Calibration, NativeCompaction, Session, Window, WindowSource};

use super::config::Config;
use super::database::{Cache, Database, Revision};
use super::export::Export;
use super::record::Header;
use super::state::SessionState;
use super::window;
use crate::{Context, Environment, Location, Reader, Result, models, platform};

pub struct DatabaseReader {
    environment: Environment,
    location: Location,
    /// With the identity of the file that was opened.
    database: Option<(u64, Database)>,
    data_version: Option<i64>,
    revision: Option<Revision>,
    baseline: Option<u64>,
    cache: Cache,
}

pub struct ExportReader {
    environment: Environment,
    location: Location,
    stamp: Option<(Option<SystemTime>, u64)>,
}

impl DatabaseReader {
    pub fn new(environment: &Environment, location: &Location) -> Self {
        Self {
            environment: environment.clone(),
            location: location.clone(),
            database: None,
            data_version: None,
            revision: None,
            baseline: None,
            cache: Cache::default(),
        }
    }
}

impl Reader for DatabaseReader {
    fn refresh(&mut self) -> Result<Option<Session>> {
        let Location { id, path, .. } = &self.location;
        let identity = platform::file_identity(&path.metadata().context(|| format!("Cannot read {}", path.display()))?);
        let database = match &mut self.database {
            Some((opened, database)) if *opened == identity => database,
            slot => {
                (self.data_version, self.revision) = (None, None);
                &mut slot.insert((identity, Database::open(path)?)).1
            }
        };
        let data_version = database.data_version()?;
        if data_version == self.data_version {
            return Ok(None);
        }
        let session = database.snapshot(|| {
            let revision = database.revision(id)?;
            if revision.is_some() && revision == self.revision {
                return Ok(None);
            }
            let header = database.header(id)?;
            let session = database.with_messages(&header, &mut self.cache, |all| window::read(&header, all, 0))?;
            if self.baseline.is_none() {
                self.baseline = window::baseline(&database.first_messages(&header)?);
            }
            self.revision = revision;
            Ok(session.map(|session| complete(&self.environment, &header, self.baseline, session)))
        })?;
        self.data_version = data_version;
        Ok(session)
    }

    fn earlier(&mut self, back: usize) -> Result<Option<Session>> {
        let database = Database::open(&self.location.path)?;
        let header = database.header(&self.location.id)?;
        let session = database.with_messages(&header, &mut self.cache, |all| window::read(&header, all, back))?;
        let baseline = window::baseline(&database.first_messages(&header)?);
        Ok(session.map(|session| complete(&self.environment, &header, baseline, session)))
    }

    fn compactions(&mut self) -> Result<Vec<NativeCompaction>> {
        let database = Database::open(&self.location.path)?;
        let header = database.header(&self.location.id)?;
        database.with_outline(&header, |all| window::all_compactions(&header, all))
    }
}

impl ExportReader {
    pub fn new(environment: &Environment, location: &Location) -> Self {
        Self { environment: environment.clone(), location: location.clone(), stamp: None }
    }
}

impl Reader for ExportReader {
    fn refresh(&mut self) -> Result<Option<Session>> {
        let path = &self.location.path;
        let metadata = path.metadata().context(|| format!("Cannot read {}", path.display()))?;
        let stamp = Some((metadata.modified().ok(), metadata.len()));
        if stamp == self.stamp {
            return Ok(None);
        }
        let session = self.earlier(0)?;
        self.stamp = stamp;
        Ok(session)
    }

    fn earlier(&mut self, back: usize) -> Result<Option<Session>> {
        let export = Export::read(&self.location.path)?;
        let session = export.with_messages(|all| window::read(&export.header, all, back))?;
        let baseline = window::baseline(&export.messages[..export.messages.len().min(window::USAGE_SEARCH)]);
        Ok(session.map(|session| complete(&self.environment, &export.header, baseline, session)))
    }

    fn compactions(&mut self) -> Result<Vec<NativeCompaction>> {
        let export = Export::read(&self.location.path)?;
        export.with_messages(|all| window::all_compactions(&export.header, all))
    }
}

/// Adds what the window's own messages do not say.
fn complete(environment: &Environment, header: &Header, baseline: Option<u64>, session: Session) -> Session {
    let mut state = SessionState::of(&session);
    if let Some(model) = &state.model {
        state.limits = Config::load(environment, &header.directory).limits(model);
    }
    let stated = state.limits.context.map(|tokens| Window { tokens, source: WindowSource::Agent });
    // A session of ours starts with a long history, from which the baseline could only be guessed.
    let baseline = header.metadata["keepsake"]["baseline"].as_u64().or(baseline);
    Session {
        window: stated.or_else(|| models::window(session.model.as_deref()?)),
        calibration: Calibration { baseline, bytes_per_token: Some(window::BYTES_PER_TOKEN), largest_request: None },
        native: state.to_value(),
        ..session
    }
}
