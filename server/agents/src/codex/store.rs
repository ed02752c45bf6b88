//! Codex's home folder: its rollouts, thread names, writer locks and settings.

use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};

use keepsake_core::Problem;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::NAME;
use super::records::{self, Meta};
use crate::{Environment, Location, Scope, files, jsonl, platform};

/// A compressed rollout is unpacked in memory, up to this size.
pub const UNPACKED_LIMIT: u64 = 512 << 20;
/// A first record holds the model's instructions, and is about 20 KB.
const META_LIMIT: u64 = 4 << 20;
/// The first turn starts within this many lines.
const OPENING_LINES: usize = 32;
const ACTIVE: &str = "sessions";
const ARCHIVED: &str = "archived_sessions";

#[derive(Clone)]
pub struct Store {
    pub home: PathBuf,
}

/// A file called `rollout-<time>-<thread>.jsonl`. After a revert, `_<rollout>` follows the thread's id.
#[derive(Clone)]
pub struct Rollout {
    pub path: PathBuf,
    pub thread: String,
    revert: Option<String>,
}

impl Rollout {
    pub fn named(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?.strip_prefix("rollout-")?;
        let ids = name.trim_end_matches(".zst").strip_suffix(".jsonl")?.get("2027-01-02T17-29-10-".len()..)?;
        let (thread, revert) = ids.split_once('_').map_or((ids, None), |(thread, revert)| (thread, Some(revert)));
        is_id(thread).then(|| Self { path: path.to_owned(), thread: thread.to_owned(), revert: revert.map(Into::into) })
    }

    /// Codex creates a revert's file a moment before it writes the first record. Until then the older file stands.
    pub fn is_starting(&self) -> bool {
        let is_young = || self.path.metadata().ok()?.modified().ok()?.elapsed().ok().map(|age| age.as_secs() < 10);
        self.revert.is_some() && is_young() == Some(true) && listing(&self.path).is_none()
    }

    /// A revert's id grows with time, which the local time in the name may not. Codex prefers an unpacked copy.
    pub fn recency(&self) -> impl Ord + use<> {
        (self.revert.clone(), !is_compressed(&self.path))
    }
}

pub fn is_id(id: &str) -> bool {
    !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

pub fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "zst")
}

impl Store {
    pub fn of(environment: &Environment) -> Self {
        Self { home: environment.folder("CODEX_HOME", ".codex") }
    }

    /// The store that a file lies in, which need not be the user's.
    pub fn around(path: &Path) -> Option<Self> {
        let folder = path.ancestors().take(5).find(|folder| folder.ends_with(ACTIVE) || folder.ends_with(ARCHIVED))?;
        Some(Self { home: folder.parent()?.to_owned() })
    }

    pub fn sessions(&self) -> PathBuf {
        self.home.join(ACTIVE)
    }

    pub fn rollouts(&self, with_archived: bool) -> Vec<Rollout> {
        let mut rollouts = Vec::new();
        collect(&self.sessions(), 3, &mut rollouts);
        if with_archived {
            collect(&self.home.join(ARCHIVED), 3, &mut rollouts);
        }
        rollouts
    }

    /// A thread's files, oldest first.
    pub fn files_of(&self, thread: &str) -> Vec<PathBuf> {
        let mut rollouts = self.rollouts(true);
        rollouts.retain(|rollout| rollout.thread == thread);
        rollouts.sort_by_cached_key(Rollout::recency);
        rollouts.into_iter().map(|rollout| rollout.path).collect()
    }

    /// The file that a [`records::Base`] names. One that was copied out of its store may lie `beside` its heir.
    pub fn base(&self, id: &str, beside: &Path) -> Option<PathBuf> {
        let named = |rollouts: Vec<Rollout>| {
            let named = rollouts.into_iter().filter(|it| it.revert.as_ref().unwrap_or(&it.thread) == id);
            named.max_by_key(Rollout::recency).map(|rollout| rollout.path)
        };
        let mut neighbours = Vec::new();
        collect(beside.parent()?, 0, &mut neighbours);
        named(neighbours).or_else(|| named(self.rollouts(true)))
    }

