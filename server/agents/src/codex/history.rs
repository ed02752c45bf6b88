//! From our items back to Codex's response items.

use keepsake_core::{Call, Image, Item, Kind, Outcome};
use serde_json::{Map, Value, json};

use super::items::{IMAGE_END, OUR_ID, is_image_label};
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
            if let Some(prompt) =
                written.last_mut().filter(|last| last.item.kind == Kind::Prompt && is_attachment(item))
                && attach(item, &fields, prompt).is_some()
            {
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

fn is_attachment(item: &Item) -> bool {
    let is_plain = item.text.is_empty() || is_image_label(&item.text);
    item.kind == Kind::Image && item.attached && is_plain && matches!(&item.images[..], [image] if is_picture(image))
}

/// Puts an image back into its prompt's message.
fn attach(image: &Item, fields: &Fields, prompt: &mut Written<'_>) -> Option<()> {
    let mut parts = content_of(image, fields, "input_text");
    parts.extend((!image.text.is_empty()).then(|| json!({"type": "input_text", "text": IMAGE_END})));
    let own_parts = content_of(prompt.item, &Fields::of(prompt.item), "input_text").len();
    let content = prompt.payload.get_mut("content")?.as_array_mut()?;
    let at = content.len().checked_sub(if fields.leads { own_parts } else { 0 })?;
    content.splice(at..at, parts);
    mark_origin(&mut prompt.payload, "user.text");
    Some(())
}

fn mark_origin(message: &mut Value, origin: &str) {
    let of_part =
        |part: &Value| if origin == "user.text" && part["type"] == "input_image" { "user.image" } else { origin };
    let origins: Vec<_> = message["content"].as_array().into_iter().flatten().map(of_part).collect();
    message[ORIGIN] = json!({"content_item_kinds": origins});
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
        mark_origin(&mut message, origin);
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

fn is_picture(image: &Image) -> bool {
    image.media_type.starts_with("image")
}

fn image_part(image: &Image, detail: Option<&str>) -> Value {
    // Other agents attach documents too, which Codex has no way to send.
    if !is_picture(image) {
        return json!({"type": "input_text", "text": image.label()});
    }
    let mut part = json!({"type": "input_image", "image_url": image::to_url(image)});
    if let Some(detail) = detail {
        part["detail"] = detail.into();
    }
    part
}
