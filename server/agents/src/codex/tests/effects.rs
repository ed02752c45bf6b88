use keepsake_core::{Effect, Outcome};

use super::*;

fn summary(item: &Item) -> String {
    let effects = item.effects.iter().map(|effect| match effect {
        Effect::Read { path, .. } => format!("read {path}"),
        Effect::Edit { path } => format!("edit {path}"),
        Effect::Command { line, exit } => format!("{line} = {exit:?}"),
        Effect::Search { query } => format!("search {query}"),
        Effect::Todos(tasks) => format!("{} {:?}", tasks[0].text, tasks[0].status),
        Effect::Delegate { session } => format!("delegate {session}"),
        other => format!("{other:?}"),
    });
    let failed = (item.outcome() == Some(Outcome::Failed)).then(|| "failed".to_owned());
    effects.chain(failed).collect::<Vec<_>>().join(", ").replace('\\', "/")
}

fn exited(code: i32) -> String {
    format!("Chunk ID: 1\nProcess exited with code {code}\nOutput:\nProcess exited with code 9")
}

#[test]
fn calls_say_what_they_did() {
    let patch = "*** Begin Patch\n*** Update File: a.rs\n*** Move to: b.rs\n+*** Add File: no\n*** End Patch";
    let script = format!(
        "// Don't stop.\nconst patch = {};\nawait tools.apply_patch(patch);\n\
         text(await tools.exec_command({{workdir: 'src', \"cmd\": `make 'a b'`}}));",
        json!(patch)
    );
    let cases = [
        ("exec_command", json!({"cmd": "cat a.rs", "workdir": "/w/lib"}), exited(0), "read /w/lib/a.rs"),
        ("exec_command", json!({"cmd": "cat gone.rs"}), exited(1), "failed"),
        ("exec_command", json!({"cmd": "rg cart"}), exited(1), "search cart"),
        ("shell_command", json!({"command": "make"}), "Exit code: 2\nOutput:\n".into(), "make = Some(2), failed"),
        (
            "shell",
            json!({"command": ["zsh", "-lc", "ls"]}),
            r#"{"output":"","metadata":{"exit_code":0}}"#.into(),
            "ls = Some(0)",
        ),
        ("apply_patch", json!(patch), "Success.".into(), "edit /w/shop/a.rs, edit /w/shop/b.rs"),
        ("apply_patch", json!(patch), "apply_patch verification failed: no".into(), "failed"),
        (
            "exec",
            json!(script),
            r#"{"exit_code":2}"#.into(),
            "edit /w/shop/a.rs, edit /w/shop/b.rs, make 'a b' = Some(2), failed",
        ),
        (
            "exec",
            json!("tools.update_plan({plan: [{step: 'Test', status: 'completed'}]})"),
            "{}".into(),
            "Test Completed",
        ),
        ("update_plan", json!({"plan": [{"step": "Test", "status": "in_progress"}]}), "".into(), "Test InProgress"),
        ("spawn_agent", json!({}), r#"{"agent_id":"child"}"#.into(), "delegate child"),
    ];
    for (name, arguments, result, expected) in cases {
        assert_eq!(summary(&read(&[call("c", name, arguments), output("c", result)]).items[0]), expected);
    }
}

#[test]
fn a_long_command_ends_in_the_call_that_polls_it() {
    let session = read(&[
        call("1", "exec_command", json!({"cmd": "make"})),
        output("1", "Process running with session ID 7\nOutput:\n"),
        call("2", "write_stdin", json!({"session_id": 7})),
        output("2", exited(2)),
    ]);
    assert_eq!(session.items.iter().map(summary).collect::<Vec<_>>(), ["make = None", "make = Some(2), failed"]);
}

#[test]
fn a_sub_agent_is_linked_by_the_event_that_shows_it() {
    let shown = json!({"type": "SubAgentActivity", "id": "c", "agent_thread_id": "child"});
    let started = record("event_msg", json!({"type": "item_completed", "item": shown}));
    assert_eq!(summary(&read(&[call("c", "spawn_agent", json!({})), started]).items[0]), "delegate child");
}
