//! What a call did, going by the names that tools and their arguments commonly have.

use keepsake_core::{Call, Effect, Task};
use serde::Deserialize;
use serde_json::Value;

use crate::{platform, shell};

const PATH: [&str; 6] = ["path", "file_path", "filePath", "filename", "file", "target_file"];

const READS: [&str; 4] = ["read", "view", "open", "cat"];
const EDITS: [&str; 8] = ["edit", "write", "create", "replace", "insert", "patch", "append", "save"];
const COMMANDS: [&str; 7] = ["bash", "shell", "run", "exec", "execute", "terminal", "command"];
const SEARCHES: [&str; 4] = ["search", "grep", "glob", "find"];

pub fn of(call: &Call) -> Vec<Effect> {
    match named_effect(call) {
        Some(Effect::Command { line, .. }) => shell::effects(&line, None),
        effect => effect.into_iter().collect(),
    }
}

fn named_effect(call: &Call) -> Option<Effect> {
    let input = call.parsed_input()?;
    let argument = |keys: &[&str]| keys.iter().find_map(|key| input[key].as_str()).map(str::to_owned);
    // An editor tool takes its verb as an argument.
    let verb = argument(&["command"]).filter(|_| call.name.contains("edit"));
    let words = words(verb.as_deref().unwrap_or(&call.name));
    let is = |verbs: &[&str]| words.iter().any(|word| verbs.contains(&word.as_str()));
    if let Some(todos) = input["todos"].as_array() {
        return Some(Effect::Todos(todos.iter().filter_map(task).collect()));
    }
    match argument(&PATH) {
        Some(path) if is(&EDITS) => Some(Effect::Edit { path }),
        // A later whole read replaces this one, so any argument beside the path counts as a range.
        Some(path) if is(&READS) => {
            let whole = input.as_object()?.len() == 1 + usize::from(verb.is_some());
            Some(Effect::Read { path, whole })
        }
        _ if is(&SEARCHES) => argument(&["query", "pattern", "regex", "q"]).map(|query| Effect::Search { query }),
        _ if is(&COMMANDS) => {
            let words = || Vec::<String>::deserialize(&input["command"]).ok().map(|words| platform::shell_line(&words));
            argument(&["command", "cmd", "script"]).or_else(words).map(|line| Effect::Command { line, exit: None })
        }
        _ => None,
    }
}

/// `readFile` and `read_file` both give `read` and `file`.
fn words(name: &str) -> Vec<String> {
    let spaced: String =
        name.chars().flat_map(|letter| letter.is_uppercase().then_some('_').into_iter().chain([letter])).collect();
    spaced.split(|letter: char| !letter.is_alphanumeric()).map(str::to_lowercase).collect()
}

fn task(todo: &Value) -> Option<Task> {
    let text = ["content", "text", "title"].iter().find_map(|key| todo[key].as_str())?.to_owned();
    Some(Task { key: None, text, status: Deserialize::deserialize(&todo["status"]).ok()? })
}
