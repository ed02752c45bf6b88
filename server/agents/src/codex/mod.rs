//! OpenAI's Codex. A thread is a "rollout": JSON Lines under `$CODEX_HOME/sessions`, in one file or several.

mod catalog;
mod daemon;
mod effects;
mod history;
mod hooks;
mod items;
mod live;
mod reader;
mod records;
mod setup;
mod store;
mod summarizer;
#[cfg(test)]
mod tests;
mod thread;
mod window;
mod writer;

use std::path::{Path, PathBuf};

use keepsake_core::{Item, Session, State, WindowSource};

use self::store::Store;
use crate::setup::{Kit, Setup, ToolCall, Wrapping};
use crate::{Agent, Draft, Environment, LiveRoute, Location, Program, Reader, Result, Scope, Successor};

const NAME: &str = "codex";
const VERIFIED: &[&str] = &["0.177.4"];

pub struct Codex;

impl Agent for Codex {
    fn name(&self) -> &'static str {
        NAME
    }

    fn label(&self) -> &'static str {
        "Codex"
    }

    fn summarizer(&self) -> Option<&'static dyn crate::summarizer::Summarizer> {
        Some(&Self)
    }

    fn program(&self) -> Option<Program> {
        Some(Program { binary: NAME, verified: VERIFIED })
    }

    fn stores(&self, environment: &Environment, _folder: &Path) -> Vec<PathBuf> {
        vec![Store::of(environment).sessions()]
    }

    fn find(&self, environment: &Environment, scope: Scope<'_>) -> Result<Vec<Location>> {
        Ok(Store::of(environment).find(scope))
    }

    fn recognize(&self, _environment: &Environment, path: &Path, head: &[u8]) -> Result<Option<Location>> {
        if !store::is_compressed(path)
            && memchr::memmem::find(head, b"\"payload\"").is_none()
            && memchr::memmem::find(head, b"\"session_meta\"").is_none()
        {
            return Ok(None);
        }
        let opening = store::stream(path).ok().and_then(|source| store::opening(path, source));
        let Some(store::Opening { meta, .. }) = opening else {
            if store::is_array_of_records(head) {
                return Err(crate::Error::no_records(self, path));
            }
            let refusal = crate::Error::new(format!("Cannot read {}: {}", path.display(), store::no_meta()));
            return if store::has_rollout_records(head) { Err(refusal) } else { Ok(None) };
        };
        Ok(Some(Location { parent: meta.parent(), ..Location::of_file(NAME, meta.id, path.to_owned())? }))
    }

    fn open(&self, environment: &Environment, location: &Location) -> Box<dyn Reader> {
        Box::new(reader::RolloutReader::new(environment, location))
    }

    fn states(&self, environment: &Environment, sessions: &[(&Location, bool)]) -> Vec<State> {
        let store = Store::of(environment);
        let state = |&(location, mid_turn): &(&Location, bool)| match store.is_loaded(&location.id) {
            false => State::Ended,
            true if mid_turn => State::Busy,
            true => State::Idle,
        };
        sessions.iter().map(state).collect()
    }

    /// Codex states 95% of the nominal window and compacts at 90%. Its setting can only lower that.
    fn compacts_at(&self, environment: &Environment, session: &Session, window: u64) -> Option<u64> {
        let stated = session.window.filter(|window| window.source == WindowSource::Agent);
        let limit = stated.map_or(window, |window| window.tokens).saturating_mul(90) / 95;
        Some(
            Store::of(environment)
                .number_setting("model_auto_compact_token_limit")
                .map_or(limit, |lower| lower.min(limit)),
        )
    }

    fn hooks(&self) -> Option<&'static dyn crate::hooks::Hooks> {
        Some(&Self)
    }

    fn setup(&self) -> Option<&'static dyn Setup> {
        Some(&Self)
    }

    fn wrapping(&self, kit: &Kit<'_>) -> Result<Wrapping> {
        Ok(setup::wrapping(kit))
    }

    fn caller(&self, _environment: &Environment, call: &ToolCall<'_>) -> Option<String> {
        call.meta["threadId"].as_str().map(str::to_owned)
    }

    fn draft(&self, environment: &Environment, successor: &Successor<'_>) -> Result<Draft> {
        Ok(writer::draft(&Store::of(environment), successor))
    }

    fn read_draft(&self, draft: &Draft) -> Result<Vec<Item>> {
        writer::read_draft(&draft.bytes)
    }

    fn resume_command(&self, _successor: &Successor<'_>, draft: &Draft) -> Option<Vec<String>> {
        Some([NAME, "resume", &draft.id].map(str::to_owned).into())
    }

    fn live_route(&self) -> Option<&'static dyn LiveRoute> {
        Some(&live::DaemonRoute)
    }

    fn copies(&self, environment: &Environment, location: &Location) -> Vec<PathBuf> {
        let store = Store::of(environment);
        let mut copies = store.files_of(&location.id);
        copies.extend(Some(location.path.clone()).filter(|path| !copies.contains(path)));
        let holds_messages = |name: &str| {
            name == "history.jsonl"
                || (name.contains(".sqlite") && (name.starts_with("thread_history_") || name.starts_with("state_")))
        };
        let shared =
            crate::files::entries(&store.home).filter(|it| it.file_name().to_str().is_some_and(holds_messages));
        copies.extend(shared.map(|entry| entry.path()));
        copies
    }
}
