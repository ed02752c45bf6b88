//! The ordinary ways in which editors and tools respell a text file without changing what it says.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

#[derive(Clone, Copy, Debug)]
pub enum Variant {
    ByteOrderMark,
    Crlf,
    BlankLines,
    NoFinalNewline,
    ReorderedKeys,
    PrettyPrinted,
}

pub const ALL: [Variant; 6] = [
    Variant::ByteOrderMark,
    Variant::Crlf,
    Variant::BlankLines,
    Variant::NoFinalNewline,
    Variant::ReorderedKeys,
    Variant::PrettyPrinted,
];

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    JsonLines,
    Markdown,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "json" => Some(Self::Json),
            "jsonl" => Some(Self::JsonLines),
            "md" => Some(Self::Markdown),
            _ => None,
        }
    }
}

/// Puts the files back when it is dropped.
pub struct Restore(Vec<(PathBuf, String)>);

impl Drop for Restore {
    fn drop(&mut self) {
        for (path, text) in &self.0 {
            fs::write(path, text).unwrap();
        }
    }
}

/// Respells each file that the variant applies to, if there is any.
pub fn apply(variant: Variant, files: &[PathBuf]) -> Option<Restore> {
    let change = |path: &PathBuf| {
        let (format, text) = (Format::of(path)?, fs::read_to_string(path).ok()?);
        fs::write(path, respell(variant, format, &text)?).unwrap();
        Some((path.clone(), text))
    };
    let changed: Vec<_> = files.iter().filter_map(change).collect();
    (!changed.is_empty()).then_some(Restore(changed))
}

fn respell(variant: Variant, format: Format, text: &str) -> Option<String> {
    let each_record = |write: fn(Value) -> String| {
        let records = serde_json::Deserializer::from_str(text).into_iter();
        records.map(|record| Some(write(record.ok()?) + "\n")).collect()
    };
    match (variant, format) {
        (Variant::ByteOrderMark, _) => Some(format!("\u{feff}{text}")),
        (Variant::Crlf, _) => Some(text.replace('\n', "\r\n")),
        (Variant::NoFinalNewline, _) => Some(text.trim_end_matches('\n').to_owned()),
        // A blank line inside Markdown is content.
        (Variant::BlankLines, Format::Markdown) => Some(format!("\n\n{text}\n\n")),
        (Variant::BlankLines, _) => Some(format!("\n{}", text.replace('\n', "\n\n"))),
        (Variant::ReorderedKeys | Variant::PrettyPrinted, Format::Markdown) => None,
        (Variant::ReorderedKeys, _) => each_record(|record| reversed(record).to_string()),
        (Variant::PrettyPrinted, _) => each_record(|record| format!("{record:#}")),
    }
}

fn reversed(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            Value::Object(fields.into_iter().rev().map(|(key, value)| (key, reversed(value))).collect())
        }
        Value::Array(values) => values.into_iter().map(reversed).collect(),
        other => other,
    }
}
