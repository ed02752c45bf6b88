//! Applying a plan: verify, archive, hand over, read back.

use std::time::Instant;

use keepsake_agents::{Draft, Successor};
use keepsake_core::plan::{Action, Plan, Request};
use keepsake_core::secrets::Redactor;
use keepsake_core::{Item, ItemId, State, text, verify};
use rustc_hash::FxHashMap;

use super::inputs::Inputs;
use super::live::{Route, fell_back};
use super::{Outcome, Preview, Wish, preview, queue};
use crate::history::{Compaction, Phase, SessionRef};
use crate::store::{archive, compactions, lineage, scratch};
use crate::{Engine, Error, Location, Result, Snapshot, Tracked, platform};

pub(super) const NEW_SESSION: &str = "new-session";

impl Engine {
    /// Plans a compaction from the session as it is now, and applies it.
    pub fn compact(&self, location: &Location, wish: &Wish) -> Result<Outcome> {
        let (start, snapshot) = (Instant::now(), self.snapshot(location)?);
        let (inputs, preview) = self.planned(&snapshot, wish)?;
        self.hand_over(&snapshot, &inputs, preview, start)
    }

    /// Applies what was previewed, with what the session has gained since. A running agent takes it in place where it
    /// can, and while that agent is busy the outcome is `queued`.
    pub fn apply(&self, location: &Location, preview: Preview) -> Result<Outcome> {
        self.apply_to(self.track(location)?, preview)
    }

    /// The same for a session that has been read already. Only what it has gained is read now.
    pub fn apply_to(&self, mut session: Tracked, preview: Preview) -> Result<Outcome> {
        let (start, snapshot) = (Instant::now(), session.refresh().map(|_| session.snapshot())?);
        drop(session);
        let (inputs, preview) = self.carried(&snapshot, preview)?;
        self.hand_over(&snapshot, &inputs, preview, start)
    }

