//! Sessions, messages and parts, which are the same JSON in the database and in an export file.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use keepsake_core::{Image, Item, Kind, Outcome};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::tools::{self, Facts};
use crate::{Result, image};

/// What opencode sends in place of an output that it has pruned.
const CLEARED: &str = "[Old tool result content cleared]";

/// A session's messages, newest first, read as they are asked for.
pub type Messages<'a> = &'a mut dyn Iterator<Item = Result<Message>>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Header {
    pub id: String,
    pub directory: PathBuf,
    pub title: String,
    pub slug: Option<String>,
    pub time: Option<Times>,
    pub version: String,
    pub revert: Option<Revert>,
    pub permission: Value,
    pub metadata: Value,
    #[serde(skip)]
    pub removals: Vec<Removal>,
}

/// An undo. Its rows stay until the next prompt deletes them.
#[derive(Clone, Debug, Deserialize)]
pub struct Revert {
    #[serde(rename = "messageID")]
    pub message: String,
    #[serde(rename = "partID")]
    pub part: Option<String>,
}

/// A message was deleted, or lost a part, at the time in the event's id.
#[derive(Clone, Debug)]
pub struct Removal {
    pub event: String,
    pub message: String,
}

#[derive(Clone, Debug)]
pub struct Message {
    pub id: String,
    /// When its row was last written. An export file does not say.
    pub written: Option<i64>,
    /// `None` if it cannot be read.
    pub info: Option<Arc<Info>>,
    pub parts: Vec<Arc<Part>>,
}

#[derive(Debug, Deserialize)]
pub struct Info {
    pub role: Role,
    pub time: Times,
    #[serde(rename = "parentID")]
    pub parent: Option<String>,
    pub agent: Option<String>,
    /// The model that a user's message chose.
    pub model: Option<Model>,
    pub finish: Option<String>,
    pub error: Option<Failure>,
    tokens: Option<Tokens>,
    /// On a user's message this field holds whole diffs instead.
    #[serde(default, deserialize_with = "is_true")]
    pub summary: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    User,
    Assistant,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Times {
    pub created: i64,
    pub completed: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, serde::Serialize)]
pub struct Model {
    #[serde(rename = "providerID")]
    pub provider: String,
    #[serde(rename = "modelID", alias = "id")]
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct Failure {
    pub name: String,
    #[serde(default)]
    data: Value,
}

/// The five counts do not overlap.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Tokens {
    input: f64,
    output: f64,
    reasoning: f64,
    cache: CacheTokens,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct CacheTokens {
    read: f64,
    write: f64,
}

fn is_true<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    Ok(<&RawValue>::deserialize(deserializer)?.get() == "true")
}

impl Failure {
    pub fn sentence(&self) -> &str {
        self.data["message"].as_str().unwrap_or(&self.name)
    }
}

impl Info {
    pub fn parse(json: &str) -> Option<Arc<Self>> {
        serde_json::from_str(json).ok()
    }

    /// The provider's input and output counts for a request that held the window, which a summary's does not.
    pub fn usage(&self) -> Option<(u64, u64)> {
        let tokens = self.tokens.as_ref().filter(|_| !self.summary)?;
        let input = (tokens.input + tokens.cache.read + tokens.cache.write) as u64;
        (input > 0).then_some((input, (tokens.output + tokens.reasoning) as u64))
    }

    pub fn is_finished_summary(&self) -> bool {
        self.summary && self.finish.is_some() && self.error.is_none()
    }
}

impl Message {
    /// What makes this message the question of a compaction.
    pub fn compaction(&self) -> Option<&Compaction> {
        self.parts.iter().find_map(|part| match &part.content {
            Content::Compaction(compaction) => Some(compaction),
            _ => None,
        })
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.parts.iter().flat_map(|part| match &part.content {
            Content::Items(items) => items.as_slice(),
            _ => &[],
        })
    }
}

#[derive(Debug)]
pub struct Part {
    pub id: String,
    pub content: Content,
    /// When opencode cleared its output.
    pub pruned: Option<i64>,
    /// When its row was last written. An export file does not say.
    pub written: Option<i64>,
}

#[derive(Debug)]
pub enum Content {
    /// What the model is sent, which for most kinds of part is nothing.
    Items(Vec<Item>),
    Compaction(Compaction),
    Unreadable,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Compaction {
    pub auto: bool,
    pub overflow: bool,
    pub tail_start_id: Option<String>,
}

#[derive(Deserialize)]
struct Text<'a> {
    text: Arc<str>,
    #[serde(default)]
    synthetic: bool,
    #[serde(default)]
    ignored: bool,
    #[serde(default)]
    time: PartTimes,
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct PartTimes {
    start: Option<i64>,
    compacted: Option<i64>,
}

#[derive(Deserialize)]
struct File {
    mime: String,
    url: String,
}

#[derive(Deserialize)]
struct Tool<'a> {
    tool: String,
    #[serde(rename = "callID")]
    call: String,
    #[serde(borrow)]
    state: ToolState<'a>,
}

