//! `statusline`: the gauge on one line, for an agent that runs a command to draw its status line.

use keepsake_engine::Result;

use super::Context;
use super::output::{self, DIM, paint};

/// The agent shows whatever this prints, so a session that cannot be read yet gives nothing.
pub fn run(context: &Context) -> Result<()> {
    let payload = if context.can_ask() { Ok(serde_json::Value::Null) } else { crate::hook::payload() };
    let told = payload.ok().and_then(|payload| context.engine.hear_status_line(&payload));
    let Ok(snapshot) = told.unwrap_or_else(|| context.snapshot()) else { return Ok(()) };
    let under_way = context.engine.compaction_under_way(&snapshot);
    let remark = under_way.map(|compaction| paint(DIM, format!("  compaction {}", compaction.phase.label())));
    let line = format!("{}{}\n", output::gauge(&snapshot.occupancy), remark.unwrap_or_default());
    // The agent reads a pipe, and draws its colours.
    match context.engine.environment().variable("NO_COLOR") {
        None => output::write_plain(&line),
        Some(_) => output::write(&line),
    }
}
