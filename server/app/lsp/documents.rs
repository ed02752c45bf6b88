//! What each document holds, and its file for editors with no plugin.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use keepsake_core::plan::Action;
use keepsake_core::text::{counted, short_count};
use keepsake_core::{Item, ItemId};
use keepsake_engine::config::PROJECT_FILE;
use keepsake_engine::history::Compaction;
use keepsake_engine::{Engine, Error, Location, Result, Snapshot, files};
use tower_lsp_server::gen_lsp_types::{Command, Range, Uri};

use super::address::{Address, View, file_of, uri_of};
use super::buffer::Buffer;
use super::editor::Kind;
use super::followed::Seen;
use super::render::{EARLIER, Extent, Page};
use super::server::Server;

/// Beside a session's file, and names its transcript, which may lie outside every agent's store.
const SOURCE: &str = "source";

/// A document that the client has open.
#[derive(Clone)]
pub struct Document {
    pub uri: Uri,
    pub buffer: Arc<Buffer>,
    target: Arc<OnceLock<Target>>,
}

pub enum Target {
    Ours(Address),
    /// An agent's own file, with the key of its session.
    Transcript(String),
    ProjectFile(PathBuf),
    Other,
}

/// A page that a command wrote.
pub struct Report {
    pub text: String,
    /// Code actions, each for one line or else for all.
    pub actions: Vec<(Option<u32>, Command)>,
}

impl Document {
    pub fn new(uri: Uri, text: String) -> Self {
        let is_diff = uri.0.ends_with("/preview.keepsake");
        Self { uri, buffer: Arc::new(Buffer::new(text, is_diff)), target: Arc::default() }
    }

    /// The first call may read the file.
    pub fn target(&self, server: &Server) -> &Target {
        self.target.get_or_init(|| match (server.address(&self.uri), file_of(&self.uri)) {
            (Some(address), _) => Target::Ours(address),
            (_, Some(file)) if file.ends_with(PROJECT_FILE) => Target::ProjectFile(file),
            (_, file) => file
                .and_then(|file| server.hold(&server.engine, &server.engine.locate_file(&file).ok()?).ok())
                .map_or(Target::Other, |followed| Target::Transcript(followed.key.clone())),
        })
    }
}

impl Server {
    pub fn address(&self, uri: &Uri) -> Option<Address> {
        Address::parse(uri, &self.engine.documents_folder())
    }

    pub fn document(&self, uri: &Uri) -> Option<Document> {
        self.documents.get(&uri.0).map(|document| document.clone())
    }

    pub fn render(&self, address: &Address) -> Result<String> {
        let (followed, view) = match address {
            Address::Session(key, view) => (self.session(Some(key))?, *view),
            Address::Page(name) => {
                let gone = || Error::new("This page is gone").hint("Run its command again.");
                return self.reports.get(name).map(|report| report.text.clone()).ok_or_else(gone);
            }
        };
        let seen = followed.seen();
        Ok(match view {
            View::Live => window(&seen, 0, self.is_demo(&seen)),
            View::Window(back) => window(&*seen.window(back)?, back, false),
            View::Item(id) => item(&seen, &seen.recall(id)?),
            View::Archive(number) => archive(&seen, &numbered(&seen, number)?)?,
            View::Before => followed.current_preview()?.sides.before.clone(),
            View::After => followed.current_preview()?.sides.after.clone(),
            View::Preview => followed.current_preview()?.sides.unified.clone(),
        })
    }

    /// A URI that the client can open. For an editor with no plugin, this writes the file.
    pub fn openable(&self, address: &Address) -> Result<Uri> {
        let seen = address.session().map(|(key, _)| self.session(Some(key))).transpose()?.map(|found| found.seen());
        let agent = seen.map_or("", |seen| seen.agent.name());
        if self.editor.kind != Kind::Plain {
            return Ok(self.uri_at(address, agent));
        }
        let file = address.file(agent, &self.engine.documents_folder());
        write_file(&file, &self.render(address)?)?;
        uri_of(&file).ok_or_else(|| Error::new(format!("{} is no absolute path", file.display())))
    }

    /// Where an item is: in its session's document, or else in its own.
    pub fn reveal(&self, seen: &Seen, id: ItemId) -> Result<(Uri, Range)> {
        let live = Address::Session(seen.key.clone(), View::Live);
        let buffer = Buffer::new(self.render(&live)?, false);
        match buffer.blocks().iter().find(|block| block.item() == Some(id)) {
            Some(block) => Ok((self.openable(&live)?, buffer.lines(block.first, block.first))),
            None => {
                seen.recall(id)?;
                Ok((self.openable(&Address::Session(seen.key.clone(), View::Item(id)))?, Range::default()))
            }
        }
    }
}

pub fn numbered(seen: &Seen, number: usize) -> Result<Compaction> {
    let known = seen.history()?.iter().find(|compaction| compaction.number == Some(number));
    known.cloned().map_or_else(|| seen.engine.show(seen, number), Ok)
}

