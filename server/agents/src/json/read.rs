//! From messages to items.

use std::collections::VecDeque;

use keepsake_core::{Image, Item, ItemId, Kind, Outcome, Problem, Session, WindowBuilder, text};
use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};

use super::document::{Document, Shape};
use super::effects;
use super::origin::{self, Dialect, Place, Record, Share, Style};
use crate::{image, models};

const ROLES: [&str; 5] = ["system", "developer", "user", "assistant", "tool"];
/// The fields of a request body that the model reads.
const STANDING_FIELDS: [&str; 4] = ["system", "instructions", "tools", "functions"];
const REASONING_FIELDS: [&str; 4] = ["reasoning_content", "reasoning", "reasoning_details", "thinking_blocks"];
const REASONING_BLOCKS: [&str; 3] = ["thinking", "redacted_thinking", "reasoning"];

enum Part<'a> {
    Text(&'a str),
    Image(Image),
    Call { id: &'a str, name: &'a str, input: &'a Value },
    Result { id: &'a str, content: &'a Value, failed: bool },
    Other(&'a Value),
}

pub fn session(document: Document) -> Result<Session, String> {
    let Document { mut shape, indent, messages, problems } = document;
    let is_message = |message: &Value| {
        message["role"].is_string() && (message.get("content").is_some() || message.get("tool_calls").is_some())
    };
    if (!messages.is_empty() || !problems.is_empty()) && !messages.iter().any(|(_, message)| is_message(message)) {
        return Err("nothing in it has a \"role\" and \"content\"".to_owned());
    }
    if let Some(index) = messages.iter().position(|(_, message)| message["function_call"].is_object()) {
        return Err(format!("message {} has a \"function_call\", the old form of \"tool_calls\"", index + 1));
    }
    let has_unknown_role = |message: &Value| message["role"].as_str().is_some_and(|role| !ROLES.contains(&role));
    if let Some(index) = messages.iter().position(|(_, message)| has_unknown_role(message)) {
        return Err(format!("the role of message {} is none of {}", index + 1, ROLES.join(", ")));
    }
    let mut list = List { problems, ..List::default() };
    let mut model = None;
    if let Shape::Body { key, fields } = &mut shape {
        model = fields.get("model").and_then(Value::as_str).map(str::to_owned);
        list.dialect = if key == "input" { Dialect::Responses } else { Dialect::Chat };
        list.take_standing(fields);
    }
    for (offset, message) in messages {
        list.take(offset, message);
    }
    let native = json!(Style { shape, indent, dialect: list.dialect });
    let window = model.as_deref().and_then(models::window);
    Ok(Session { model, window, problems: list.problems, native, ..list.window.finish() })
}

#[derive(Default)]
struct List {
    window: WindowBuilder,
    dialect: Dialect,
    problems: Vec<Problem>,
    /// The digest's id or the first prompt's, which tells this conversation's items from any other's.
    seed: Option<ItemId>,
    repeats: FxHashMap<ItemId, usize>,
    /// The calls that have no result yet, with their message's offset, by the id that the list gives them.
    waiting: FxHashMap<String, VecDeque<(u64, String)>>,
    after_assistant: bool,
}

impl List {
    /// A list has no ids, so an item is named by what it says and how often that was said before.
    fn item(&mut self, kind: Kind, identity: &str, text: &str) -> Item {
        self.seed = text::digest_id(text).or(self.seed);
        let seed = self.seed.as_ref().map_or("", ItemId::as_str);
        let content = ItemId::derive(b'c', &[seed, kind.name(), identity]);
        let repeats = self.repeats.entry(content).and_modify(|repeats| *repeats += 1).or_default();
        self.seed = self.seed.or((kind == Kind::Prompt).then_some(content));
        Item::new(kind, &[content.as_str(), &repeats.to_string()], text)
    }

    fn take_standing(&mut self, fields: &mut Map<String, Value>) {
        for field in STANDING_FIELDS {
            let Some(value) = fields.get_mut(field).filter(|value| !value.is_null()).map(Value::take) else { continue };
            let text = if matches!(field, "system" | "instructions") { content(&value).0 } else { value.to_string() };
            if field == "system" {
                self.dialect = Dialect::Anthropic;
            }
            let mut sorted = value.clone();
            sorted.sort_all_objects();
            let mut item = self.item(Kind::Preamble, &sorted.to_string(), &text);
            let record = Record { own: Some(Share { block: Some(value), ..Share::default() }), result: None };
            item.native = origin::native(&Place { field: Some(field.to_owned()), ..Place::default() }, &record);
            self.window.push(item);
        }
    }

    fn take(&mut self, offset: u64, mut message: Value) {
        let role = match (message["role"].as_str(), message["type"].as_str()) {
            (Some(role), _) => role.to_owned(),
            (None, Some(kind)) => if kind.ends_with("_output") { "tool" } else { "assistant" }.to_owned(),
            (None, None) => return self.damage(offset, "has no \"role\", and was skipped"),
        };
        self.dialect = dialect(&message).unwrap_or(self.dialect);
        let is_assistant = role == "assistant";
        let goes_on = std::mem::replace(&mut self.after_assistant, is_assistant) && self.dialect == Dialect::Responses;
        if is_assistant && !goes_on {
            self.window.begin_response();
        }
        for text in take_reasoning(&mut message) {
            let item = self.item(Kind::Reasoning, &text, &text);
            self.window.push(item).offsets.push(offset);
        }
        if let (Dialect::Responses, Some(fields)) = (self.dialect, message.as_object_mut()) {
            // The server ties an entry with an id to the reasoning before it, and refuses one without the other.
            fields.shift_remove("id");
        }
        let parts = parts(&message);
        let key = format!("{}-{offset}", self.seed.as_ref().map_or("", ItemId::as_str));
        let place = Place { message: Some(key.clone()), role: Some(role.clone()), field: None };
        let (count, mut has_prompt) = (parts.len(), false);
        for (index, part) in parts.into_iter().enumerate() {
            let whole = (index == 0).then(|| message.clone());
            let mut share = Share { message: key.clone(), parts: count, whole, block: None };
            let mut is_renamed = false;
            let mut item = match part {
                Part::Result { id, content, failed } => {
                    self.take_result(offset, id, content, failed, share);
                    continue;
                }
                Part::Text(text) => self.item(kind_of(&role, Kind::Prompt), text, text),
                Part::Image(image) => Item { images: vec![image.clone()], ..self.item(Kind::Image, &image.data, "") },
                Part::Call { id, name, input } => {
                    let input = input.as_str().map_or_else(|| input.to_string(), str::to_owned);
                    let item_id = self.item(Kind::Tool, id, "").id;
                    // Some servers number the calls of each response from 0, and a history needs distinct ids.
                    let call_id =
                        if self.window.call(id).is_some() { format!("{id}_{item_id}") } else { id.to_owned() };
                    is_renamed = call_id != id;
                    let mut item = Item { id: item_id, ..Item::tool(&call_id, name, input) };
                    let waiting = self.waiting.entry(id.to_owned()).or_default();
                    waiting.retain(|(message, _)| *message == offset);
                    waiting.push_back((offset, call_id));
                    item.effects = item.call.iter().flat_map(effects::of).collect();
                    item
                }
                Part::Other(block) => {
                    share.block = Some(block.clone());
                    let kind = block["type"].as_str().unwrap_or("");
                    let is_binary = matches!(kind, "file" | "input_file" | "input_audio");
                    let text = if is_binary { format!("[{kind}]") } else { block.to_string() };
                    self.item(kind_of(&role, Kind::Instructions), kind, &text)
                }
            };
            item.attached = has_prompt && item.kind != Kind::Prompt;
            has_prompt |= item.kind == Kind::Prompt;
            item.native = origin::native(&place, &Record { own: Some(share), result: None });
            item.native.record.take_if(|_| is_renamed);
            self.window.push(item).offsets.push(offset);
        }
    }

    fn take_result(&mut self, offset: u64, id: &str, result: &Value, failed: bool, share: Share) {
        let call_id = self.waiting.get_mut(id).and_then(VecDeque::pop_front);
        let Some(item) = call_id.and_then(|(_, call_id)| self.window.call(&call_id)) else {
            return self.damage(offset, "has a result that no call waits for, which was skipped");
        };
        let (text, images) = content(result);
        item.set_result(text, if failed { Outcome::Failed } else { Outcome::Succeeded });
        item.images = images;
        item.offsets.push(offset);
        if item.native.record.is_some() {
            let (place, record) = origin::of(item);
            item.native = origin::native(&place, &Record { result: Some(share), ..record });
        }
    }

    fn damage(&mut self, offset: u64, what: &str) {
        Problem::damage(Some(offset), format!("The message at byte {offset} {what}")).add_to(&mut self.problems);
    }
}

fn kind_of(role: &str, for_user: Kind) -> Kind {
    match role {
        "system" | "developer" => Kind::Preamble,
        "assistant" => Kind::Answer,
        _ => for_user,
    }
}

fn blocks(content: &Value) -> &[Value] {
    match content {
        Value::Array(blocks) => blocks,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

fn dialect(message: &Value) -> Option<Dialect> {
    if message["role"].is_null() {
        return Some(Dialect::Responses);
    }
    blocks(&message["content"]).iter().find_map(|block| match block["type"].as_str()? {
        "tool_use" | "tool_result" | "thinking" | "redacted_thinking" | "image" | "document" => {
            Some(Dialect::Anthropic)
        }
        "input_text" | "output_text" | "input_image" => Some(Dialect::Responses),
        _ => None,
    })
}

/// Removes a message's reasoning, which may be signed for the history before it, and returns its texts.
fn take_reasoning(message: &mut Value) -> Vec<String> {
    let is_reasoning = |block: &Value| block["type"].as_str().is_some_and(|kind| REASONING_BLOCKS.contains(&kind));
    if is_reasoning(message) {
        return vec![content(&message.take()["summary"]).0];
    }
    let Some(fields) = message.as_object_mut() else { return Vec::new() };
    let removed = REASONING_FIELDS.iter().filter_map(|field| fields.shift_remove(*field));
    let mut texts: Vec<_> = removed.filter_map(|value| value.as_str().map(str::to_owned)).collect();
    if let Some(Value::Array(blocks)) = fields.get_mut("content") {
        let removed = blocks.extract_if(.., |block| is_reasoning(block));
        texts.extend(removed.map(|block| block["thinking"].as_str().unwrap_or("").to_owned()));
    }
    texts
}

fn parts(message: &Value) -> Vec<Part<'_>> {
    match message["role"].as_str() {
        None if message.is_null() => Vec::new(),
        None => vec![part(message)],
        Some("tool") if message["tool_call_id"].is_string() => {
            vec![Part::Result { id: string(message, "tool_call_id"), content: &message["content"], failed: false }]
        }
        Some(_) => {
            let calls = blocks(&message["tool_calls"]).iter().map(|call| {
                let (function, key) =
                    call.get("custom").map_or((&call["function"], "arguments"), |custom| (custom, "input"));
                Part::Call { id: string(call, "id"), name: string(function, "name"), input: &function[key] }
            });
            let content = blocks(&message["content"]).iter().chain(blocks(&message["refusal"])).map(part);
            content.filter(|part| !matches!(part, Part::Text(""))).chain(calls).collect()
        }
    }
}

fn string<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or("")
}

fn part(block: &Value) -> Part<'_> {
    let (text, source) = (|key| string(block, key), &block["source"]);
    if let Some(text) = block.as_str().or(block["text"].as_str()) {
        return Part::Text(text);
    }
    let url = [&block["image_url"], &block["image_url"]["url"], &source["url"]].into_iter().find_map(Value::as_str);
    match (text("type"), url) {
        ("tool_use", _) => Part::Call { id: text("id"), name: text("name"), input: &block["input"] },
        ("function_call", _) => Part::Call { id: text("call_id"), name: text("name"), input: &block["arguments"] },
        ("tool_result", _) => {
            Part::Result { id: text("tool_use_id"), content: &block["content"], failed: block["is_error"] == true }
        }
        ("function_call_output", _) => Part::Result { id: text("call_id"), content: &block["output"], failed: false },
        ("image" | "document", _) if source["type"] == "base64" => {
            Part::Image(image::from_base64(string(source, "media_type"), string(source, "data")))
        }
        ("image" | "image_url" | "input_image", Some(url)) => Part::Image(image::from_url(url)),
        _ => Part::Other(block),
    }
}

/// The text and the images of a result or a system prompt.
fn content(content: &Value) -> (String, Vec<Image>) {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for block in blocks(content) {
        match part(block) {
            Part::Text(text) => texts.push(text.to_owned()),
            Part::Image(image) => images.push(image),
            _ => texts.push(block.to_string()),
        }
    }
    (texts.join("\n"), images)
}
