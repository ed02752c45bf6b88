//! Every operation of the server. To add one, write a function that takes a [`Call`] and give it a row in [`COMMANDS`].

mod archive;
mod auto;
mod call;
mod compaction;
mod marks;
mod navigation;
mod packs;
mod questions;
pub mod setup;

pub use archive::symbols;
pub use auto::consider;
pub use call::{Call, Reply, Stop};
pub use marks::{POLICIES, TAGS};
use serde_json::{Value, json};
use tower_lsp_server::gen_lsp_types::Command;

use super::followed::Seen;
use Offer::{Hidden, Palette, Session, When};

const PREFIX: &str = "keepsake.";

/// Where a command is offered, besides the code actions, lenses and links that name it.
#[derive(Clone, Copy)]
enum Offer {
    Hidden,
    Palette,
    /// In the palette, among a session's actions, and as a code action on every line.
    Session,
    /// In the palette, and like [`Offer::Session`] while this holds. It is asked often, so it must be quick.
    When(fn(&Seen) -> bool),
}

type Row = (&'static str, &'static str, Offer, fn(&Call) -> Reply);

const COMMANDS: &[Row] = &[
    ("resume", "Resume the compacted session", When(compaction::can_resume), compaction::resume),
    ("cancel", "Cancel the queued compaction", When(compaction::can_cancel), compaction::cancel),
    ("compact", "Compact now", Session, compaction::compact),
    ("preview", "Preview compaction", Session, compaction::preview),
    ("instruct", "Compact with instructions…", Session, compaction::instruct),
    ("apply", "Apply the previewed compaction", Palette, compaction::apply),
    ("open", "Open session", Palette, navigation::open),
    ("sessions", "Choose a session…", Palette, navigation::sessions),
    ("actions", "Session actions…", Palette, navigation::actions),
    ("breakdown", "Show what fills the window", Session, navigation::breakdown),
    ("history", "Archive history", Session, navigation::history),
    ("show", "Show archive", Palette, navigation::show),
    ("search", "Search the context and the archive…", Session, archive::search),
    ("restore", "Restore into the context…", Palette, archive::restore),
    ("undo", "Undo the last compaction", When(archive::can_undo), archive::undo),
    ("carry", "Carry to a pack or a new chat…", Palette, packs::carry),
    ("packSave", "Save as a pack…", Session, packs::save),
    ("packLoad", "Load a pack…", Palette, packs::load),
    ("packShow", "Show a pack…", Palette, packs::show),
    ("packRemove", "Delete a pack…", Palette, packs::remove),
    ("packExport", "Export a pack…", Palette, packs::export),
    ("packImport", "Import a pack…", Palette, packs::import),
    ("new", "Start a chat from a pack…", Palette, packs::new),
    ("gc", "Show the archives' sizes", Palette, archive::gc),
    ("forget", "Erase this session's archive…", Palette, archive::forget),
    ("earlier", "Open the earlier window", Palette, navigation::earlier),
    ("reveal", "Go to an item…", Palette, navigation::reveal),
    ("recall", "Show full text", Palette, navigation::recall),
    ("demo", "Open the demo session", Palette, navigation::demo),
    ("setup", "Set up an agent…", Palette, setup::set_up),
    ("setupRemove", "Remove keepsake from an agent…", Palette, setup::remove),
    ("pin", "Pin", Palette, marks::pin),
    ("unpin", "Unpin", Palette, marks::unpin),
    ("tag", "Tag…", Palette, marks::tag),
    ("untag", "Remove a tag…", Palette, marks::untag),
    ("drop", "Drop at the next compaction", Palette, marks::drop),
    ("mark", "Set a policy or rule…", Palette, marks::mark),
    ("reset", "Clear marks", Palette, marks::reset),
    ("note", "Pin a note…", Session, marks::note),
    ("essence", "Pin a note for one compaction…", Session, marks::essence),
    ("dropLast", "Discard the last exchanges…", Session, marks::drop_last),
    ("auto", "Automatic compaction…", Session, auto::configure),
    ("autoTag", "Accept suggested tags…", Palette, marks::auto_tag),
    ("notSecret", "Not a secret…", Palette, marks::not_secret),
    ("discard", "Discard it and preview compaction", Hidden, marks::discard),
    ("putBack", "Put back what the agent's compaction lost", Hidden, compaction::put_back),
    ("answer", "Answer", Hidden, questions::answer),
];

pub fn command(name: &str, title: &str, arguments: Value) -> Command {
    let (title, command) = (title.to_owned(), format!("{PREFIX}{name}"));
    Command { title, tooltip: None, command, arguments: Some(vec![arguments]) }
}

pub fn names() -> Vec<String> {
    COMMANDS.iter().map(|(name, ..)| format!("{PREFIX}{name}")).collect()
}

pub fn palette() -> Vec<Value> {
    let offered = COMMANDS.iter().filter(|(_, _, offer, _)| !matches!(offer, Hidden));
    offered
        .map(|(name, title, ..)| json!({ "command": format!("{PREFIX}{name}"), "name": name, "title": title }))
        .collect()
}

pub fn find(command: &str) -> Option<fn(&Call) -> Reply> {
    COMMANDS.iter().find(|(name, ..)| command.strip_prefix(PREFIX) == Some(name)).map(|(.., run)| *run)
}

/// What can be done with a session as a whole. `seen` is absent for one that has not been read.
pub fn for_session(key: &str, seen: Option<&Seen>) -> Vec<Command> {
    let offered = COMMANDS.iter().filter(|(_, _, offer, _)| match offer {
        Hidden | Palette => false,
        Session => true,
        When(holds) => seen.is_some_and(holds),
    });
    offered.map(|(name, title, ..)| command(name, title, json!({ "session": key }))).collect()
}

/// For a click on the gauge.
pub fn session_actions(seen: &Seen) -> Vec<Command> {
    let open = command("open", "Open session", json!({ "session": seen.key }));
    let others = command("sessions", "Choose a session…", json!({}));
    let carry = command("carry", "Carry to a pack or a new chat…", json!({ "session": seen.key }));
    let first = std::iter::once(open).chain(setup::action(seen));
    first.chain(for_session(&seen.key, Some(seen))).chain([carry, others]).collect()
}