fn window(seen: &Seen, back: usize, is_demo: bool) -> String {
    let mut page = Page::titled(&seen.title().unwrap_or_else(|| seen.location.id.clone()));
    let place = if is_demo { "an invented session".into() } else { seen.folder().to_string_lossy() };
    page.remark(&format!("{} · {place}", seen.agent.label()));
    if back > 0 {
        page.remark(&format!(
            "The window as it was {} ago. It is no longer in the context.",
            counted(back, "compaction")
        ));
    }
    if seen.session.has_earlier {
        page.line(EARLIER, "");
    }
    let mut waiting = if back == 0 { seen.engine.waiting_pins(seen).unwrap_or_default() } else { Vec::new() };
    waiting.retain(|item| seen.item(item.id).is_none());
    if !waiting.is_empty() {
        page.gap();
        page.line("# ", "Pinned, and in the context from the next compaction on");
        page.conversation(&waiting, Some(seen.folder()));
        page.gap();
        page.line("# ", "In the context");
    }
    page.conversation(&seen.all_shown(), Some(seen.folder()));
    page.finish()
}

fn item(seen: &Seen, item: &Item) -> String {
    let mut page = Page::titled(&format!("Item {} in full", item.id));
    let is_whole = seen.holds_whole(item.id);
    page.remark(if is_whole { "It is in the context." } else { "This text is not in the context." });
    page.item_line(item, Some(seen.folder()));
    page.text(&item.full_text(), Extent::WHOLE);
    page.finish()
}

/// What there is to say of a compaction, after its headline.
pub fn facts(compaction: &Compaction) -> Vec<String> {
    let time =
        compaction.time.map(|time| time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %R").to_string());
    let items =
        compaction.pre_items.zip(compaction.post_items).map(|(before, after)| format!("{before} → {after} items"));
    let check = compaction.verification.as_ref().map(|result| format!("check {result}"));
    let facts = [time, compaction.trigger.clone(), compaction.route.clone(), items, compaction.took(), check];
    facts.into_iter().flatten().chain(compaction.choices.iter().cloned()).collect()
}

fn archive(seen: &Seen, compaction: &Compaction) -> Result<String> {
    let mut page = Page::titled(&compaction.headline());
    page.remark(&facts(compaction).join(" · "));
    compaction.warnings.iter().for_each(|warning| page.remark(warning));
    page.heading("Summary");
    page.text(compaction.summary.as_deref().unwrap_or("The agent stored none."), Extent::WHOLE);
    let mut decisions = compaction.id.map(|id| seen.engine.decisions(id)).transpose()?.unwrap_or_default();
    decisions.retain(|decision| !matches!(decision.action, Action::Keep | Action::Redact));
    if !decisions.is_empty() {
        let freed = decisions.iter().map(|decision| decision.tokens_before.saturating_sub(decision.tokens_after)).sum();
        page.heading(&format!(
            "Left the context: {}, ~{} tokens",
            counted(decisions.len(), "item"),
            short_count(freed)
        ));
    }
    let mut items =
        seen.engine.archived_items(seen, decisions.iter().map(|decision| decision.id))?.into_iter().peekable();
    for decision in &decisions {
        let Some(item) = items.next_if(|item| item.id == decision.id) else { continue };
        page.item_line(&item, Some(seen.folder()));
        page.remark(&super::render::preview::decision(decision));
        page.item_text(&item, false);
    }
    Ok(page.finish())
}

pub fn failure(error: &Error) -> String {
    let mut page = Page::titled("This document cannot be shown");
    page.remark(&error.to_string());
    page.finish()
}

/// Leaves a file that is current alone, so that editors do not ask to reload it.
pub fn write_file(file: &Path, text: &str) -> Result<()> {
    if std::fs::read(file).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    files::replace(file, text.as_bytes())
}

/// Writes a session's document for an editor with no plugin, and gives its path.
pub fn write_session_file(engine: &Engine, snapshot: Snapshot) -> Result<PathBuf> {
    let seen = Seen::new(&snapshot.location.id.clone(), engine, Arc::new(snapshot));
    let file = Address::Session(seen.key.clone(), View::Live).file(seen.agent.name(), &engine.documents_folder());
    write_file(&file, &window(&seen, 0, false))?;
    write_file(&file.with_file_name(SOURCE), &seen.location.path.to_string_lossy())?;
    Ok(file)
}

/// The session that [`write_session_file`] wrote under this id.
pub fn source_of(engine: &Engine, id: &str) -> Option<Location> {
    let file = Address::Session(id.to_owned(), View::Live).file("", &engine.documents_folder());
    let transcript = std::fs::read_to_string(file.with_file_name(SOURCE)).ok()?;
    engine.locate_file(Path::new(&transcript)).ok()
}
