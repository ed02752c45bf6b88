use keepsake_core::{Kind, ProblemKind};

use super::*;

#[test]
fn machine_text_is_told_from_typed_text() {
    let cases = [
        ("user", "# AGENTS.md instructions for /w", Kind::Preamble),
        ("user", "<environment_context>…", Kind::Preamble),
        ("developer", "<permissions instructions>…", Kind::Preamble),
        ("user", "<skill>\n<name>release</name>", Kind::Instructions),
        ("user", "<subagent_notification>…", Kind::Injected),
        ("developer", "<turn_aborted>…", Kind::Injected),
        ("user", "<div> is misaligned", Kind::Prompt),
    ];
    for (role, text, kind) in cases {
        assert_eq!(read(&[message(role, text)]).items[0].kind, kind, "{text}");
    }
    let mut typed = message("user", "<skill> is a tag that I am asking about");
    typed["payload"]["internal_chat_message_metadata_passthrough"] = json!({"content_item_kinds": ["user.text"]});
    assert_eq!(read(&[typed]).items[0].kind, Kind::Prompt);
}

#[test]
fn occupancy_is_the_last_request_and_a_repeated_count_is_no_new_one() {
    let session = read(&[
        message("user", "Go."),
        message("assistant", "One."),
        count(9_000, 900_000),
        message("user", "On."),
        event("token_count", json!({"info": null})),
        message("assistant", "Cut off."),
        count(9_000, 900_000),
    ]);
    assert_eq!(inputs(&session), [9_000]);
    assert_eq!(session.reports[0].exchange, 0);
    assert_eq!(Codex.compacts_at(&Home::new().environment, &session, 258_400), Some(244_800));
}

#[test]
fn a_fork_that_replays_its_parent_keeps_its_own_identity_and_the_ids_of_prompts() {
    let home = Home::new();
    let turns =
        [message("user", "continue"), message("assistant", "A"), count(5_000, 5_000), message("user", "continue")];
    let parent = [&[meta("parent", json!({}))], &turns[..]].concat();
    home.write("parent", &parent);
    let mut fork = [&[meta("fork", json!({"forked_from_id": "parent"}))], &parent[..]].concat();
    fork.iter_mut().for_each(|record| record["timestamp"] = "2027-01-03T08:00:00.000Z".into());
    home.write("fork", &fork);
    let (parent, fork) = (home.read("parent"), home.read("fork"));
    let ids = |session: &Session| session.items.iter().map(|item| item.id).collect::<Vec<_>>();
    assert_eq!(ids(&fork), ids(&parent));
    assert_ne!(fork.items[0].id, fork.items[2].id);
    assert_eq!((fork.forked_from.as_deref(), inputs(&fork)), (Some("parent"), vec![5_000]));
}

#[test]
fn a_rollback_drops_turns_and_their_counts() {
    let turn = |text, input| [message("user", text), message("assistant", "Done."), count(input, input)];
    let rollback = event("thread_rolled_back", json!({"num_turns": 2}));
    let session = read(&[&turn("1", 100)[..], &turn("2", 200), &turn("3", 300), &[rollback]].concat());
    assert_eq!(outline(&session.items), ["prompt: 1", "answer: Done."]);
    assert_eq!(inputs(&session), [100]);
}

#[test]
fn an_overflow_is_a_problem_until_a_request_succeeds() {
    let error = json!({"message": "Out of room.", "codex_error_info": "context_window_exceeded"});
    let mut records =
        vec![event("task_started", json!({})), message("user", "Go."), event("task_complete", json!({"error": error}))];
    let session = read(&records);
    assert_eq!((session.problems[0].kind, session.compactions.len()), (ProblemKind::Overflow, 0));
    records.extend([message("assistant", "Done."), count(100, 100)]);
    assert_eq!(read(&records).problems, []);
}

#[test]
fn earlier_windows_stay_readable_behind_an_encrypted_summary() {
    let home = Home::new();
    let sealed = item(json!({"type": "compaction", "encrypted_content": "c2VhbGVk"}));
    let (task, boundary) = (message("user", "1234567"), compacted(&[message("user", "1234567"), sealed]));
    let first = [meta("a", json!({})), event("task_started", json!({})), task, message("assistant", "First.")];
    let rest = [count(9_002, 1), boundary.clone(), message("assistant", "Second."), count(50_000, 2), boundary];
    home.write("a", &[&first[..], &rest].concat());
    let mut reader = home.open("a");
    let session = reader.refresh().unwrap().unwrap();
    assert!(session.items[1].text.contains("encrypted") && session.has_earlier && session.mid_turn);
    assert_eq!((inputs(&session), session.calibration.baseline), (vec![], Some(9_000)));
    let oldest = reader.earlier(2).unwrap().unwrap();
    assert_eq!(outline(&oldest.items), ["prompt: 1234567", "answer: First."]);
    assert_eq!(oldest.items[0].id, session.items[0].id);
    assert_eq!(&*reader.earlier(1).unwrap().unwrap().items[2].text, "Second.");
    assert!(reader.earlier(3).unwrap().is_none());
    let before: Vec<_> = reader.compactions().unwrap().iter().map(|compaction| compaction.pre_tokens).collect();
    assert_eq!(before, [Some(9_012), Some(50_010)]);
}

#[test]
fn reading_starts_at_the_last_compaction() {
    let home = Home::new();
    let picture = json!({"type": "input_image", "image_url": format!("data:image/png;base64,{}", "A".repeat(300_000))});
    let boundary = compacted(&[item(json!({"type": "message", "role": "user", "content": [picture]}))]);
    let quoting = message("assistant", "\"compacted\"");
    let path = home.write("a", &[meta("a", json!({})), boundary.clone(), boundary.clone(), boundary, quoting]);
    let mut thread = crate::codex::thread::Thread::open(&crate::codex::Store::of(&home.environment), &path).unwrap();
    let (window, _) = thread.window_at(thread.end(), &path).unwrap();
    assert_eq!(window.compactions.len(), 1, "the compactions that were replayed");
    assert_eq!(window.session().items.iter().map(|item| item.kind).collect::<Vec<_>>(), [Kind::Image, Kind::Answer]);
}

#[test]
fn the_oldest_form_of_compaction_keeps_the_prompts() {
    let old = record("compacted", json!({"message": "So far."}));
    let session = read(&[message("user", "Go."), message("assistant", "Gone."), old]);
    assert_eq!(outline(&session.items), ["prompt: Go.", "summary: So far."]);
}

#[test]
fn damage_is_reported_and_the_rest_is_read() {
    let home = Home::new();
    let path = home.write("a", &[meta("a", json!({})), record("from_the_future", json!(1)), output("orphan", "x")]);
    let shown = r#"{"timestamp":"","type":"event_msg","payload":{"type":"agent_message"}}"#;
    let text =
        format!("{}{{\"type\":\"respo\n{shown}{}\n", fs::read_to_string(&path).unwrap(), message("user", "Glued."));
    fs::write(&path, text).unwrap();
    let session = home.read("a");
    assert_eq!((outline(&session.items), session.problems.len()), (vec!["prompt: Glued.".to_owned()], 1));
}

#[test]
fn a_file_in_another_format_is_refused_with_the_verified_version() {
    let home = Home::new();
    home.write("a", &[json!({"id": "a", "instructions": null})]);
    assert!(home.open("a").refresh().unwrap_err().message.contains("Codex 0.177.4"));
}
