//! From items to a file that `opencode import` takes.

use std::path::Path;

use jiff::Timestamp;
use keepsake_core::{Call, Image, Item, Kind, Outcome};
use serde_json::{Value, json};

use super::config::Config;
use super::database::{self, Database};
use super::ids::Ids;
use super::record::Model;
use super::state::{Newest, SessionState};
use super::tools::Facts;
use super::window::INTERRUPTED;
use crate::{Environment, Successor, image};

pub struct Writer<'a> {
    successor: &'a Successor<'a>,
    session: String,
    agent: String,
    model: Model,
    permission: Value,
    plan_name: Option<(i64, String)>,
    /// The date of every message. Their ids put them in order.
    created: i64,
    ids: Ids,
    /// The user message that the next response answers.
    parent: Option<String>,
    messages: Vec<Value>,
}

impl<'a> Writer<'a> {
    pub fn new_session(environment: &Environment, successor: &'a Successor<'a>) -> Self {
        let now = Timestamp::now().as_millisecond();
        Self::new(environment, successor, Ids::at(now).session(), now)
    }

    /// The history is dated just after the last message that it replaces. A prompt that arrives while it is being
    /// imported then sorts after it, and stays in the window.
    pub fn continuing(environment: &Environment, successor: &'a Successor<'a>, session: &str, after: &Newest) -> Self {
        Self::new(environment, successor, session.to_owned(), after.created.saturating_add(1))
    }

    fn new(environment: &Environment, successor: &'a Successor<'a>, session: String, created: i64) -> Self {
        let state = successor.source.map(|(_, session)| SessionState::of(session)).unwrap_or_default();
        // Every message has to name a model. Naming a real one that the user never chose could send it their work.
        let model = (state.model)
            .or_else(|| Config::load(environment, successor.cwd).default_model())
            .or_else(|| Database::open(&database::default_path(environment)).ok()?.last_model())
            .unwrap_or_else(|| Model { provider: "unknown".into(), id: "unknown".into(), variant: None });
        Self {
            successor,
            session,
            agent: state.agent.unwrap_or_else(|| "build".to_owned()),
            model,
            permission: state.permission,
            plan_name: state.plan_name,
            created,
            ids: Ids::at(created),
            parent: None,
            messages: Vec::new(),
        }
    }

    pub fn session(&self) -> &str {
        &self.session
    }

    /// `follows` is the last message of the history that this one replaces in the same session.
    pub fn write(mut self, follows: Option<&str>) -> Vec<u8> {
        let mut history = self.successor.history;
        let opens_with_summary = history.first().is_some_and(|item| item.kind == Kind::Summary);
        if opens_with_summary {
            self.add_compaction(&history[0]);
            history = &history[1..];
        }
        let is_one_message =
            |first: &Item, second: &Item| match (first.kind.is_from_model(), second.kind.is_from_model()) {
                (true, true) => first.exchange == second.exchange,
                (false, false) => second.attached,
                _ => false,
            };
        for items in history.chunk_by(is_one_message) {
            self.add_message(items);
        }
        if follows.is_some() && opens_with_summary {
            // An import is not atomic. The row that cuts the old history off goes in last, so that one that stops
            // half way has lost nothing.
            self.messages.rotate_left(1);
        }
        let mut document = json!({"info": self.info(), "messages": self.messages});
        if let Some(follows) = follows {
            document["follows"] = follows.into();
        }
        let mut bytes = Vec::new();
        crate::jsonl::push_record(&mut bytes, &document);
        bytes
    }

    fn info(&self) -> Value {
        let source = self.successor.source.map(|(_, session)| session);
        let now = Timestamp::now().as_millisecond();
        let (created, slug) = self.plan_name.clone().unwrap_or((now, "keepsake".to_owned()));
        let mut info = json!({
            "id": self.session,
            "slug": slug,
            "projectID": "global",
            "directory": lossy(self.successor.cwd),
            "title": self.successor.title.unwrap_or("Continued by keepsake"),
            "agent": self.agent,
            "model": {"id": self.model.id, "providerID": self.model.provider},
            "version": source.and_then(|session| session.version.as_deref()).unwrap_or(super::VERIFIED),
            "time": {"created": created, "updated": now},
        });
        if let Some(variant) = &self.model.variant {
            info["model"]["variant"] = variant.as_str().into();
        }
        if self.permission.is_array() {
            info["permission"] = self.permission.clone();
        }
        if let Some(baseline) = source.and_then(|session| session.calibration.baseline) {
            info["metadata"] = json!({"keepsake": {"baseline": baseline}});
        }
        info
    }

