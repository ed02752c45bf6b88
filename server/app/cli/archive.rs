//! `history`, `show`, `recall`, `restore`, `undo`, `gc` and `forget`.

use std::io::IsTerminal;

use clap::Args;
use keepsake_core::ItemId;
use keepsake_core::text::{counted, short_count};
use keepsake_engine::compact::Wish;
use keepsake_engine::history::{Compaction, Phase};
use keepsake_engine::restore::Comeback;
use keepsake_engine::retention::Archive;
use keepsake_engine::{Error, Result, Snapshot};

use super::Context;
use super::output::{self, BOLD, CYAN, DIM, PLAIN, RED, name_of, paint, table};

pub fn history(context: &Context) -> Result<()> {
    let snapshot = context.snapshot()?;
    let history: Vec<_> = context.engine.history(&snapshot)?.into_iter().map(Compaction::brief).collect();
    let others = match context.engine.other_archives(&snapshot)? {
        0 => String::new(),
        count => paint(DIM, format!("Other sessions have {}.", counted(count as usize, "archive"))) + "\n",
    };
    context.print(&history, |history| {
        let row = |compaction: &Compaction| {
            [
                (CYAN, compaction.number.map(|number| number.to_string()).unwrap_or_default()),
                (DIM, compaction.time.map(output::ago).unwrap_or_default()),
                (PLAIN, name_of(compaction.by)),
                (PLAIN, compaction.trigger.clone().unwrap_or_default()),
                (if compaction.phase == Phase::Failed { RED } else { PLAIN }, compaction.phase.label().to_owned()),
                (PLAIN, compaction.took().unwrap_or_default()),
                (PLAIN, compaction.error.clone().unwrap_or_else(|| compaction.figures())),
            ]
        };
        match history.is_empty() {
            true => "This session has not been compacted.\n".to_owned() + &others,
            false => {
                table([">#", "WHEN", "BY", "TRIGGER", "PHASE", ">TOOK", "RESULT"], history.iter().map(row)) + &others
            }
        }
    })
}

pub fn show(context: &Context, number: usize) -> Result<()> {
    context.print(&context.engine.show(&context.snapshot()?, number)?, |compaction| {
        let listed = |texts: &[String]| (!texts.is_empty()).then(|| texts.join("; "));
        let facts = [
            ("When", compaction.time.map(|time| format!("{time:.0} ({})", output::ago(time)))),
            ("Trigger", compaction.trigger.clone()),
            ("Route", compaction.route.clone()),
            (
                "Items",
                compaction.pre_items.zip(compaction.post_items).map(|(before, after)| format!("{before} → {after}")),
            ),
            ("Took", compaction.took()),
            ("Verification", compaction.verification.clone()),
            ("Chosen", listed(&compaction.choices)),
            ("Warnings", listed(&compaction.warnings)),
            ("Resume", compaction.resume_command.clone()),
        ];
        let rows = facts.into_iter().filter_map(|(name, value)| Some([(DIM, name.to_owned()), (PLAIN, value?)]));
        let summary = paint(PLAIN, compaction.summary.as_deref().unwrap_or("No summary is recorded."));
        format!("{}\n{}\n{summary}\n", paint(BOLD, compaction.headline()), table(["", ""], rows))
    })
}

pub fn recall(context: &Context, id: ItemId) -> Result<()> {
    // A model that runs this in some other folder, or beside a second session, still means its own item.
    let item = match context.snapshot().and_then(|snapshot| context.engine.recall(&snapshot, id)) {
        Err(error) if context.session.is_none() => context.engine.recall_from_any_archive(id)?.ok_or(error)?,
        item => item?,
    };
    let text = item.full_text();
    if context.json {
        let (call, result) = (item.call.as_ref(), item.call.as_ref().map(|_| &item.text));
        let mut recalled = serde_json::json!({"id": id, "kind": item.kind, "text": text, "call": call, "result": result, "images": item.images});
        recalled
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| !value.is_null() && *value != serde_json::json!([])));
        return context.print(&recalled, |_| String::new());
    }
    // A pipe gets the exact bytes, and a terminal nothing that could steer it.
    output::write_plain(&if std::io::stdout().is_terminal() {
        output::printable(&text) + "\n"
    } else {
        text.into_owned()
    })
}

