//! The language server. `docs/protocol.md` describes what it sends.
//!
//! Handlers only record what the client said, and hand all other work to blocking workers. One thread follows the
//! sessions and sends gauges; another keeps open documents and their diagnostics current.

mod address;
mod backend;
mod buffer;
mod commands;
mod documents;
mod editor;
mod features;
mod followed;
mod gauge;
mod input;
mod lifecycle;
mod monitor;
mod painter;
mod render;
mod server;
mod tree;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use keepsake_engine::{Context, Engine, Error, Result};

pub use documents::write_session_file;
use lifecycle::{Lifecycle, Stage, Supervised};

/// Commands that wait for the user each hold a place.
const CONCURRENT_REQUESTS: usize = 256;
/// How long requests may go on after the client has closed our input.
const GRACE: Duration = Duration::from_secs(2);

/// Serves one client over stdio, until it leaves.
pub fn serve(engine: Engine) -> Result<()> {
    engine.refresh_launcher().unwrap_or_else(|error| tracing::warn!("{error}"));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let runtime = runtime.context(|| "Cannot start the language server")?;
    let lifecycle = Arc::new(Lifecycle::default());
    runtime.block_on(async {
        let (service, socket) = backend::builder(engine).finish();
        let _cleanup = service.inner().cleanup();
        // The library outlives its input while a request waits for the client, so the end of input is watched here.
        let (pipe, messages) = tokio::io::duplex(64 << 10);
        let end_of_input = async move {
            let passed =
                input::pass_on(pipe).await.err().filter(|error| error.kind() != std::io::ErrorKind::BrokenPipe);
            passed.inspect(|error| tracing::error!("Cannot read the editor's messages: {error}"));
            tokio::time::sleep(GRACE).await;
        };
        let transport = tower_lsp_server::Server::new(messages, tokio::io::stdout(), socket);
        tokio::select! {
            () = transport.concurrency_level(CONCURRENT_REQUESTS).serve(Supervised(service, lifecycle.clone())) => {}
            () = end_of_input => {}
            () = lifecycle.editor_ended.notified() => {}
        }
    });
    // Our threads use the runtime until the process ends, and would panic if it stopped under them.
    std::mem::forget(runtime);
    match *lock(&lifecycle.stage) {
        Stage::ExitedWithoutShutdown => Err(Error::new("The editor sent `exit` without `shutdown`")),
        Stage::Serving | Stage::ShutDown => Ok(()),
    }
}

/// A panic costs one request, and leaves what it had locked usable.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
