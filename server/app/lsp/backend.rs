//! The protocol's entry points. Notifications finish out of order once they await, so none of them does before it has
//! recorded its change.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, Mutex, OnceLock};

use keepsake_core::ItemId;
use keepsake_engine::watch::{Due, Watcher};
use keepsake_engine::{Engine, Error};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};
use tower_lsp_server::gen_lsp_types::*;
use tower_lsp_server::jsonrpc::{self, ErrorCode, Result};
use tower_lsp_server::{Client, LanguageServer, LspService, LspServiceBuilder};

use super::address::file_of;
use super::commands::{self, Call};
use super::documents::Document;
use super::editor::Editor;
use super::features::{Scene, actions, hover, outline};
use super::server::Server;
use super::{gauge, lock, monitor, painter, tree};

const REQUEST_FAILED: i64 = -32803;

pub struct Backend {
    client: Client,
    engine: Engine,
    server: Arc<OnceLock<Arc<Server>>>,
    /// Waits here from `initialize` until the client may be sent notifications.
    watcher: Mutex<Option<Watcher>>,
    /// Ends the requests that wait for the user.
    closing: Notify,
}

/// The parameters of our own requests.
#[derive(Deserialize)]
struct Query {
    session: Option<String>,
    parent: Option<String>,
    uri: Option<Uri>,
    item: Option<ItemId>,
}

pub fn builder(engine: Engine) -> LspServiceBuilder<Backend> {
    let (server, watcher, closing) = Default::default();
    LspService::build(|client| Backend { client, engine, server, watcher, closing })
        .custom_method("keepsake/sessions", Backend::sessions)
        .custom_method("keepsake/document", Backend::document)
        .custom_method("keepsake/tree", Backend::tree)
        .custom_method("keepsake/actions", Backend::actions)
        .custom_method("keepsake/breakdown", Backend::breakdown)
        .custom_method("keepsake/reveal", Backend::reveal)
        .custom_method("window/workDoneProgress/cancel", Backend::cancel_progress)
}

fn failed(error: Error) -> jsonrpc::Error {
    let code = if error.is_usage { ErrorCode::InvalidParams } else { ErrorCode::ServerError(REQUEST_FAILED) };
    jsonrpc::Error { code, message: super::editor::inert(&error.to_string()).into(), data: None }
}

pub fn crashed<E>(_: E) -> jsonrpc::Error {
    failed(Error::new("keepsake met a fault of its own").hint("The server's log has the details; please report it."))
}

fn folder_of(uri: &Uri) -> Option<PathBuf> {
    file_of(uri).map(|folder| folder.canonicalize().unwrap_or(folder))
}

/// Deletes the demo's files. The server's threads never end, so nothing else would.
pub struct Cleanup(Arc<OnceLock<Arc<Server>>>);

impl Drop for Cleanup {
    fn drop(&mut self) {
        self.0.get().map(|server| lock(&server.demo).take());
    }
}

/// Tells a command that nobody waits for it any more. The library drops the handler of a cancelled request.
struct CancelOnDrop(Option<Arc<AtomicBool>>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.iter().for_each(|is_cancelled| is_cancelled.store(true, Ordering::Relaxed));
    }
}

impl Backend {
    pub fn cleanup(&self) -> Cleanup {
        Cleanup(self.server.clone())
    }

    fn server(&self) -> &Arc<Server> {
        self.server.get().expect("the library refuses messages before `initialize`")
    }

    /// Runs on a worker, where a panic fails this request alone.
    pub(super) async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Server) -> keepsake_engine::Result<T> + Send + 'static,
    ) -> Result<T> {
        let server = self.server().clone();
        tokio::task::spawn_blocking(move || work(&server)).await.map_err(crashed)?.map_err(failed)
    }

    /// Takes the document's text before the first await, so that a later change cannot move the request's positions.
    async fn on_scene<T: Send + 'static>(
        &self,
        document: &TextDocumentIdentifier,
        work: impl FnOnce(&Scene<'_>) -> Option<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let Some(document) = self.server().document(&document.uri) else { return Ok(None) };
        self.work(move |server| Ok(Scene::of(server, &document).and_then(|scene| work(&scene)))).await
    }

    async fn configure(&self, settings: &Value) {
        let settings = settings.get("keepsake").unwrap_or(settings);
        if let Err(error) = self.engine.set_overrides(settings) {
            self.client.show_message(MessageType::Error, error).await;
        }
    }

    async fn sessions(&self, _: Query) -> Result<Vec<tree::Row>> {
        self.work(|server| Ok(tree::rows(server, None, usize::MAX))).await
    }

    async fn document(&self, query: Query) -> Result<Value> {
        self.work(move |server| {
            let address = query.uri.as_ref().and_then(|uri| server.address(uri));
            let address = address.ok_or_else(|| Error::usage("`uri` names no keepsake document"))?;
            Ok(json!({ "text": server.render(&address)? }))
        })
        .await
    }

    async fn tree(&self, query: Query) -> Result<Vec<tree::Node>> {
        self.work(move |server| tree::children(server, query.parent.as_deref())).await
    }

    async fn actions(&self, query: Query) -> Result<Vec<Command>> {
        self.work(move |server| Ok(commands::session_actions(&server.session(query.session.as_deref())?.seen()))).await
    }

    async fn breakdown(&self, query: Query) -> Result<Value> {
        self.work(move |server| Ok(gauge::breakdown(server, &server.session(query.session.as_deref())?.seen()))).await
    }

    async fn reveal(&self, query: Query) -> Result<Value> {
        self.work(move |server| {
            let item = query.item.ok_or_else(|| Error::usage("`item` is missing"))?;
            let (uri, range) = server.reveal(&server.session(query.session.as_deref())?.seen(), item)?;
            Ok(json!({ "uri": uri, "range": range }))
        })
        .await
    }

    async fn cancel_progress(&self, params: WorkDoneProgressCancelParams) {
        if let ProgressToken::String(token) = params.token {
            self.server().waiting.get(&token).map(|waiting| waiting.send(Value::Null));
        }
    }
}

