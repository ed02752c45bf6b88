//! A session that the server follows, and what was worked out about each of its snapshots.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use keepsake_core::plan::Decision;
use keepsake_core::suggest::Suggestion;
use keepsake_core::{Item, ItemId, Kind, Treatment, text};
use keepsake_engine::compact::{Preview, Wish};
use keepsake_engine::diagnose::Diagnosis;
use keepsake_engine::history::{By, Compaction};
use keepsake_engine::{Engine, Error, Location, Result, Snapshot, Tracked};

use super::lock;
use super::render::preview::{Sides, sides};

pub struct Followed {
    /// The session's id, made unique if a copy of its file is followed too.
    pub key: String,
    /// When the user last asked for it. That keeps it for a while, whatever its age and folder.
    pub wanted: Mutex<Option<Instant>>,
    /// A compaction from this editor that failed before the store knew of it.
    pub failure: Mutex<Option<Compaction>>,
    /// The preview that is on show.
    pub previewed: Mutex<Option<Arc<Previewed>>>,
    tracked: Mutex<Tracked>,
    seen: Mutex<Arc<Seen>>,
    /// The newest snapshot whose plan and diagnoses are worked out.
    prepared: Mutex<Option<Arc<Seen>>>,
}

/// A snapshot, with the answers that many requests share.
pub struct Seen {
    pub key: String,
    /// The demo has an engine of its own.
    pub engine: Engine,
    pub snapshot: Arc<Snapshot>,
    pub last_compaction: Option<Compaction>,
    past: Arc<Past>,
    diagnoses: OnceLock<Vec<Diagnosis>>,
    suggestions: OnceLock<Vec<Suggestion>>,
    decisions: OnceLock<Vec<Decision>>,
}

/// What can cost a scan of the transcript. It outlives growth, and ends with a compaction or a change of marks.
#[derive(Default)]
struct Past {
    history: OnceLock<Result<Vec<Compaction>>>,
    lost: OnceLock<Vec<Item>>,
    windows: Mutex<HashMap<usize, Arc<Seen>>>,
    recalled: Mutex<HashMap<ItemId, Item>>,
}

pub struct Previewed {
    pub preview: Preview,
    pub sides: Sides,
    pub is_applied: AtomicBool,
    seen: Arc<Seen>,
}

impl Followed {
    pub fn new(key: String, engine: &Engine, location: &Location) -> Result<Self> {
        let tracked = engine.track(location)?;
        let seen = Mutex::new(Arc::new(Seen::new(&key, engine, tracked.snapshot())));
        let (wanted, failure, previewed, prepared) = Default::default();
        Ok(Self { key, wanted, failure, previewed, tracked: Mutex::new(tracked), seen, prepared })
    }

    pub fn seen(&self) -> Arc<Seen> {
        lock(&self.seen).clone()
    }

    /// Works out what a hover should not have to wait for.
    pub fn prepare(&self, seen: &Arc<Seen>) {
        let _ = (seen.decisions(), seen.diagnoses(), seen.suggested_tags(), seen.history());
        *lock(&self.prepared) = Some(seen.clone());
    }

    /// A prepared snapshot that has the same `items` as `seen`, and differs only in what was appended since.
    pub fn prepared_like(&self, seen: &Seen, items: &[ItemId]) -> Option<Arc<Seen>> {
        let prepared = lock(&self.prepared).clone().filter(|prepared| Arc::ptr_eq(&prepared.past, &seen.past))?;
        items.iter().all(|id| prepared.item(*id) == seen.item(*id)).then_some(prepared)
    }

    /// Reads what was appended. If `is_thorough`, also looks at the agent's process and the settings.
    pub fn update(&self, is_thorough: bool) -> Result<Arc<Seen>> {
        let (mut tracked, old) = (lock(&self.tracked), self.seen());
        // Another session, or the end of a process, is what moves an unfinished compaction on.
        let has_moved_on = || {
            old.last_compaction.as_ref().is_some_and(|last| last.phase.is_unfinished())
                && old.engine.last_compaction(&old) != old.last_compaction
        };
        if if is_thorough { tracked.refresh()? || has_moved_on() } else { tracked.poll()? } {
            let mut new = Seen::new(&self.key, &old.engine, tracked.snapshot());
            if new.last_compaction != old.last_compaction {
                *lock(&self.failure) = None;
            } else if new.marks == old.marks
                && new.cleared() == old.cleared()
                && Arc::ptr_eq(&new.settings, &old.settings)
            {
                new.past = old.past.clone();
            }
            *lock(&self.seen) = Arc::new(new);
        }
        Ok(self.seen())
    }

