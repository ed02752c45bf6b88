//! `watch`.

use std::io::{self, Write};
use std::ops::ControlFlow;

use clap::Args;
use keepsake_engine::Result;
use keepsake_engine::events::{Event, SCHEMA_VERSION};
use keepsake_engine::history::Phase;
use serde::Serialize;

use super::Context;
use super::output::{self, CYAN, DIM, PLAIN, name_of, paint};

#[derive(Args)]
pub struct Watch {
    /// Pass an agent's stream-json output from stdin to stdout, and report its compactions on stderr and to editors
    #[arg(long)]
    stream: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    schema_version: u32,
    #[serde(flatten)]
    event: &'a Event,
}

impl Watch {
    pub fn run(self, context: &Context) -> Result<()> {
        if self.stream {
            let tell = |event: &Event| drop(print(context, io::stderr(), event));
            return output::finish(context.engine.relay(io::stdin().lock(), io::stdout().lock(), tell));
        }
        let only = context.session.is_some().then(|| context.location(false)).transpose()?;
        let mut written = Ok(());
        context.engine.follow(only.as_ref(), |event| {
            written = print(context, io::stdout(), event);
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        output::finish(written)
    }
}

fn print(
    context: &Context,
    mut to: impl anstream::stream::RawStream + anstream::stream::AsLockedWrite,
    event: &Event,
) -> io::Result<()> {
    let (session, text) = match event {
        _ if context.json => {
            let line = serde_json::to_string(&Line { schema_version: SCHEMA_VERSION, event })?;
            return to.write_all((line + "\n").as_bytes());
        }
        Event::Warning { message } => {
            output::warn(message);
            return Ok(());
        }
        Event::Occupancy { session, state, occupancy, .. } => {
            (session, format!("{}  {}", output::gauge(occupancy), paint(DIM, name_of(state))))
        }
        Event::Compaction { session, compaction, .. }
            if compaction.phase == Phase::Done && compaction.pre_tokens.is_none() =>
        {
            (session, "The compaction succeeded".to_owned())
        }
        Event::Compaction { session, compaction, .. } => (session, paint(PLAIN, compaction.headline())),
    };
    writeln!(anstream::AutoStream::auto(to), "{}  {text}", paint(CYAN, session))
}