impl LanguageServer for Backend {
    async fn initialize(&self, params: InitializeParams) -> Result<InitializeResult> {
        let params = json!(params);
        let (options, listed) = (&params["initializationOptions"], params["workspaceFolders"].as_array());
        let uris = listed.into_iter().flatten().map(|folder| &folder["uri"]).chain([&params["rootUri"]]);
        let mut folders: Vec<PathBuf> = uris.filter_map(|uri| folder_of(&uri.as_str()?.into())).collect();
        if folders.is_empty() {
            folders.extend(params["rootPath"].as_str().and_then(|path| std::fs::canonicalize(path).ok()));
        }
        folders.sort();
        folders.dedup();
        let kind = Deserialize::deserialize(&options["client"]).unwrap_or_default();
        if folders.is_empty() && kind != super::editor::Kind::Vscode {
            folders.push(self.engine.environment().cwd.clone());
        }
        let editor = Editor::new(self.client.clone(), kind, params["capabilities"].clone());
        let (watcher, (repaint, repaints)) = (Watcher::default(), sync_channel(1));
        let server = Arc::new(Server::new(self.engine.clone(), editor, folders, watcher.waker(), repaint));
        *lock(&self.watcher) = Some(watcher);
        let server = self.server.get_or_init(|| server).clone();
        std::thread::spawn(move || painter::run(&server, &repaints));
        self.configure(&options["settings"]).await;

        let result = json!({
            "serverInfo": { "name": "keepsake", "version": env!("CARGO_PKG_VERSION") },
            "capabilities": {
                "textDocumentSync": { "openClose": true, "change": 2, "save": true },
                "hoverProvider": true,
                "definitionProvider": true,
                "codeActionProvider": { "codeActionKinds": ["quickfix", "refactor"] },
                "codeLensProvider": {},
                "inlayHintProvider": true,
                "foldingRangeProvider": true,
                "documentSymbolProvider": true,
                "workspaceSymbolProvider": true,
                "documentLinkProvider": {},
                "executeCommandProvider": { "commands": commands::names() },
                "workspace": { "workspaceFolders": { "supported": true, "changeNotifications": true } },
                "experimental": { "keepsake": { "commands": commands::palette() } },
            },
        });
        serde_json::from_value(result).map_err(crashed)
    }

    async fn initialized(&self, _: InitializedParams) {
        if let Some(watcher) = lock(&self.watcher).take() {
            let server = self.server().clone();
            std::thread::spawn(move || monitor::run(server, watcher));
            let engine = self.engine.clone();
            std::thread::spawn(move || engine.sweep_if_due());
        }
    }

    async fn shutdown(&self) -> Result<()> {
        self.closing.notify_waiters();
        Ok(())
    }

    async fn did_change_configuration(&self, params: DidChangeConfigurationParams) {
        // Some editors send this with nothing in it, which must not undo the settings of `initialize`.
        if params.settings.as_object().is_some_and(|settings| !settings.is_empty()) {
            self.configure(&params.settings).await;
        }
        self.server().wake(Due::Search);
    }

    async fn did_change_workspace_folders(&self, params: DidChangeWorkspaceFoldersParams) {
        let paths = |folders: &[WorkspaceFolder]| folders.iter().filter_map(|folder| folder_of(&folder.uri)).collect();
        let (removed, added): (Vec<_>, Vec<_>) = (paths(&params.event.removed), paths(&params.event.added));
        let mut folders = lock(&self.server().folders);
        folders.retain(|folder| !removed.contains(folder));
        folders.extend(added);
        self.server().wake(Due::Search);
    }

