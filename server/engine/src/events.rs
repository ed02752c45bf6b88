//! Our events, for programs that are not editors.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use keepsake_core::{Occupancy, State};
use serde::Serialize;

use crate::history::Compaction;
use crate::sessions::{Found, is_recent};
use crate::watch::{Due, Watcher};
use crate::{Engine, Location, Tracked};

/// Rises when a field goes or changes its meaning. New fields and events may come without it.
pub const SCHEMA_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "camelCase")]
pub enum Event {
    Occupancy { session: String, agent: &'static str, state: State, occupancy: Occupancy },
    Compaction { session: String, agent: &'static str, compaction: Box<Compaction> },
    Warning { message: String },
}

struct Followed {
    tracked: Tracked,
    gauge: Option<(State, Occupancy)>,
    compaction: Option<Compaction>,
}

impl Followed {
    /// What changed since the last call. A compaction that had ended before the first is no news.
    fn news(&mut self, engine: &Engine, has_changed: bool) -> Vec<Event> {
        let snapshot = self.tracked.snapshot();
        let (session, agent, mut events) = (&snapshot.location.id, snapshot.agent.name(), Vec::new());
        let (state, occupancy) = (snapshot.state, snapshot.occupancy);
        let told = self.gauge.replace((state, occupancy));
        if told != self.gauge {
            events.push(Event::Occupancy { session: session.clone(), agent, state, occupancy });
        }
        let is_open = |it: &Compaction| it.phase.is_unfinished();
        if has_changed || told.is_none() || self.compaction.as_ref().is_some_and(is_open) {
            let last = engine.last_compaction(&snapshot).map(Compaction::brief);
            let before = std::mem::replace(&mut self.compaction, last.clone());
            let news = last.filter(|last| if told.is_none() { is_open(last) } else { Some(last) != before.as_ref() });
            events.extend(news.map(|it| Event::Compaction { session: session.clone(), agent, compaction: it.into() }));
        }
        events
    }
}

impl Engine {
    /// Follows one session, or else this folder's recently active ones, until `tell` breaks.
    pub fn follow(&self, only: Option<&Location>, mut tell: impl FnMut(&Event) -> ControlFlow<()>) {
        let (mut watcher, mut followed, mut warned) = (Watcher::default(), BTreeMap::new(), BTreeSet::new());
        loop {
            let (mut events, mut errors) = (Vec::new(), Vec::new());
            if watcher.wait() == Due::Search {
                let mut found = Found { locations: Vec::from_iter(only.cloned()), errors: Vec::new() };
                if only.is_none() {
                    found = self.find_here();
                    found.locations.retain(|location| location.parent.is_none() && is_recent(location));
                }
                let mut known = std::mem::take(&mut followed);
                for location in &found.locations {
                    let key = (location.agent, location.id.clone());
                    let start =
                        || self.track(location).map(|tracked| Followed { tracked, gauge: None, compaction: None });
                    match known.remove(&key).map_or_else(start, Ok) {
                        Ok(session) => drop(followed.insert(key, session)),
                        Err(error) => errors.push(error),
                    }
                }
                errors.extend(found.errors);
                let files = found.locations.into_iter().map(|location| location.path);
                watcher.follow(self, std::slice::from_ref(&self.environment.cwd), files);
            }
            for session in followed.values_mut() {
                match session.tracked.refresh() {
                    Ok(has_changed) => events.extend(session.news(self, has_changed)),
                    Err(error) => errors.push(error),
                }
            }
            // The same fault is met at every step, and is told once.
            let messages = errors.iter().map(ToString::to_string).filter(|message| warned.insert(message.clone()));
            events.extend(messages.map(|message| Event::Warning { message }));
            if events.iter().try_for_each(&mut tell).is_break() {
                return;
            }
        }
    }
}
