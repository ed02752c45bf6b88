//! What every command is given: the engine, the chosen session, and the form of output.

use std::io::IsTerminal;

use keepsake_engine::{Context as _, Engine, Error, Location, Result, Snapshot};
use serde::Serialize;

use super::output;

pub struct Context {
    pub engine: Engine,
    pub session: Option<String>,
    pub json: bool,
}

impl Context {
    /// The session to look at.
    pub fn snapshot(&self) -> Result<Snapshot> {
        self.engine.snapshot(&self.location(false)?)
    }

    /// The session to change. With several live ones, the user has to say which.
    pub fn snapshot_to_change(&self) -> Result<Snapshot> {
        self.engine.snapshot(&self.location(true)?)
    }

    /// Whether the session is a list on standard input.
    pub fn is_piped(&self) -> bool {
        self.session.as_deref() == Some(keepsake_engine::PIPE_PATH)
    }

    pub fn location(&self, to_change: bool) -> Result<Location> {
        if self.is_piped() {
            return self.engine.environment().pipe.fill(std::io::stdin().lock());
        }
        if let Some(name) = &self.session {
            return self.engine.locate(name);
        }
        let mut candidates = self.engine.default_sessions(to_change)?;
        if candidates.len() == 1 {
            return Ok(candidates.remove(0));
        }
        let rows = self.engine.list(&candidates).into_iter();
        let labels: Vec<String> = rows.map(|row| format!("{} {}", row.id, row.title.unwrap_or_default())).collect();
        if !self.can_ask() {
            let message = format!("{} sessions are live in this folder: {}", labels.len(), labels.join("; "));
            return Err(Error::usage(message).hint("Choose one with -s."));
        }
        let choice = inquire::Select::new("Which session?", labels).raw_prompt().context(|| "No session was chosen")?;
        Ok(candidates.remove(choice.index))
    }

    /// Whether a person is there to answer a question.
    pub fn can_ask(&self) -> bool {
        !self.json && std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
    }

    /// Whether a person is there, and says yes.
    pub fn agrees(&self, question: &str) -> bool {
        self.can_ask() && inquire::Confirm::new(question).with_default(false).prompt().unwrap_or(false)
    }

    /// Prints `value` as JSON, or else what `draw` makes of it.
    pub fn print<T: Serialize>(&self, value: &T, draw: impl FnOnce(&T) -> String) -> Result<()> {
        match self.json {
            true => output::write_plain(&(serde_json::to_string_pretty(value).context(|| "Cannot make JSON")? + "\n")),
            false => output::write(&draw(value)),
        }
    }
}
