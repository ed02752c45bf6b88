//! The thread that keeps open documents, their diagnostics and the tree current.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use keepsake_core::State;
use serde_json::json;
use tower_lsp_server::gen_lsp_types::Diagnostic;

use super::address::{Address, View, file_of};
use super::documents::{Document, Target, write_file};
use super::editor::{DocumentChanged, TreeChanged};
use super::features::{Scene, diagnostics};
use super::followed::Seen;
use super::server::Server;

/// A busy agent appends many times a second, and the client reads a whole document each time that it is told.
const PAUSE: Duration = Duration::from_millis(150);

#[derive(Default)]
struct Painted {
    /// The last text that the client was told of.
    text: String,
    diagnostics: Option<Vec<Diagnostic>>,
}

#[derive(Default)]
struct Painter {
    documents: HashMap<String, Painted>,
    /// What was published for sessions whose documents are not open, by URI.
    unopened: HashMap<String, Vec<Diagnostic>>,
    sessions: Vec<Arc<Seen>>,
}

pub fn run(server: &Server, requests: &Receiver<()>) {
    let mut painter = Painter::default();
    for () in requests {
        let _ = catch_unwind(AssertUnwindSafe(|| painter.paint(server)));
        std::thread::sleep(PAUSE);
    }
}

impl Painter {
    fn paint_unopened(&mut self, server: &Server, open: &[Document]) {
        let (primary, mut wanted) = (server.primary(), HashMap::new());
        for followed in server.followed() {
            let (seen, live) = (followed.seen(), Address::Session(followed.key.clone(), View::Live));
            let is_open = open.iter().any(|document| match document.target(server) {
                Target::Ours(address) => *address == live,
                Target::Transcript(key) => *key == followed.key,
                Target::ProjectFile(_) | Target::Other => false,
            });
            // The day's finished sessions would fill the editor's list of problems.
            let matters = seen.state != State::Ended
                || primary.as_ref().is_some_and(|primary| primary.key == followed.key)
                || seen.last_compaction.as_ref().is_some_and(|last| last.phase.is_unfinished());
            if matters && !is_open {
                wanted.insert(server.uri(&seen, View::Live).0, diagnostics::of_unopened(&followed));
            }
        }
        wanted.retain(|_, found| !found.is_empty());
        for uri in self.unopened.keys().filter(|uri| !wanted.contains_key(*uri)) {
            server.editor.diagnostics(uri.clone().into(), Vec::new());
        }
        for (uri, found) in wanted.iter().filter(|(uri, found)| self.unopened.get(*uri) != Some(found)) {
            server.editor.diagnostics(uri.clone().into(), found.clone());
        }
        self.unopened = wanted;
    }

    fn paint(&mut self, server: &Server) {
        let sessions: Vec<_> = server.followed().iter().map(|followed| followed.seen()).collect();
        let is_same = sessions.iter().map(Arc::as_ptr).eq(self.sessions.iter().map(Arc::as_ptr));
        self.sessions = sessions;

        let open: Vec<Document> = server.documents.iter().map(|document| document.clone()).collect();
        for (closed, _) in self.documents.extract_if(|uri, _| !server.documents.contains_key(uri)) {
            server.editor.diagnostics(closed.into(), Vec::new());
        }
        self.paint_unopened(server, &open);
        for document in &open {
            let painted = self.documents.entry(document.uri.0.clone()).or_default();
            painted.update_text(server, document);
            let found = diagnostics::of(server, document);
            if painted.diagnostics.as_ref() != Some(&found) {
                server.editor.diagnostics(document.uri.clone(), found.clone());
                painted.diagnostics = Some(found);
            }
        }
        if !is_same {
            server.editor.notify::<TreeChanged>(json!({}));
        }
        if !is_same && !open.is_empty() {
            server.editor.refresh_decorations();
        }
        for scene in open.iter().filter_map(|document| Scene::of(server, document)) {
            if scene.view == View::Live {
                scene.followed.prepare(&scene.seen);
            }
        }
    }
}

impl Painted {
    fn update_text(&mut self, server: &Server, document: &Document) {
        let Target::Ours(address) = document.target(server) else { return };
        // What was on show may be forbidden by now, so the reason takes its place.
        let text = server.render(address).unwrap_or_else(|error| super::documents::failure(&error));
        match file_of(&document.uri) {
            // The user may be typing an answer into it.
            Some(_) if address.session().is_none() => {}
            Some(file) => write_file(&file, &text).unwrap_or_else(|error| tracing::warn!("{error}")),
            None if text == self.text || text.trim_end() == document.buffer.text().trim_end() => {}
            None => server.editor.notify::<DocumentChanged>(json!({ "uri": document.uri })),
        }
        self.text = text;
    }
}
