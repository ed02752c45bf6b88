//! What the server sends to its client. Each call blocks, so make it from a worker and never from a handler.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tower_lsp_server::Client;
use tower_lsp_server::gen_lsp_types::{
    CodeLensRefreshRequest, Diagnostic, InlayHintRefreshRequest, LspNotificationMethod, LspRequestMethod,
    MessageDirection, MessageType, Notification, Range, Request, ShowDocumentParams, ShowDocumentRequest, Uri,
    WorkDoneProgressCreateParams, WorkDoneProgressCreateRequest,
};

/// How long the user has to answer a question.
pub const PATIENCE: Duration = Duration::from_secs(30 * 60);
/// How long a client has to answer what needs no user.
const BRIEFLY: Duration = Duration::from_secs(5);

macro_rules! notifications {
    ($($name:ident = $method:literal),* $(,)?) => {$(
        pub enum $name {}

        impl Notification for $name {
            type Params = Value;
            const METHOD: LspNotificationMethod<'static> = LspNotificationMethod::Custom($method);
            const MESSAGE_DIRECTION: MessageDirection = MessageDirection::ServerToClient;
        }
    )*};
}

notifications! {
    OccupancyChanged = "keepsake/occupancy",
    CompactionChanged = "keepsake/compaction",
    SessionGone = "keepsake/sessionGone",
    TreeChanged = "keepsake/treeChanged",
    DocumentChanged = "keepsake/documentChanged",
    Progressed = "$/progress",
}

enum Ask {}

impl Request for Ask {
    type Params = Value;
    type Result = Value;
    const METHOD: LspRequestMethod<'static> = LspRequestMethod::Custom("keepsake/ask");
    const MESSAGE_DIRECTION: MessageDirection = MessageDirection::ServerToClient;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Vscode,
    Neovim,
    /// An editor with no plugin.
    #[default]
    #[serde(other)]
    Plain,
}

pub struct Editor {
    pub kind: Kind,
    client: Client,
    runtime: Handle,
    capabilities: Value,
}

impl Editor {
    pub fn new(client: Client, kind: Kind, capabilities: Value) -> Self {
        Self { kind, client, runtime: Handle::current(), capabilities }
    }

    pub fn supports(&self, capability: &str) -> bool {
        self.capabilities.pointer(capability).is_some_and(|value| value == true || value.is_object())
    }

    /// A client that names no format is taken to read Markdown, as in the protocol's first version.
    pub fn reads_markdown(&self) -> bool {
        let formats = self.capabilities["textDocument"]["hover"]["contentFormat"].as_array();
        formats.is_none_or(|formats| formats.contains(&"markdown".into()))
    }

    pub fn notify<N: Notification<Params = Value>>(&self, params: Value) {
        self.runtime.block_on(self.client.send_notification::<N>(params));
    }

    pub fn message(&self, kind: MessageType, message: &str) {
        self.runtime.block_on(self.client.show_message(kind, inert(message)));
    }

    pub fn diagnostics(&self, uri: Uri, diagnostics: Vec<Diagnostic>) {
        self.runtime.block_on(self.client.publish_diagnostics(uri, diagnostics, None));
    }

    fn request<R: Request>(
        &self,
        params: R::Params,
        patience: Duration,
    ) -> impl Future<Output = Option<R::Result>> + use<R> {
        let client = self.client.clone();
        async move { tokio::time::timeout(patience, client.send_request::<R>(params)).await.ok()?.ok() }
    }

    /// The answer to `keepsake/ask`, unless the user cancelled.
    pub fn ask(&self, question: Value) -> Option<Value> {
        self.runtime.block_on(self.request::<Ask>(question, PATIENCE)).filter(|answer| !answer.is_null())
    }

    /// Opens a document. Nothing waits for that, since some editors answer only after their own request is answered.
    pub fn show(&self, uri: Uri, range: Option<Range>) {
        if self.kind == Kind::Plain {
            let path = super::address::file_of(&uri).unwrap_or_default();
            let params = ShowDocumentParams { uri, external: None, take_focus: Some(true), selection: range };
            // Helix can without saying so, so every editor is asked.
            let (client, request) = (self.client.clone(), self.request::<ShowDocumentRequest>(params, PATIENCE));
            self.runtime.spawn(async move {
                if request.await.is_none_or(|shown| !shown.success) {
                    client.show_message(MessageType::Info, inert(&format!("Open {}", path.display()))).await;
                }
            });
        } else {
            self.tell(without_nulls(json!({ "kind": "document", "uri": uri, "range": range })));
        }
    }

    /// A `keepsake/ask` whose answer does not matter.
    pub fn tell(&self, order: Value) {
        self.runtime.spawn(self.request::<Ask>(order, BRIEFLY));
    }

    /// Has lenses and hints asked for again, since their figures change while the text does not.
    pub fn refresh_decorations(&self) {
        if self.supports("/workspace/codeLens/refreshSupport") {
            self.runtime.spawn(self.request::<CodeLensRefreshRequest>((), BRIEFLY));
        }
        if self.supports("/workspace/inlayHint/refreshSupport") {
            self.runtime.spawn(self.request::<InlayHintRefreshRequest>((), BRIEFLY));
        }
    }

    /// Whether the client will show progress for `token`.
    pub fn create_progress(&self, token: &str) -> bool {
        let params = WorkDoneProgressCreateParams { token: token.to_owned().into() };
        self.supports("/window/workDoneProgress")
            && self.runtime.block_on(self.request::<WorkDoneProgressCreateRequest>(params, BRIEFLY)).is_some()
    }
}

/// VS Code turns `[text](target)` in a message into a link, and a message can quote a transcript.
pub fn inert(message: &str) -> String {
    keepsake_core::text::one_line(message, 1_000).replace("](", "] (")
}

/// Leaves out the fields that are unknown, as the protocol promises.
pub fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
