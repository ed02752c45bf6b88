//! Ways in which gauges and compactors are known to go wrong.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::home::{Home, Transcript, source};
use crate::lsp_client::{Editor, line_of, worked_session};

fn respond(transcript: &mut Transcript, id: &str, block: Value, [input, output]: [u64; 2]) {
    let usage = json!({"input_tokens": input, "output_tokens": output});
    let message = json!({"id": id, "model": "claude-opus-4-6", "content": [block], "usage": usage});
    transcript.record(json!({"type": "assistant", "message": message}));
}

fn give(transcript: &mut Transcript, blocks: Value) {
    transcript.record(json!({"type": "user", "message": {"role": "user", "content": blocks}}));
}

fn text(words: &str) -> Value {
    json!({"type": "text", "text": words})
}

fn call(id: &str) -> Value {
    json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": id}})
}

fn result(id: &str) -> Value {
    json!([{"type": "tool_result", "tool_use_id": id, "content": format!("{id} is done")}])
}

fn occupancy(home: &Home) -> Value {
    home.json(&["status"])["occupancy"].take()
}

fn records(path: &Path) -> Vec<Value> {
    let lines = fs::read_to_string(path).unwrap();
    let records = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    records.filter(|record| record["uuid"].is_string()).collect()
}

fn blocks(path: &Path, kind: &str) -> Vec<Value> {
    let blocks = records(path).into_iter().filter_map(|record| record["message"]["content"].as_array().cloned());
    blocks.flatten().filter(|block| block["type"] == kind).collect()
}

#[test]
fn the_window_is_the_users_then_the_agents_then_the_tables_and_says_which() {
    let home = Home::new();
    let mut transcript = home.transcript("one");
    respond(transcript.prompt("Go."), "a", text("Yes."), [130_000, 5]);
    let window = || {
        let occupancy = occupancy(&home);
        format!("{} {}", occupancy["window"], occupancy["windowSource"].as_str().unwrap())
    };
    // The model could do a million, but this session was not started so.
    assert_eq!(window(), "200000 table");
    let status = home.run(&["status"]);
    assert!(
        ["130k", "37k left before the agent compacts", "window is 200k"].iter().all(|it| status.contains(it)),
        "{status}"
    );

    let payload = json!({"session_id": "one", "context_window": {"context_window_size": 1_000_000}});
    assert!(home.pipe(&["statusline"], payload.to_string().as_bytes()).status.success());
    assert_eq!(window(), "1000000 agent");
    fs::write(home.project.join("keepsake.toml"), "window = 150000").unwrap();
    assert_eq!(window(), "150000 setting");
    respond(transcript.prompt("More."), "b", text("Yes."), [230_000, 5]);
    assert_eq!(window(), "230000 usage");
}

#[test]
fn a_model_that_was_asked_for_with_a_million_tokens_has_them() {
    let home = Home::new();
    let model = json!({"type": "model", "identity": {"modelId": "claude-opus-4-6[1m]"}});
    home.transcript("one").record(json!({"type": "attachment", "attachment": model})).work(1);
    assert_eq!(occupancy(&home)["window"], 1_000_000);
}

#[test]
fn a_preview_prices_the_lost_cache() {
    let home = Home::new();
    home.transcript("one").work(12);
    let preview = home.json(&["compact"]);
    let [before, after] = ["before", "after"].map(|side| preview[side]["tokens"].as_f64().unwrap());
    let [uncached, dollars, requests] =
        ["uncachedTokens", "dollars", "repaidAfter"].map(|name| preview["cacheCost"][name].as_f64().unwrap());
    // A million of this model's tokens cost $6.25 to write to the cache, and $0.50 to read.
    assert!(uncached > 0.0 && uncached < after && (dollars - uncached * 5.75e-6).abs() < 1e-9);
    assert_eq!(requests, (dollars / ((before - after) * 0.5e-6)).ceil());
}

#[test]
fn a_response_on_several_lines_counts_once_with_its_final_usage() {
    let home = Home::new();
    let mut transcript = home.transcript("one");
    respond(transcript.prompt("Go."), "a", text("First."), [20_000, 3]);
    respond(&mut transcript, "a", text("Second."), [20_000, 9]);
    assert_eq!(occupancy(&home)["tokens"], 20_009);
}

#[test]
fn usage_from_before_a_compaction_counts_neither_after_it_nor_in_a_successor() {
    let home = Home::new();
    let mut transcript = home.transcript("one");
    respond(transcript.work(4).prompt("Go."), "a", text("Yes."), [160_000, 5]);
    let new = home.compact_file(&transcript.path);
    assert!(records(&new).iter().all(|record| record["message"]["usage"]["input_tokens"].as_u64() <= Some(0)));

    transcript.compact("So far.").prompt("Go on.");
    let after = home.json(&["status", "-s", "one"])["occupancy"].take();
    assert!(after["tokens"].as_u64().unwrap() < 20_000 && after["basis"] == "estimated", "{after}");
}

