//! Automatic compaction, through the command line.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::home::Home;
use crate::lsp_client::Editor;

/// A session at about 80% of the point where its agent compacts.
fn pressed(config: &str) -> Home {
    let home = Home::new();
    fs::create_dir(home.data()).unwrap();
    fs::write(home.data().join("config.toml"), format!("window = 73000\n{config}")).unwrap();
    home.transcript("one").work(4);
    assert_eq!(home.json(&["auto", "assess"])["pressure"], "recommend");
    home
}

fn look(home: &Home, flags: &[&str]) -> Value {
    home.json(&[&["compact", "--auto", "-s", "one"], flags].concat())
}

#[test]
fn by_default_nothing_is_applied_without_a_yes() {
    let home = pressed("");
    assert_eq!(look(&home, &[])["warnings"], json!(["Not compacting: there is no one to ask."]));
    assert_eq!(look(&home, &["--apply-if-valid"])["applied"], true);
    let last = &home.json(&["history"])[0];
    assert!(last["trigger"].as_str().unwrap().ends_with("%, low risk)") && last["verification"] == "passed", "{last}");
    assert_eq!(look(&home, &["--apply-if-valid"])["applied"], false);
    assert_eq!(home.json(&["auto", "status"])["counters"]["isDisarmed"], true, "the successor has the guards");
}

#[test]
fn processes_that_look_at_once_compact_once_and_a_rollback_turns_it_off() {
    let home = pressed("auto = \"apply\"");
    let lookers: Vec<_> = (0..4)
        .map(|_| home.command(&["compact", "--auto", "-s", "one"]).stdout(Stdio::null()).spawn().unwrap())
        .collect();
    assert!(lookers.into_iter().all(|mut looker| looker.wait().unwrap().success()));
    assert_eq!(home.json(&["history"]).as_array().unwrap().len(), 1);
    let restored = home.json(&["auto", "rollback"]);
    assert!(
        fs::read_to_string(restored["session"]["path"].as_str().unwrap())
            .unwrap()
            .contains("part0_step(x): return x + 499")
    );
    assert_eq!(home.json(&["auto", "status"])["mode"], "off");
}

#[test]
fn it_waits_for_a_rebase_and_follows_the_sessions_own_settings() {
    let home = pressed("auto = \"apply\"");
    fs::create_dir_all(home.project.join(".git/rebase-merge")).unwrap();
    assert!(look(&home, &[])["warnings"][0].as_str().unwrap().contains("rebase"));
    fs::remove_dir(home.project.join(".git/rebase-merge")).unwrap();
    assert_eq!(home.json(&["auto", "threshold", "95"])["next"], "wait: there is room");
    home.run(&["auto", "threshold", "50"]);
    home.run(&["auto", "keep", "2turns"]);
    let written = fs::read_to_string(look(&home, &[])["session"]["path"].as_str().unwrap()).unwrap();
    assert!(written.contains("part8_step(x): return x + 499") && !written.contains("part4_step(x): return x + 499"));
}

#[test]
fn a_project_sets_thresholds_in_order_and_never_the_mode() {
    let home = pressed("");
    let mistake = |text: &str| {
        fs::write(home.project.join("keepsake.toml"), text).unwrap();
        home.fail(1, &["compact"])
    };
    assert!(mistake("auto = \"apply\"").contains("may not set `auto`"));
    assert!(
        mistake("[trigger]\nwithout_terminal = \"apply_if_valid\"").contains("may not set `trigger.without_terminal`")
    );
    assert!(mistake("[trigger]\nevaluate_at = 80").contains("must rise"));
}

#[test]
fn an_editor_asks_when_the_agent_is_idle_and_a_yes_compacts() {
    let home = pressed("");
    let registration = json!({"pid": std::process::id(), "sessionId": "one", "status": "idle"});
    fs::create_dir(home.path.join(".claude/sessions")).unwrap();
    fs::write(home.path.join(".claude/sessions/1.json"), registration.to_string()).unwrap();
    let mut editor = Editor::start(&home, Some("neovim"));
    // The offer to set the agent up comes too, and is dismissed.
    let choose = |editor: &mut Editor, answer: usize| {
        let is_ours = |question: &Value| question["options"].as_array().unwrap().len() == 5;
        while !is_ours(&editor.answer("confirm", |asked| if is_ours(asked) { json!([answer]) } else { Value::Null })) {}
    };
    choose(&mut editor, 1);
    editor.answer("text", |_| json!("Rename the column next."));
    assert_eq!(look(&home, &["--apply-if-valid"])["warnings"], json!(["Not compacting: the user has been asked."]));
    choose(&mut editor, 0);
    let event = editor.until("keepsake/compaction", |event| event["compaction"]["phase"] == "awaitingResume");
    let written = fs::read_to_string(event["compaction"]["session"]["path"].as_str().unwrap()).unwrap();
    assert!(written.contains("Rename the column next."));
}