    /// The pair with which opencode itself opens a window.
    fn add_compaction(&mut self, digest: &Item) {
        self.push(self.user_info(), vec![json!({"type": "compaction", "auto": false})]);
        let mut info = self.assistant_info("compaction");
        info["summary"] = true.into();
        info["time"]["completed"] = Timestamp::now().as_millisecond().max(self.created).into();
        // The sidebar shows the last message with any output. A summary's figure never sets off a compaction.
        info["tokens"]["input"] = self.successor.tokens.saturating_sub(1).into();
        info["tokens"]["output"] = 1.into();
        self.push(info, vec![json!({"type": "text", "text": &*digest.text})]);
    }

    fn add_message(&mut self, items: &[Item]) {
        let mut parts = Vec::new();
        for item in items.iter().filter(|item| item.kind != Kind::Reasoning) {
            let time = item.time.map_or(self.created, Timestamp::as_millisecond);
            let time = json!({"start": time, "end": time});
            if let Some(call) = &item.call {
                parts.push(tool_part(item, call, time));
                continue;
            }
            if !item.text.is_empty() {
                let mut part = json!({"type": "text", "text": &*item.text, "time": time});
                if !matches!(item.kind, Kind::Prompt | Kind::Answer) {
                    part["synthetic"] = true.into();
                    part["metadata"] = json!({"keepsake": {"kind": item.kind}});
                }
                parts.push(part);
            }
            parts.extend(item.images.iter().map(file_part));
        }
        if !parts.is_empty() {
            let info = if items[0].kind.is_from_model() { self.assistant_info(&self.agent) } else { self.user_info() };
            self.push(info, parts);
        }
    }

    fn user_info(&self) -> Value {
        json!({"role": "user", "time": {"created": self.created}, "agent": self.agent, "model": self.model})
    }

    /// A response with no usage, since a stale figure makes opencode compact again at once.
    fn assistant_info(&self, agent: &str) -> Value {
        let cwd = lossy(self.successor.cwd);
        json!({
            "role": "assistant",
            "parentID": self.parent.as_deref().unwrap_or("msg_0"),
            "time": {"created": self.created, "completed": self.created},
            "mode": agent,
            "agent": agent,
            "providerID": self.model.provider,
            "modelID": self.model.id,
            "path": {"cwd": cwd, "root": cwd},
            "cost": 0,
            "tokens": {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}},
            "finish": "stop",
        })
    }

    fn push(&mut self, mut info: Value, mut parts: Vec<Value>) {
        let id = self.ids.next("msg");
        info["id"] = id.as_str().into();
        info["sessionID"] = self.session.as_str().into();
        for part in &mut parts {
            self.identify(part, &id);
            for attachment in part.pointer_mut("/state/attachments").and_then(Value::as_array_mut).into_iter().flatten()
            {
                self.identify(attachment, &id);
            }
        }
        if info["role"] == "user" {
            self.parent = Some(id);
        }
        self.messages.push(json!({"info": info, "parts": parts}));
    }

    fn identify(&mut self, part: &mut Value, message: &str) {
        part["id"] = self.ids.next("prt").into();
        part["messageID"] = message.into();
        part["sessionID"] = self.session.as_str().into();
    }
}

fn lossy(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn file_part(image: &Image) -> Value {
    let mime = if image::is_link(image) { "image/*" } else { &image.media_type };
    json!({"type": "file", "mime": mime, "url": image::to_url(image)})
}

fn tool_part(item: &Item, call: &Call, time: Value) -> Value {
    let facts = Facts::parse(item.native.fields.as_deref());
    let input = call.input_object();
    let mut state = json!({"status": "error", "input": input, "metadata": facts, "time": time});
    match call.outcome {
        Outcome::Pending => state["error"] = INTERRUPTED.into(),
        // An error cannot have attachments, and a command that ran is "completed" however it ended.
        Outcome::Failed if facts.exit.is_none() && item.images.is_empty() => state["error"] = (*item.text).into(),
        Outcome::Failed | Outcome::Succeeded => {
            state["status"] = "completed".into();
            state["title"] = "".into();
            state["output"] = (*item.text).into();
            if !item.images.is_empty() {
                state["attachments"] = item.images.iter().map(file_part).collect();
            }
        }
    }
    json!({"type": "tool", "tool": &*call.name, "callID": &*call.id, "state": state})
}
