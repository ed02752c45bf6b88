//! Agents' files in forms that keepsake was not verified with.

use std::fs;

use serde_json::{Value, json};

use crate::home::{Home, fixture};

fn save(home: &Home, records: &[&Value]) {
    fs::write(home.project.join("chat.jsonl"), records.iter().map(|it| format!("{it}\n")).collect::<String>()).unwrap();
}

const ITEMS: [&str; 3] = ["items", "-s", "chat.jsonl"];

#[test]
fn unknown_records_are_passed_over_and_a_session_of_nothing_else_names_its_version() {
    let message = json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi."}]});
    let claude = |kind: &str| json!({"type": kind, "uuid": kind, "parentUuid": null, "version": "9.0.0", "message": {"content": "Hi."}});
    let meta = json!({"type": "session_meta", "payload": {"id": "one", "cli_version": "9.0.0"}});
    let codex = |kind: &str| json!({"type": kind, "payload": message});
    let cases = [
        ("Claude Code 9.0.0", json!({"type": "queue-operation"}), claude("novel"), claude("user")),
        ("Codex 9.0.0", meta, codex("novel"), codex("response_item")),
    ];
    for (version, first, unknown, known) in cases {
        let home = Home::new();
        save(&home, &[&first, &unknown]);
        assert!(home.fail(1, &ITEMS).contains(version));
        save(&home, &[&first, &unknown, &known]);
        assert_eq!(home.json(&ITEMS)[0]["preview"], "Hi.");
    }
}

#[test]
fn a_rollout_without_its_first_record_is_refused_as_a_rollout() {
    let home = Home::new();
    save(&home, &[&json!({"type": "event_msg", "payload": {"type": "task_started"}})]);
    assert!(home.fail(1, &ITEMS).contains("session_meta"));
}

#[test]
fn white_space_at_the_ends_of_lines_does_not_change_the_ids_in_a_chat_log() {
    let home = Home::new();
    let log = "# aider chat started at 2027-01-02 10:00:00\n\n> Aider v0.86.2  \n\n#### Add tax.  \n#### Round it.  \n\n\
               First this.\nThen that.\n\n> Tokens: 2.4k sent, 9 received.  \n\n#### Thanks.  \n\nDone.\n";
    let ids = |text: &str| {
        fs::write(home.project.join(".aider.chat.history.md"), text).unwrap();
        Vec::from_iter(home.json(&["items"]).as_array().unwrap().iter().map(|item| item["id"].clone()))
    };
    let padded: String =
        log.lines().map(|line| if line.is_empty() { "\n".to_owned() } else { format!("{line}  \n") }).collect();
    let clean = ids(log);
    assert_eq!((clean.len(), &ids(&padded), &ids(&log.replace("  \n", "\n"))), (4, &clean, &clean));
}

#[test]
fn json_lines_that_were_saved_as_an_array_are_refused_with_the_way_back() {
    for name in ["claude-code/2.1.358/compact-manual/session.jsonl", "codex/0.177.4/basic/rollouts"] {
        let (home, lines) = (Home::new(), fs::read_to_string(fixture(name)).unwrap());
        let array = Value::from_iter(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
        for text in [format!("{array}"), format!("{array:#}\n")] {
            fs::write(home.project.join("chat.jsonl"), text).unwrap();
            assert!(home.fail(1, &ITEMS).contains("turns a JSON array back"), "{name}");
        }
    }
}

#[test]
fn an_export_that_cannot_be_read_names_its_version() {
    let (home, export) = (Home::new(), fs::read_to_string(fixture("opencode/1.19.5/plain/export.json")).unwrap());
    let newer = export.replace("1.19.5", "9.0.0").replace("\"parts\"", "\"pieces\"");
    let cases = [
        (&*newer, "9.0.0 has an unknown shape", "verified with opencode 1.19.5"),
        (&export[..5_000], "1.19.5 is cut short", "again"),
    ];
    for (text, cause, hint) in cases {
        fs::write(home.project.join("chat.jsonl"), text).unwrap();
        let error = home.fail(1, &ITEMS);
        assert!(error.contains(cause) && error.contains(hint), "{error}");
    }
}

#[test]
fn counts_in_an_unknown_form_do_not_cost_the_message() {
    let home = Home::new();
    let message = json!({"content": "Hi.", "usage": {"input_tokens": "many"}});
    home.transcript("one").record(json!({"type": "assistant", "message": message}));
    assert_eq!(home.json(&["items"])[0]["preview"], "Hi.");
}
