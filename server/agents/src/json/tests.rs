use keepsake_core::{Effect, Kind};
use serde_json::{Value, json};

use super::*;

const DIGEST: &str = "<keepsake-digest id=\"sabcdefgh\">\nEarlier work.\n</keepsake-digest>";

fn read(text: &str) -> Result<Session> {
    session(text.as_bytes(), Path::new("/chat.json"))
}

fn fixture(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/json/any").join(path))
        .unwrap()
}

fn rewritten(text: &str, change: impl FnOnce(&mut Vec<Item>)) -> String {
    let session = read(text).unwrap();
    let mut history: Vec<_> = session.items.iter().filter(|item| item.kind != Kind::Reasoning).cloned().collect();
    change(&mut history);
    let location = Location::of_file(NAME, String::new(), ".".into()).unwrap();
    let successor = Successor {
        source: Some((&location, &session)),
        cwd: Path::new("."),
        title: None,
        history: &history,
        tokens: 0,
        redactor: &keepsake_core::secrets::Redactor::NONE,
    };
    String::from_utf8(write::list(&successor)).unwrap()
}

fn value(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn an_untouched_list_is_written_as_it_came() {
    for path in ["openai-array/chat.json", "openai-lines/chat.jsonl"] {
        assert_eq!(rewritten(&fixture(path), |_| {}), fixture(path));
    }
    let body = fixture("anthropic-body/request.json");
    let mut expected = value(&body);
    expected["messages"][1]["content"].as_array_mut().unwrap().remove(0);
    assert_eq!(rewritten(&body, |_| {}), format!("{expected:#}\n"));
}

#[test]
fn a_responses_list_loses_only_its_reasoning_and_the_ids_tied_to_it() {
    let body = fixture("responses-body/request.json");
    let mut expected = value(&body);
    let input = expected["input"].as_array_mut().unwrap();
    input.remove(1);
    input.iter_mut().for_each(|entry| drop(entry.as_object_mut().unwrap().remove("id")));
    assert_eq!(value(&rewritten(&body, |_| {})), expected);
}

#[test]
fn a_changed_message_is_rebuilt_in_its_dialect_without_unknown_fields() {
    let call = json!({"type": "tool_use", "id": "a", "name": "x", "input": {}});
    let list = json!([
        {"role": "assistant", "content": [{"type": "text", "text": "private"}, call], "raw": "private"},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "1"}], "trace": 7},
    ]);
    let dropped = value(&rewritten(&list.to_string(), |items| drop(items.remove(0))));
    assert_eq!(dropped, json!([{"role": "assistant", "content": [call]}, list[1]]));
    let body = json!({"system": [{"type": "text", "text": "private"}], "messages": list});
    let changed = rewritten(&body.to_string(), |items| items.iter_mut().for_each(|item| item.set_text("gone")));
    assert!(
        !changed.contains("private") && !changed.contains("trace") && value(&changed)["system"] == "gone",
        "{changed}"
    );
}

#[test]
fn calls_that_share_an_id_are_told_apart() {
    let call = json!({"id": "call_0", "type": "function", "function": {"name": "x", "arguments": "{}"}});
    let calls = |count| json!({"role": "assistant", "tool_calls": vec![&call; count]});
    let result = |text| json!({"role": "tool", "tool_call_id": "call_0", "content": text});
    let list = json!([calls(1), result("1"), calls(2), result("2"), result("3")]);
    let items = read(&rewritten(&list.to_string(), |_| {})).unwrap().items;
    assert_eq!(items.iter().map(|item| &*item.text).collect::<Vec<_>>(), ["1", "2", "3"]);
    let written = value(&rewritten(&list.to_string(), |_| {}));
    let ids: std::collections::BTreeSet<_> = [1, 3, 4].map(|index| written[index]["tool_call_id"].as_str()).into();
    assert_eq!(ids.len(), 3);
}

#[test]
fn ids_outlast_growth_and_differ_between_repeats_chats_and_compactions() {
    let ids = |texts: &[&str]| {
        let list: Value = texts.iter().map(|text| json!({"role": "user", "content": text})).collect();
        read(&list.to_string()).unwrap().items.iter().map(|item| item.id).collect::<Vec<_>>()
    };
    let long = ids(&["Fix it", "continue", "continue"]);
    assert_eq!(ids(&["Fix it", "continue"]), long[..2]);
    assert_ne!(long[1], long[2]);
    for other in [ids(&[DIGEST, "Fix it", "continue"]), ids(&["Another task", "continue"])] {
        assert!(other.iter().all(|id| !long.contains(id)));
    }
}

#[test]
fn a_file_that_is_no_list_gets_an_error_that_names_the_cause() {
    for (text, cause) in [
        ("", "it is empty"),
        ("[1, 2]", "nothing in it has a \"role\""),
        (r#"{"name": "shop"}"#, "nothing in it has a \"role\""),
        (r#"[{"name": "Ann", "role": "admin"}]"#, "nothing in it has a \"role\""),
        ("[\n{\"role\": \"user\", \"content\": \"a\"},", "is cut short at line 2"),
        (r#"[{"role": "user", "content": "a"},]"#, "is not valid at line 1"),
        ("{\"messages\": []}\n{\"messages\": []}", "more than one list"),
        (r#"[{"role": "assistant", "content": null, "function_call": {}}]"#, "the old form"),
        (r#"[{"role": "user", "content": "a"}, {"role": "Bot", "content": "b"}]"#, "the role of message 2"),
    ] {
        let message = read(text).unwrap_err().message;
        assert!(message.contains(cause), "{text}: {message}");
    }
}

#[test]
fn common_tools_have_effects() {
    let effect = |name, input: Value| effects::of(&Item::tool("a", name, input.to_string()).call.unwrap()).pop();
    let path = || "a.py".to_owned();
    assert_eq!(effect("readFile", json!({"path": "a.py"})), Some(Effect::Read { path: path(), whole: true }));
    assert_eq!(
        effect("Read", json!({"file_path": "a.py", "from": 9})),
        Some(Effect::Read { path: path(), whole: false })
    );
    let editor = |verb| effect("str_replace_editor", json!({"command": verb, "path": "a.py"}));
    assert_eq!(editor("view"), Some(Effect::Read { path: path(), whole: true }));
    assert_eq!(editor("str_replace"), Some(Effect::Edit { path: path() }));
    assert_eq!(
        effect("shell", json!({"command": ["make", "a b"]})),
        Some(Effect::Command { line: "make 'a b'".into(), exit: None })
    );
    assert_eq!(effect("get_thread", json!({"path": "a.py"})), None);
}
