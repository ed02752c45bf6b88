//! Roundabout ways in which the user's words could be lost, or forbidden text could go on.

use std::fs::read_to_string;

use serde_json::{Value, json};

use crate::home::{Home, Transcript, fake_key};

const PRIVATE: &str = "the merger with ContosoCorp closes on Friday";

fn started() -> (Home, Transcript) {
    let home = Home::new();
    let transcript = home.transcript("first");
    (home, transcript)
}

/// It has no known format, so only the name before it gives it away.
fn password() -> String {
    fake_key()[4..22].to_owned()
}

fn on(home: &Home, transcript: &Transcript, arguments: &[&str]) -> Value {
    home.json(&[arguments, &["-s", transcript.path.to_str().unwrap()]].concat())
}

fn compacted(home: &Home, transcript: &Transcript, options: &[&str]) -> (Transcript, String) {
    let outcome = on(home, transcript, &[&["compact", "--apply"], options].concat());
    let next = home.resume(outcome["session"]["path"].as_str().unwrap().as_ref());
    let text = read_to_string(&next.path).unwrap();
    (next, text)
}

fn document(home: &Home, transcript: &Transcript) -> String {
    read_to_string(home.run(&["open", "-s", transcript.path.to_str().unwrap()]).trim()).unwrap()
}

fn id_of(home: &Home, transcript: &Transcript, words: &str) -> String {
    let items = on(home, transcript, &["items"]);
    let item = items.as_array().unwrap().iter().find(|item| item["preview"].as_str().unwrap().contains(words));
    item.unwrap()["id"].as_str().unwrap().to_owned()
}

#[test]
fn a_title_holds_no_start_of_a_secret_that_another_item_gave_away() {
    let (home, mut transcript) = started();
    transcript.prompt(&format!("Please sign in to the staging database for me using {} now", password()));
    transcript.read(".env", &format!("DB_PASSWORD={}", password())).work(4);
    let shown = [on(&home, &transcript, &["status"]).to_string(), document(&home, &transcript)].concat();
    assert!(!(shown + &compacted(&home, &transcript, &[]).1).contains(&password()[..6]));
}

#[test]
fn a_secret_stays_one_when_the_agents_summary_repeats_it() {
    let (home, mut transcript) = started();
    transcript.prompt("Log in.").read(".env", &format!("DB_PASSWORD={}", password()));
    transcript.compact(&format!("We got in with {}", password())).work(4);
    let (next, written) = compacted(&home, &transcript, &[]);
    assert!(written.contains("We got in with [redacted") && !written.contains(&password()));
    assert!(!(document(&home, &transcript) + &document(&home, &next)).contains(&password()));
}

#[test]
fn a_digest_stops_quoting_what_is_forbidden_later() {
    let (home, mut transcript) = started();
    transcript.work(4).prompt(&format!("Private: {PRIVATE}, {}", "and more ".repeat(30))).answer("Noted.");
    let (next, _) = compacted(&home, &transcript, &[]);
    on(&home, &next, &["mark", &id_of(&home, &next, "Private"), "--policy", "drop_always"]);
    let digest = on(&home, &next, &["recall", &id_of(&home, &next, "keepsake-digest")]).to_string();
    assert!(!(digest + &document(&home, &next)).contains("Contoso"));
}

#[test]
fn forbidding_an_archived_item_reaches_its_copy_in_the_window() {
    let (home, mut transcript) = started();
    transcript.prompt("Start.").read("deal.txt", PRIVATE).work(4).prompt(&format!("It says: {PRIVATE}")).work(2);
    let original = id_of(&home, &transcript, "deal.txt");
    let (mut next, _) = compacted(&home, &transcript, &["--budget", "0"]);
    on(&home, &next, &["mark", &original, "--policy", "drop_always"]);
    assert!(!document(&home, &next).contains(PRIVATE));
    assert!(compacted(&home, next.work(4), &[]).1.contains("It says: [redacted dropped text]"));
    assert!(!home.stores(PRIVATE));
}

#[test]
fn an_essence_is_not_spent_by_a_successor_that_was_never_resumed() {
    let (home, mut transcript) = started();
    on(&home, transcript.work(4), &["note", "--essence", "Mind the cache"]);
    compacted(&home, &transcript, &[]);
    let (mut next, mut text) = compacted(&home, transcript.work(1), &[]);
    assert!(text.contains("Mind the cache"));
    for _ in 0..2 {
        (next, text) = compacted(&home, next.work(4), &[]);
        assert!(!text.contains("Mind the cache"));
    }
}

