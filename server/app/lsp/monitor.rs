//! The thread that follows sessions and sends their gauges. It does nothing slow, so that a gauge follows at once.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use keepsake_core::State;
use keepsake_engine::Error;
use keepsake_engine::sessions::is_recent;
use keepsake_engine::watch::{Due, Watcher};
use serde_json::{Value, json};
use tower_lsp_server::gen_lsp_types::MessageType;

use super::address::View;
use super::editor::{CompactionChanged, OccupancyChanged, SessionGone};
use super::followed::{Followed, Seen};
use super::gauge::{Gauge, compaction_event};
use super::lock;
use super::server::Server;

struct Monitor {
    server: Arc<Server>,
    watcher: Watcher,
    /// What the client was last told of each session.
    told: HashMap<String, (Arc<Seen>, Value)>,
    /// The same fault is met again each second, and is told once.
    reported: HashSet<String>,
}

pub fn run(server: Arc<Server>, watcher: Watcher) {
    let mut monitor = Monitor { server, watcher, told: HashMap::new(), reported: HashSet::new() };
    loop {
        let due = monitor.watcher.wait();
        let _ = catch_unwind(AssertUnwindSafe(|| monitor.step(due)));
    }
}

impl Monitor {
    fn step(&mut self, due: Due) {
        let primary = self.server.primary().map(|primary| primary.key.clone());
        for followed in self.server.followed() {
            let is_on_show = Some(&followed.key) == primary.as_ref()
                || self.server.documents.iter().any(|document| document.uri.0.contains(&followed.key));
            // A session at rest, that nobody looks at, can wait for the next search unless it grows.
            let is_thorough = due == Due::Search || is_on_show || followed.seen().state == State::Busy;
            match followed.update(is_thorough) {
                Ok(_) => {}
                Err(_) if !followed.seen().location.path.exists() => self.forget(&followed),
                Err(error) => self.report(&error),
            }
        }
        if due == Due::Search {
            self.search();
        }
        let primary = self.server.primary().map(|primary| primary.key.clone());
        for followed in self.server.followed() {
            self.tell(followed.seen(), Some(&followed.key) == primary.as_ref());
        }
    }

    fn search(&mut self) {
        let (server, found) = (self.server.clone(), self.server.find());
        let mut active = HashSet::new();
        for location in found.locations.iter().filter(|location| location.parent.is_none() && is_recent(location)) {
            match server.follow(&server.engine, location) {
                Ok(followed) => drop(active.insert(followed.key.clone())),
                Err(error) => self.report(&error),
            }
        }
        found.errors.iter().for_each(|error| self.report(error));
        for followed in server.followed().iter().filter(|_| found.errors.is_empty()) {
            if !active.contains(&followed.key) && !server.is_held(followed) {
                self.forget(followed);
            }
        }
        let files = server.followed().into_iter().map(|followed| followed.seen().location.path.clone());
        self.watcher.follow(&server.engine, &lock(&server.folders).clone(), files);
    }

    fn forget(&mut self, followed: &Followed) {
        self.server.sessions.remove(&followed.key);
        if self.told.remove(&followed.key).is_some() {
            self.server.editor.notify::<SessionGone>(json!({ "session": followed.key }));
            self.server.repaint();
        }
    }

    fn report(&mut self, error: &Error) {
        if self.reported.insert(error.message.clone()) {
            self.server.editor.message(MessageType::Warning, &error.to_string());
        }
    }

    fn tell(&mut self, seen: Arc<Seen>, is_primary: bool) {
        let (server, told) = (&self.server, self.told.get(&seen.key));
        if told.is_some_and(|(old, event)| Arc::ptr_eq(old, &seen) && event["primary"] == is_primary) {
            return;
        }
        let event = json!({
            "session": seen.key, "agent": seen.agent.name(), "uri": server.uri(&seen, View::Live), "state": seen.state,
            "occupancy": seen.occupancy, "gauge": Gauge::of(&seen), "primary": is_primary,
        });
        if told.is_none_or(|(_, old)| *old != event) {
            server.editor.notify::<OccupancyChanged>(event.clone());
        }
        if let Some(compaction) = &seen.last_compaction
            && told.map_or(compaction.phase.is_unfinished(), |(old, _)| old.last_compaction != seen.last_compaction)
        {
            server.editor.notify::<CompactionChanged>(compaction_event(server, &seen, compaction));
        }
        if told.is_none_or(|(old, _)| old.state == State::Ended) {
            super::commands::setup::offer(server, &seen);
        }
        server.repaint();
        super::commands::consider(server, &seen);
        self.told.insert(seen.key.clone(), (seen, event));
    }
}