    async fn did_open(&self, params: DidOpenTextDocumentParams) {
        let TextDocumentItem { uri, text, .. } = params.text_document;
        self.server().documents.insert(uri.0.clone(), Document::new(uri, text));
        self.server().repaint();
    }

    async fn did_change(&self, params: DidChangeTextDocumentParams) {
        if let Some(mut document) =
            self.server().documents.get_mut(&params.text_document.text_document_identifier.uri.0)
        {
            for change in params.content_changes {
                document.buffer = Arc::new(document.buffer.changed(change));
            }
        }
        self.server().repaint();
    }

    async fn did_save(&self, _: DidSaveTextDocumentParams) {
        self.server().wake(Due::Search);
    }

    async fn did_close(&self, params: DidCloseTextDocumentParams) {
        self.server().documents.remove(&params.text_document.uri.0);
        self.server().repaint();
    }

    async fn hover(&self, params: HoverParams) -> Result<Option<Hover>> {
        let TextDocumentPositionParams { text_document, position } = params.text_document_position_params;
        self.on_scene(&text_document, move |scene| hover::at(scene, position)).await
    }

    async fn goto_definition(&self, params: DefinitionParams) -> Result<Option<DefinitionResponse>> {
        let TextDocumentPositionParams { text_document, position } = params.text_document_position_params;
        let found = self.on_scene(&text_document, move |scene| outline::definition(scene, position)).await?;
        Ok(found.map(|location| DefinitionResponse::Definition(Definition::Location(location))))
    }

    async fn code_action(&self, params: CodeActionParams) -> Result<Option<Vec<CodeActionResponse>>> {
        let Some(document) = self.server().document(&params.text_document.uri) else { return Ok(None) };
        self.work(move |server| Ok(Some(actions::of(server, &document, params.range, params.context.only.as_deref()))))
            .await
    }

    async fn code_lens(&self, params: CodeLensParams) -> Result<Option<Vec<CodeLens>>> {
        let Some(document) = self.server().document(&params.text_document.uri) else { return Ok(None) };
        self.work(move |server| Ok(outline::lenses_of(server, &document))).await
    }

    async fn inlay_hint(&self, params: InlayHintParams) -> Result<Option<Vec<InlayHint>>> {
        self.on_scene(&params.text_document, move |scene| Some(outline::hints(scene, params.range))).await
    }

    async fn folding_range(&self, params: FoldingRangeParams) -> Result<Option<Vec<FoldingRange>>> {
        self.on_scene(&params.text_document, |scene| Some(outline::folds(scene))).await
    }

    async fn document_symbol(&self, params: DocumentSymbolParams) -> Result<Option<DocumentSymbolResponse>> {
        let symbols = self.on_scene(&params.text_document, |scene| Some(outline::symbols(scene))).await?;
        Ok(symbols.map(|symbols| {
            match self.server().editor.supports("/textDocument/documentSymbol/hierarchicalDocumentSymbolSupport") {
                true => DocumentSymbolResponse::DocumentSymbolList(symbols),
                false => {
                    DocumentSymbolResponse::SymbolInformationList(outline::flat(&symbols, &params.text_document.uri))
                }
            }
        }))
    }

    async fn symbol(&self, params: WorkspaceSymbolParams) -> Result<Option<WorkspaceSymbolResponse>> {
        let symbols = self.work(move |server| commands::symbols(server, &params.query)).await?;
        serde_json::from_value(symbols.into()).map_err(crashed)
    }

    async fn document_link(&self, params: DocumentLinkParams) -> Result<Option<Vec<DocumentLink>>> {
        self.on_scene(&params.text_document, |scene| Some(outline::links(scene))).await
    }

    async fn execute_command(&self, params: ExecuteCommandParams) -> Result<Option<Value>> {
        let unknown = || failed(Error::usage(format!("There is no command {}", params.command)));
        let command = commands::find(&params.command).ok_or_else(unknown)?;
        let arguments = params.arguments.into_iter().flatten().next().unwrap_or_default();
        if !arguments.is_object() && !arguments.is_null() && arguments != json!([]) {
            return Err(failed(Error::usage("A command takes one object as its argument")));
        }
        let (request, reply) = oneshot::channel();
        let call = Call::new(self.server().clone(), arguments, Some(request));
        let mut cancel = CancelOnDrop(Some(call.is_cancelled.clone()));
        std::thread::spawn(move || call.run(command));
        tokio::select! {
            reply = reply => {
                cancel.0 = None;
                reply.map_err(crashed)?.map(Some).map_err(failed)
            }
            () = self.closing.notified() => Ok(None),
        }
    }
}
