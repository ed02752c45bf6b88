//! Listing sessions, and finding the one that the user means.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use keepsake_core::{Basis, Breakdown, Occupancy, Problem, State};
use serde::{Deserialize, Serialize};

use crate::history::Compaction;
use crate::store::{lineage, scratch};
use crate::{AGENTS, Context, Engine, Error, Location, Result, Scope, Snapshot};

const RECENT: Duration = Duration::from_secs(24 * 60 * 60);
const HEAD_BYTES: u64 = 64 << 10;
/// Fewer sessions than this are quicker to read again than to cache.
const WORTH_CACHING: usize = 8;

/// A row of `sessions`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listing {
    pub id: String,
    pub agent: String,
    pub path: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    pub state: State,
    pub occupancy: Occupancy,
    pub modified: jiff::Timestamp,
    /// The session that started this sub-agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// Why it could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// What `status` tells.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    #[serde(flatten)]
    pub listing: Listing,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_compaction: Option<Compaction>,
    pub breakdown: Breakdown,
    pub problems: Vec<Problem>,
}

/// The sessions in a scope, most recently active first, and the errors of stores that could not be read.
#[derive(Debug, Default)]
pub struct Found {
    pub locations: Vec<Location>,
    pub errors: Vec<Error>,
}

/// Whether it changed in the last 24 hours.
pub fn is_recent(location: &Location) -> bool {
    SystemTime::now().duration_since(location.modified).map_or(true, |age| age < RECENT)
}

impl Listing {
    fn unread(location: &Location, error: Option<String>) -> Self {
        Self {
            id: location.id.clone(),
            agent: location.agent.to_owned(),
            path: location.path.clone(),
            cwd: None,
            title: None,
            state: State::Ended,
            occupancy: Occupancy::new(None, Basis::Estimated, None, None, crate::config::Config::default().levels()),
            modified: location.modified.try_into().unwrap_or_default(),
            parent: location.parent.clone(),
            error,
        }
    }
}

impl Snapshot {
    pub fn listing(&self) -> Listing {
        let cwd = Some(self.folder().to_owned());
        Listing {
            cwd,
            title: self.title(),
            state: self.state,
            occupancy: self.occupancy,
            ..Listing::unread(&self.location, None)
        }
    }
}

impl Engine {
    pub fn find(&self, scope: Scope<'_>) -> Found {
        let mut found = Found::default();
        for agent in AGENTS {
            match agent.find(&self.environment, scope) {
                Ok(locations) => found.locations.extend(locations),
                Err(error) => found.errors.push(error),
            }
        }
        found.locations.sort_by(|a, b| b.modified.cmp(&a.modified).then_with(|| a.id.cmp(&b.id)));
        found
    }

    /// The sessions of the current folder, or else of the nearest folder above it, within its repository, that has any.
    pub fn find_here(&self) -> Found {
        let here = &self.environment.cwd;
        let top = crate::files::repository_root(here);
        let mut searches = here
            .ancestors()
            .take_while(|folder| folder.starts_with(top))
            .map(|folder| self.find(Scope::Folder(folder)));
        searches.find(|found| !found.locations.is_empty() || !found.errors.is_empty()).unwrap_or_default()
    }

    /// By id, id prefix or path.
    pub fn locate(&self, name: &str) -> Result<Location> {
        let path = self.environment.cwd.join(name);
        if path.is_file() || name.contains(std::path::is_separator) {
            return self.locate_file(&path);
        }
        let Found { mut locations, errors } =
            if name.is_empty() { Found::default() } else { self.find(Scope::IdPrefix(name)) };
        if locations.is_empty() && !name.is_empty() {
            let known = self
                .store
                .read(|db| lineage::paths_of(db, name))?
                .into_iter()
                .filter_map(|path| self.locate_file(&path).ok());
            locations.extend(known.filter(|location| location.id.starts_with(name)));
        }
        match locations.iter().find(|location| location.id == name).map_or(&locations[..], std::slice::from_ref) {
            [only] => Ok(only.clone()),
            [] => Err(errors.into_iter().next().unwrap_or_else(|| {
                Error::new(format!("There is no session or file called {name:?}"))
                    .hint("`keepsake sessions --all` lists the sessions.")
            })),
            several => {
                Err(Error::usage(format!("{} sessions start with {name:?}", several.len()))
                    .hint("Give more of the id."))
            }
        }
    }

