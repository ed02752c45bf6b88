//! `pack`, `new` and `carry`.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand};
use keepsake_core::text::one_line;
use keepsake_engine::packs::{Carry as Contents, NewChat, Pack, PackRow};
use keepsake_engine::{Error, Result};

use super::output::{self, BOLD, CYAN, DIM, PLAIN, paint, table};
use super::{Context, archive, compact};

#[derive(Subcommand)]
pub enum Packs {
    /// Save this session's digest, summary, first task and pins
    Save {
        /// What to call the pack
        name: String,
        /// What it is for
        #[arg(long)]
        note: Option<String>,
        /// Replace a pack of that name
        #[arg(long)]
        force: bool,
    },
    /// List the packs
    List,
    /// Print all that a pack holds
    Show {
        /// The pack
        name: String,
    },
    /// Delete a pack
    Rm {
        /// The pack
        name: String,
    },
    /// Put a pack into this session's context
    Load {
        /// The pack
        name: String,
        /// Write a new session, even if the running one could be changed
        #[arg(long)]
        new_session: bool,
    },
    /// Write a pack as a file that can be committed
    Export {
        /// The pack
        name: String,
        /// Where to write it [default: NAME.pack.toml]
        file: Option<PathBuf>,
    },
    /// Show a pack's file, and then take it in
    Import {
        /// A file that `pack export` wrote
        file: PathBuf,
        /// Save it under this name
        #[arg(long)]
        name: Option<String>,
        /// Take it in without asking
        #[arg(short, long)]
        yes: bool,
        /// Replace a pack of that name
        #[arg(long)]
        force: bool,
    },
}

impl Packs {
    pub fn run(self, context: &Context) -> Result<()> {
        let engine = &context.engine;
        match self {
            Self::Save { name, note, force } => {
                let pack = engine.gather_pack(&context.snapshot()?, Contents::Session, &name, note.as_deref())?;
                context.print(&engine.save_pack(&pack, force)?, draw_saved)
            }
            Self::List => context.print(&engine.packs()?, |rows| {
                let row = |row: &PackRow| {
                    [
                        (CYAN, row.name.clone()),
                        (DIM, output::ago(row.saved)),
                        (PLAIN, row.contents()),
                        (PLAIN, one_line(row.note.as_deref().unwrap_or_default(), 60)),
                    ]
                };
                match rows.is_empty() {
                    true => "No packs. `keepsake pack save NAME` makes one.\n".to_owned(),
                    false => table(["NAME", "SAVED", "HOLDS", "NOTE"], rows.iter().map(row)),
                }
            }),
            Self::Show { name } => context.print(&engine.pack(&name)?, draw),
            Self::Rm { name } => {
                context.print(&engine.remove_pack(&name)?, |row| format!("Deleted {}.\n", paint(CYAN, &row.name)))
            }
            Self::Load { name, new_session } => {
                let snapshot = context.snapshot_to_change()?;
                let wish = engine.loading(&snapshot, &name)?;
                archive::bring(context, &snapshot, wish, new_session, &format!("Loaded the pack {name}"))
            }
            Self::Export { name, file } => {
                let pack = engine.pack(&name)?;
                let path = file.unwrap_or_else(|| pack.file_name().into());
                engine.export_pack(&pack, &path)?;
                context.print(&serde_json::json!({ "path": path.to_string_lossy() }), |_| {
                    format!("Wrote {}. Read it before you share it.\n", paint(CYAN, path.display()))
                })
            }
            Self::Import { file, name, yes, force } => {
                let mut pack = engine.read_pack(&file)?;
                pack.name = name.unwrap_or(pack.name);
                context.print(&pack, draw)?;
                if !yes && !context.agrees("A model will read this as your own words. Import it?") {
                    return Err(Error::new("The pack was not imported").hint("If you trust it, add --yes."));
                }
                let saved = engine.save_pack(&pack, force)?;
                if context.json { Ok(()) } else { output::write(&draw_saved(&saved)) }
            }
        }
    }
}

fn draw(pack: &Pack) -> String {
    let heading = format!("{} {}\n", paint(BOLD, &pack.name), paint(DIM, pack.row().contents()));
    pack.sections().iter().fold(heading, |out, (title, text)| {
        let lines: String = text.lines().map(|line| format!("│ {line}\n")).collect();
        format!("{out}\n{}\n{}", paint(CYAN, title), paint(PLAIN, lines))
    })
}

fn draw_saved(row: &PackRow) -> String {
    let command = paint(CYAN, format!("keepsake new --agent AGENT --from {}", row.name));
    format!("Saved the pack {}: {}.\nTo start a chat from it: {command}\n", row.name, paint(PLAIN, row.contents()))
}

fn draw_chat(chat: &NewChat) -> String {
    chat.warnings.iter().for_each(output::warn);
    match &chat.resume_command {
        Some(command) => format!("The new chat is ready. To go on in it: {}\n", paint(CYAN, command)),
        None => format!("The new chat is {}\n", paint(CYAN, chat.session.path.display())),
    }
}

#[derive(Args)]
pub struct New {
    /// `claude-code`, `codex`, `opencode`, `aider` or `json` [default: the pack's own]
    #[arg(long)]
    agent: Option<String>,
    /// The pack to start from
    #[arg(long, value_name = "NAME")]
    from: String,
}

impl New {
    pub fn run(self, context: &Context) -> Result<()> {
        let (engine, pack) = (&context.engine, context.engine.pack(&self.from)?);
        let agent = self.agent.as_ref().unwrap_or(&pack.agent);
        context.print(&engine.start_chat(&pack, agent, &engine.environment().cwd)?, draw_chat)
    }
}

#[derive(Args)]
#[command(group = ArgGroup::new("target").required(true).multiple(true).args(["name", "new", "agent"]))]
pub struct Carry {
    /// The items to carry, such as `3-9,14` [default: tick them in a list]
    #[arg(long, value_name = "ITEMS")]
    only: Option<String>,
    /// Word for word, in place of the prompts, pins, closing answers and a digest of the rest
    #[arg(long)]
    verbatim: bool,
    /// Into a pack of this name
    #[arg(long)]
    name: Option<String>,
    /// Replace a pack of that name
    #[arg(long, requires = "name")]
    force: bool,
    /// Into a new chat
    #[arg(long)]
    new: bool,
    /// Into a new chat of this agent [default: the session's own]
    #[arg(long)]
    agent: Option<String>,
}

impl Carry {
    pub fn run(self, context: &Context) -> Result<()> {
        let (engine, snapshot) = (&context.engine, context.snapshot()?);
        let ids = match &self.only {
            Some(list) => snapshot.select(list)?,
            None => compact::pick(context, &snapshot, "Which items should be carried?")?,
        };
        let contents = if self.verbatim { Contents::Verbatim(&ids) } else { Contents::Condensed(&ids) };
        let pack = engine.gather_pack(&snapshot, contents, self.name.as_deref().unwrap_or(Pack::UNNAMED), None)?;
        let saved = self.name.map(|_| engine.save_pack(&pack, self.force)).transpose()?;
        match saved.filter(|_| !self.new && self.agent.is_none()) {
            Some(saved) => context.print(&saved, draw_saved),
            None => {
                let agent = self.agent.as_ref().unwrap_or(&pack.agent);
                context.print(&engine.start_chat(&pack, agent, snapshot.folder())?, draw_chat)
            }
        }
    }
}