/// How `restore` and `undo` hand over.
#[derive(Args)]
pub struct Return {
    /// If not all of it fits, bring back the newest items that do
    #[arg(long)]
    partial: bool,
    /// Write a new session, even if the running one could be changed
    #[arg(long)]
    new_session: bool,
}

impl Return {
    pub fn restore(&self, context: &Context, items: &[String]) -> Result<()> {
        let snapshot = context.snapshot_to_change()?;
        self.run(context, &snapshot, &context.engine.restoring(&snapshot, &items.join(","))?)
    }

    pub fn undo(&self, context: &Context, number: Option<usize>) -> Result<()> {
        let snapshot = context.snapshot_to_change()?;
        self.run(context, &snapshot, &context.engine.undoing(&snapshot, number)?)
    }

    fn run(&self, context: &Context, snapshot: &Snapshot, comeback: &Comeback) -> Result<()> {
        let shortfall = comeback.shortfall();
        let is_partial =
            self.partial || shortfall.as_ref().is_some_and(|it| context.agrees(&format!("{it}. Take those?")));
        let done = format!("Brought back {}{}", if shortfall.is_some() { "part of " } else { "" }, comeback.what);
        bring(context, snapshot, comeback.wish(is_partial)?, self.new_session, &done)
    }
}

/// Hands over a history that gains something, and says how that ended.
pub fn bring(context: &Context, snapshot: &Snapshot, wish: Wish, new_session: bool, done: &str) -> Result<()> {
    context.print(&context.engine.compact(&snapshot.location, &Wish { new_session, ..wish })?, |outcome| {
        outcome.warnings.iter().for_each(output::warn);
        let [before, after] = [outcome.before.tokens, outcome.after.tokens].map(short_count);
        let heading = match outcome.phase.filter(|_| !outcome.applied) {
            Some(phase) => format!("The hand-over is {}", phase.label()),
            None => done.to_owned(),
        };
        let path = outcome.session.as_ref().map(|session| session.path.display().to_string());
        let next = outcome.resume_command.clone().or(path).filter(|_| outcome.phase == Some(Phase::AwaitingResume));
        let next = next.map(|next| format!("To go on in the new session: {}\n", paint(CYAN, next)));
        format!("{}\n{}", paint(BOLD, format!("{heading}: {before} → ~{after} tokens")), next.unwrap_or_default())
    })
}

pub fn gc(context: &Context, is_dry: bool) -> Result<()> {
    context.print(&context.engine.sweep(is_dry)?, |archives| {
        let deleted = if is_dry { "would be deleted" } else { "deleted" };
        let row = |archive: &Archive| {
            [
                (CYAN, archive.sessions.last().cloned().unwrap_or_default()),
                (PLAIN, archive.items.to_string()),
                (PLAIN, archive.size()),
                if archive.delete { (RED, deleted.to_owned()) } else { (PLAIN, "kept".to_owned()) },
                (PLAIN, archive.reason.clone()),
                (DIM, archive.project.clone().unwrap_or_default()),
            ]
        };
        match archives.is_empty() {
            true => "Nothing is archived.\n".to_owned(),
            false => table(["SESSION", ">ITEMS", ">SIZE", "FATE", "WHY", "FOLDER"], archives.iter().map(row)),
        }
    })
}

pub fn forget(context: &Context, name: &str, is_agreed: bool) -> Result<()> {
    let found = context.engine.forgettable(name)?;
    if !is_agreed && context.can_ask() && !context.agrees(&format!("Erase {}?", found.describe())) {
        return Err(Error::new("Nothing was erased"));
    }
    context.engine.forget(&found)?;
    context.print(&found, |found| format!("Erased {}. The agent's own files are unchanged.\n", found.describe()))
}