    /// The newest file of each thread. An archived thread is found only by its id.
    pub fn find(&self, scope: Scope<'_>) -> Vec<Location> {
        let mut rollouts = self.rollouts(matches!(scope, Scope::IdPrefix(_)));
        rollouts.retain(|rollout| !rollout.is_starting());
        rollouts.sort_by_cached_key(|rollout| std::cmp::Reverse((rollout.thread.clone(), rollout.recency())));
        rollouts.dedup_by(|a, b| a.thread == b.thread);
        rollouts.retain(|rollout| scope.holds(&rollout.thread, || listing(&rollout.path)?.cwd));
        let locate = |rollout: Rollout| {
            let parent = listing(&rollout.path).and_then(|listing| listing.parent);
            Some(Location { parent, ..Location::of_file(NAME, rollout.thread, rollout.path).ok()? })
        };
        rollouts.into_iter().filter_map(locate).collect()
    }

    /// Whether a process holds the thread's writer lock.
    pub fn is_loaded(&self, thread: &str) -> bool {
        platform::is_locked(&self.home.join(format!("thread-writer-locks/{thread}.lock")))
    }

    /// A value from `config.toml`. Older versions let the file choose a profile of its own, which comes first.
    fn setting(&self, name: &str) -> Option<toml_edit::Item> {
        let settings: toml_edit::DocumentMut = fs::read_to_string(self.home.join("config.toml")).ok()?.parse().ok()?;
        let of_profile = || settings.get("profiles")?.get(settings.get("profile")?.as_str()?)?.get(name);
        of_profile().or(settings.get(name)).cloned()
    }

    pub fn number_setting(&self, name: &str) -> Option<u64> {
        self.setting(name)?.as_integer()?.try_into().ok()
    }

    /// The provider that a new thread would use.
    pub fn model_provider(&self) -> String {
        self.setting("model_provider").as_ref().and_then(toml_edit::Item::as_str).unwrap_or("openai").to_owned()
    }
}

fn collect(folder: &Path, depth: u32, rollouts: &mut Vec<Rollout>) {
    for entry in files::entries(folder) {
        let path = entry.path();
        match Rollout::named(&path) {
            Some(rollout) => rollouts.push(rollout),
            None if depth > 0 => collect(&path, depth - 1, rollouts),
            None => {}
        }
    }
}

#[derive(Clone)]
struct Listing {
    cwd: Option<PathBuf>,
    parent: Option<String>,
}

/// A file's first record never changes, so a process reads it once, however often it lists the store.
fn listing(path: &Path) -> Option<Listing> {
    static KNOWN: LazyLock<Mutex<FxHashMap<PathBuf, Listing>>> = LazyLock::new(Mutex::default);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if !known.contains_key(path) {
        let meta = short_meta(path).or_else(|| Some(opening(path, stream(path).ok()?)?.meta))?;
        let (parent, cwd) = (meta.parent(), meta.cwd.map(|cwd| cwd.canonicalize().unwrap_or(cwd)));
        known.insert(path.to_owned(), Listing { cwd, parent });
    }
    known.get(path).cloned()
}

