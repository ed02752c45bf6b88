//! One run of a command: its arguments, and the ways to show a result. It runs on a thread of its own, and may block.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use keepsake_core::ItemId;
use keepsake_core::text::short_count;
use keepsake_engine::watch::Due;
use keepsake_engine::{Error, Result};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tower_lsp_server::gen_lsp_types::{MessageType, Range, Uri};

use crate::lsp::address::{Address, View};
use crate::lsp::documents::Report;
use crate::lsp::editor::Progressed;
use crate::lsp::features::Scene;
use crate::lsp::followed::{Followed, Seen};
use crate::lsp::render::session::{headline, is_boilerplate, speaker};
use crate::lsp::server::Server;

/// Why a command ended early.
pub enum Stop {
    Cancelled,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// What the client's request is answered with.
pub type Reply<T = Value> = Result<T, Stop>;

pub struct Call {
    pub server: Arc<Server>,
    /// Set when the user cancels the command's progress, or the client its request.
    pub is_cancelled: Arc<AtomicBool>,
    arguments: Value,
    request: Cell<Option<oneshot::Sender<Result<Value>>>>,
    session: OnceCell<Arc<Followed>>,
}

impl Call {
    pub fn new(server: Arc<Server>, arguments: Value, request: Option<oneshot::Sender<Result<Value>>>) -> Self {
        Self { server, is_cancelled: Arc::default(), arguments, request: Cell::new(request), session: OnceCell::new() }
    }

    pub fn run(&self, command: fn(&Self) -> Reply) {
        let result = match command(self) {
            Ok(value) => Ok(value),
            Err(Stop::Cancelled) => Ok(Value::Null),
            Err(Stop::Failed(error)) => Err(error),
        };
        self.settle();
        match (self.request.take(), result) {
            (Some(request), result) => drop(request.send(result)),
            (None, Err(error)) => self.server.editor.message(MessageType::Error, &error.to_string()),
            (None, Ok(_)) => {}
        }
    }

    /// Lets the client's next request, and the gauges and documents, see what the command has changed.
    pub fn settle(&self) {
        if let Some(followed) = self.session.get() {
            // The monitor reports a session that cannot be read.
            let _ = followed.update(true);
        }
        self.server.wake(Due::Refresh);
        self.server.repaint();
    }

    /// Answers the request now, for a command that goes on to wait for the user.
    pub fn answer(&self, value: Value) {
        self.settle();
        if let Some(request) = self.request.take() {
            let _ = request.send(Ok(value));
        }
    }

    /// Goes on with another command, as part of this one.
    pub fn then(&self, name: &str, arguments: Value) -> Reply {
        let command = super::find(name).ok_or_else(|| Error::usage(format!("There is no command {name}")))?;
        let next = Self::new(self.server.clone(), arguments, self.request.take());
        Self { is_cancelled: self.is_cancelled.clone(), ..next }.run(command);
        Ok(Value::Null)
    }

    pub fn field<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        serde_json::from_value(self.arguments[name].clone())
            .map_err(|cause| Error::usage(format!("The argument `{name}` is wrong: {cause}")))
    }

    /// The words after the command's name, if there are any.
    pub fn words(&self) -> Result<Option<String>> {
        Ok(self.field::<String>("text")?.filter(|text| !text.trim().is_empty()))
    }

