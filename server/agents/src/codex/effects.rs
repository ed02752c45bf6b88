//! What Codex's tool calls did, from their input and output.

use std::path::{Path, PathBuf};

use keepsake_core::{Effect, Item, Outcome, Task, TaskStatus, text};
use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::{platform, shell};

const PATCH_START: &str = "*** Begin Patch";

/// How Codex's output starts when a tool did not do its work.
const REFUSALS: &[&str] = &[
    "aborted",
    "apply_patch verification failed",
    "patch rejected",
    "exec command rejected",
    "exec_command failed",
    "write_stdin failed",
    "failed to parse function arguments",
    "unsupported call",
    "unsupported custom tool call",
    "collab spawn failed",
    "Script failed",
];

pub fn of_call(name: &str, input: &str, cwd: Option<&Path>) -> Vec<Effect> {
    let arguments: Value = serde_json::from_str(input).unwrap_or_default();
    match name {
        "exec" => of_script(input, cwd),
        "apply_patch" => of_patch(arguments["input"].as_str().unwrap_or(input), cwd),
        "exec_command" | "shell" | "shell_command" | "local_shell" => {
            let workdir = arguments["workdir"].as_str().or(arguments["working_directory"].as_str());
            let line = arguments.get("cmd").or(arguments.get("command")).and_then(command_line);
            line.map(|line| of_command(&line, workdir, cwd)).unwrap_or_default()
        }
        "update_plan" => {
            let task = |step: &Value| Some(task(step["step"].as_str()?, step["status"].as_str()?));
            Vec::from_iter(
                arguments["plan"].as_array().map(|plan| Effect::Todos(plan.iter().filter_map(task).collect())),
            )
        }
        "view_image" => {
            let read = |path| Effect::Read { path: shell::absolute(path, cwd), whole: true };
            Vec::from_iter(arguments["path"].as_str().map(read))
        }
        "web_search" => Vec::from_iter(arguments["query"].as_str().map(|query| Effect::Search { query: query.into() })),
        _ => Vec::new(),
    }
}

fn task(text: &str, status: &str) -> Task {
    Task {
        key: None,
        text: text.to_owned(),
        status: serde_json::from_value(status.into()).unwrap_or(TaskStatus::Pending),
    }
}

fn command_line(command: &Value) -> Option<String> {
    let Ok(words) = serde_json::from_value::<Vec<String>>(command.clone()) else {
        return command.as_str().map(str::to_owned);
    };
    Some(match &words[..] {
        [_shell, flag, script] if matches!(flag.as_str(), "-c" | "-lc") => script.clone(),
        [program, patch] if program == "apply_patch" => patch.clone(),
        _ => platform::shell_line(&words),
    })
}

fn of_command(line: &str, workdir: Option<&str>, cwd: Option<&Path>) -> Vec<Effect> {
    let workdir = workdir.map(|workdir| PathBuf::from(shell::absolute(workdir, cwd)));
    let cwd = workdir.as_deref().or(cwd);
    let edits = of_patch(line, cwd);
    if edits.is_empty() { shell::effects(line, cwd) } else { edits }
}

fn of_patch(patch: &str, cwd: Option<&Path>) -> Vec<Effect> {
    shell::patch_edits(patch.split_once(PATCH_START).map_or("", |(_, body)| body), cwd)
}

/// The `exec` tool runs JavaScript that calls the other tools. Its string literals show most of what it does.
fn of_script(script: &str, cwd: Option<&Path>) -> Vec<Effect> {
    let (mut effects, mut todos) = (Vec::new(), Vec::new());
    for object in literals(script).chunk_by(|a, b| a.object == b.object) {
        let value = |key: &str| object.iter().find(|literal| literal.key == key).map(|literal| literal.text.as_str());
        if let Some(line) = value("cmd") {
            effects.extend(of_command(line, value("workdir"), cwd));
        } else if let Some((step, status)) = value("step").zip(value("status")) {
            todos.push(task(step, status));
        } else {
            effects.extend(object.iter().flat_map(|literal| of_patch(&literal.text, cwd)));
        }
    }
    effects.extend((!todos.is_empty() && script.contains("update_plan")).then_some(Effect::Todos(todos)));
    effects
}

struct Literal<'a> {
    /// How many braces come before it. Neighbouring fields of an object share this.
    object: usize,
    /// The field that it is the value of, if any.
    key: &'a str,
    text: String,
}

