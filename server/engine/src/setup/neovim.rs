//! Our Neovim plugin, as a package that Neovim loads by itself.

use std::path::PathBuf;

use keepsake_agents::setup::{Kit, Setup};

use crate::Environment;

pub struct Neovim;

fn package(environment: &Environment) -> PathBuf {
    let data = match cfg!(windows) {
        true => environment.folder("LOCALAPPDATA", "AppData/Local").join("nvim-data"),
        false => environment
            .folder("XDG_DATA_HOME", ".local/share")
            .join(environment.variable("NVIM_APPNAME").unwrap_or("nvim")),
    };
    data.join("site/pack/keepsake-setup/start/keepsake")
}

impl Setup for Neovim {
    fn effects(&self) -> &'static [&'static str] {
        &["Neovim loads the plugin, and starts keepsake, when it starts.", "Your configuration stays as it is."]
    }

    fn next_step(&self) -> &'static str {
        "Restart Neovim."
    }

    fn is_installed(&self, environment: &Environment) -> bool {
        package(environment).join("plugin/keepsake.lua").is_file()
    }

    /// The plugin's default program becomes the launcher, so that keepsake need not be on the PATH.
    fn files(&self, kit: &Kit<'_>) -> Vec<(PathBuf, String)> {
        let defaults = |program: &str| format!("DEFAULTS = {{ binary = {}", serde_json::Value::from(program));
        let files = kit.unpack(&package(kit.environment)).into_iter();
        files.map(|(path, text)| (path, text.replace(&defaults("keepsake"), &defaults(kit.launcher)))).collect()
    }
}
