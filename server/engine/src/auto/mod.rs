//! Automatic compaction: the trigger, with its counters in the store so that editors and hooks act as one.

mod observe;

use std::sync::atomic::AtomicBool;

use keepsake_core::plan::KeepRecent;
use keepsake_core::text::short_count;
use keepsake_core::trigger::{Counters, Mode, Observation, Pressure, Prospect, Risk, Settings, Unattended, Verdict};
use serde::{Deserialize, Serialize};

use crate::compact::{Outcome, Wish};
use crate::store::triggers;
use crate::{Context, Engine, Error, Location, Result, Snapshot};

/// How the trigger of each of our automatic compactions starts, in the history.
const TRIGGER: &str = "auto (";

/// What the user chose for one session, and its counters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    mode: Option<Mode>,
    threshold: Option<u8>,
    pub(crate) keep: Option<KeepRecent>,
    counters: Counters,
}

/// A change for one session.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    /// Without a mode: that of the settings, or `ask` if they say `off`.
    Enable(Option<Mode>),
    Disable,
    Threshold(u8),
    Keep(KeepRecent),
    ResetCooldown,
    /// The answer "later".
    Postpone,
}

/// What `auto status` and `auto assess` tell.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Assessment {
    pub mode: Mode,
    pub settings: Settings,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_recent: Option<KeepRecent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pressure: Option<Pressure>,
    pub risk: Risk,
    /// The percentage of the request that a compaction would free.
    pub gain: u64,
    /// What the trigger would do now, and why.
    pub next: String,
    pub counters: Counters,
}

/// A compaction that the trigger calls for.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub question: String,
    pub wish: Wish,
    observation: Observation,
}

/// What came of a look at the trigger.
#[derive(Debug)]
pub enum Step {
    /// Nothing, for this reason.
    Held(String),
    /// This process alone is to ask. Follow a yes with [`Engine::accept`].
    Ask(Box<Proposal>),
    Applied(Box<Outcome>),
    /// The user should be told this.
    TurnedOff(String),
}

/// Who looks at the trigger.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Looker {
    Editor,
    /// A command, which may compact an ended session too.
    Terminal,
    /// A hook at the end of a turn, or a command with no one to ask. `None` follows the settings.
    Unattended(Option<Unattended>),
}

impl Proposal {
    pub const APPLY: &str = "Apply";
    pub const ESSENCE: &str = "Add essence";
    pub const REVIEW: &str = "Review";
    pub const LATER: &str = "Later";
    pub const ANSWERS: [&str; 5] = [Self::APPLY, Self::ESSENCE, Self::REVIEW, Self::LATER, "Not for this session"];
}

impl Record {
    fn mode(&self, snapshot: &Snapshot) -> Mode {
        self.mode.unwrap_or(snapshot.settings.config.auto)
    }

    fn settings(&self, snapshot: &Snapshot) -> Settings {
        let config = &snapshot.settings.config;
        self.threshold
            .or(config.auto_threshold)
            .map_or(config.trigger.clone(), |percent| config.trigger.with_threshold(percent))
    }
}

impl Engine {
    pub(crate) fn trigger_record(&self, location: &Location) -> Result<Record> {
        self.store.read(|db| triggers::get(db, location.agent, &location.id))
    }

    fn change_record<T>(&self, location: &Location, change: impl FnOnce(&mut Record) -> T) -> Result<T> {
        self.store.write(|db| {
            let mut record = triggers::get(db, location.agent, &location.id)?;
            let value = change(&mut record);
            triggers::put(db, location.agent, &location.id, &record).map(|()| value)
        })
    }

    pub fn order(&self, snapshot: &Snapshot, order: Order) -> Result<()> {
        if matches!(order, Order::Threshold(percent) if !(2..=100).contains(&percent)) {
            return Err(Error::usage("The threshold is a percentage from 2 to 100"));
        }
        let usual = Some(snapshot.settings.config.auto).filter(|mode| *mode != Mode::Off).unwrap_or(Mode::Ask);
        self.change_record(&snapshot.location, |record| match order {
            Order::Enable(mode) => (record.mode, record.counters) = (Some(mode.unwrap_or(usual)), Counters::default()),
            Order::Disable => record.mode = Some(Mode::Off),
            Order::Threshold(percent) => record.threshold = Some(percent),
            Order::Keep(count) => record.keep = Some(count),
            Order::ResetCooldown => record.counters.reset(),
            Order::Postpone => record.counters.postpone(&observe::observe(snapshot, false)),
        })
    }

