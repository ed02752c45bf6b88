//! `setup`: what would change, and changing it.

mod neovim;
mod wording;
mod wrap;

use std::path::{Path, PathBuf};

use keepsake_agents::setup::{Edit, Kit, Setup};
use serde::Serialize;

use crate::{AGENTS, Context, Engine, Error, Result, files, platform};

/// The files that the binary carries for one target, by relative path.
pub type Bundle<'a> = &'a [(&'a Path, &'a str)];

/// Something that can be set up.
#[derive(Clone, Copy)]
pub struct Target {
    pub name: &'static str,
    pub label: &'static str,
    setup: &'static dyn Setup,
}

pub fn targets() -> impl Iterator<Item = Target> {
    let agents = AGENTS
        .iter()
        .filter_map(|agent| Some(Target { name: agent.name(), label: agent.label(), setup: agent.setup()? }));
    agents.chain([Target { name: "neovim", label: "Neovim", setup: &neovim::Neovim }])
}

pub fn target(name: &str) -> Result<Target> {
    targets().find(|target| target.name == name).ok_or_else(|| {
        let names: Vec<_> = targets().map(|target| target.name).collect();
        let wrapped = AGENTS.iter().filter(|agent| agent.setup().is_none()).filter_map(|agent| {
            Some(format!(" For {}, use `keepsake wrap -- {}`.", agent.label(), agent.program()?.binary))
        });
        Error::usage(format!("There is no setup for {name:?}")).hint(format!(
            "Choose one of: {}.{}",
            names.join(", "),
            wrapped.collect::<String>()
        ))
    })
}

/// What a setup or its removal changes. With no changes, it is done already.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SetupPlan {
    pub target: &'static str,
    pub label: &'static str,
    pub is_removal: bool,
    pub effects: &'static [&'static str],
    pub changes: Vec<FileChange>,
    pub next_step: &'static str,
    #[serde(skip)]
    edits: Vec<(Edit, Owner)>,
}

#[derive(Debug, Serialize)]
pub struct FileChange {
    pub path: PathBuf,
    /// `create`, `change` or `delete`.
    pub action: &'static str,
    /// For a file of the user's, the lines that go (`-`) and come (`+`). Their neighbours can hold keys.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Owner {
    Keepsake,
    User,
}

impl FileChange {
    fn of(edit: &Edit, owner: Owner) -> Self {
        let action = match (&edit.before, &edit.after) {
            (None, _) => "create",
            (_, None) => "delete",
            _ => "change",
        };
        let [before, after] =
            [&edit.before, &edit.after].map(|text| text.as_deref().filter(|_| owner == Owner::User).unwrap_or(""));
        let diff = similar::TextDiff::from_lines(before, after);
        let lines = diff.iter_all_changes().filter(|line| line.tag() != similar::ChangeTag::Equal);
        let lines =
            lines.map(|line| format!("{} {}", line.tag(), keepsake_core::secrets::redacted(line.value().trim_end())));
        Self { path: edit.path.clone(), action, lines: lines.collect() }
    }
}

fn this_program() -> Result<PathBuf> {
    std::env::current_exe().and_then(std::fs::canonicalize).context(|| "Cannot find keepsake's own program")
}

/// Some agents hand the path to a shell, inside double quotes.
fn quotable(program: &Path) -> Result<&str> {
    let is_special = |letter: char| letter.is_control() || "\"$`".contains(letter);
    program.to_str().filter(|path| !path.contains(is_special)).ok_or_else(|| {
        Error::new(format!("An agent cannot be given the path {}", program.display()))
            .hint("Use a folder whose name is UTF-8 and has no \", $ or `.")
    })
}

impl Engine {
    /// Whether `keepsake setup` has connected this agent, or Neovim.
    pub fn is_set_up(&self, name: &str) -> bool {
        target(name).is_ok_and(|target| target.setup.is_installed(&self.environment))
    }

    /// The path by which agents run keepsake. It stays the same when the program moves.
    pub fn launcher(&self) -> PathBuf {
        self.data_folder.join("bin").join(format!("keepsake{}", std::env::consts::EXE_SUFFIX))
    }

    /// Points an existing launcher at this program, since an editor's update moves its copy.
    pub fn refresh_launcher(&self) -> Result<()> {
        if self.launcher().symlink_metadata().is_ok() { self.point_launcher() } else { Ok(()) }
    }

    fn point_launcher(&self) -> Result<()> {
        let (program, launcher) = (this_program()?, self.launcher());
        let is_current = launcher.canonicalize().is_ok_and(|target| target == program);
        if is_current { Ok(()) } else { platform::link_program(&program, &launcher) }
    }

    /// True once for each agent that could be set up and is not, whichever editor asks.
    pub fn take_setup_offer(&self, name: &str) -> bool {
        let offered = self.offered_file(name);
        target(name).is_ok() && !offered.exists() && !self.is_set_up(name) && files::write_new(&offered, b"").is_ok()
    }

    fn offered_file(&self, name: &str) -> PathBuf {
        self.data_folder.join("offered").join(name)
    }

    pub fn plan_setup(&self, target: Target, bundle: Bundle<'_>, is_removal: bool) -> Result<SetupPlan> {
        let (Target { name, label, setup }, launcher) = (target, self.launcher());
        let folder = self.data_folder.join("extensions").join(name);
        let kit = Kit { environment: &self.environment, launcher: quotable(&launcher)?, folder, bundle };
        let mut edits = Vec::new();
        for (path, text) in setup.files(&kit) {
            edits.push((Edit::to(path, (!is_removal).then_some(text))?, Owner::Keepsake));
        }
        let settings = if is_removal { setup.remove(&self.environment) } else { setup.add(&kit) }?;
        edits.extend(settings.into_iter().map(|edit| (edit, Owner::User)));
        edits.retain(|(edit, _)| edit.before != edit.after);
        // Settings must never name a file that is not there.
        if is_removal {
            edits.reverse();
        }
        let changes = edits.iter().map(|(edit, owner)| FileChange::of(edit, *owner)).collect();
        let effects = if is_removal { &[] } else { setup.effects() };
        Ok(SetupPlan { target: name, label, is_removal, effects, changes, next_step: setup.next_step(), edits })
    }

    pub fn apply_setup(&self, plan: &SetupPlan) -> Result<()> {
        for (edit, _) in &plan.edits {
            if Edit::to(edit.path.clone(), None)?.before != edit.before {
                return Err(Error::new(format!("{} changed in the meantime", edit.path.display()))
                    .hint("Nothing was changed. Try again."));
            }
        }
        if !plan.is_removal {
            self.point_launcher()?;
        }
        for (Edit { path, after, .. }, owner) in &plan.edits {
            match after {
                Some(text) => files::rewrite(path, text.as_bytes())?,
                None => std::fs::remove_file(path).context(|| format!("Cannot delete {}", path.display()))?,
            }
            if after.is_none() && *owner == Owner::Keepsake {
                // The first folder that holds anything else ends this.
                let _ = path.ancestors().skip(1).try_for_each(std::fs::remove_dir);
            }
        }
        if plan.is_removal && !plan.edits.is_empty() {
            // One who removed it does not want it offered.
            files::replace(&self.offered_file(plan.target), b"")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_agent_that_has_a_setup_is_offered_once_among_all_editors() {
        let home = tempfile::tempdir().unwrap();
        let editor = || Engine::new(crate::Environment::at(home.path()), home.path(), home.path());
        assert!(editor().take_setup_offer("codex") && !editor().take_setup_offer("codex"));
        assert!(editor().take_setup_offer("opencode") && !editor().take_setup_offer("aider"));
    }
}
