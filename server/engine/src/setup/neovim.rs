//! Our Neovim plugin, as a package that Neovim loads by itself.

use std::path::PathBuf;

use keepsake_agents::setup::{Kit, Setup};

use crate::{Environment, platform};

pub struct Neovim;

fn package(environment: &Environment) -> PathBuf {
    platform::neovim_data_folder(environment).join("site/pack/keepsake-setup/start/keepsake")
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
