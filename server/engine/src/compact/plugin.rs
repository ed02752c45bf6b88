//! Handing a history to an agent whose plugin asks for it. From outside, we ring a bell: a file that the plugin polls.

use std::path::PathBuf;
use std::time::{Duration, Instant, UNIX_EPOCH};

use keepsake_agents::Draft;
use keepsake_agents::plugin::{Ask, Cause, PluginReply, PluginRequest, PluginRoute};
use keepsake_core::plan::KeepRecent;
use keepsake_core::{ItemId, text};
use serde_json::Value;

use super::apply::{Origin, record, verified};
use super::inputs::Inputs;
use super::lease::Lease;
use super::live::GLANCE;
use super::queue::ANSWERING_TIME;
use super::{Outcome, Preview, Wish};
use crate::history::{Compaction, Phase};
use crate::store::waiting::{self, Waiting, Work};
use crate::store::{compactions, lineage};
use crate::{Engine, Error, Location, Result, Snapshot, files};

pub(super) const PLUGIN: &str = "plugin";
/// How long a plugin's request waits for the lease, and then for the agent's store to catch up.
const PATIENCE: Duration = Duration::from_secs(4);
const LISTENER_LIFE: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// A sub-agent that fills its window this often is not served by dropping old output.
const SUB_AGENT_COMPACTIONS: usize = 2;

enum Answer {
    History(Draft),
    /// Nothing went wrong, but there is no new history, for this reason.
    Declined(String),
}

impl Engine {
    /// The reply to a payload, if it comes from our plugin in that agent.
    pub fn answer_plugin(&self, agent: &str, payload: &Value) -> Result<Option<Value>> {
        let Some(route) = keepsake_agents::named(agent)?.plugin_route() else { return Ok(None) };
        let ask = match route.request(payload) {
            None => return Ok(None),
            Some(PluginRequest::Listen { session }) => {
                return Ok(Some(route.encode(&PluginReply::Bell(&self.listen(agent, &session)?))));
            }
            Some(PluginRequest::Compact(ask)) => ask,
        };
        Ok(Some(match (self.answer(route, &ask), ask.cause) {
            (Ok(Answer::History(draft)), _) => route.encode(&PluginReply::History(&draft)),
            (Ok(Answer::Declined(reason)), Cause::Automatic) => route.encode(&PluginReply::GiveWay(&reason)),
            (Ok(Answer::Declined(reason)), _) => route.encode(&PluginReply::Skip(&reason)),
            // No one asked for the model call that the agent's own compaction would make.
            (Err(error), Cause::Bell) => route.encode(&PluginReply::Skip(&error.to_string())),
            (Err(error), _) => route.encode(&PluginReply::GiveWay(&error.to_string())),
        }))
    }

    fn answer(&self, route: &dyn PluginRoute, ask: &Ask) -> Result<Answer> {
        let start = Instant::now();
        let location = patiently(|| self.locate(&ask.session))?;
        let _lease = patiently(|| self.lease(&location))?;
        let queued = self.waiting(&location)?.filter(|_| ask.cause == Cause::Bell);
        let id = queued.as_ref().map(|queued| queued.id);
        self.silence(&location);
        if ask.cause == Cause::Bell && queued.is_none() {
            return Ok(Answer::Declined("The compaction was cancelled, or has been done.".to_owned()));
        }
        let caught_up = || {
            let snapshot = self.snapshot(&location)?;
            let is_in_step = route.is_in_step(ask, &location, &snapshot.session);
            is_in_step.then_some(snapshot).ok_or_else(|| {
                Error::new("The agent's transcript differs from what it holds, as it does after a rewind")
                    .hint("Send a prompt first.")
            })
        };
        // The last records can arrive between a read and its check, so only a read after a passed check has them all.
        let snapshot = patiently(caught_up).and_then(|_| patiently(caught_up));
        let answer = match &snapshot {
            Ok(snapshot) => self.history_for(route, ask, snapshot, queued, start),
            Err(error) => Err(error.clone()),
        };
        let (phase, cause) = match &answer {
            Ok(Answer::History(_)) => return answer,
            Ok(Answer::Declined(reason)) => (Phase::Skipped, reason),
            Err(error) => (Phase::Failed, &error.message),
        };
        let recorded = match (id, &snapshot) {
            (Some(id), _) => self.dequeue(&location, id, phase, Some(cause)).map(drop),
            (None, Ok(snapshot)) if ask.cause == Cause::Automatic || answer.is_err() => {
                self.record_giving_way(snapshot, ask, phase, cause)
            }
            _ => Ok(()),
        };
        recorded.unwrap_or_else(|error| tracing::debug!("the refusal was not recorded: {error}"));
        answer
    }

