//! Writing a history as a new transcript. Every record is built afresh, since the originals repeat their text.

use jiff::Timestamp;
use keepsake_core::secrets::{self, Redactor};
use keepsake_core::{Item, Kind, Outcome};
use serde_json::{Value, json};
use uuid::Uuid;

use super::store;
use crate::{Context, Draft, Environment, Result, Successor, files, image, jsonl};

pub fn draft(environment: &Environment, successor: &Successor<'_>) -> Draft {
    let id = Uuid::new_v4().to_string();
    let source = successor.source.map(|(_, session)| session);
    let mut common =
        json!({"isSidechain": false, "userType": "external", "cwd": successor.cwd.to_string_lossy(), "sessionId": id});
    let carried = source
        .into_iter()
        .flat_map(|source| [("version", json!(source.version)), ("slug", source.native["slug"].clone())]);
    for (name, value) in carried.filter(|(_, value)| !value.is_null()) {
        common[name] = value;
    }
    let mut chain = Chain { bytes: Vec::new(), common, parent: None, now: Timestamp::now() };
    if let Some(title) = successor.title {
        jsonl::push_record(&mut chain.bytes, &json!({"type": "custom-title", "customTitle": title, "sessionId": id}));
    }
    if let Some(mode) = source.and_then(|source| source.permission_mode.as_ref()) {
        jsonl::push_record(
            &mut chain.bytes,
            &json!({"type": "permission-mode", "permissionMode": mode, "sessionId": id}),
        );
    }
    // The agent adds its standing text again by itself.
    let history: Vec<&Item> = successor.history.iter().filter(|item| item.kind != Kind::Preamble).collect();
    let is_one_message = |a: &&Item, b: &&Item| match b.kind {
        Kind::Image => b.attached && matches!(a.kind, Kind::Prompt | Kind::Image),
        kind => kind.is_from_model() && a.kind.is_from_model() && a.exchange == b.exchange,
    };
    for items in history.chunk_by(is_one_message) {
        match items[0].kind.is_from_model() {
            true => chain.push_response(items, source.and_then(|source| source.model.as_deref())),
            false => chain.push_given(items),
        }
    }
    let path = store::projects(environment).join(store::encode(successor.cwd)).join(format!("{id}.jsonl"));
    Draft { id, path, bytes: chain.bytes }
}

struct Chain {
    bytes: Vec<u8>,
    common: Value,
    parent: Option<String>,
    now: Timestamp,
}

impl Chain {
    fn push(&mut self, item: &Item, fields: Value) {
        let uuid = Uuid::new_v4().to_string();
        let time = format!("{:.3}", item.time.unwrap_or(self.now));
        let mut record = json!({"parentUuid": self.parent.replace(uuid.clone()), "uuid": uuid, "timestamp": time});
        for part in [self.common.clone(), fields] {
            if let (Value::Object(record), Value::Object(part)) = (&mut record, part) {
                record.extend(part);
            }
        }
        jsonl::push_record(&mut self.bytes, &record);
    }

    fn push_given(&mut self, items: &[&Item]) {
        let content = match items {
            [only] if only.images.is_empty() => json!(only.text),
            _ => items.iter().flat_map(|item| blocks(item)).collect(),
        };
        let mut fields = json!({"type": "user", "message": {"role": "user", "content": content}});
        match items[0].kind {
            Kind::Summary => {
                (fields["isCompactSummary"], fields["isVisibleInTranscriptOnly"]) = (json!(true), json!(true));
            }
            Kind::Injected | Kind::Instructions => fields["isMeta"] = json!(true),
            _ => {}
        }
        self.push(items[0], fields);
    }

    fn push_response(&mut self, items: &[&Item], model: Option<&str>) {
        let id = format!("msg_{}", Uuid::new_v4().simple());
        let stop_reason = if items.iter().any(|item| item.call.is_some()) { "tool_use" } else { "end_turn" };
        // A copied count would make the agent compact again at once.
        let usage = json!({"input_tokens": 0, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0, "output_tokens": 0});
        for item in items {
            let block = match &item.call {
                Some(call) => {
                    let input = call.input_object();
                    json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input})
                }
                None => json!({"type": "text", "text": item.text}),
            };
            let message = json!({
                "id": id, "type": "message", "role": "assistant", "model": model.unwrap_or("<synthetic>"),
                "content": [block], "stop_reason": stop_reason, "stop_sequence": null, "usage": usage,
            });
            self.push(item, json!({"type": "assistant", "message": message}));
        }
        for (item, call) in items.iter().filter_map(|item| Some((item, item.call.as_ref()?))) {
            let content = match item.native.record.as_ref().and_then(|record| serde_json::from_str(record).ok()) {
                Some(content) => content,
                None if item.images.is_empty() => json!(item.text),
                None => blocks(item).collect(),
            };
            let mut block = json!({"type": "tool_result", "tool_use_id": call.id, "content": content});
            if call.outcome == Outcome::Failed {
                block["is_error"] = json!(true);
            }
            self.push(item, json!({"type": "user", "message": {"role": "user", "content": [block]}}));
        }
    }
}

fn blocks(item: &Item) -> impl Iterator<Item = Value> {
    let text = (!item.text.is_empty()).then(|| json!({"type": "text", "text": item.text}));
    text.into_iter().chain(item.images.iter().map(image::to_anthropic_block))
}

/// The task list is kept by session id, outside the transcript.
pub fn copy_tasks(environment: &Environment, from: &str, to: &str, redactor: &Redactor) -> Result<()> {
    let tasks = store::config_folder(environment).join("tasks");
    for entry in files::entries(&tasks.join(from)).filter(|entry| entry.path().is_file()) {
        let task =
            std::fs::read_to_string(entry.path()).context(|| format!("Cannot read {}", entry.path().display()))?;
        files::replace(&tasks.join(to).join(entry.file_name()), secrets::redacted(&redactor.text(&task)).as_bytes())?;
    }
    Ok(())
}
