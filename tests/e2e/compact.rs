//! The promises about compaction, through the command line.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::home::{Home, fake_key, source};

const RULE: &str = "Never edit the files under migrations.";

fn apply(home: &Home, flags: &[&str]) -> PathBuf {
    let outcome = home.json(&[&["compact", "--apply", "--new-session"], flags].concat());
    assert_eq!(outcome["applied"], true, "{}", outcome["warnings"]);
    outcome["session"]["path"].as_str().unwrap().into()
}

fn written(home: &Home, flags: &[&str]) -> String {
    fs::read_to_string(apply(home, flags)).unwrap()
}

fn item(home: &Home, preview: &str) -> Value {
    let items = home.json(&["items"]);
    items
        .as_array()
        .unwrap()
        .iter()
        .find(|item| item["preview"].as_str().unwrap().contains(preview))
        .expect(preview)
        .clone()
}

fn id(home: &Home, preview: &str) -> String {
    item(home, preview)["id"].as_str().unwrap().to_owned()
}

#[test]
fn the_demo_plays_the_main_job_and_leaves_nothing_behind() {
    let home = Home::new();
    let output = home.run(&["demo"]);
    assert!(["invented", "pinned", "Preview: ", "more lines"].iter().all(|words| output.contains(words)), "{output}");
    assert!(!home.data().exists());
}

#[test]
fn pins_and_ids_last_through_three_generations_and_the_rest_recalls() {
    let home = Home::new();
    let mut transcript = home.transcript("one");
    transcript.prompt(RULE).read("kept.py", &source("kept")).read("gone.py", &source("gone")).work(3);
    let (kept, gone, original) = (id(&home, "kept.py"), id(&home, "gone.py"), fs::read(&transcript.path).unwrap());
    home.run(&["pin", &kept]);
    for _ in 0..3 {
        let path = apply(&home, &[]);
        assert_eq!(home.json(&["status"])["lastCompaction"]["phase"], "awaitingResume");
        home.resume(&path).work(3);
    }
    assert_eq!(
        (&item(&home, "kept.py")["id"], &item(&home, "kept.py")["policy"]),
        (&json!(kept), &json!("keep_verbatim"))
    );
    assert!(home.run(&["recall", &gone]).ends_with(&source("gone")));
    let history = home.json(&["history"]);
    assert_eq!(
        (&history[0]["number"], &history[0]["phase"], &history[2]["number"]),
        (&json!(3), &json!("done"), &json!(1))
    );
    assert_eq!(home.json(&["show", "3"])["summary"].as_str().unwrap().matches("<keepsake-digest").count(), 1);
    assert_eq!(fs::read(&transcript.path).unwrap(), original);
}

#[test]
fn a_small_session_says_why_nothing_is_gained_and_writes_nothing() {
    let home = Home::new();
    let transcript = home.transcript("one").prompt("Hello.").answer("Hello.").path.clone();
    let outcome = home.json(&["compact", "--apply"]);
    assert!(outcome["applied"] == false && outcome["warnings"][0].as_str().unwrap().contains("already fits"));
    assert!(!home.data().exists() && fs::read_dir(transcript.parent().unwrap()).unwrap().count() == 1);
}

#[test]
fn a_previewed_plan_carries_new_items_over() {
    let home = Home::new();
    let mut transcript = home.transcript("one");
    transcript.work(4);
    let preview = home.json(&["compact"]);
    transcript.read("late.py", &source("late")).read("later.py", "x").read("latest.py", "y").answer("Done.");
    let outcome = home.json(&["compact", "--apply", "--plan", preview["planId"].as_str().unwrap()]);
    let (previewed, applied) = (preview["decisions"].as_array().unwrap(), outcome["decisions"].as_array().unwrap());
    assert_eq!(applied[..previewed.len()], previewed[..]);
    assert!(
        fs::read_to_string(outcome["session"]["path"].as_str().unwrap())
            .unwrap()
            .contains("late_step(x): return x + 499")
    );
}

#[test]
fn a_plan_is_refused_after_a_rewind_or_a_new_mark() {
    let home = Home::new();
    let mut transcript = home.transcript("one");
    let fork = transcript.work(4).parent.clone();
    transcript.work(1);
    let plan = || home.json(&["compact"])["planId"].as_str().unwrap().to_owned();
    let before_pin = plan();
    home.run(&["pin", "1"]);
    assert!(home.fail(1, &["compact", "--apply", "--plan", &before_pin]).contains("marks or rules have changed"));
    let before_rewind = plan();
    transcript.parent = fork;
    transcript.prompt("Another way.");
    assert!(home.fail(1, &["compact", "--apply", "--plan", &before_rewind]).contains("previewed part"));
}

#[test]
fn a_secret_reaches_nothing_that_we_write_until_it_is_cleared() {
    let (home, key) = (Home::new(), fake_key());
    let original = home
        .transcript("one")
        .prompt(&format!("Use {key}."))
        .read(".env", &format!("TOKEN={key}\n{}", source("env")))
        .work(3)
        .path
        .clone();
    home.run(&["pin", "0"]);
    let secrets = home.json(&["secrets"]);
    assert!(secrets[0]["files"] == json!([original]) && !secrets.to_string().contains(&key));
    home.run(&["compact"]);
    assert!(
        written(&home, &[]).contains("Use [redacted GitHub token].") && !written(&home, &["-s", "one"]).contains(&key)
    );
    assert!(home.stores("env_step") && !home.stores(&key));
    let successor = home.json(&["compact", "-s", "one", "--apply"])["session"]["id"].clone();
    assert_eq!(home.json(&["secrets", "-s", successor.as_str().unwrap()]), secrets);
    home.run(&["secrets", "-s", "one", "--not-a-secret", secrets[0]["fingerprint"].as_str().unwrap()]);
    assert!(written(&home, &["-s", "one"]).contains(&key));
}

