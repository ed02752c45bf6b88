//! Claude Code: one JSON Lines transcript per session, whose records form a tree.

mod attachment;
mod branch;
mod content;
pub mod demo;
mod hooks;
mod limits;
mod module;
mod reader;
mod record;
mod registry;
mod rows;
mod setup;
mod store;
mod stream;
mod summarizer;
#[cfg(test)]
mod tests;
mod tools;
mod window;
mod write;

use std::path::{Path, PathBuf};

use keepsake_core::{Item, Session, State};

use crate::setup::{Kit, Setup, ToolCall, Wrapping};
use crate::{Agent, Draft, Environment, Location, Program, Reader, Result, Scope, Successor};

const NAME: &str = "claude-code";

pub struct ClaudeCode;

fn version_numbers(session: &Session) -> Vec<u32> {
    session.version.iter().flat_map(|version| version.split('.')).filter_map(|part| part.parse().ok()).collect()
}

impl Agent for ClaudeCode {
    fn name(&self) -> &'static str {
        NAME
    }

    fn label(&self) -> &'static str {
        "Claude Code"
    }

    fn summarizer(&self) -> Option<&'static dyn crate::summarizer::Summarizer> {
        Some(&Self)
    }

    fn program(&self) -> Option<Program> {
        Some(Program { binary: "claude", verified: &["2.1.296", "2.1.358"] })
    }

    fn stores(&self, environment: &Environment, folder: &Path) -> Vec<PathBuf> {
        vec![store::projects(environment), store::projects(environment).join(store::encode(folder))]
    }

    fn find(&self, environment: &Environment, scope: Scope<'_>) -> Result<Vec<Location>> {
        Ok(store::find(environment, scope))
    }

    fn recognize(&self, _environment: &Environment, path: &Path, head: &[u8]) -> Result<Option<Location>> {
        store::recognize(path, head)
    }

    fn open(&self, environment: &Environment, location: &Location) -> Box<dyn Reader> {
        Box::new(reader::TranscriptReader::new(environment, location))
    }

    fn states(&self, environment: &Environment, sessions: &[(&Location, bool)]) -> Vec<State> {
        registry::states(environment, sessions)
    }

    fn stream_event(&self, record: &serde_json::Value) -> Option<crate::StreamEvent> {
        stream::event(record)
    }

    fn compacts_at(&self, environment: &Environment, session: &Session, window: u64) -> Option<u64> {
        limits::compacts_at(environment, session, window)
    }

    fn setup(&self) -> Option<&'static dyn Setup> {
        Some(&Self)
    }

    fn wrapping(&self, kit: &Kit<'_>) -> Result<Wrapping> {
        Ok(setup::wrapping(kit))
    }

    fn caller(&self, environment: &Environment, call: &ToolCall<'_>) -> Option<String> {
        setup::caller(environment, call)
    }

    fn draft(&self, environment: &Environment, successor: &Successor<'_>) -> Result<Draft> {
        Ok(write::draft(environment, successor))
    }

    fn read_draft(&self, draft: &Draft) -> Result<Vec<Item>> {
        Ok(reader::items_of(&draft.bytes))
    }

    fn publish(&self, environment: &Environment, successor: &Successor<'_>, draft: &Draft) -> Result<Location> {
        if let Some((source, _)) = successor.source {
            write::copy_tasks(environment, &source.id, &draft.id, successor.redactor)?;
        }
        draft.write(NAME)
    }

    fn resume_command(&self, successor: &Successor<'_>, draft: &Draft) -> Option<Vec<String>> {
        let mode = successor.source.and_then(|(_, session)| session.permission_mode.as_deref());
        let mode = mode.filter(|mode| *mode != "default").into_iter().flat_map(|mode| ["--permission-mode", mode]);
        Some(["claude", "--resume", &draft.id].into_iter().chain(mode).map(str::to_owned).collect())
    }

    fn plugin_route(&self) -> Option<&'static dyn crate::plugin::PluginRoute> {
        Some(&module::Module)
    }

    fn hooks(&self) -> Option<&'static dyn crate::hooks::Hooks> {
        Some(&Self)
    }

    fn copies(&self, environment: &Environment, location: &Location) -> Vec<PathBuf> {
        store::copies(environment, location)
    }
}
