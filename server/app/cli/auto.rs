//! `auto`, and the question that automatic compaction asks in a terminal.

use clap::Subcommand;
use keepsake_core::plan::KeepRecent;
use keepsake_core::trigger::{Mode, Unattended};
use keepsake_engine::auto::{Assessment, Looker, Order, Proposal, Step};
use keepsake_engine::{Context as _, Result, Snapshot};

use super::output::{self, DIM, PLAIN, name_of, table};
use super::{Context, by_name, compact};

#[derive(Subcommand)]
pub enum Auto {
    /// Show this session's mode, thresholds and guards
    Status,
    /// Show the pressure, gain and risk of compacting now
    Assess,
    /// Turn it on for this session, and start its counts afresh
    Enable {
        /// `ask` or `apply` [default: from the settings]
        #[arg(value_parser = by_name::<Mode>)]
        mode: Option<Mode>,
    },
    /// Turn it off for this session
    Disable,
    /// Act from this percentage on, in this session
    Threshold {
        /// Of the point where the agent compacts by itself
        percent: u8,
    },
    /// Keep this much verbatim in this session's compactions
    Keep {
        /// Exchanges, or turns, as in `2turns`
        count: KeepRecent,
    },
    /// Lift the waiting guards
    ResetCooldown,
    /// Undo the last automatic compaction, and turn it off for this session
    Rollback,
}

impl Auto {
    pub fn run(self, context: &Context) -> Result<()> {
        let engine = &context.engine;
        let order = match self {
            Self::Status => return context.print(&engine.assess(&context.snapshot()?)?, draw_status),
            Self::Assess => return context.print(&engine.assess(&context.snapshot()?)?, draw_assessment),
            Self::Rollback => return context.print(&engine.roll_back(&context.snapshot_to_change()?)?, compact::draw),
            Self::Enable { mode } => Order::Enable(mode),
            Self::Disable => Order::Disable,
            Self::Threshold { percent } => Order::Threshold(percent),
            Self::Keep { count } => Order::Keep(count),
            Self::ResetCooldown => Order::ResetCooldown,
        };
        let snapshot = context.snapshot_to_change()?;
        engine.order(&snapshot, order)?;
        context.print(&engine.assess(&snapshot)?, draw_status)
    }
}

fn facts<const N: usize>(rows: [(&str, Option<String>); N]) -> String {
    table(["", ""], rows.into_iter().filter_map(|(name, value)| Some([(DIM, name.to_owned()), (PLAIN, value?)])))
}

fn draw_status(assessment: &Assessment) -> String {
    let Assessment { settings, counters, .. } = assessment;
    let (evaluate, recommend, force) = (settings.evaluate_at, settings.recommend_at, settings.force_at);
    facts([
        ("Mode", Some(name_of(assessment.mode))),
        ("Thresholds", Some(format!("evaluate at {evaluate}%, recommend at {recommend}%, force at {force}%"))),
        ("Keeps", assessment.keep_recent.map(|count| count.to_string())),
        ("Re-arms", counters.is_disarmed.then(|| format!("below {}%", settings.rearm_below))),
        ("Paid summaries", (counters.paid > 0).then(|| counters.paid.to_string())),
        ("Turned off", counters.turned_off.clone()),
        ("Now it would", Some(assessment.next.clone())),
    ])
}

fn draw_assessment(assessment: &Assessment) -> String {
    let risk = &assessment.risk;
    facts([
        ("Pressure", Some(assessment.pressure.map_or("none".to_owned(), name_of))),
        ("Gain", Some(format!("{}%", assessment.gain))),
        ("Risk", Some(format!("{} ({} of 100)", name_of(risk.level), risk.score))),
        ("  Pinned share", Some(format!("{}%", risk.pinned_percent))),
        ("  Pending steps", Some(risk.pending_steps.to_string())),
        ("  Files that you changed", Some(risk.files_changed_by_user.to_string())),
        ("  Open questions", Some(risk.open_questions.to_string())),
        ("Now it would", Some(assessment.next.clone())),
    ])
}

/// `compact --auto`: one look at the trigger.
pub fn step(context: &Context, apply_if_valid: bool) -> Result<()> {
    let snapshot = context.snapshot_to_change()?;
    let looker = match (apply_if_valid, context.can_ask()) {
        (true, _) => Looker::Unattended(Some(Unattended::ApplyIfValid)),
        (false, true) => Looker::Terminal,
        (false, false) => Looker::Unattended(None),
    };
    let reason = match context.engine.step(&snapshot, looker)? {
        Step::Applied(outcome) => return context.print(&*outcome, compact::draw),
        Step::Ask(proposal) => return ask(context, &snapshot, *proposal),
        Step::Held(reason) => format!("Not compacting: {}.", reason.trim_end_matches('.')),
        Step::TurnedOff(message) => message,
    };
    context.print(&serde_json::json!({"applied": false, "phase": "skipped", "warnings": [reason]}), |_| {
        output::paint(PLAIN, &reason) + "\n"
    })
}

fn ask(context: &Context, snapshot: &Snapshot, proposal: Proposal) -> Result<()> {
    let engine = &context.engine;
    loop {
        match inquire::Select::new(&proposal.question, Proposal::ANSWERS.to_vec()).prompt().unwrap_or(Proposal::LATER) {
            Proposal::APPLY => {
                return context.print(&engine.accept(&snapshot.location, proposal, &false.into())?, compact::draw);
            }
            Proposal::ESSENCE => {
                let text =
                    inquire::Text::new("What must this compaction keep?").prompt().context(|| "No note was given")?;
                engine.note(snapshot, &text, true)?;
            }
            Proposal::REVIEW => {
                let preview = engine.preview(&engine.snapshot(&snapshot.location)?, &proposal.wish)?;
                engine.keep_preview(&preview)?;
                output::write(&compact::draw(&preview.outcome()))?;
            }
            Proposal::LATER => return engine.order(snapshot, Order::Postpone),
            _ => return engine.order(snapshot, Order::Disable),
        }
    }
}
