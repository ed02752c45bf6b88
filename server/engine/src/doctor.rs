//! Checking what keepsake depends on: the agents, their stores, our hooks, our store and the settings.

use std::io::{self, Seek};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use keepsake_agents::Program;
use keepsake_core::text::counted;
use serde::Serialize;

use crate::setup::{self, Bundle};
use crate::store::UNWRITABLE;
use crate::{AGENTS, Agent, Engine, Error, STORE_FILE, Scope};

/// Some agents take seconds to start.
const VERSION_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Health {
    Ok,
    /// Worth knowing, and nothing is broken.
    Note,
    Fault,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    /// An agent's name, or `keepsake`.
    pub subject: &'static str,
    /// `program`, `sessions`, `hooks`, `store` or `settings`.
    pub check: &'static str,
    pub health: Health,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

struct Finding(Health, String, Option<String>);

impl Finding {
    fn ok(message: impl Into<String>) -> Self {
        Self(Health::Ok, message.into(), None)
    }

    /// `fix` serves where the error has no hint.
    fn fault(error: Error, fix: &str) -> Self {
        Self(Health::Fault, error.message, error.hint.or_else(|| Some(fix.to_owned())))
    }

    fn about(self, subject: &'static str, check: &'static str) -> Check {
        Check { subject, check, health: self.0, message: self.1, fix: self.2 }
    }
}

impl Engine {
    /// It runs each installed agent with `--version`, and changes nothing. `bundle_of` gives an agent's plugin.
    pub fn doctor(&self, bundle_of: fn(&str) -> Vec<(&'static Path, &'static str)>) -> Vec<Check> {
        let mut checks: Vec<Check> = std::thread::scope(|threads| {
            let start =
                |agent: &'static dyn Agent| threads.spawn(move || self.check_agent(agent, &bundle_of(agent.name())));
            let running: Vec<_> = AGENTS.iter().copied().map(start).collect();
            running.into_iter().flat_map(|thread| thread.join().expect("a check does not panic")).collect()
        });
        checks.push(self.check_store().about("keepsake", "store"));
        let mistakes = self.settings(Some(&self.environment.cwd)).mistakes.clone();
        let fix = "Correct it. Nothing is compacted until then.";
        let faults = mistakes.iter().map(|mistake| Finding::fault(Error::new(mistake.to_string()), fix));
        let settings = faults.chain(mistakes.is_empty().then(|| Finding::ok("no mistakes")));
        checks.extend(settings.map(|finding| finding.about("keepsake", "settings")));
        checks
    }

    fn check_agent(&self, agent: &'static dyn Agent, bundle: Bundle<'_>) -> Vec<Check> {
        let Some(program) = agent.program() else { return Vec::new() };
        let version = self.version_of(program.binary);
        let is_installed = !version.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
        let none = || is_installed.then(|| Finding::ok("none yet"));
        let findings = [
            ("program", Some(judge_version(program, version))),
            ("sessions", self.check_sessions(agent).or_else(none)),
            ("hooks", agent.setup().filter(|_| is_installed).map(|_| self.check_hooks(agent.name(), bundle))),
        ];
        findings.into_iter().filter_map(|(check, finding)| Some(finding?.about(agent.name(), check))).collect()
    }

    fn version_of(&self, binary: &str) -> io::Result<String> {
        // Unlike a pipe, a file cannot be held open by something that the program leaves running.
        let mut output = tempfile::tempfile().map_err(io::Error::other)?;
        let mut command = self.environment.command(binary);
        command.arg("--version").stdin(Stdio::null()).stdout(output.try_clone()?).stderr(Stdio::null());
        let (mut child, start) = (command.spawn()?, Instant::now());
        while child.try_wait()?.is_none() {
            if start.elapsed() > VERSION_PATIENCE {
                child.kill()?;
                return Err(io::Error::other(format!("it gave no answer in {} s", VERSION_PATIENCE.as_secs())));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        let status = child.wait()?;
        let printed = output.rewind().and_then(|()| io::read_to_string(output))?;
        let mut words = printed.split_whitespace().map(|word| word.trim_start_matches('v'));
        match words.find(|word| numbers(word).len() > 1) {
            _ if !status.success() => Err(io::Error::other(status.to_string())),
            version => version.map(str::to_owned).ok_or_else(|| io::Error::other("it printed no version")),
        }
    }

    /// Lists the agent's store, and reads its newest session.
    fn check_sessions(&self, agent: &dyn Agent) -> Option<Finding> {
        let fix = "Check that you can read it. If the agent is newer than this keepsake, upgrade keepsake.";
        let locations = match agent.find(&self.environment, Scope::Machine) {
            Ok(locations) => locations,
            Err(error) => return Some(Finding::fault(error, fix)),
        };
        let newest = locations.iter().max_by_key(|location| location.modified)?;
        let stores = agent.stores(&self.environment, &self.environment.cwd);
        let found = format!("{} in {}", counted(locations.len(), "session"), stores.first()?.display());
        Some(self.snapshot(newest).map_or_else(|error| Finding::fault(error, fix), |_| Finding::ok(found)))
    }

    fn check_hooks(&self, agent: &str, bundle: Bundle<'_>) -> Finding {
        let (fix, launcher) = (Some(format!("Run `keepsake setup {agent}`.")), self.launcher());
        if !self.is_set_up(agent) {
            return Finding(Health::Note, "not set up".to_owned(), fix);
        } else if !launcher.exists() {
            return Finding(Health::Fault, format!("they run {}, which is gone", launcher.display()), fix);
        }
        let changes = match setup::target(agent).and_then(|target| self.plan_setup(target, bundle, false)) {
            Ok(plan) => plan.changes,
            Err(error) => return Finding::fault(error, "Check that you can read it."),
        };
        match (changes.iter().find(|change| !change.path.exists()), changes.first()) {
            (Some(gone), _) => Finding(Health::Fault, format!("{} is gone", gone.path.display()), fix),
            (_, Some(changed)) => {
                Finding(Health::Note, format!("{} differs from what setup writes", changed.path.display()), fix)
            }
            _ => Finding::ok("set up"),
        }
    }

    fn check_store(&self) -> Finding {
        let path = self.data_folder.join(STORE_FILE);
        let verdict = self.store.read(|db| db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0)));
        let probe = self.data_folder.ancestors().find(|folder| folder.exists()).map(tempfile::tempfile_in);
        match (verdict, probe) {
            (Err(error), _) => Finding::fault(error, UNWRITABLE),
            (_, Some(Err(cause))) => {
                Finding::fault(Error::new(format!("Cannot write {}: {cause}", path.display())), UNWRITABLE)
            }
            (Ok(verdict), _) if verdict.is_empty() => Finding::ok(format!("{} is not needed yet", path.display())),
            (Ok(verdict), _) if verdict == "ok" => Finding::ok(format!("{} is intact", path.display())),
            (Ok(verdict), _) => Finding::fault(
                Error::new(format!("{} is damaged: {verdict}", path.display())),
                "Restore it from a backup, or move it away to start a new one.",
            ),
        }
    }
}

fn numbers(version: &str) -> Vec<u64> {
    version.split(['.', '-', '+']).map_while(|part| part.parse().ok()).collect()
}

fn judge_version(Program { binary, verified }: Program, version: io::Result<String>) -> Finding {
    let listed = verified.join(", ");
    match version {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Finding(Health::Note, format!("`{binary}` is not on the PATH"), None)
        }
        Err(cause) => Finding::fault(
            Error::new(format!("`{binary} --version` failed: {cause}")),
            "Run it yourself to see why, and reinstall the agent if need be.",
        ),
        Ok(version) if verified.contains(&&*version) => Finding::ok(format!("{version}, a verified version")),
        Ok(version) => {
            let fix = match verified.last().is_some_and(|newest| numbers(&version) > numbers(newest)) {
                true => "It should work. If a session looks wrong, upgrade keepsake.",
                false => "If a session looks wrong, upgrade the agent.",
            };
            Finding(Health::Note, format!("{version}; keepsake was verified with {listed}"), Some(fix.to_owned()))
        }
    }
}
