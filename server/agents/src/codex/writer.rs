//! Writes a history as a new rollout, in the order in which Codex writes a first turn.

use jiff::ZonedDateTime;
use keepsake_core::{Item, Kind, Session};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::history::{self, Written};
use super::store::Store;
use super::window::{Position, Window};
use crate::{Context, Draft, Error, Result, Successor, jsonl};

/// What a successor takes from its source's `session_meta`. The rest names the old thread and its relatives.
const INHERITED: &[&str] = &[
    "account_scoped",
    "originator",
    "cli_version",
    "model_provider",
    "base_instructions",
    "dynamic_tools",
    "runtime_workspace_roots",
    "multi_agent_version",
];

pub fn draft(store: &Store, successor: &Successor<'_>) -> Draft {
    let (now, id) = (ZonedDateTime::now(), Uuid::now_v7().to_string());
    let source = successor.source.map(|(_, session)| session);
    let native = source.map_or(&Value::Null, |session| &session.native);
    let mut rollout = NewRollout {
        bytes: Vec::new(),
        timestamp: format!("{:.3}", now.timestamp()),
        // A version that wrote no ordinals may not read them.
        ordinal: (source.is_none() || native["meta"]["history_mode"] == "paginated").then_some(0),
        thread: id.clone(),
        turn: Uuid::now_v7().to_string(),
    };
    let size = source.and_then(|session| session.window).map(|window| window.tokens);
    rollout.meta(store, &native["meta"], successor);
    rollout.event(json!({"type": "task_started", "turn_id": rollout.turn, "model_context_window": size}));
    let items = history::response_items(successor.history);
    let (preamble, conversation) = items.split_at(items.iter().take_while(|it| it.item.kind == Kind::Preamble).count());
    preamble.iter().for_each(|written| rollout.item(written));
    if let Some(source) = source {
        rollout.state(source, successor.history);
    }
    conversation.iter().for_each(|written| rollout.item(written));
    let usage = |total: u64| {
        json!({
            "input_tokens": 0, "cached_input_tokens": 0, "output_tokens": 0, "reasoning_output_tokens": 0,
            "total_tokens": total,
        })
    };
    let info = json!({"total_token_usage": usage(0), "last_token_usage": usage(successor.tokens), "model_context_window": size});
    rollout.event(json!({"type": "token_count", "info": info}));
    rollout.event(json!({"type": "task_complete", "turn_id": rollout.turn, "last_agent_message": null}));
    let name = format!("{}-{id}.jsonl", now.strftime("%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S"));
    Draft { path: store.sessions().join(name), id, bytes: rollout.bytes }
}

pub fn read_draft(bytes: &[u8]) -> Result<Vec<Item>> {
    let mut window = Window::default();
    window.read(bytes, Position::default(), |_| false).context(|| "Cannot read the new history")?;
    let session = window.session();
    match session.problems.first() {
        Some(problem) => Err(Error::new(format!("The new history is damaged: {}", problem.message))),
        None => Ok(session.items),
    }
}

struct NewRollout {
    bytes: Vec<u8>,
    timestamp: String,
    ordinal: Option<u64>,
    thread: String,
    /// All of the history is in this one turn, so that a later revert takes it out.
    turn: String,
}

impl NewRollout {
    fn record(&mut self, kind: &str, payload: &Value, metadata: Option<Value>) {
        let mut record = json!({"timestamp": self.timestamp});
        if let Some(ordinal) = &mut self.ordinal {
            record["ordinal"] = (*ordinal).into();
            *ordinal += 1;
        }
        record["type"] = kind.into();
        record["payload"] = payload.clone();
        if let Some(metadata) = metadata {
            record["metadata"] = metadata;
        }
        jsonl::push_record(&mut self.bytes, &record);
    }

    fn event(&mut self, payload: Value) {
        self.record("event_msg", &payload, None);
    }

    fn meta(&mut self, store: &Store, source: &Value, successor: &Successor<'_>) {
        let mut meta = json!({
            "session_id": self.thread,
            "id": self.thread,
            "timestamp": self.timestamp,
            "cwd": successor.cwd.to_string_lossy(),
            "originator": "keepsake",
            "cli_version": super::VERIFIED.last(),
            // The app-server resumes no thread that lacks this.
            "model_provider": store.model_provider(),
            // The picker hides the threads of scripts and sub-agents.
            "source": if source["source"] == "vscode" { "vscode" } else { "cli" },
        });
        for (name, value) in INHERITED.iter().filter_map(|name| Some((name, source.get(name)?))) {
            meta[name] = value.clone();
        }
        if self.ordinal.is_some() {
            meta["history_mode"] = "paginated".into();
        }
        self.record("session_meta", &meta, None);
    }

    /// Tells Codex what the preamble already says. Without that it adds another after our items.
    fn state(&mut self, source: &Session, history: &[Item]) {
        // These records repeat the preamble's text, so they go if any of that was changed or taken out.
        let mut preamble = source.items.iter().filter(|item| item.kind == Kind::Preamble);
        let is_intact = preamble.all(|old| history.iter().any(|new| new.text == old.text));
        for state in source.native["worldStates"].as_array().into_iter().flatten().filter(|_| is_intact) {
            self.record("world_state", state, None);
        }
        if let Some(mut context) = source.native["turnContext"].as_object().cloned() {
            for name in ["turn_id", "root_turn_id"] {
                context.entry(name).and_modify(|id| *id = self.turn.as_str().into());
            }
            self.record("turn_context", &without_instructions(context, is_intact), None);
        }
        if let Some(mut settings) = source.native["settings"].as_object().cloned() {
            settings.insert("thread_id".to_owned(), self.thread.as_str().into());
            self.event(without_instructions(settings, is_intact));
        }
    }

    fn item(&mut self, written: &Written<'_>) {
        let limit = |tokens| json!({"client_authored": false, "fallback_token_limit_override": tokens});
        self.record("response_item", &written.payload, written.output_limit.map(limit));
        // Codex's interface shows events and not items, and its picker wants a user's message.
        let Item { id, kind, text, .. } = written.item;
        let (event, item) = match kind {
            Kind::Prompt => {
                ("user_message", json!({"type": "UserMessage", "id": id, "content": [{"type": "text", "text": text}]}))
            }
            Kind::Answer => (
                "agent_message",
                json!({"type": "AgentMessage", "id": id, "content": [{"type": "Text", "text": text}]}),
            ),
            _ => return,
        };
        self.event(match self.ordinal {
            Some(_) => json!({"type": "item_completed", "thread_id": self.thread, "turn_id": self.turn, "item": item, "completed_at_ms": 0}),
            None => json!({"type": event, "message": text}),
        });
    }
}

fn without_instructions(mut fields: Map<String, Value>, may_stay: bool) -> Value {
    for (name, value) in fields.iter_mut().filter(|_| !may_stay) {
        *value = match value.take() {
            _ if name.ends_with("_instructions") => Value::Null,
            Value::Object(inner) => without_instructions(inner, false),
            other => other,
        };
    }
    fields.into()
}
