//! From a transcript's lines to the records of its tree. Each line is parsed once, and only what is sent is kept.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;
use keepsake_core::{Image, Item, Kind, NativeCompaction, Outcome, Problem};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::attachment::Attachment;
use super::content::{self, Content};
use super::tools;
use crate::jsonl;

/// The records of a stretch of a transcript, and what its other lines say about the session.
#[derive(Default)]
pub struct Transcript {
    /// Whether a record held a message in a form that we do not know.
    pub has_unknown_messages: bool,
    pub records: Vec<Record>,
    pub problems: Vec<Problem>,
    pub facts: Facts,
    /// The branch that the agent last pointed at, and how many records came before that line.
    pub chosen_leaf: Option<(String, usize)>,
    /// A sub-agent's file holds the side chain. In any other, such records are not the session's.
    pub is_side_chain: bool,
}

#[derive(Default)]
pub struct Facts {
    pub cwd: Option<String>,
    pub version: Option<String>,
    pub custom_title: Option<String>,
    pub generated_title: Option<String>,
    pub permission_mode: Option<String>,
    /// Names the plan file.
    pub slug: Option<String>,
    pub forked_from: Option<String>,
    /// The only name that shows `[1m]`.
    pub requested_model: Option<String>,
}

pub struct Record {
    pub uuid: String,
    pub parent: Option<String>,
    pub offset: u64,
    pub time: Option<Timestamp>,
    pub body: Body,
}

pub enum Body {
    /// A user message, an attachment or a command's echo.
    Given {
        items: Vec<Item>,
        results: Vec<ToolResult>,
        is_message: bool,
    },
    /// One or more blocks of a response.
    Response(Response),
    /// An error that is shown as a response, and never sent.
    ApiError(Arc<str>),
    Boundary(Box<Boundary>),
    /// The results of these calls are no longer sent.
    Cleared(Vec<String>),
    /// Holds nothing, but other records can hang on it.
    Link,
}

pub struct ToolResult {
    pub call_id: String,
    pub text: Arc<str>,
    pub images: Vec<Image>,
    pub outcome: Outcome,
    /// The content as it stands, if it has blocks that are neither text nor image.
    pub record: Option<Arc<str>>,
}

pub struct Response {
    pub id: String,
    pub model: Option<String>,
    pub items: Vec<Item>,
    /// Input and output tokens.
    pub usage: (u64, Option<u64>),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Boundary {
    trigger: Option<String>,
    pre_tokens: Option<u64>,
    post_tokens: Option<u64>,
    duration_ms: Option<u64>,
    pub preserved_messages: Option<Preserved>,
    pub preserved_segment: Option<Preserved>,
}

/// Records from before a boundary that stay in the context, after the anchor.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Preserved {
    pub anchor_uuid: String,
    pub uuids: Vec<String>,
    pub head_uuid: String,
    pub tail_uuid: String,
}

impl Boundary {
    pub fn compaction(&self, time: Option<Timestamp>, summary: Option<Arc<str>>) -> NativeCompaction {
        let known = |count: Option<u64>| count.filter(|count| *count > 0);
        let (pre_tokens, post_tokens) = (known(self.pre_tokens), known(self.post_tokens));
        NativeCompaction {
            time,
            trigger: self.trigger.clone(),
            pre_tokens,
            post_tokens,
            duration_ms: self.duration_ms,
            summary,
            error: None,
        }
    }
}

/// Whatever differs between record types stays raw, so that a type we do not know cannot fail.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Line<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    subtype: Raw<'a>,
    uuid: Raw<'a>,
    parent_uuid: Raw<'a>,
    timestamp: Raw<'a>,
    prompt_id: Raw<'a>,
    is_sidechain: Raw<'a>,
    is_meta: Raw<'a>,
    is_compact_summary: Raw<'a>,
    is_api_error_message: Raw<'a>,
    message: Raw<'a>,
    attachment: Raw<'a>,
    rendered: Raw<'a>,
    content: Raw<'a>,
    compact_metadata: Raw<'a>,
    microcompact_metadata: Raw<'a>,
    cwd: Raw<'a>,
    version: Raw<'a>,
    slug: Raw<'a>,
    permission_mode: Raw<'a>,
    requested_model: Raw<'a>,
    forked_from: Raw<'a>,
    leaf_uuid: Raw<'a>,
    custom_title: Raw<'a>,
    ai_title: Raw<'a>,
}

type Raw<'a> = Option<&'a RawValue>;

fn value<'a, T: Deserialize<'a>>(raw: Raw<'a>) -> Option<T> {
    serde_json::from_str(raw?.get()).ok()
}

