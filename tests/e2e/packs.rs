//! Packs, carrying, and how long archives live.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::home::{Home, Transcript, fake_key};

const RULE: &str = "Prices are whole cents, \"always\".";
const SCHEMA: &str = "CREATE TABLE zebra_orders (cents INTEGER);";

/// A session with a pinned prompt and a pinned call, saved as the pack `shop`.
fn packed() -> (Home, Transcript) {
    let home = Home::new();
    let mut transcript = home.transcript("one");
    transcript.prompt("Build the cart.").answer("Yes.").prompt(&format!("{RULE} {}", fake_key()));
    transcript.tool("Bash", json!({"command": "cat schema.sql"}), SCHEMA).answer("Noted.").work(3);
    home.run(&["pin", "2,3"]);
    home.run(&["pack", "save", "shop", "--note", "The cart"]);
    (home, transcript)
}

fn path_of(outcome: &Value) -> &str {
    outcome["session"]["path"].as_str().unwrap()
}

fn items(home: &Home, outcome: &Value) -> Vec<Value> {
    home.json(&["items", "-s", path_of(outcome)]).as_array().unwrap().clone()
}

fn pins(home: &Home, outcome: &Value) -> Vec<String> {
    let pinned = items(home, outcome).into_iter().filter(|item| item["policy"] == "keep_verbatim");
    pinned.map(|item| home.run(&["recall", item["id"].as_str().unwrap(), "-s", path_of(outcome)])).collect()
}

#[test]
fn a_pack_starts_a_chat_of_every_agent_with_its_pins_pinned() {
    let (home, _) = packed();
    for agent in ["claude-code", "codex", "opencode", "aider", "json"] {
        let chat = home.json(&["new", "--agent", agent, "--from", "shop"]);
        let (pins, written) = (pins(&home, &chat), fs::read_to_string(path_of(&chat)).unwrap());
        assert!(pins.len() == 2 && pins[0].contains(RULE) && pins[1].contains(SCHEMA), "{agent}: {pins:?}");
        let has_call = items(&home, &chat).iter().any(|item| item["kind"] == "tool");
        assert_eq!((has_call, pins[1].starts_with("Quoted record")), (agent == "claude-code", agent != "claude-code"));
        assert!(written.contains("Build the cart.") && written.contains("part6.py") && !written.contains(&fake_key()));
        assert!(home.run(&["search", "part6_step", "--kind", "tool", "-s", path_of(&chat)]).contains("removed"));
    }
    assert!(!home.stores(&fake_key()));
    assert!(home.fail(1, &["pack", "save", "shop", "-s", "one"]).contains("--force"));
    assert!(home.fail(2, &["pack", "save", "../x", "-s", "one"]).contains("cannot be a pack's name"));
}

