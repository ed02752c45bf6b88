//! Ordinary LSP on a session's documents, and on an agent's own transcript.

pub mod actions;
pub mod diagnostics;
pub mod hover;
pub mod outline;

use std::borrow::Cow;
use std::sync::Arc;

use keepsake_core::{Item, ItemId};
use serde_json::{Value, json};
use tower_lsp_server::gen_lsp_types::{Command, Position, Range};

use super::address::View;
use super::buffer::{Block, Buffer, blocks_in};
use super::commands::command;
use super::documents::{Document, Target};
use super::followed::{Followed, Seen};
use super::server::Server;

/// An open document, with the session that it shows.
#[derive(Clone)]
pub struct Scene<'a> {
    pub server: &'a Server,
    pub followed: Arc<Followed>,
    /// The window that the document shows.
    pub seen: Arc<Seen>,
    pub view: View,
    pub buffer: &'a Buffer,
    pub blocks: Cow<'a, [Block]>,
    pub is_transcript: bool,
}

impl<'a> Scene<'a> {
    pub fn of(server: &'a Server, document: &'a Document) -> Option<Self> {
        let (key, view, is_transcript) = match document.target(server) {
            Target::Ours(address) => address.session().map(|(key, view)| (key, view, false))?,
            Target::Transcript(key) => (&**key, View::Live, true),
            Target::ProjectFile(_) | Target::Other => return None,
        };
        let (followed, buffer) = (server.session(Some(key)).ok()?, &*document.buffer);
        let seen = followed.seen().window(view.back()).ok()?;
        let blocks = if is_transcript { buffer.records(&seen.session.items).into() } else { buffer.blocks().into() };
        Some(Self { server, followed, seen, view, buffer, blocks, is_transcript })
    }

    /// For a question about `range`: while an agent works, the newest snapshot would cost a plan and a scan each time.
    pub fn prepared_for(&self, range: Range) -> Self {
        let seen = self.followed.prepared_like(&self.seen, &self.items_in(range));
        Self { seen: seen.unwrap_or_else(|| self.seen.clone()), ..self.clone() }
    }

    pub fn block_at(&self, position: Position) -> Option<&Block> {
        blocks_in(&self.blocks, Range::new(position, position)).first()
    }

    /// The items that a selection touches, each once.
    pub fn items_in(&self, range: Range) -> Vec<ItemId> {
        let mut met = std::collections::HashSet::new();
        blocks_in(&self.blocks, range).iter().filter_map(Block::item).filter(|id| met.insert(*id)).collect()
    }

    /// An item as the window has it, or else as the archive or the preview does.
    pub fn item(&self, id: ItemId) -> Option<Item> {
        let planned = || {
            let previewed = self.view.is_preview().then(|| self.followed.current_preview().ok())??;
            previewed.preview.plan.history.iter().find(|item| item.id == id).cloned()
        };
        let present = self.seen.session.index_of(id).map(|index| self.seen.shown(index));
        present.or_else(planned).or_else(|| self.seen.recall(id).ok())
    }

    /// A command on this session.
    pub fn command(&self, name: &str, title: &str, mut fields: Value) -> Command {
        fields["session"] = json!(self.seen.key);
        if self.view.back() > 0 {
            fields["window"] = self.view.back().into();
        }
        command(name, title, fields)
    }

    /// Pin, or Unpin if the item is pinned.
    pub fn toggle_pin(&self, id: ItemId) -> Command {
        let (name, title) = if self.seen.is_pinned(id) { ("unpin", "Unpin") } else { ("pin", "Pin") };
        self.command(name, title, json!({ "items": [id] }))
    }

    /// Show archive, for a summary whose compaction has a number.
    pub fn show_archive(&self, summary: &Item) -> Option<Command> {
        let number = self.seen.compaction_of(summary)?.number?;
        Some(self.command("show", "Show archive", json!({ "number": number })))
    }
}