fn is_set(flag: Raw<'_>) -> bool {
    flag.is_some_and(|flag| flag.get() == "true")
}

#[derive(Deserialize)]
struct Message<'a> {
    id: Option<String>,
    model: Option<String>,
    #[serde(default, borrow)]
    content: Content<'a>,
    /// Counts in a form that we do not know must not cost the message.
    #[serde(borrow)]
    usage: Raw<'a>,
}

#[derive(Deserialize)]
struct Usage {
    #[serde(rename = "type")]
    kind: Option<String>,
    input_tokens: Option<u32>,
    cache_creation_input_tokens: Option<u32>,
    cache_read_input_tokens: Option<u32>,
    output_tokens: Option<u32>,
    iterations: Option<Vec<Usage>>,
}

impl Usage {
    /// With several iterations, the top level is their sum. Only the main model's last one is the context.
    fn counts(&self) -> (u64, Option<u64>) {
        let mut iterations = self.iterations.iter().flatten();
        let usage = iterations.rfind(|iteration| iteration.kind.as_deref() == Some("message")).unwrap_or(self);
        let inputs = [usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens];
        (inputs.into_iter().flatten().map(u64::from).sum(), usage.output_tokens.map(u64::from))
    }
}

impl Transcript {
    pub fn add_line(&mut self, offset: u64, line: &[u8]) {
        let line = jsonl::clean(line);
        if let Some(problem) = jsonl::parse_line(&line, offset, |line: Line, _| self.add(offset, &line)) {
            problem.add_to(&mut self.problems);
        }
    }

    fn add(&mut self, offset: u64, line: &Line<'_>) {
        if is_set(line.is_sidechain) && !self.is_side_chain {
            return;
        }
        self.facts.note(line);
        if line.kind == "last-prompt" {
            self.chosen_leaf = value(line.leaf_uuid).map(|leaf| (leaf, self.records.len()));
        }
        let Some(uuid) = value::<String>(line.uuid) else { return };
        let timestamp: Option<&str> = value(line.timestamp);
        let time = timestamp.and_then(|time| time.parse().ok());
        // A copy has a new uuid, but keeps its time and its prompt's id.
        let identity = [timestamp.unwrap_or(&uuid), value(line.prompt_id).unwrap_or("")];
        let mut body = self.body(line, &uuid, identity).unwrap_or_else(|| {
            let message = format!("The message at byte {offset} has an unexpected shape, and was skipped");
            Problem::damage(Some(offset), message).add_to(&mut self.problems);
            Body::Link
        });
        self.has_unknown_messages |= line.message.is_some() && matches!(body, Body::Link);
        if let Body::Given { items, .. } | Body::Response(Response { items, .. }) = &mut body {
            for item in items {
                (item.time, item.offsets) = (time, vec![offset]);
            }
        }
        self.records.push(Record { uuid, parent: value(line.parent_uuid), offset, time, body });
    }

    fn body(&mut self, line: &Line<'_>, uuid: &str, identity: [&str; 2]) -> Option<Body> {
        let given = |items| Body::Given { items, results: Vec::new(), is_message: false };
        Some(match (&*line.kind, value(line.subtype)) {
            ("user", _) => {
                let content = value::<Message>(line.message)?.content;
                let mut items = user_items(&content, identity, is_set(line.is_meta));
                if is_set(line.is_compact_summary) {
                    items = vec![Item::new(Kind::Summary, &identity, content.text())];
                }
                Body::Given { items, results: results(&content, line.message), is_message: true }
            }
            ("assistant", _) if is_set(line.is_api_error_message) => {
                Body::ApiError(value::<Message>(line.message)?.content.text())
            }
            ("assistant", _) => Body::Response(response(value(line.message)?, line, uuid)),
            ("attachment", _) => match value::<Attachment>(line.attachment) {
                Some(attachment) if attachment.is_queued_prompt() => {
                    let is_typed = attachment.command_mode.as_deref().is_none_or(|mode| mode == "prompt");
                    given(user_items(&attachment.prompt?, identity, !is_typed))
                }
                Some(attachment) => {
                    self.facts.requested_model =
                        attachment.model().map(str::to_owned).or(self.facts.requested_model.take());
                    given(attachment.item(&identity, line.attachment?, line.rendered).into_iter().collect())
                }
                None => Body::Link,
            },
            ("system", Some("compact_boundary")) => {
                Body::Boundary(Box::new(value(line.compact_metadata).unwrap_or_default()))
            }
            ("system", Some("local_command")) => {
                given(user_items(&value(line.content).unwrap_or_default(), identity, false))
            }
            ("system", Some("microcompact_boundary")) => {
                let ids = value::<Value>(line.microcompact_metadata)
                    .and_then(|facts| Vec::deserialize(&facts["compactedToolIds"]).ok());
                Body::Cleared(ids.unwrap_or_default())
            }
            _ => Body::Link,
        })
    }
}

