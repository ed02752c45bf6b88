//! Compactions that wait for a safe boundary, and finishing what another process began.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use keepsake_core::plan::Plan;
use keepsake_core::{ItemId, State, text};

use super::apply::NEW_SESSION;
use super::inputs::Inputs;
use super::lease::busy;
use super::live::{Route, WRITING_TIME};
use super::plugin::PLUGIN;
use super::{Outcome, Preview, Wish};
use crate::history::{Compaction, Phase};
use crate::store::waiting::{self, Waiting, Work};
use crate::store::{Db, Sql, compactions, lineage, scratch};
use crate::{Engine, Error, Location, Result, Snapshot, files, platform};

/// How often a finisher looks at the session.
const PAUSE: Duration = Duration::from_millis(200);
/// An idle agent's plugin that has not asked within this time never will.
pub(super) const ANSWERING_TIME: Duration = Duration::from_secs(10);

impl Engine {
    /// Leaves a compaction for the agent's next safe boundary. The caller holds the lease.
    pub(super) fn queue(
        &self,
        snapshot: &Snapshot,
        inputs: &Inputs<'_>,
        preview: Preview,
        reason: &str,
    ) -> Result<Outcome> {
        // A plan that no one has seen, and that its wish alone gives, is better made when the turn's work is in.
        let (id, outcome, wish) = (preview.plan.id, preview.outcome(), preview.wish.clone());
        let was_shown = self.store.read(|db| scratch::plan::<serde::de::IgnoredAny>(db, id))?.is_some();
        let is_plain = Plan::new(&inputs.request(id)).history == preview.plan.history;
        let work = if is_plain && !was_shown { Work::Plan } else { Work::Apply(preview.into()) };
        self.start_finisher(&snapshot.location);
        self.enqueue(snapshot, &Waiting { id, wish, work })?;
        Ok(outcome.queued(id, reason))
    }

    /// The caller holds the lease. A plugin waits for that, so its bell can come first, and no kill leaves it unrung.
    pub(super) fn enqueue(&self, snapshot: &Snapshot, waiting: &Waiting) -> Result<()> {
        let compaction = Compaction {
            id: Some(waiting.id),
            phase: Phase::Queued,
            pre_tokens: snapshot.occupancy.tokens,
            ..Compaction::asked(snapshot, &waiting.wish)
        };
        snapshot.agent.plugin_route().map_or(Ok(()), |_| self.ring(&snapshot.location, waiting.id))?;
        let written = self.store.write(|db| {
            compactions::put(db, lineage::ensure(db, &snapshot.location, &snapshot.session)?, waiting.id, &compaction)?;
            waiting::put(db, &snapshot.location, waiting)
        });
        written.inspect_err(|_| self.silence(&snapshot.location))
    }

    pub(super) fn waiting(&self, location: &Location) -> Result<Option<Waiting>> {
        self.store.read(|db| waiting::of(db, location))
    }

    /// The outcome for a request that finds its like in the queue. The caller holds the lease.
    pub(super) fn join_queue(&self, snapshot: &Snapshot, preview: &Preview) -> Result<Option<Outcome>> {
        let untriggered = |wish: &Wish| Wish { trigger: None, ..wish.clone() };
        match self.waiting(&snapshot.location)? {
            None if self.is_handing_over(snapshot) => Err(busy()),
            None => Ok(None),
            Some(waiting) if untriggered(&waiting.wish) == untriggered(&preview.wish) => {
                // Its first finisher may have been killed.
                self.start_finisher(&snapshot.location);
                Ok(Some(preview.outcome().queued(waiting.id, "this compaction was asked for already")))
            }
            Some(_) => Err(Error::new("Another compaction of this session is queued")
                .hint("Wait for it, or run `keepsake compact --cancel`.")),
        }
    }

    /// Whether the agent has been given a history that its store does not show yet.
    pub(crate) fn is_handing_over(&self, snapshot: &Snapshot) -> bool {
        self.our_compactions(snapshot, 1).is_ok_and(|ours| {
            ours.iter().any(|last| last.phase == Phase::Running && last.route.as_deref() == Some(PLUGIN))
        })
    }

    /// Cancels the session's queued compaction, and gives its record.
    pub fn cancel(&self, location: &Location) -> Result<Compaction> {
        let none = || Error::new("No compaction of this session is queued");
        self.waiting(location)?.ok_or_else(none)?;
        let _lease = self.lease(location)?;
        let queued = self.waiting(location)?.filter(|waiting| !matches!(waiting.work, Work::Deliver(_)));
        self.dequeue(location, queued.ok_or_else(none)?.id, Phase::Cancelled, None)?.ok_or_else(none)
    }