    pub(super) fn planned<'a>(&self, snapshot: &'a Snapshot, wish: &Wish) -> Result<(Inputs<'a>, Preview)> {
        let inputs = Inputs::gather(self, snapshot, wish)?;
        let preview = preview::plan(snapshot, &inputs, wish);
        Ok((inputs, preview))
    }

    /// Brings a preview up to date with the session, or refuses if the previewed part has changed.
    pub(super) fn carried<'a>(&self, snapshot: &'a Snapshot, mut preview: Preview) -> Result<(Inputs<'a>, Preview)> {
        let refusal = |cause: &str| {
            Error::new(format!("Plan {} was not applied: {cause}", preview.plan.id))
                .hint("Preview again, and apply that.")
        };
        if preview.session != snapshot.location.id {
            return Err(refusal(&format!("it is for session {}", preview.session)));
        }
        let inputs = Inputs::gather(self, snapshot, &preview.wish)?;
        let carried = preview
            .plan
            .clone()
            .carry_over(&inputs.request(preview.plan.id))
            .map_err(|changed| refusal(&changed.to_string()))?;
        if inputs.fingerprint(preview.marks.0) != preview.marks.1 {
            return Err(refusal("marks or rules have changed since the preview"));
        }
        (preview.plan, preview.marks.0) = (carried, snapshot.session.items.len());
        Ok((inputs, preview))
    }

    fn hand_over(&self, snapshot: &Snapshot, inputs: &Inputs<'_>, preview: Preview, start: Instant) -> Result<Outcome> {
        if let Some(mut finished) = self.finish_interrupted(snapshot)? {
            finished.warnings.push("An interrupted compaction was completed, in place of a new one.".to_owned());
            return Ok(preview.outcome().after(finished));
        }
        if preview.plan.no_gain.is_some() {
            return Ok(preview.outcome());
        }
        let Route::NewSession(reason) = self.route(snapshot, &preview.wish) else {
            return self.apply_live(&snapshot.location, preview, start);
        };
        let _lease = self.lease(&snapshot.location)?;
        self.write_successor(snapshot, inputs, preview, reason, start)
    }

    pub(super) fn draft_successor(
        &self,
        origin: &Origin<'_>,
        inputs: &Inputs<'_>,
        plan: &mut Plan,
    ) -> Result<(Draft, &'static str)> {
        let agent = origin.snapshot.agent;
        verified(&inputs.request(plan.id), plan, |plan| {
            let draft = agent.draft(&self.environment, &origin.of(plan))?;
            Ok((agent.read_draft(&draft)?, draft))
        })
    }

    pub(super) fn name_successor(&self, compaction: &mut Compaction, origin: &Origin<'_>, plan: &Plan, draft: &Draft) {
        let words = origin.snapshot.agent.resume_command(&origin.of(plan), draft);
        compaction.session = Some(SessionRef { id: draft.id.clone(), path: draft.path.clone() });
        compaction.resume_command = words.map(|words| self.command_line(origin.snapshot.folder(), &words));
    }

    /// Writes a new session. `reason` says why the running one is not changed. The caller holds the lease.
    pub(super) fn write_successor(
        &self,
        snapshot: &Snapshot,
        inputs: &Inputs<'_>,
        mut preview: Preview,
        reason: Option<String>,
        start: Instant,
    ) -> Result<Outcome> {
        let (agent, id, successor) = (snapshot.agent, preview.plan.id, Origin::new(snapshot, inputs));
        let (draft, verification) = self.draft_successor(&successor, inputs, &mut preview.plan)?;
        preview.plan.warnings.extend(reason.as_deref().map(fell_back));
        if snapshot.state == State::Busy {
            preview.plan.warnings.push(
                "The agent is still working in the old session. What it does from now on is not in the new one."
                    .to_owned(),
            );
        }
        let (plan, mut compaction) = (&preview.plan, record(snapshot, &preview, NEW_SESSION, verification));
        self.name_successor(&mut compaction, &successor, plan, &draft);
        let lineage = self.archive(snapshot, inputs, plan, &compaction)?;

        let published = agent
            .publish(&self.environment, &successor.of(plan), &draft)
            .and_then(|location| self.read_back(location, id));
        compaction.duration_ms = Some(start.elapsed().as_millis() as u64);
        match &published {
            Ok(new) => {
                (compaction.phase, compaction.session) =
                    (Phase::AwaitingResume, Some(SessionRef { id: new.id.clone(), path: new.path.clone() }));
            }
            Err(error) => {
                (compaction.phase, compaction.error, compaction.session, compaction.resume_command) =
                    (Phase::Failed, Some(error.message.clone()), None, None);
            }
        }
        // A reader can tell the phase from the agent's store, so failing to record it loses nothing.
        let recorded = self.store.write(|db| {
            published.iter().try_for_each(|new| lineage::join(db, lineage, new.agent, &new.id, &new.path))?;
            compactions::put(db, lineage, id, &compaction)
        });
        recorded.unwrap_or_else(|error| tracing::warn!("the compaction's end was not recorded: {error}"));
        published?;
        Ok(preview.outcome().after(compaction))
    }

    /// Stores all that leaves the context, and the journal, before anything is handed over. Returns the lineage.
    pub(super) fn archive(
        &self,
        snapshot: &Snapshot,
        inputs: &Inputs<'_>,
        plan: &Plan,
        compaction: &Compaction,
    ) -> Result<i64> {
        let actions: FxHashMap<ItemId, Action> =
            plan.decisions.iter().map(|decision| (decision.id, decision.action)).collect();
        // A plugin cannot hand every picture over.
        let may_lose_pictures = compaction.route.as_deref() == Some(super::plugin::PLUGIN);
        let leaves = |item: &Item| {
            !matches!(actions.get(&item.id), None | Some(Action::Keep | Action::Redact))
                || may_lose_pictures && !item.images.is_empty()
        };
        // A stub's original is there already, and a digest is kept with its compaction.
        let originals = snapshot
            .allowed_items()
            .filter(|item| leaves(item) && !item.abridged && text::digest_id(&item.text) != Some(item.id));
        let (lineage, has_purged) = self.store.write(|db| {
            let lineage = lineage::ensure(db, &snapshot.location, &snapshot.session)?;
            let has_purged = self.purge_by_rules(db, lineage)?;
            for mut item in originals.filter(|_| snapshot.settings.config.archive).cloned() {
                inputs.redactor.item(&mut item);
                archive::put(db, lineage, &item)?;
            }
            // A pin that counted compactions has had its turn, and is not put back again.
            for item in &inputs.returning {
                if let Some(mark) = snapshot.marks.get(&item.id).filter(|mark| mark.rule.keep_verbatim_until == Some(1))
                {
                    let mut spent = mark.clone();
                    spent.rule.keep_verbatim_until = Some(0);
                    lineage::set_mark(db, lineage, item.id, &spent)?;
                }
            }
            if let Some(new) = &compaction.session {
                lineage::join(db, lineage, snapshot.agent.name(), &new.id, &new.path)?;
                crate::store::triggers::copy(db, snapshot.agent.name(), &snapshot.location.id, &new.id)?;
            }
            queue::make_way(db, &snapshot.location, plan.id)?;
            scratch::delete_plan(db, plan.id)?;
            compactions::put(db, lineage, plan.id, compaction)?;
            compactions::put_plan(db, plan).map(|()| (lineage, has_purged))
        })?;
        if has_purged {
            self.scrub().unwrap_or_else(|error| tracing::warn!("{error}"));
        }
        Ok(lineage)
    }

    /// A hand-over counts only when the agent's store shows our history.
    pub(crate) fn read_back(&self, location: Location, digest: ItemId) -> Result<Location> {
        match self.open(&location)?.1.refresh()?.and_then(|session| session.digest()) {
            Some((_, id)) if id == digest => Ok(location),
            _ => Err(Error::new(format!("Session {} does not hold the history that was handed over", location.id))
                .hint("The old session is unchanged.")),
        }
    }

    /// A command line that runs `words` in `folder`, from wherever the user is.
    pub(crate) fn command_line(&self, folder: &std::path::Path, words: &[String]) -> String {
        let change_folder = platform::shell_line(&["cd".to_owned(), folder.to_string_lossy().into_owned()]);
        let line = platform::shell_line(words);
        if folder == self.environment.cwd { line } else { format!("{change_folder} && {line}") }
    }
}