impl Facts {
    fn note(&mut self, line: &Line<'_>) {
        let update = |fact: &mut Option<String>, raw: Raw<'_>| *fact = value(raw).or(fact.take());
        update(&mut self.version, line.version);
        update(&mut self.custom_title, line.custom_title);
        update(&mut self.generated_title, line.ai_title);
        update(&mut self.permission_mode, line.permission_mode);
        update(&mut self.slug, line.slug);
        update(&mut self.requested_model, line.requested_model);
        if self.cwd.is_none() {
            self.cwd = value(line.cwd);
        }
        if self.forked_from.is_none() {
            self.forked_from =
                value::<Value>(line.forked_from).and_then(|fork| Some(fork["sessionId"].as_str()?.to_owned()));
        }
    }
}

/// Pictures come after the words, so that they can be attached to them.
fn user_items(content: &Content<'_>, identity: [&str; 2], is_meta: bool) -> Vec<Item> {
    let new = |kind, place: usize, text| Item::new(kind, &[identity[0], identity[1], &place.to_string()], text);
    let blocks = || content.0.iter().enumerate();
    let texts = blocks().filter(|(_, block)| block.kind == "text" && !block.text.0.is_empty());
    let mut items: Vec<Item> = texts
        .map(|(place, block)| new(content::kind_of_user_text(&block.text.0, is_meta), place, block.text.0.clone()))
        .collect();
    let attached = items.iter().any(|item| item.kind == Kind::Prompt);
    let images = blocks().filter_map(|(place, block)| Some((place, block.image()?)));
    items.extend(images.map(|(place, image)| Item {
        images: vec![image],
        attached,
        ..new(Kind::Image, place, Arc::default())
    }));
    items
}

fn results(content: &Content<'_>, message: Raw<'_>) -> Vec<ToolResult> {
    let results = content.0.iter().enumerate().filter(|(_, block)| block.kind == "tool_result");
    let result = |(place, block): (usize, &content::Block<'_>)| {
        let is_plain = block.content.0.iter().all(|part| matches!(&*part.kind, "text" | "image" | "document"));
        ToolResult {
            call_id: block.id.to_string(),
            text: block.content.text(),
            images: block.content.0.iter().filter_map(content::Block::image).collect(),
            outcome: if block.is_error == Some(true) { Outcome::Failed } else { Outcome::Succeeded },
            record: (!is_plain).then(|| raw_block(message, place)["content"].to_string().into()),
        }
    };
    results.map(result).collect()
}

fn response(message: Message<'_>, line: &Line<'_>, uuid: &str) -> Response {
    let item = |(place, block): (usize, content::Block<'_>)| match &*block.kind {
        "text" => Item::new(Kind::Answer, &[], block.text.0),
        "tool_use" => {
            let input = block.input.map_or("{}", RawValue::get);
            // A pretty-printed or spaced transcript holds the same call.
            let is_spaced = input.starts_with("{\n")
                || input.starts_with("{\r")
                || input.split_once("\":").is_some_and(|(_, rest)| rest.starts_with(' '));
            let input = if is_spaced {
                value::<Value>(block.input).unwrap_or_default().to_string().into()
            } else {
                Cow::Borrowed(input)
            };
            let effects = tools::effects_of_call(&block.name, &input, value::<String>(line.cwd).as_deref());
            Item { effects, ..Item::tool(&block.id, &block.name, &*input) }
        }
        "thinking" | "redacted_thinking" => Item::new(Kind::Reasoning, &[], block.text.0),
        // The provider's own tools leave signed blocks, which can no more follow an edit than thinking can.
        _ => Item::new(Kind::Reasoning, &[], raw_block(line.message, place).to_string()),
    };
    let items = message.content.0.into_iter().enumerate().map(item);
    Response {
        id: message.id.unwrap_or_else(|| uuid.to_owned()),
        model: message.model.filter(|model| model != "<synthetic>"),
        items: items.filter(|item| item.kind != Kind::Answer || !item.text.is_empty()).collect(),
        usage: value(message.usage).as_ref().map_or((0, None), Usage::counts),
    }
}

fn raw_block(message: Raw<'_>, place: usize) -> Value {
    value::<Value>(message).map(|message| message["content"][place].clone()).unwrap_or_default()
}
