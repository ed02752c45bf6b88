//! The unit of a context window: what can be counted, marked, kept or removed.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ItemId, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    /// What the user typed.
    Prompt,
    Answer,
    /// A call with its result, so that a pair cannot be split.
    Tool,
    /// A picture or document that the user attached.
    Image,
    /// Passing text that the agent added: reminders, command echoes, attached files.
    Injected,
    /// Rules that the agent loaded on the way and would not load again, such as an invoked skill.
    Instructions,
    /// Standing text that every request holds whatever we do: system messages, tool lists, the environment.
    Preamble,
    Reasoning,
    /// Stands for earlier history: our digest, or the agent's own summary.
    Summary,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Prompt => "prompt",
            Self::Answer => "answer",
            Self::Tool => "tool",
            Self::Image => "image",
            Self::Injected => "injected",
            Self::Instructions => "instructions",
            Self::Preamble => "preamble",
            Self::Reasoning => "reasoning",
            Self::Summary => "summary",
        }
    }

    pub fn is_from_model(self) -> bool {
        matches!(self, Self::Answer | Self::Tool | Self::Reasoning)
    }

    fn letter(self) -> u8 {
        match self {
            Self::Prompt => b'p',
            Self::Answer => b'a',
            Self::Tool => b't',
            Self::Image => b'm',
            Self::Injected | Self::Instructions | Self::Preamble => b'i',
            Self::Reasoning => b'r',
            Self::Summary => b's',
        }
    }
}

/// Cheap to clone: its texts are shared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    pub id: ItemId,
    pub kind: Kind,
    /// What the model reads. For a tool, its result.
    pub text: Arc<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<Call>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<Effect>,
    /// The model request that wrote this item or, for the user's side, the first request to hold it.
    #[serde(default)]
    pub exchange: u32,
    /// Belongs to the prompt before it, and shares that prompt's pin.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub attached: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Native::is_empty")]
    pub native: Native,
    /// Byte offsets of its records in the transcript, where that is a text file.
    #[serde(skip)]
    pub offsets: Vec<u64>,
    /// How many of our compactions it has stayed through.
    #[serde(skip)]
    pub age: u32,
    /// A stub or a clipped copy, whose original is in the archive.
    #[serde(skip)]
    pub abridged: bool,
    /// Stands before a broken link: a running agent still sends it, but one that resumes would not.
    #[serde(skip)]
    pub unreachable: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: Arc<str>,
    pub name: Arc<str>,
    /// A JSON object, or free text for tools that take that.
    pub input: Arc<str>,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// No result is recorded. The planner supplies one, so a writer never sees this.
    Pending,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    pub media_type: String,
    /// Base64, a URL, or the text of a plain document.
    pub data: Arc<str>,
    /// Width and height in pixels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<(u32, u32)>,
}

/// What only the item's own adapter understands, as JSON. It is cleared when an item moves to another agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Native {
    /// Allow-listed fields that hold none of the item's text. They stay when the item is changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fields: Option<Arc<str>>,
    /// The source, for content that an [`Item`] cannot express. It repeats the text, so any change clears it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record: Option<Arc<str>>,
}

impl Native {
    fn is_empty(&self) -> bool {
        self.fields.is_none() && self.record.is_none()
    }
}

/// What an item did, so that nothing outside an adapter needs a tool's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    /// `whole` is false for a range of lines.
    Read {
        path: String,
        whole: bool,
    },
    Edit {
        path: String,
    },
    /// The agent noticed that someone else changed the file.
    UserEdit {
        path: String,
    },
    Command {
        line: String,
        exit: Option<i32>,
    },
    Search {
        query: String,
    },
    /// Replaces the todo list.
    Todos(Vec<Task>),
    /// Adds one task or changes the one with the same key. Empty text leaves the old text.
    Task(Task),
    /// The result holds words that the user typed, such as the answer to a question.
    UserReply,
    /// Started the sub-agent with this session id.
    Delegate {
        session: String,
    },
}

