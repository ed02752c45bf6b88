//! Following a session, and the immutable view of it that every use case starts from.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use keepsake_agents::Reader;
use keepsake_core::{
    Breakdown, Item, ItemId, Journal, Kind, Mark, Marks, Measure, NativeCompaction, Occupancy, Policy, Session, State,
    Treatment, Window, WindowSource, text,
};
use serde::Serialize;

use crate::config::Settings;
use crate::inherited::{EARLIER_WINDOWS, Inherited};
use crate::secrets::Scan;
use crate::store::{compactions, lineage};
use crate::{Agent, Engine, Error, Location, Result};

const TITLE_CHARACTERS: usize = 60;
const PREVIEW_CHARACTERS: usize = 120;

/// A session as it was at one moment, with our marks and settings applied.
pub struct Snapshot {
    pub agent: &'static dyn Agent,
    pub location: Location,
    pub session: Session,
    pub measure: Measure,
    pub occupancy: Occupancy,
    pub state: State,
    pub marks: Marks,
    /// One for each item.
    pub treatments: Vec<Treatment>,
    pub settings: Arc<Settings>,
    /// Why our store could not be read, if so. The gauge works without it; marks and compaction do not.
    pub store_error: Option<Error>,
    pub(crate) lineage: Option<i64>,
    pub(crate) cleared: Vec<String>,
    pub(crate) scan: OnceLock<Scan>,
    pub(crate) inherited: Arc<Inherited>,
}

/// A row of `items`.
#[derive(Clone, Debug, Serialize)]
pub struct ItemRow {
    pub id: ItemId,
    pub index: usize,
    pub kind: Kind,
    pub tokens: u64,
    pub tags: Vec<String>,
    pub policy: Policy,
    pub preview: String,
}

impl Snapshot {
    /// The folder that the session works in, or else the one that its file is in.
    pub fn folder(&self) -> &Path {
        self.session.cwd.as_deref().or(self.location.path.parent()).unwrap_or(Path::new("/"))
    }

    /// One printable line with nothing forbidden in it.
    pub fn title(&self) -> Option<String> {
        let mut prompts = self
            .allowed_items()
            .filter(|item| item.kind == Kind::Prompt && item.id.letter() != keepsake_core::NOTE_LETTER);
        // The agent's title can be the words of an item that is now forbidden.
        let is_forbidden_prompt =
            |(item, treatment): (&Item, &Treatment)| item.kind == Kind::Prompt && treatment.is_forbidden();
        let is_trusted =
            !forbids_any(&self.marks) && !self.session.items.iter().zip(&self.treatments).any(is_forbidden_prompt);
        let title =
            self.session.title.as_deref().filter(|_| is_trusted).or_else(|| prompts.next().map(|item| &*item.text))?;
        Some(self.safe_start(title, TITLE_CHARACTERS))
    }

    pub fn breakdown(&self) -> Breakdown {
        // Masking costs a scan of the window, which `status` can do without while nothing is forbidden.
        match self.treatments.iter().any(Treatment::is_forbidden) {
            true => Breakdown::of(&self.all_shown(), &self.measure),
            false => Breakdown::of(&self.session.items, &self.measure),
        }
    }

    pub fn item(&self, id: ItemId) -> Option<&Item> {
        self.session.items.iter().find(|item| item.id == id)
    }

    /// One printable line for an item, with no secret in it and paths relative to the session's folder.
    pub fn headline(&self, index: usize, characters: usize) -> String {
        let folder = format!("{}/", self.folder().display());
        let headline = self.shown(index).headline(characters + folder.len());
        text::one_line(&headline.replace(&format!(" {folder}"), " "), characters)
    }

    pub fn row(&self, index: usize) -> ItemRow {
        let (item, treatment) = (&self.session.items[index], &self.treatments[index]);
        ItemRow {
            id: item.id,
            index,
            kind: item.kind,
            tokens: self.measure.tokens[index],
            tags: treatment.tags.iter().cloned().collect(),
            policy: treatment.policy,
            preview: self.shown(index).preview(PREVIEW_CHARACTERS),
        }
    }

