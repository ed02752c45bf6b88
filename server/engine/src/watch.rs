//! Waiting for sessions to change: file events for speed, and polling for what events miss.
//!
//! Folders are watched one level deep, because an agent's store can be a whole project.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use notify::event::ModifyKind;
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};

use crate::{AGENTS, Engine};

/// How often followed sessions are polled. Network drives send no events, and a process that ends writes nothing.
const POLL: Duration = Duration::from_secs(1);
/// A commit shows only some time after its write to a database's log, and then sends no event. So polling starts again
/// this soon, and slows down by halves.
const AFTER_LOG: Duration = Duration::from_millis(4);
/// How often the stores are searched for sessions when no event suggests one.
const SEARCH: Duration = Duration::from_secs(5);
/// However many files appear, the stores are searched no more often than this.
const SEARCH_AT_MOST: Duration = Duration::from_millis(500);

#[derive(Debug, PartialEq)]
enum Signal {
    Written(PathBuf),
    /// The database with this path has had its log written.
    Logged(PathBuf),
    Wake(Due),
}

/// What to do after waiting. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Due {
    /// Refresh the sessions that are followed.
    Refresh,
    /// Look for new sessions too.
    Search,
}

/// Ends a [`Watcher::wait`] from another thread.
#[derive(Clone)]
pub struct Waker(Sender<Signal>);

impl Waker {
    pub fn wake(&self, due: Due) {
        // With the watcher gone, nobody is left to wake.
        let _ = self.0.send(Signal::Wake(due));
    }
}

pub struct Watcher {
    /// Absent where the system has no watches to spare. Polling then serves alone.
    events: Option<RecommendedWatcher>,
    signals: Receiver<Signal>,
    waker: Waker,
    folders: BTreeSet<PathBuf>,
    files: BTreeSet<PathBuf>,
    /// Folders that cannot be watched until an agent creates them.
    absent: Vec<PathBuf>,
    poll: Duration,
    next_search: Instant,
    last_search: Instant,
}

impl Default for Watcher {
    fn default() -> Self {
        let (sender, signals) = channel();
        let waker = Waker(sender.clone());
        let events = notify::recommended_watcher(move |event: notify::Result<Event>| {
            for signal in event.into_iter().flat_map(written) {
                let _ = sender.send(signal);
            }
        });
        let events = events.inspect_err(|error| tracing::warn!("Cannot watch files: {error}")).ok();
        let (folders, files, now) = (BTreeSet::new(), BTreeSet::new(), Instant::now());
        Self {
            events,
            signals,
            waker,
            folders,
            files,
            absent: Vec::new(),
            poll: POLL,
            next_search: now,
            last_search: now,
        }
    }
}

impl Watcher {
    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }

    /// Replaces what is watched: our store and the `transcripts` for changes, and where `projects` get new sessions.
    pub fn follow(&mut self, engine: &Engine, projects: &[PathBuf], transcripts: impl Iterator<Item = PathBuf>) {
        let files: BTreeSet<PathBuf> = transcripts.chain([engine.data_folder().join(crate::STORE_FILE)]).collect();
        let stores = AGENTS
            .iter()
            .flat_map(|agent| projects.iter().flat_map(|project| agent.stores(engine.environment(), project)));
        let mut wanted: BTreeSet<PathBuf> =
            files.iter().filter_map(|file| file.parent()).map(Path::to_owned).chain(stores).collect();
        self.absent = wanted.iter().filter(|folder| !folder.exists()).cloned().collect();
        if let Some(events) = &mut self.events {
            for folder in self.folders.difference(&wanted) {
                let _ = events.unwatch(folder);
            }
            // A folder that does not exist yet is tried again at the next call.
            wanted.retain(|folder| {
                self.folders.contains(folder) || events.watch(folder, RecursiveMode::NonRecursive).is_ok()
            });
        }
        // A session that arrived between the search and the new watch has sent no event.
        if !wanted.is_subset(&self.folders) {
            self.next_search = self.next_search.min(self.last_search + SEARCH_AT_MOST);
        }
        (self.folders, self.files) = (wanted, files);
    }

    /// Blocks until something may have changed.
    pub fn wait(&mut self) -> Due {
        let poll = Instant::now() + self.poll;
        self.poll = POLL.min(self.poll * 2);
        let mut due = None;
        loop {
            // Once there is work, only the signals that already wait are taken along.
            let until = if due.is_some() { Instant::now() } else { poll.min(self.next_search) };
            match self.signals.recv_timeout(until.saturating_duration_since(Instant::now())) {
                Ok(Signal::Wake(wanted)) => due = due.max(Some(wanted)),
                Ok(Signal::Written(path)) if self.files.contains(&path) => due = due.max(Some(Due::Refresh)),
                Ok(Signal::Logged(path)) if self.files.contains(&path) => {
                    (due, self.poll) = (due.max(Some(Due::Refresh)), AFTER_LOG);
                }
                Ok(Signal::Written(_) | Signal::Logged(_)) => {
                    self.next_search = self.next_search.min(self.last_search + SEARCH_AT_MOST);
                }
                Err(_) => break,
            }
        }
        let now = Instant::now();
        if due == Some(Due::Search) || now >= self.next_search || self.absent.iter().any(|folder| folder.exists()) {
            (self.last_search, self.next_search) = (now, now + SEARCH);
            return Due::Search;
        }
        Due::Refresh
    }
}

/// The files whose content an event changed. Reading causes events too, and so does opening a SQLite database.
fn written(event: Event) -> impl Iterator<Item = Signal> {
    let is_write = matches!(event.kind, EventKind::Modify(kind) if !matches!(kind, ModifyKind::Metadata(_)));
    let is_arrival = event.kind.is_create() || event.kind.is_remove();
    event.paths.into_iter().filter_map(move |path| {
        let name = path.to_str().unwrap_or_default();
        match name.strip_suffix("-wal") {
            Some(database) => is_write.then(|| Signal::Logged(database.into())),
            None => ((is_write || is_arrival) && !name.ends_with("-shm")).then_some(Signal::Written(path)),
        }
    })
}

#[cfg(test)]
mod tests {
    use notify::event::{AccessKind, CreateKind, DataChange};

    use super::*;

    #[test]
    fn a_write_to_a_log_counts_for_its_database_and_reading_counts_for_nothing() {
        let paths = |kind, path: &str| written(Event::new(kind).add_path(path.into())).collect::<Vec<_>>();
        let write = EventKind::Modify(ModifyKind::Data(DataChange::Any));
        assert_eq!(paths(write, "/a/store.db-wal"), [Signal::Logged("/a/store.db".into())]);
        assert_eq!(
            paths(EventKind::Create(CreateKind::File), "/a/new.jsonl"),
            [Signal::Written("/a/new.jsonl".into())]
        );
        assert!(paths(EventKind::Create(CreateKind::File), "/a/store.db-wal").is_empty());
        assert!(paths(EventKind::Access(AccessKind::Any), "/a/old.jsonl").is_empty());
    }

    #[test]
    fn the_first_wait_and_a_request_lead_to_a_search() {
        let mut watcher = Watcher::default();
        assert_eq!(watcher.wait(), Due::Search);
        watcher.waker().wake(Due::Refresh);
        watcher.waker().wake(Due::Search);
        assert_eq!(watcher.wait(), Due::Search);
    }
}
