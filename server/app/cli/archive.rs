//! `history`, `show` and `recall`.

use std::io::IsTerminal;

use keepsake_core::ItemId;
use keepsake_engine::Result;
use keepsake_engine::history::{Compaction, Phase};

use super::Context;
use super::output::{self, BOLD, CYAN, DIM, PLAIN, RED, name_of, paint, table};

pub fn history(context: &Context) -> Result<()> {
    let mut history = context.engine.history(&context.snapshot()?)?;
    history.iter_mut().for_each(|compaction| compaction.summary = None);
    context.print(&history, |history| {
        let row = |compaction: &Compaction| {
            [
                (CYAN, compaction.number.map(|number| number.to_string()).unwrap_or_default()),
                (DIM, compaction.time.map(output::ago).unwrap_or_default()),
                (PLAIN, name_of(compaction.by)),
                (PLAIN, compaction.trigger.clone().unwrap_or_default()),
                (if compaction.phase == Phase::Failed { RED } else { PLAIN }, compaction.phase.label().to_owned()),
                (PLAIN, duration(compaction).unwrap_or_default()),
                (PLAIN, compaction.error.clone().unwrap_or_else(|| compaction.figures())),
            ]
        };
        match history.is_empty() {
            true => "This session has not been compacted.\n".to_owned(),
            false => table([">#", "WHEN", "BY", "TRIGGER", "PHASE", ">TOOK", "RESULT"], history.iter().map(row)),
        }
    })
}

fn duration(compaction: &Compaction) -> Option<String> {
    compaction.duration_ms.map(|ms| if ms < 1_000 { format!("{ms} ms") } else { format!("{:.1} s", ms as f64 / 1e3) })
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
            ("Took", duration(compaction)),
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
