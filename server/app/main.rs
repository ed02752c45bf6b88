//! The `keepsake` binary. Its front ends convert and draw; the engine decides.

mod bundle;
mod cli;
mod hook;
mod lsp;
mod mcp;

fn main() -> std::process::ExitCode {
    let level = std::env::var("KEEPSAKE_LOG").ok().and_then(|level| level.parse().ok());
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(level.unwrap_or(tracing::Level::WARN)).init();
    cli::run()
}
