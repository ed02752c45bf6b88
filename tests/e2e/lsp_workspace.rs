//! The language server with several folders and sessions, closed documents and long work.

use keepsake_engine::watch::{Due, Watcher};
use keepsake_engine::{Engine, Environment};
use serde_json::json;

use crate::home::Home;
use crate::lsp_client::{Editor, SESSION, file_uri, worked_session};

#[test]
fn folders_come_and_go_with_their_sessions() {
    let (mut home, _) = worked_session();
    let mut editor = Editor::start(&home, Some("vscode"));
    editor.next("keepsake/occupancy");
    let first = json!({ "uri": file_uri(&home.project), "name": "app" });
    home.project = home.path.join("shop");
    home.transcript("second").work(1);
    let second = json!({ "uri": file_uri(&home.project), "name": "shop" });
    assert_eq!(editor.request("keepsake/sessions", json!({})).as_array().unwrap().len(), 1);

    editor.notify("workspace/didChangeWorkspaceFolders", json!({ "event": { "added": [second], "removed": [] } }));
    editor.until("keepsake/occupancy", |gauge| gauge["session"] == "second" && gauge["primary"] == true);
    assert_eq!(editor.request("keepsake/sessions", json!({})).as_array().unwrap().len(), 2);
    editor.notify("workspace/didChangeWorkspaceFolders", json!({ "event": { "added": [], "removed": [first] } }));
    assert_eq!(editor.next("keepsake/sessionGone")["session"], SESSION);
}

#[test]
fn a_sub_agent_hangs_under_its_session_and_has_a_document() {
    let (home, transcript) = worked_session();
    let path = transcript.path.with_extension("").join("subagents/agent-a1.jsonl");
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, "").unwrap();
    let task =
        json!({ "type": "user", "isSidechain": true, "message": { "role": "user", "content": "Find the form" } });
    home.resume(&path).record(task);
    let mut editor = Editor::start(&home, Some("vscode"));
    assert_eq!(editor.next("keepsake/occupancy")["session"], SESSION);
    assert_eq!(editor.request("keepsake/tree", json!({})).as_array().unwrap().len(), 1);
    let group = editor.request("keepsake/tree", json!({ "parent": SESSION }))[2].take();
    assert_eq!([&group["label"], &group["description"]], ["Sub-agents", "1"]);
    let agent = editor.request("keepsake/tree", json!({ "parent": group["id"] }))[0].take();
    assert_eq!([&agent["kind"], &agent["label"]], ["subagent", "Find the form"]);
    let uri = editor.request("workspace/executeCommand", agent["command"].clone())["uri"].take();
    assert!(editor.text(&uri).contains("│ Find the form"));
}

#[test]
fn pressure_and_compactions_are_told_while_the_document_is_closed() {
    let (home, mut transcript) = worked_session();
    let mut editor = Editor::start(&home, Some("vscode"));
    let uri = editor.next("keepsake/occupancy")["uri"].take();
    editor.notify("workspace/didChangeConfiguration", json!({ "settings": { "warn_at": 5, "high_at": 10 } }));
    assert_eq!(editor.diagnostic(&uri, "pressure")["severity"], 1);
    transcript.compact("We fixed it.");
    assert_eq!(editor.diagnostic(&uri, "compaction")["severity"], 3);
    std::fs::remove_file(&transcript.path).unwrap();
    editor.until("textDocument/publishDiagnostics", |params| params["diagnostics"] == json!([]));
}

#[test]
fn a_folders_first_session_does_not_wait_for_the_periodic_search() {
    let home = Home::new();
    let (engine, mut watcher) =
        (Engine::new(Environment::at(&home.path), &home.data(), &home.data()), Watcher::default());
    assert_eq!(watcher.wait(), Due::Search);
    watcher.follow(&engine, std::slice::from_ref(&home.project), std::iter::empty());
    watcher.wait();
    home.transcript("first").prompt("Start.");
    assert_eq!(watcher.wait(), Due::Search);
}

#[cfg(unix)]
#[test]
fn long_work_tells_its_time_and_can_be_cancelled() {
    let (home, transcript) = worked_session();
    // Planning reads `.git`, so a pipe there holds it up for as long as the test likes.
    let pipe = home.project.join(".git");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let mut editor = Editor::start(&home, Some("neovim"));
    let compacting = editor.begin_command("compact", json!({}));
    let begun = editor.next("$/progress");
    assert_eq!(begun["value"], json!({ "kind": "begin", "title": "Compacting", "cancellable": true }));
    editor.notify("window/workDoneProgress/cancel", json!({ "token": begun["token"] }));
    for _ in 0..2 {
        assert!(editor.next("$/progress")["value"]["message"].as_str().unwrap().ends_with(" s"));
    }
    std::fs::write(&pipe, "").unwrap();
    assert!(editor.response(compacting)["result"].is_null());
    editor.until("keepsake/compaction", |event| event["compaction"]["phase"] == "cancelled");
    editor.until("$/progress", |progress| progress["value"]["kind"] == "end");
    assert_eq!(std::fs::read_dir(transcript.path.parent().unwrap()).unwrap().count(), 1);
}
