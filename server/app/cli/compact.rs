//! `compact`.

use std::collections::BTreeMap;
use std::fmt::Write;

use clap::Args;
use keepsake_core::plan::{Action, KeepRecent, Profile};
use keepsake_core::text::{counted, short_count};
use keepsake_core::{ItemId, Kind};
use keepsake_engine::compact::{Outcome, Preview, Wish};
use keepsake_engine::history::Phase;
use keepsake_engine::{Context as _, Error, Result, Snapshot};

use super::model::{ModelChoice, interruptible};
use super::output::{AMBER, BOLD, CYAN, DIM, GREEN, PLAIN, paint, table};
use super::{Context, by_name};

#[derive(Args)]
pub struct Compact {
    /// Apply it; without this, nothing changes
    #[arg(long)]
    apply: bool,
    /// Cancel the compaction that waits for the agent to be idle
    #[arg(long, conflicts_with = "apply")]
    cancel: bool,
    /// Use the plan that a preview printed
    #[arg(long, value_name = "ID", conflicts_with_all = ["budget", "keep_recent", "profile", "selection", "threshold", "llm", "model", "instructions"])]
    plan: Option<ItemId>,
    /// Write a new session, even if the running one could be changed
    #[arg(long)]
    new_session: bool,
    /// The size to compact the history to [default: about 7% of it]
    #[arg(long, value_name = "TOKENS")]
    budget: Option<u64>,
    /// Exchanges that stay verbatim, or turns, as in `2turns` [default: 2]
    #[arg(long, value_name = "N")]
    keep_recent: Option<KeepRecent>,
    /// `balanced`, `conservative`, `aggressive` or `code-heavy`
    #[arg(long, value_parser = by_name::<Profile>)]
    profile: Option<Profile>,
    /// Compact these items alone
    #[arg(long, value_name = "ITEMS", group = "selection")]
    only: Option<String>,
    /// Compact the items up to and including this one
    #[arg(long, value_name = "ITEM", group = "selection")]
    up_to: Option<String>,
    /// Tick the items to compact
    #[arg(long, group = "selection")]
    select: bool,
    /// Do nothing unless the context holds more than this
    #[arg(long, value_name = "TOKENS")]
    threshold: Option<u64>,
    #[command(flatten)]
    summarizer: ModelChoice,
    /// What the model's summary should dwell on
    instructions: Option<String>,
    /// Edit the model's summary in $VISUAL or $EDITOR, and preview the result
    #[arg(long, conflicts_with = "apply")]
    edit: bool,
    /// Compact only if the automatic trigger says so
    #[arg(long, conflicts_with_all = ["apply", "plan", "budget", "keep_recent", "profile", "selection", "threshold"])]
    auto: bool,
    /// Like --auto, and take a history that passes the verifier as a yes
    #[arg(long, conflicts_with_all = ["apply", "plan", "budget", "keep_recent", "profile", "selection", "threshold"])]
    apply_if_valid: bool,
    /// List each item's decision, and print the digest
    #[arg(short, long)]
    verbose: bool,
}

impl Compact {
    pub fn run(self, context: &Context) -> Result<()> {
        if self.auto || self.apply_if_valid {
            return super::auto::step(context, self.apply_if_valid);
        }
        if context.is_piped() {
            if self.plan.is_some() || self.edit {
                return Err(Error::usage("A list on stdin is compacted at once, so --plan and --edit do not apply"));
            }
            let snapshot = context.snapshot()?;
            return super::filter::run(context, &snapshot.location, self.summarized_wish(context, &snapshot)?);
        }
        let engine = &context.engine;
        if self.cancel {
            return context.print(&engine.cancel(&context.location(true)?)?, |_| "Cancelled.\n".to_owned());
        }
        let kept = self.plan.map(|id| engine.kept_preview(id)).transpose()?;
        let location = match &kept {
            Some(preview) if context.session.is_none() => engine.locate(preview.session())?,
            _ => context.location(self.apply)?,
        };
        if self.apply {
            engine.sweep_if_due();
        }
        let session = engine.track(&location)?;
        let snapshot = session.snapshot();
        let mut preview = match kept {
            Some(preview) => preview,
            None => engine.preview(&snapshot, &self.summarized_wish(context, &snapshot)?)?,
        };
        if self.edit {
            // The summary is paid for, so it must outlive an editor that fails.
            engine.keep_preview(&preview)?;
            let edited = edit(context, &preview)?;
            preview = engine.preview(&snapshot, &preview.wish.with_edited_summary(&snapshot, &edited))?;
        }
        preview.wish.new_session |= self.new_session;
        let digest = preview.plan.digest().text.clone();
        let outcome = match self.apply {
            true => engine.apply_to(session, preview)?,
            false => engine.keep_preview(&preview).map(|()| preview.outcome())?,
        };
        context.print(&outcome, |outcome| match self.verbose && outcome.phase != Some(Phase::Skipped) {
            true => format!("{}\n{}\n\n{}", draw_decisions(&snapshot, outcome), paint(DIM, digest), draw(outcome)),
            false => draw(outcome),
        })
    }

