//! `keepsake hook AGENT`: one payload in on standard input, at most one reply out.

mod verbs;

use std::io::{Read, Write};

use keepsake_engine::hooks::{self, Event, Reply};
use keepsake_engine::{Context, Engine, Result, clean_json};
use serde_json::Value;

/// It always succeeds, because agents take some exit codes as an order to stop.
pub fn run(agent: &str) {
    match std::panic::catch_unwind(|| respond(agent)) {
        Ok(Ok(Some(reply))) => _ = writeln!(std::io::stdout(), "{reply}"),
        Ok(Err(error)) => tracing::warn!("{error}"),
        Ok(Ok(None)) | Err(_) => {}
    }
}

fn respond(agent: &str) -> Result<Option<Value>> {
    let hooks = hooks::of_agent(agent)?;
    let payload = payload()?;
    let Some(notice) = hooks.notice(&payload) else { return Engine::of_this_process()?.answer_plugin(agent, &payload) };
    let reply = match &notice.event {
        Event::PossibleVerb(words) if !verbs::is_known(words) => None,
        Event::Verb(words) | Event::PossibleVerb(words) => Some(Reply::Answer(verbs::answer(&notice.session, words))),
        _ => Engine::of_this_process()?.hear(agent, &notice)?.map(Reply::Context),
    };
    Ok(reply.map(|reply| hooks.encode(&payload, &reply)))
}

pub fn payload() -> Result<Value> {
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).context(|| "Cannot read standard input")?;
    serde_json::from_str(&clean_json(&bytes)).context(|| "Standard input is not JSON")
}
