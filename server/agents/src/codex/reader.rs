//! Follows a thread as it grows, and as Codex moves it from file to file.

use std::io::{self, Read, Seek, SeekFrom};

use keepsake_core::{Calibration, NativeCompaction, Problem, Session, WindowSource};
use serde_json::Value;

use super::catalog::Catalog;
use super::records::Meta;
use super::store::{self, Rollout, Store};
use super::thread::Thread;
use super::window::{BYTES_PER_TOKEN, Position, Window};
use crate::jsonl::{Change, Follower};
use crate::{Context, Environment, Location, Reader, Result};

/// The nominal window of every model that Codex ships with, as of version 0.177. It uses 95% of that.
const DEFAULT_WINDOW: u64 = 272_000;

pub struct RolloutReader {
    store: Store,
    location: Location,
    /// Only a file in a store can have a successor.
    is_stored: bool,
    name: Option<String>,
    follower: Follower,
    loaded: Option<Loaded>,
}

struct Loaded {
    meta: Meta,
    meta_payload: Value,
    damage: Vec<Problem>,
    newest_file: usize,
    window: Window,
    /// Where each earlier window ends, newest first, with the summary that ended it. It is filled on demand.
    boundaries: Vec<(Position, Option<NativeCompaction>)>,
}

impl RolloutReader {
    pub fn new(environment: &Environment, location: &Location) -> Self {
        let around = Rollout::named(&location.path).and_then(|_| Store::around(&location.path));
        Self {
            is_stored: around.is_some(),
            store: around.unwrap_or_else(|| Store::of(environment)),
            location: location.clone(),
            name: None,
            follower: Follower::new(&location.path),
            loaded: None,
        }
    }

    /// Moves to the file that a revert started, and says whether the thread's name has changed.
    fn follow_store(&mut self) -> bool {
        if !self.is_stored {
            return false;
        }
        let catalog = Catalog::of(&self.store);
        let current = Rollout::named(self.follower.path()).map(|rollout| rollout.recency());
        if let Some(newer) = catalog.newest.get(&self.location.id).filter(|newest| Some(newest.recency()) > current) {
            self.follower = Follower::new(&newer.path);
        }
        let name = catalog.names.get(&self.location.id).cloned();
        std::mem::replace(&mut self.name, name) != self.name
    }

    /// Says whether anything changed.
    fn update(&mut self) -> io::Result<bool> {
        let is_renamed = self.follow_store();
        // Archiving and compressing both move the file.
        let change = self.follower.poll().or_else(|error| {
            let moved = self.store.files_of(&self.location.id).pop().filter(|_| self.is_stored).ok_or(error)?;
            self.follower = Follower::new(moved);
            self.follower.poll()
        })?;
        let is_compressed = store::is_compressed(self.follower.path());
        match (change, &mut self.loaded) {
            (Change::None, _) => return Ok(is_renamed),
            (Change::Appended { mut file, from, length }, Some(loaded)) if !is_compressed => {
                file.seek(SeekFrom::Start(from))?;
                let start = Position { file: loaded.newest_file, offset: from };
                let reached = loaded.window.read((&file).take(length - from), start, |_| false)?;
                loaded.boundaries.clear();
                self.follower.read_up_to(&mut file, reached)?;
            }
            (Change::Appended { mut file, length, .. } | Change::New { mut file, length }, _) => {
                let reached = self.load()?;
                self.follower.read_up_to(&mut file, if is_compressed { length } else { reached })?;
            }
        }
        Ok(true)
    }

    fn load(&mut self) -> io::Result<u64> {
        self.loaded = None;
        let mut thread = self.thread()?;
        let end = thread.end();
        let (mut window, reached) = thread.window_at(end, &self.location.path)?;
        if window.opened.is_some() {
            let opening = thread.opening()?;
            (window.baseline, window.has_items_before_turns) = (opening.baseline, opening.has_items_before_turns);
        }
        let Thread { meta, meta_payload, damage, .. } = thread;
        self.loaded =
            Some(Loaded { meta, meta_payload, damage, newest_file: end.file, window, boundaries: Vec::new() });
        Ok(reached)
    }

    fn thread(&self) -> io::Result<Thread> {
        Thread::open(&self.store, self.follower.path())
    }

    fn earlier_window(&mut self, back: usize) -> io::Result<Option<Window>> {
        if self.loaded.is_none() {
            self.follow_store();
            self.load()?;
        }
        let mut thread = self.thread()?;
        let Some(Loaded { window, boundaries, .. }) = self.loaded.as_mut().filter(|_| back > 0) else {
            return Ok(None);
        };
        let boundary = |window: &Window| window.opened.map(|(index, at)| (at, window.compactions.get(index).cloned()));
        if boundaries.is_empty() {
            boundaries.extend(boundary(window));
        }
        let mut step = back.min(boundaries.len()).max(1);
        while let Some((end, compaction)) = boundaries.get(step - 1).cloned() {
            let (mut earlier, _) = thread.window_at(end, &self.location.path)?;
            if step == boundaries.len() {
                boundaries.extend(boundary(&earlier));
            }
            if step == back {
                earlier.forget_summary(&compaction.and_then(|it| it.summary).unwrap_or_default());
                return Ok(Some(earlier));
            }
            step += 1;
        }
        Ok(None)
    }

    fn session(&self, loaded: &Loaded, window: &Window) -> Session {
        let mut session = window.session();
        session.native["meta"] = loaded.meta_payload.clone();
        session.native["hasItemsBeforeTurns"] = window.has_items_before_turns.into();
        session.problems.extend(loaded.damage.clone());
        let unstated = || {
            let (nominal, source) = match self.store.number_setting("model_context_window") {
                Some(nominal) => (nominal, WindowSource::Agent),
                None => (DEFAULT_WINDOW, WindowSource::Table),
            };
            keepsake_core::Window { tokens: nominal / 20 * 19, source }
        };
        let baseline = loaded.window.baseline.filter(|tokens| *tokens > 0);
        Session {
            cwd: loaded.meta.cwd.clone(),
            title: self.name.clone().or(session.title.take()),
            version: loaded.meta.cli_version.clone(),
            forked_from: loaded.meta.forked_from_id.clone(),
            calibration: Calibration { baseline, bytes_per_token: Some(BYTES_PER_TOKEN), largest_request: None },
            window: Some(session.window.unwrap_or_else(unstated)),
            ..session
        }
    }

    fn cannot_read(&self) -> String {
        format!("Cannot read {}", self.follower.path().display())
    }
}

impl Reader for RolloutReader {
    fn refresh(&mut self) -> Result<Option<Session>> {
        let has_changed = self.update().context(|| self.cannot_read())?;
        let Some(loaded) = self.loaded.as_ref().filter(|_| has_changed) else { return Ok(None) };
        let mut session = self.session(loaded, &loaded.window);
        session.problems.extend(self.follower.torn_tail());
        if loaded.window.has_unknown_messages && session.items.is_empty() {
            return Err(crate::Error::not_understood(&super::Codex, session.version.as_deref()));
        }
        Ok(Some(session))
    }

    fn earlier(&mut self, back: usize) -> Result<Option<Session>> {
        let window = self.earlier_window(back).context(|| self.cannot_read())?;
        Ok(self.loaded.as_ref().zip(window).map(|(loaded, window)| self.session(loaded, &window)))
    }

    fn compactions(&mut self) -> Result<Vec<NativeCompaction>> {
        self.thread().and_then(|mut thread| thread.compactions()).context(|| self.cannot_read())
    }
}