    /// Plans a compaction, and makes it the preview on show.
    pub fn preview(&self, wish: &Wish) -> Result<Arc<Previewed>> {
        let seen = self.seen();
        let preview = seen.engine.preview(&seen, wish)?;
        let (outcome, items) = (preview.outcome(), seen.all_shown());
        let (before, after) = (outcome.before.tokens, outcome.after.tokens);
        let [freed, before, after] = [before.saturating_sub(after), before, after].map(text::short_count);
        let figures = format!("{}{before} → ~{after} tokens, which frees ~{freed}.", seen.occupancy.sign());
        let figures = preview.plan.no_gain.is_none().then_some(figures);
        let cost = outcome.cache_cost.map(|cost| cost.sentence());
        let bill = outcome.summarizer.as_ref().and_then(|report| report.sentence());
        let mut remarks: Vec<String> = figures.into_iter().chain(bill).chain(cost).chain(outcome.warnings).collect();
        let mut history = if preview.plan.no_gain.is_some() { &items } else { &preview.plan.history }.clone();
        // At the top, a digest would fill the first screen. A model's summary in it is worth that place.
        if let Some(digest) = history.iter().position(|item| item.id == preview.plan.id && outcome.summarizer.is_none())
        {
            history[digest..].rotate_left(1);
            remarks.push("The digest opens the new context, and is shown last.".to_owned());
        }
        let sides = sides(&items, &history, &outcome.decisions, Some(seen.folder()), &remarks);
        let previewed = Arc::new(Previewed { preview, sides, is_applied: false.into(), seen });
        *lock(&self.previewed) = Some(previewed.clone());
        Ok(previewed)
    }

    /// The preview on show, planned again if marks have changed. Mere growth is carried over when it is applied.
    pub fn current_preview(&self) -> Result<Arc<Previewed>> {
        let Some(shown) = lock(&self.previewed).clone() else { return self.preview(&Wish::default()) };
        let is_applied = shown.is_applied.load(std::sync::atomic::Ordering::Relaxed);
        let seen = self.seen();
        let is_current =
            if is_applied { shown.seen.marks == seen.marks } else { Arc::ptr_eq(&shown.seen.past, &seen.past) };
        if is_current { Ok(shown) } else { self.preview(&shown.preview.wish) }
    }
}

impl Deref for Seen {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.snapshot
    }
}

impl Seen {
    pub fn new(key: &str, engine: &Engine, snapshot: Arc<Snapshot>) -> Self {
        let (past, diagnoses, suggestions, decisions) = Default::default();
        let (key, last_compaction) = (key.to_owned(), engine.last_compaction(&snapshot));
        Self { key, engine: engine.clone(), snapshot, last_compaction, past, diagnoses, suggestions, decisions }
    }

    pub fn treatment(&self, id: ItemId) -> Option<&Treatment> {
        self.session.index_of(id).map(|index| &self.treatments[index])
    }

    /// Also for a note or an archived item, which only its mark can pin.
    pub fn is_pinned(&self, id: ItemId) -> bool {
        let by_mark = || Treatment::of(&Item::new(Kind::Prompt, &[], ""), self.marks.get(&id), &[], self.folder());
        self.treatment(id).map_or_else(|| by_mark().is_pinned(), Treatment::is_pinned)
    }

    /// An item in full, from the window or from wherever it went.
    pub fn recall(&self, id: ItemId) -> Result<Item> {
        if let Some(index) = self.session.index_of(id).filter(|index| !self.session.items[*index].abridged) {
            return Ok(self.shown(index));
        }
        if let Some(item) = lock(&self.past.recalled).get(&id) {
            return Ok(item.clone());
        }
        let item = self.engine.recall(self, id)?;
        lock(&self.past.recalled).insert(id, item.clone());
        Ok(item)
    }

    pub fn diagnoses(&self) -> &[Diagnosis] {
        self.diagnoses.get_or_init(|| [self.diagnose_session(), self.diagnose_items()].concat())
    }

    pub fn suggested_tags(&self) -> &[Suggestion] {
        self.suggestions.get_or_init(|| self.suggestions())
    }

    /// What a compaction would do now. Empty while none can be planned.
    pub fn decisions(&self) -> &[Decision] {
        let plan = || self.engine.preview(self, &Wish::default()).map(|preview| preview.outcome().decisions);
        self.decisions.get_or_init(|| plan().unwrap_or_default())
    }

    /// Newest first.
    pub fn history(&self) -> Result<&[Compaction]> {
        self.past.history.get_or_init(|| self.engine.history(self)).as_deref().map_err(Error::clone)
    }

    /// The pins and prompts that the agent's own compaction lost, and that have not been put back since.
    pub fn lost(&self) -> Vec<&Item> {
        let lost = self.past.lost.get_or_init(|| self.engine.lost(self).unwrap_or_default());
        lost.iter().filter(|item| !self.session.says(item)).collect()
    }

    /// The compaction that wrote a summary.
    pub fn compaction_of(&self, summary: &Item) -> Option<&Compaction> {
        let digest = (summary.kind == Kind::Summary).then(|| text::digest_id(&summary.text))?;
        let opening = self.session.compactions.iter().find(|native| native.error.is_none());
        self.history().ok()?.iter().find(|compaction| match digest {
            Some(id) => compaction.id == Some(id),
            None => compaction.by == By::Agent && opening.is_some_and(|opening| opening.time == compaction.time),
        })
    }

    /// The window `back` compactions before this one.
    pub fn window(self: &Arc<Self>, back: usize) -> Result<Arc<Self>> {
        if back == 0 {
            return Ok(self.clone());
        }
        if let Some(window) = lock(&self.past.windows).get(&back) {
            return Ok(window.clone());
        }
        let missing = || Error::new(format!("This session has no window {back} compactions back"));
        let snapshot = self.engine.earlier(&self.location, back)?.ok_or_else(missing)?;
        let window = Self::new(&self.key, &self.engine, Arc::new(snapshot));
        let _ = window.past.history.set(self.history().map(<[_]>::to_vec));
        Ok(lock(&self.past.windows).entry(back).or_insert(Arc::new(window)).clone())
    }
}