fn literals(script: &str) -> Vec<Literal<'_>> {
    let (mut literals, mut object, mut characters) = (Vec::new(), 0, script.char_indices());
    while let Some((at, character)) = characters.next() {
        match character {
            '{' | '}' => object += 1,
            '/' if script[at..].starts_with("//") => drop(characters.find(|(_, character)| *character == '\n')),
            '"' | '\'' | '`' => {
                let before = script[..at].trim_end();
                let key = before.strip_suffix(':').unwrap_or("").trim_end_matches([' ', '"', '\'']);
                let key = key.rsplit(|character: char| !character.is_alphanumeric()).next().unwrap_or("");
                let (mut text, is_raw) = (String::new(), before.ends_with("String.raw"));
                while let Some((_, next)) = characters.next().filter(|(_, next)| *next != character) {
                    match (next == '\\').then(|| characters.next()).flatten().map(|(_, escaped)| escaped) {
                        None => text.push(next),
                        Some('n') if !is_raw => text.push('\n'),
                        Some('t') if !is_raw => text.push('\t'),
                        Some(escaped) if !is_raw && !escaped.is_alphanumeric() => text.push(escaped),
                        Some(escaped) => text.extend(['\\', escaped]),
                    }
                }
                literals.push(Literal { object, key, text });
            }
            _ => {}
        }
    }
    literals
}

/// The commands that outlived their call, by the number that later calls poll them with.
#[derive(Default)]
pub struct Running(FxHashMap<u64, String>);

impl Running {
    /// Corrects a tool's effects and outcome by its output.
    pub fn settle(&mut self, item: &mut Item) {
        let Some(call) = &mut item.call else { return };
        let output = &*item.text;
        let header = &output[..output.find("Output:\n").unwrap_or(0)];
        let mut exits: Vec<i32> = match &*call.name {
            "exec" => numbers_after(output, "\"exit_code\":").collect(),
            _ if output.starts_with("{\"output\":") => {
                numbers_after(text::end(output, 100), "\"exit_code\":").collect()
            }
            _ => ["Process exited with code ", "Exit code: "].iter().flat_map(|it| numbers_after(header, it)).collect(),
        };
        match (&*call.name, item.effects.last()) {
            ("write_stdin", _) if !exits.is_empty() => {
                let polled = call.parsed_input().and_then(|input| self.0.remove(&input["session_id"].as_u64()?));
                item.effects.extend(polled.map(|line| Effect::Command { line, exit: None }));
            }
            ("spawn_agent", _) => {
                let spawned: Value = serde_json::from_str(output).unwrap_or_default();
                item.effects.extend(spawned["agent_id"].as_str().map(|id| Effect::Delegate { session: id.to_owned() }));
            }
            (_, Some(Effect::Command { line, .. })) => {
                self.0.extend(numbers_after(header, "Process running with session ID ").map(|id| (id, line.clone())));
            }
            _ => {}
        }
        let was_refused = REFUSALS.iter().any(|refusal| output.starts_with(refusal));
        // A search that finds nothing exits with 1.
        let searches = item.effects.iter().any(|effect| matches!(effect, Effect::Search { .. }));
        let commands = item.effects.iter().filter(|effect| matches!(effect, Effect::Command { .. })).count();
        let failed = was_refused || exits.iter().any(|&exit| exit != 0 && !(exit == 1 && searches && commands == 0));
        call.outcome = if failed { Outcome::Failed } else { Outcome::Succeeded };
        // Where codes and commands do not pair off, only a success of all says how each ended.
        if exits.len() != commands {
            exits = if exits.len() > commands && exits.iter().all(|&exit| exit == 0) { exits } else { Vec::new() };
        }
        let (mut exits, was_cut) = (exits.into_iter(), output.contains(" truncated"));
        item.effects.retain_mut(|effect| {
            match effect {
                Effect::Command { exit, .. } => *exit = exits.next(),
                Effect::Read { .. } if failed => return false,
                Effect::Read { whole, .. } => *whole &= !was_cut,
                Effect::Edit { .. } | Effect::Todos(_) => return !(failed && commands == 0),
                _ => {}
            }
            true
        });
    }
}

fn numbers_after<T: std::str::FromStr>(text: &str, label: &str) -> impl Iterator<Item = T> {
    text.split(label).skip(1).filter_map(|rest| {
        rest.split(|character: char| !character.is_ascii_digit() && character != '-').next()?.parse().ok()
    })
}
