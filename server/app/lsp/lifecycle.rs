//! What the library leaves to us: surviving a handler's panic, outliving no editor, and the exit code.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use keepsake_engine::platform::process_start;
use tokio::sync::Notify;
use tower_lsp_server::jsonrpc::{Error, Request, Response};
use tower_lsp_server::{ExitedError, LspService};
use tower_service::Service;

use super::backend::{Backend, crashed};
use super::input::UNREADABLE;
use super::lock;

/// How often the editor's process is looked for.
const PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Stage {
    #[default]
    Serving,
    ShutDown,
    ExitedWithoutShutdown,
}

#[derive(Default)]
pub struct Lifecycle {
    pub stage: Mutex<Stage>,
    pub editor_ended: Notify,
}

/// The service, with every message seen on its way in.
pub struct Supervised(pub LspService<Backend>, pub Arc<Lifecycle>);

impl Lifecycle {
    fn observe(self: &Arc<Self>, request: &Request) {
        let mut stage = lock(&self.stage);
        match request.method() {
            "initialize" => _ = self.watch_editor(request),
            "shutdown" => *stage = Stage::ShutDown,
            "exit" if *stage == Stage::Serving => *stage = Stage::ExitedWithoutShutdown,
            _ => {}
        }
    }

    /// A child of the editor can hold our input open. An editor outside our container has no process that we can see.
    fn watch_editor(self: &Arc<Self>, initialize: &Request) -> Option<()> {
        let pid = initialize.params()?["processId"].as_u64()?.try_into().ok()?;
        let (lifecycle, _) = (self.clone(), process_start(pid)?);
        tokio::spawn(async move {
            while process_start(pid).is_some() {
                tokio::time::sleep(PAUSE).await;
            }
            lifecycle.editor_ended.notify_one();
        });
        Some(())
    }
}

impl Service<Request> for Supervised {
    type Response = Option<Response>;
    type Error = ExitedError;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, mut request: Request) -> Self::Future {
        self.1.observe(&request);
        let id = request.id().cloned();
        if let Some(id) = id.clone() {
            if let Some(error) = refusal(&request) {
                return std::future::ready(Ok(Some(Response::from_error(id, error)))).boxed();
            } else if request.method() == "shutdown" {
                // Some editors send it with empty parameters.
                request = Request::build("shutdown").id(id).finish();
            }
        }
        let failure = |panic| Ok(id.map(|id| Response::from_error(id, crashed(panic))));
        AssertUnwindSafe(self.0.call(request)).catch_unwind().map(|reply| reply.unwrap_or_else(failure)).boxed()
    }
}

/// The errors that the protocol asks for and the library does not give.
fn refusal(request: &Request) -> Option<Error> {
    match request.method() {
        UNREADABLE if request.params()?["isJson"] == true => Some(Error::invalid_request()),
        UNREADABLE => Some(Error::parse_error()),
        method => method.starts_with("$/").then(Error::method_not_found),
    }
}

#[cfg(test)]
mod tests {
    use keepsake_engine::{Engine, Environment};
    use serde_json::json;
    use tower_lsp_server::jsonrpc::Result;

    use super::*;

    async fn in_handler(_: &Backend) -> Result<()> {
        panic!("in a handler")
    }

    async fn on_worker(backend: &Backend) -> Result<()> {
        backend
            .work(|server| {
                let _held = lock(&server.folders);
                panic!("on a worker")
            })
            .await
    }

    #[tokio::test]
    async fn a_panic_costs_one_request() {
        let home = tempfile::tempdir().unwrap();
        let builder =
            super::super::backend::builder(Engine::new(Environment::at(home.path()), home.path(), home.path()));
        let (service, _socket) =
            builder.custom_method("handler", in_handler).custom_method("worker", on_worker).finish();
        let mut service = Supervised(service, Arc::default());
        let mut ask = async |request| json!(service.call(serde_json::from_value(request).unwrap()).await.unwrap());
        ask(json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"capabilities": {}}})).await;
        for method in ["handler", "worker"] {
            let reply = ask(json!({"jsonrpc": "2.0", "id": method, "method": method})).await;
            assert!(reply["error"]["message"].as_str().unwrap().contains("fault of its own"));
            let reply = ask(json!({"jsonrpc": "2.0", "id": 1, "method": "keepsake/sessions", "params": {}})).await;
            assert_eq!(reply["result"], json!([]));
        }
    }
}
