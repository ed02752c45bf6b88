use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use keepsake_core::{Effect, Outcome, ProblemKind, State, Task, TaskStatus, WindowSource};

use super::*;
use crate::opencode::{ids, state};
use crate::platform::Process;

#[test]
fn a_refresh_parses_only_what_changed_in_its_own_session() {
    let mut store = Store::of("subagent");
    let mut reader = store.reader();
    let before = reader.refresh().unwrap().unwrap();
    store.execute("UPDATE session SET time_updated = time_updated + 1 WHERE parent_id IS NOT NULL");
    assert!(reader.refresh().unwrap().is_none());

    store.ask(&[text("More.")]);
    let after = reader.refresh().unwrap().unwrap();
    assert!(Arc::ptr_eq(&before.items[1].text, &after.items[1].text));
    assert_eq!(outline(&after.items[3..]), [(Kind::Prompt, "More.")]);
    assert!(after.mid_turn);

    store.execute(
        "UPDATE part SET data = replace(data, 'More.', 'Less.'), time_updated = time_updated + 1 WHERE data LIKE '%More.%';
         UPDATE event_sequence SET seq = seq + 1",
    );
    assert_eq!(&*reader.refresh().unwrap().unwrap().items[3].text, "Less.");
    let found = Opencode.find(&store.environment, Scope::IdPrefix(&store.location.id)).unwrap();
    assert!(found[0].modified > store.location.modified && found[0].size > store.location.size);
}

#[test]
fn no_other_table_is_needed() {
    let store = Store::of("plain");
    store.execute("DROP TABLE credential; DROP TABLE account; DROP TABLE control_account; DROP TABLE session_share");
    store.execute("DROP TABLE event; DROP TABLE event_sequence; DROP TABLE session_message");
    assert_eq!(store.read().unwrap().items.len(), 13);
}

#[test]
fn a_store_that_we_cannot_understand_is_an_error_with_its_version() {
    for change in [
        "ALTER TABLE part RENAME COLUMN data TO body",
        "DROP TABLE message",
        "UPDATE message SET data = '{\"speaker\": 1}'",
        "UPDATE part SET data = '{\"type\": \"novel\"}'",
        "INSERT INTO session_message SELECT id, session_id, 'user', rowid, time_created, time_updated, data FROM message;
         DELETE FROM message",
    ] {
        let store = Store::of("plain");
        store.execute(&format!("UPDATE session SET version = '2.4.0'; {change}"));
        let error = store.read().expect_err(change).message;
        assert!(error.contains("opencode 2.4.0") && !error.contains("SELECT"), "{error}");
    }
}

#[test]
fn unknown_parts_are_passed_over_and_damaged_ones_reported() {
    let mut store = Store::of("plain");
    store.answer(&[json!({"type": "novel", "text": 1}), text("Still read.")]);
    assert!(store.read().unwrap().problems.is_empty());
    store.answer(&[json!({"type": "text", "text": 1}), text("half HALF")]);
    store.execute(r"UPDATE part SET data = replace(data, 'HALF', '\ud83d')");
    let session = store.read().unwrap();
    assert_eq!(outline(&session.items[13..]), [(Kind::Answer, "Still read."), (Kind::Answer, "half �")]);
    assert_eq!(session.problems.iter().map(|problem| problem.kind).collect::<Vec<_>>(), [ProblemKind::Damage]);
}

#[test]
fn a_refused_request_is_an_overflow_until_a_compaction() {
    let mut store = Store::of("plain");
    let error = json!({"name": "ContextOverflowError", "data": {"message": "too long"}});
    store.add(json!({"role": "assistant", "error": error}), &[text("Never sent.")]);
    let session = store.read().unwrap();
    assert_eq!((session.items.len(), session.problems[0].kind), (13, ProblemKind::Overflow));
    store.compact("Short.");
    assert!(store.read().unwrap().problems.is_empty());
}

#[test]
fn earlier_windows_and_the_baseline_outlast_compactions() {
    let mut store = Store::of("plain");
    let baseline = store.read().unwrap().calibration.baseline;
    assert!((8_950..9_000).contains(&baseline.unwrap()));
    store.compact("First.");
    store.answer(&[text("Between.")]);
    store.compact("Second.");
    let mut reader = store.reader();
    let live = reader.refresh().unwrap().unwrap();
    assert_eq!(outline(&live.items), [(Kind::Summary, "Second.")]);
    assert!(live.reports.is_empty() && live.has_earlier && live.calibration.baseline == baseline);
    assert_eq!(
        outline(&reader.earlier(1).unwrap().unwrap().items),
        [(Kind::Summary, "First."), (Kind::Answer, "Between.")]
    );
    let first = reader.earlier(2).unwrap().unwrap();
    assert_eq!((first.items.len(), first.has_earlier), (13, false));
    assert!(reader.earlier(3).unwrap().is_none());
    let sizes: Vec<_> = reader.compactions().unwrap().iter().map(|compaction| compaction.pre_tokens).collect();
    assert_eq!(sizes, [Some(12_020), Some(13_007)]);
}

