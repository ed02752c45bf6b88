//! Which sessions have a process, from the file that each process keeps under `sessions`.

use keepsake_core::State;
use serde::Deserialize;

use super::store;
use crate::{Environment, Location, files, platform};

/// Start times are rounded, and derived from the time of boot.
const CLOCK_SLACK_SECONDS: u64 = 5;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Registration {
    pid: u32,
    session_id: String,
    started_at: Option<u64>,
    status: Option<String>,
}

impl Registration {
    /// A killed process leaves its file, and its pid can go to a process that started later.
    fn is_running(&self) -> bool {
        let registered = self.started_at.map_or(u64::MAX, |milliseconds| milliseconds / 1000 + CLOCK_SLACK_SECONDS);
        platform::process_start(self.pid).is_some_and(|started| started <= registered)
    }
}

fn registrations(environment: &Environment) -> Vec<Registration> {
    let files = files::entries(&store::config_folder(environment).join("sessions")).map(|entry| entry.path());
    // The `.key` files beside them are private.
    let files = files.filter(|path| path.extension().is_some_and(|ending| ending == "json"));
    files.filter_map(|path| serde_json::from_slice(&std::fs::read(path).ok()?).ok()).collect()
}

/// When the newest process that has the session open started.
pub fn process_start(environment: &Environment, session: &str) -> Option<u64> {
    let own = registrations(environment).into_iter().filter(|process| process.session_id == session);
    own.filter(Registration::is_running).filter_map(|process| platform::process_start(process.pid)).max()
}

pub fn states(environment: &Environment, sessions: &[(&Location, bool)]) -> Vec<State> {
    let all = registrations(environment);
    let state = |(location, mid_turn): &(&Location, bool)| {
        let lead = location.parent.as_ref().unwrap_or(&location.id);
        let process = all.iter().find(|process| process.session_id == *lead && process.is_running());
        match (process.map(|process| process.status.as_deref()), location.parent.is_some(), mid_turn) {
            (None, ..) | (_, true, false) => State::Ended,
            (Some(Some("idle")), false, _) | (Some(None), false, false) => State::Idle,
            // "waiting" is a question in the middle of a turn.
            _ => State::Busy,
        }
    };
    sessions.iter().map(state).collect()
}

/// The session that a process is in now.
pub fn session_of(environment: &Environment, pid: u32) -> Option<String> {
    let file = store::config_folder(environment).join(format!("sessions/{pid}.json"));
    let process: Registration = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
    process.is_running().then_some(process.session_id)
}