impl Compaction {
    /// What is known of a compaction as soon as it is asked for.
    pub(super) fn asked(snapshot: &Snapshot, wish: &Wish) -> Self {
        Self {
            time: Some(jiff::Timestamp::now()),
            trigger: wish.trigger.clone().or_else(|| Some("manual".to_owned())),
            choices: wish.choices(),
            source: Some(snapshot.location.id.clone()),
            ..Self::default()
        }
    }
}

/// The record of a verified plan that is about to be handed over.
pub(super) fn record(snapshot: &Snapshot, preview: &Preview, route: &str, verification: &str) -> Compaction {
    let plan = &preview.plan;
    Compaction {
        id: Some(plan.id),
        route: Some(route.to_owned()),
        pre_tokens: Some(plan.before),
        post_tokens: Some(plan.after),
        pre_items: Some(preview.marks.0),
        post_items: Some(plan.history.len()),
        clips: Some(plan.clips),
        verification: Some(verification.to_owned()),
        summarizer: preview.wish.report(),
        warnings: plan.warnings.clone(),
        ..Compaction::asked(snapshot, &preview.wish)
    }
}

/// What a successor takes from the session that it continues.
pub(super) struct Origin<'a> {
    snapshot: &'a Snapshot,
    title: Option<String>,
    redactor: Redactor,
}

impl<'a> Origin<'a> {
    pub fn new(snapshot: &'a Snapshot, inputs: &Inputs<'_>) -> Self {
        let redactor = inputs.redactor.clone();
        Self { snapshot, title: snapshot.title().map(|title| redactor.text(&title).into_owned()), redactor }
    }

    pub fn of<'b>(&'b self, plan: &'b Plan) -> Successor<'b> {
        let source = Some((&self.snapshot.location, &self.snapshot.session));
        Successor {
            source,
            cwd: self.snapshot.folder(),
            title: self.title.as_deref(),
            history: &plan.history,
            tokens: plan.after,
            redactor: &self.redactor,
        }
    }
}

/// The draft whose final bytes pass the verifier, after one repair at most. `write` also reads its draft back.
pub(crate) fn verified(
    request: &Request<'_>,
    plan: &mut Plan,
    write: impl Fn(&Plan) -> Result<(Vec<Item>, Draft)>,
) -> Result<(Draft, &'static str)> {
    let (written, draft) = write(plan)?;
    if verify(request, plan, &draft.bytes, &written).is_ok() {
        return Ok((draft, "passed"));
    }
    plan.repair(request);
    let (written, draft) = write(plan)?;
    match verify(request, plan, &draft.bytes, &written) {
        Ok(()) => Ok((draft, "repaired")),
        Err(fault) => Err(Error::new(format!("The new history failed its check: {fault}"))
            .hint("Nothing was changed. Change that item's marks, or report this.")),
    }
}
