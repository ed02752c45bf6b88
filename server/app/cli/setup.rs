//! `setup` and `wrap`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use clap::Args;
use keepsake_engine::setup::{self, SetupPlan};
use keepsake_engine::{Context as _, Error, Result, platform};

use super::Context;
use super::output::{self, BOLD, GREEN, PLAIN, RED, paint};
use crate::bundle;

#[derive(Args)]
pub struct Setup {
    /// claude-code, codex, opencode or neovim
    agent: String,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Undo the setup
    #[arg(long)]
    remove: bool,
}

impl Setup {
    pub fn run(self, context: &Context) -> Result<()> {
        let plan = context.engine.plan_setup(setup::target(&self.agent)?, &bundle::of(&self.agent), self.remove)?;
        if !context.json && !plan.changes.is_empty() {
            output::write(&draw(&plan))?;
        }
        if !self.yes && !plan.changes.is_empty() {
            if !context.can_ask() {
                context.print(&plan, |_| String::new())?;
                return Err(Error::usage("Nothing was changed, because there is no terminal to ask in")
                    .hint("Add --yes to make these changes."));
            }
            if !inquire::Confirm::new("Make these changes?").with_default(false).prompt().unwrap_or(false) {
                return Err(Error::new("Nothing was changed"));
            }
        }
        context.engine.apply_setup(&plan)?;
        context.print(&plan, |plan| {
            let undo = format!("To undo it: keepsake setup {} --remove\n", plan.target);
            format!("{}\n{}", plan.conclusion(), if plan.is_removal || plan.changes.is_empty() { "" } else { &undo })
        })
    }
}

fn draw(plan: &SetupPlan) -> String {
    let mut lines = vec![paint(BOLD, plan.title())];
    lines.extend(plan.effects.iter().map(|effect| format!("  - {effect}")));
    lines.push(String::new());
    for change in plan.listing() {
        lines.push(paint(PLAIN, change.subject));
        let draw = |line: &String| format!("  {}", paint(if line.starts_with('+') { GREEN } else { RED }, line));
        lines.extend(change.lines.iter().map(draw));
    }
    lines.join("\n") + "\n\n"
}

#[derive(Args)]
pub struct Wrap {
    /// The agent's program and its arguments
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true, value_name = "AGENT")]
    words: Vec<OsString>,
    /// Automatic compaction for this run: `off`, `ask` or `apply`
    #[arg(long, value_name = "MODE", value_parser = super::by_name::<keepsake_core::trigger::Mode>)]
    auto: Option<keepsake_core::trigger::Mode>,
    /// The percentage that it acts from
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(2..=100))]
    auto_threshold: Option<u8>,
    /// Run nothing, but keep this file current while the process `--beside` runs
    #[arg(long, hide = true, requires = "beside")]
    pins_file: Option<PathBuf>,
    #[arg(long, hide = true)]
    beside: Option<u32>,
}

impl Wrap {
    pub fn run(self, context: &Context) -> Result<()> {
        let (engine, words) = (&context.engine, self.words.split_first().expect("clap requires one"));
        let agent = engine.agent_of_program(words.0)?;
        if let Some((file, pid)) = self.pins_file.zip(self.beside) {
            return engine.keep_pins_current(agent, pid, &file);
        }
        let (mut command, pins_file) = engine.wrap(agent, &bundle::of(agent.name()), words).unwrap_or_else(|error| {
            super::output::warn(format!("{error}. The agent runs without keepsake."));
            let mut plain = Command::new(words.0);
            plain.args(words.1);
            (plain, None)
        });
        command.envs(self.auto.map(|mode| ("KEEPSAKE_AUTO", super::output::name_of(mode))));
        command.envs(self.auto_threshold.map(|percent| ("KEEPSAKE_AUTO_THRESHOLD", percent.to_string())));
        if let Some(file) = pins_file {
            let start = |program| {
                let mut keeper = Command::new(program);
                keeper.args(["wrap", "--beside", &std::process::id().to_string(), "--pins-file"]).arg(file);
                platform::start_apart(keeper.arg("--").arg(words.0))
            };
            std::env::current_exe().and_then(start).context(|| "Cannot start to follow the pins")?;
        }
        Err(platform::become_command(&mut command)).context(|| format!("Cannot run {}", words.0.display()))
    }
}
