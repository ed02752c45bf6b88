//! What the protocol asks of any language server.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::home::Home;
use crate::lsp_client::{Editor, TASK, at, file_uri, line_of, worked_session};

/// A client that can do only what `params` says. The server's log goes to a file.
fn bare(home: &Home, mut params: Value) -> Editor {
    params["capabilities"]["experimental"] = json!({});
    Editor::start_with(home.command(&["lsp"]).stderr(File::create(home.path.join("log")).unwrap()), params)
}

/// The exit code and the log of a server whose input is not closed for it.
fn ending(home: &Home, editor: &mut Editor) -> (Option<i32>, String) {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(status) = editor.server.try_wait().unwrap() {
            return (status.code(), fs::read_to_string(home.path.join("log")).unwrap());
        }
        assert!(Instant::now() < deadline, "the server did not exit");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn the_exit_code_tells_whether_shutdown_came_first() {
    let home = Home::new();
    let mut editor = bare(&home, json!({}));
    editor.request("shutdown", json!({}));
    let late = editor.begin("keepsake/sessions", json!({}));
    assert_eq!(editor.response(late)["error"]["code"], -32600);
    editor.send(json!({ "method": "exit" }));
    assert_eq!(ending(&home, &mut editor), (Some(0), String::new()));

    let mut editor = bare(&home, json!({}));
    editor.send(json!({ "method": "exit" }));
    assert_eq!(ending(&home, &mut editor).0, Some(1));
}

#[test]
fn the_server_ends_quietly_when_its_input_does_with_a_question_open() {
    let (home, mut transcript) = worked_session();
    let mut editor = bare(&home, json!({ "initializationOptions": { "client": "neovim" } }));
    editor.open_session();
    editor.begin_command("pin", json!({}));
    editor.next("keepsake/ask");
    drop(editor.server.stdin.take());
    transcript.work(1);
    assert_eq!(ending(&home, &mut editor), (Some(0), String::new()));
}

#[test]
fn the_server_ends_with_the_editors_process_if_it_can_see_that() {
    let home = Home::new();
    let mut process = home.command(&["lsp"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut outside = bare(&home, json!({ "processId": i32::MAX }));
    let mut editor = bare(&home, json!({ "processId": process.id() }));
    editor.request("keepsake/sessions", json!({}));
    process.kill().and_then(|()| process.wait()).unwrap();
    assert_eq!(ending(&home, &mut editor), (Some(0), String::new()));
    outside.request("keepsake/sessions", json!({}));
}

#[test]
fn a_message_that_cannot_be_read_costs_only_itself() {
    let (home, _) = worked_session();
    let mut editor = bare(&home, json!({}));
    for (body, code) in [("{oops", -32700), ("", -32700), ("[1]", -32600), (r#"{"id":3}"#, -32600)] {
        editor.send_bytes(body.as_bytes());
        assert_eq!(editor.take("error", |message| message["error"].is_object())["error"]["code"], code, "{body}");
    }
    let start = br#"{"jsonrpc":"2.0","id":99,"method":"workspace/symbol","params":{"query":"login \ud83d "#;
    editor.send_bytes(&[start, &b"\xff\"}}"[..]].concat());
    assert!(editor.response(99)["result"].is_array());
    for method in ["$/novel", "keepsake/novel"] {
        let unknown = editor.begin(method, json!({}));
        assert_eq!(editor.response(unknown)["error"]["code"], -32601);
    }
}

#[test]
fn a_client_gets_only_the_forms_that_it_can_read() {
    let (home, _) = worked_session();
    let uri = file_uri(home.run(&["open"]).trim().as_ref());
    let capabilities = json!({ "textDocument": { "hover": { "contentFormat": ["plaintext"] } } });
    let mut editor = bare(&home, json!({ "capabilities": capabilities }));
    let line = line_of(&editor.open(&uri), "f0.rs");
    assert_eq!(editor.feature("hover", &uri, line)["contents"]["kind"], "plaintext");
    let symbols = editor.feature("documentSymbol", &uri, 0);
    assert_eq!([&symbols[0]["name"], &symbols[1]["name"]], [TASK, "Read src/f0.rs"]);
    assert_eq!(symbols[1]["location"]["uri"], uri);
    let mut actions = |only: &str| {
        let (range, context) =
            (json!({ "start": at(line), "end": at(line) }), json!({ "diagnostics": [], "only": [only] }));
        editor.request(
            "textDocument/codeAction",
            json!({ "textDocument": { "uri": uri }, "range": range, "context": context }),
        )
    };
    assert_eq!(actions("refactor")[0]["command"], "keepsake.pin");
    assert_eq!(actions("source.organizeImports"), json!([]));

    editor.begin_command("breakdown", json!({}));
    let show = editor.take("showDocument", |message| message["method"] == "window/showDocument");
    editor.send(json!({ "id": show["id"], "error": { "code": -32601, "message": "No such method" } }));
    editor.until("window/showMessage", |shown| shown["message"].as_str().unwrap().starts_with("Open "));
}

#[test]
fn an_empty_change_of_settings_leaves_those_of_initialize() {
    let (home, mut transcript) = worked_session();
    let mut editor = bare(&home, json!({ "initializationOptions": { "settings": { "window": 777_000 } } }));
    editor.notify("workspace/didChangeConfiguration", json!({ "settings": {} }));
    editor.notify("workspace/didChangeConfiguration", json!({ "settings": null }));
    editor.request("keepsake/sessions", json!({}));
    let tokens = editor.next("keepsake/occupancy")["occupancy"]["tokens"].as_u64();
    transcript.work(1);
    let gauge = editor.until("keepsake/occupancy", |gauge| gauge["occupancy"]["tokens"].as_u64() > tokens);
    assert_eq!(gauge["occupancy"]["window"], 777_000);
}

#[cfg(unix)]
#[test]
fn a_request_that_is_answered_as_cancelled_compacts_nothing() {
    let (home, transcript) = worked_session();
    // Planning reads `.git`, so a pipe there holds it up.
    let pipe = home.project.join(".git");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let mut editor = Editor::start(&home, Some("neovim"));
    let compacting = editor.begin_command("compact", json!({}));
    editor.next("$/progress");
    editor.notify("$/cancelRequest", json!({ "id": compacting }));
    assert_eq!(editor.response(compacting)["error"]["code"], -32800);
    fs::write(&pipe, "").unwrap();
    editor.until("keepsake/compaction", |event| event["compaction"]["phase"] == "cancelled");
    assert_eq!(fs::read_dir(transcript.path.parent().unwrap()).unwrap().count(), 1);
}