/// The fields before the long instructions, from one small read.
fn short_meta(path: &Path) -> Option<Meta> {
    let mut head = Vec::with_capacity(2048);
    stream(path).ok()?.take(2048).read_to_end(&mut head).ok()?;
    head.truncate(memchr::memmem::find(&head, br#","base_instructions":"#)?);
    head.extend(b"}}");
    records::inspect(&head, |record| record.payload::<Meta>()).filter(|it| it.cwd.is_some() && !it.source.is_null())
}

/// What a rollout says of its thread.
pub struct Opening {
    pub meta: Meta,
    pub payload: Value,
    pub damage: Option<Problem>,
}

/// The `session_meta` that a rollout starts with. If that is lost, the file's name and its first turn stand in.
pub fn opening(path: &Path, source: impl Read) -> Option<Opening> {
    let (named, mut found, mut lines) = (Rollout::named(path).map(|rollout| rollout.thread), None, 0);
    let read = jsonl::read_lines(source.take(META_LIMIT), 0, |_, line| {
        let line = jsonl::clean(line);
        jsonl::parse_line(&line, 0, |record: records::Record<'_>, _| {
            found = found.take().or_else(|| match (&*record.kind, &named) {
                ("session_meta", _) => {
                    // A later one can be a parent's, replayed.
                    let is_own = |meta: &Meta| lines == 0 || named.as_ref().is_none_or(|id| *id == meta.id);
                    let meta = record.payload().filter(|meta: &Meta| is_id(&meta.id) && is_own(meta))?;
                    Some(Opening { meta, payload: record.payload()?, damage: None })
                }
                ("turn_context", Some(id)) => stand_in(id, &record),
                _ => None,
            });
        });
        lines += usize::from(!line.trim().is_empty());
        if found.is_none() && lines < OPENING_LINES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    read.ok().and(found)
}

fn stand_in(id: &str, turn: &records::Record<'_>) -> Option<Opening> {
    let cwd = turn.payload::<records::TurnContext>()?.cwd;
    let payload = json!({"id": id, "cwd": cwd, "history_mode": turn.ordinal.map(|_| "paginated")});
    let message = "The rollout's first record is lost. If the thread was forked or reverted, so is its start";
    let damage = Some(Problem::damage(None, message));
    Some(Opening { meta: serde_json::from_value(payload.clone()).ok()?, payload, damage })
}

pub fn no_meta() -> String {
    let versions = super::VERIFIED.join(", ");
    format!("it does not start with a whole session_meta record, as the rollouts of Codex {versions} do")
}

/// Whether any line is one that only a rollout has.
pub fn has_rollout_records(head: &[u8]) -> bool {
    jsonl::clean(head).lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()).any(|record| {
        let kinds = ["session_meta", "response_item", "event_msg", "turn_context"];
        record["payload"].is_object() && kinds.iter().any(|kind| record["type"] == *kind)
    })
}

/// Whether it is a rollout that was saved as one JSON array.
pub fn is_array_of_records(head: &[u8]) -> bool {
    let head = jsonl::clean(head);
    head.trim_start().starts_with('[') && ["\"session_meta\"", "\"payload\""].iter().all(|key| head.contains(key))
}

pub fn stream(path: &Path) -> io::Result<Box<dyn Read>> {
    let file = File::open(path)?;
    Ok(if is_compressed(path) { Box::new(zstd::Decoder::new(file)?) } else { Box::new(file) })
}

pub trait Seekable: Read + Seek {}

impl<T: Read + Seek> Seekable for T {}

/// A rollout's plain bytes, as far as they can be unpacked.
pub fn open(path: &Path, limit: u64) -> io::Result<(Box<dyn Seekable>, Option<Problem>)> {
    if !is_compressed(path) {
        return Ok((Box::new(File::open(path)?), None));
    }
    let mut bytes = Vec::new();
    let damage = match stream(path)?.take(limit + 1).read_to_end(&mut bytes) {
        Err(cause) if bytes.is_empty() || cause.kind() == io::ErrorKind::OutOfMemory => return Err(cause),
        read => read.err().map(|cause| {
            Problem::damage(None, format!("Nothing after byte {} of the rollout can be unpacked: {cause}", bytes.len()))
        }),
    };
    if bytes.len() as u64 > limit {
        let megabytes = limit >> 20;
        return Err(io::Error::other(format!(
            "it unpacks to over the limit of {megabytes} MiB; resuming it in Codex unpacks it"
        )));
    }
    Ok((Box::new(Cursor::new(bytes)), damage))
}
