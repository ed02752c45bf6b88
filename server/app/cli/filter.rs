//! `compact -s -`: a list of messages in, and the compacted list out.

use std::io::Write;

use keepsake_core::text::short_count;
use keepsake_engine::compact::{Outcome, Wish};
use keepsake_engine::{Context as _, Location, Result};

use super::Context;
use super::output::{self, printable};

pub fn run(context: &Context, location: &Location, wish: Wish) -> Result<()> {
    context.engine.sweep_if_due();
    let outcome = context.engine.compact(location, &Wish { new_session: true, ..wish })?;
    // The list that comes out is the session, and it has no file.
    let outcome = Outcome { session: None, ..outcome };
    let report = match context.json {
        true => serde_json::to_string(&outcome).context(|| "Cannot make JSON")?,
        false => printable(&describe(&outcome)),
    };
    let _ = writeln!(std::io::stderr(), "{report}");
    output::write_bytes(context.engine.environment().pipe.result())
}

fn describe(outcome: &Outcome) -> String {
    let (before, after) = (short_count(outcome.before.tokens), short_count(outcome.after.tokens));
    let result = match outcome.applied {
        true => format!("Compacted: ~{before} → ~{after} tokens."),
        false => "The list is unchanged.".to_owned(),
    };
    [&outcome.warnings[..], &[result]].concat().join("\n")
}