impl Effect {
    pub fn path(&self) -> Option<&str> {
        match self {
            Self::Read { path, .. } | Self::Edit { path } | Self::UserEdit { path } => Some(path),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    pub text: String,
    pub status: TaskStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    InProgress,
    Completed,
    #[serde(alias = "deleted")]
    Cancelled,
    #[serde(other)]
    Pending,
}

impl Item {
    /// `identity` is what names the item in its agent's store. For a prompt that is never its text alone: "continue" repeats.
    pub fn new(kind: Kind, identity: &[&str], text: impl Into<Arc<str>>) -> Self {
        Self {
            id: ItemId::derive(kind.letter(), identity),
            kind,
            text: text.into(),
            call: None,
            images: Vec::new(),
            effects: Vec::new(),
            exchange: 0,
            attached: false,
            time: None,
            native: Native::default(),
            offsets: Vec::new(),
            age: 0,
            abridged: false,
            unreachable: false,
        }
    }

    /// A call that waits for its result.
    pub fn tool(call_id: &str, name: &str, input: impl Into<Arc<str>>) -> Self {
        let call = Call { id: call_id.into(), name: name.into(), input: input.into(), outcome: Outcome::Pending };
        Self { call: Some(call), ..Self::new(Kind::Tool, &[call_id], "") }
    }

    pub fn set_result(&mut self, text: impl Into<Arc<str>>, outcome: Outcome) {
        self.text = text.into();
        if let Some(call) = &mut self.call {
            call.outcome = outcome;
        }
    }

    /// Changes the text, and forgets the source record that repeats the old one.
    pub fn set_text(&mut self, text: impl Into<Arc<str>>) {
        self.text = text.into();
        self.native.record = None;
    }

    /// Rewrites each string in a call's input, where `change` gives a new one. The input stays valid JSON if it was.
    pub fn change_input(&mut self, mut change: impl FnMut(&str) -> Option<String>) -> bool {
        let Some(call) = &mut self.call else { return false };
        let changed = match call.parsed_input() {
            Some(mut input) => text::change_strings(&mut input, &mut change).then(|| input.to_string()),
            None => change(&call.input),
        };
        let Some(input) = changed else { return false };
        call.input = input.into();
        self.native.record = None;
        true
    }

    /// Its text, and the input of its call.
    pub fn texts(&self) -> [&str; 2] {
        [&self.text, self.call.as_ref().map_or("", |call| &call.input)]
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.call.as_ref().map(|call| call.outcome)
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.effects.iter().filter_map(Effect::path)
    }

    /// The start of its text on one line: for a tool, its name and input.
    pub fn preview(&self, characters: usize) -> String {
        match (&self.call, self.images.first()) {
            (Some(call), _) => {
                text::one_line(&format!("{} {}", call.name, text::start(&call.input, characters * 4)), characters)
            }
            (None, Some(image)) if self.text.is_empty() => image.label(),
            _ => text::one_line(&self.text, characters),
        }
    }

    /// For a tool, its name and what it touched, on one line. For any other item, its preview.
    pub fn headline(&self, characters: usize) -> String {
        let Some(call) = &self.call else { return self.preview(characters) };
        let command = self.effects.iter().find_map(|effect| match effect {
            Effect::Command { line, .. } => Some(without_change_of_folder(line).to_owned()),
            _ => None,
        });
        let search = self.effects.iter().find_map(|effect| match effect {
            Effect::Search { query } => Some(format!("search: {query}")),
            _ => None,
        });
        let todos = self.effects.iter().find_map(|effect| match effect {
            Effect::Todos(tasks) => {
                let done = tasks.iter().filter(|task| task.status == TaskStatus::Completed).count();
                Some(format!("{done} of {} done", text::counted(tasks.len(), "task")))
            }
            _ => None,
        });
        let named = command.or(search).or(todos);
        let paths = || Some(self.paths().collect::<Vec<_>>().join(" ")).filter(|paths| !paths.is_empty());
        let first_string = || call.parsed_input()?.as_object()?.values().find_map(Value::as_str).map(str::to_owned);
        let subject = named.or_else(paths).or_else(first_string);
        let subject = text::start(subject.as_deref().unwrap_or(&call.input), characters * 4);
        text::one_line(&format!("{} {subject}", call.name), characters)
    }

    /// How a call ended, in a word or two.
    pub fn ending(&self) -> String {
        let exit = self.effects.iter().find_map(|effect| match effect {
            Effect::Command { exit, .. } => exit.filter(|exit| *exit != 0),
            _ => None,
        });
        match (self.outcome(), exit) {
            (_, Some(exit)) => format!("exit {exit}"),
            (Some(Outcome::Pending), _) => "no result".to_owned(),
            (Some(Outcome::Failed), _) => "failed".to_owned(),
            _ => "ok".to_owned(),
        }
    }

    /// All of its text: for a tool, the name, the input and then the result.
    pub fn full_text(&self) -> Cow<'_, str> {
        let mut full = match &self.call {
            Some(call) => Cow::Owned(format!("{}\n\n{}", call.readable(), self.text)),
            None => Cow::Borrowed(&*self.text),
        };
        for image in &self.images {
            let separator = if full.is_empty() { "" } else { "\n" };
            full = Cow::Owned(format!("{full}{separator}{}", image.label()));
        }
        full
    }
}

impl Call {
    pub fn parsed_input(&self) -> Option<Value> {
        serde_json::from_str(&self.input).ok().filter(Value::is_object)
    }

    /// For formats whose input must be an object.
    pub fn input_object(&self) -> Value {
        self.parsed_input().unwrap_or_else(|| serde_json::json!({ "input": self.input }))
    }

    /// The name and the input. Where a line each tells the values apart, they stand bare, so a command can be copied.
    fn readable(&self) -> String {
        let input = self.parsed_input().unwrap_or_default();
        let fields = input.as_object().into_iter().flatten();
        let (names, values): (Vec<&str>, Vec<String>) = fields.map(|(name, value)| (&**name, unquoted(value))).unzip();
        match !names.is_empty() && values.iter().filter(|value| value.contains('\n')).count() <= 1 && names.len() <= 4 {
            true => format!("{}({})\n{}", self.name, names.join(", "), values.join("\n")),
            false => format!("{}\n{}", self.name, self.readable_input()),
        }
    }

    /// The input with one field a line and its strings unescaped.
    fn readable_input(&self) -> String {
        let Some(Value::Object(fields)) = self.parsed_input() else { return self.input.to_string() };
        let lines = fields.iter().map(|(name, value)| format!("{name}: {}", unquoted(value)));
        lines.collect::<Vec<_>>().join("\n")
    }
}

/// Models start many commands with the same long `cd`, which would fill a headline.
fn without_change_of_folder(line: &str) -> &str {
    let rest = line
        .strip_prefix("cd ")
        .and_then(|rest| rest.split_once(char::is_whitespace))
        .map(|(_, rest)| rest.trim_start_matches(['&', ' ', '\n']));
    rest.filter(|rest| !rest.is_empty() && !line[3..].starts_with(['"', '\''])).unwrap_or(line)
}

fn unquoted(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

impl Image {
    /// Whether `data` can be read: a text document, or a link.
    pub fn is_text(&self) -> bool {
        self.media_type.starts_with("text/") || self.data.starts_with("http")
    }

    pub fn label(&self) -> String {
        match self.size {
            Some((width, height)) => format!("[{}, {width}×{height}]", self.media_type),
            None => format!("[{}]", self.media_type),
        }
    }
}
