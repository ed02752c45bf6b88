//! Claude Code gets a plugin, from a marketplace in our data folder that its settings name.

use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstNode, CstObject};
use jsonc_parser::json as input;
use serde_json::{Value, json};

use super::store::config_folder;
use super::{ClaudeCode, NAME, registry};
use crate::setup::{Edit, Kit, Setup, ToolCall, Wrapping, json};
use crate::{Environment, Error, Result};

const MARKETPLACE: &str = "keepsake";
const PLUGIN: &str = "keepsake@keepsake";
const PLUGIN_FOLDER: &str = "plugin";
/// The tools that only read. For `pin`, Claude Code asks.
const ALLOWED: [&str; 3] = [
    "mcp__plugin_keepsake_keepsake__recall",
    "mcp__plugin_keepsake_keepsake__search",
    "mcp__plugin_keepsake_keepsake__status",
];

fn settings(environment: &Environment) -> PathBuf {
    config_folder(environment).join("settings.json")
}

fn plugin(kit: &Kit<'_>, folder: &Path) -> Vec<(PathBuf, String)> {
    let servers = json!({"mcpServers": {"keepsake": {"command": kit.launcher, "args": ["mcp"]}}});
    [kit.unpack(folder), vec![(folder.join(".mcp.json"), format!("{servers:#}\n"))]].concat()
}

fn is_rule(node: &CstNode, tool: &str) -> bool {
    node.as_string_lit().is_some_and(|rule| rule.decoded_value().is_ok_and(|rule| rule == tool))
}

impl Setup for ClaudeCode {
    fn effects(&self) -> &'static [&'static str] {
        &[
            "keepsake takes over /compact and automatic compaction, for sub-agents too.",
            "If keepsake fails, Claude Code's own compaction runs.",
            "Compact now reaches the running session, and /keepsake answers with no model call.",
            "The model gets the tools recall, search, status and pin. Only pin asks for permission.",
            "Your status line stays as it is.",
        ]
    }

    fn next_step(&self) -> &'static str {
        "Restart Claude Code, or type /reload-plugins in it."
    }

    fn is_installed(&self, environment: &Environment) -> bool {
        let bytes = std::fs::read(settings(environment)).unwrap_or_default();
        jsonc_parser::parse_to_serde_value::<Value>(&crate::jsonl::clean(&bytes), &Default::default())
            .is_ok_and(|settings| settings["enabledPlugins"][PLUGIN] == true)
    }

    fn files(&self, kit: &Kit<'_>) -> Vec<(PathBuf, String)> {
        let plugins = json!([{"name": "keepsake", "source": format!("./{PLUGIN_FOLDER}")}]);
        let marketplace = json!({"name": MARKETPLACE, "owner": {"name": "keepsake"}, "plugins": plugins});
        let mut files = plugin(kit, &kit.folder.join(PLUGIN_FOLDER));
        files.push((kit.folder.join(".claude-plugin/marketplace.json"), format!("{marketplace:#}\n")));
        files
    }

    fn add(&self, kit: &Kit<'_>) -> Result<Vec<Edit>> {
        let add = |settings: &CstObject| {
            let folder = kit.folder.to_string_lossy();
            let source = input!({"source": {"source": "directory", "path": folder}});
            json::set(&json::object(settings, "extraKnownMarketplaces")?, MARKETPLACE, source);
            json::set(&json::object(settings, "enabledPlugins")?, PLUGIN, true.into());
            let rules = json::object(settings, "permissions")?.array_value_or_create("allow");
            let rules = rules.ok_or_else(|| Error::new("`permissions.allow` is not a list"))?;
            for tool in ALLOWED {
                if !rules.elements().iter().any(|rule| is_rule(rule, tool)) {
                    rules.append(tool.into());
                }
            }
            Ok(())
        };
        Ok(vec![json::edit(settings(kit.environment), add)?])
    }

    fn remove(&self, environment: &Environment) -> Result<Vec<Edit>> {
        let remove = |settings: &CstObject| {
            json::remove(settings, &["extraKnownMarketplaces", MARKETPLACE]);
            json::remove(settings, &["enabledPlugins", PLUGIN]);
            let rules = settings.object_value("permissions").and_then(|it| it.array_value("allow"));
            let has_comment = rules.as_ref().is_some_and(|rules| rules.children().iter().any(CstNode::is_comment));
            let rules = rules.map(|rules| rules.elements()).unwrap_or_default();
            let (ours, others): (Vec<_>, Vec<_>) =
                rules.into_iter().partition(|rule| ALLOWED.iter().any(|tool| is_rule(rule, tool)));
            match others.is_empty() && !ours.is_empty() && !has_comment {
                true => json::remove(settings, &["permissions", "allow"]),
                false => ours.into_iter().for_each(CstNode::remove),
            }
            Ok(())
        };
        // Claude Code copies the two entries into records of its own.
        let forget = |file: &str, path: &[&str]| {
            json::edit(config_folder(environment).join("plugins").join(file), |records| {
                let (name, parents) = path.split_last().expect("a path is not empty");
                let parent = parents.iter().try_fold(records.clone(), |object, name| object.object_value(name));
                parent.iter().for_each(|parent| json::remove(parent, &[name]));
                Ok(())
            })
        };
        Ok(vec![
            json::edit(settings(environment), remove)?,
            forget("known_marketplaces.json", &[MARKETPLACE])?,
            forget("installed_plugins.json", &["plugins", PLUGIN])?,
        ])
    }
}

pub fn wrapping(kit: &Kit<'_>) -> Wrapping {
    let allowed = format!("--allowedTools={}", ALLOWED.join(","));
    Wrapping {
        arguments: vec!["--plugin-dir".into(), kit.folder.clone().into(), allowed.into()],
        files: plugin(kit, &kit.folder),
        ..Wrapping::default()
    }
}

/// The variable is as old as our process, while the registry follows `/clear` and `/resume`.
pub fn caller(environment: &Environment, call: &ToolCall<'_>) -> Option<String> {
    let at_start = environment.variable("CLAUDE_CODE_SESSION_ID").filter(|_| call.client == NAME)?;
    let current = crate::platform::parent_process().and_then(|pid| registry::session_of(environment, pid));
    Some(current.unwrap_or_else(|| at_start.to_owned()))
}
