//! The real binary, in a scratch home with an empty environment. One module per topic.

mod auto;
mod compact;
mod damage;
mod docs;
#[cfg(unix)]
mod doctor;
mod faults;
mod filter;
mod formats;
mod generations;
mod home;
mod hooks;
mod limits;
mod lsp;
mod lsp_client;
mod lsp_plain;
mod lsp_protocol;
mod lsp_workspace;
mod mcp;
mod model_server;
mod packs;
mod pitfalls;
mod promises;
mod queue;
mod restore;
mod search;
mod setup;
mod summaries;
mod upheaval;
mod watch;
