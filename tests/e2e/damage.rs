//! Damaged transcripts, as the commands see them. The adapters' conformance suite tries far more kinds of damage.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::home::{Home, fixture};

const ROLLOUT: &str = "codex/0.177.4/basic/rollouts";

fn prompts(home: &Home, path: &Path) -> usize {
    let items = home.json(&["items", "-s", path.to_str().unwrap()]);
    items.as_array().unwrap().iter().filter(|item| item["kind"] == "prompt").count()
}

fn damage(home: &Home, path: &Path) -> Vec<String> {
    let status = home.json(&["status", "-s", path.to_str().unwrap()]);
    let problems = status["problems"].as_array().unwrap().iter().filter(|problem| problem["kind"] == "damage");
    problems.map(|problem| problem["message"].as_str().unwrap().to_owned()).collect()
}

/// The damage is told in these words, and compacting keeps so many prompts and none of the damage.
#[track_caller]
fn mends(home: &Home, path: &Path, words: &str, count: usize) {
    let found = damage(home, path);
    assert!(found.iter().any(|message| message.contains(words)), "{found:?}");
    let new = home.compact_file(path);
    assert_eq!((prompts(home, path), prompts(home, &new), damage(home, &new)), (count, count, Vec::new()));
}

fn stored_rollout(home: &Home, bytes: &[u8], ending: &str) -> PathBuf {
    let folder = home.path.join(".codex/sessions/2027/01/02");
    let path = folder.join(format!("{}{ending}", fixture(ROLLOUT).file_name().unwrap().display()));
    fs::create_dir_all(folder).and_then(|()| fs::write(&path, bytes)).unwrap();
    path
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

        prop_assert!(prompts(&home, &path) >= 4);
        let new = home.compact_file(&path);
        prop_assert!(prompts(&home, &new) >= 4 && damage(&home, &new).is_empty());
    }
}

#[test]
fn a_torn_last_line_is_damage_only_once_its_writer_is_gone_and_is_left_as_it_is() {
    let home = Home::new();
    let path = home.transcript("one").prompt("Go.").answer("Gone.").path.clone();
    let torn = fs::read_to_string(&path).unwrap() + r#"{"type":"user","message":{"con"#;
    fs::write(&path, &torn).unwrap();
    let date = |time| File::options().write(true).open(&path).unwrap().set_modified(time).unwrap();
    date(SystemTime::now() + Duration::from_secs(60));
    assert!(damage(&home, &path).is_empty());
    date(SystemTime::now() - Duration::from_secs(60));
    mends(&home, &path, "is cut short", 1);
    assert_eq!(fs::read_to_string(&path).unwrap(), torn);
}

#[test]
fn a_dangling_parent_says_how_much_the_agent_would_lose() {
    let home = Home::new();
    let mut transcript = home.transcript("one");
    transcript.prompt("One.").answer("Yes.").prompt("Two.").parent = Some("never-written".to_owned());
    transcript.answer("No.").prompt("Three.");
    mends(&home, &transcript.path, "would lose the 3 messages before it", 3);
}

#[test]
fn a_summary_whose_boundary_is_lost_does_not_bring_the_old_window_back() {
    let home = Home::new();
    let path = home.transcript("one").work(2).compact("So far.").prompt("Go on.").path.clone();
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("compact_boundary", "\0\0\0")).unwrap();
    mends(&home, &path, "is not valid JSON", 1);
}

#[test]
fn a_rollout_whose_first_record_is_lost_is_still_listed_and_read() {
    let (home, mut bytes) = (Home::new(), fs::read(fixture(ROLLOUT)).unwrap());
    let cwd = serde_json::Deserializer::from_slice(&bytes).into_iter::<Value>().next().unwrap().unwrap();
    bytes[..200].fill(0);
    let path = stored_rollout(&home, &bytes, "");
    let listed = home.json(&["sessions", "--all"]);
    assert_eq!((&listed[0]["id"], &listed[0]["cwd"]), (&cwd["payload"]["id"], &cwd["payload"]["cwd"]));
    mends(&home, &path, "first record is lost", prompts(&home, &fixture(ROLLOUT)));
}

#[test]
fn a_compressed_rollout_is_read_as_far_as_it_unpacks() {
    let (home, bytes) = (Home::new(), fs::read(fixture(ROLLOUT)).unwrap());
    let padding = format!("{}\n", json!({"type": "padding"})).repeat(20_000);
    let packed = zstd::encode_all(&[&bytes, padding.as_bytes()].concat()[..], 0).unwrap();
    let path = stored_rollout(&home, &packed[..packed.len() - 4], ".zst");
    mends(&home, &path, "can be unpacked", prompts(&home, &fixture(ROLLOUT)));
}

#[test]
fn nuls_in_a_chat_log_are_told_and_not_carried_on() {
    let home = Home::new();
    let (log, path) = (fixture("aider/0.86.2/one-chat/history.md"), home.project.join(".aider.chat.history.md"));
    fs::write(&path, fs::read_to_string(&log).unwrap() + "\0\0\0\0\n").unwrap();
    mends(&home, &path, "NUL bytes", prompts(&home, &log));
}

#[test]
fn a_list_of_lines_is_read_past_a_damaged_first_one() {
    let home = Home::new();
    let (list, path) = (fixture("json/any/openai-lines/chat.jsonl"), home.project.join("chat.jsonl"));
    fs::write(&path, format!("\0\0 junk\n{}", fs::read_to_string(&list).unwrap())).unwrap();
    mends(&home, &path, "byte 0", prompts(&home, &list));
}

#[test]
fn a_flood_of_garbage_gives_a_list_that_a_person_can_read() {
    let home = Home::new();
    let path = home.transcript("one").prompt("Go.").path.clone();
    fs::write(&path, fs::read_to_string(&path).unwrap() + &"garbage\n".repeat(5_000)).unwrap();
    assert_eq!(damage(&home, &path).len(), 21);
    mends(&home, &path, "More records are damaged", 1);
}
