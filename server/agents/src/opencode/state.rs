//! What a session carries for its successor, and whether a process is working on it.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use keepsake_core::{Session, State};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::config::Limits;
use super::record::Model;
use crate::Location;
use crate::platform::Process;

/// The contents of [`Session::native`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SessionState {
    /// opencode's mode, such as `build` or `plan`.
    pub agent: Option<String>,
    pub model: Option<Model>,
    pub permission: Value,
    /// The session's date and slug, after which opencode names its plan file.
    pub plan_name: Option<(i64, String)>,
    pub newest: Option<Newest>,
    pub turn: Turn,
    pub limits: Limits,
}

/// The last message of the session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Newest {
    pub id: String,
    pub created: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Turn {
    #[default]
    Over,
    /// A model call or its tools have not ended.
    Responding,
    /// A prompt or a tool's result waits for the next model call.
    BetweenSteps,
    /// An undo is pending.
    Undone,
}

impl SessionState {
    pub fn of(session: &Session) -> Self {
        Self::deserialize(&session.native).unwrap_or_default()
    }

    pub fn to_value(&self) -> Value {
        serde_json::to_value(self).expect("the state has string keys")
    }
}

/// Whether the process was running at the last write. A turn that an earlier process left open never ends.
pub fn ran_at(process: &Process, time: SystemTime) -> bool {
    // A process's start is known to the second only.
    process.started <= time.duration_since(UNIX_EPOCH).map_or(0, |age| age.as_secs()) + 1
}

/// opencode leaves no pid or lock, so a session is taken to be open in a process that names it, or that could have
/// made its last write: one in its folder, or a server.
pub fn of_process(processes: &[Process], location: &Location, directory: &Path, mid_turn: bool) -> State {
    let mut state = State::Ended;
    for process in processes {
        let has = |word: &str| process.arguments.iter().any(|argument| argument == word);
        let is_here = process.cwd.as_ref().is_some_and(|cwd| {
            cwd == directory || process.arguments.iter().any(|argument| cwd.join(argument) == directory)
        });
        let wrote = ran_at(process, location.modified) && (is_here || has("serve") || has("web") || has(&location.id));
        if wrote && mid_turn {
            return State::Busy;
        }
        if wrote || has(&location.id) {
            state = State::Idle;
        }
    }
    state
}
