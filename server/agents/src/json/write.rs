//! From items to messages, in the source's shape and dialect.

use keepsake_core::{Call, Image, Item, Kind, Outcome};
use serde::Deserialize;
use serde_json::{Value, json};

use super::document::{self, Shape};
use super::origin::{self, Dialect, Place, Record, Share, Style};
use crate::{Successor, image};

enum Content {
    Text(String),
    Block(Value),
    /// One of a message's `tool_calls`.
    Call(Value),
    /// Stands in the list by itself.
    Entry(Value),
}

/// A message that is being put together.
struct Message {
    role: String,
    source: Option<String>,
    parts: Vec<(Content, Option<Share>)>,
}

pub fn list(successor: &Successor<'_>) -> Vec<u8> {
    let style = successor.source.and_then(|(_, session)| Style::deserialize(&session.native).ok());
    let Style { mut shape, indent, dialect } =
        style.unwrap_or(Style { indent: Some("  ".to_owned()), ..Style::default() });
    let mut writer = Writer { dialect, messages: Vec::new(), results: Vec::new() };
    let mut previous: Option<&Item> = None;
    for item in successor.history {
        let (place, record) = origin::of(item);
        if let (Some(field), Shape::Body { fields, .. }) = (&place.field, &mut shape) {
            let rebuilt =
                || serde_json::from_str(&item.text).ok().filter(Value::is_array).unwrap_or_else(|| json!(item.text));
            fields.insert(field.clone(), record.own.and_then(|share| share.block).unwrap_or_else(rebuilt));
            continue;
        }
        let same_response = previous.replace(item).is_some_and(|previous| {
            let fits = dialect != Dialect::Chat || previous.call.is_none() || item.call.is_some();
            previous.kind.is_from_model() && item.kind.is_from_model() && previous.exchange == item.exchange && fits
        });
        writer.add(item, place, record, same_response);
    }
    writer.add_results();
    let messages = writer.messages.into_iter().map(|message| message.finish(dialect)).collect();
    document::print(shape, indent.as_deref(), messages)
}

struct Writer {
    dialect: Dialect,
    messages: Vec<Message>,
    /// The results of the response that is being written.
    results: Vec<(Content, Option<Share>)>,
}

impl Writer {
    fn add(&mut self, item: &Item, place: Place, record: Record, same_response: bool) {
        if !same_response {
            self.add_results();
        }
        let role = place.role.filter(|role| role != "tool").unwrap_or_else(|| match item.kind {
            Kind::Preamble => "system".to_owned(),
            kind => if kind.is_from_model() { "assistant" } else { "user" }.to_owned(),
        });
        let mut contents = Vec::new();
        if let Some(call) = &item.call {
            contents.push(self.call(call));
            self.results.push((self.result(item, call), record.result));
        } else if let Some(block) = record.own.as_ref().and_then(|share| share.block.clone()) {
            let is_entry = record.own.as_ref().is_some_and(|share| share.whole.as_ref() == Some(&block));
            contents.push(if is_entry { Content::Entry(block) } else { Content::Block(block) });
        } else {
            contents.extend((!item.text.is_empty()).then(|| Content::Text(item.text.to_string())));
            contents.extend(item.images.iter().map(|image| Content::Block(image_block(image, self.dialect))));
        }
        let (mut share, mut joins) =
            (record.own, item.attached || (same_response && self.dialect != Dialect::Responses));
        for content in contents {
            self.push(&role, place.message.clone(), (content, share.take()), std::mem::replace(&mut joins, true));
        }
    }

    fn add_results(&mut self) {
        for (index, result) in std::mem::take(&mut self.results).into_iter().enumerate() {
            self.push("user", result.1.as_ref().map(|share| share.message.clone()), result, index > 0);
        }
    }

    /// A part goes into the last message if it `joins` that, or came from the same one.
    fn push(&mut self, role: &str, source: Option<String>, part: (Content, Option<Share>), joins: bool) {
        let stands_alone = |(content, _): &(Content, _)| matches!(content, Content::Entry(_));
        match self.messages.last_mut() {
            Some(last)
                if last.role == role
                    && (joins || (source.is_some() && last.source == source))
                    && !(stands_alone(&part) || stands_alone(&last.parts[0])) =>
            {
                last.parts.push(part);
            }
            _ => self.messages.push(Message { role: role.to_owned(), source, parts: vec![part] }),
        }
    }

    fn call(&self, call: &Call) -> Content {
        let Call { id, name, input, .. } = call;
        match self.dialect {
            Dialect::Chat => {
                Content::Call(json!({"id": id, "type": "function", "function": {"name": name, "arguments": input}}))
            }
            Dialect::Responses => {
                Content::Entry(json!({"type": "function_call", "call_id": id, "name": name, "arguments": input}))
            }
            Dialect::Anthropic => {
                Content::Block(json!({"type": "tool_use", "id": id, "name": name, "input": call.input_object()}))
            }
        }
    }

    fn result(&self, item: &Item, call: &Call) -> Content {
        let text = (!item.text.is_empty()).then(|| text_block(&item.text, "user", self.dialect));
        let blocks = text.into_iter().chain(item.images.iter().map(|image| image_block(image, self.dialect)));
        let content = if item.images.is_empty() { json!(item.text) } else { blocks.collect() };
        match self.dialect {
            Dialect::Chat => Content::Entry(json!({"role": "tool", "tool_call_id": call.id, "content": content})),
            Dialect::Responses => {
                Content::Entry(json!({"type": "function_call_output", "call_id": call.id, "output": content}))
            }
            Dialect::Anthropic => {
                let mut block = json!({"type": "tool_result", "tool_use_id": call.id, "content": content});
                if call.outcome == Outcome::Failed {
                    block["is_error"] = true.into();
                }
                Content::Block(block)
            }
        }
    }
}

impl Message {
    fn untouched(&self) -> Option<Value> {
        let first = self.parts[0].1.as_ref()?;
        let is_sibling =
            |(_, share): &(_, Option<Share>)| share.as_ref().is_some_and(|share| share.message == first.message);
        first.whole.clone().filter(|_| first.parts == self.parts.len() && self.parts.iter().all(is_sibling))
    }

    fn finish(self, dialect: Dialect) -> Value {
        if let Some(whole) = self.untouched() {
            return whole;
        }
        let (mut blocks, mut calls, mut only_text) = (Vec::new(), Vec::new(), None);
        for (content, _) in self.parts {
            match content {
                Content::Entry(entry) => return entry,
                Content::Call(call) => calls.push(call),
                Content::Block(block) => blocks.push(block),
                Content::Text(text) => {
                    blocks.push(text_block(&text, &self.role, dialect));
                    only_text = Some(text);
                }
            }
        }
        let content = if blocks.len() == usize::from(only_text.is_some()) { json!(only_text) } else { json!(blocks) };
        let mut message = json!({"role": self.role, "content": content});
        if !calls.is_empty() {
            message["tool_calls"] = calls.into();
        }
        message
    }
}

fn text_block(text: &str, role: &str, dialect: Dialect) -> Value {
    let kind = match (dialect, role) {
        (Dialect::Responses, "assistant") => "output_text",
        (Dialect::Responses, _) => "input_text",
        _ => "text",
    };
    json!({"type": kind, "text": text})
}

fn image_block(picture: &Image, dialect: Dialect) -> Value {
    match dialect {
        Dialect::Chat => json!({"type": "image_url", "image_url": {"url": image::to_url(picture)}}),
        Dialect::Responses => json!({"type": "input_image", "image_url": image::to_url(picture)}),
        Dialect::Anthropic => image::to_anthropic_block(picture),
    }
}