    pub(crate) fn require_store(&self) -> Result<()> {
        self.store_error.clone().map_or(Ok(()), Err)
    }
}

fn forbids_any(marks: &Marks) -> bool {
    marks.values().any(Mark::forbids)
}

/// Follows one session. Its methods block, so a server calls them off its async threads.
pub struct Tracked {
    engine: Engine,
    agent: &'static dyn Agent,
    reader: Box<dyn Reader>,
    /// As the agent's store has it, before our ids are applied.
    session: Session,
    store_version: Option<(i64, u64)>,
    snapshot: Arc<Snapshot>,
}

impl Engine {
    pub fn track(&self, location: &Location) -> Result<Tracked> {
        let (agent, mut reader) = self.open(location)?;
        let (session, store_version) = (reader.refresh()?.unwrap_or_default(), self.store.version().ok());
        let snapshot = self.snapshot_of(agent, location, session.clone(), self.state(agent, location, &session));
        Ok(Tracked { engine: self.clone(), agent, reader, session, store_version, snapshot: Arc::new(snapshot) })
    }

    /// Reads a session once.
    pub fn snapshot(&self, location: &Location) -> Result<Snapshot> {
        let (agent, mut reader) = self.open(location)?;
        let session = reader.refresh()?.unwrap_or_default();
        let state = self.state(agent, location, &session);
        Ok(self.snapshot_of(agent, location, session, state))
    }

    /// The window before the agent's `back`th newest compaction, counting from 1.
    pub fn earlier(&self, location: &Location, back: usize) -> Result<Option<Snapshot>> {
        self.windows_from(location, back).next().transpose()
    }

    /// The windows before a snapshot's, newest first, as far back as we look.
    pub(crate) fn earlier_windows<'a>(&'a self, snapshot: &'a Snapshot) -> impl Iterator<Item = Result<Snapshot>> + 'a {
        let most = if snapshot.session.has_earlier { EARLIER_WINDOWS } else { 0 };
        self.windows_from(&snapshot.location, snapshot.inherited.back + 1).take(most)
    }

    /// One reader serves them all, since it remembers the way to the last.
    fn windows_from<'a>(&'a self, location: &'a Location, first: usize) -> impl Iterator<Item = Result<Snapshot>> + 'a {
        let mut opened = self.open(location);
        let mut read = move |back| {
            let (agent, reader) = opened.as_mut().map_err(|error| error.clone())?;
            let inherited = Arc::new(Inherited::new(&self.environment, back));
            let snapshot =
                |session| Snapshot { inherited, ..self.snapshot_of(*agent, location, session, State::Ended) };
            Ok(reader.earlier(back)?.map(snapshot))
        };
        (first..).map_while(move |back| read(back).transpose())
    }

    pub(crate) fn native_compactions(&self, location: &Location) -> Result<Vec<NativeCompaction>> {
        self.open(location)?.1.compactions()
    }

    pub(crate) fn open(&self, location: &Location) -> Result<(&'static dyn Agent, Box<dyn Reader>)> {
        let agent = keepsake_agents::named(location.agent)?;
        Ok((agent, agent.open(&self.environment, location)))
    }

    fn state(&self, agent: &dyn Agent, location: &Location, session: &Session) -> State {
        agent.states(&self.environment, &[(location, session.mid_turn)]).pop().unwrap_or(State::Ended)
    }

