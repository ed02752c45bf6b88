//! What a window takes over from those before it. They never change, so each is read once and on demand.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use keepsake_core::secrets::{self, Secret};
use keepsake_core::{Item, Kind, Marks, Session};
use rustc_hash::FxHashSet;

use crate::compact::request_limit;
use crate::config::Settings;
use crate::{Engine, Environment, Result, Snapshot};

/// How many of the agent's earlier windows are looked through for what we never archived.
pub(crate) const EARLIER_WINDOWS: usize = 20;
/// A rule can pin more than any window holds, so its lost pins get one part in this many of the context.
const PINS_DIVISOR: u64 = 4;

pub(crate) struct Inherited {
    environment: Environment,
    /// How many compactions before the live window this one is.
    pub back: usize,
    secrets: OnceLock<Vec<Secret>>,
    pins: Mutex<Option<RulePins>>,
}

/// With what they were found by.
struct RulePins {
    settings: Arc<Settings>,
    marks: Marks,
    newest_first: Vec<Item>,
}

impl Inherited {
    pub fn new(environment: &Environment, back: usize) -> Self {
        Self { environment: environment.clone(), back, secrets: OnceLock::new(), pins: Mutex::new(None) }
    }

    /// For a caller that looks through the earlier windows by itself.
    pub fn skip_secrets(&self) {
        _ = self.secrets.set(Vec::new());
    }
}

impl Snapshot {
    /// Whether the agent's own compaction opened this window.
    pub(crate) fn follows_agents_compaction(&self) -> bool {
        self.session.has_earlier && self.session.digest().is_none()
    }

    /// The agent's summary can repeat a value without what gave it away, and so can its summary of that summary.
    pub(crate) fn inherited_secrets(&self) -> &[Secret] {
        let Inherited { environment, back, secrets, .. } = &*self.inherited;
        if !self.session.has_earlier {
            return &[];
        }
        secrets.get_or_init(|| {
            let (mut reader, mut found, mut seen) =
                (self.agent.open(environment, &self.location), Vec::new(), FxHashSet::default());
            let mut handed_down = odd_words(&self.session);
            for back in (back + 1..).take(EARLIER_WINDOWS) {
                let Ok(Some(window)) = reader.earlier(back) else { break };
                found.extend(window.items.iter().flat_map(secrets::in_item).filter(|it| seen.insert(it.value.clone())));
                handed_down = match (handed_down, odd_words(&window)) {
                    (Some(later), Some(earlier)) => Some(&later & &earlier),
                    (later, earlier) => later.or(earlier),
                };
                // An older secret would have had to pass through every summary since.
                if !window.has_earlier || handed_down.as_ref().is_some_and(FxHashSet::is_empty) {
                    break;
                }
            }
            found
        })
    }
}

/// The words of a window's summary that could be a secret or part of one. `None` if the summary is encrypted.
fn odd_words(window: &Session) -> Option<FxHashSet<String>> {
    let summaries = || window.items.iter().filter(|item| item.kind == Kind::Summary);
    let is_gap = |letter: char| !letter.is_alphanumeric() && !"!@$%^&+-_".contains(letter);
    let words = summaries().flat_map(|summary| summary.text.split(is_gap)).filter(|word| secrets::is_specific(word));
    summaries().all(|summary| summary.native.record.is_none()).then(|| words.map(str::to_owned).collect())
}

impl Engine {
    /// What a rule pinned and the agent's own compactions have lost since our last one, oldest first.
    pub(crate) fn lost_rule_pins(&self, snapshot: &Snapshot) -> Result<Vec<Item>> {
        if !snapshot.settings.can_pin() || !snapshot.follows_agents_compaction() {
            return Ok(Vec::new());
        }
        let mut known = snapshot.inherited.pins.lock().unwrap_or_else(PoisonError::into_inner);
        known.take_if(|pins| !Arc::ptr_eq(&pins.settings, &snapshot.settings) || pins.marks != snapshot.marks);
        let pins = match &mut *known {
            Some(pins) => pins,
            empty => empty.insert(self.read_rule_pins(snapshot)?),
        };
        let is_back = |pin: &Item| snapshot.session.items.iter().any(|item| !item.abridged && is_same(item, pin));
        Ok(pins.newest_first.iter().rev().filter(|pin| !is_back(pin)).cloned().collect())
    }

    fn read_rule_pins(&self, snapshot: &Snapshot) -> Result<RulePins> {
        let (settings, marks) = (snapshot.settings.clone(), snapshot.marks.clone());
        let is_pinned_by_rule = |item: &&Item| {
            let treatment = settings.treat(item, marks.get(&item.id));
            treatment.is_pinned() && !treatment.is_marked && !item.abridged && item.kind != Kind::Summary
        };
        let (mut room, mut newest_first) = (request_limit(snapshot).unwrap_or(u64::MAX) / PINS_DIVISOR, Vec::new());
        for window in self.earlier_windows(snapshot) {
            let window = window?;
            let redactor = std::cell::LazyCell::new(|| window.redactor(&[]));
            let allowed = window.allowed_items().rev().filter(is_pinned_by_rule);
            for mut pin in allowed.cloned() {
                redactor.item(&mut pin);
                let left = room.checked_sub(snapshot.measure.estimator.item(&pin));
                if let Some(left) = left.filter(|_| !newest_first.iter().any(|newer| is_same(newer, &pin))) {
                    room = left;
                    newest_first.push(pin);
                }
            }
            if !window.follows_agents_compaction() {
                break;
            }
        }
        Ok(RulePins { settings, marks, newest_first })
    }
}

/// Of a call that was made again, the newer result is the one that counts.
fn is_same(one: &Item, other: &Item) -> bool {
    let calls = one.call.as_ref().zip(other.call.as_ref());
    one.id == other.id || calls.is_some_and(|(one, other)| one.name == other.name && one.input == other.input)
}
