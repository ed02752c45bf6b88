//! What a model may do through its tools. Each answer is bounded, and comes from the caller's own lineage.

pub use keepsake_agents::setup::ToolCall;
use keepsake_core::{Item, ItemId, text};

use crate::marking::Change;
use crate::{AGENTS, Engine, Error, Result, Scope, Snapshot};

/// Agents cut, or move to a file, a result that is much longer.
const LARGEST_PAGE_BYTES: u64 = 16_000;
const SMALLEST_PAGE_BYTES: u64 = 2_000;

impl Snapshot {
    /// How long one answer may be. A byte for each token of room comes to about a quarter of that room.
    pub fn page_bytes(&self) -> usize {
        self.occupancy.room().unwrap_or(u64::MAX).clamp(SMALLEST_PAGE_BYTES, LARGEST_PAGE_BYTES) as usize
    }
}

impl Engine {
    /// The session that its agent says is calling, or else the `chosen` one, or else the only likely one here.
    pub fn caller(&self, call: &ToolCall<'_>, chosen: Option<&str>) -> Result<Snapshot> {
        let stated = AGENTS.iter().find_map(|agent| agent.caller(&self.environment, call));
        let location = match stated.as_deref().or(chosen) {
            Some(name) => self.locate(name)?,
            None => {
                let [only] = self.default_sessions(true)?.try_into().map_err(|_| {
                    Error::new("Several sessions are live in this folder, and the agent did not say which is calling")
                        .hint("Start the server as `keepsake mcp -s SESSION`.")
                })?;
                only
            }
        };
        self.snapshot(&location)
    }

    /// An item's text from byte `offset` on. A page that is not the last ends by saying where the next one starts.
    pub fn recall_page(&self, caller: &Snapshot, id: ItemId, offset: usize) -> Result<String> {
        let item = self.recall(caller, id).or_else(|error| self.recall_for_sub_agent(caller, id).ok_or(error))?;
        let whole = item.full_text();
        if offset > whole.len() {
            return Err(Error::usage(format!("Item {id} has only {} bytes", whole.len())));
        }
        let start = whole.floor_char_boundary(offset);
        let page = text::start(&whole[start..], caller.page_bytes());
        Ok(match start + page.len() {
            end if end == whole.len() => page.to_owned(),
            end => format!("{page}\n[keepsake: {} more bytes; call recall with offset {end}]", whole.len() - end),
        })
    }

    /// Sub-agents can share their lead's connection, and so call in its name.
    fn recall_for_sub_agent(&self, lead: &Snapshot, id: ItemId) -> Option<Item> {
        // This spares reading them all for a mistyped id.
        self.recall_from_any_archive(id).ok()?.filter(|item| !lead.forbids(item))?;
        let found = self.find(Scope::Tree(lead.folder())).locations;
        let mut sub_agents = found.iter().filter(|location| location.parent.as_ref() == Some(&lead.location.id));
        sub_agents.find_map(|location| self.recall(&self.snapshot(location).ok()?, id).ok())
    }

    /// A model may pin only what it may recall, so it cannot lift a `drop_always`.
    pub fn pin_for_model(&self, caller: &Snapshot, id: ItemId) -> Result<()> {
        self.recall(caller, id)?;
        self.mark(caller, &[id], &Change::Pin).map(drop)
    }
}
