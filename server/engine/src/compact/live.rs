//! Choosing a route, and handing a history to a running agent from outside.

use std::time::{Duration, Instant};

use keepsake_agents::{Draft, LiveRoute, Readiness};
use keepsake_core::{ItemId, State};

use super::apply::{NEW_SESSION, Origin, record, verified};
use super::inputs::Inputs;
use super::{Outcome, Preview, Wish};
use crate::history::{Compaction, Phase, SessionRef};
use crate::store::waiting::{self, Waiting, Work};
use crate::store::{compactions, lineage};
use crate::{Context, Engine, Error, Location, Result, Scope, Snapshot};

/// How long an agent may take to write down a history that it has accepted.
pub(super) const WRITING_TIME: Duration = Duration::from_secs(10);
pub(super) const GLANCE: Duration = Duration::from_millis(25);

pub(super) enum Route {
    /// With the reason, where a live route might have been expected.
    NewSession(Option<String>),
    /// The agent takes a history from outside, now.
    Outside(&'static dyn LiveRoute),
    /// Our plugin will ask for it.
    Plugin,
    /// The agent will take one later, for this reason.
    Later(String),
}

impl Engine {
    pub(super) fn route(&self, snapshot: &Snapshot, wish: &Wish) -> Route {
        let (location, is_running) = (&snapshot.location, snapshot.state != State::Ended);
        let closed = |reason: String| Route::NewSession(is_running.then_some(reason));
        match (snapshot.agent.live_route(), snapshot.agent.plugin_route()) {
            _ if wish.new_session => Route::NewSession(None),
            (Some(route), _) => match route.readiness(&self.environment, location, &snapshot.session) {
                Readiness::Ready => Route::Outside(route),
                Readiness::Wait(reason) => Route::Later(reason),
                Readiness::Unavailable(reason) => closed(format!("{reason}.")),
            },
            (_, Some(_)) if location.parent.is_some() => closed("A sub-agent is compacted only when it asks.".into()),
            (_, Some(plugin)) if self.is_listening(plugin, location) => Route::Plugin,
            (_, Some(plugin)) => closed(plugin.why_silent(&snapshot.session)),
            (None, None) => Route::NewSession(None),
        }
    }

    /// Applies a preview to a session whose live route looked open a moment ago.
    pub(super) fn apply_live(&self, location: &Location, preview: Preview, start: Instant) -> Result<Outcome> {
        let lease = self.lease(location)?;
        // Whoever held the lease before may have changed the session.
        let snapshot = self.snapshot(location)?;
        if let Some(outcome) = self.join_queue(&snapshot, &preview)? {
            return Ok(outcome);
        }
        let (inputs, preview) = self.carried(&snapshot, preview)?;
        match self.route(&snapshot, &preview.wish) {
            Route::NewSession(reason) => self.write_successor(&snapshot, &inputs, preview, reason, start),
            Route::Outside(route) => self.deliver(route, &snapshot, &inputs, preview, start),
            Route::Plugin if snapshot.state == State::Idle => self.ask_plugin(lease, &snapshot, preview),
            Route::Plugin => {
                let reason = format!("{} is in the middle of a turn", snapshot.agent.label());
                self.queue(&snapshot, &inputs, preview, &reason)
            }
            Route::Later(reason) => self.queue(&snapshot, &inputs, preview, &reason),
        }
    }

    /// The caller holds the lease.
    pub(super) fn deliver(
        &self,
        route: &dyn LiveRoute,
        snapshot: &Snapshot,
        inputs: &Inputs<'_>,
        mut preview: Preview,
        start: Instant,
    ) -> Result<Outcome> {
        let (origin, id, location) = (Origin::new(snapshot, inputs), preview.plan.id, &snapshot.location);
        let fallback = (!route.is_atomic()).then(|| self.draft_successor(&origin, inputs, &mut preview.plan));
        let fallback = fallback.transpose()?.map(|(draft, _)| draft);
        let (draft, verification) = verified(&inputs.request(id), &mut preview.plan, |plan| {
            let draft = route.draft(&self.environment, &origin.of(plan))?;
            Ok((route.read_draft(&draft)?, draft))
        })?;
        let mut compaction = record(snapshot, &preview, route.name(), verification);
        if let Some(fallback) = &fallback {
            self.name_successor(&mut compaction, &origin, &preview.plan, fallback);
        }
        let lineage = self.archive(snapshot, inputs, &preview.plan, &compaction)?;
        if let Some(fallback) = &fallback {
            snapshot.agent.publish(&self.environment, &origin.of(&preview.plan), fallback)?;
        }
        let text = String::from_utf8(draft.bytes.clone()).context(|| "The new history is not text")?;
        let journalled = Waiting { id, wish: preview.wish.clone(), work: Work::Deliver(text) };
        // If this process is killed once the delivery is on record, that one completes it.
        self.start_finisher(location);
        self.store.write(|db| waiting::put(db, location, &journalled))?;
        Ok(preview.outcome().after(self.complete(route, snapshot, lineage, compaction, &draft, start)?))
    }

