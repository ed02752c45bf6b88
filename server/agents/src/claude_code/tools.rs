//! What the agent's tools do.

use std::path::Path;

use keepsake_core::{Effect, Item, Outcome, Task, TaskStatus};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::store;
use crate::shell;

/// How a result starts when the user turned the call down, and what comes before the words that they added.
const DECLINED: (&str, &str) = ("The user doesn't want to proceed", "the user said:");

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    #[serde(alias = "notebook_path")]
    file_path: Option<String>,
    offset: Option<IgnoredAny>,
    limit: Option<IgnoredAny>,
    command: Option<String>,
    #[serde(alias = "query")]
    pattern: Option<String>,
    todos: Vec<Todo>,
    subject: Option<String>,
    #[serde(rename = "taskId")]
    task_id: Option<String>,
    status: Option<TaskStatus>,
}

#[derive(Deserialize)]
struct Todo {
    content: String,
    status: TaskStatus,
}

pub fn effects_of_call(name: &str, input: &str, cwd: Option<&str>) -> Vec<Effect> {
    let input = || serde_json::from_str::<Input>(input).unwrap_or_default();
    let effect = match name {
        "Read" => {
            let input = input();
            input.file_path.map(|path| Effect::Read { path, whole: input.offset.is_none() && input.limit.is_none() })
        }
        "Edit" | "MultiEdit" | "Write" | "NotebookEdit" => input().file_path.map(|path| Effect::Edit { path }),
        "Grep" | "Glob" | "WebSearch" => input().pattern.map(|query| Effect::Search { query }),
        "Bash" | "PowerShell" => {
            return input().command.map(|line| shell::effects(&line, cwd.map(Path::new))).unwrap_or_default();
        }
        "TodoWrite" => {
            let task = |todo: Todo| Task { key: None, text: todo.content, status: todo.status };
            Some(Effect::Todos(input().todos.into_iter().map(task).collect()))
        }
        "TaskCreate" => input().subject.map(|text| Effect::Task(Task { key: None, text, status: TaskStatus::Pending })),
        "TaskUpdate" => {
            let input = input();
            input.status.map(|status| {
                Effect::Task(Task { key: input.task_id, text: input.subject.unwrap_or_default(), status })
            })
        }
        _ => None,
    };
    effect.into_iter().collect()
}

/// Adds what only the result tells: an exit code, a new task's number, a sub-agent's id, the user's reply.
pub fn complete_effects(item: &mut Item) {
    let Some(call) = &item.call else { return };
    let word_after = |lead: &str| {
        let (_, rest) = item.text.rsplit_once(lead)?;
        rest.split(|character: char| !character.is_ascii_alphanumeric()).next()
    };
    for effect in &mut item.effects {
        match effect {
            Effect::Command { exit, .. } if call.outcome == Outcome::Succeeded => *exit = Some(0),
            Effect::Command { exit, .. } => {
                *exit = item.text.strip_prefix("Exit code ").and_then(|rest| rest.lines().next()?.parse().ok());
            }
            Effect::Task(task) if task.key.is_none() => task.key = word_after("Task #").map(str::to_owned),
            _ => {}
        }
    }
    match (&*call.name, call.outcome) {
        ("Agent" | "Task", _) => item
            .effects
            .extend(word_after("agentId: ").map(|id| Effect::Delegate { session: store::sub_agent_session(id) })),
        ("AskUserQuestion", Outcome::Succeeded) => item.effects.push(Effect::UserReply),
        _ if item.text.starts_with(DECLINED.0) && item.text.contains(DECLINED.1) => {
            item.effects.push(Effect::UserReply);
        }
        _ => {}
    }
}
