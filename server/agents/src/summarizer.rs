//! Putting one question to a model through an agent's own program, with no tools and no session left behind.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use keepsake_core::text;
use serde_json::Value;

use crate::{Context, Environment, Error, Result, files, platform};

/// How soon a wait notices that it was cancelled.
pub const TICK: Duration = Duration::from_millis(20);

pub trait Summarizer: Sync {
    /// The name that `--llm` takes, which is also the program's.
    fn name(&self) -> &'static str;

    fn ask(&self, runner: &Runner<'_>, question: &Question<'_>) -> Result<Answer>;
}

#[derive(Clone, Copy)]
pub struct Question<'a> {
    /// Without one, the program's own default.
    pub model: Option<&'a str>,
    /// Our own fixed words. Whatever comes from a user or a session goes in `text`, where no program expands it.
    pub system: &'static str,
    pub text: &'a str,
    /// The JSON Schema of the answer.
    pub schema: &'a Value,
}

#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub text: String,
    /// The model that answered, if that is stated.
    pub model: Option<String>,
    /// Input and output tokens, if they are stated.
    pub usage: Option<(u64, u64)>,
    /// Why the text is no answer, although it has to be paid for.
    pub fault: Option<String>,
}

/// When to stop waiting for a model.
#[derive(Clone, Copy)]
pub struct Patience<'a> {
    start: Instant,
    limit: Duration,
    is_cancelled: &'a AtomicBool,
}

impl<'a> Patience<'a> {
    pub fn new(limit: Duration, is_cancelled: &'a AtomicBool) -> Self {
        Self { start: Instant::now(), limit, is_cancelled }
    }

    pub fn check(self) -> Result<()> {
        if self.is_cancelled.load(Ordering::Relaxed) {
            Err(Error::new("Cancelled"))
        } else if self.start.elapsed() > self.limit {
            Err(Error::new(format!("timed out after {} s", self.limit.as_secs_f64())))
        } else {
            Ok(())
        }
    }
}

/// Runs a program in an empty folder, so that it finds no project's settings, hooks or instructions.
pub struct Runner<'a> {
    pub environment: &'a Environment,
    program: &'static str,
    folder: tempfile::TempDir,
    patience: Patience<'a>,
}

/// What a program printed.
pub struct Printed {
    /// The lines of its output that are JSON.
    pub events: Vec<Value>,
    ending: String,
}

impl Printed {
    /// For a run that gave no answer. `stated` is the program's own account, if it gave one.
    pub fn failure(&self, stated: &Value) -> Error {
        Error::new(stated.as_str().unwrap_or(&self.ending))
    }

    /// The last event of this `type`.
    pub fn last(&self, kind: &str) -> &Value {
        self.events.iter().rfind(|event| event["type"] == kind).unwrap_or(&Value::Null)
    }
}

impl<'a> Runner<'a> {
    pub fn new(environment: &'a Environment, program: &'static str, patience: Patience<'a>) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("keepsake-").tempdir();
        Ok(Self { environment, program, folder: folder.context(|| "cannot make a temporary folder")?, patience })
    }

    pub fn command(&self) -> Command {
        let mut command = self.environment.command(self.program);
        command.current_dir(self.folder.path()).env("PWD", self.folder.path());
        command
    }

    /// A file that lasts as long as the runner.
    pub fn file(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.folder.path().join(name);
        files::write_new(&path, text.as_bytes()).map(|()| path)
    }

    /// Its whole output, as one JSON value.
    pub fn json(&self, command: &mut Command) -> Result<Value> {
        let (output, ending) = self.finish(command, "")?;
        serde_json::from_str(&output).map_err(|_| Error::new(ending))
    }

    pub fn run(&self, command: &mut Command, input: &str) -> Result<Printed> {
        let (output, ending) = self.finish(command, input)?;
        Ok(Printed { events: output.lines().filter_map(|line| serde_json::from_str(line).ok()).collect(), ending })
    }

    /// The output, and a sentence on how the program ended. Nameless files stand in for pipes, which could fill up.
    fn finish(&self, command: &mut Command, input: &str) -> Result<(String, String)> {
        let cannot_run = || format!("cannot run `{}`", self.program);
        let mut start = || -> io::Result<_> {
            let (mut stdin, stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?);
            stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind())?;
            Ok((command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?, stdout, stderr))
        };
        let (mut child, stdout, stderr) = start().context(cannot_run)?;
        let status = loop {
            if let Err(error) = self.patience.check() {
                platform::end_with_descendants(&mut child);
                return Err(error);
            }
            match child.try_wait().context(cannot_run)? {
                Some(status) => break status,
                None => std::thread::sleep(TICK),
            }
        };
        let complaint = contents(stderr).context(cannot_run)?;
        let complaint = text::end(complaint.trim(), 200);
        let ending = format!("`{}` gave no answer ({status}) {complaint}", self.program);
        Ok((contents(stdout).context(cannot_run)?, ending))
    }
}

fn contents(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