    fn summarized_wish(&self, context: &Context, snapshot: &Snapshot) -> Result<Wish> {
        let wish = self.summarizer.put_in(self.wish(context, snapshot)?);
        interruptible(|is_cancelled| context.engine.summarize(snapshot, wish, is_cancelled))
    }

    fn wish(&self, context: &Context, snapshot: &Snapshot) -> Result<Wish> {
        let only = if self.select { Some(pick(context, snapshot, "Which items should be compacted?")?) } else { None };
        Ok(Wish {
            budget: self.budget,
            keep_recent: self.keep_recent,
            profile: self.profile,
            only: only.or(self.only.as_ref().map(|list| snapshot.select(list)).transpose()?),
            up_to: self
                .up_to
                .as_ref()
                .map(|name| snapshot.place(name))
                .transpose()?
                .map(|index| snapshot.session.items[index].id),
            threshold: self.threshold,
            instructions: self.instructions.clone().filter(|text| !text.trim().is_empty()),
            ..Wish::default()
        })
    }
}

/// The summary, as the user's editor leaves it.
fn edit(context: &Context, preview: &Preview) -> Result<String> {
    let Some(summary) = preview.wish.summary() else {
        let warnings = preview.outcome().warnings.join(" ");
        let hint = if warnings.is_empty() { "Ask for one with --llm.".to_owned() } else { warnings };
        return Err(Error::new("There is no summary to edit").hint(hint));
    };
    let environment = context.engine.environment();
    let editor = ["VISUAL", "EDITOR"].iter().find_map(|name| environment.variable(name)).unwrap_or("vi");
    let run = || {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("summary.md");
        std::io::Write::write_all(
            &mut keepsake_engine::platform::private_file().open(&path)?,
            summary.text.as_bytes(),
        )?;
        let words = shlex::split(editor).unwrap_or_default();
        let (program, arguments) = words.split_first().ok_or(std::io::ErrorKind::InvalidInput)?;
        let status = environment.command(program).args(arguments).arg(&path).status()?;
        if status.success() { std::fs::read_to_string(&path) } else { Err(std::io::Error::other(status.to_string())) }
    };
    let again = format!("To try again: keepsake compact --edit --plan {}", preview.plan.id);
    run().context(|| format!("Cannot edit the summary with `{editor}`")).map_err(|error| error.hint(again))
}

/// A tick-box list of the conversation's items.
pub fn pick(context: &Context, snapshot: &Snapshot, question: &str) -> Result<Vec<ItemId>> {
    if !context.can_ask() {
        return Err(Error::usage("Picking items needs a terminal").hint("Name them with --only."));
    }
    let items = snapshot
        .session
        .items
        .iter()
        .enumerate()
        .filter(|(_, item)| !matches!(item.kind, Kind::Preamble | Kind::Reasoning));
    let label = |index: usize| {
        format!("{index:>4} {:>6}  {}", short_count(snapshot.measure.tokens[index]), snapshot.headline(index, 64))
    };
    let (ids, labels): (Vec<ItemId>, Vec<String>) = items.map(|(index, item)| (item.id, label(index))).unzip();
    let picker = inquire::MultiSelect::new(question, labels)
        .with_page_size(18)
        .with_formatter(&|ticked| counted(ticked.len(), "item"));
    Ok(picker.raw_prompt().context(|| "Nothing was picked")?.into_iter().map(|ticked| ids[ticked.index]).collect())
}

