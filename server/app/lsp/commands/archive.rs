//! Searching the archive, bringing things back from it, and deleting it.

use keepsake_core::ItemId;
use keepsake_engine::Result;
use keepsake_engine::restore::Comeback;
use keepsake_engine::search::{Hit, Query};
use serde_json::{Value, json};
use tower_lsp_server::gen_lsp_types::Range;

use super::{Call, Reply, command, compaction};
use crate::lsp::address::{Address, View};
use crate::lsp::documents::Report;
use crate::lsp::editor::Kind;
use crate::lsp::followed::Seen;
use crate::lsp::render::{Extent, Page};
use crate::lsp::server::Server;

/// LSP's kind of symbol for a string.
const STRING_SYMBOL: u32 = 15;
const SYMBOL_QUERY_CHARACTERS: usize = 100;

fn choices(hits: &[Hit]) -> Vec<(String, String, &Hit)> {
    hits.iter().map(|hit| (hit.snippet.clone(), format!("{} · {}", hit.kind.name(), hit.place()), hit)).collect()
}

pub fn search(call: &Call) -> Reply {
    let (seen, words) = (call.seen()?, call.words_or_ask("Search the context and the archive", "a word or a path")?);
    let (reach, kind) = (call.field("reach")?.unwrap_or_default(), call.field("kind")?);
    let query = Query { reach, kind, tag: call.field("tag")?, path: call.field("path")?, ..Query::new(&words) };
    let hits = seen.engine.search(&**seen, &query)?;
    call.answer(json!(hits));
    let wider = [("project", "this project's archives"), ("machine", "every archive")];
    let wider = wider
        .into_iter()
        .skip(reach as usize)
        .map(|(reach, title)| (format!("Search {title}"), String::new(), Err(reach)));
    let found = choices(&hits).into_iter().map(|(label, description, hit)| (label, description, Ok(hit)));
    let title = if hits.is_empty() { format!("No hits for {words}") } else { format!("Hits for {words}") };
    match call.pick(&title, found.chain(wider).collect())? {
        Err(reach) => call.then("keepsake.search", json!({ "session": seen.key, "text": words, "reach": reach })),
        // The session's document has only its stub, without the words that were found.
        Ok(Hit { session: None, in_context: false, id, .. }) => call.show(&seen, View::Item(*id)),
        Ok(Hit { session: None, id, .. }) => {
            call.then("keepsake.reveal", json!({ "session": seen.key, "items": [id] }))
        }
        Ok(hit) => {
            let mut page = Page::titled(&format!("Item {}, from session {}", hit.id, hit.place()));
            if let Some(item) = seen.engine.recall_from_any_archive(hit.id)? {
                page.text(&item.full_text(), Extent::WHOLE);
            }
            call.report("found", Report { text: page.finish(), actions: Vec::new() })
        }
    }
}

/// The answer to `workspace/symbol`: the primary session's hits. It is asked at each key, and for code too.
pub fn symbols(server: &Server, words: &str) -> Result<Vec<Value>> {
    let is_search = (1..=SYMBOL_QUERY_CHARACTERS).contains(&words.trim().chars().count());
    let Some(seen) = server.session(None).ok().filter(|_| is_search).map(|followed| followed.seen()) else {
        return Ok(Vec::new());
    };
    let symbol = |hit: Hit| {
        let address = Address::Session(seen.key.clone(), View::Item(hit.id));
        // Only an editor with no plugin needs the file before it is chosen.
        let uri = match server.editor.kind {
            Kind::Plain => server.openable(&address)?,
            _ => server.uri(&seen, View::Item(hit.id)),
        };
        let (location, place) =
            (json!({ "uri": uri, "range": Range::default() }), format!("keepsake · {}", hit.place()));
        Ok(json!({ "name": hit.snippet, "kind": STRING_SYMBOL, "location": location, "containerName": place }))
    };
    let query = Query { reads_earlier_windows: false, ..Query::new(words) };
    seen.engine.search(&**seen, &query).unwrap_or_default().into_iter().map(symbol).collect()
}

pub fn restore(call: &Call) -> Reply {
    let seen = call.seen()?;
    let listed = |ids: Vec<ItemId>| ids.iter().map(ItemId::as_str).collect::<Vec<_>>().join(",");
    let is_missing = |id: &ItemId| !seen.holds_whole(*id);
    let selected = call.selected()?.filter(|ids| ids.iter().any(is_missing));
    let list = match (call.named("items", &seen)?, call.words()?, selected) {
        (Some(ids), ..) | (_, None, Some(ids)) => listed(ids),
        (_, Some(words), _) => words,
        _ => {
            let words = call.ask_text("Find what to restore", "a word or a path")?;
            let mut hits = seen.engine.search(&**seen, &Query::new(&words))?;
            hits.retain(|hit| !hit.in_context);
            listed(call.pick_many("Restore", choices(&hits))?.iter().map(|hit| hit.id).collect())
        }
    };
    bring_back(call, &seen, &seen.engine.restoring(&seen, &list)?)
}

pub fn undo(call: &Call) -> Reply {
    let (seen, typed) = (call.seen()?, call.words()?.and_then(|words| words.trim().parse().ok()));
    bring_back(call, &seen, &seen.engine.undoing(&seen, call.field("number")?.or(typed))?)
}

pub fn can_undo(seen: &Seen) -> bool {
    seen.session.has_earlier || seen.session.digest().is_some()
}

fn bring_back(call: &Call, seen: &Seen, comeback: &Comeback) -> Reply {
    let wish = comeback.wish(true)?;
    if let Some(shortfall) = comeback.shortfall() {
        call.confirm(&shortfall, vec![("Bring those back", ())])?;
    }
    compaction::hand_over(call, || seen.engine.preview(seen, &wish))
}

pub fn gc(call: &Call) -> Reply {
    let archives = call.server.engine.sweep(call.field("apply")? != Some(true))?;
    let mut page = Page::titled("Archives");
    for archive in &archives {
        let (name, folder) = (archive.sessions.join(", "), archive.project.as_deref().unwrap_or_default());
        page.heading(&format!("{folder} · {name}"));
        let fate = if archive.delete { "due for deletion" } else { "kept" };
        page.remark(&format!("{} items · {} · {fate}: {}", archive.items, archive.size(), archive.reason));
    }
    if call.field("apply")? == Some(true) {
        call.say(&format!("Deleted {} of the archives.", archives.iter().filter(|archive| archive.delete).count()));
        return Ok(json!(archives));
    }
    let delete = (None, command("gc", "Delete the archives that are due", json!({ "apply": true })));
    call.report("archives", Report { text: page.finish(), actions: vec![delete] })
}

pub fn forget(call: &Call) -> Reply {
    let seen = call.seen()?;
    let found = seen.engine.forgettable(&seen.location.id)?;
    call.confirm(&format!("Erase {}? This cannot be undone.", found.describe()), vec![("Erase", ())])?;
    seen.engine.forget(&found)?;
    call.say("Erased. The agent's own files are unchanged.");
    Ok(json!(found))
}
