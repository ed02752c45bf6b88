//! A scripted editor: the real server over stdio, in a scratch home with one Claude Code session.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::home::{Home, Transcript};

pub const SESSION: &str = "11111111-2222-4333-8444-555555555555";
pub const TASK: &str = "Fix the 😀 login form";
const PATIENCE: Duration = Duration::from_secs(60);

/// A task, six large reads and an answer, in a folder with an awkward name.
pub fn worked_session() -> (Home, Transcript) {
    let mut home = Home::new();
    home.project = home.path.join("my [app] é");
    std::fs::create_dir(&home.project).unwrap();
    let mut transcript = home.transcript(SESSION);
    transcript.prompt(TASK);
    for file in 0..6 {
        transcript.read(&format!("src/f{file}.rs"), &format!("fn body_of_{file}() {{}}\n").repeat(600));
    }
    transcript.answer("The form works now.");
    (home, transcript)
}

pub struct Editor {
    pub server: Child,
    pub capabilities: Value,
    messages: Receiver<Value>,
    unread: Vec<Value>,
    requests: u64,
}

pub fn file_uri(path: &std::path::Path) -> Value {
    url::Url::from_file_path(path).unwrap().as_str().into()
}

pub fn at(line: usize) -> Value {
    json!({ "line": line, "character": 0 })
}

pub fn line_of(text: &str, words: &str) -> usize {
    text.lines().position(|line| line.contains(words)).unwrap_or_else(|| panic!("no {words:?} in:\n{text}"))
}

impl Editor {
    /// `client` is `None` for an editor with no plugin.
    pub fn start(home: &Home, client: Option<&str>) -> Self {
        let text_document = json!({
            "codeAction": { "codeActionLiteralSupport": { "codeActionKind": { "valueSet": [] } } },
            "documentSymbol": { "hierarchicalDocumentSymbolSupport": true },
        });
        let params = json!({
            "capabilities": { "window": { "workDoneProgress": true }, "textDocument": text_document },
            "initializationOptions": { "client": client },
            "workspaceFolders": [{ "uri": file_uri(&home.project), "name": "app" }],
        });
        Self::start_with(&mut home.command(&["lsp"]), params)
    }

