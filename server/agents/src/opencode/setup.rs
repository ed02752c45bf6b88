//! opencode gets one plugin file, which also registers the MCP server. Its settings are not touched.

use std::path::PathBuf;

use serde_json::json;

use super::config::{INLINE_SETTINGS, inline_settings};
use super::{NAME, Opencode};
use crate::setup::{Kit, Setup, ToolCall, Wrapping};
use crate::{Environment, Result};

const PLUGIN_FILE: &str = "keepsake.js";

fn plugins(environment: &Environment) -> PathBuf {
    environment.folder("XDG_CONFIG_HOME", ".config").join("opencode/plugins")
}

impl Setup for Opencode {
    fn effects(&self) -> &'static [&'static str] {
        &[
            "opencode keeps its own compaction. keepsake hands it your pins, and adds them to its summary.",
            "The model gets the tools recall, search, status and pin.",
        ]
    }

    fn next_step(&self) -> &'static str {
        "Restart opencode."
    }

    fn is_installed(&self, environment: &Environment) -> bool {
        plugins(environment).join(PLUGIN_FILE).is_file()
    }

    fn files(&self, kit: &Kit<'_>) -> Vec<(PathBuf, String)> {
        kit.unpack(&plugins(kit.environment))
    }
}

pub fn wrapping(kit: &Kit<'_>) -> Result<Wrapping> {
    let mut settings = inline_settings(kit.environment)?;
    let mut plugins = settings["plugin"].as_array().cloned().unwrap_or_default();
    plugins.push(json!(kit.folder.join(PLUGIN_FILE)));
    settings["plugin"] = plugins.into();
    let variables = vec![(INLINE_SETTINGS, settings.to_string())];
    Ok(Wrapping { variables, files: kit.unpack(&kit.folder), ..Wrapping::default() })
}

/// One server serves all of opencode's sessions, so our plugin writes the caller into each call.
pub fn caller(call: &ToolCall<'_>) -> Option<String> {
    call.arguments["session"].as_str().filter(|_| call.client == NAME).map(str::to_owned)
}
