//! What crashes, full disks and other tools leave behind.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::home::{Home, source};

fn compacted(home: &Home) -> String {
    let outcome = home.json(&["compact", "--apply", "--new-session"]);
    outcome["session"]["id"].as_str().unwrap_or_else(|| panic!("{}", outcome["warnings"])).to_owned()
}

fn prompts(home: &Home, session: &str) -> usize {
    home.json(&["items", "-s", session]).as_array().unwrap().iter().filter(|item| item["kind"] == "prompt").count()
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(3), failure_persistence: None, max_shrink_iters: 0, ..Config::default() })]

    #[test]
    fn damage_to_one_line_costs_that_line_and_compacting_gives_a_clean_session(
        line in 0..19_usize,
        place in 0.0..1.0_f64,
        removed in 0..600_usize,
        inserted in prop::collection::vec(any::<u8>(), 0..12),
    ) {
        let home = Home::new();
        let path = home.transcript("one").work(5).path.clone();
        let mut lines: Vec<Vec<u8>> = fs::read(&path).unwrap().split_inclusive(|byte| *byte == b'\n').map(Vec::from).collect();
        let (start, length) = ((place * lines[line].len() as f64) as usize, lines[line].len());
        lines[line].splice(start..(start + removed).min(length), inserted);
        fs::write(&path, lines.concat()).unwrap();

        prop_assert!(prompts(&home, "one") >= 4);
        let new = compacted(&home);
        prop_assert!(prompts(&home, &new) >= 4);
        prop_assert_eq!(&home.json(&["status", "-s", &new])["problems"], &json!([]));
    }
}

#[test]
fn odd_but_possible_records_are_read_and_written_as_valid_text() {
    let home = Home::new();
    let mut transcript = home.transcript("one");
    transcript
        .prompt("HALF of an emoji")
        .tool("Nest", json!({"value": "DEEP"}), &" ".repeat(1 << 20))
        .read("huge.log", &"x".repeat(20 << 20));
    transcript.work(1).prompt("The last HALF");
    let nested = format!("{}1{}", "[".repeat(50_000), "]".repeat(50_000));
    let text = fs::read_to_string(&transcript.path).unwrap().replace("HALF", r"\ud83d").replace(r#""DEEP""#, &nested);
    fs::write(&transcript.path, text).unwrap();
    let written = fs::read_to_string(transcript.path.with_file_name(format!("{}.jsonl", compacted(&home)))).unwrap();
    assert!(written.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
    assert!(written.contains("\u{fffd} of an emoji") && written.len() < 100_000);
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