#[test]
fn a_pack_travels_as_a_file_and_a_later_compaction_merges_it() {
    let ((home, _), other) = (packed(), Home::new());
    home.run(&["pack", "export", "shop"]);
    let text = fs::read_to_string(home.project.join("shop.pack.toml")).unwrap();
    assert!(text.contains(RULE) && text.contains("version = 1"), "{text}");
    let file = other.project.join("p.toml");
    fs::write(&file, text.replace("version = 1", "version = 2")).unwrap();
    assert!(other.fail(1, &["pack", "import", "p.toml", "--yes"]).contains("it has version 2"));
    fs::write(&file, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    let unasked = other.try_run(&["pack", "import", "p.toml"]);
    assert!(String::from_utf8_lossy(&unasked.stdout).contains(RULE) && other.json(&["pack", "list"]) == json!([]));
    other.run(&["pack", "import", "p.toml", "--yes"]);
    assert_eq!(other.json(&["pack", "show", "shop"])["items"], home.json(&["pack", "show", "shop"])["items"]);

    other.transcript("two").prompt("Another task.").answer("Fine.");
    let loaded = other.json(&["pack", "load", "shop"]);
    other.resume(Path::new(path_of(&loaded))).work(4);
    let compacted = other.json(&["compact", "--apply", "-s", path_of(&loaded)]);
    let written = fs::read_to_string(path_of(&compacted)).unwrap();
    assert!(written.matches("<keepsake-digest").count() == 1 && written.contains("part6.py"));
    assert_eq!(pins(&other, &compacted).len(), 2);
}

#[test]
fn carry_takes_the_chosen_items_and_leaves_the_source() {
    let (home, transcript) = packed();
    let before = fs::read(&transcript.path).unwrap();
    let carried = |arguments: &[&str]| {
        let chat = home.json(&[&["carry", "-s", "one", "--only", "5-7"], arguments].concat());
        fs::read_to_string(path_of(&chat)).unwrap()
    };
    let (condensed, verbatim) = (carried(&["--new"]), carried(&["--agent", "codex", "--verbatim"]));
    assert!(condensed.contains("I have seen part6") && condensed.contains("part6.py") && !condensed.contains("+ 499"));
    assert!(verbatim.contains("+ 499") && !verbatim.contains("function_call") && !verbatim.contains("Build the cart"));
    assert_eq!(home.json(&["carry", "-s", "one", "--only", "5-7", "--verbatim", "--name", "part"])["items"], 3);
    assert!(home.fail(2, &["carry", "--only", "5"]).contains("--new"));
    assert_eq!(fs::read(&transcript.path).unwrap(), before);
}

#[test]
fn drop_always_reaches_packs_and_the_chats_made_from_them() {
    let (home, _) = packed();
    home.run(&["new", "--agent", "codex", "--from", "shop"]);
    assert!(home.stores("zebra_orders"));
    home.run(&["mark", "3", "--policy", "drop_always", "-s", "one"]);
    assert!(!home.stores("zebra_orders") && !home.run(&["pack", "show", "shop"]).contains("zebra"));
}

#[test]
fn forget_erases_a_session_whose_file_is_gone_and_no_other() {
    let (home, transcript) = packed();
    home.run(&["compact", "--apply"]);
    home.run(&["search", "zebra", "-s", "one"]);
    home.transcript("two").prompt("Mind the walrus.");
    home.run(&["pin", "0", "-s", "two"]);
    fs::remove_file(transcript.path).unwrap();
    assert!(home.stores("ebra_orders") && home.stores("part6_step"));
    assert_eq!(home.json(&["forget", "one"])["packs"], json!(["shop"]));
    for text in ["ebra_orders", "part6", "whole cents", "Build the cart"] {
        assert!(!home.stores(text), "{text}");
    }
    assert!(home.stores("Mind the walrus."));
}

#[test]
fn a_sweep_takes_only_what_nothing_refers_to() {
    let (home, transcript) = packed();
    home.run(&["compact", "--apply"]);
    let fate = |arguments: &[&str]| {
        let archive = home.json(&[&["gc"], arguments].concat())[0].take();
        (archive["delete"] == true, archive["reason"].as_str().unwrap().to_owned())
    };
    let (folder, away) = (transcript.path.parent().unwrap(), home.path.join("away"));
    fs::rename(folder, &away).unwrap();
    assert_eq!(fate(&[]), (false, "a pack refers to it".into()));
    home.run(&["pack", "rm", "shop"]);
    assert_eq!(fate(&[]), (false, "a session refers to it".into()));
    fs::create_dir(folder).unwrap();
    assert_eq!(fate(&[]), (false, "its sessions are gone; 30 days left".into()));
    fs::write(home.data().join("config.toml"), "retention.gone_days = 0").unwrap();
    assert!(fate(&["--dry-run"]).0 && home.stores("part6_step"));
    assert!(fate(&[]).0 && !home.stores("part6_step"));
}

#[test]
fn a_limit_takes_the_oldest_archive_but_not_its_pins() {
    let (home, _) = packed();
    home.run(&["pack", "rm", "shop"]);
    home.run(&["compact", "--apply"]);
    home.transcript("two").work(5);
    home.run(&["compact", "--apply", "-s", "two"]);
    assert!(home.run(&["history", "-s", "two"]).ends_with("Other sessions have 1 archive.\n"));
    fs::write(home.data().join("config.toml"), "retention.max_sessions = 1").unwrap();
    let archives = home.json(&["gc"]);
    assert_eq!((&archives[0]["delete"], &archives[1]["reason"]), (&json!(false), &json!("past max_sessions")));
    assert!(!home.stores("part6_step(x)") && home.stores("part4_step(x)") && home.stores(SCHEMA));
}