    /// Takes a compaction out of the queue without applying it.
    pub(super) fn dequeue(
        &self,
        location: &Location,
        id: ItemId,
        phase: Phase,
        cause: Option<&str>,
    ) -> Result<Option<Compaction>> {
        self.silence(location);
        self.store.write(|db| end_queued(db, id, phase, cause))
    }

    /// What a queued compaction comes to now.
    pub(super) fn due<'a>(&self, snapshot: &'a Snapshot, waiting: Waiting) -> Result<(Inputs<'a>, Preview)> {
        match waiting.work {
            Work::Apply(preview) => self.carried(snapshot, *preview),
            _ => self.planned(snapshot, &waiting.wish),
        }
    }

    /// Starts a process that runs [`Self::finish`], and outlives this one.
    pub(super) fn start_finisher(&self, location: &Location) {
        let started = self.start_apart(&["finish"], &location.id);
        started.unwrap_or_else(|error| tracing::warn!("no process will finish the compaction: {error}"));
    }

    /// Starts one of our commands on a session, in a process that outlives this one.
    pub(crate) fn start_apart(&self, words: &[&str], session: &str) -> std::io::Result<()> {
        let mut command = self.environment.command(&std::env::current_exe()?.to_string_lossy());
        platform::start_apart(command.args(words).arg(format!("--session={session}")))
    }

    /// Waits for the session's next safe boundary, and runs what is queued or was interrupted. Any process may.
    pub fn finish(&self, location: &Location) -> Result<()> {
        // A finisher is started before its work is recorded, so that no kill falls between the two.
        while self.is_leased(location.agent, &location.id) {
            std::thread::sleep(PAUSE);
        }
        let Some(Waiting { id, wish, .. }) = self.waiting(location)? else { return Ok(()) };
        let (mut tracked, mut idle_since) = (None, Instant::now());
        while self.store.read(|db| waiting::holds(db, id))? {
            if !self.is_leased(location.agent, &location.id) {
                let tracked = match &mut tracked {
                    Some(tracked) => tracked,
                    empty => empty.insert(self.track(location)?),
                };
                tracked.refresh()?;
                let snapshot = tracked.snapshot();
                if snapshot.state != State::Idle {
                    idle_since = Instant::now();
                }
                let is_due = match self.route(&snapshot, &wish) {
                    Route::Later(_) => false,
                    Route::Plugin => idle_since.elapsed() > ANSWERING_TIME,
                    Route::Outside(_) | Route::NewSession(_) => true,
                };
                if is_due && let Ok(_lease) = self.lease(location) {
                    self.run_waiting(&snapshot.location)?;
                }
            }
            std::thread::sleep(PAUSE);
        }
        Ok(())
    }

    /// Runs what waits, unless the agent is busy again. The caller holds the lease.
    pub(super) fn run_waiting(&self, location: &Location) -> Result<()> {
        let (start, snapshot) = (Instant::now(), self.snapshot(location)?);
        let Some(waiting) = self.waiting(location)? else { return Ok(()) };
        let id = waiting.id;
        if let Work::Deliver(text) = waiting.work {
            return self.deliver_again(&snapshot, id, text).map(drop);
        }
        let route = self.route(&snapshot, &waiting.wish);
        if matches!(route, Route::Later(_)) {
            return Ok(());
        }
        self.silence(location);
        let outcome = self.due(&snapshot, waiting).and_then(|(inputs, preview)| match route {
            _ if preview.plan.no_gain.is_some() => Ok(preview.outcome()),
            Route::Outside(route) => self.deliver(route, &snapshot, &inputs, preview, start),
            Route::NewSession(reason) => {
                let reason = reason.unwrap_or_else(|| "The agent ended first.".to_owned());
                self.write_successor(&snapshot, &inputs, preview, Some(reason), start)
            }
            _ => self.write_successor(&snapshot, &inputs, preview, Some("The plugin did not answer.".into()), start),
        });
        match outcome {
            Ok(outcome) if outcome.applied => Ok(()),
            Ok(outcome) => {
                self.dequeue(location, id, Phase::Skipped, outcome.warnings.first().map(|why| &**why)).map(drop)
            }
            Err(error) => self.dequeue(location, id, Phase::Failed, Some(&error.message)).and(Err(error)),
        }
    }

    /// Completes a delivery that was interrupted, if there is one and it can be.
    pub(super) fn finish_interrupted(&self, snapshot: &Snapshot) -> Result<Option<Compaction>> {
        let location = &snapshot.location;
        let interrupted = || match self.waiting(location)? {
            Some(Waiting { id, work: Work::Deliver(text), .. }) => Ok(Some((id, text))),
            _ => Result::Ok(None),
        };
        if interrupted()?.is_none() {
            return Ok(None);
        }
        let _lease = self.lease(location)?;
        let (id, text) = interrupted()?.ok_or_else(busy)?;
        Ok(self.deliver_again(snapshot, id, text).ok().filter(|compaction| compaction.phase == Phase::Done))
    }

    /// Brings the record of a queued or live compaction up to date, if no process is left to. Says whether it is one.
    pub(crate) fn settle_live(&self, snapshot: &Snapshot, compaction: &mut Compaction) -> bool {
        let is_live = compaction.route.as_deref().is_some_and(|route| route != NEW_SESSION);
        if !(compaction.phase == Phase::Queued || compaction.phase == Phase::Running && is_live) {
            return false;
        }
        let is_own = compaction.source.as_ref() == Some(&snapshot.location.id);
        let Some(id) = compaction.id.filter(|_| is_own) else { return true };
        let mut reached = compaction.clone();
        let is_waiting = || self.store.read(|db| waiting::holds(db, id)).unwrap_or(true);
        // The agent may still write it down, or a finisher take it up.
        let is_young = || {
            let age = compaction.time.map(|time| Timestamp::now().duration_since(time).unsigned_abs());
            age.is_some_and(|age| age < WRITING_TIME) && (compaction.route.as_deref() == Some(PLUGIN) || is_waiting())
        };
        let was_shown = || {
            let natives = self.native_compactions(&snapshot.location).unwrap_or_default();
            natives.iter().any(|native| native.summary.as_deref().and_then(text::digest_id) == Some(id))
        };
        let is_shown = snapshot.session.digest().is_some_and(|(_, shown)| shown == id);
        let is_attended = || self.is_leased(snapshot.agent.name(), &snapshot.location.id);
        if compaction.phase == Phase::Queued {
            if is_waiting() {
                return true;
            }
            reached.phase = Phase::Cancelled;
            reached.error = Some("it expired, or held text that has since been forbidden".to_owned());
        } else if is_attended() && compaction.route.as_deref() != Some(PLUGIN) || !is_shown && is_young() {
            return true;
        } else if is_shown || was_shown() {
            reached.end_in_place(&snapshot.location);
        } else {
            reached.fall_back("The agent did not take the new history");
        }
        // The process that owns the record may have moved it on since we read it.
        let recorded = self.store.write(|db| match compactions::get(db, id)? {
            Some((lineage, now)) if now.phase == compaction.phase => {
                if reached.phase == Phase::Done {
                    waiting::delete(db, id)?;
                }
                compactions::put(db, lineage, id, &reached).map(|()| None)
            }
            now => Ok(now.map(|(_, now)| now)),
        });
        if let (Ok(None), Some(fallback)) = (&recorded, &compaction.session) {
            files::remove_abandoned_beside(&fallback.path);
            if reached.phase == Phase::Done {
                self.withdraw(snapshot, fallback);
            }
        }
        *compaction = Compaction { summary: compaction.summary.take(), ..recorded.ok().flatten().unwrap_or(reached) };
        true
    }
}

