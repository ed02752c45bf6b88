//! Each thread's newest file and name. All readers share this, so that listing a store does not walk it once a thread.

use std::fs::File;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::store::{Rollout, Store};
use crate::{files, jsonl};

/// Two changes this close together may get the same time.
const CLOCK_TICK: Duration = Duration::from_millis(50);

pub struct Catalog {
    home: PathBuf,
    /// The index of names, and the folders down to the newest day's, where a revert puts its file.
    watched: Vec<(PathBuf, Option<SystemTime>)>,
    is_settled: bool,
    pub newest: FxHashMap<String, Rollout>,
    pub names: FxHashMap<String, String>,
}

#[derive(Deserialize)]
struct Naming {
    id: String,
    thread_name: String,
}

impl Catalog {
    /// Costs a few `stat` calls while the store gains no file and no name.
    pub fn of(store: &Store) -> Arc<Self> {
        static LAST: Mutex<Option<Arc<Catalog>>> = Mutex::new(None);
        let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|catalog| catalog.home != store.home || !catalog.is_current());
        last.get_or_insert_with(|| Arc::new(Self::read(store))).clone()
    }

    fn is_current(&self) -> bool {
        self.is_settled && self.watched.iter().all(|(path, time)| modified(path) == *time)
    }

    fn read(store: &Store) -> Self {
        let index = store.home.join("session_index.jsonl");
        let stamp = |path: PathBuf| (path.clone(), modified(&path));
        let folders = std::iter::successors(Some(stamp(store.sessions())), |(folder, _)| {
            let entries = files::entries(folder);
            let dated = entries.filter(|entry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit));
            dated.map(|entry| entry.path()).max().map(stamp)
        });
        let watched: Vec<_> = folders.take(4).chain([stamp(index.clone())]).collect();
        let is_old = |time: &Option<SystemTime>| !time.is_some_and(|it| it.elapsed().is_ok_and(|age| age < CLOCK_TICK));
        let are_folders_old = watched.iter().all(|(_, time)| is_old(time));
        let (starting, mut rollouts): (Vec<_>, _) = store.rollouts(false).into_iter().partition(Rollout::is_starting);
        let is_settled = are_folders_old && starting.is_empty();
        rollouts.sort_by_cached_key(Rollout::recency);
        let newest = rollouts.into_iter().map(|rollout| (rollout.thread.clone(), rollout)).collect();
        Self { home: store.home.clone(), watched, is_settled, newest, names: names(&index).unwrap_or_default() }
    }
}

fn names(index: &Path) -> std::io::Result<FxHashMap<String, String>> {
    let mut names = FxHashMap::default();
    jsonl::read_lines(File::open(index)?, 0, |offset, line| {
        jsonl::parse_line(&jsonl::clean(line), offset, |it: Naming, _| drop(names.insert(it.id, it.thread_name)));
        ControlFlow::Continue(())
    })?;
    Ok(names)
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}
