//! What opencode's tools do.

use std::path::Path;
use std::sync::Arc;

use keepsake_core::{Effect, Item, Outcome, Task, TaskStatus};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::shell;

/// The fields of a tool's metadata that we read and write back. None of them holds the tool's text.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Facts {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
}

impl Facts {
    pub fn of(tool: &str, metadata: Option<&RawValue>) -> Self {
        let metadata = metadata.filter(|_| matches!(tool, "bash" | "task" | "read"));
        Self::parse(metadata.map(RawValue::get))
    }

    pub fn parse(json: Option<&str>) -> Self {
        json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub fn to_fields(&self) -> Option<Arc<str>> {
        serde_json::to_string(self).ok().filter(|_| *self != Self::default()).map(Arc::from)
    }

    /// opencode calls a command that ran "completed", however it ended.
    pub fn outcome(&self) -> Outcome {
        if self.exit.is_some_and(|exit| exit != 0) { Outcome::Failed } else { Outcome::Succeeded }
    }
}

/// What a tool had printed when the user stopped it, which opencode sends in place of the error.
pub fn interrupted_output(metadata: Option<&RawValue>) -> Option<Arc<str>> {
    #[derive(Deserialize)]
    struct Interruption {
        interrupted: bool,
        output: Arc<str>,
    }
    let interruption: Interruption = serde_json::from_str(metadata?.get()).ok()?;
    interruption.interrupted.then_some(interruption.output)
}

pub fn effects(item: &Item, input: &Value, facts: &Facts, directory: &Path) -> Vec<Effect> {
    let Some(call) = &item.call else { return Vec::new() };
    let field = |name: &str| input[name].as_str();
    let absolute = |path: &str| shell::absolute(path, Some(directory));
    let path = || field("filePath").map(absolute);
    let effect = match &*call.name {
        "bash" => {
            let Some(line) = field("command") else { return Vec::new() };
            let mut effects = shell::effects(line, Some(&directory.join(field("workdir").unwrap_or_default())));
            if call.outcome != Outcome::Succeeded {
                // A command that failed may have read or changed nothing.
                effects = vec![Effect::Command { line: line.to_owned(), exit: None }];
            }
            for effect in &mut effects {
                match effect {
                    Effect::Command { exit, .. } => *exit = facts.exit,
                    Effect::Read { whole, .. } => *whole &= !facts.truncated,
                    _ => {}
                }
            }
            return effects;
        }
        "task" => facts.session_id.clone().map(|session| Effect::Delegate { session }),
        _ if call.outcome != Outcome::Succeeded => None,
        "read" if item.text.contains("<type>directory</type>") => path().map(|query| Effect::Search { query }),
        "read" => {
            let whole = input["offset"].as_u64().unwrap_or(0) <= 1 && !facts.truncated;
            path().map(|path| Effect::Read { path, whole })
        }
        "edit" | "multiedit" | "write" => path().map(|path| Effect::Edit { path }),
        "apply_patch" | "patch" => return shell::patch_edits(field("patchText").unwrap_or_default(), Some(directory)),
        "grep" | "glob" | "list" | "websearch" | "codesearch" => {
            field("pattern").or(field("query")).or(field("path")).map(|query| Effect::Search { query: query.into() })
        }
        "todowrite" => input["todos"].as_array().map(|todos| Effect::Todos(todos.iter().filter_map(task).collect())),
        _ => None,
    };
    Vec::from_iter(effect)
}

fn task(todo: &Value) -> Option<Task> {
    let status = TaskStatus::deserialize(&todo["status"]).unwrap_or(TaskStatus::Pending);
    Some(Task { key: None, text: todo["content"].as_str()?.to_owned(), status })
}