    /// Completes a delivery whose process was killed. The caller holds the lease.
    pub(super) fn deliver_again(&self, snapshot: &Snapshot, id: ItemId, text: String) -> Result<Compaction> {
        let (recorded, location) = (self.store.read(|db| compactions::get(db, id))?, &snapshot.location);
        let (Some((lineage, compaction)), Some(route)) = (recorded, snapshot.agent.live_route()) else {
            self.store.write(|db| waiting::delete(db, id))?;
            return Err(Error::new(format!("The record of compaction {id} is gone")));
        };
        let draft = Draft { id: location.id.clone(), path: location.path.clone(), bytes: text.into_bytes() };
        self.complete(route, snapshot, lineage, compaction, &draft, Instant::now())
    }

    fn complete(
        &self,
        route: &dyn LiveRoute,
        snapshot: &Snapshot,
        lineage: i64,
        mut compaction: Compaction,
        draft: &Draft,
        start: Instant,
    ) -> Result<Compaction> {
        let id = compaction.id.expect("our compactions have an id");
        let delivered = route
            .deliver(&self.environment, &snapshot.location, &snapshot.session, draft)
            .and_then(|()| self.await_digest(snapshot, id))
            // What a killed process had sent can arrive late, and look like a session that moved on.
            .or_else(|error| self.read_back(snapshot.location.clone(), id).map_err(|_| error));
        if let (Ok(_), Some(fallback)) = (&delivered, &compaction.session) {
            self.withdraw(snapshot, fallback);
        }
        match &delivered {
            Ok(location) => {
                compaction.route = Some(route.name().to_owned());
                compaction.warnings.retain(|warning| !warning.starts_with(FELL_BACK));
                compaction.end_in_place(location);
            }
            Err(error) => compaction.fall_back(&error.message),
        }
        compaction.duration_ms = Some(start.elapsed().as_millis() as u64);
        self.store.write(|db| {
            delivered.iter().try_for_each(|now| lineage::join(db, lineage, now.agent, &now.id, &now.path))?;
            waiting::delete(db, id)?;
            compactions::put(db, lineage, id, &compaction)
        })?;
        match delivered {
            Err(error) if compaction.phase == Phase::Failed => Err(error),
            _ => Ok(compaction),
        }
    }

    /// Deletes a fallback that was not needed, unless an agent has opened it.
    pub(super) fn withdraw(&self, snapshot: &Snapshot, fallback: &SessionRef) {
        let location = Location::of_file(snapshot.agent.name(), fallback.id.clone(), fallback.path.clone());
        let is_unused = location.and_then(|location| self.snapshot(&location)).is_ok_and(|own| {
            own.state == State::Ended && own.session.items.iter().all(|item| item.age > 0 || !item.kind.is_from_model())
        });
        if is_unused && fallback.id != snapshot.location.id && std::fs::remove_file(&fallback.path).is_ok() {
            let forgotten = self.store.write(|db| lineage::leave(db, snapshot.agent.name(), &fallback.id));
            forgotten.unwrap_or_else(|error| tracing::debug!("the fallback stays on record: {error}"));
        }
    }

    /// Where the session is, once the agent's store shows our history. A delivery can move it to another file.
    fn await_digest(&self, snapshot: &Snapshot, id: ItemId) -> Result<Location> {
        let deadline = Instant::now() + WRITING_TIME;
        loop {
            let found = snapshot.agent.find(&self.environment, Scope::IdPrefix(&snapshot.location.id))?;
            let location = found.into_iter().find(|location| location.id == snapshot.location.id);
            match self.read_back(location.unwrap_or_else(|| snapshot.location.clone()), id) {
                Err(_) if Instant::now() < deadline => std::thread::sleep(GLANCE),
                read => return read,
            }
        }
    }
}

const FELL_BACK: &str = "The running session could not be changed, so this is a new one.";

pub(super) fn fell_back(reason: &str) -> String {
    format!("{FELL_BACK} {reason}")
}

impl Compaction {
    pub(super) fn end_in_place(&mut self, location: &Location) {
        let session = Some(SessionRef { id: location.id.clone(), path: location.path.clone() });
        (self.phase, self.session, self.resume_command, self.error) = (Phase::Done, session, None, None);
    }

    /// The live route failed. That leaves the fallback, if one was written.
    pub(super) fn fall_back(&mut self, cause: &str) {
        if self.session.as_ref().is_some_and(|fallback| fallback.path.exists()) {
            (self.phase, self.route) = (Phase::AwaitingResume, Some(NEW_SESSION.to_owned()));
            self.warnings.push(fell_back(&format!("{cause}.")));
        } else {
            (self.phase, self.error, self.session, self.resume_command) =
                (Phase::Failed, Some(cause.to_owned()), None, None);
        }
    }
}

impl Outcome {
    /// What to tell of a preview, now that its compaction has come this far.
    pub(super) fn after(self, compaction: Compaction) -> Self {
        let Compaction { id, phase, route, session, resume_command, warnings, post_tokens, .. } = compaction;
        Self {
            plan_id: id.unwrap_or(self.plan_id),
            applied: phase.took_effect(),
            phase: Some(phase),
            after: super::Size { tokens: post_tokens.unwrap_or(self.after.tokens), ..self.after },
            warnings,
            route,
            session,
            resume_command,
            ..self
        }
    }
}
