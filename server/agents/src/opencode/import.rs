//! Changing opencode's store, which only the `opencode` program does.

use std::ffi::OsStr;
use std::io::{Read, Seek};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use keepsake_core::{Item, text};

use super::NAME;
use super::database::Database;
use super::export::Export;
use crate::{Context, Draft, Environment, Error, Location, Result, Successor, files, platform};

const TIMEOUT: Duration = Duration::from_secs(120);
/// Keeps a statement within the shortest limit on a command line, which is Windows's.
const IDS_PER_STATEMENT: usize = 200;

/// The `opencode` program, set to work on one database from one folder.
pub struct Importer<'a> {
    pub environment: &'a Environment,
    pub database: &'a Path,
    /// An import moves its session to the folder that it runs in.
    pub directory: &'a Path,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Stored {
    Nothing,
    Some,
    All,
}

impl Importer<'_> {
    /// Imports a draft as a new session, with its todo list, or leaves nothing of it.
    pub fn publish(&self, successor: &Successor<'_>, draft: &Draft) -> Result<Location> {
        let published =
            self.import(draft, &Export::parse(&draft.bytes)?).and_then(|()| self.copy_todos(successor, draft));
        let location = Database::open(self.database).and_then(|database| database.location(&draft.id));
        match (published, location) {
            (Ok(()), location) => location?.ok_or_else(|| Error::new("The imported session is gone")),
            (Err(error), Ok(None)) => Err(error),
            (Err(error), Err(_)) if !self.database.exists() => Err(error),
            (Err(error), _) => Err(match self.run(&["session", "delete", &draft.id].map(OsStr::new)) {
                Ok(()) => error,
                Err(_) => error.hint(format!("Remove what it left with `opencode session delete {}`.", draft.id)),
            }),
        }
    }

    /// Imports and reads the rows back: opencode skips a row whose id it knows, and still reports success.
    pub fn import(&self, draft: &Draft, export: &Export) -> Result<()> {
        // On the database's own disk, a lack of space shows here. opencode would not name it.
        let file = files::staged(self.database, &draft.bytes)
            .context(|| format!("Cannot write a temporary file beside {}", self.database.display()))?;
        self.run(&[OsStr::new("import"), file.path().as_os_str()])?;
        match self.stored(export)? {
            Stored::All => Ok(()),
            _ => Err(Error::new("`opencode import` reported success, but its database lacks some of the messages")),
        }
    }

    pub fn stored(&self, export: &Export) -> Result<Stored> {
        let database = Database::open(self.database)?;
        let (mut any, mut all) = (false, true);
        for message in &export.messages {
            let count = database.part_count(&export.header.id, &message.id)?;
            any |= count.is_some();
            all &= count.is_some_and(|count| count >= message.parts.len());
        }
        Ok(match (all, any) {
            (true, _) => Stored::All,
            (_, true) => Stored::Some,
            _ => Stored::Nothing,
        })
    }

    /// Deletes a draft's messages, and with them their parts.
    pub fn withdraw(&self, export: &Export) -> Result<()> {
        let ids: Vec<_> = export.messages.iter().map(|it| &*it.id).filter(|id| super::ids::is_plain(id)).collect();
        ids.chunks(IDS_PER_STATEMENT)
            .try_for_each(|ids| self.execute(&format!("DELETE FROM message WHERE id IN ('{}')", ids.join("','"))))
    }

    /// An import has no place for the sidebar's todo list. Only tasks that the verified history spells out are
    /// copied, so that one that holds a secret stays behind.
    fn copy_todos(&self, successor: &Successor<'_>, draft: &Draft) -> Result<()> {
        let Some((source, _)) = successor.source else { return Ok(()) };
        let todos = Database::open(self.database)?.todos(&source.id)?;
        if todos.is_empty() {
            return Ok(());
        }
        let texts: Vec<_> = successor.history.iter().map(Item::full_text).collect();
        let is_in_history = |task: &str| {
            let escaped = serde_json::Value::from(task).to_string();
            texts.iter().any(|text| text.contains(task) || text.contains(&escaped))
        };
        let kept = todos.iter().filter(|(_, task)| is_in_history(task));
        let positions: Vec<_> = kept.map(|(position, _)| position.to_string()).collect();
        let columns = "content, status, priority, position, time_created, time_updated";
        self.execute(&format!(
            "INSERT INTO todo (session_id, {columns}) SELECT '{}', {columns} FROM todo \
             WHERE session_id = '{}' AND position IN ({})",
            draft.id,
            source.id,
            positions.join(",")
        ))
    }

    fn execute(&self, statement: &str) -> Result<()> {
        self.run(&["db", statement].map(OsStr::new))
    }

    fn run(&self, words: &[&OsStr]) -> Result<()> {
        let name = format!("`opencode {}`", words[0].display());
        let cannot_run = || format!("Cannot run {name} in {}", self.directory.display());
        let mut errors = tempfile::tempfile().context(cannot_run)?;
        let mut command = self.environment.command(NAME);
        command.args(words).arg("--pure").current_dir(self.directory).env("PWD", self.directory);
        command.env("OPENCODE_DB", std::path::absolute(self.database).context(cannot_run)?);
        command.envs(["OPENCODE_DISABLE_AUTOUPDATE", "OPENCODE_DISABLE_MODELS_FETCH"].map(|it| (it, "1")));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(errors.try_clone().context(cannot_run)?);
        // An import is not atomic, so it must be left to finish when we are interrupted.
        let mut child = platform::in_own_group(&mut command).spawn().context(cannot_run)?;
        let deadline = Instant::now() + TIMEOUT;
        let status = loop {
            if let Some(status) = child.try_wait().context(cannot_run)? {
                break status;
            }
            if Instant::now() > deadline {
                platform::end_with_descendants(&mut child);
                return Err(Error::new(format!("{name} did not finish in {} seconds", TIMEOUT.as_secs())));
            }
            std::thread::sleep(Duration::from_millis(20));
        };
        if status.success() {
            return Ok(());
        }
        let mut said = Vec::new();
        errors.rewind().and_then(|()| errors.take(4096).read_to_end(&mut said)).context(cannot_run)?;
        // opencode colours its errors even in a file, and with `NO_COLOR`.
        let said = anstream::adapter::strip_str(&String::from_utf8_lossy(&said)).to_string();
        Err(Error::new(format!("{name} failed ({status}): {}", text::one_line(&said, 300))))
    }
}
