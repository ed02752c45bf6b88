//! Applying a plan: verify, archive, hand over, read back.

use std::time::Instant;

use keepsake_agents::{Draft, Successor};
use keepsake_core::plan::{Action, Plan, Request};
use keepsake_core::{Item, ItemId, Policy, State, text, verify};
use rustc_hash::FxHashMap;

use super::inputs::Inputs;
use super::{Outcome, Preview, Wish, preview};
use crate::history::{Compaction, Phase, SessionRef};
use crate::store::{archive, compactions, lineage, scratch};
use crate::{Engine, Error, Location, Result, Snapshot, platform};

const NEW_SESSION: &str = "new-session";

impl Engine {
    /// Plans a compaction from the session as it is now, and applies it.
    pub fn compact(&self, location: &Location, wish: &Wish) -> Result<Outcome> {
        let (start, snapshot) = (Instant::now(), self.snapshot(location)?);
        let inputs = Inputs::gather(self, &snapshot, wish)?;
        self.hand_over(&snapshot, &inputs, preview::plan(&snapshot, &inputs, wish), start)
    }

    /// Applies what was previewed, with what the session has gained since.
    pub fn apply(&self, location: &Location, mut preview: Preview) -> Result<Outcome> {
        let refusal = |cause: &str| {
            Error::new(format!("Plan {} was not applied: {cause}", preview.plan.id))
                .hint("Preview again, and apply that.")
        };
        if preview.session != location.id {
            return Err(refusal(&format!("it is for session {}", preview.session)));
        }
        let (start, snapshot) = (Instant::now(), self.snapshot(location)?);
        let inputs = Inputs::gather(self, &snapshot, &preview.wish)?;
        let carried = preview
            .plan
            .clone()
            .carry_over(&inputs.request(preview.plan.id))
            .map_err(|changed| refusal(&changed.to_string()))?;
        if inputs.fingerprint(preview.marks.0) != preview.marks.1 {
            return Err(refusal("marks or rules have changed since the preview"));
        }
        (preview.plan, preview.marks.0) = (carried, snapshot.session.items.len());
        self.hand_over(&snapshot, &inputs, preview, start)
    }

    fn hand_over(
        &self,
        snapshot: &Snapshot,
        inputs: &Inputs<'_>,
        mut preview: Preview,
        start: Instant,
    ) -> Result<Outcome> {
        if preview.plan.no_gain.is_some() {
            return Ok(preview.outcome());
        }
        let _lease = self.lease(&snapshot.location)?;
        let (agent, id, title) =
            (snapshot.agent, preview.plan.id, snapshot.title().map(|title| inputs.redactor.text(&title).into_owned()));
        let successor = Origin { snapshot, title: title.as_deref() };
        let (draft, verification) = verified(&inputs.request(id), &mut preview.plan, |plan| {
            let draft = agent.draft(&self.environment, &successor.of(plan))?;
            Ok((agent.read_draft(&draft)?, draft))
        })?;
        if snapshot.state == State::Busy {
            preview.plan.warnings.push(
                "The agent is still working in the old session. What it does from now on is not in the new one."
                    .to_owned(),
            );
        }
        let (plan, outcome) = (&preview.plan, preview.outcome());
        let mut compaction = Compaction {
            id: Some(id),
            time: Some(jiff::Timestamp::now()),
            trigger: preview.wish.trigger.clone().or_else(|| Some("manual".to_owned())),
            route: Some(NEW_SESSION.to_owned()),
            pre_tokens: Some(plan.before),
            post_tokens: Some(plan.after),
            pre_items: Some(outcome.before.items),
            post_items: Some(outcome.after.items),
            clips: Some(plan.clips),
            verification: Some(verification.to_owned()),
            choices: preview.wish.choices(),
            summarizer: preview.wish.report(),
            warnings: plan.warnings.clone(),
            source: Some(snapshot.location.id.clone()),
            session: Some(SessionRef { id: draft.id.clone(), path: draft.path.clone() }),
            resume_command: agent
                .resume_command(&successor.of(plan), &draft)
                .map(|words| self.command_line(snapshot.folder(), &words)),
            ..Compaction::default()
        };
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
        let Compaction { phase, route, session, resume_command, .. } = compaction;
        Ok(Outcome { applied: true, phase: Some(phase), route, session, resume_command, ..outcome })
    }

    /// Stores all that leaves the context, and the journal, before anything is handed over. Returns the lineage.
    fn archive(&self, snapshot: &Snapshot, inputs: &Inputs<'_>, plan: &Plan, compaction: &Compaction) -> Result<i64> {
        let actions: FxHashMap<ItemId, Action> =
            plan.decisions.iter().map(|decision| (decision.id, decision.action)).collect();
        let leaves = |item: &Item| !matches!(actions.get(&item.id), None | Some(Action::Keep | Action::Redact));
        let allowed = snapshot
            .session
            .items
            .iter()
            .zip(&snapshot.treatments)
            .filter(|(_, treatment)| treatment.policy != Policy::DropAlways);
        // A stub's original is there already, and a digest is kept with its compaction.
        let originals = allowed
            .map(|(item, _)| item)
            .filter(|item| leaves(item) && !item.abridged && text::digest_id(&item.text) != Some(item.id));
        self.store.write(|db| {
            let lineage = lineage::ensure(db, &snapshot.location, &snapshot.session)?;
            for mut item in originals.filter(|_| snapshot.settings.config.archive).cloned() {
                inputs.redactor.item(&mut item);
                archive::put(db, lineage, &item)?;
            }
            // A pin that counted compactions has had its turn, and is not put back again.
            for item in &inputs.returning {
                snapshot.marks.get(&item.id).filter(|mark| mark.rule.keep_verbatim_until == Some(1)).map_or(
                    Ok(()),
                    |mark| {
                        let rule = keepsake_core::Rule { keep_verbatim_until: Some(0), ..mark.rule.clone() };
                        lineage::set_mark(db, lineage, item.id, &keepsake_core::Mark { rule, ..mark.clone() })
                    },
                )?;
            }
            if let Some(new) = &compaction.session {
                lineage::join(db, lineage, snapshot.agent.name(), &new.id, &new.path)?;
            }
            scratch::delete_plan(db, plan.id)?;
            compactions::put(db, lineage, plan.id, compaction)?;
            compactions::put_plan(db, plan).map(|()| lineage)
        })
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

/// What a successor takes from the session that it continues.
struct Origin<'a> {
    snapshot: &'a Snapshot,
    title: Option<&'a str>,
}

impl Origin<'_> {
    fn of<'a>(&'a self, plan: &'a Plan) -> Successor<'a> {
        let source = Some((&self.snapshot.location, &self.snapshot.session));
        Successor { source, cwd: self.snapshot.folder(), title: self.title, history: &plan.history, tokens: plan.after }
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
