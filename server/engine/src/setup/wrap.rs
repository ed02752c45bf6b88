//! `wrap`: one connected run of an agent, with nothing installed into it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use keepsake_agents::setup::{Kit, Wrapping};

use super::{Bundle, quotable, this_program};
use crate::watch::{Due, Watcher};
use crate::{AGENTS, Agent, Engine, Error, Result, Tracked, files, platform};

/// How much of each request the pins may take.
const PINS_BYTES: usize = 40_000;
/// Agents leave an empty file out, or ask about it.
const NO_PINS: &str = "Nothing is pinned with keepsake yet.\n";

impl Engine {
    /// The agent whose program this is.
    pub fn agent_of_program(&self, program: &OsStr) -> Result<&'static dyn Agent> {
        let programs = || AGENTS.iter().filter_map(|agent| Some((*agent, agent.program()?.binary)));
        let found = programs().find(|(_, binary)| Path::new(program).file_stem().is_some_and(|stem| stem == *binary));
        found.map(|(agent, _)| agent).ok_or_else(|| {
            let names: Vec<_> = programs().map(|(_, binary)| binary).collect();
            Error::usage(format!("{} is no agent that keepsake knows", program.display()))
                .hint(format!("Give one of: {}.", names.join(", ")))
        })
    }

    /// The command to run, and the file that [`Self::keep_pins_current`] is to look after meanwhile, if any.
    pub fn wrap(
        &self,
        agent: &dyn Agent,
        bundle: Bundle<'_>,
        (program, arguments): (&OsString, &[OsString]),
    ) -> Result<(Command, Option<PathBuf>)> {
        let (launcher, folder) = (this_program()?, self.wrap_folder().join(agent.name()));
        let kit = Kit { environment: &self.environment, launcher: quotable(&launcher)?, folder, bundle };
        // A second set of hooks would do everything twice.
        let wrapping = if self.is_set_up(agent.name()) { Wrapping::default() } else { agent.wrapping(&kit)? };
        wrapping.files.iter().try_for_each(|(path, text)| files::replace(path, text.as_bytes()))?;
        wrapping.pins_file.iter().try_for_each(|path| files::replace(path, NO_PINS.as_bytes()))?;
        let mut command = Command::new(program);
        command.args(wrapping.arguments).args(arguments).envs(wrapping.variables);
        Ok((command, wrapping.pins_file))
    }

    fn wrap_folder(&self) -> PathBuf {
        self.data_folder.join("wrap")
    }

    /// Keeps the pins of the session that process `pid` is about to start in `file`, and empties it when that ends.
    pub fn keep_pins_current(&self, agent: &dyn Agent, pid: u32, file: &Path) -> Result<()> {
        let (started, since) = (platform::process_start(pid), SystemTime::now());
        let (mut watcher, mut tracked, mut written) = (Watcher::default(), None::<Tracked>, NO_PINS.to_owned());
        while started.is_some() && platform::process_start(pid) == started {
            let due = watcher.wait();
            let mut is_new = false;
            if due == Due::Search || tracked.is_none() {
                let mut found = self.find_here().locations.into_iter();
                let newest = found.find(|location| location.agent == agent.name() && location.modified >= since);
                let known = tracked.as_ref().map(|tracked| tracked.snapshot().location.id.clone());
                if let Some(location) = newest.filter(|location| Some(&location.id) != known.as_ref()) {
                    (tracked, is_new) = (self.track(&location).ok(), true);
                }
                watcher.follow(self, &[], tracked.iter().map(|tracked| tracked.snapshot().location.path.clone()));
            }
            let Some(tracked) = &mut tracked else { continue };
            // A fault leaves the last good text in place.
            if (tracked.refresh().unwrap_or(false) || is_new)
                && let Ok(pins) = self.pins_text(&tracked.snapshot(), true, PINS_BYTES)
            {
                let text = pins.map_or(NO_PINS.to_owned(), |pins| pins + "\n");
                if text != written {
                    files::replace(file, text.as_bytes())?;
                    written = text;
                }
            }
        }
        files::replace(file, NO_PINS.as_bytes())
    }
}
