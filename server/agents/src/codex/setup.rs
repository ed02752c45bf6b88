//! Codex gets hooks, its record of trust in them, and an MCP server, all in `config.toml`.

use std::path::PathBuf;

use serde_json::{Value as Json, json};
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, TableLike, Value};

use super::hooks::{COMMAND_END, EVENTS, group, trusted_hash};
use super::store::Store;
use super::{Codex, NAME};
use crate::setup::{Edit, Kit, Setup, Wrapping};
use crate::{Environment, Error, Result};

const SERVERS: &str = "mcp_servers";
const SERVER: &str = "keepsake";
/// What Codex calls the file of a hook that was given with `-c`.
const FLAGS_FILE: &str = "/<session-flags>/config.toml";

/// Spelled as in a trust key: Codex resolves links only in a folder that the variable names.
fn settings(environment: &Environment) -> PathBuf {
    let home = Store::of(environment).home;
    environment.variable("CODEX_HOME").and_then(|_| home.canonicalize().ok()).unwrap_or(home).join("config.toml")
}

fn server(launcher: &str) -> Json {
    // Codex passes a server only the variables that are named.
    let variables = ["CODEX_HOME", "KEEPSAKE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"];
    json!({"command": launcher, "args": ["mcp"], "env_vars": variables, "startup_timeout_sec": 5})
}

impl Setup for Codex {
    fn effects(&self) -> &'static [&'static str] {
        &[
            "Codex keeps its own compaction. After one, keepsake puts your pins back.",
            "A prompt such as `keepsake: status` is answered by keepsake, with no model call.",
            "The model gets the tools recall, search, status and pin.",
            "keepsake's hooks are marked as trusted. Like all hooks, they run outside Codex's sandbox.",
        ]
    }

    fn next_step(&self) -> &'static str {
        "Start a new Codex session."
    }

    fn is_installed(&self, environment: &Environment) -> bool {
        let text = std::fs::read_to_string(settings(environment)).unwrap_or_default();
        text.parse::<DocumentMut>().is_ok_and(|document| document.get("hooks").is_some_and(|it| is_ours(&inline(it))))
    }

    fn add(&self, kit: &Kit<'_>) -> Result<Vec<Edit>> {
        edit(kit.environment, |root, file| {
            remove_hooks(root, file);
            for (event, key) in EVENTS {
                let (hooks, group) = (table(root, "hooks")?, group(event, kit.launcher));
                let place = push(hooks, event, to_table(&group))?;
                let trust = to_table(&json!({"trusted_hash": trusted_hash(key, &group)}));
                table(hooks, "state")?.insert(&format!("{file}:{key}:{place}:0"), trust.into());
            }
            // What the user added to the server's entry stays.
            let entry = table(table(root, SERVERS)?, SERVER)?;
            to_table(&server(kit.launcher)).into_iter().for_each(|(name, value)| drop(entry.insert(&name, value)));
            Ok(())
        })
    }

    fn remove(&self, environment: &Environment) -> Result<Vec<Edit>> {
        edit(environment, |root, file| {
            remove_hooks(root, file);
            within(root, SERVERS, |servers| drop(servers.remove(SERVER)));
            Ok(())
        })
    }
}

pub fn wrapping(kit: &Kit<'_>) -> Wrapping {
    let (mut settings, mut state) = (vec![(format!("{SERVERS}.{SERVER}"), server(kit.launcher))], json!({}));
    for (event, key) in EVENTS {
        let group = group(event, kit.launcher);
        state[format!("{FLAGS_FILE}:{key}:0:0")] = json!({"trusted_hash": trusted_hash(key, &group)});
        settings.push((format!("hooks.{event}"), json!([group])));
    }
    settings.push(("hooks.state".to_owned(), state));
    let flags = settings.iter().flat_map(|(name, value)| ["-c".into(), format!("{name}={}", to_value(value)).into()]);
    Wrapping { arguments: flags.collect(), ..Wrapping::default() }
}

fn edit(environment: &Environment, change: impl FnOnce(&mut Table, &str) -> Result<()>) -> Result<Vec<Edit>> {
    let path = settings(environment);
    let edit = Edit::of_settings(path.clone(), |text| {
        let mut document = text.parse::<DocumentMut>().map_err(|error| Error::new(error.to_string()))?;
        change(&mut document, &path.to_string_lossy())?;
        let (changed, meaning) = (document.to_string(), |text: &str| text.parse::<toml::Table>().ok());
        match meaning(&changed) {
            None => Err(Error::new("its layout leaves no place for keepsake's entries")),
            new if new == meaning(text) => Ok(text.to_owned()),
            _ => Ok(changed),
        }
    });
    Ok(vec![edit?])
}

fn inline(item: &Item) -> String {
    item.clone().into_value().map(|value| value.to_string()).unwrap_or_default()
}

fn is_ours(toml: &str) -> bool {
    toml.contains(&format!(" hook {NAME}{COMMAND_END}"))
}

