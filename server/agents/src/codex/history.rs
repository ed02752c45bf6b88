//! From our items back to Codex's response items.

use keepsake_core::{Call, Item, Kind, Outcome};
use serde_json::{Map, Value, json};

use super::items::OUR_ID;
use super::records::{Fields, Shape};
use crate::image;

const ORIGIN: &str = "internal_chat_message_metadata_passthrough";

pub struct Written<'a> {
    pub item: &'a Item,
    pub payload: Value,
    /// Where Codex cut this output before, so that it cuts there again.
    pub output_limit: Option<u64>,
}

/// Each response's outputs follow all of its calls, as when Codex recorded them.
pub fn response_items(history: &[Item]) -> Vec<Written<'_>> {
    let mut written: Vec<Written<'_>> = Vec::new();
    let is_one_response = |a: &Item, b: &Item| a.kind == Kind::Tool && b.kind == Kind::Tool && a.exchange == b.exchange;
    for response in history.chunk_by(is_one_response) {
        let mut outputs = Vec::new();
        for item in response {
            let fields = Fields::of(item);
            let takes_image =
                |last: &&mut Written<'_>| item.kind == Kind::Image && item.attached && last.item.kind == Kind::Prompt;
            if let Some(content) =
                written.last_mut().filter(takes_image).and_then(|it| it.payload["content"].as_array_mut())
            {
                content.extend(content_of(item, &fields, "input_text"));
                continue;
            }
            let mut payloads = recorded(item).unwrap_or_else(|| rebuilt(item, &fields)).into_iter();
            written.extend(payloads.next().map(|payload| Written { item, payload, output_limit: None }));
            outputs.extend(payloads.map(|payload| Written { item, payload, output_limit: fields.output_limit }));
        }
        written.append(&mut outputs);
    }
    written
}

fn recorded(item: &Item) -> Option<Vec<Value>> {
    let records = serde_json::Deserializer::from_str(item.native.record.as_deref()?).into_iter();
    let mut records: Vec<Map<_, _>> = records.collect::<Result<_, _>>().ok()?;
    if item.kind == Kind::Tool {
        if matches!(&records[..], [call] if call.get("call_id").is_some_and(Value::is_string)) {
            // The call had no output, and the planner has supplied one.
            return None;
        }
        // The provider ties these ids to the reasoning that we leave out.
        records.iter_mut().for_each(|record| drop(record.shift_remove("id")));
    }
    Some(records.into_iter().map(Value::Object).collect())
}

fn rebuilt(item: &Item, fields: &Fields) -> Vec<Value> {
    if let Some(call) = &item.call {
        return exchange(item, call, fields);
    }
    if fields.form.as_deref() == Some("additional_tools")
        && let Ok(tools) = serde_json::from_str::<Value>(&item.text)
    {
        return vec![json!({"type": "additional_tools", "role": "developer", "tools": tools})];
    }
    let (role, text_type) = match item.kind {
        Kind::Answer => ("assistant", "output_text"),
        _ => (fields.role.as_deref().unwrap_or("user"), "input_text"),
    };
    let id = format!("{OUR_ID}{}_{}", item.kind.name(), item.id);
    let mut message =
        json!({"type": "message", "id": id, "role": role, "content": content_of(item, fields, text_type)});
    if let Some(phase) = &fields.phase {
        message["phase"] = phase.as_str().into();
    }
    // Codex's own compaction keeps the messages that are marked as typed.
    let origin = if item.kind == Kind::Prompt { Some("user.text") } else { fields.origin.as_deref() };
    if let Some(origin) = origin {
        let parts = message["content"].as_array().map_or(0, Vec::len);
        message[ORIGIN] = json!({"content_item_kinds": vec![origin; parts]});
    }
    vec![message]
}

fn exchange(item: &Item, call: &Call, fields: &Fields) -> Vec<Value> {
    let is_function =
        fields.form.as_ref().map_or_else(|| call.parsed_input().is_some(), |form| form == "function_call");
    let (form, input) = if is_function { ("function_call", "arguments") } else { ("custom_tool_call", "input") };
    let mut request = json!({"type": form, "name": call.name, input: call.input, "call_id": call.id});
    if let Some(namespace) = &fields.namespace {
        request["namespace"] = namespace.as_str().into();
    }
    let output = match laid_out(item, fields, "input_text") {
        Some(parts) => parts.into(),
        None if call.outcome == Outcome::Pending => "aborted".into(),
        None if item.images.is_empty() => Value::from(&*item.text),
        None => content_of(item, fields, "input_text").into(),
    };
    vec![request, json!({"type": format!("{form}_output"), "call_id": call.id, "output": output})]
}

fn content_of(item: &Item, fields: &Fields, text_type: &str) -> Vec<Value> {
    laid_out(item, fields, text_type).unwrap_or_else(|| {
        let text =
            (!item.text.is_empty() || item.images.is_empty()).then(|| json!({"type": text_type, "text": item.text}));
        text.into_iter().chain(item.images.iter().map(|image| image_part(image, None))).collect()
    })
}

/// The parts as they were, if the text and images still fit their layout.
fn laid_out(item: &Item, fields: &Fields, text_type: &str) -> Option<Vec<Value>> {
    let (mut parts, mut images, mut rest, mut separator) = (Vec::new(), item.images.iter(), &*item.text, "");
    for shape in &fields.parts {
        parts.push(match shape {
            Shape::Image { detail } => image_part(images.next()?, detail.as_deref()),
            Shape::Text(length) => {
                let (text, after) = rest.strip_prefix(separator)?.split_at_checked(*length)?;
                (rest, separator) = (after, "\n");
                json!({"type": text_type, "text": text})
            }
        });
    }
    (!parts.is_empty() && rest.is_empty() && images.next().is_none()).then_some(parts)
}

fn image_part(image: &keepsake_core::Image, detail: Option<&str>) -> Value {
    let mut part = json!({"type": "input_image", "image_url": image::to_url(image)});
    if let Some(detail) = detail {
        part["detail"] = detail.into();
    }
    part
}
