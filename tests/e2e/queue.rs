//! Compactions that wait for a busy Claude Code, whose part this test's own process plays.

use std::fs;

use serde_json::{Value, json};

use crate::home::{Home, Transcript};
use crate::lsp_client::{Editor, SESSION, worked_session};

fn plugin(home: &Home, mut payload: Value) -> Value {
    payload["session_id"] = SESSION.into();
    serde_json::from_slice(&home.pipe(&["hook", "claude-code"], payload.to_string().as_bytes()).stdout).unwrap()
}

/// A session in the middle of a turn, and its plugin's bell.
fn busy_session() -> (Home, std::path::PathBuf) {
    let (home, _) = worked_session();
    let (folder, pid) = (home.path.join(".claude/sessions"), std::process::id());
    fs::create_dir(&folder).unwrap();
    let registration = json!({"pid": pid, "sessionId": SESSION, "status": "busy"});
    fs::write(folder.join(format!("{pid}.json")), registration.to_string()).unwrap();
    let bell = plugin(&home, json!({"hook_event_name": "ModuleListen"}))["bell"].as_str().unwrap().into();
    (home, bell)
}

fn answer_bell(home: &Home) -> Value {
    plugin(home, json!({"hook_event_name": "ModuleCompact", "trigger": "bell", "handles": []}))
}

#[test]
fn a_queued_compaction_is_cancelled_from_an_editor() {
    let (home, bell) = busy_session();
    let mut editor = Editor::start(&home, Some("neovim"));
    let (uri, _) = editor.open_session();
    assert_eq!(editor.act(&uri, 0, "Compact now")["phase"], "queued");
    editor.until("keepsake/compaction", |event| event["compaction"]["phase"] == "queued");
    assert!(bell.exists());
    editor.act(&uri, 0, "Cancel the queued compaction");
    editor.until("keepsake/compaction", |event| event["compaction"]["phase"] == "cancelled");
    assert!(!bell.exists() && answer_bell(&home)["skip"].is_string());
}

#[test]
fn a_queued_compaction_expires_after_an_hour_and_blocks_no_other() {
    let (home, _) = busy_session();
    assert_eq!(home.json(&["compact", "--apply"])["phase"], "queued");
    let store = rusqlite::Connection::open(home.data().join("store.db")).unwrap();
    let after_minutes = |minutes: i64| {
        store.execute("UPDATE waiting SET expires = expires - ? * 60000", [minutes]).unwrap();
        home.json(&["history"])[0].take()
    };
    assert_eq!(after_minutes(55)["phase"], "queued");
    assert!(after_minutes(6)["error"].as_str().unwrap().contains("expired"));
    assert!(answer_bell(&home)["skip"].is_string());
    assert_eq!(home.json(&["compact", "--apply", "--budget", "3000"])["phase"], "queued");
    home.run(&["compact", "--cancel"]);
}

#[test]
fn a_setting_leaves_sub_agents_to_the_agent() {
    let (home, Transcript { path, .. }) = worked_session();
    let path = path.with_extension("").join("subagents/agent-helper.jsonl");
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, "").unwrap();
    home.resume(&path).work(5);
    let text = fs::read_to_string(&path).unwrap();
    let handles: Vec<_> =
        text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["uuid"].take()).collect();
    let ask = json!({"hook_event_name": "ModuleCompact", "trigger": "auto", "agent_id": "helper", "handles": handles});
    fs::create_dir(home.data()).unwrap();
    fs::write(home.data().join("config.toml"), "sub_agents = false").unwrap();
    assert!(plugin(&home, ask.clone())["giveWay"].as_str().unwrap().contains("`sub_agents` is off"));
    fs::remove_file(home.data().join("config.toml")).unwrap();
    assert!(plugin(&home, ask)["messages"].is_array());
}

#[test]
fn erasing_one_session_leaves_anothers_queued_compaction() {
    let (home, _) = busy_session();
    assert_eq!(home.json(&["compact", "--apply"])["phase"], "queued");
    let busy = home.json(&["status"])["id"].take();
    home.transcript("other").work(1);
    home.run(&["mark", "0", "--policy", "drop_always", "-s", "other"]);
    home.run(&["forget", "other", "--yes"]);
    assert_eq!(home.json(&["history", "-s", busy.as_str().unwrap()])[0]["phase"], "queued");
}