fn remove_hooks(root: &mut Table, file: &str) {
    within(root, "hooks", |hooks| {
        for (event, key) in EVENTS {
            leave_shared_groups(hooks, event);
            while let Some(place) = pull(hooks, event) {
                within(hooks, "state", |state| close_gap(state, &format!("{file}:{key}:"), place));
            }
        }
    });
}

/// Trust goes by an entry's place in its list, so that of the user's later entries moves up with them.
fn close_gap(state: &mut dyn TableLike, prefix: &str, gap: usize) {
    let parse = |key: &str| {
        let (place, handler) = key.strip_prefix(prefix)?.split_once(':')?;
        Some((place.parse::<usize>().ok().filter(|place| *place >= gap)?, handler.to_owned(), key.to_owned()))
    };
    let mut keys: Vec<_> = state.iter().filter_map(|(key, _)| parse(key)).collect();
    keys.sort();
    for (place, handler, key) in keys {
        if let Some(trust) = state.remove(&key).filter(|_| place > gap) {
            state.insert(&format!("{prefix}{}:{handler}", place - 1), trust);
        }
    }
}

/// Adds an entry to a list, in either of TOML's spellings, and gives its place.
fn push(hooks: &mut dyn TableLike, event: &str, group: Table) -> Result<usize> {
    if !hooks.contains_key(event) {
        hooks.insert(event, ArrayOfTables::new().into());
    }
    match hooks.get_mut(event) {
        Some(Item::ArrayOfTables(groups)) => {
            groups.push(group);
            Ok(groups.len() - 1)
        }
        Some(Item::Value(Value::Array(groups))) => {
            groups.push(group.into_inline_table());
            Ok(groups.len() - 1)
        }
        _ => Err(Error::new(format!("`hooks.{event}` is not a list"))),
    }
}

/// Where the user has put a handler beside ours, ours alone goes, and the entry is theirs.
fn leave_shared_groups(hooks: &mut dyn TableLike, event: &str) {
    let groups: Vec<&mut dyn TableLike> = match hooks.get_mut(event) {
        Some(Item::ArrayOfTables(groups)) => groups.iter_mut().map(|group| group as _).collect(),
        Some(Item::Value(Value::Array(groups))) => {
            groups.iter_mut().filter_map(|group| Some(group.as_inline_table_mut()? as _)).collect()
        }
        _ => return,
    };
    for group in groups {
        let is_theirs = |handler: &Table| !is_ours(&inline(&handler.clone().into()));
        match group.get_mut("hooks") {
            Some(Item::ArrayOfTables(handlers)) if handlers.iter().any(is_theirs) => handlers.retain(is_theirs),
            Some(Item::Value(Value::Array(handlers)))
                if handlers.iter().any(|handler| !is_ours(&handler.to_string())) =>
            {
                handlers.retain(|handler| !is_ours(&handler.to_string()));
            }
            _ => {}
        }
    }
}

/// Takes our entry out of a list, and gives the place that it had.
fn pull(hooks: &mut dyn TableLike, event: &str) -> Option<usize> {
    let (place, is_empty) = match hooks.get_mut(event)? {
        Item::ArrayOfTables(groups) => {
            let place = groups.iter().position(|group| is_ours(&inline(&group.clone().into())))?;
            groups.remove(place);
            (place, groups.is_empty())
        }
        Item::Value(Value::Array(groups)) => {
            let place = groups.iter().position(|group| is_ours(&group.to_string()))?;
            groups.remove(place);
            (place, groups.is_empty())
        }
        _ => return None,
    };
    if is_empty {
        hooks.remove(event);
    }
    Some(place)
}

/// The table under `name`, which is added if need be.
fn table<'a>(parent: &'a mut dyn TableLike, name: &str) -> Result<&'a mut dyn TableLike> {
    if !parent.contains_key(name) {
        let mut new = Table::new();
        new.set_implicit(true);
        parent.insert(name, new.into());
    }
    parent.get_mut(name).and_then(Item::as_table_like_mut).ok_or_else(|| Error::new(format!("`{name}` is not a table")))
}

/// Removes from the table under `name`, if there is one. An inline table that this leaves empty goes too.
fn within(parent: &mut dyn TableLike, name: &str, remove: impl FnOnce(&mut dyn TableLike)) {
    let is_inline = parent.get(name).is_some_and(Item::is_inline_table);
    let Some(inner) = parent.get_mut(name).and_then(Item::as_table_like_mut).filter(|it| !it.is_empty()) else {
        return;
    };
    remove(inner);
    if is_inline && inner.is_empty() {
        parent.remove(name);
    }
}

fn to_table(object: &Json) -> Table {
    object.as_object().into_iter().flatten().map(|(name, value)| (name, to_value(value))).collect()
}

fn to_value(json: &Json) -> Value {
    serde::Serialize::serialize(json, toml_edit::ser::ValueSerializer::new()).expect("our settings hold no null")
}