#[test]
fn drop_always_on_an_archived_item_purges_it_and_its_traces() {
    let home = Home::new();
    home.transcript("one").work(1).read("payroll.csv", &source("salary_of_staff")).work(3);
    let private = id(&home, "payroll.csv");
    let path = apply(&home, &[]);
    assert!(home.stores("salary_of_staff") && fs::read_to_string(&path).unwrap().contains("salary_of_staff"));
    home.run(&["mark", &private, "--policy", "drop_always"]);
    assert!(home.fail(1, &["recall", &private]).contains("drop_always"));
    home.resume(&path).work(3);
    assert!(!home.stores("salary_of_staff"));
    assert_eq!(written(&home, &[]).lines().find(|line| line.contains("salary_of_staff")), None);
    assert!(!home.stores("salary_of_staff"));
}

#[test]
fn a_note_stays_and_an_essence_stays_once() {
    let home = Home::new();
    home.transcript("one").work(3);
    home.run(&["note", "The customer is waiting."]);
    home.run(&["note", "--essence", "Next, rename the column."]);
    let generations = [(); 3].map(|()| {
        let path = apply(&home, &[]);
        let text = fs::read_to_string(&path).unwrap();
        home.resume(&path).work(3);
        (text.matches("The customer is waiting.").count(), text.matches("Next, rename the column.").count())
    });
    assert_eq!(generations, [(1, 1), (1, 0), (1, 0)]);
}

#[test]
fn a_pin_that_the_agents_own_compaction_lost_comes_back() {
    let home = Home::new();
    let mut transcript = home.transcript("one");
    transcript.work(1).prompt(RULE).answer("Yes.");
    home.run(&["tag", &id(&home, RULE), "--as", "constraint"]);
    transcript.compact("Some work was done.").work(3);
    let theirs = home.json(&["show", "1"]);
    assert!(
        theirs["by"] == "agent" && theirs["summary"] == "Some work was done." && theirs.get("postTokens").is_none()
    );
    assert!(written(&home, &[]).contains(RULE));
}

#[test]
fn a_fork_copies_the_marks_and_then_diverges() {
    let home = Home::new();
    let original = home.transcript("one").work(2).path.clone();
    home.run(&["pin", "1"]);
    fs::copy(&original, original.with_file_name("two.jsonl")).unwrap();
    home.run(&["pin", "4", "-s", "two"]);
    let pinned = |session| {
        home.json(&["items", "-s", session])
            .as_array()
            .unwrap()
            .iter()
            .filter(|item| item["policy"] == "keep_verbatim")
            .count()
    };
    assert_eq!((pinned("one"), pinned("two")), (1, 2));
}

#[test]
fn selections_and_drop_last_touch_only_their_items() {
    let home = Home::new();
    home.transcript("one").work(4).prompt("Try a rewrite.").read("dead_end.py", "nothing here").answer("That failed.");
    let has = |text: &str, part: &str| text.contains(&format!("{part}_step(x): return x + 499"));
    let only = written(&home, &["-s", "one", "--only", "4"]);
    assert_eq!(["part0", "part4", "part8"].map(|part| has(&only, part)), [true, false, true]);
    let up_to = written(&home, &["-s", "one", "--up-to", "5"]);
    assert_eq!(["part0", "part4", "part8"].map(|part| has(&up_to, part)), [false, false, true]);
    assert_eq!(home.json(&["compact", "-s", "one", "--apply", "--threshold", "100000"])["applied"], false);
    home.run(&["drop-last", "1turn", "-s", "one"]);
    let dropped = written(&home, &["-s", "one"]);
    assert!(!dropped.contains("Try a rewrite.") && !dropped.contains("That failed.") && has(&dropped, "part12"));
}

#[test]
fn a_rule_is_named_by_explain_and_a_mistake_stops_a_compaction() {
    let home = Home::new();
    home.transcript("one").read("schema.sql", &source("schema")).work(3);
    fs::write(home.project.join("keepsake.toml"), "\n[rules.\"file:*.sql\"]\npolicy = \"keep_verbatim\"\n").unwrap();
    assert_eq!(home.json(&["explain", "0"])["decidedBy"]["policy"], "rule \"file:*.sql\" (keepsake.toml:2)");
    fs::write(home.project.join("keepsake.toml"), "[rules.default]\npolcy = \"drop_ok\"\n").unwrap();
    assert!(
        home.fail(1, &["compact", "--apply"])
            .contains("keepsake.toml:2: unknown field `polcy`; did you mean `policy`?")
    );
    assert!(home.json(&["status"])["occupancy"]["tokens"].is_u64());
}

#[test]
fn errors_name_their_cause_and_set_the_exit_code() {
    let home = Home::new();
    assert!(home.fail(1, &["status"]).contains("There is no session in"));
    home.transcript("one").prompt("Hello \x1b]0;title\x07 there.");
    assert!(
        home.fail(2, &["pin", "0-x"]).contains("names no item") && home.fail(1, &["pin", "3"]).contains("no item 3")
    );
    assert!(home.fail(1, &["show", "1"]).contains("0 compactions"));
    assert!(!home.run(&["items"]).contains(['\x1b', '\x07']));
}

#[test]
fn a_successor_keeps_the_window_that_its_source_proved() {
    let home = Home::new();
    home.transcript("one").work(50);
    assert_eq!(home.json(&["status"])["occupancy"]["window"], 1_000_000);
    apply(&home, &[]);
    assert_eq!(home.json(&["status"])["occupancy"]["window"], 1_000_000);
}