    fn history_for(
        &self,
        route: &dyn PluginRoute,
        ask: &Ask,
        snapshot: &Snapshot,
        queued: Option<Waiting>,
        start: Instant,
    ) -> Result<Answer> {
        // This also records the end of the last hand-over, while the window still shows it.
        let earlier = self.our_compactions(snapshot, 2 * SUB_AGENT_COMPACTIONS as u32)?;
        let (config, mut wish) = (&snapshot.settings.config, wish_of(ask));
        if snapshot.location.parent.is_some() {
            let is_own = |past: &&Compaction| past.source.as_ref() == Some(&snapshot.location.id);
            let has_had_enough = earlier.iter().filter(is_own).count() >= SUB_AGENT_COMPACTIONS;
            if !config.sub_agents {
                return Ok(Answer::Declined("`sub_agents` is off.".to_owned()));
            } else if has_had_enough {
                return Ok(Answer::Declined("A sub-agent is compacted twice at most.".to_owned()));
            }
            wish.keep_recent = Some(config.keep_recent.unwrap_or(config.profile.keep_recent()).halved());
        }
        // No model reads instructions here, so they go to the one that carries on.
        let noted = ask.instructions.as_ref().filter(|_| ask.cause == Cause::Typed).map(|words| {
            self.note(snapshot, words, true)?;
            self.snapshot(&snapshot.location)
        });
        let noted = noted.transpose()?;
        let snapshot = noted.as_ref().unwrap_or(snapshot);
        let (inputs, mut preview) = match queued {
            Some(queued) => self.due(snapshot, queued)?,
            None if ask.cause == Cause::Automatic => self.planned_with_room(snapshot, wish)?,
            None => self.planned(snapshot, &wish)?,
        };
        let request = inputs.request(preview.plan.id);
        if let Some(reason) = preview.plan.no_gain {
            return Ok(Answer::Declined(reason));
        } else if ask.cause == Cause::Automatic && request.limit.is_some_and(|limit| preview.plan.after >= limit) {
            let after = text::short_count(preview.plan.after);
            return Ok(Answer::Declined(format!("What has to stay (~{after} tokens) would fill the window again.")));
        }
        let (origin, warnings) = (Origin::new(snapshot, &inputs), std::cell::Cell::new(Vec::new()));
        let (draft, verification) = verified(&request, &mut preview.plan, |plan| {
            let (draft, losses) = route.draft(ask, &origin.of(plan))?;
            warnings.set(losses);
            Ok((route.read_draft(&draft)?, draft))
        })?;
        preview.plan.warnings.extend(warnings.take());
        let duration_ms = Some(start.elapsed().as_millis() as u64);
        let compaction = Compaction { duration_ms, ..record(snapshot, &preview, PLUGIN, verification) };
        self.archive(snapshot, &inputs, &preview.plan, &compaction)?;
        Ok(Answer::History(draft))
    }

