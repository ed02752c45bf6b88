//! When to start a compaction for the user: one pure state machine, whose guards keep it from looping or spending.

mod risk;
mod settings;
#[cfg(test)]
mod tests;

pub use risk::{Risk, RiskLevel};
use serde::{Deserialize, Serialize};
pub use settings::{Confirm, Mode, Settings, Unattended};

/// A run gets this many compactions that cost money. Later ones use the digest alone.
const MOST_PAID: u8 = 5;
/// After this many tries that did not relieve the pressure, or on the same input, there is no other.
const MOST_TRIES: u8 = 2;

/// How urgent a compaction is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Pressure {
    /// Worth it only for a large gain at a low risk.
    Evaluate,
    Recommend,
    Force,
    /// The provider has refused a request.
    Overflow,
}

/// A session at one moment.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// In seconds.
    pub time: i64,
    pub tokens: u64,
    /// Of the point where the agent compacts by itself.
    pub percent: u64,
    pub reply_fits: bool,
    pub has_overflowed: bool,
    /// Name the newest turn and the one before it.
    pub turns: [u64; 2],
    /// Changes when the history does.
    pub input: u64,
    pub is_at_boundary: bool,
    /// A commit, rebase, merge, migration or deploy that is under way.
    pub operation: Option<String>,
    /// Whether a compaction would call a model.
    pub is_paid: bool,
}

/// What only a plan can tell. It is asked for last, since it costs the most.
#[derive(Clone, Copy, Debug)]
pub struct Prospect {
    /// The percentage of the request that would be freed.
    pub gain: u64,
    pub risk: RiskLevel,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// Nothing to do, for this reason.
    Hold(String),
    Ask(Pressure),
    Apply(Pressure),
    /// The trigger has just turned itself off. The text says why, and what to do.
    TurnOff(String),
}

/// The state of one session's trigger.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Counters {
    /// The last try, or the last time that the user said "later".
    last: Option<Moment>,
    /// Set by a try, until occupancy has fallen below `rearm_below`.
    pub is_disarmed: bool,
    /// The highest pressure that the user has been asked about.
    asked: Option<Pressure>,
    /// The input that was last found not to be worth it.
    declined_input: Option<u64>,
    overflow_turn: Option<u64>,
    same_input: (u64, u8),
    pub tries_without_progress: u8,
    pub paid: u8,
    /// Why it turned itself off.
    pub turned_off: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Moment {
    time: i64,
    turn: u64,
    /// The fewest tokens seen since.
    tokens: u64,
}

impl Observation {
    pub fn pressure(&self, settings: &Settings) -> Option<Pressure> {
        match self.percent {
            _ if self.has_overflowed => Some(Pressure::Overflow),
            percent if percent >= settings.force_at.into() || !self.reply_fits => Some(Pressure::Force),
            percent if percent >= settings.recommend_at.into() => Some(Pressure::Recommend),
            percent => (percent >= settings.evaluate_at.into()).then_some(Pressure::Evaluate),
        }
    }
}

