//! What the recorded cases do not show. Rollouts here are written by hand, in the shapes that real ones have.

mod effects;
mod reading;
mod storing;
mod writing;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use keepsake_core::{Item, Session};
use serde_json::{Value, json};

use super::Codex;
use crate::{Agent, Environment, Location, Reader, Scope};

struct Home {
    environment: Environment,
    _folder: tempfile::TempDir,
}

impl Home {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { environment: Environment::at(folder.path()), _folder: folder }
    }

    fn path(&self, name: &str) -> PathBuf {
        let path = self.environment.home.join(".codex").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// Writes the rollout whose name ends in `ids`.
    fn write(&self, ids: &str, records: &[Value]) -> PathBuf {
        let path = self.path(&format!("sessions/2027/01/02/rollout-2027-01-02T10-00-00-{ids}.jsonl"));
        append(&path, records);
        path
    }

    fn locate(&self, id: &str) -> Location {
        Codex.find(&self.environment, Scope::IdPrefix(id)).unwrap().remove(0)
    }

    fn open(&self, id: &str) -> Box<dyn Reader> {
        Codex.open(&self.environment, &self.locate(id))
    }

    fn read(&self, id: &str) -> Session {
        self.open(id).refresh().unwrap().unwrap()
    }
}

fn append(path: &Path, records: &[Value]) {
    let mut file = fs::OpenOptions::new().create(true).append(true).open(path).unwrap();
    file.write_all(records.iter().map(|record| format!("{record}\n")).collect::<String>().as_bytes()).unwrap();
}

fn read(records: &[Value]) -> Session {
    let home = Home::new();
    home.write("a", &[&[meta("a", json!({}))], records].concat());
    home.read("a")
}

fn record(kind: &str, payload: Value) -> Value {
    json!({"timestamp": "2027-01-02T10:00:00.000Z", "type": kind, "payload": payload})
}

fn meta(id: &str, mut more: Value) -> Value {
    (more["id"], more["cwd"]) = (id.into(), "/w/shop".into());
    record("session_meta", more)
}

fn event(kind: &str, mut more: Value) -> Value {
    more["type"] = kind.into();
    record("event_msg", more)
}

fn item(payload: Value) -> Value {
    record("response_item", payload)
}

fn message(role: &str, text: &str) -> Value {
    let kind = if role == "assistant" { "output_text" } else { "input_text" };
    item(json!({"type": "message", "role": role, "content": [{"type": kind, "text": text}]}))
}

fn call(id: &str, name: &str, arguments: Value) -> Value {
    item(match arguments {
        Value::String(input) => json!({"type": "custom_tool_call", "name": name, "input": input, "call_id": id}),
        _ => json!({"type": "function_call", "name": name, "arguments": format!("{arguments:#}"), "call_id": id}),
    })
}

fn output(id: &str, output: impl Into<Value>) -> Value {
    item(json!({"type": "function_call_output", "call_id": id, "output": output.into()}))
}

fn count(input: u64, lifetime: u64) -> Value {
    let last = json!({"input_tokens": input, "output_tokens": 10, "total_tokens": input + 10});
    let info = json!({"total_token_usage": {"total_tokens": lifetime}, "last_token_usage": last, "model_context_window": 258_400});
    event("token_count", json!({"info": info}))
}

fn compacted(history: &[Value]) -> Value {
    let history: Vec<_> = history.iter().map(|record| &record["payload"]).collect();
    record("compacted", json!({"message": "", "replacement_history": history}))
}

fn outline(items: &[Item]) -> Vec<String> {
    items.iter().map(|item| format!("{}: {}", item.kind.name(), item.text)).collect()
}

fn inputs(session: &Session) -> Vec<u64> {
    session.reports.iter().map(|report| report.input).collect()
}