    /// An agent ends a run whose window fills again at once, so a tail that leaves little room is cut to one exchange.
    fn planned_with_room<'a>(&self, snapshot: &'a Snapshot, wish: Wish) -> Result<(Inputs<'a>, Preview)> {
        let (inputs, preview) = self.planned(snapshot, &wish)?;
        if inputs.request(preview.plan.id).limit.is_none_or(|limit| preview.plan.after <= limit / 3 * 2) {
            return Ok((inputs, preview));
        }
        let (inputs, mut tight) =
            self.planned(snapshot, &Wish { keep_recent: Some(KeepRecent::Exchanges(1)), ..wish })?;
        tight.plan.warnings.push("To leave room, only the newest exchange was sure to stay whole.".to_owned());
        Ok((inputs, tight))
    }

    fn record_giving_way(&self, snapshot: &Snapshot, ask: &Ask, phase: Phase, cause: &str) -> Result<()> {
        let id = ItemId::derive(b's', &[&snapshot.location.id, &jiff::Timestamp::now().to_string()]);
        let error = Some(format!("{}, so the agent's own compaction ran", cause.trim_end_matches('.')));
        let compaction = Compaction { id: Some(id), phase, error, ..Compaction::asked(snapshot, &wish_of(ask)) };
        self.store.write(|db| {
            compactions::put(db, lineage::ensure(db, &snapshot.location, &snapshot.session)?, id, &compaction)
        })
    }

    /// Has an idle agent's plugin fetch a preview, and waits until the agent's store shows it.
    pub(super) fn ask_plugin(&self, lease: Lease, snapshot: &Snapshot, preview: Preview) -> Result<Outcome> {
        let (id, outcome, location) = (preview.plan.id, preview.outcome(), &snapshot.location);
        self.enqueue(snapshot, &Waiting { id, wish: preview.wish.clone(), work: Work::Apply(preview.into()) })?;
        drop(lease);
        let (mut tracked, deadline) = (self.track(location)?, Instant::now() + ANSWERING_TIME);
        loop {
            std::thread::sleep(GLANCE);
            tracked.poll()?;
            let (_, mut compaction) = self.store.read(|db| compactions::get(db, id))?.unwrap_or_default();
            self.settle_live(&tracked.snapshot(), &mut compaction);
            match compaction.phase {
                Phase::Queued if Instant::now() > deadline => {
                    tracked.refresh()?;
                    if tracked.snapshot().state == keepsake_core::State::Busy {
                        self.start_finisher(location);
                        return Ok(outcome.queued(id, "the agent began another turn"));
                    } else if let Ok(_lease) = self.lease(location)
                        && self.store.read(|db| waiting::holds(db, id))?
                    {
                        self.run_waiting(location)?;
                    }
                }
                Phase::Queued | Phase::Running if compaction.id.is_some() => {}
                phase if phase.took_effect() => return Ok(outcome.after(compaction)),
                phase => {
                    let cause = compaction.error.unwrap_or_else(|| format!("it was {}", phase.label()));
                    return Err(Error::new(format!("Plan {id} was not applied: {}", cause.trim_end_matches('.'))));
                }
            }
        }
    }

    fn listener(&self, agent: &str, session: &str, ending: &str) -> PathBuf {
        let session = session.replace(std::path::is_separator, "-");
        self.data_folder.join("listeners").join(format!("{agent}-{session}.{ending}"))
    }

    /// Notes that a plugin runs in the session as of now, and gives its bell.
    fn listen(&self, agent: &str, session: &str) -> Result<PathBuf> {
        for entry in files::entries(&self.data_folder.join("listeners")) {
            let age = entry.metadata().ok().and_then(|metadata| metadata.modified().ok()?.elapsed().ok());
            if age.is_some_and(|age| age > LISTENER_LIFE) {
                _ = std::fs::remove_file(entry.path());
            }
        }
        files::replace(&self.listener(agent, session, "since"), b"")?;
        Ok(self.listener(agent, session, "bell"))
    }

    /// Whether the plugin spoke up in the process that has the session open now.
    pub(super) fn is_listening(&self, route: &dyn PluginRoute, location: &Location) -> bool {
        let since = self.listener(location.agent, &location.id, "since").metadata().and_then(|file| file.modified());
        let since = since.ok().and_then(|since| since.duration_since(UNIX_EPOCH).ok());
        // A start is known only to the second.
        since.is_some_and(|since| {
            route.process_start(&self.environment, location).is_some_and(|start| start <= since.as_secs() + 1)
        })
    }

    pub(super) fn ring(&self, location: &Location, id: ItemId) -> Result<()> {
        files::replace(&self.listener(location.agent, &location.id, "bell"), id.as_str().as_bytes())
    }

    pub(super) fn silence(&self, location: &Location) {
        _ = std::fs::remove_file(self.listener(location.agent, &location.id, "bell"));
    }
}

fn wish_of(ask: &Ask) -> Wish {
    Wish { trigger: (ask.cause == Cause::Automatic).then(|| "auto".to_owned()), ..Wish::default() }
}

fn patiently<T>(attempt: impl Fn() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt() {
            Err(_) if Instant::now() < deadline => std::thread::sleep(GLANCE),
            result => return result,
        }
    }
}
