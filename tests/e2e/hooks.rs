//! What agents' hooks are told, and what the editor says after an agent's own compaction.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::home::Home;
use crate::lsp_client::{Editor, SESSION, TASK, worked_session};

/// What the hook prints. It must succeed whatever it is given.
fn hook(home: &Home, agent: &str, payload: &str) -> String {
    let mut child = home.command(&["hook", agent]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    _ = child.stdin.take().unwrap().write_all(payload.as_bytes());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_hook_is_silent_about_what_it_cannot_use() {
    let home = Home::new();
    let lost = json!({"hook_event_name": "SessionStart", "source": "compact", "session_id": "gone"}).to_string();
    for (agent, payload) in [("claude-code", "{"), ("claude-code", "[]"), ("claude-code", &lost), ("nobody", "{}")] {
        assert_eq!(hook(&home, agent, payload), "");
    }
}

#[test]
fn half_of_an_emoji_does_not_silence_a_hook() {
    let (home, _) = worked_session();
    let verb =
        json!({"hook_event_name": "UserPromptSubmit", "session_id": SESSION, "prompt": "/keepsake note Tabs HALF"});
    assert!(hook(&home, "claude-code", &verb.to_string().replace("HALF", r"\ud83d")).contains("Pinned note: Tabs"));
}

#[test]
fn the_plugin_is_told_to_give_way_when_it_holds_what_the_transcript_does_not() {
    let (home, _transcript) = worked_session();
    let ask = json!({"hook_event_name": "ModuleCompact", "session_id": SESSION, "trigger": "auto", "handles": ["x"]});
    let reply: Value = serde_json::from_str(&hook(&home, "claude-code", &ask.to_string())).unwrap();
    assert!(reply["giveWay"].as_str().unwrap().contains("rewind"));
}

#[test]
fn what_the_agent_lost_is_named_and_put_back() {
    let (home, mut transcript) = worked_session();
    transcript.compact("We fixed it.");
    let mut editor = Editor::start(&home, Some("neovim"));
    let (uri, _) = editor.open_session();
    assert!(editor.diagnostic(&uri, "lost")["message"].as_str().unwrap().contains(&TASK[..20]));
    let outcome = editor.act(&uri, 0, "Put them back");
    let written = std::fs::read_to_string(outcome["session"]["path"].as_str().unwrap()).unwrap();
    assert!(written.lines().any(|line| line.contains(r#""role":"user""#) && line.contains(&TASK[..20])));
}