#[test]
fn calls_and_results_are_written_in_pairs_on_one_chain() {
    let home = Home::new();
    let mut transcript = home.transcript("one");
    give(transcript.work(4).prompt("Run them."), result("orphan"));
    // The results of parallel calls hang each on its own call.
    let calls = ["left", "right", "unanswered"].map(|id| {
        respond(&mut transcript, "a", call(id), [40_000, 50]);
        (id, transcript.parent.clone())
    });
    for (id, record) in &calls[..2] {
        transcript.parent.clone_from(record);
        give(&mut transcript, result(id));
    }
    let new = home.compact_file(&transcript.path);

    let ids = |kind, key| Vec::from_iter(blocks(&new, kind).iter().map(|block| block[key].clone()));
    assert_eq!(ids("tool_use", "id"), ids("tool_result", "tool_use_id"));
    assert!(ids("tool_use", "id").ends_with(&["left", "right", "unanswered"].map(Value::from)));
    let written = fs::read_to_string(&new).unwrap();
    assert!(written.contains("left is done") && written.contains("right is done") && !written.contains("orphan"));
    assert!(records(&new).array_windows().all(|[earlier, later]| later["parentUuid"] == earlier["uuid"]));
}

#[test]
fn no_thinking_is_written_not_even_in_the_tail() {
    let home = Home::new();
    let mut transcript = home.transcript("one");
    transcript.work(4).prompt("Think.");
    for (id, thinking, signature) in [("a", "Hmm.", "sealed"), ("b", "Hmm.", ""), ("c", "", "sealed")] {
        let block = json!({"type": "thinking", "thinking": thinking, "signature": signature});
        respond(&mut transcript, id, block, [40_000, 50]);
        respond(&mut transcript, id, call(id), [40_000, 50]);
        give(&mut transcript, result(id));
    }
    assert_eq!(home.json(&["status"])["problems"], json!([]));
    let written = fs::read_to_string(home.compact_file(&transcript.path)).unwrap();
    assert!(written.contains("c is done") && ["thinking", "sealed", "Hmm."].iter().all(|it| !written.contains(it)));
}

#[test]
fn compacting_inside_a_turn_keeps_its_place_and_stubs_stay_calls() {
    let home = Home::new();
    let mut transcript = home.transcript("one");
    transcript.prompt("Add tax.").read("tax.py", &source("tax")).answer("Tax is added.").prompt("Now round it.");
    for name in ["a", "b", "c"] {
        transcript.read(name, &source(name));
    }
    let new = home.json(&["compact", "--apply", "--budget", "14000"])["session"]["path"].take();
    let new = Path::new(new.as_str().unwrap());
    let items = home.json(&["items", "-s", new.to_str().unwrap()]);
    let said = items.as_array().unwrap().iter().filter(|item| item["kind"] == "prompt" || item["kind"] == "answer");
    assert_eq!(Vec::from_iter(said.map(|item| &item["preview"])), ["Add tax.", "Tax is added.", "Now round it."]);
    assert!(blocks(new, "tool_result")[0]["content"].as_str().unwrap().starts_with("[keepsake"));
    assert_eq!(blocks(new, "tool_use")[0]["name"], "Read");
}

#[test]
fn a_history_larger_than_the_window_shrinks_with_no_model_and_then_stops() {
    let home = Home::new();
    let mut transcript = home.transcript("one");
    transcript.work(1).read("huge.log", &"a line of the log 😀\n".repeat(60_000));
    let first = home.json(&["compact", "--apply"]);
    assert!(
        first["before"]["tokens"].as_u64() > Some(200_000) && first["after"]["tokens"].as_u64().unwrap() <= 167_000
    );
    let again = home.json(&["compact", "--apply", "-s", first["session"]["id"].as_str().unwrap()]);
    assert!(
        again["applied"] == false && again["warnings"][0].as_str().unwrap().contains("whatever is removed"),
        "{again}"
    );
}

#[test]
fn what_wedges_a_session_is_pointed_at_and_can_be_discarded() {
    // The header of a PNG of 4096 by 4096 pixels.
    const PICTURE: &str = "iVBORw0KGgoAAAANSUhEUgAAEAAAABAACAYAAAAAAAAA";
    let (home, mut transcript) = worked_session();
    let picture = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PICTURE}});
    give(&mut transcript, json!([text("Look at this."), picture]));
    transcript.read("core.bin", &"\0ELF\n".repeat(20_000));
    let mut editor = Editor::start(&home, Some("vscode"));
    let (uri, _) = editor.open_session();
    let found = editor.next("textDocument/publishDiagnostics")["diagnostics"].take();
    let line = |code: &str| {
        let diagnostic = found.as_array().unwrap().iter().find(|diagnostic| diagnostic["code"] == code);
        diagnostic.unwrap_or_else(|| panic!("no {code} in {found}"))["range"]["start"]["line"].as_u64().unwrap()
            as usize
    };
    for code in ["binary-result", "oversized-image"] {
        editor.act(&uri, line(code), "Discard it and preview compaction");
    }
    let written = fs::read_to_string(home.compact_file(&transcript.path)).unwrap();
    assert!(written.contains("Look at this.") && !written.contains(PICTURE) && !written.contains(r"\u0000"));
}

#[test]
fn compacting_up_to_the_cursor_leaves_what_follows() {
    let (home, mut transcript) = worked_session();
    transcript.prompt("From here on.").read("late.py", &source("late")).work(2);
    let mut editor = Editor::start(&home, Some("vscode"));
    let (uri, document) = editor.open_session();
    let done = editor.act(&uri, line_of(&document, "From here on."), "Compact up to here");
    let written = fs::read_to_string(done["session"]["path"].as_str().unwrap()).unwrap();
    assert!(written.contains("late_step(x): return x + 250") && !written.contains("fn body_of_1"));
}