fn end_queued(db: &Db, id: ItemId, phase: Phase, cause: Option<&str>) -> Sql<Option<Compaction>> {
    waiting::delete(db, id)?;
    let queued = compactions::get(db, id)?.filter(|(_, compaction)| compaction.phase == Phase::Queued);
    let Some((lineage, queued)) = queued else { return Ok(None) };
    let ended = Compaction { phase, error: cause.map(str::to_owned), ..queued };
    compactions::put(db, lineage, id, &ended).map(|()| Some(ended))
}

/// Clears the session's queue for the compaction `id`, which is starting.
pub(super) fn make_way(db: &Db, location: &Location, id: ItemId) -> Sql<()> {
    match waiting::of(db, location)? {
        None => Ok(()),
        Some(own) if own.id == id => waiting::delete(db, id),
        // This compaction is what the wish was for.
        Some(Waiting { id, work: Work::Plan, .. }) => {
            waiting::delete(db, id).and_then(|()| compactions::delete(db, id))
        }
        Some(other) => end_queued(db, other.id, Phase::Cancelled, Some("another compaction came first")).map(drop),
    }
}

impl Outcome {
    pub(super) fn queued(mut self, plan_id: ItemId, reason: &str) -> Self {
        self.warnings.insert(0, format!("Queued: {reason}. It runs as soon as the agent is idle."));
        Self { plan_id, phase: Some(Phase::Queued), ..self }
    }
}
