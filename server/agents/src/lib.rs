//! One folder per coding agent, behind the [`Agent`] trait, and the plumbing that they share.

mod agent;
mod aider;
mod claude_code;
mod codex;
#[cfg(test)]
mod conformance;
mod environment;
mod error;
pub mod files;
pub mod hooks;
mod image;
mod json;
pub mod jsonl;
mod live;
pub mod models;
mod opencode;
pub mod platform;
pub mod plugin;
pub mod setup;
pub mod shell;
mod stream;
pub mod summarizer;

pub use agent::{Agent, Draft, Location, Program, Reader, Scope, Successor};
pub use claude_code::demo;
pub use environment::Environment;
pub use error::{Context, Error, Result};
pub use json::{PIPE_PATH, Pipe};
pub use live::{LiveRoute, Readiness};
pub use stream::{Progress, StreamEvent};

/// Every supported agent. A file belongs to the first that recognizes it, so the most general comes last.
pub static AGENTS: &[&dyn Agent] =
    &[&claude_code::ClaudeCode, &codex::Codex, &opencode::Opencode, &aider::Aider, &json::Json];

pub fn named(name: &str) -> Result<&'static dyn Agent> {
    AGENTS.iter().copied().find(|agent| agent.name() == name).ok_or_else(|| {
        let names: Vec<_> = AGENTS.iter().map(|agent| agent.name()).collect();
        Error::usage(format!("There is no agent called {name:?}")).hint(format!("Choose one of: {}.", names.join(", ")))
    })
}