impl Counters {
    /// Follow [`Verdict::Apply`], or a yes to [`Verdict::Ask`], with [`Self::record_try`].
    pub fn step(
        &mut self,
        mode: Mode,
        settings: &Settings,
        now: &Observation,
        prospect: impl FnOnce() -> Prospect,
    ) -> Verdict {
        let hold = |reason: &str| Verdict::Hold(reason.to_owned());
        self.notice_relief(settings, now);
        let Some(pressure) = now.pressure(settings) else { return hold("there is room") };
        if let Some(reason) = self.guard(mode, settings, now, pressure) {
            return hold(reason);
        }
        if let Some(operation) = now.operation.as_ref().filter(|_| pressure != Pressure::Overflow) {
            return hold(operation);
        }
        if pressure != Pressure::Overflow && self.tries_without_progress >= MOST_TRIES {
            let reason = "two compactions in a row did not make room. Unpin or drop large items, or resume the compacted \
                          session or start a new one; then run `keepsake auto enable`";
            return Verdict::TurnOff(self.turned_off.insert(reason.to_owned()).clone());
        }
        if self.declined_input == Some(now.input) && pressure == Pressure::Evaluate {
            return hold("the gain is too small, or the risk not low");
        }
        let Prospect { gain, risk } = prospect();
        if pressure == Pressure::Evaluate && (gain < settings.min_gain.into() || risk != RiskLevel::Low) {
            self.declined_input = Some(now.input);
            return hold("the gain is too small, or the risk not low");
        }
        let wants_yes = match settings.confirm {
            Confirm::UnlessLowRisk => risk != RiskLevel::Low,
            Confirm::IfCritical => risk == RiskLevel::Critical,
            Confirm::Never => false,
        };
        if mode == Mode::Apply && !wants_yes {
            return Verdict::Apply(pressure);
        }
        self.asked = Some(pressure);
        Verdict::Ask(pressure)
    }

    fn notice_relief(&mut self, settings: &Settings, now: &Observation) {
        if let Some(last) = &mut self.last {
            last.tokens = last.tokens.min(now.tokens);
        }
        if now.pressure(settings).is_none() {
            (self.tries_without_progress, self.asked) = (0, None);
            self.is_disarmed &= now.percent >= settings.rearm_below.into();
        }
    }

    fn guard(&self, mode: Mode, settings: &Settings, now: &Observation, pressure: Pressure) -> Option<&'static str> {
        let since = |test: &dyn Fn(&Moment) -> bool| self.last.as_ref().is_some_and(test);
        let always = [
            (mode == Mode::Off, "automatic compaction is off"),
            (!now.is_at_boundary, "the agent is not idle"),
            (self.asked >= Some(pressure), "the user has been asked"),
            (self.same_input.0 == now.input && self.same_input.1 >= MOST_TRIES, "this history was tried twice"),
            (
                pressure == Pressure::Overflow && self.overflow_turn == Some(now.turns[0]),
                "this turn's overflow was handled",
            ),
        ];
        let short_of_overflow = [
            (self.turned_off.is_some(), "it turned itself off"),
            (self.is_disarmed && pressure < Pressure::Force, "occupancy has not fallen far enough since the last one"),
            (since(&|last| now.turns.contains(&last.turn)), "the last one was in this turn or the one before"),
            (since(&|last| now.time < last.time + i64::from(settings.cooldown_seconds)), "it is cooling down"),
            (
                since(&|last| now.tokens < last.tokens.saturating_add(settings.min_new_tokens)),
                "too little is new since the last one",
            ),
        ];
        let others = short_of_overflow.into_iter().filter(|_| pressure != Pressure::Overflow);
        always.into_iter().chain(others).find(|(holds, _)| *holds).map(|(_, reason)| reason)
    }

    /// Counts a try before it starts, so that one that crashes counts too. Says whether it may call a model.
    pub fn record_try(&mut self, now: &Observation) -> bool {
        self.postpone(now);
        self.is_disarmed = true;
        self.tries_without_progress = self.tries_without_progress.saturating_add(1);
        self.same_input =
            (now.input, if self.same_input.0 == now.input { self.same_input.1.saturating_add(1) } else { 1 });
        let may_pay = now.is_paid && self.paid < MOST_PAID;
        self.paid += u8::from(may_pay);
        may_pay
    }

    /// "Later": the question comes again once the guards allow.
    pub fn postpone(&mut self, now: &Observation) {
        (self.last, self.asked) = (Some(Moment { time: now.time, turn: now.turns[0], tokens: now.tokens }), None);
        if now.has_overflowed {
            self.overflow_turn = Some(now.turns[0]);
        }
    }

    /// Lifts the waiting guards. What has been paid still counts.
    pub fn reset(&mut self) {
        *self = Self { paid: self.paid, ..Self::default() };
    }
}
