//! Finding history files, and the processes that write them. Aider keeps no list of either.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use keepsake_core::State;

use super::chats::{self, Chats};
use super::{NAME, log};
use crate::platform::{self, Process};
use crate::{Context, Environment, Error, Location, Result, Scope, files, jsonl};

/// How the names of Aider's file and of ours start. The `.aider*` that Aider adds to `.gitignore` covers both.
pub const FILE_STEM: &str = ".aider.chat.history";
pub const FILE_FLAG: &str = "--chat-history-file";

const CHATS_PER_FILE: usize = 50;
const TREE_DEPTH: usize = 2;
const FOLDERS_PER_LEVEL: usize = 200;

pub fn sessions(environment: &Environment, scope: Scope<'_>) -> Vec<Location> {
    let mut files = BTreeSet::new();
    match scope {
        Scope::IdPrefix(prefix) if !prefix.starts_with(char::from(chats::ID_LETTER)) => {}
        Scope::Folder(folder) => add_files(environment, folder, 0, &mut files),
        Scope::Tree(folder) => add_files(environment, folder, TREE_DEPTH, &mut files),
        Scope::Machine | Scope::IdPrefix(_) => {
            add_files(environment, &environment.cwd, TREE_DEPTH, &mut files);
            add_files(environment, files::repository_root(&environment.cwd), 0, &mut files);
            files.extend(running());
        }
    }
    let found = files.iter().flat_map(|file| locations(file, CHATS_PER_FILE).unwrap_or_default());
    found.filter(|location| scope.holds(&location.id, || location.path.parent().map(Path::to_owned))).collect()
}

fn add_files(environment: &Environment, top: &Path, depth: usize, files: &mut BTreeSet<PathBuf>) {
    let named = environment.variable("AIDER_CHAT_HISTORY_FILE");
    files.extend(named.and_then(|name| top.join(name).canonicalize().ok()));
    let mut level = vec![top.to_owned()];
    for _ in 0..=depth {
        for entry in std::mem::take(&mut level).iter().flat_map(|folder| files::entries(folder)) {
            let name = entry.file_name();
            let name = name.to_string_lossy();
            if name.starts_with(FILE_STEM) && name.ends_with(".md") {
                files.extend(entry.path().canonicalize().ok().filter(|path| path.is_file()));
            } else if level.len() < FOLDERS_PER_LEVEL
                && !(name.starts_with('.') || name == "node_modules")
                && entry.file_type().is_ok_and(|kind| kind.is_dir())
            {
                level.push(entry.path());
            }
        }
    }
}

/// The last chat of a file that is named or starts like a history.
pub fn newest_in(path: &Path, head: &[u8]) -> Result<Option<Location>> {
    let is_named = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(FILE_STEM));
    if !is_named && jsonl::clean(head).trim_start().lines().next().and_then(log::started).is_none() {
        return Ok(None);
    }
    let newest = path.canonicalize().and_then(|path| locations(&path, 1));
    let newest = newest.context(|| format!("Cannot read {}", path.display()))?.pop();
    newest.map(Some).ok_or_else(|| Error::new(format!("{} holds no Aider chat with a prompt yet", path.display())))
}

/// Newest first.
fn locations(path: &Path, limit: usize) -> io::Result<Vec<Location>> {
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    let (mut chats, mut locations) = (Chats::new(&mut file, path, metadata.len()), Vec::<Location>::new());
    while locations.len() < limit
        && let Some(chat) = chats.previous()?
    {
        let whole = Location::with_metadata(NAME, chat.id, path.to_owned(), &metadata);
        let ended = chat.ended.as_deref().and_then(local_time);
        let modified = ended.map_or(whole.modified, |ended| ended.min(whole.modified));
        locations.push(Location { modified, size: chat.bytes.end - chat.bytes.start, ..whole });
    }
    Ok(locations)
}

fn local_time(text: &str) -> Option<SystemTime> {
    text.parse::<DateTime>().ok()?.to_zoned_datetime(TimeZone::system()).ok()?.timestamp().try_into().ok()
}

pub fn states(sessions: &[(&Location, bool)]) -> Vec<State> {
    let running = if sessions.is_empty() { Vec::new() } else { running() };
    let state = |&(location, mid_turn): &(&Location, bool)| match running.contains(&location.path) {
        true if is_last(location).unwrap_or(false) => [State::Idle, State::Busy][usize::from(mid_turn)],
        _ => State::Ended,
    };
    sessions.iter().map(state).collect()
}

fn is_last(location: &Location) -> io::Result<bool> {
    let mut file = File::open(&location.path)?;
    let length = file.metadata()?.len();
    let newest = Chats::new(&mut file, &location.path, length).previous()?;
    Ok(newest.is_some_and(|chat| chat.id == location.id && chat.ended.is_none()))
}

/// The files that running Aiders log to.
fn running() -> Vec<PathBuf> {
    platform::processes_of(NAME).iter().filter_map(|process| history_file(process)?.canonicalize().ok()).collect()
}

pub fn history_file(process: &Process) -> Option<PathBuf> {
    // An editor with `aider.md` open is no Aider.
    let program = Path::new(process.arguments.first()?).file_stem()?.to_str()?.to_ascii_lowercase();
    let cwd = process.cwd.as_deref().filter(|_| program == NAME || program.starts_with("python"))?;
    let mut words = process.arguments.iter().skip_while(|word| !word.starts_with(FILE_FLAG));
    let named =
        words.next().and_then(|flag| flag[FILE_FLAG.len()..].strip_prefix('=').or(words.next().map(String::as_str)));
    Some(named.map_or_else(|| files::repository_root(cwd).join(format!("{FILE_STEM}.md")), |named| cwd.join(named)))
}
