//! Erasing what the store holds of a session, on request.

use std::path::PathBuf;

use keepsake_core::text::counted;
use serde::Serialize;

use crate::store::{holdings, lineage, packs};
use crate::{Engine, Error, Result};

/// What `forget` erases.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Forgettable {
    pub sessions: Vec<String>,
    pub packs: Vec<String>,
    #[serde(skip)]
    lineages: Vec<i64>,
}

impl Forgettable {
    /// `the archive, marks and history of 2 sessions, and the pack auth`
    pub fn describe(&self) -> String {
        let packs: String = self.packs.iter().map(|name| format!(", and the pack {name}")).collect();
        format!("the archive, marks and history of {}{packs}", counted(self.sessions.len(), "session"))
    }
}

impl Engine {
    /// All that the store holds of a session and those that it continues or led to. Its file need not exist.
    pub fn forgettable(&self, name: &str) -> Result<Forgettable> {
        let located = self.locate(name).ok();
        let (id, path) = match &located {
            Some(location) => (&*location.id, PathBuf::new()),
            None => (name, self.environment.cwd.join(name)),
        };
        let found = self.store.read(|db| {
            let lineages = match &located {
                Some(location) => Vec::from_iter(lineage::of(db, location.agent, id)?.map(|known| known.0)),
                None if name.is_empty() => Vec::new(),
                None => holdings::named(db, id, &path.to_string_lossy())?,
            };
            let Some(first) = lineages.first() else { return Ok(Forgettable::default()) };
            let packs = packs::all(db)?.into_iter().filter(|pack| pack.lineage == Some(*first));
            let sessions = lineage::members(db, *first)?.into_iter().map(|member| member.1).collect();
            Ok(Forgettable { sessions, packs: packs.map(|pack| pack.name).collect(), lineages })
        })?;
        match found.lineages.len() {
            0 if located.is_none() => Err(Error::new(format!("keepsake holds nothing of a session called {name:?}"))
                .hint("`keepsake gc --dry-run` lists what it holds.")),
            0 | 1 => Ok(found),
            _ => Err(Error::usage(format!("Several sessions go by {name:?}")).hint("Give more of the id.")),
        }
    }

    /// Erases rows, index terms, the log and cached documents. The agent's own files stay.
    pub fn forget(&self, forgettable: &Forgettable) -> Result<()> {
        self.erase(|db| forgettable.lineages.iter().try_for_each(|lineage| holdings::forget(db, *lineage)))
    }
}
