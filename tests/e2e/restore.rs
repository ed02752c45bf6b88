//! Restoring items, and undoing compactions.

use std::path::Path;

use serde_json::{Value, json};

use crate::home::{Home, source};
use crate::lsp_client::{Editor, SESSION, worked_session};

fn path_of(outcome: &Value) -> &str {
    outcome["session"]["path"].as_str().unwrap()
}

/// The ids in a session, but for its digest.
fn ids(home: &Home, session: &str) -> Vec<String> {
    let items = home.json(&["items", "-s", session]);
    let items = items.as_array().unwrap().iter().filter(|item| item["kind"] != "summary");
    items.map(|item| item["id"].as_str().unwrap().to_owned()).collect()
}

fn holds(outcome: &Value, name: &str) -> bool {
    std::fs::read_to_string(path_of(outcome)).unwrap().contains(&serde_json::to_string(&source(name)).unwrap())
}

#[test]
fn an_item_and_a_range_go_back_to_their_places() {
    let home = Home::new();
    home.transcript("one").work(6);
    let before = ids(&home, "one");
    let compacted = home.json(&["compact", "--apply"]);
    assert!(!holds(&compacted, "part4"));

    let restored = home.json(&["restore", &before[4], "-s", path_of(&compacted)]);
    assert!(holds(&restored, "part4") && !holds(&restored, "part8"));
    let range = format!("{}-{}", before[7], before[10]);
    let restored = home.json(&["restore", &range, "-s", path_of(&restored)]);
    assert!(["part4", "part8", "part12"].iter().all(|name| holds(&restored, name)) && !holds(&restored, "part0"));
    let after = ids(&home, path_of(&restored));
    assert_eq!(before.iter().filter(|id| after.contains(id)).cloned().collect::<Vec<_>>(), after);
    assert!(home.fail(1, &["restore", &before[4], "-s", path_of(&restored)]).contains("in the context already"));
    assert!(home.fail(1, &["restore", "taaaaaaaa"]).contains("no item taaaaaaaa"));
}

#[test]
fn undo_steps_back_through_compactions_and_keeps_the_work_since() {
    let home = Home::new();
    home.transcript("one").work(5);
    let mut expected = ids(&home, "one");
    assert!(home.fail(1, &["undo"]).contains("nothing to undo"));
    let first = home.json(&["compact", "--apply"]);
    let kept = ids(&home, path_of(&first)).len();
    home.resume(Path::new(path_of(&first))).prompt("More.").read("late.py", &source("late")).answer("Ok.").work(2);
    expected.extend(ids(&home, path_of(&first)).split_off(kept));
    let second = home.json(&["compact", "--apply", "-s", path_of(&first)]);
    home.resume(Path::new(path_of(&second))).prompt("The newest.");
    expected.extend(ids(&home, path_of(&second)).pop());
    assert!(!holds(&second, "late"));

    let undone = home.json(&["undo", "-s", path_of(&second)]);
    assert!(holds(&undone, "late") && !holds(&undone, "part12"));
    let undone = home.json(&["undo", "-s", path_of(&undone)]);
    assert!(holds(&undone, "part12"));
    assert_eq!(ids(&home, path_of(&undone)), expected);
    assert_eq!(ids(&home, path_of(&home.json(&["undo", "1", "-s", path_of(&second)]))), expected);
}

#[test]
fn an_undo_that_does_not_fit_says_by_how_much_and_offers_the_newest_part() {
    let home = Home::new();
    home.transcript("one").work(18);
    let compacted = home.json(&["compact", "--apply"]);
    let mut transcript = home.resume(Path::new(path_of(&compacted)));
    for file in 0..18 {
        transcript.read(&format!("late{file}.py"), &source("late"));
    }
    let refusal = home.fail(1, &["undo", "-s", path_of(&compacted)]);
    assert!(refusal.contains("overfill the context by ~") && refusal.contains("--partial"), "{refusal}");
    let partial = home.json(&["undo", "--partial", "-s", path_of(&compacted)]);
    assert!(holds(&partial, "part60") && !holds(&partial, "part4"));
    let limit = home.json(&["status", "-s", path_of(&compacted)])["occupancy"]["compactsAt"].as_u64();
    assert!(partial["after"]["tokens"].as_u64().unwrap() < limit.unwrap());
}

#[test]
fn the_agents_own_compaction_is_undone_without_what_is_forbidden() {
    let home = Home::new();
    let mut transcript = home.transcript("one");
    transcript.work(2);
    home.run(&["mark", "4", "--policy", "drop_always"]);
    transcript.compact("We looked at two parts.").prompt("Go on.");
    let undone = home.json(&["undo"]);
    assert!(holds(&undone, "part0") && !holds(&undone, "part4"));
}

#[test]
fn an_editor_searches_restores_and_saves_a_pack() {
    let (home, _) = worked_session();
    let compacted = home.json(&["compact", "--apply"]);
    std::fs::remove_file(home.transcript(SESSION).path).unwrap();
    let mut editor = Editor::start(&home, Some("vscode"));
    editor.next("keepsake/occupancy");
    let symbols = editor.request("workspace/symbol", json!({ "query": "body_of_1()" }));
    assert!(editor.text(&symbols[0]["location"]["uri"]).contains("fn body_of_1"));

    editor.begin_command("search", json!({ "text": "body_of_1()" }));
    editor.answer("pick", |_| json!([0]));
    assert_eq!(editor.answer("document", |_| json!(true))["uri"], symbols[0]["location"]["uri"]);

    let saving = editor.begin_command("packSave", json!({ "text": "form" }));
    assert_eq!(editor.response(saving)["result"]["name"], "form");
    let starting = editor.begin_command("new", json!({}));
    editor.pick("form");
    editor.pick("A new Codex");
    assert_eq!(editor.response(starting)["result"]["agent"], "codex");

    let restoring = editor.begin_command("restore", json!({ "session": compacted["session"]["id"] }));
    editor.answer("text", |_| json!("body_of_1()"));
    editor.answer("pick", |_| json!([0]));
    let restored = std::fs::read_to_string(path_of(&editor.response(restoring)["result"])).unwrap();
    assert_eq!(restored.matches("fn body_of_1").count(), 600);
}
