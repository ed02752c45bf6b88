//! The window and the point of automatic compaction, neither of which a transcript states. As of 2027-01-02.

use std::collections::BTreeMap;
use std::path::Path;

use keepsake_core::{Session, Window, WindowSource};
use serde::Deserialize;

use super::store;
use crate::{Environment, jsonl};

const SMALL_WINDOW: u64 = 200_000;
const LARGE_WINDOW: u64 = 1_000_000;
/// A large window is compacted as if it had this size, unless the user chose another.
const DEFAULT_COMPACTION_WINDOW: u64 = 400_000;
const COMPACTION_BUFFER: u64 = 33_000;
/// The system prompt and tools of a default installation, for a transcript that has no report at all.
pub const USUAL_BASELINE: u64 = 13_000;

/// The major and minor version in a model's name: `claude-opus-4-6`, `claude-3-5-haiku-20241022`.
fn generation(model: &str) -> Option<(u32, u32)> {
    let words = model.split_once("claude-")?.1.split(|character: char| !character.is_ascii_alphanumeric());
    let mut numbers = words.filter(|word| word.len() <= 2).filter_map(|word| word.parse().ok());
    Some((numbers.next()?, numbers.next().unwrap_or(0)))
}

fn is_older_than(model: Option<&str>, first: (u32, u32)) -> bool {
    model.and_then(generation).is_some_and(|generation| generation < first)
}

/// The tokenizer changed with generation 4.7.
pub fn bytes_per_token(model: Option<&str>) -> f64 {
    if is_older_than(model, (4, 7)) { 3.0 } else { 2.3 }
}

/// The largest request that the session is known to have made.
fn largest_request(session: &Session) -> u64 {
    // A compaction's figure is partly an estimate, and can be a little over the window.
    let compacted =
        session.compactions.iter().filter_map(|compaction| compaction.pre_tokens).map(|tokens| tokens / 10 * 9);
    compacted.fold(session.largest_request(), u64::max)
}

pub fn window(environment: &Environment, session: &Session, asked_for_large: bool) -> Window {
    let (tokens, source) = if Variables::of(environment, session).is_on("CLAUDE_CODE_DISABLE_1M_CONTEXT") {
        (SMALL_WINDOW, WindowSource::Agent)
    } else if asked_for_large {
        (LARGE_WINDOW, WindowSource::Agent)
    } else if is_older_than(session.model.as_deref(), (4, 7)) {
        (SMALL_WINDOW, WindowSource::Table)
    } else {
        (LARGE_WINDOW, WindowSource::Table)
    };
    Window { tokens, source }.raised_to_hold(largest_request(session))
}

pub fn compacts_at(environment: &Environment, session: &Session, window: u64) -> Option<u64> {
    let variables = Variables::of(environment, session);
    let chosen = variables.get("CLAUDE_CODE_AUTO_COMPACT_WINDOW").and_then(|tokens| tokens.parse::<u64>().ok());
    let version = super::version_numbers(session);
    let waits_for_overflow =
        chosen.is_none() && version[..] >= [2, 1, 358][..] && is_older_than(session.model.as_deref(), (4, 6));
    if waits_for_overflow || variables.is_on("DISABLE_AUTO_COMPACT") || variables.is_on("DISABLE_COMPACT") {
        return None;
    }
    // A session that went well past a point without compacting was started with a later one.
    let mut candidates = [chosen, Some(DEFAULT_COMPACTION_WINDOW)].into_iter().flatten();
    let size = candidates.find(|size| largest_request(session) <= *size).map_or(window, |size| size.min(window));
    size.checked_sub(COMPACTION_BUFFER).filter(|tokens| *tokens > 0)
}

/// The variables that the agent runs with: ours, under the `env` of its settings files.
struct Variables<'a> {
    environment: &'a Environment,
    from_settings: BTreeMap<String, serde_json::Value>,
}

impl<'a> Variables<'a> {
    fn of(environment: &'a Environment, session: &Session) -> Self {
        #[derive(Deserialize)]
        struct Settings {
            env: BTreeMap<String, serde_json::Value>,
        }
        let read = |path: &Path| serde_json::from_str::<Settings>(&jsonl::clean(&std::fs::read(path).ok()?)).ok();
        let project = session
            .cwd
            .iter()
            .flat_map(|cwd| [".claude/settings.json", ".claude/settings.local.json"].map(|file| cwd.join(file)));
        let files = std::iter::once(store::config_folder(environment).join("settings.json")).chain(project);
        Self {
            environment,
            from_settings: files.filter_map(|path| read(&path)).flat_map(|settings| settings.env).collect(),
        }
    }

    fn get(&self, name: &str) -> Option<String> {
        let set =
            self.from_settings.get(name).map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        set.or_else(|| self.environment.variable(name).map(str::to_owned))
    }

    fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| matches!(&*value, "1" | "true" | "yes" | "on"))
    }
}