    pub fn locate_file(&self, path: &Path) -> Result<Location> {
        let mut head = Vec::new();
        let path = std::fs::canonicalize(path).context(|| format!("Cannot read {}", path.display()))?;
        let read = std::fs::File::open(&path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head));
        read.context(|| format!("Cannot read {}", path.display()))?;
        let recognized = AGENTS.iter().find_map(|agent| agent.recognize(&self.environment, &path, &head).transpose());
        recognized.unwrap_or_else(|| {
            let labels: Vec<_> = AGENTS.iter().map(|agent| agent.label()).collect();
            let what = if head.is_empty() { "is empty" } else { "is no transcript that keepsake knows" };
            Err(Error::new(format!("{} {what}", path.display()))
                .hint(format!("It reads UTF-8 files of these kinds: {}.", labels.join(", "))))
        })
    }

    /// What a command means without `-s`: the most recently active session here. Several come back if `to_change` is
    /// set and several are live, and then the user has to choose.
    pub fn default_sessions(&self, to_change: bool) -> Result<Vec<Location>> {
        let Found { mut locations, errors } = self.find_here();
        locations.retain(|location| location.parent.is_none());
        if locations.is_empty() {
            let message = format!("There is no session in {}", self.environment.cwd.display());
            let none = Error::new(message)
                .hint("Start an agent here, pick one from `keepsake sessions --all` with -s, or try `keepsake demo`.");
            return Err(errors.into_iter().next().unwrap_or(none));
        }
        let recent: Vec<_> = locations
            .iter()
            .filter(|location| to_change && is_recent(location))
            .map(|location| (location, false))
            .collect();
        let states = if recent.len() > 1 { self.states(&recent) } else { Vec::new() };
        let live: Vec<Location> = recent
            .iter()
            .zip(states)
            .filter(|(_, state)| *state != State::Ended)
            .map(|((location, _), _)| (*location).clone())
            .collect();
        locations.truncate(1);
        Ok(if live.len() > 1 { live } else { locations })
    }

    fn states(&self, sessions: &[(&Location, bool)]) -> Vec<State> {
        let mut states = vec![State::Ended; sessions.len()];
        for agent in AGENTS {
            let (places, own): (Vec<usize>, Vec<_>) = sessions
                .iter()
                .copied()
                .enumerate()
                .filter(|(_, (location, _))| location.agent == agent.name())
                .unzip();
            let found = if own.is_empty() { Vec::new() } else { agent.states(&self.environment, &own) };
            places.into_iter().zip(found).for_each(|(place, state)| states[place] = state);
        }
        states
    }

    /// One row for each location. A session that has not changed since the last listing is not read.
    pub fn list(&self, locations: &[Location]) -> Vec<Listing> {
        let key = |location: &Location| format!("{} {} {}", location.agent, location.id, location.path.display());
        let stamp = |location: &Location| format!("{:?} {}", location.modified, location.size);
        let cached = self.store.read(|db| {
            locations.iter().map(|location| scratch::cached::<Row>(db, &key(location), &stamp(location))).collect()
        });
        let mut rows: Vec<Option<Row>> = cached.unwrap_or_default();
        rows.resize(locations.len(), None);
        let mut settings = rustc_hash::FxHashMap::default();
        for row in &mut rows {
            row.take_if(|row| {
                let cwd = &row.listing.cwd;
                *settings.entry(cwd.clone()).or_insert_with(|| gauge_settings(&self.settings(cwd.as_deref()).config))
                    != row.settings
            });
        }
        let fresh: Vec<usize> = (0..rows.len()).filter(|place| rows[*place].is_none()).collect();
        let mut missing: Vec<_> = rows.iter_mut().zip(locations).filter(|(row, _)| row.is_none()).collect();
        let share = missing.len().div_ceil(std::thread::available_parallelism().map_or(1, usize::from)).max(1);
        std::thread::scope(|threads| {
            for part in missing.chunks_mut(share) {
                threads.spawn(|| part.iter_mut().for_each(|(row, location)| **row = Some(self.read_row(location))));
            }
        });
        let rows: Vec<Row> = rows.into_iter().flatten().collect();
        if locations.len() >= WORTH_CACHING && !fresh.is_empty() {
            let mut readable = fresh
                .iter()
                .map(|place| (&locations[*place], &rows[*place]))
                .filter(|(_, row)| row.listing.error.is_none());
            let stored = self.store.write(|db| {
                readable.try_for_each(|(location, row)| scratch::put_cached(db, &key(location), &stamp(location), row))
            });
            stored.unwrap_or_else(|error| tracing::debug!("the listing was not cached: {error}"));
        }
        let states = self
            .states(&locations.iter().zip(&rows).map(|(location, row)| (location, row.mid_turn)).collect::<Vec<_>>());
        rows.into_iter().zip(states).map(|(row, state)| Listing { state, ..row.listing }).collect()
    }

    fn read_row(&self, location: &Location) -> Row {
        let read = self.open(location).and_then(|(agent, mut reader)| {
            Ok(self.snapshot_of(agent, location, reader.refresh()?.unwrap_or_default(), State::Ended))
        });
        match read {
            Ok(snapshot) => Row {
                listing: snapshot.listing(),
                mid_turn: snapshot.session.mid_turn,
                settings: gauge_settings(&snapshot.settings.config),
            },
            Err(error) => Row {
                listing: Listing::unread(location, Some(error.to_string())),
                mid_turn: false,
                settings: Default::default(),
            },
        }
    }

    pub fn status(&self, snapshot: &Snapshot) -> Status {
        Status {
            listing: snapshot.listing(),
            model: snapshot.session.model.clone(),
            last_compaction: self.last_compaction(snapshot).map(Compaction::brief),
            breakdown: snapshot.breakdown(),
            problems: snapshot.session.problems.clone(),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Row {
    listing: Listing,
    mid_turn: bool,
    settings: (Option<u64>, u8, u8),
}

fn gauge_settings(config: &crate::config::Config) -> (Option<u64>, u8, u8) {
    (config.window, config.warn_at, config.high_at)
}
