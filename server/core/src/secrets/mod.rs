//! Finding credentials in text, and replacing them.
//!
//! One pass looks for keywords, and a matcher runs only where its keyword stands.

mod named;
mod private_key;
mod redactor;
#[cfg(test)]
mod tests;
mod tokens;
mod url;
mod value;

use std::fmt;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind};
use rustc_hash::FxHashSet;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

pub use redactor::Redactor;
pub use value::{could_be_value, is_specific};

use crate::{Effect, Item, text};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Secret {
    /// What it is, such as "GitHub token".
    pub rule: &'static str,
    /// The exact text to replace. A weak password comes with its surroundings, so that other text is left alone.
    pub value: String,
}

impl Secret {
    /// As [`Redactor::new`] takes it.
    pub fn labelled(&self) -> (String, String) {
        (self.value.clone(), self.rule.to_owned())
    }

    /// Enough to tell what kind of key it is. A short value shows nothing.
    pub fn masked(&self) -> String {
        let shown = if self.value.len() >= 20 { text::start(&self.value, 4) } else { "" };
        format!("{}********", text::one_line(shown, 4))
    }

    /// Twenty bits: enough to tell a user's secrets apart, while one guess in a million matches by chance.
    pub fn fingerprint(&self) -> String {
        format!("{:05x}", xxh3_64(self.value.as_bytes()) >> 44)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Secret({}, {})", self.rule, self.fingerprint())
    }
}

/// Each distinct secret, in the order of first appearance.
pub fn in_text(text: &str) -> Vec<Secret> {
    let mut found = Vec::new();
    scan(text, &mut found);
    distinct(found)
}

/// The text, with the secrets that it gives away itself replaced.
pub fn redacted(text: &str) -> String {
    Redactor::new(in_text(text).iter().map(Secret::labelled)).text(text).into_owned()
}

/// Each distinct secret in an item's text, input, effects, documents and source record. Pictures and signatures are not read.
pub fn in_item(item: &Item) -> Vec<Secret> {
    let mut found = Vec::new();
    scan(&item.text, &mut found);
    item.images.iter().filter(|image| image.is_text()).for_each(|image| scan(&image.data, &mut found));
    for source in item.call.iter().map(|call| &call.input).chain(&item.native.record) {
        match serde_json::from_str(source) {
            Ok(json) => scan_json("", &json, &mut found),
            Err(_) => scan(source, &mut found),
        }
    }
    for effect in &mut item.effects.clone() {
        effect_texts(effect).into_iter().for_each(|text| scan(text, &mut found));
    }
    distinct(found)
}

fn effect_texts(effect: &mut Effect) -> Vec<&mut String> {
    match effect {
        Effect::UserReply => Vec::new(),
        Effect::Read { path, .. } | Effect::Edit { path } | Effect::UserEdit { path } => vec![path],
        Effect::Command { line: text, .. } | Effect::Search { query: text } | Effect::Delegate { session: text } => {
            vec![text]
        }
        Effect::Todos(tasks) => tasks.iter_mut().map(|task| &mut task.text).collect(),
        Effect::Task(task) => vec![&mut task.text],
    }
}

fn scan_json(field: &str, json: &Value, found: &mut Vec<Secret>) {
    match json {
        Value::String(text) if !is_opaque(field, text) => {
            scan(text, found);
            found.extend(named::in_field(field, text).map(|rule| Secret { rule, value: text.clone() }));
        }
        Value::Array(values) => values.iter().for_each(|value| scan_json(field, value, found)),
        Value::Object(fields) => fields.iter().for_each(|(field, value)| scan_json(field, value, found)),
        _ => {}
    }
}

/// Whether a field holds a picture, a signature or encrypted reasoning.
fn is_opaque(field: &str, text: &str) -> bool {
    let head = text::start(text, 256);
    field.ends_with("ignature")
        || field.starts_with("encrypted")
        || (head.starts_with("data:") && head.contains(";base64,"))
        || (matches!(field, "data" | "base64") && head.len() == 256 && head.bytes().all(value::is_base64))
}

fn distinct(mut found: Vec<Secret>) -> Vec<Secret> {
    let mut seen = FxHashSet::default();
    found.retain(|secret| seen.insert(secret.value.clone()));
    found
}

#[derive(Clone, Copy)]
enum Matcher {
    Token(&'static tokens::Format),
    PrivateKey,
    Url,
    Header,
    Assignment,
}

/// What a matcher made of the text at its keyword.
struct Reading {
    secret: Option<(&'static str, Range<usize>)>,
    /// The same keyword is not tried again before this offset, which keeps the scan linear.
    end: usize,
}

impl Reading {
    fn nothing(end: usize) -> Self {
        Self { secret: None, end }
    }

    fn secret(rule: &'static str, span: Range<usize>) -> Self {
        Self { end: span.end, secret: Some((rule, span)) }
    }
}

static KEYWORDS: LazyLock<(AhoCorasick, Vec<Matcher>)> = LazyLock::new(|| {
    let formats = tokens::FORMATS.iter().map(|format| (format.keywords, Matcher::Token(format)));
    let others = [
        (private_key::KEYWORDS, Matcher::PrivateKey),
        (url::KEYWORDS, Matcher::Url),
        (named::HEADER_KEYWORDS, Matcher::Header),
        (named::KEYWORDS, Matcher::Assignment),
    ];
    let (keywords, matchers): (Vec<&str>, Vec<Matcher>) = formats
        .chain(others)
        .flat_map(|(keywords, matcher)| keywords.iter().map(move |keyword| (*keyword, matcher)))
        .unzip();
    // The vectorized search takes at most 64 keywords, and only case-sensitive ones.
    debug_assert!(keywords.len() <= 64);
    let searcher = AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .kind(Some(AhoCorasickKind::NoncontiguousNFA))
        .build(keywords)
        .expect("the keywords are few and short");
    (searcher, matchers)
});

fn scan(text: &str, found: &mut Vec<Secret>) {
    let (searcher, matchers) = &*KEYWORDS;
    let mut resume = [0; 64];
    let mut from = 0;
    while let Some(hit) = searcher.find(Input::new(text).range(from..)) {
        let keyword = hit.pattern().as_usize();
        from = hit.end();
        if hit.start() < resume[keyword] {
            continue;
        }
        let reading = match matchers[keyword] {
            Matcher::Token(format) => format.read(text, hit.range()),
            Matcher::PrivateKey => private_key::read(text, hit.range(), resume[keyword]),
            Matcher::Url => url::read(text, hit.range()),
            Matcher::Header => named::read_header(text, hit.range()),
            Matcher::Assignment => named::read_assignment(text, hit.range()),
        };
        resume[keyword] = reading.end;
        if let Some((rule, span)) = reading.secret {
            from = from.max(span.end);
            let value = &text[span];
            found.push(Secret { rule: tokens::rule_of(value).unwrap_or(rule), value: value.to_owned() });
        }
    }
}
