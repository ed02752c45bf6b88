//! The lines of a rollout, parsed no deeper than they are needed.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::LazyLock;

use memchr::memmem::{self, Finder};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::jsonl;

#[derive(Deserialize)]
pub struct Record<'a> {
    #[serde(rename = "type", borrow)]
    pub kind: Cow<'a, str>,
    #[serde(default, borrow)]
    pub timestamp: Cow<'a, str>,
    pub ordinal: Option<u64>,
    #[serde(borrow)]
    pub payload: Option<&'a RawValue>,
    #[serde(borrow)]
    pub metadata: Option<&'a RawValue>,
}

impl<'a> Record<'a> {
    pub fn payload<T: Deserialize<'a>>(&self) -> Option<T> {
        parse(self.payload?)
    }
}

pub fn parse<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Option<T> {
    serde_json::from_str(raw.get()).ok()
}

/// What `view` makes of the last record on a line that it accepts.
pub fn inspect<T>(line: &[u8], mut view: impl FnMut(&Record<'_>) -> Option<T>) -> Option<T> {
    let mut found = None;
    jsonl::parse_line(&jsonl::clean(line), 0, |record, _| found = view(&record).or(found.take()));
    found
}

/// What a line surely holds, as far as its start tells.
#[derive(PartialEq)]
pub enum Glance {
    /// The interface's copy of an item. These are a third of a file.
    ForDisplay,
    ResponseItem,
    Unknown,
}

pub fn glance(line: &[u8]) -> Glance {
    const COPIES: [&[u8]; 6] =
        [b"item_completed", b"exec_command_", b"patch_apply_", b"mcp_tool_call_", b"agent_", b"user_message"];
    static PAYLOAD: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(br#","payload":{"type":""#));
    static NEXT_RECORD: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(br#"{"timestamp":"#));
    let head = &line[..line.len().min(400)];
    let Some(at) = PAYLOAD.find(head) else { return Glance::Unknown };
    let (envelope, payload) = (&head[..at], &head[at + PAYLOAD.needle().len()..]);
    let is_copy = || {
        COPIES.iter().any(|name| payload.starts_with(name))
            && [&b"SubAgentActivity"[..], b"ContextCompaction"].iter().all(|name| memmem::find(payload, name).is_none())
    };
    let glance = match envelope {
        _ if envelope.ends_with(br#""type":"response_item""#) => Glance::ResponseItem,
        _ if envelope.ends_with(br#""type":"event_msg""#) && is_copy() => Glance::ForDisplay,
        _ => return Glance::Unknown,
    };
    // A crash can join another record to this line, or overwrite the start of the next.
    let is_alone = memchr::memchr_iter(b'{', envelope).count() == 1
        && NEXT_RECORD.find(&line[at..]).is_none()
        && memchr::memchr(0, line).is_none();
    if is_alone { glance } else { Glance::Unknown }
}

/// The first `session_meta` of a file. Later ones are replayed from a parent.
#[derive(Clone, Debug, Deserialize)]
pub struct Meta {
    pub id: String,
    pub cwd: Option<PathBuf>,
    pub cli_version: Option<String>,
    pub forked_from_id: Option<String>,
    parent_thread_id: Option<String>,
    #[serde(default)]
    pub source: Value,
    pub history_base: Option<Base>,
}

impl Meta {
    pub fn parent(&self) -> Option<String> {
        let spawned_by = self.source["subagent"]["thread_spawn"]["parent_thread_id"].as_str();
        self.parent_thread_id.as_deref().or(spawned_by).map(str::to_owned)
    }
}

/// The start of another file, which this file continues.
#[derive(Clone, Debug, Deserialize)]
pub struct Base {
    /// Despite its name in the file, this is the last id in the other file's name.
    #[serde(rename = "thread_id")]
    pub rollout: String,
    pub end_ordinal_exclusive: u64,
    pub end_byte_offset: u64,
}

#[derive(Deserialize)]
pub struct Compacted<'a> {
    #[serde(default)]
    pub message: String,
    #[serde(borrow)]
    pub replacement_history: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
pub struct Event<'a> {
    #[serde(rename = "type", borrow)]
    pub kind: Cow<'a, str>,
    pub model_context_window: Option<u64>,
    pub turn_attribution: Option<serde::de::IgnoredAny>,
    pub info: Option<Usage>,
    #[serde(default)]
    pub error: Value,
    pub num_turns: Option<usize>,
    pub thread_name: Option<String>,
    pub item: Option<DisplayItem>,
    pub started_at_ms: Option<u64>,
    pub completed_at_ms: Option<u64>,
}

#[derive(Deserialize)]
pub struct DisplayItem {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub id: String,
    pub agent_thread_id: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub struct Usage {
    /// A lifetime sum. It serves only to tell a new count from a repeated one.
    #[serde(default)]
    pub total_token_usage: Tokens,
    pub last_token_usage: Tokens,
    pub model_context_window: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Tokens {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub total_tokens: u64,
}

#[derive(Deserialize)]
pub struct TurnContext {
    pub cwd: Option<PathBuf>,
    pub model: Option<String>,
    #[serde(default)]
    pub sandbox_policy: Value,
}

/// Any item of the model's history.
#[derive(Deserialize)]
pub struct ResponseItem<'a> {
    #[serde(rename = "type", default, borrow)]
    pub kind: Cow<'a, str>,
    pub id: Option<String>,
    pub role: Option<String>,
    pub phase: Option<String>,
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub call_id: Option<String>,
    #[serde(borrow, alias = "input", alias = "action")]
    pub arguments: Option<&'a RawValue>,
    #[serde(borrow, alias = "output", alias = "tools")]
    pub content: Option<&'a RawValue>,
    #[serde(borrow)]
    pub summary: Option<&'a RawValue>,
    /// A generated image.
    #[serde(borrow)]
    pub result: Option<&'a RawValue>,
    #[serde(rename = "internal_chat_message_metadata_passthrough")]
    pub origin: Option<Origin>,
}

/// Who wrote each part of a message.
#[derive(Default, Deserialize)]
pub struct Origin {
    pub content_item_kinds: Option<Vec<String>>,
    #[serde(default)]
    pub content_item_metadata: Value,
}

#[derive(Default, Deserialize)]
pub struct Part {
    pub text: Option<String>,
    pub image_url: Option<String>,
    pub detail: Option<String>,
}

/// An item's [`keepsake_core::Native::fields`]: what the writer needs besides its text.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Fields {
    /// The item's type, where its kind does not imply it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub form: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Codex's name for what wrote the text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// Where Codex cuts this output, in tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_limit: Option<u64>,
    /// An attached image came before the text of its prompt.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub leads: bool,
    /// How the text and images were laid out, if as a list.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Shape>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Shape {
    /// So many bytes of text.
    Text(usize),
    Image {
        detail: Option<String>,
    },
}

impl Fields {
    pub fn of(item: &keepsake_core::Item) -> Self {
        item.native.fields.as_deref().and_then(|fields| serde_json::from_str(fields).ok()).unwrap_or_default()
    }

    pub fn store(&self, item: &mut keepsake_core::Item) {
        item.native.fields = serde_json::to_string(self).ok().filter(|fields| fields != "{}").map(Into::into);
    }
}
