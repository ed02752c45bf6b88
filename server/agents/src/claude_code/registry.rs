//! Which sessions have a process, from the file that each process keeps under `sessions`.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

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

fn registration(environment: &Environment, pid: u32) -> Option<Registration> {
    let file = store::config_folder(environment).join(format!("sessions/{pid}.json"));
    serde_json::from_slice(&std::fs::read(file).ok()?).ok()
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
    // A server asks about each session by itself, again and again. The process that had it last most likely still does.
    static LAST_PIDS: Mutex<BTreeMap<String, u32>> = Mutex::new(BTreeMap::new());
    let mut last_pids = LAST_PIDS.lock().unwrap_or_else(PoisonError::into_inner);
    let all = LazyCell::new(|| registrations(environment));
    let state = |(location, mid_turn): &(&Location, bool)| {
        let lead = location.parent.as_ref().unwrap_or(&location.id);
        let has_it = |process: &&Registration| process.session_id == *lead && process.is_running();
        let last = last_pids.remove(lead).and_then(|pid| registration(environment, pid));
        let process = last.iter().find(has_it).or_else(|| all.iter().find(has_it));
        last_pids.extend(process.map(|process| (lead.clone(), process.pid)));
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
    registration(environment, pid).filter(Registration::is_running).map(|process| process.session_id)
}
