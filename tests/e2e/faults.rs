//! What crashes, full disks and other tools leave behind.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;

use crate::home::{Home, source};

fn compacted(home: &Home) -> String {
    let outcome = home.json(&["compact", "--apply", "--new-session"]);
    outcome["session"]["id"].as_str().unwrap_or_else(|| panic!("{}", outcome["warnings"])).to_owned()
}

fn prompts(home: &Home, session: &str) -> usize {
    home.json(&["items", "-s", session]).as_array().unwrap().iter().filter(|item| item["kind"] == "prompt").count()
}

#[test]
fn a_kill_at_any_moment_leaves_no_partial_session_and_no_stub_without_its_archive() {
    for delay in (0..12).map(|step| Duration::from_millis(step * step)) {
        let home = Home::new();
        let original = home.transcript("one").work(6).path.clone();
        let read = home.json(&["items"])[1]["id"].as_str().unwrap().to_owned();
        let mut child = home.command(&["compact", "--apply", "--new-session"]).stdout(Stdio::null()).spawn().unwrap();
        std::thread::sleep(delay);
        child.kill().and_then(|()| child.wait()).unwrap();
        let sessions = home.json(&["sessions"]);
        for session in sessions.as_array().unwrap().iter().map(|session| session["id"].as_str().unwrap()) {
            assert_eq!(prompts(&home, session), 6);
            assert!(home.run(&["recall", &read, "-s", session]).ends_with(&source("part0")));
        }
        let history = home.json(&["history", "-s", original.to_str().unwrap()]);
        assert_eq!(history[0]["phase"] == "awaitingResume", sessions.as_array().unwrap().len() == 2, "{history}");
        assert_ne!(history[0]["phase"], "running");
    }
}

#[test]
fn eight_processes_share_a_new_store() {
    let home = Home::new();
    home.transcript("one").work(3);
    let pins: Vec<_> =
        (0..8).map(|index| home.command(&["pin", &index.to_string()]).stdout(Stdio::null()).spawn().unwrap()).collect();
    assert!(pins.into_iter().all(|mut pin| pin.wait().unwrap().success()));
    let items = home.json(&["items"]);
    assert_eq!(items.as_array().unwrap().iter().filter(|item| item["policy"] == "keep_verbatim").count(), 8);
}

#[test]
fn without_an_archive_there_is_no_compaction_and_still_a_gauge() {
    let home = Home::new();
    home.transcript("one").work(4);
    fs::write(home.data(), "a file where the folder should be").unwrap();
    home.fail(1, &["compact", "--apply"]);
    assert_eq!(home.json(&["sessions"]).as_array().unwrap().len(), 1);
    assert!(home.json(&["status"])["occupancy"]["tokens"].is_u64());
}

#[cfg(unix)]
#[test]
fn what_we_write_is_private() {
    use std::os::unix::fs::PermissionsExt;

    let home = Home::new();
    let original = home.transcript("one").work(4).path.clone();
    for path in [original.with_file_name(format!("{}.jsonl", compacted(&home))), home.data().join("store.db")] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_rule_that_forbids_a_file_later_clears_it_from_the_next_digest() {
    let home = Home::new();
    let original = home.transcript("one").work(1).read("payroll.csv", &source("salary_of_staff")).work(3).path.clone();
    let written = |session: String| original.with_file_name(format!("{session}.jsonl"));
    home.resume(&written(compacted(&home))).work(3);
    fs::write(home.project.join("keepsake.toml"), "[rules.\"file:*.csv\"]\npolicy = \"drop_always\"\n").unwrap();
    assert!(!fs::read_to_string(written(compacted(&home))).unwrap().contains("salary_of_staff"));
}

#[test]
fn a_later_rule_holds_for_recall_and_for_packs() {
    let home = Home::new();
    home.transcript("one").work(1).read("payroll.csv", &source("salary_of_staff")).work(3);
    let private = home.json(&["items"])[3]["id"].as_str().unwrap().to_owned();
    home.run(&["carry", "--only", "3", "--verbatim", "--name", "pay"]);
    compacted(&home);
    assert!(home.run(&["pack", "show", "pay", "--json"]).contains("salary_of_staff"));
    fs::write(home.project.join("keepsake.toml"), "[rules.\"file:*.csv\"]\npolicy = \"drop_always\"\n").unwrap();
    assert!(home.fail(1, &["recall", &private]).contains("drop_always"));
    assert!(!home.run(&["pack", "show", "pay", "--json"]).contains("salary_of_staff"));
}

#[test]
fn a_prompt_about_keepsake_is_not_taken_for_a_verb() {
    let home = Home::new();
    home.transcript("one").work(1);
    let reply = |prompt: &str| {
        let payload = json!({"hook_event_name": "UserPromptSubmit", "session_id": "one", "prompt": prompt});
        fs::write(home.path.join("payload"), payload.to_string()).unwrap();
        home.command(&["hook", "codex"])
            .stdin(fs::File::open(home.path.join("payload")).unwrap())
            .output()
            .unwrap()
            .stdout
    };
    assert!(reply("keepsake: why does it fail?").is_empty() && !reply("keepsake: history").is_empty());
}

#[test]
fn setup_keeps_a_handler_that_the_user_put_beside_ours() {
    let home = Home::new();
    home.run(&["setup", "codex", "--yes"]);
    let path = home.path.join(".codex/config.toml");
    let shared = fs::read_to_string(&path).unwrap().replacen(
        "hooks = [",
        "hooks = [{ type = \"command\", command = \"mine\" }, ",
        1,
    );
    assert!(shared.contains("mine"), "{shared}");
    fs::write(&path, shared).unwrap();
    home.run(&["setup", "codex", "--remove", "--yes"]);
    let left = fs::read_to_string(&path).unwrap();
    assert!(left.contains("mine") && !left.contains(" hook codex"), "{left}");
}