#[test]
fn pruning_makes_counts_stale_until_the_next_response() {
    let mut store = Store::of("plain");
    let pruned = store.clock + 1;
    store.execute(&format!(
        "UPDATE part SET data = json_set(data, '$.state.time.compacted', {pruned}) WHERE data ->> 'tool' = 'read'"
    ));
    let session = store.read().unwrap();
    assert!(session.reports.is_empty() && session.items[2].text.contains("cleared"));
    store.answer(&[text("Counted again.")]);
    assert_eq!(store.read().unwrap().reports.iter().map(|report| report.input).collect::<Vec<_>>(), [13_000]);
}

#[test]
fn tools_say_what_they_did() {
    let mut store = Store::of("plain");
    let patch = "*** Begin Patch\n*** Update File: a.py\n@@\n*** Add File: /b.py\n+x\n*** End Patch";
    store.answer(&[
        tool("read", json!({"filePath": "a.py", "offset": 40}), "", json!({})),
        tool("edit", json!({"filePath": "./a.py"}), "", json!({})),
        tool("apply_patch", json!({"patchText": patch}), "", json!({})),
        tool("bash", json!({"command": "pytest"}), "1 failed", json!({"exit": 1})),
        tool("bash", json!({"command": "cat a.py", "workdir": "lib"}), "", json!({"exit": 0})),
        tool("grep", json!({"pattern": "total"}), "", json!({})),
        tool("todowrite", json!({"todos": [{"content": "Test", "status": "in_progress"}]}), "", json!({})),
        tool("task", json!({}), "", json!({"sessionId": "ses_child"})),
        tool("skill", json!({"name": "style"}), "<skill_content>Be brief.</skill_content>", json!({})),
    ]);
    let items = store.read().unwrap().items;
    let path = |name: &str| format!("/tmp/demo/webshop/{name}");
    assert_eq!(items[2].effects, [Effect::Read { path: path("cart.py"), whole: true }]);
    assert_eq!(
        items[13..].iter().flat_map(|item| item.effects.clone()).collect::<Vec<_>>(),
        [
            Effect::Read { path: path("a.py"), whole: false },
            Effect::Edit { path: path("a.py") },
            Effect::Edit { path: path("a.py") },
            Effect::Edit { path: "/b.py".into() },
            Effect::Command { line: "pytest".into(), exit: Some(1) },
            Effect::Read { path: path("lib/a.py"), whole: true },
            Effect::Search { query: "total".into() },
            Effect::Todos(vec![Task { key: None, text: "Test".into(), status: TaskStatus::InProgress }]),
            Effect::Delegate { session: "ses_child".into() },
        ]
    );
    assert_eq!(items[16].outcome(), Some(Outcome::Failed));
    assert_eq!(outline(&items[22..]), [(Kind::Instructions, "<skill_content>Be brief.</skill_content>")]);
}

#[test]
fn the_window_comes_from_settings_then_the_catalogue_then_our_table() {
    let store = Store::of("plain");
    store.execute("UPDATE message SET data = replace(data, '\"m1\"', '\"claude-sonnet-4-5\"')");
    let sizes = || {
        let session = store.read().unwrap();
        let window = session.window.unwrap();
        (window.tokens, window.source, Opencode.compacts_at(&store.environment, &session, window.tokens))
    };
    assert_eq!(sizes(), (200_000, WindowSource::Table, Some(168_000)));
    let models = |limit: Value| json!({"mock": {"models": {"claude-sonnet-4-5": {"limit": limit}}}});
    store.write(".cache/opencode/models.json", &models(json!({"context": 400_000, "input": 272_000})).to_string());
    assert_eq!(sizes(), (400_000, WindowSource::Agent, Some(252_000)));
    let provider = models(json!({"context": 32_000, "input": 0, "output": 4_000}));
    store.write(".config/opencode/opencode.jsonc", &format!("\u{feff}// Mine.\r\n{{\"provider\": {provider},}}"));
    assert_eq!(sizes(), (32_000, WindowSource::Agent, Some(28_000)));
    store.write(".opencode/opencode.json", r#"{"compaction": {"auto": false}}"#);
    assert_eq!(sizes().2, None);
}

#[test]
fn an_open_turn_is_busy_only_in_a_process_that_could_have_opened_it() {
    let location = Location { modified: UNIX_EPOCH + Duration::from_secs(100), ..Store::of("plain").location };
    let state = |arguments: &[&str], cwd: &str, started, mid_turn| {
        let arguments = arguments.iter().map(|&argument| argument.to_owned()).collect();
        state::of_process(
            &[Process { arguments, cwd: Some(cwd.into()), started }],
            &location,
            "/shop".as_ref(),
            mid_turn,
        )
    };
    assert_eq!(state(&["opencode"], "/shop", 50, true), State::Busy);
    assert_eq!(state(&["opencode", "shop"], "/", 50, false), State::Idle);
    assert_eq!(state(&["opencode", "serve"], "/other", 50, true), State::Busy);
    assert_eq!(state(&["opencode"], "/other", 50, true), State::Ended);
    assert_eq!(state(&["opencode"], "/shop", 200, true), State::Ended);
    assert_eq!(state(&["opencode", "--session", &location.id], "/shop", 200, true), State::Idle);
}

#[test]
fn ids_keep_their_order_where_the_clock_wraps() {
    let (before, after) = (Ids::at((1 << 36) - 1).next("msg"), Ids::at(1 << 36).next("msg"));
    assert!(before > after && ids::is_before(&before, &after) && !ids::is_before(&after, &before));
}
