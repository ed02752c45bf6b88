//! What keepsake needs from a coding agent.

use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use keepsake_core::secrets::Redactor;
use keepsake_core::{Capabilities, Item, NativeCompaction, Session, State};

use crate::setup::{Kit, Setup, ToolCall, Wrapping};
use crate::{Context, Environment, LiveRoute, Result, files};

pub trait Agent: Sync {
    /// The name in commands and JSON.
    fn name(&self) -> &'static str;

    /// The name for people.
    fn label(&self) -> &'static str;

    /// The agent's own program, if it has one.
    fn program(&self) -> Option<Program>;

    /// The folders whose changes can mean a new or grown session in `folder`. They need not exist yet.
    fn stores(&self, environment: &Environment, folder: &Path) -> Vec<PathBuf>;

    /// Lists sessions and their sub-agents, from bounded reads. A missing store is an empty list.
    fn find(&self, environment: &Environment, scope: Scope<'_>) -> Result<Vec<Location>>;

    /// The session in a file that may lie anywhere, if the file is this agent's. `head` is its first 64 KiB.
    fn recognize(&self, environment: &Environment, path: &Path, head: &[u8]) -> Result<Option<Location>>;

    fn open(&self, environment: &Environment, location: &Location) -> Box<dyn Reader>;

    /// The state of each session, given its [`Session::mid_turn`]. One call serves a whole listing.
    fn states(&self, environment: &Environment, sessions: &[(&Location, bool)]) -> Vec<State>;

    /// What a record of the agent's output stream says about a compaction, if anything.
    fn stream_event(&self, _record: &serde_json::Value) -> Option<crate::StreamEvent> {
        None
    }

    /// The occupancy at which the agent compacts by itself.
    fn compacts_at(&self, _environment: &Environment, _session: &Session, _window: u64) -> Option<u64> {
        None
    }

    /// What a new session can hold.
    fn capabilities(&self) -> Capabilities {
        Capabilities::ALL
    }

    /// Puts a history into the agent's format, as a new session. It changes nothing on disk.
    fn draft(&self, environment: &Environment, successor: &Successor<'_>) -> Result<Draft>;

    /// The items that the agent would send from a draft, for the verifier.
    fn read_draft(&self, draft: &Draft) -> Result<Vec<Item>>;

    /// Makes a verified draft a session of the agent's, with the working state that belongs to it. All or nothing.
    fn publish(&self, _environment: &Environment, _successor: &Successor<'_>, draft: &Draft) -> Result<Location> {
        draft.write(self.name())
    }

    /// The words of the command that resumes a draft, when run in the session's folder.
    fn resume_command(&self, successor: &Successor<'_>, draft: &Draft) -> Option<Vec<String>>;

    /// How to replace the history of a running session from outside, if the agent allows that.
    fn live_route(&self) -> Option<&'static dyn LiveRoute> {
        None
    }

    /// How our plugin replaces the history of a running session from inside, if the agent allows that.
    fn plugin_route(&self) -> Option<&'static dyn crate::plugin::PluginRoute> {
        None
    }

    /// How to read what the agent gives `keepsake hook`, if it has hooks.
    fn hooks(&self) -> Option<&'static dyn crate::hooks::Hooks> {
        None
    }

    /// How to install keepsake into the agent, if it takes extensions.
    fn setup(&self) -> Option<&'static dyn Setup> {
        None
    }

    /// What connects one run of the agent to keepsake.
    fn wrapping(&self, _kit: &Kit<'_>) -> Result<Wrapping> {
        Ok(Wrapping::default())
    }

    /// The session that makes an MCP call, if the call is this agent's.
    fn caller(&self, _environment: &Environment, _call: &ToolCall<'_>) -> Option<String> {
        None
    }

    /// How to put a question to a model through the agent's program, if it allows that.
    fn summarizer(&self) -> Option<&'static dyn crate::summarizer::Summarizer> {
        None
    }

    /// The agent's files that can hold a copy of this session's text.
    fn copies(&self, _environment: &Environment, location: &Location) -> Vec<PathBuf> {
        vec![location.path.clone()]
    }
}

/// Follows one session.
pub trait Reader: Send {
    /// The live window, or `None` if nothing changed since the last call. It is polled, so an unchanged store
    /// costs about one `stat`, and a grown one only what was appended.
    fn refresh(&mut self) -> Result<Option<Session>>;

    /// The window as it stood before the agent's `back`th newest finished compaction, counting from 1.
    fn earlier(&mut self, _back: usize) -> Result<Option<Session>> {
        Ok(None)
    }

    /// Every compaction in the agent's store for this session, oldest first. This may scan the whole store.
    fn compactions(&mut self) -> Result<Vec<NativeCompaction>> {
        Ok(Vec::new())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Program {
    pub binary: &'static str,
    /// The versions that the test suites run, oldest first.
    pub verified: &'static [&'static str],
}

/// Which sessions to list, by the folder that they were started in. Paths are canonical.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    Machine,
    Folder(&'a Path),
    /// The folder and those beneath it.
    Tree(&'a Path),
    /// Sessions whose id starts with this.
    IdPrefix(&'a str),
}

impl Scope<'_> {
    /// `cwd` is asked for only when the scope depends on it, since it can cost a read.
    pub fn holds(&self, id: &str, cwd: impl FnOnce() -> Option<PathBuf>) -> bool {
        match self {
            Self::Machine => true,
            Self::Folder(folder) => cwd().is_some_and(|cwd| cwd == *folder),
            Self::Tree(folder) => cwd().is_some_and(|cwd| cwd.starts_with(folder)),
            Self::IdPrefix(prefix) => id.starts_with(prefix),
        }
    }
}

/// Where a session is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub agent: &'static str,
    /// Unique for its agent, and made of letters, digits, `-`, `_` and `.`.
    pub id: String,
    pub path: PathBuf,
    /// The id of the session that started this one as a sub-agent.
    pub parent: Option<String>,
    pub modified: SystemTime,
    /// About how many bytes it takes. With `modified`, this changes whenever the session does.
    pub size: u64,
}

impl Location {
    pub fn of_file(agent: &'static str, id: String, path: PathBuf) -> Result<Self> {
        let metadata = path.metadata().context(|| format!("Cannot read {}", path.display()))?;
        Ok(Self::with_metadata(agent, id, path, &metadata))
    }

    pub fn with_metadata(agent: &'static str, id: String, path: PathBuf, metadata: &Metadata) -> Self {
        let modified = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
        Self { agent, id, path, parent: None, modified, size: metadata.len() }
    }
}

/// A history that is to become a new session.
#[derive(Clone, Copy, Debug)]
pub struct Successor<'a> {
    /// The session of the same agent that it continues. A chat that starts from a pack has none.
    pub source: Option<(&'a Location, &'a Session)>,
    pub cwd: &'a Path,
    pub title: Option<&'a str>,
    /// The source's preamble, our digest (a [`keepsake_core::Kind::Summary`]), then the kept items. It holds no
    /// reasoning and no pending call. Neighbouring items from the model with one `exchange` are one response.
    pub history: &'a [Item],
    /// Our estimate of the first request, for agents that want a figure in place of the stale one.
    pub tokens: u64,
    /// For the source's working state that lies outside its history.
    pub redactor: &'a Redactor,
}

/// A session in its agent's format, not yet published.
#[derive(Clone, Debug)]
pub struct Draft {
    pub id: String,
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

impl Draft {
    pub(crate) fn write(&self, agent: &'static str) -> Result<Location> {
        files::write_new(&self.path, &self.bytes)?;
        Location::of_file(agent, self.id.clone(), self.path.clone())
    }
}
