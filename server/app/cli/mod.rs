//! The command line: one table of commands, each in the file of its topic.

mod archive;
mod auto;
mod compact;
mod context;
mod demo;
mod doctor;
mod eval;
mod filter;
mod marks;
mod model;
mod open;
mod output;
mod packs;
mod reference;
mod search;
mod sessions;
mod setup;
mod statusline;
mod watch;

use std::process::ExitCode;

use clap::{FromArgMatches, Parser, Subcommand};
use context::Context;
use keepsake_engine::marking::Change;
use keepsake_engine::{Engine, Result};

/// See what fills a coding agent's context, and decide what stays.
#[derive(Parser)]
#[command(name = "keepsake", version, max_term_width = 80, subcommand_value_name = "COMMAND")]
struct Arguments {
    /// A session's id, the start of it, its file, or - for a JSON list on stdin [default: this folder's newest]
    #[arg(short, long, global = true, display_order = 100)]
    session: Option<String>,
    /// Print JSON
    #[arg(long, global = true, display_order = 101)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List this folder's sessions
    Sessions {
        /// Those of every folder
        #[arg(long)]
        all: bool,
    },
    /// Show how full the context is, and with what
    Status,
    /// List the items in the context
    Items,
    /// Print each change of occupancy and each compaction
    Watch(watch::Watch),
    /// Check the agents, their stores, the hooks and the settings
    Doctor,
    /// Keep items word for word through every compaction
    Pin(marks::Items),
    /// Remove pins
    Unpin(marks::Items),
    /// Remove items at the next compaction; they can be recalled
    Drop(marks::Items),
    /// Discard the last exchanges or turns, such as a failed attempt
    DropLast(marks::DropLast),
    /// Tag items; `goal` and `constraint` also pin
    Tag(marks::Tag),
    /// Set a policy or rules on items
    Mark(marks::Mark),
    /// Pin free text, or list the notes and pins that wait for the next compaction
    Note(marks::Note),
    /// Suggest goals, constraints and decisions among your prompts
    AutoTag(marks::AutoTag),
    /// Say which mark or rule decides an item
    Explain(marks::Explain),
    /// List detected secrets, masked, and the agent's files that hold them
    Secrets(marks::Secrets),
    /// Preview a compaction, or apply it
    Compact(compact::Compact),
    /// Ask a model whether tasks could be finished after a compaction
    Eval(eval::Eval),
    /// Steer automatic compaction in this session
    #[command(subcommand)]
    Auto(auto::Auto),
    /// List this session's compactions
    History,
    /// Show one compaction's figures and summary
    Show {
        /// Its number in `history`
        number: usize,
    },
    /// Print an item in full, from the context or the archive
    Recall {
        /// The item's id
        id: keepsake_core::ItemId,
    },
    /// Connect an agent or Neovim to keepsake, after showing what changes
    Setup(setup::Setup),
    /// Run an agent connected to keepsake, with nothing installed
    Wrap(setup::Wrap),
    /// Run the MCP server on standard input and output
    Mcp,
    /// Find items in the context and the archive
    Search(search::Search),
    /// Put removed items back into the context
    Restore {
        /// Ids, the indexes of stubs, and ranges of either
        #[arg(required = true)]
        items: Vec<String>,
        #[command(flatten)]
        how: archive::Return,
    },
    /// Bring back the history from before a compaction, and keep the work done since
    Undo {
        /// Its number in `history` [default: the newest that is not undone]
        number: Option<usize>,
        #[command(flatten)]
        how: archive::Return,
    },
    /// Save what a session knows, for any chat of any agent
    #[command(subcommand)]
    Pack(packs::Packs),
    /// Start a chat from a pack, in this folder
    New(packs::New),
    /// Copy items into a pack or a new chat
    Carry(packs::Carry),
    /// List the archives with their sizes, and delete those that are due
    Gc {
        /// Delete nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Erase all that keepsake holds of a session, with the packs saved from it
    Forget {
        /// Its id, the start of it, or its file
        #[arg(value_name = "SESSION")]
        name: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Try keepsake on an invented session
    Demo,
    /// Print shell completions
    Completions(reference::Completions),
    /// Print the man page, the settings' schema or a reference page
    Reference {
        /// `man`, `schema`, `cli` or `settings`
        page: reference::Page,
    },
    /// Write the session as a file and print its path, as in `hx "$(keepsake open)"`
    Open,
    /// Print the gauge on one line, as the command of an agent's status line
    Statusline,
    /// Wait for the agent to be idle, and finish a queued or interrupted compaction
    #[command(hide = true)]
    Finish,
    /// Answer an agent's hook, whose payload is on standard input
    #[command(hide = true)]
    Hook { agent: String },
    /// Run the language server on standard input and output
    Lsp {
        /// Some clients always pass this
        #[arg(long, hide = true)]
        stdio: bool,
    },
}

impl Command {
    fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Sessions { all } => sessions::list(context, all),
            Self::Status => sessions::status(context),
            Self::Items => sessions::items(context),
            Self::Watch(command) => command.run(context),
            Self::Doctor => doctor::run(context),
            Self::Pin(items) => items.change(context, &Change::Pin),
            Self::Unpin(items) => items.change(context, &Change::Unpin),
            Self::Drop(items) => items.change(context, &Change::Drop),
            Self::DropLast(command) => command.run(context),
            Self::Tag(command) => command.run(context),
            Self::Mark(command) => command.run(context),
            Self::Note(command) => command.run(context),
            Self::AutoTag(command) => command.run(context),
            Self::Explain(command) => command.run(context),
            Self::Secrets(command) => command.run(context),
            Self::Compact(command) => command.run(context),
            Self::Eval(command) => command.run(context),
            Self::Auto(command) => command.run(context),
            Self::History => archive::history(context),
            Self::Show { number } => archive::show(context, number),
            Self::Recall { id } => archive::recall(context, id),
            Self::Setup(command) => command.run(context),
            Self::Wrap(command) => command.run(context),
            Self::Mcp => crate::mcp::serve(context.engine.clone(), context.session.clone()),
            Self::Search(command) => command.run(context),
            Self::Restore { items, how } => how.restore(context, &items),
            Self::Undo { number, how } => how.undo(context, number),
            Self::Pack(command) => command.run(context),
            Self::New(command) => command.run(context),
            Self::Carry(command) => command.run(context),
            Self::Gc { dry_run } => archive::gc(context, dry_run),
            Self::Forget { name, yes } => archive::forget(context, &name, yes),
            Self::Demo => demo::run(context),
            Self::Completions(command) => command.run(),
            Self::Reference { page } => page.print(),
            Self::Open => open::run(context),
            Self::Statusline => statusline::run(context),
            Self::Finish => context.engine.finish(&context.location(true)?),
            Self::Hook { .. } => unreachable!("a hook must not fail for want of an engine"),
            Self::Lsp { .. } => crate::lsp::serve(context.engine.clone()),
        }
    }
}

pub fn run() -> ExitCode {
    let parsed = Arguments::from_arg_matches(&reference::command().get_matches());
    let Arguments { session, json, command } = parsed.unwrap_or_else(|error| error.exit());
    if let Command::Hook { agent } = &command {
        crate::hook::run(agent);
        return ExitCode::SUCCESS;
    }
    match Engine::of_this_process().and_then(|engine| command.run(&Context { engine, session, json })) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::error(&error);
            ExitCode::from(if error.is_usage { 2 } else { 1 })
        }
    }
}

/// Reads a value by the name that it has in JSON and TOML, so that flags and settings cannot drift apart.
fn by_name<T: serde::de::DeserializeOwned>(name: &str) -> Result<T, String> {
    serde_json::from_value(name.into()).map_err(|error| error.to_string())
}
