//! Connecting an agent to keepsake: the files that it gets, and the lines in its settings.

pub(crate) mod json;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{Context, Environment, Error, Result};

const PLACEHOLDER: &str = "@KEEPSAKE@";

/// No method changes anything: each says what is to be changed.
pub trait Setup: Sync {
    /// What the user agrees to, a sentence each.
    fn effects(&self) -> &'static [&'static str];

    /// How a running program takes up the change.
    fn next_step(&self) -> &'static str;

    fn is_installed(&self, environment: &Environment) -> bool;

    /// The files that are wholly ours, with their text.
    fn files(&self, _kit: &Kit<'_>) -> Vec<(PathBuf, String)> {
        Vec::new()
    }

    /// Adds our entries to the user's files.
    fn add(&self, _kit: &Kit<'_>) -> Result<Vec<Edit>> {
        Ok(Vec::new())
    }

    /// Takes them out again.
    fn remove(&self, _environment: &Environment) -> Result<Vec<Edit>> {
        Ok(Vec::new())
    }
}

/// What an agent is connected with.
pub struct Kit<'a> {
    pub environment: &'a Environment,
    /// The path by which the agent runs keepsake.
    pub launcher: &'a str,
    /// A folder of ours, for this agent alone.
    pub folder: PathBuf,
    /// The files that the binary carries for it, by relative path.
    pub bundle: &'a [(&'a Path, &'a str)],
}

impl Kit<'_> {
    /// The bundle's files beneath `folder`, with the launcher in their JSON and JavaScript strings.
    pub fn unpack(&self, folder: &Path) -> Vec<(PathBuf, String)> {
        let quoted = Value::from(self.launcher).to_string();
        let launcher = &quoted[1..quoted.len() - 1];
        self.bundle.iter().map(|(path, text)| (folder.join(path), text.replace(PLACEHOLDER, launcher))).collect()
    }
}

/// What connects one run of an agent, with nothing installed.
#[derive(Debug, Default)]
pub struct Wrapping {
    /// They go before the user's own.
    pub arguments: Vec<OsString>,
    pub variables: Vec<(&'static str, String)>,
    /// To be written first.
    pub files: Vec<(PathBuf, String)>,
    /// A file that the agent reads for each request, which is to hold the session's pins.
    pub pins_file: Option<PathBuf>,
}

/// A call of one of our MCP tools.
pub struct ToolCall<'a> {
    /// The name that the client gave itself.
    pub client: &'a str,
    pub meta: &'a Value,
    pub arguments: &'a Value,
}

/// One file, before and after. `None` is no file.
#[derive(Clone, Debug)]
pub struct Edit {
    pub path: PathBuf,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Edit {
    pub fn to(path: PathBuf, after: Option<String>) -> Result<Self> {
        let before = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            read => Some(read.context(|| format!("Cannot read {}", path.display()))?),
        };
        Ok(Self { path, before, after })
    }

    /// Changes a settings file, which keeps its byte order mark and line endings. One that is left empty goes.
    pub(crate) fn of_settings(path: PathBuf, change: impl FnOnce(&str) -> Result<String>) -> Result<Self> {
        let Self { path, before, .. } = Self::to(path, None)?;
        let saved = before.as_deref().unwrap_or_default();
        let (mark, text) = saved.strip_prefix('\u{feff}').map_or(("", saved), |text| ("\u{feff}", text));
        let plain = text.replace("\r\n", "\n");
        let changed = change(&plain).map_err(|error| {
            Error::new(format!("Cannot edit {}: {}", path.display(), error.message.trim_end()))
                .hint("Nothing was changed. Correct the file and try again.")
        })?;
        let is_empty = matches!(&*changed.split_whitespace().collect::<String>(), "" | "{}");
        let after = match changed {
            changed if changed == plain => before.clone(),
            _ if is_empty && !path.is_symlink() => None,
            changed if text.contains("\r\n") => Some(mark.to_owned() + &changed.replace('\n', "\r\n")),
            changed => Some(mark.to_owned() + &changed),
        };
        Ok(Self { path, before, after })
    }
}