#[test]
fn the_first_task_stays_when_a_command_came_before_it() {
    let (home, mut transcript) = started();
    let task = "word ".repeat(9_000);
    transcript.prompt("<command-name>/model</command-name>\n<command-args>opus</command-args>");
    transcript.prompt(&task).answer("Yes.");
    for _ in 0..4 {
        transcript.prompt(&"more ".repeat(7_000)).answer("Yes.");
    }
    assert!(compacted(&home, transcript.work(4), &[]).1.contains(&task));
}

#[test]
fn work_that_was_finished_after_the_preview_is_not_pending_in_the_next_digest() {
    let (home, mut transcript) = started();
    let todos = |status: &str| json!({"todos": [{"content": "Ship it", "status": status}]});
    transcript.prompt("Start.").tool("TodoWrite", todos("pending"), "Saved.").work(4);
    let plan = on(&home, &transcript, &["compact"])["planId"].take();
    transcript.tool("TodoWrite", todos("completed"), "Saved.");
    let (mut next, _) = compacted(&home, &transcript, &["--plan", plan.as_str().unwrap()]);
    assert!(compacted(&home, next.work(4), &[]).1.contains("- [done] Ship it"));
}

#[test]
fn a_pin_that_could_not_be_kept_is_refused() {
    let (home, mut transcript) = started();
    let thought = json!({"type": "thinking", "thinking": "Deep.", "signature": "s"});
    transcript.prompt("Start.").record(json!({"type": "assistant", "message": {"id": "m", "content": [thought]}}));
    assert!(home.fail(1, &["pin", "1"]).contains("Reasoning cannot be pinned"));
}

#[test]
fn a_secret_stays_one_through_several_of_the_agents_summaries() {
    let (home, mut transcript) = started();
    transcript.prompt("Log in.").read(".env", &format!("DB_PASSWORD={}", password()));
    for _ in 0..3 {
        transcript.compact(&format!("We got in with **{}**.", password())).work(4);
    }
    assert!(!(document(&home, &transcript) + &compacted(&home, &transcript, &[]).1).contains(&password()));
}

fn set_rule(home: &Home, scope: &str, policy: &str) {
    std::fs::write(home.project.join("keepsake.toml"), format!("[rules.{scope:?}]\npolicy = {policy:?}\n")).unwrap();
}

#[test]
fn a_later_rule_purges_the_archive_at_the_next_compaction_or_sweep() {
    for command in [&["compact", "--apply"][..], &["gc"]] {
        let (home, mut transcript) = started();
        transcript.prompt("Start.").read("deal.txt", PRIVATE).read("plain.md", "nothing to hide in this").work(4);
        let (mut next, _) = compacted(&home, &transcript, &["--budget", "0"]);
        on(&home, &next, &["search", "ContosoCorp"]);
        set_rule(&home, "file:deal.txt", "drop_always");
        home.run(&["gc", "--dry-run"]);
        assert!(home.stores(PRIVATE));
        on(&home, next.work(4), command);
        assert!(!home.stores("ontoso") && home.stores("nothing to hide"), "{command:?}");
    }
}

#[test]
fn what_was_forbidden_stays_so_after_forget() {
    let (home, mut transcript) = started();
    transcript.prompt("Start.").read("deal.txt", "A deal.").work(4).prompt(PRIVATE).answer("Noted.");
    let archived = id_of(&home, &transcript, "deal.txt");
    let (mut next, _) = compacted(&home, &transcript, &[]);
    on(&home, &next, &["mark", &id_of(&home, &next, "the merger"), &archived, "--policy", "drop_always"]);
    on(&home, &next, &["note", "Mind the walrus"]);
    home.run(&["forget", "first"]);
    assert!(!home.stores("walrus") && !home.stores("_step") && on(&home, &next, &["history"]) == json!([]));
    for session in [&transcript, next.work(4)] {
        let written = compacted(&home, session, &[]).1;
        assert!(!written.contains("Contoso") && !written.contains("deal.txt") && !home.stores("Contoso"));
    }
}

#[test]
fn a_rules_pin_comes_back_after_the_agents_own_compactions() {
    let (home, mut transcript) = started();
    set_rule(&home, "file:spec.md", "keep_verbatim");
    transcript.prompt("Start.").read("spec.md", "Totals are in euros.");
    transcript.read("spec.md", &format!("Totals are in cents. {}", fake_key()));
    transcript.compact("We began.").work(1).compact("We went on.");
    let payload = json!({"hook_event_name": "SessionStart", "source": "compact", "session_id": "first"});
    let told = String::from_utf8(home.pipe(&["hook", "claude-code"], payload.to_string().as_bytes()).stdout).unwrap();
    let (mut next, written) = compacted(&home, transcript.work(4), &[]);
    for text in [told, written, compacted(&home, next.work(4), &[]).1] {
        assert_eq!(text.matches("Totals are in cents.").count(), 1);
        assert!(!text.contains("euros") && !text.contains(&fake_key()));
    }
}

