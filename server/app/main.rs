//! The `keepsake` binary. Its front ends convert and draw; the engine decides.

mod bundle;
mod cli;
mod hook;
mod lsp;
mod mcp;

use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

fn main() -> std::process::ExitCode {
    let level = std::env::var("KEEPSAKE_LOG").ok().and_then(|level| level.parse().ok());
    // That module logs an error for each notification that is under way when the editor leaves.
    let quiet =
        Targets::new().with_default(Level::TRACE).with_target("tower_lsp_server::service::client", LevelFilter::OFF);
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(level.unwrap_or(Level::WARN));
    log.finish().with(quiet).init();
    cli::run()
}
