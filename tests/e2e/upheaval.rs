//! Files that change under us, and processes that work at once.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::home::{Home, source};
use crate::lsp_client::Editor;
use crate::watch::Watch;

/// Cuts, replaces and rewrites a session, and has `follow` wait for the occupancy that a fresh read gives.
fn upset(home: &Home, path: &Path, mut follow: impl FnMut(&Value)) {
    let whole = fs::read_to_string(path).unwrap();
    let mut settle = || follow(&home.json(&["status", "-s", path.to_str().unwrap()])["occupancy"]);
    settle();
    fs::File::options().write(true).open(path).unwrap().set_len(whole.len() as u64 / 2).unwrap();
    settle();
    let other = path.with_extension("new");
    fs::write(&other, &whole).and_then(|()| fs::rename(&other, path)).unwrap();
    settle();
    // The same file and length, with other figures.
    fs::write(path, whole.replace(r#""input_tokens":3"#, r#""input_tokens":8"#)).unwrap();
    settle();
    fs::write(path, "").unwrap();
    home.resume(path).prompt("Start again.").answer("Yes.");
    settle();
}

#[test]
fn an_editor_follows_a_file_that_is_cut_replaced_and_deleted() {
    let home = Home::new();
    let path = home.transcript("one").work(4).path.clone();
    let mut editor = Editor::start(&home, Some("neovim"));
    let (uri, _) = editor.open_session();
    home.resume(&path).prompt("Go on.");
    upset(&home, &path, |wanted| drop(editor.until("keepsake/occupancy", |gauge| gauge["occupancy"] == *wanted)));
    let text = editor.text(&uri);
    assert!(text.contains("Start again.") && !text.contains("part0"));

    fs::remove_file(&path).unwrap();
    assert_eq!(editor.next("keepsake/sessionGone")["session"], "one");
    let compacting = editor.begin_command("compact", json!({ "session": "one" }));
    assert!(editor.response(compacting)["error"]["message"].as_str().unwrap().contains("one"));
    home.transcript("one").prompt("Back again.").answer(&"Yes. ".repeat(999));
    let wanted = home.json(&["status"])["occupancy"].take();
    editor.until("keepsake/occupancy", |gauge| gauge["occupancy"] == wanted);
    assert!(editor.text(&uri).contains("Back again."));
}

#[test]
fn watch_follows_a_file_that_is_cut_replaced_and_deleted() {
    let home = Home::new();
    let path = home.transcript("one").work(4).path.clone();
    let watch = Watch::start(&home);
    let follow = |wanted: &Value| while watch.next("occupancy")["occupancy"] != *wanted {};
    upset(&home, &path, follow);
    fs::remove_file(&path).unwrap();
    assert!(watch.next("warning")["message"].as_str().unwrap().contains("one.jsonl"));
    home.transcript("one").work(2);
    follow(&home.json(&["status"])["occupancy"]);
}

#[test]
fn what_the_agent_appends_up_to_an_apply_is_carried_over_with_no_gap() {
    let home = Home::new();
    let mut transcript = home.transcript("one");
    transcript.work(6);
    let (path, is_over) = (transcript.path.clone(), AtomicBool::new(false));
    let steps = |session: &str| -> Vec<usize> {
        let items = home.json(&["items", "-s", session]);
        let step = |item: &Value| item["preview"].as_str()?.strip_prefix("Step ")?.parse().ok();
        items.as_array().unwrap().iter().filter_map(step).collect()
    };
    let apply = |arguments: &[&str]| {
        let before = steps("one").len();
        let outcome = home.json(&[&["compact", "--apply", "-s", "one"], arguments].concat());
        let new = outcome["session"]["id"].as_str().unwrap();
        let carried = steps(new);
        assert!(carried.len() >= before && carried.iter().copied().eq(0..carried.len()), "{carried:?}");
        assert_eq!(home.json(&["status", "-s", new])["problems"], json!([]));
    };
    let plan = home.json(&["compact", "-s", "one"])["planId"].as_str().unwrap().to_owned();
    let written = std::thread::scope(|threads| {
        let agent = threads.spawn(|| {
            let steps = (0..2_000).take_while(|_| !is_over.load(Ordering::Relaxed)).map(|step| {
                transcript.prompt(&format!("Step {step}")).tool("Bash", json!({"command": "true"}), "").answer("Done.");
                std::thread::sleep(Duration::from_millis(20));
            });
            steps.count()
        });
        let applied = threads.spawn(|| {
            apply(&["--plan", &plan]);
            (0..3).for_each(|_| apply(&["--budget", "20000"]));
        });
        let applied = applied.join();
        is_over.store(true, Ordering::Relaxed);
        applied.and(agent.join()).unwrap()
    });
    assert_eq!(steps("one").len(), written);
    assert!(fs::read_to_string(path).unwrap().lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
}

#[test]
fn eight_processes_create_one_store_and_each_compacts_a_session_into_it() {
    let home = Home::new();
    let names: Vec<_> = (0..8).map(|number| format!("s{number}")).collect();
    for name in &names {
        home.transcript(name).prompt(name).read("own.py", &source(name)).answer("Seen.").work(2);
    }
    std::thread::scope(|threads| {
        for name in &names {
            let home = &home;
            threads.spawn(move || {
                let read = home.json(&["items", "-s", name])[1]["id"].as_str().unwrap().to_owned();
                let outcome = home.json(&["compact", "--apply", "-s", name]);
                let new = outcome["session"]["id"].as_str().unwrap();
                home.run(&["pin", "last", "-s", new]);
                assert!(home.run(&["search", &format!("{name}_step"), "-s", new]).contains(&read));
                assert!(home.run(&["recall", &read, "-s", new]).ends_with(&source(name)));
            });
        }
    });
    let store = rusqlite::Connection::open(home.data().join("store.db")).unwrap();
    assert_eq!(store.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
    assert_eq!(fs::read_dir(home.data().join("locks")).unwrap().count(), 0);
}

#[test]
fn of_eight_processes_that_compact_one_session_each_succeeds_or_says_why_not() {
    let home = Home::new();
    home.transcript("one").work(4);
    let start =
        |_| home.command(&["compact", "--apply", "-s", "one"]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
    let outputs = [(); 8].map(start).map(|child| child.unwrap().wait_with_output().unwrap());
    let (done, refused): (Vec<_>, Vec<_>) = outputs.iter().partition(|output| output.status.success());
    assert!(refused.iter().all(|output| output.stderr.starts_with(b"Error: Another process")), "{refused:?}");
    assert!(!done.is_empty());
    assert_eq!(home.json(&["history", "-s", "one"]).as_array().unwrap().len(), done.len());
    assert_eq!(home.json(&["sessions"]).as_array().unwrap().len(), 1 + done.len());
}