    fn prospect(&self, snapshot: &Snapshot, wish: &Wish) -> Result<(u64, u64, Risk)> {
        let outcome = self.preview(snapshot, wish)?.outcome();
        let (before, after) = (outcome.before.tokens, outcome.after.tokens);
        let gain = (before.saturating_sub(after) * 100).checked_div(before).unwrap_or(0);
        Ok((gain, after, Risk::of(&snapshot.session, &snapshot.measure, &snapshot.treatments)))
    }

    /// What the trigger makes of the session now. It changes nothing.
    pub fn assess(&self, snapshot: &Snapshot) -> Result<Assessment> {
        let (record, (gain, _, risk)) =
            (self.trigger_record(&snapshot.location)?, self.prospect(snapshot, &Wish::default())?);
        let (mode, settings) = (record.mode(snapshot), record.settings(snapshot));
        let now = Observation { operation: observe::operation(snapshot), ..observe::observe(snapshot, true) };
        let next = match record.counters.clone().step(mode, &settings, &now, || Prospect { gain, risk: risk.level }) {
            Verdict::Hold(reason) => format!("wait: {reason}"),
            Verdict::Ask(_) => "ask, once the agent is idle".to_owned(),
            Verdict::Apply(_) => "compact, once the agent is idle".to_owned(),
            Verdict::TurnOff(reason) => format!("turn itself off: {reason}"),
        };
        Ok(Assessment {
            mode,
            pressure: now.pressure(&settings),
            settings,
            keep_recent: record.keep,
            risk,
            gain,
            next,
            counters: record.counters,
        })
    }

    /// For a hook at the end of a turn. The look runs apart, since a summary takes longer than a hook may.
    pub(crate) fn look_after_turn(&self, agent: &str, session: &str) -> Result<()> {
        let config = &self.settings(None).config;
        let mode = self.store.read(|db| triggers::get(db, agent, session))?.mode.unwrap_or(config.auto);
        if mode == Mode::Off || mode == Mode::Ask && config.trigger.without_terminal == Unattended::Postpone {
            return Ok(());
        }
        self.start_apart(&["compact", "--auto"], session).context(|| "Cannot start automatic compaction")
    }

    /// Undoes the last compaction if it was automatic, and turns the trigger off so that it does not repeat it.
    pub fn roll_back(&self, snapshot: &Snapshot) -> Result<Outcome> {
        let last = self.history(snapshot)?.into_iter().find(|compaction| compaction.number.is_some());
        let last = last.filter(|last| last.trigger.as_ref().is_some_and(|trigger| trigger.starts_with(TRIGGER)));
        let last = last.ok_or_else(|| {
            Error::new("The last compaction was not keepsake's automatic one").hint("`keepsake undo` undoes any.")
        })?;
        let wish = self.undoing(snapshot, last.number)?.wish(false)?;
        self.order(snapshot, Order::Disable)?;
        self.compact(&snapshot.location, &wish)
    }

