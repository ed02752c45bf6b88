//! All that the server knows: its client, the sessions that it follows, and the open documents.

use std::path::PathBuf;
use std::sync::mpsc::{Sender, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use dashmap::DashMap;
use keepsake_core::{ItemId, State};
use keepsake_engine::demo::Demo;
use keepsake_engine::sessions::{Found, is_recent};
use keepsake_engine::watch::{Due, Waker};
use keepsake_engine::{Engine, Error, Location, Result, Scope};
use serde_json::Value;
use tower_lsp_server::gen_lsp_types::Uri;

use super::address::{Address, View};
use super::documents::{self, Document, Report, Target};
use super::editor::{Editor, Kind};
use super::followed::{Followed, Seen};
use super::lock;

/// A session that has ended, and that no document shows, is let go this long after it was asked for.
const HELD: Duration = Duration::from_secs(10 * 60);

pub struct Server {
    pub engine: Engine,
    pub editor: Editor,
    pub folders: Mutex<Vec<PathBuf>>,
    pub sessions: DashMap<String, Arc<Followed>>,
    /// By the client's spelling of their URIs.
    pub documents: DashMap<String, Document>,
    pub reports: DashMap<String, Arc<Report>>,
    /// Commands that wait for the client, by the name of their question or the token of their progress.
    pub waiting: DashMap<String, Sender<Value>>,
    pub demo: Mutex<Option<Demo>>,
    monitor: Waker,
    painter: SyncSender<()>,
}

impl Server {
    pub fn new(engine: Engine, editor: Editor, folders: Vec<PathBuf>, monitor: Waker, painter: SyncSender<()>) -> Self {
        let (sessions, documents, reports, waiting, demo) = Default::default();
        Self {
            engine,
            editor,
            folders: Mutex::new(folders),
            sessions,
            documents,
            reports,
            waiting,
            demo,
            monitor,
            painter,
        }
    }

    /// Has the gauges brought up to date.
    pub fn wake(&self, due: Due) {
        self.monitor.wake(due);
    }

    /// Has the documents brought up to date.
    pub fn repaint(&self) {
        // A full channel means that this is asked for already.
        let _ = self.painter.try_send(());
    }

    /// The workspace's sessions and sub-agents of any age, newest first.
    pub fn find(&self) -> Found {
        let (folders, mut all) = (lock(&self.folders).clone(), Found::default());
        for found in folders.iter().map(|folder| self.engine.find(Scope::Tree(folder))) {
            all.locations.extend(found.locations);
            all.errors.extend(found.errors);
        }
        all.locations.sort_by(|a, b| b.modified.cmp(&a.modified).then_with(|| a.id.cmp(&b.id)));
        all.locations.dedup_by(|a, b| a.id == b.id && a.path == b.path);
        all
    }

    pub fn followed(&self) -> Vec<Arc<Followed>> {
        self.sessions.iter().map(|entry| entry.value().clone()).collect()
    }

    pub fn follow(&self, engine: &Engine, location: &Location) -> Result<Arc<Followed>> {
        let by_key = |key: &str| self.sessions.get(key).map(|entry| entry.clone());
        let key = match by_key(&location.id) {
            Some(known) if known.seen().location.path == location.path => return Ok(known),
            Some(_) => format!("{}.{}", location.id, ItemId::derive(b'f', &[&location.path.to_string_lossy()])),
            None => location.id.clone(),
        };
        by_key(&key).map(Ok).unwrap_or_else(|| {
            let followed = Arc::new(Followed::new(key.clone(), engine, location)?);
            Ok(self.sessions.entry(key).or_insert(followed).clone())
        })
    }

    /// Whether a session that is not among the workspace's active ones is still of use to the user.
    pub fn is_held(&self, followed: &Followed) -> bool {
        let seen = followed.seen();
        let is_open = || {
            let documents: Vec<Document> = self.documents.iter().map(|document| document.clone()).collect();
            documents.iter().any(|document| match document.target(self) {
                Target::Ours(address) => address.session().is_some_and(|(key, _)| *key == followed.key),
                Target::Transcript(key) => *key == followed.key,
                Target::ProjectFile(_) | Target::Other => false,
            })
        };
        let wanted = *lock(&followed.wanted);
        wanted.is_some_and(|time| time.elapsed() < HELD || seen.state != State::Ended || self.is_demo(&seen))
            || is_open()
    }

    /// Follows a session that a search of the workspace may not find.
    pub fn hold(&self, engine: &Engine, location: &Location) -> Result<Arc<Followed>> {
        let followed = self.follow(engine, location)?;
        *lock(&followed.wanted) = Some(Instant::now());
        self.wake(Due::Search);
        Ok(followed)
    }

    /// By key, id prefix or path. Without a name, the primary session, or else the workspace's newest.
    pub fn session(&self, name: Option<&str>) -> Result<Arc<Followed>> {
        let Some(name) = name else { return self.primary().map_or_else(|| self.newest(), Ok) };
        if let Some(followed) = self.sessions.get(name) {
            return Ok(followed.clone());
        }
        let opened = |error| documents::source_of(&self.engine, name).ok_or(error);
        self.hold(&self.engine, &self.engine.locate(name).or_else(opened)?)
    }

    /// The session that a single gauge shows: the one that changed last.
    pub fn primary(&self) -> Option<Arc<Followed>> {
        let own = self.followed().into_iter().filter(|followed| followed.seen().location.parent.is_none());
        own.max_by_key(|followed| (followed.seen().location.modified, followed.key.clone()))
    }

    fn newest(&self) -> Result<Arc<Followed>> {
        let Found { locations, errors } = self.find();
        let none = || Error::new("There is no session in this workspace").hint("Start an agent here, or try the demo.");
        match locations.iter().find(|location| location.parent.is_none()) {
            Some(location) if is_recent(location) => self.follow(&self.engine, location),
            Some(location) => self.hold(&self.engine, location),
            None => Err(errors.into_iter().next().unwrap_or_else(none)),
        }
    }

    pub fn is_demo(&self, seen: &Seen) -> bool {
        seen.engine.data_folder() != self.engine.data_folder()
    }

    pub fn uri_at(&self, address: &Address, agent: &str) -> Uri {
        address.uri(agent, if self.editor.kind == Kind::Neovim { "///" } else { "/" })
    }

    pub fn uri(&self, seen: &Seen, view: View) -> Uri {
        self.uri_at(&Address::Session(seen.key.clone(), view), seen.agent.name())
    }
}
