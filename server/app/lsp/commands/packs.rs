//! Packs, and carrying items to another chat.

use std::path::{Path, PathBuf};

use keepsake_engine::packs::{Carry, Pack};
use keepsake_engine::{AGENTS, Engine};
use serde_json::{Value, json};

use super::{Call, Reply, compaction};
use crate::lsp::documents::Report;
use crate::lsp::lock;
use crate::lsp::render::{Extent, Page};

/// The session's own, since the demo has another. Without a session, the user's.
fn engine(call: &Call) -> Engine {
    call.seen().map_or_else(|_| call.server.engine.clone(), |seen| seen.engine.clone())
}

fn project(call: &Call) -> PathBuf {
    let first = lock(&call.server.folders).first().cloned();
    let of_session = call.seen().ok().map(|seen| seen.folder().to_owned());
    of_session.or(first).unwrap_or_else(|| call.server.engine.environment().cwd.clone())
}

fn named(call: &Call) -> Reply<Pack> {
    let name = match call.field("name")?.or(call.words()?) {
        Some(name) => name,
        None => {
            let option = |row: keepsake_engine::packs::PackRow| {
                (row.name.clone(), row.note.clone().unwrap_or_else(|| row.contents()), row.name)
            };
            call.pick("Packs", engine(call).packs()?.into_iter().map(option).collect())?
        }
    };
    Ok(engine(call).pack(name.trim())?)
}

fn new_name(call: &Call) -> Reply<String> {
    let name = call.field("name")?.map_or_else(|| call.words_or_ask("Name the pack", "auth-rework"), Ok)?;
    Ok(name.trim().to_owned())
}

fn keep(call: &Call, pack: &Pack) -> Reply {
    let is_taken = engine(call).pack(&pack.name).is_ok();
    if is_taken {
        call.confirm(&format!("There is a pack called {} already.", pack.name), vec![("Replace it", ())])?;
    }
    let row = engine(call).save_pack(pack, is_taken)?;
    call.say(&format!("Saved the pack {}: {}.", row.name, row.contents()));
    Ok(json!(row))
}

fn display(call: &Call, pack: &Pack) -> Reply {
    let mut page = Page::titled(&format!("Pack {}", pack.name));
    page.remark(&pack.row().contents());
    for (title, text) in pack.sections() {
        page.heading(&title);
        page.text(&text, Extent { lines: usize::MAX, bytes: usize::MAX });
    }
    call.report("pack", Report { text: page.finish(), actions: Vec::new() })
}

fn agents() -> impl Iterator<Item = (String, String, Option<String>)> {
    AGENTS.iter().map(|agent| (format!("A new {} chat", agent.label()), String::new(), Some(agent.name().to_owned())))
}

fn start(call: &Call, pack: &Pack, agent: &str, folder: &Path) -> Reply {
    let chat = engine(call).start_chat(pack, agent, folder)?;
    call.answer(json!(chat));
    match chat.resume_command.as_ref().filter(|_| !call.seen().is_ok_and(|seen| call.server.is_demo(&seen))) {
        Some(line) => {
            call.confirm("The new chat is ready.", vec![("Open in terminal", ())])?;
            call.terminal(agent, line, folder);
        }
        None => call.say(&format!("The new chat is {}", chat.session.path.display())),
    }
    Ok(Value::Null)
}

pub fn save(call: &Call) -> Reply {
    let (seen, note) = (call.seen()?, call.field::<String>("note")?);
    keep(call, &seen.engine.gather_pack(&seen, Carry::Session, &new_name(call)?, note.as_deref())?)
}

pub fn load(call: &Call) -> Reply {
    let (name, seen) = (named(call)?.name, call.seen()?);
    let wish = seen.engine.loading(&seen, &name)?;
    let seen = call.seen()?;
    compaction::hand_over(call, || seen.engine.preview(&seen, &wish))
}

pub fn new(call: &Call) -> Reply {
    let pack = named(call)?;
    let agent =
        call.field::<String>("agent")?.map_or_else(|| call.pick("Start", agents().collect()), |it| Ok(Some(it)))?;
    start(call, &pack, &agent.unwrap_or_default(), &project(call))
}

pub fn show(call: &Call) -> Reply {
    display(call, &named(call)?)
}

pub fn remove(call: &Call) -> Reply {
    let name = named(call)?.name;
    call.confirm(&format!("Delete the pack {name}?"), vec![("Delete", ())])?;
    Ok(json!(engine(call).remove_pack(&name)?))
}

pub fn export(call: &Call) -> Reply {
    let pack = named(call)?;
    let path = project(call).join(pack.file_name());
    engine(call).export_pack(&pack, &path)?;
    call.say(&format!("Wrote {}. Read it before you share it.", path.display()));
    Ok(json!({ "path": path.to_string_lossy() }))
}

pub fn import(call: &Call) -> Reply {
    let file = call.words_or_ask("The pack's file", "auth-rework.pack.toml")?;
    let pack = engine(call).read_pack(&project(call).join(file.trim()))?;
    display(call, &pack)?;
    call.confirm("A model will read this pack as your own words.", vec![("Import it", ())])?;
    keep(call, &pack)
}

pub fn carry(call: &Call) -> Reply {
    let (seen, (_, ids)) = (call.seen()?, call.items("Carry", true)?);
    let forms = vec![
        ("Condensed".to_owned(), "prompts, pins, closing answers and a digest of the rest".to_owned(), false),
        ("Word for word".to_owned(), String::new(), true),
    ];
    let is_verbatim = call.field("verbatim")?.map_or_else(|| call.pick("Carry them", forms), Ok)?;
    let carry = if is_verbatim { Carry::Verbatim(&ids) } else { Carry::Condensed(&ids) };
    let agent = match (call.field::<String>("agent")?, call.field::<String>("name")?) {
        (None, None) => {
            call.pick("Into", [("A pack".to_owned(), String::new(), None)].into_iter().chain(agents()).collect())?
        }
        (agent, _) => agent,
    };
    match agent {
        Some(agent) => start(call, &seen.engine.gather_pack(&seen, carry, Pack::UNNAMED, None)?, &agent, seen.folder()),
        None => keep(call, &seen.engine.gather_pack(&seen, carry, &new_name(call)?, None)?),
    }
}