    /// Looks at the trigger once, and compacts if it says so. Below the thresholds this plans and writes nothing.
    pub fn step(&self, snapshot: &Snapshot, looker: Looker) -> Result<Step> {
        let before = self.trigger_record(&snapshot.location)?;
        let (mode, settings, mut record) = (before.mode(snapshot), before.settings(snapshot), before.clone());
        let mut now = observe::observe(snapshot, false);
        now.is_at_boundary |= match looker {
            Looker::Editor => false,
            Looker::Terminal => snapshot.state == keepsake_core::State::Ended,
            // A compaction for a busy agent is queued until its next boundary.
            Looker::Unattended(_) => true,
        };
        let mut wish = Wish::default();
        if let Some(pressure) = now.pressure(&settings).filter(|_| now.is_at_boundary) {
            now.operation = observe::operation(snapshot);
            let config = &snapshot.settings.config;
            let tail = record.keep.or(config.keep_recent).unwrap_or(config.profile.keep_recent());
            wish.keep_recent = (pressure == Pressure::Overflow).then(|| tail.halved());
        }
        let mut prospect = None;
        let verdict =
            record.counters.step(mode, &settings, &now, || match prospect.insert(self.prospect(snapshot, &wish)) {
                Ok((gain, _, risk)) => Prospect { gain: *gain, risk: risk.level },
                Err(_) => Prospect { gain: 0, risk: keepsake_core::trigger::RiskLevel::Critical },
            });
        let prospect = prospect.transpose()?;
        let unattended = if let Looker::Unattended(choice) = looker {
            Some(choice.unwrap_or(settings.without_terminal))
        } else {
            None
        };
        let verdict = match (verdict, unattended) {
            (Verdict::Ask(_), Some(Unattended::Postpone)) => {
                return Ok(Step::Held("there is no one to ask".to_owned()));
            }
            (Verdict::Ask(pressure), Some(Unattended::ApplyIfValid)) => Verdict::Apply(pressure),
            (Verdict::Ask(_), Some(Unattended::Disable)) => {
                record.mode = Some(Mode::Off);
                Verdict::TurnOff("there was no one to ask. Run `keepsake auto enable` to turn it on again".to_owned())
            }
            (verdict, _) => verdict,
        };
        let may_pay = matches!(verdict, Verdict::Apply(_)) && record.counters.record_try(&now);
        // Of the processes that saw the same record, the first to store its successor is the one that acts.
        let claim = |stored: &mut Record| (*stored == before).then(|| *stored = record.clone()).is_some();
        if record != before && !self.change_record(&snapshot.location, claim)? {
            return Ok(Step::Held("another process is seeing to it".to_owned()));
        }
        let (pressure, (_, after, risk)) = match (&verdict, prospect) {
            (Verdict::Ask(pressure) | Verdict::Apply(pressure), Some(prospect)) => (pressure, prospect),
            (Verdict::TurnOff(reason), _) => {
                return Ok(Step::TurnedOff(format!("Automatic compaction is off for this session: {reason}.")));
            }
            (Verdict::Hold(reason), _) => return Ok(Step::Held(reason.clone())),
            _ => unreachable!("the trigger looks at the prospect before it acts"),
        };
        let [pressure, level] = [serde_json::json!(pressure), serde_json::json!(risk.level)]
            .map(|name| name.as_str().unwrap_or_default().to_owned());
        wish.trigger = Some(format!("{TRIGGER}{pressure} at {}%, {level} risk)", now.percent));
        if matches!(verdict, Verdict::Apply(_)) {
            return Ok(Step::Applied(Box::new(self.compact_for_trigger(
                snapshot,
                wish,
                may_pay,
                &AtomicBool::new(false),
            )?)));
        }
        let (sign, tokens, after) = (snapshot.occupancy.sign(), short_count(now.tokens), short_count(after));
        let question = format!(
            "The context is {sign}{}% full. Compact it from {sign}{tokens} to ~{after} tokens? The risk is {level}.",
            now.percent
        );
        Ok(Step::Ask(Box::new(Proposal { question, wish, observation: now })))
    }

    /// The user's yes. It plans from the session as it is by then.
    pub fn accept(&self, location: &Location, proposal: Proposal, is_cancelled: &AtomicBool) -> Result<Outcome> {
        let snapshot = self.snapshot(location)?;
        // A question can stay open for long, and the history may have been compacted meanwhile.
        let wish = Wish { threshold: Some(proposal.observation.tokens / 4 * 3), ..proposal.wish };
        let may_pay =
            self.change_record(location, |record| record.counters.record_try(&observe::observe(&snapshot, true)))?;
        self.compact_for_trigger(&snapshot, wish, may_pay, is_cancelled)
    }

    fn compact_for_trigger(
        &self,
        snapshot: &Snapshot,
        wish: Wish,
        may_pay: bool,
        is_cancelled: &AtomicBool,
    ) -> Result<Outcome> {
        let wish = if may_pay { self.summarize(snapshot, wish, is_cancelled)? } else { wish };
        if is_cancelled.load(std::sync::atomic::Ordering::Relaxed) {
            return Err(Error::new("The compaction was cancelled"));
        }
        self.apply(&snapshot.location, self.preview(snapshot, &wish)?)
    }
}
