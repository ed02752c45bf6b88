use keepsake_core::{Kind, Outcome};

use super::*;
use crate::{Draft, Successor};

/// Reads `records`, lets `change` stand in for the planner, and drafts a successor.
fn redraft(records: &[Value], change: impl FnOnce(&mut Vec<Item>)) -> (Vec<Item>, Draft) {
    let home = Home::new();
    let first = meta("a", json!({"history_mode": "paginated", "model_provider": "own", "forked_from_id": "b"}));
    home.write("a", &[&[first], records].concat());
    let (location, session) = (home.locate("a"), home.read("a"));
    let mut history = session.items.clone();
    change(&mut history);
    let source = Some((&location, &session));
    let successor = Successor {
        source,
        cwd: Path::new("/w/shop"),
        title: None,
        history: &history,
        tokens: 700,
        redactor: &keepsake_core::secrets::Redactor::NONE,
    };
    let draft = Codex.draft(&home.environment, &successor).unwrap();
    (history, draft)
}

fn lines(draft: &Draft) -> Vec<Value> {
    serde_json::Deserializer::from_slice(&draft.bytes).into_iter().map(Result::unwrap).collect()
}

fn payloads(records: &[Value]) -> Vec<Value> {
    records.iter().filter(|record| record["type"] == "response_item").map(|record| record["payload"].clone()).collect()
}

fn holds(draft: &Draft, text: &str) -> bool {
    String::from_utf8_lossy(&draft.bytes).contains(text)
}

#[test]
fn a_successor_has_a_new_id_consecutive_ordinals_the_native_order_and_no_stale_count() {
    let state = [record("world_state", json!({"full": true})), record("turn_context", json!({"turn_id": "old"}))];
    let turn = [message("user", "Go."), message("assistant", "Gone."), count(250_000, 250_000)];
    let (_, draft) = redraft(&[&[message("developer", "Rules.")], &state[..], &turn].concat(), |_| {});
    let lines = lines(&draft);
    let kinds = lines.iter().map(|line| line["payload"]["type"].as_str().or(line["type"].as_str()).unwrap());
    assert_eq!(
        kinds.collect::<Vec<_>>().join(" "),
        "session_meta task_started message world_state turn_context message item_completed message item_completed \
         token_count task_complete"
    );
    assert!(lines.iter().enumerate().all(|(ordinal, line)| line["ordinal"] == ordinal));
    assert_eq!((&lines[0]["payload"]["id"], &lines[0]["payload"]["model_provider"]), (&json!(draft.id), &json!("own")));
    assert!(!holds(&draft, "250000") && !holds(&draft, "forked_from_id") && !holds(&draft, "\"old\""));
}

#[test]
fn untouched_calls_and_outputs_are_written_as_they_were() {
    let picture = json!({"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "high"});
    let parts = json!([{"type": "input_text", "text": "é\n"}, picture, {"type": "input_text", "text": ""}]);
    let mut namespaced = call("1", "spawn_agent", json!({"b": 1.0, "a": "é"}));
    namespaced["payload"]["namespace"] = "collaboration".into();
    let search = item(json!({"type": "web_search_call", "status": "completed", "action": {"query": "carts"}}));
    let records = [
        namespaced,
        call("2", "exec", json!("{}")),
        output("1", "plain"),
        item(json!({"type": "custom_tool_call_output", "call_id": "2", "output": parts})),
        search.clone(),
        search,
        item(json!({"type": "from_the_future", "novel": true})),
    ];
    assert_eq!(payloads(&lines(&redraft(&records, |_| {}).1)), payloads(&records));
}

#[test]
fn every_call_is_written_with_an_output() {
    let records = [call("1", "exec_command", json!({})), item(json!({"type": "local_shell_call", "call_id": "2"}))];
    let supply = |items: &mut Vec<Item>| items.iter_mut().for_each(|item| item.set_result("None.", Outcome::Failed));
    assert_eq!(outline(&Codex.read_draft(&redraft(&records, supply).1).unwrap()), ["tool: None.", "tool: None."]);
}

#[test]
fn an_encrypted_summary_is_carried_unread_or_left_out() {
    let sealed = [item(json!({"type": "compaction", "id": "cmp_1", "encrypted_content": "c2VhbGVk"}))];
    assert_eq!(payloads(&lines(&redraft(&sealed, |_| {}).1)), payloads(&sealed));
    assert!(!holds(&redraft(&sealed, Vec::clear).1, "c2VhbGVk"));
}

#[test]
fn kinds_ids_images_and_order_survive_even_without_native_fields() {
    let picture = json!({"type": "input_image", "image_url": "data:image/png;base64,AAAA"});
    let content = json!([{"text": "Like this."}, {"text": "<image name=[Image #1]>"}, picture, {"text": "</image>"}]);
    let records = [
        message("user", "First."),
        message("assistant", "Finished."),
        message("developer", "<turn_aborted>"),
        item(json!({"type": "message", "role": "user", "content": content})),
    ];
    let (history, draft) = redraft(&records, |items| {
        items.iter_mut().for_each(|item| item.native = Default::default());
        items.insert(0, Item::new(Kind::Instructions, &["skill"], "Plain words."));
    });
    let view = |item: &Item| (item.id, item.kind, item.text.clone(), item.images.clone(), item.attached);
    let read = Codex.read_draft(&draft).unwrap();
    assert_eq!(read.iter().map(view).collect::<Vec<_>>(), history.iter().map(view).collect::<Vec<_>>());
    assert!(read.last().unwrap().attached);
}

#[test]
fn text_taken_out_of_the_preamble_is_in_no_other_record() {
    let records = [
        message("user", "# AGENTS.md instructions: opensesame"),
        record("world_state", json!({"full": true, "state": {"agents_md": {"text": "opensesame"}}})),
        record("turn_context", json!({"user_instructions": "opensesame"})),
    ];
    assert!(!holds(&redraft(&records, |items| items[0].set_text("# AGENTS.md instructions")).1, "opensesame"));
}

#[test]
fn a_thread_without_a_source_names_the_provider_that_the_user_has_set() {
    let home = Home::new();
    let provider = |settings: &str| {
        fs::write(home.path("config.toml"), settings).unwrap();
        let successor = Successor {
            source: None,
            cwd: Path::new("/w"),
            title: None,
            history: &[],
            tokens: 0,
            redactor: &keepsake_core::secrets::Redactor::NONE,
        };
        lines(&Codex.draft(&home.environment, &successor).unwrap())[0]["payload"]["model_provider"].clone()
    };
    assert_eq!(provider(""), "openai");
    assert_eq!(provider("\u{feff}model_provider = 'own'\r\n"), "own");
    assert_eq!(provider("profile = 'work'\nmodel_provider = 'own'\nprofiles.work.model_provider = 'firm'"), "firm");
}

#[test]
fn images_keep_their_names_and_their_places_in_a_prompt() {
    let text = |text: &str| json!({"type": "input_text", "text": text});
    let picture = json!({"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "high"});
    let named = |name: &str| [text(&format!("<image name=[{name}]>")), picture.clone(), text("</image>")];
    let content = [&named("A")[..], &named("B"), &[text("Make [A] like [B]."), picture.clone()]].concat();
    let (history, draft) = redraft(&[item(json!({"type": "message", "role": "user", "content": content}))], |_| {});
    assert_eq!(&*history[0].text, "Make [A] like [B].");
    assert_eq!(payloads(&lines(&draft))[0]["content"], json!(content));
}