    pub fn start_with(command: &mut Command, params: Value) -> Self {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut output, (sender, messages)) = (BufReader::new(server.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            let mut header = String::new();
            while output.read_line(&mut header).unwrap() > 0 {
                let mut body = vec![0; header.trim().rsplit(' ').next().unwrap().parse::<usize>().unwrap() + 2];
                output.read_exact(&mut body).unwrap();
                let _ = sender.send(serde_json::from_slice(&body).unwrap());
                header.clear();
            }
        });
        let mut editor = Self { server, capabilities: Value::Null, messages, unread: Vec::new(), requests: 0 };
        editor.capabilities = editor.request("initialize", params)["capabilities"].take();
        editor.notify("initialized", json!({}));
        editor
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.send_bytes(message.to_string().as_bytes());
    }

    pub fn send_bytes(&mut self, body: &[u8]) {
        let header = format!("Content-Length: {}\r\n\r\n", body.len());
        self.server.stdin.as_mut().unwrap().write_all(&[header.as_bytes(), body].concat()).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({ "method": method, "params": params }));
    }

    pub fn take(&mut self, what: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(place) = self.unread.iter().position(&is_wanted) {
                return self.unread.remove(place);
            }
            let message = self.messages.recv_timeout(PATIENCE);
            let message = message.unwrap_or_else(|_| panic!("no {what} among {:#?}", self.unread));
            if message["method"] == "window/workDoneProgress/create" {
                self.send(json!({ "id": message["id"], "result": null }));
            }
            self.unread.push(message);
        }
    }

    /// The parameters of the oldest unread message of this kind.
    pub fn until(&mut self, method: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.take(method, |message| message["method"] == method && holds(&message["params"]))["params"].take()
    }

    pub fn next(&mut self, method: &str) -> Value {
        self.until(method, |_| true)
    }

    /// Answers a `keepsake/ask` of this kind, and gives the question.
    pub fn answer(&mut self, kind: &str, answer: impl FnOnce(&Value) -> Value) -> Value {
        let mut asked =
            self.take(kind, |message| message["method"] == "keepsake/ask" && message["params"]["kind"] == kind);
        self.send(json!({ "id": asked["id"], "result": answer(&asked["params"]) }));
        asked["params"].take()
    }

    pub fn pick(&mut self, label: &str) -> Value {
        self.answer("pick", |question| {
            let mut labels =
                question["options"].as_array().unwrap().iter().map(|option| option["label"].as_str().unwrap());
            json!([labels.position(|option| option.starts_with(label)).unwrap_or_else(|| panic!("{question}"))])
        })
    }

    pub fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.send(json!({ "id": self.requests, "method": method, "params": params }));
        self.requests
    }

    pub fn response(&mut self, id: u64) -> Value {
        self.take("response", |message| message["id"] == id && message["method"].is_null())
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        let mut response = self.response(id);
        assert!(response["error"].is_null(), "{method}: {response}");
        response["result"].take()
    }

    pub fn begin_command(&mut self, name: &str, arguments: Value) -> u64 {
        self.begin(
            "workspace/executeCommand",
            json!({ "command": format!("keepsake.{name}"), "arguments": [arguments] }),
        )
    }

    pub fn text(&mut self, uri: &Value) -> String {
        self.request("keepsake/document", json!({ "uri": uri }))["text"].as_str().unwrap().to_owned()
    }

    pub fn open_with(&mut self, uri: &Value, text: &str) {
        let document = json!({ "uri": uri, "languageId": "keepsake", "version": 1, "text": text });
        self.notify("textDocument/didOpen", json!({ "textDocument": document }));
    }

    /// Reads a `file:` from the disk, and any other document from the server.
    pub fn open(&mut self, uri: &Value) -> String {
        let file = uri.as_str().unwrap().starts_with("file:").then(|| url::Url::parse(uri.as_str().unwrap()).unwrap());
        let text =
            file.map_or_else(|| self.text(uri), |file| std::fs::read_to_string(file.to_file_path().unwrap()).unwrap());
        self.open_with(uri, &text);
        text
    }

    /// Opens the document of the first session that gets a gauge.
    pub fn open_session(&mut self) -> (Value, String) {
        let uri = self.next("keepsake/occupancy")["uri"].take();
        let text = self.open(&uri);
        (uri, text)
    }

    /// A `textDocument` request at a line, or for the whole document.
    pub fn feature(&mut self, name: &str, uri: &Value, line: usize) -> Value {
        let range = json!({ "start": at(0), "end": at(100_000) });
        let params = json!({ "textDocument": { "uri": uri }, "position": at(line), "range": range });
        self.request(&format!("textDocument/{name}"), params)
    }

    pub fn hover(&mut self, uri: &Value, line: usize) -> String {
        self.feature("hover", uri, line)["contents"]["value"].as_str().unwrap().to_owned()
    }

    /// The command of the code action with this title, for the lines from `first` to `last`.
    pub fn action(&mut self, uri: &Value, [first, last]: [usize; 2], title: &str) -> Value {
        let range = json!({ "start": at(first), "end": { "line": last, "character": 1 } });
        let params = json!({ "textDocument": { "uri": uri }, "range": range, "context": { "diagnostics": [] } });
        let actions = self.request("textDocument/codeAction", params);
        let action = actions.as_array().unwrap().iter().find(|action| action["title"] == title);
        action.unwrap_or_else(|| panic!("no {title:?} among {actions}"))["command"].clone()
    }

    pub fn act(&mut self, uri: &Value, line: usize, title: &str) -> Value {
        let command = self.action(uri, [line, line], title);
        self.request("workspace/executeCommand", command)
    }

    /// Waits for a diagnostic on a document.
    pub fn diagnostic(&mut self, uri: &Value, code: &str) -> Value {
        let find =
            |params: &Value| params["diagnostics"].as_array()?.iter().find(|found| found["code"] == code).cloned();
        find(&self.until("textDocument/publishDiagnostics", |params| params["uri"] == *uri && find(params).is_some()))
            .unwrap()
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it and lets it delete the demo.
        let _ = self.server.wait();
    }
}
