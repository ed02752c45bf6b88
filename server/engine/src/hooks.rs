//! What agents tell their hooks.

use jiff::{SignedDuration, Timestamp};
pub use keepsake_agents::hooks::{Event, Hooks, Notice, Reply};
use keepsake_core::State;

use crate::history::{By, Compaction, Phase};
use crate::store::{lineage, told};
use crate::{AGENTS, Engine, Error, Location, Result, Snapshot};

/// An agent that is interrupted never says that its compaction ended.
const LONGEST_COMPACTION: SignedDuration = SignedDuration::from_mins(15);

pub fn of_agent(name: &str) -> Result<&'static dyn Hooks> {
    let agent = keepsake_agents::named(name)?;
    agent.hooks().ok_or_else(|| Error::usage(format!("{} has no hooks", agent.label())))
}

impl Engine {
    /// Takes note of an event, and gives the text that the model should get, if any. Verbs are the caller's to answer.
    pub fn hear(&self, agent: &str, notice: &Notice) -> Result<Option<String>> {
        let (room, snapshot) = (of_agent(agent)?.context_bytes(), || self.snapshot(&self.locate_noticed(notice)?));
        let note_compacting = |trigger: &Option<String>| {
            self.store.write(|db| told::set_compacting(db, agent, &notice.session, trigger.as_deref()))
        };
        let note_ended = || match self.store.read(|db| told::compacting(db, agent, &notice.session))? {
            Some(_) => self.store.write(|db| told::clear_compacting(db, agent, &notice.session)),
            None => Ok(()),
        };
        match &notice.event {
            Event::CompactionStarting { trigger } => note_compacting(trigger).map(|()| None),
            Event::CompactionEnded => note_ended().map(|()| None),
            Event::PinsWanted => self.pins_text(&snapshot()?, true, room),
            Event::StartAfterCompaction => {
                note_ended().unwrap_or_else(|error| tracing::debug!("the end was not recorded: {error}"));
                let snapshot = snapshot()?;
                if self.is_handing_over(&snapshot) {
                    return Ok(None);
                }
                // A window that still has a provider's count is the old one: the agent has yet to write the new.
                let is_old_window = snapshot.session.reports.iter().any(|report| report.exact);
                self.pins_text(&snapshot, is_old_window, room)
            }
            Event::Stop { window } => {
                note_ended()?;
                self.note_window(agent, notice, *window)?;
                self.look_after_turn(agent, &notice.session).map(|()| None)
            }
            Event::Verb(_) | Event::PossibleVerb(_) => Ok(None),
        }
    }

    /// The session that an agent's status line is drawn for, if the payload is an agent's.
    pub fn hear_status_line(&self, payload: &serde_json::Value) -> Option<Result<Snapshot>> {
        let (agent, notice) = AGENTS.iter().find_map(|agent| Some((agent, agent.hooks()?.status_line(payload)?)))?;
        if let Event::Stop { window } = notice.event {
            let noted = self.note_window(agent.name(), &notice, window);
            noted.unwrap_or_else(|error| tracing::debug!("the window was not recorded: {error}"));
        }
        Some(self.locate_noticed(&notice).and_then(|location| self.snapshot(&location)))
    }

    fn note_window(&self, agent: &str, notice: &Notice, window: Option<u64>) -> Result<()> {
        let Some(window) = window.and_then(|window| i64::try_from(window).ok()).filter(|window| *window > 0) else {
            return Ok(());
        };
        if self.store.read(|db| lineage::of(db, agent, &notice.session))?.is_some_and(|(_, old)| old == Some(window)) {
            return Ok(());
        }
        let Snapshot { location, session, .. } = self.snapshot(&self.locate_noticed(notice)?)?;
        self.store.write(|db| {
            lineage::ensure(db, &location, &session)?;
            told::set_window(db, &location, window)
        })
    }

    /// A compaction that is queued or running, ours or the agent's. It costs no scan of the transcript.
    pub fn compaction_under_way(&self, snapshot: &Snapshot) -> Option<Compaction> {
        let ours = self.our_compactions(snapshot, 1).ok().and_then(|mut ours| ours.pop());
        self.agent_compacting(snapshot).or(ours.filter(|ours| matches!(ours.phase, Phase::Queued | Phase::Running)))
    }

    pub fn locate_noticed(&self, notice: &Notice) -> Result<Location> {
        match &notice.transcript {
            Some(path) if path.is_file() => self.locate_file(path),
            _ => self.locate(&notice.session),
        }
    }

    /// The agent's own compaction, while its hooks say that one is under way.
    pub(crate) fn agent_compacting(&self, snapshot: &Snapshot) -> Option<Compaction> {
        let Location { agent, id, .. } = &snapshot.location;
        let (start, trigger) = self.store.read(|db| told::compacting(db, agent, id)).ok()??;
        let start = Timestamp::from_millisecond(start).ok()?;
        let is_under_way = snapshot.state != State::Ended
            && Timestamp::now().duration_since(start) < LONGEST_COMPACTION
            && snapshot.session.compactions.iter().all(|finished| finished.time < Some(start));
        is_under_way.then(|| Compaction {
            by: By::Agent,
            time: Some(start),
            trigger,
            pre_tokens: snapshot.occupancy.tokens,
            ..Compaction::default()
        })
    }
}
