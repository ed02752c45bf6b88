//! What surrounds the messages: an array, a request body or lines.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use keepsake_core::Problem;
use serde::{Deserialize, Serialize};
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::jsonl;

const LIST_KEYS: [&str; 2] = ["messages", "input"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Shape {
    #[default]
    Array,
    /// The list goes under `key`. The fields that items stand for are null here, which keeps their places.
    Body {
        key: String,
        fields: Map<String, Value>,
    },
    Lines,
}

#[derive(Default)]
pub struct Document {
    pub shape: Shape,
    pub indent: Option<String>,
    /// Each with its offset.
    pub messages: Vec<(u64, Value)>,
    pub problems: Vec<Problem>,
}

/// An error is the cause, as a clause. It never quotes the file, which may hold a secret.
pub fn parse(bytes: &[u8]) -> Result<Document, String> {
    let text = jsonl::clean(bytes);
    let invalid = |error: serde_json::Error| {
        let cause = match error.to_string().starts_with("recursion limit") {
            true => "is nested past the limit of 127 levels",
            false if error.is_eof() => "is cut short",
            false => "is not valid",
        };
        format!("its JSON {cause} at line {}, column {}", error.line(), error.column())
    };
    let mut values = serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>();
    let first = match values.next().ok_or("it is empty")? {
        Ok(first) if first.get().starts_with('{') || !is_one_to_a_line(&text) => first,
        Err(error) if !is_one_to_a_line(&text) => return Err(invalid(error)),
        _ => return Ok(lines(bytes)),
    };
    let (mut shape, mut list) = (Shape::Array, first);
    if !first.get().starts_with('[') {
        let mut raw: BTreeMap<String, &RawValue> = serde_json::from_str(first.get()).map_err(invalid)?;
        let is_list = |key: &&str| raw.get(*key).is_some_and(|value| value.get().starts_with('['));
        let Some(key) = LIST_KEYS.into_iter().find(is_list).filter(|_| !raw.contains_key("role")) else {
            return Ok(lines(bytes));
        };
        list = raw.remove(key).unwrap_or(first);
        let mut fields: Map<String, Value> = serde_json::from_str(first.get()).map_err(invalid)?;
        fields[key] = Value::Null;
        shape = Shape::Body { key: key.to_owned(), fields };
    }
    if let Some(more) = values.next() {
        return Err(more.map_or_else(invalid, |_| "it holds more than one list".to_owned()));
    }
    let byte_order_mark = if bytes.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    let message = |raw: &RawValue| {
        let offset = byte_order_mark + raw.get().as_ptr().addr() - text.as_ptr().addr();
        serde_json::from_str(raw.get()).map(|message| (offset as u64, message))
    };
    let raw: Vec<&RawValue> = serde_json::from_str(list.get()).map_err(invalid)?;
    let messages = raw.into_iter().map(message).collect::<Result<_, _>>().map_err(invalid)?;
    let second_line = first.get().lines().skip(1).find(|line| !line.trim().is_empty());
    let indent = second_line.map(|line| line[..line.len() - line.trim_start().len()].to_owned());
    Ok(Document { shape, indent, messages, problems: Vec::new() })
}

/// Whether damaged text is JSON Lines. In an array or a body, a message is indented or has a comma after it.
pub fn is_one_to_a_line(text: &str) -> bool {
    let is_message = |line: &&str| line.starts_with('{') && line.trim_end().ends_with('}') && line.contains("\"role\"");
    text.lines().filter(is_message).nth(1).is_some()
}

fn lines(bytes: &[u8]) -> Document {
    let mut document = Document { shape: Shape::Lines, ..Document::default() };
    let read = jsonl::read_lines(bytes, 0, |offset, line| {
        let line = jsonl::clean(line);
        let problem = jsonl::parse_line(&line, offset, |message, _| document.messages.push((offset, message)));
        problem.into_iter().for_each(|problem| problem.add_to(&mut document.problems));
        ControlFlow::Continue(())
    });
    if let Some(end) = read.ok().filter(|end| *end < bytes.len() as u64) {
        document
            .problems
            .push(Problem::damage(Some(end), format!("The record at byte {end} is cut short, and was skipped")));
    }
    document
}

pub fn print(shape: Shape, indent: Option<&str>, messages: Vec<Value>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let whole = match shape {
        Shape::Array => Value::Array(messages),
        Shape::Body { key, mut fields } => {
            fields.insert(key, Value::Array(messages));
            Value::Object(fields)
        }
        Shape::Lines => {
            messages.iter().for_each(|message| jsonl::push_record(&mut bytes, message));
            return bytes;
        }
    };
    match indent {
        None => jsonl::push_record(&mut bytes, &whole),
        Some(indent) => {
            let mut serializer =
                Serializer::with_formatter(&mut bytes, PrettyFormatter::with_indent(indent.as_bytes()));
            whole.serialize(&mut serializer).expect("memory takes every write");
            bytes.push(b'\n');
        }
    }
    bytes
}
