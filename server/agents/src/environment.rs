//! The user's surroundings, passed in so that tests and the demo can supply their own.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use crate::Pipe;

#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub home: PathBuf,
    /// Where to look for the sessions of an agent that keeps them in the project.
    pub cwd: PathBuf,
    pub variables: BTreeMap<OsString, OsString>,
    /// The session on standard input, if there is one.
    pub pipe: Arc<Pipe>,
}

impl Environment {
    pub fn of_this_process() -> Self {
        Self {
            home: std::env::home_dir().unwrap_or_default(),
            cwd: std::env::current_dir().unwrap_or_default(),
            variables: std::env::vars_os().collect(),
            pipe: Arc::default(),
        }
    }

    /// A home with no variables set.
    pub fn at(home: impl Into<PathBuf>) -> Self {
        let home = home.into();
        Self { cwd: home.clone(), home, ..Self::default() }
    }

    /// A variable's value, unless it is unset or empty.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(std::ffi::OsStr::new(name))?.to_str().filter(|value| !value.is_empty())
    }

    /// The folder that `variable` names, or else `default` under the home.
    pub fn folder(&self, variable: &str, default: &str) -> PathBuf {
        self.variable(variable).map_or_else(|| self.home.join(default), PathBuf::from)
    }

    /// A command that finds `program`, and runs it, with these variables alone.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.variables);
        command
    }
}