    pub(crate) fn snapshot_of(
        &self,
        agent: &'static dyn Agent,
        location: &Location,
        mut session: Session,
        state: State,
    ) -> Snapshot {
        let settings = self.settings(session.cwd.as_deref().or(location.path.parent()));
        let (stored, store_error) = match self.stored(location, &session, &settings.root) {
            Ok(stored) => (stored, None),
            Err(error) => (Stored::default(), Some(error)),
        };
        if let Some(journal) = &stored.journal {
            journal.apply(&mut session);
        }
        self.fit_ratio(location, &mut session);
        let measure = Measure::of(&session);
        // The agent's copy of our digest can quote what was forbidden since. Ours has been purged.
        if let Some((index, id)) = session.digest().filter(|_| forbids_any(&stored.marks))
            && let Ok(Some(digest)) = self.store.read(|db| compactions::digest(db, id))
        {
            session.items[index].set_text(digest);
        }
        let window_of = |tokens: Option<u64>, source| tokens.map(|tokens| Window { tokens, source });
        let window = window_of(settings.config.window, WindowSource::Setting)
            .or(window_of(stored.stated_window, WindowSource::Agent))
            .or(session.window)
            .map(|window| window.raised_to_hold(session.largest_request()));
        let compacts_at = window.and_then(|window| agent.compacts_at(&self.environment, &session, window.tokens));
        Snapshot {
            agent,
            location: location.clone(),
            occupancy: Occupancy::new(measure.total, measure.basis, window, compacts_at, settings.config.levels()),
            treatments: Treatment::of_all(&session.items, &stored.marks, &settings.rules, &settings.root),
            session,
            measure,
            state,
            marks: stored.marks,
            settings,
            store_error,
            lineage: stored.lineage,
            cleared: stored.cleared,
            scan: OnceLock::new(),
            inherited: Arc::new(Inherited::new(&self.environment, 0)),
        }
    }

    fn stored(&self, location: &Location, session: &Session, project: &Path) -> Result<Stored> {
        let (mut stored, is_new_fork) = self.store.read(|db| {
            let known = lineage::of(db, location.agent, &location.id)?;
            let lineage =
                known.map_or_else(|| lineage::origin(db, location, session), |(lineage, _)| Ok(Some(lineage)))?;
            let stored = Stored {
                lineage,
                stated_window: known.and_then(|(_, window)| window?.try_into().ok()),
                marks: lineage.map(|lineage| lineage::marks(db, lineage)).transpose()?.unwrap_or_default(),
                journal: session.digest().map(|(_, id)| compactions::journal(db, id)).transpose()?.flatten(),
                cleared: lineage::cleared_secrets(db, project)?,
            };
            Ok((stored, known.is_none() && lineage.is_some()))
        })?;
        // From its first sighting, a fork's marks are its own. Where we may not write, it goes on sharing them.
        if is_new_fork && let Ok(own) = self.store.write(|db| lineage::ensure(db, location, session)) {
            stored.lineage = Some(own);
        }
        Ok(stored)
    }
}

#[derive(Default)]
struct Stored {
    lineage: Option<i64>,
    stated_window: Option<u64>,
    marks: Marks,
    journal: Option<Journal>,
    cleared: Vec<String>,
}

impl Tracked {
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.clone()
    }

    /// Looks at the agent's store and ours, for a few system calls. Says whether there is a new snapshot.
    pub fn poll(&mut self) -> Result<bool> {
        self.update(false)
    }

    /// Also looks at the agent's process and the settings.
    pub fn refresh(&mut self) -> Result<bool> {
        self.update(true)
    }

    fn update(&mut self, is_thorough: bool) -> Result<bool> {
        let mut location = self.snapshot.location.clone();
        let has_grown = self.reader.refresh()?.map(|session| self.session = session).is_some();
        let store_version = self.engine.store.version().ok();
        if has_grown {
            location.modified = std::time::SystemTime::now();
        } else if !is_thorough && (store_version == self.store_version || self.snapshot.state == State::Ended) {
            return Ok(false);
        }
        let state = self.engine.state(self.agent, &location, &self.session);
        let has_same_settings =
            || Arc::ptr_eq(&self.snapshot.settings, &self.engine.settings(Some(self.snapshot.folder())));
        if !has_grown && state == self.snapshot.state && store_version == self.store_version && has_same_settings() {
            return Ok(false);
        }
        self.store_version = store_version;
        let mut snapshot = self.engine.snapshot_of(self.agent, &location, self.session.clone(), state);
        let opening =
            |session: &Session| session.items.iter().find(|item| item.kind == Kind::Summary).map(|item| item.id);
        if opening(&snapshot.session) == opening(&self.snapshot.session) {
            snapshot.inherited = self.snapshot.inherited.clone();
        }
        self.snapshot = Arc::new(snapshot);
        Ok(true)
    }
}