    /// Reads something off the document that the cursor is in, unless the arguments name a session.
    fn at_cursor<T>(&self, read: impl FnOnce(&Scene<'_>) -> T) -> Result<Option<T>> {
        let uri = self.field::<Uri>("uri")?.filter(|_| self.arguments["session"].is_null());
        let document = uri.and_then(|uri| self.server.document(&uri));
        Ok(document.and_then(|document| Scene::of(&self.server, &document).map(|scene| read(&scene))))
    }

    /// The session that the arguments name, or else that of the document, or else the primary one.
    pub fn session(&self) -> Result<Arc<Followed>> {
        if let Some(followed) = self.session.get() {
            return Ok(followed.clone());
        }
        let key = self.field::<String>("session")?.or(self.at_cursor(|scene| scene.seen.key.clone())?);
        let followed = self.server.session(key.as_deref())?;
        Ok(self.session.get_or_init(|| followed).clone())
    }

    /// The session as it is at this moment.
    pub fn seen(&self) -> Result<Arc<Seen>> {
        self.session()?.update(true)
    }

    /// How many compactions back the document's window is.
    pub fn back(&self) -> Result<usize> {
        Ok(self.field("window")?.or(self.at_cursor(|scene| scene.view.back())?).unwrap_or(0))
    }

    /// The items that a field names: by ids, indexes and ranges, as a list or as one string.
    pub fn named(&self, field: &str, window: &Seen) -> Result<Option<Vec<ItemId>>> {
        let name = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        match &self.arguments[field] {
            Value::Null => Ok(None),
            Value::Array(names) => window.select(&names.iter().map(name).collect::<Vec<_>>().join(",")).map(Some),
            other => window.select(&name(other)).map(Some),
        }
    }

    /// The items under the cursor or in the selection.
    pub fn selected(&self) -> Result<Option<Vec<ItemId>>> {
        let range: Option<Range> = self.field("range")?;
        Ok(self.at_cursor(|scene| range.map(|range| scene.items_in(range)))?.flatten())
    }

    /// The items that the arguments name, or else the selected ones, or else those that the user picks.
    pub fn items(&self, title: &str, many: bool) -> Reply<(Arc<Seen>, Vec<ItemId>)> {
        let window = self.seen()?.window(self.back()?)?;
        let selected = self.selected()?;
        if let Some(ids) = self.named("items", &window)?.or(selected.filter(|ids| !ids.is_empty())) {
            return Ok((window, ids));
        }
        let option = |(item, tokens): (keepsake_core::Item, &u64)| {
            let pinned = if window.is_pinned(item.id) { " · pinned" } else { "" };
            let description = format!("{} · ~{}{pinned}", speaker(&item), short_count(*tokens));
            (headline(&item, Some(window.folder())), description, item.id)
        };
        let mut items: Vec<_> = window.all_shown().into_iter().zip(&window.measure.tokens).rev().collect();
        items.sort_by_key(|(item, _)| is_boilerplate(item));
        let options = items.into_iter().map(option).collect();
        let ids = if many { self.pick_many(title, options)? } else { vec![self.pick(title, options)?] };
        Ok((window, ids))
    }

    pub fn say(&self, message: &str) {
        self.server.editor.message(MessageType::Info, message);
    }

    pub fn show(&self, seen: &Seen, view: View) -> Reply {
        self.open(&Address::Session(seen.key.clone(), view))
    }

    /// Shows a page. One with the same name takes the place of an older one.
    pub fn report(&self, name: &str, report: Report) -> Reply {
        let address = Address::page(name);
        if let Address::Page(name) = &address {
            self.server.reports.insert(name.clone(), Arc::new(report));
        }
        self.open(&address)
    }

    fn open(&self, address: &Address) -> Reply {
        let uri = self.server.openable(address)?;
        self.server.editor.show(uri.clone(), None);
        Ok(json!({ "uri": uri }))
    }

    /// Reports `work` as progress, with the elapsed time. Its flag is set when the user cancels.
    pub fn progress<T>(&self, title: &str, work: impl FnOnce(&AtomicBool) -> T) -> T {
        let (server, title, token) = (self.server.clone(), title.to_owned(), unique_name("progress"));
        let (flag, (cancel, cancellations)) = (self.is_cancelled.clone(), channel());
        server.waiting.insert(token.clone(), cancel);
        let _waiting = Waiting(&self.server, token.clone());
        std::thread::spawn(move || {
            let (start, true) = (Instant::now(), server.editor.create_progress(&token)) else { return };
            let send = |value: Value| server.editor.notify::<Progressed>(json!({ "token": token, "value": value }));
            send(json!({ "kind": "begin", "title": title, "cancellable": true }));
            loop {
                match cancellations.recv_timeout(Duration::from_secs(1)) {
                    Ok(_) => flag.store(true, Ordering::Relaxed),
                    Err(RecvTimeoutError::Timeout) => {
                        send(json!({ "kind": "report", "message": format!("{} s", start.elapsed().as_secs()) }));
                    }
                    Err(RecvTimeoutError::Disconnected) => return send(json!({ "kind": "end" })),
                }
            }
        });
        work(&self.is_cancelled)
    }
}

/// Takes a name out of [`Server::waiting`] when the wait ends, however it ends.
pub(super) struct Waiting<'a>(pub &'a Server, pub String);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.remove(&self.1);
    }
}

/// Unique among all servers too, since they share the cache folder.
pub(super) fn unique_name(kind: &str) -> String {
    static COUNT: AtomicU64 = AtomicU64::new(1);
    format!("{kind}-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}
