//! Aider, whose history is a Markdown log in the project's folder.
//!
//! The log is not the context: it leaves out file contents and command output, and does not show when Aider
//! summarizes. A session is one chat, with the later launches that restored it.

mod chats;
mod find;
mod launch;
mod log;
mod read;
mod setup;
#[cfg(test)]
mod tests;
mod write;

use std::path::{Path, PathBuf};

use keepsake_core::{Capabilities, Item, State};

use crate::setup::{Kit, Wrapping};
use crate::{Agent, Draft, Environment, Location, Program, Reader, Result, Scope, Successor};

const NAME: &str = "aider";

pub struct Aider;

impl Agent for Aider {
    fn name(&self) -> &'static str {
        NAME
    }

    fn label(&self) -> &'static str {
        "Aider"
    }

    fn program(&self) -> Option<Program> {
        Some(Program { binary: NAME, verified: &["0.86.2"] })
    }

    fn stores(&self, _environment: &Environment, folder: &Path) -> Vec<PathBuf> {
        vec![folder.to_owned()]
    }

    fn find(&self, environment: &Environment, scope: Scope<'_>) -> Result<Vec<Location>> {
        Ok(find::sessions(environment, scope))
    }

    fn recognize(&self, _environment: &Environment, path: &Path, head: &[u8]) -> Result<Option<Location>> {
        find::newest_in(path, head)
    }

    fn open(&self, environment: &Environment, location: &Location) -> Box<dyn Reader> {
        Box::new(read::ChatReader::new(environment, location))
    }

    fn states(&self, _environment: &Environment, sessions: &[(&Location, bool)]) -> Vec<State> {
        find::states(sessions)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { tools: false, images: false }
    }

    fn wrapping(&self, kit: &Kit<'_>) -> Result<Wrapping> {
        Ok(setup::wrapping(kit))
    }

    fn draft(&self, _environment: &Environment, successor: &Successor<'_>) -> Result<Draft> {
        write::draft(successor)
    }

    fn read_draft(&self, draft: &Draft) -> Result<Vec<Item>> {
        Ok(read::session(&draft.bytes, 0).items)
    }

    fn resume_command(&self, successor: &Successor<'_>, draft: &Draft) -> Option<Vec<String>> {
        Some(write::resume_command(successor, draft))
    }
}
