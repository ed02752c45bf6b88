//! Commands that show something.

use keepsake_engine::demo::{Demo, STEPS};
use serde_json::{Value, json};

use super::{Call, Reply};
use crate::lsp::address::View;
use crate::lsp::documents::{Report, facts, numbered};
use crate::lsp::followed::Seen;
use crate::lsp::gauge::{self, Gauge, state_name};
use crate::lsp::{lock, tree};

const PICKED_SESSIONS: usize = 200;

pub fn open(call: &Call) -> Reply {
    let seen = match call.words()? {
        Some(name) => call.server.session(Some(name.trim()))?.seen(),
        None => call.seen()?,
    };
    call.show(&seen, View::Live)
}

pub fn sessions(call: &Call) -> Reply {
    // With none to list, this says what to do.
    call.server.session(None)?;
    let option = |row: tree::Row| {
        (row.gauge.name, format!("{} · {}", row.gauge.text, state_name(row.listing.state)), row.listing.id)
    };
    let key =
        call.pick("Sessions", tree::rows(&call.server, None, PICKED_SESSIONS).into_iter().map(option).collect())?;
    call.show(&call.server.session(Some(&key))?.seen(), View::Live)
}

pub fn actions(call: &Call) -> Reply {
    let seen = call.seen()?;
    let options = super::session_actions(&seen).into_iter().map(|action| (action.title.clone(), String::new(), action));
    let gauge = Gauge::listed(&seen.listing());
    let action = call.pick(&format!("{} · {}", gauge.text, gauge.name), options.collect())?;
    call.then(&action.command, action.arguments.and_then(|mut arguments| arguments.pop()).unwrap_or_default())
}

pub fn breakdown(call: &Call) -> Reply {
    call.report("breakdown", Report { text: gauge::breakdown_page(&*call.seen()?).finish(), actions: Vec::new() })
}

pub fn history(call: &Call) -> Reply {
    let seen = call.seen()?;
    call.answer(json!(seen.history()?));
    if seen.history()?.is_empty() {
        call.say("This session has not been compacted yet.");
        return Ok(Value::Null);
    }
    call.show(&seen, View::Archive(pick_compaction(call, &seen)?))
}

fn pick_compaction(call: &Call, seen: &Seen) -> Reply<usize> {
    let options = seen.history()?.iter().map(|found| (found.headline(), facts(found).join(" · "), found.number));
    let none = || keepsake_engine::Error::new("That compaction did not take effect, so it has no archive").into();
    call.pick("Archive history", options.collect())?.ok_or_else(none)
}

pub fn show(call: &Call) -> Reply {
    let seen = call.seen()?;
    let typed = call.words()?.and_then(|words| words.trim().parse().ok());
    let number = call.field("number")?.or(typed).map_or_else(|| pick_compaction(call, &seen), Ok)?;
    let compaction = numbered(&seen, number)?;
    call.show(&seen, View::Archive(number))?;
    Ok(json!(compaction))
}

pub fn earlier(call: &Call) -> Reply {
    let (seen, back) = (call.seen()?, call.back()? + 1);
    seen.window(back)?;
    call.show(&seen, View::Window(back))
}

pub fn reveal(call: &Call) -> Reply {
    let (_, ids) = call.items("Go to an item", false)?;
    let (uri, range) = call.server.reveal(&*call.seen()?, ids[0])?;
    call.server.editor.show(uri.clone(), Some(range));
    Ok(json!({ "uri": uri, "range": range }))
}

pub fn recall(call: &Call) -> Reply {
    let seen = call.seen()?;
    let ids = match call.words()? {
        Some(names) => seen.select(&names)?,
        None => call.items("Show an item in full", false)?.1,
    };
    seen.recall(ids[0])?;
    call.show(&seen, View::Item(ids[0]))
}

pub fn demo(call: &Call) -> Reply {
    let mut slot = lock(&call.server.demo);
    let demo = slot.take().map_or_else(Demo::new, Ok)?;
    let demo = slot.insert(demo);
    let followed = call.server.hold(&demo.engine, &demo.play(STEPS)?)?;
    call.show(&*followed.update(true)?, View::Live)
}
