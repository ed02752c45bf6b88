//! Input that is odd or huge: it is read up to the limits in docs/limits.md, and refused by name past them.

use std::fs::{self, File};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::home::{Home, fixture};

const SAMPLES: [(&str, &str); 5] = [
    ("claude.jsonl", "claude-code/2.1.358/at-mention/session.jsonl"),
    ("codex.jsonl", "codex/0.177.4/basic/rollouts"),
    ("export.json", "opencode/1.19.5/plain/export.json"),
    ("aider.md", "aider/0.86.2/one-chat/history.md"),
    ("list.jsonl", "json/any/openai-lines/chat.jsonl"),
];

fn copy(home: &Home, (name, source): (&str, &str)) -> PathBuf {
    fs::copy(fixture(source), home.project.join(name)).unwrap();
    home.project.join(name)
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
    let written = fs::read_to_string(home.compact_file(&transcript.path)).unwrap();
    assert!(written.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
    assert!(written.contains("\u{fffd} of an emoji") && written.len() < 100_000);
}

#[test]
fn broken_unicode_in_any_agents_prompt_is_written_as_the_replacement_character() {
    for sample in SAMPLES {
        let home = Home::new();
        let path = copy(&home, sample);
        let items = home.json(&["items", "-s", sample.0]);
        let prompt = items.as_array().unwrap().iter().find(|item| item["kind"] == "prompt").unwrap();
        let start = &prompt["preview"].as_str().unwrap()[..8];
        let broken: &[u8] = if sample.0.ends_with(".md") { b"\xff\xed" } else { b"\xff\\ud83d" };
        let text = fs::read_to_string(&path).unwrap();
        let pieces: Vec<&[u8]> = text.split(start).map(str::as_bytes).collect();
        fs::write(&path, pieces.join(&[start.as_bytes(), broken].concat()[..])).unwrap();
        // A small session is compacted only for a reason.
        home.run(&["note", "Use tabs.", "-s", sample.0]);
        let written = fs::read_to_string(home.compact_file(&path)).unwrap();
        assert!(written.contains(&format!("{start}\u{fffd}\u{fffd}")) && !written.contains("ud83d"), "{}", sample.0);
    }
}

#[test]
fn a_giant_file_is_refused_with_the_limit() {
    for sample in SAMPLES {
        let home = Home::new();
        // The hole takes no disk, and reads as one line of NULs.
        File::options().write(true).open(copy(&home, sample)).unwrap().set_len(2 << 30).unwrap();
        let limit = if sample.0 == "export.json" { "1 GiB" } else { "256 MiB" };
        let error = home.fail(1, &["status", "-s", sample.0]);
        assert!(error.contains(limit), "{error}");
    }
}

#[test]
fn what_lies_before_the_last_boundary_is_not_read_however_large() {
    let home = Home::new();
    let mut transcript = home.transcript("one");
    File::options().write(true).open(&transcript.work(1).path).unwrap().set_len(2 << 30).unwrap();
    transcript.prompt("Torn.").compact("So far.").prompt("Go on.").answer("Yes.");
    let listed = home.json(&["sessions"]);
    assert_eq!((&listed[0]["title"], &listed[0]["occupancy"]["basis"]), (&json!("Go on."), &json!("measured")));
}

#[test]
fn a_list_that_is_nested_too_deeply_is_refused_with_the_limit() {
    let home = Home::new();
    let nested = format!("{}{}", "[".repeat(50_000), "]".repeat(50_000));
    fs::write(home.project.join("list.json"), format!(r#"[{{"role":"user","content":{nested}}}]"#)).unwrap();
    assert!(home.fail(1, &["status", "-s", "list.json"]).contains("127 levels"));
}