fn action_style(action: Action) -> anstyle::Style {
    match action {
        Action::Keep => GREEN,
        Action::Clip | Action::Stub | Action::Redact => AMBER,
        Action::Fold | Action::Drop => PLAIN,
    }
}

fn change(before: u64, after: u64) -> String {
    if before == after { short_count(before) } else { format!("{} → {}", short_count(before), short_count(after)) }
}

pub fn draw(outcome: &Outcome) -> String {
    let warnings: String = outcome.warnings.iter().map(|warning| paint(AMBER, warning) + "\n").collect();
    if outcome.phase == Some(Phase::Skipped) {
        return warnings + "Nothing was written.\n";
    }
    if outcome.phase == Some(Phase::Queued) {
        return format!("{warnings}To cancel: {}\n", paint(CYAN, "keepsake compact --cancel"));
    }
    let (before, after) = (outcome.before.tokens, outcome.after.tokens);
    let freed = (before.saturating_sub(after) * 100).checked_div(before).unwrap_or(0);
    let heading = format!(
        "{}: {} → ~{} tokens",
        if outcome.applied { "Compacted" } else { "Preview" },
        short_count(before),
        short_count(after)
    );
    let mut out = format!(
        "{} {}\n",
        paint(BOLD, heading),
        paint(DIM, format!("({freed}% freed, system prompt and tools included)"))
    );
    let mut groups = BTreeMap::<_, (usize, u64, u64)>::new();
    for decision in &outcome.decisions {
        let group = groups.entry((decision.action, &decision.reason)).or_default();
        *group = (group.0 + 1, group.1 + decision.tokens_before, group.2 + decision.tokens_after);
    }
    let rows = groups.into_iter().map(|((action, reason), (count, before, after))| {
        [
            (action_style(action), action.name().to_owned()),
            (PLAIN, count.to_string()),
            (PLAIN, change(before, after)),
            (DIM, reason.clone()),
        ]
    });
    let _ = write!(out, "\n{}\n{warnings}", table(["ACTION", ">ITEMS", ">TOKENS", "WHY"], rows));
    if let Some(summary) = outcome.summary.as_ref().filter(|_| !outcome.applied) {
        let _ = writeln!(
            out,
            "{}\n{}\n",
            paint(BOLD, "Summary written by a model, which may be wrong:"),
            paint(PLAIN, summary)
        );
    }
    if let Some(bill) = outcome.summarizer.as_ref().and_then(|report| report.sentence()) {
        let _ = writeln!(out, "{}", paint(PLAIN, bill));
    }
    if let Some(cost) = outcome.cache_cost.filter(|_| !outcome.applied) {
        let _ = writeln!(out, "{}", cost.sentence());
    }
    let _ = match (&outcome.resume_command, &outcome.session) {
        _ if !outcome.applied => writeln!(
            out,
            "Nothing has changed yet. To apply: {}",
            paint(CYAN, format!("keepsake compact --apply --plan {}", outcome.plan_id))
        ),
        _ if outcome.phase == Some(Phase::Done) => writeln!(out, "The session goes on with the new history."),
        (Some(command), _) => {
            writeln!(out, "To go on in the new session: {}", paint(CYAN, command))
        }
        (None, Some(session)) => {
            writeln!(out, "The old session is unchanged. The new one is {}", paint(CYAN, session.path.display()))
        }
        (None, None) => Ok(()),
    };
    out
}

fn draw_decisions(snapshot: &Snapshot, outcome: &Outcome) -> String {
    let rows = outcome.decisions.iter().map(|decision| {
        [
            (CYAN, decision.id.to_string()),
            (action_style(decision.action), decision.action.name().to_owned()),
            (PLAIN, change(decision.tokens_before, decision.tokens_after)),
            (
                PLAIN,
                snapshot.session.index_of(decision.id).map(|index| snapshot.headline(index, 48)).unwrap_or_default(),
            ),
            (DIM, decision.reason.clone()),
        ]
    });
    table(["ID", "ACTION", ">TOKENS", "TEXT", "WHY"], rows)
}