#[test]
fn a_rule_that_pins_everything_does_not_bring_back_more_than_fits() {
    let (home, mut transcript) = started();
    set_rule(&home, "tool_result", "keep_verbatim");
    transcript.work(20).compact("We began.").work(20).compact("We went on.").work(1);
    let after = on(&home, &transcript, &["compact"])["after"]["tokens"].as_u64().unwrap();
    assert!((40_000..80_000).contains(&after), "{after}");
}

#[test]
fn dropping_a_range_leaves_a_forbidden_item_in_it_forbidden() {
    let (home, mut transcript) = started();
    transcript.prompt("Start.").read("deal.txt", PRIVATE).read("deal.env", PRIVATE).work(4);
    on(&home, &transcript, &["mark", "1", "--policy", "drop_always"]);
    std::fs::write(home.project.join("keepsake.toml"), "[rules.'file:*.env']\npolicy = 'drop_always'").unwrap();
    let dropped = on(&home, &transcript, &["drop", "1-3"]);
    assert_eq!([0, 1, 2].map(|at| dropped[at]["policy"].as_str().unwrap()), ["drop_always", "drop_always", "drop_ok"]);
    let shown = [on(&home, &transcript, &["items"]), on(&home, &transcript, &["status"])].map(|it| it.to_string());
    assert!(!shown.concat().contains("deal."));
}

#[test]
fn a_mistake_in_the_rules_does_not_open_what_they_forbid() {
    let (home, mut transcript) = started();
    transcript.prompt("Start.").read("deal.env", PRIVATE).work(4);
    let id = id_of(&home, &transcript, "deal.env");
    compacted(&home, &transcript, &["--budget", "0"]);
    std::fs::write(home.project.join("keepsake.toml"), "[rules.'file:*.env']\npolicy = 'drop_always'\nx").unwrap();
    assert!(home.fail(1, &["recall", &id]).contains("keepsake.toml"));
}

#[test]
fn recall_masks_a_secret_that_was_given_away_after_it_was_archived() {
    let (home, mut transcript) = started();
    transcript.prompt("Start.").read("notes.txt", &format!("Try {}", password())).work(4);
    let id = id_of(&home, &transcript, "notes.txt");
    let (mut next, _) = compacted(&home, &transcript, &["--budget", "0"]);
    next.read(".env", &format!("DB_PASSWORD={}", password()));
    assert!(on(&home, &next, &["recall", &id])["result"].as_str().unwrap().starts_with("Try [redacted"));
}

#[test]
fn a_secret_leaves_an_attached_document_and_the_task_list() {
    let (home, mut transcript) = started();
    let source = json!({"type": "text", "media_type": "text/plain", "data": format!("DB_PASSWORD={}", password())});
    let content = json!([{"type": "text", "text": "Use this."}, {"type": "document", "source": source}]);
    transcript.work(4).record(json!({"type": "user", "message": {"role": "user", "content": content}}));
    let tasks = home.path.join(".claude/tasks");
    std::fs::create_dir_all(tasks.join("first")).unwrap();
    std::fs::write(tasks.join("first/1.json"), json!({"subject": format!("Try {}", password())}).to_string()).unwrap();
    let (next, text) = compacted(&home, &transcript, &[]);
    let task = read_to_string(tasks.join(next.path.file_stem().unwrap()).join("1.json")).unwrap();
    assert!(text.contains("DB_PASSWORD=[redacted") && task.contains("Try [redacted"), "{task}");
}

#[test]
fn what_is_forbidden_is_forbidden_in_a_fork_too() {
    let (home, mut transcript) = started();
    transcript.prompt("Start.").read("deal.txt", PRIVATE).work(4);
    on(&home, &transcript, &["pin", "0"]);
    let fork = home.transcript("fork");
    std::fs::copy(&transcript.path, &fork.path).unwrap();
    on(&home, &transcript, &["mark", &id_of(&home, &fork, "deal.txt"), "--policy", "drop_always"]);
    compacted(&home, &fork, &["--budget", "0"]);
    assert!(!home.stores(PRIVATE));
}

#[test]
fn a_command_that_only_starts_like_the_agents_keeps_its_words() {
    let (home, mut transcript) = started();
    transcript.work(1).prompt("<command-name>/compact-notes</command-name><command-args>keep the tax</command-args>");
    assert!(compacted(&home, transcript.work(4), &[]).1.contains("keep the tax"));
}