#[derive(Deserialize)]
struct ToolState<'a> {
    status: String,
    input: Option<Value>,
    #[serde(alias = "error")]
    output: Option<Arc<str>>,
    /// It repeats the output for display, often several times over, so it is only skipped.
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
    #[serde(default)]
    attachments: Vec<File>,
    #[serde(default)]
    time: PartTimes,
}

/// The one field that every part has. It is found without reading on where it comes first, as it mostly does.
fn type_of(json: &str) -> Option<&str> {
    #[derive(Deserialize)]
    struct Typed<'a> {
        r#type: &'a str,
    }
    match json.strip_prefix(r#"{"type":""#) {
        Some(rest) => Some(rest.split_once('"')?.0),
        None => serde_json::from_str(json).ok().map(|typed: Typed<'_>| typed.r#type),
    }
}

pub fn timestamp(milliseconds: i64) -> Option<Timestamp> {
    Timestamp::from_millisecond(milliseconds).ok()
}

impl Part {
    pub fn parse(id: String, json: &str, info: Option<&Info>, directory: &std::path::Path) -> Self {
        let mut part = Self { id, content: Content::Unreadable, pruned: None, written: None };
        if let Some(content) = info.and_then(|info| part.read(json, info, directory)) {
            part.content = content;
        }
        part
    }

    fn read(&mut self, json: &str, info: &Info, directory: &std::path::Path) -> Option<Content> {
        let mut started = None;
        let mut items = match type_of(json)? {
            "compaction" => return serde_json::from_str(json).ok().map(Content::Compaction),
            name @ ("text" | "reasoning") => {
                let text: Text<'_> = serde_json::from_str(json).ok()?;
                started = text.time.start;
                let kind = match (name, info.role) {
                    ("reasoning", _) => Some(Kind::Reasoning),
                    (_, Role::Assistant) => Some(Kind::Answer),
                    _ if text.ignored => None,
                    _ if text.synthetic => Some(text.kind_that_we_wrote().unwrap_or(Kind::Injected)),
                    _ => Some(Kind::Prompt),
                };
                let kind = kind.filter(|_| !text.text.is_empty());
                Vec::from_iter(kind.map(|kind| Item::new(kind, &[&self.id], text.text)))
            }
            "file" => {
                let file: File = serde_json::from_str(json).ok()?;
                // The text of these follows as a synthetic part.
                let is_sent = !matches!(file.mime.as_str(), "text/plain" | "application/x-directory");
                Vec::from_iter(is_sent.then(|| Item { images: vec![file.image()], ..self.item(Kind::Image, "") }))
            }
            "subtask" => vec![self.item(Kind::Injected, "The following tool was executed by the user")],
            "tool" => {
                let tool: Tool<'_> = serde_json::from_str(json).ok()?;
                started = tool.state.time.start;
                self.pruned = tool.state.time.compacted;
                self.tool_items(tool, directory)
            }
            _ => Vec::new(),
        };
        for item in &mut items {
            item.time = timestamp(started.unwrap_or(info.time.created));
        }
        Some(Content::Items(items))
    }

    fn item(&self, kind: Kind, text: impl Into<Arc<str>>) -> Item {
        Item::new(kind, &[&self.id], text)
    }

    fn tool_items(&self, Tool { tool: name, call, state }: Tool<'_>, directory: &std::path::Path) -> Vec<Item> {
        let input = state.input.unwrap_or_else(|| json!({}));
        let facts = Facts::of(&name, state.metadata);
        let mut item = Item::tool(&call, &name, input.to_string());
        let output = state.output.unwrap_or_default();
        let mut skill = None;
        match state.status.as_str() {
            "completed" if self.pruned.is_some() => item.set_result(CLEARED, facts.outcome()),
            // A skill's text has to outlast the call that loaded it, so it becomes an item of its own.
            "completed" if name == "skill" && output.starts_with("<skill_content") => {
                item.set_result("The skill's text follows.", Outcome::Succeeded);
                skill = Some(self.item(Kind::Instructions, output));
            }
            "completed" => {
                item.set_result(output, facts.outcome());
                item.images = state.attachments.iter().map(File::image).collect();
            }
            "error" => item.set_result(tools::interrupted_output(state.metadata).unwrap_or(output), Outcome::Failed),
            _ => {}
        }
        item.effects = tools::effects(&item, &input, &facts, directory);
        item.native.fields = facts.to_fields();
        std::iter::once(item).chain(skill).collect()
    }
}

impl Text<'_> {
    fn kind_that_we_wrote(&self) -> Option<Kind> {
        let metadata: Value = serde_json::from_str(self.metadata?.get()).ok()?;
        Kind::deserialize(&metadata["keepsake"]["kind"]).ok()
    }
}

impl File {
    fn image(&self) -> Image {
        image::from_url(&self.url)
    }
}
