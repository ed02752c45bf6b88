//! keepsake's use cases, each written once. The CLI, the language server, the MCP server and the hooks only call these.

pub mod auto;
pub mod compact;
pub mod config;
pub mod demo;
pub mod diagnose;
pub mod doctor;
pub mod events;
pub mod forget;
pub mod history;
pub mod hooks;
mod inherited;
mod lost;
pub mod marking;
pub mod packs;
mod pins;
mod purge;
mod ratio;
mod recall;
mod relay;
pub mod restore;
pub mod retention;
pub mod search;
pub mod secrets;
mod select;
pub mod sessions;
pub mod setup;
mod snapshot;
mod store;
pub mod summarize;
pub mod tools;
pub mod watch;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use keepsake_agents::PIPE_PATH;
pub use keepsake_agents::jsonl::clean as clean_json;
pub use keepsake_agents::{AGENTS, Agent, Context, Environment, Error, Location, Result, Scope, files, platform};
pub use snapshot::{ItemRow, Snapshot, Tracked};

use config::{Layers, Settings};
use store::Store;

const STORE_FILE: &str = "store.db";

/// Cheap to clone, and shared between threads.
#[derive(Clone)]
pub struct Engine {
    environment: Arc<Environment>,
    data_folder: Arc<Path>,
    store: Arc<Store>,
    layers: Arc<Layers>,
}

impl Engine {
    /// For the user who runs this process. It touches no file yet.
    pub fn of_this_process() -> Result<Self> {
        let environment = Environment::of_this_process();
        if let Some(folder) = environment.variable("KEEPSAKE_HOME") {
            let folder = environment.cwd.join(folder);
            return Ok(Self::new(environment, &folder, &folder));
        }
        let folders = directories::ProjectDirs::from("", "", "keepsake")
            .ok_or_else(|| Error::new("Cannot find your home folder").hint("Set HOME or KEEPSAKE_HOME."))?;
        Ok(Self::new(environment, folders.data_local_dir(), folders.config_dir()))
    }

    pub fn new(environment: Environment, data_folder: &Path, config_folder: &Path) -> Self {
        Self {
            store: Arc::new(Store::at(data_folder.join(STORE_FILE))),
            layers: Arc::new(Layers::new(config_folder.join("config.toml"), &environment)),
            environment: Arc::new(environment),
            data_folder: data_folder.into(),
        }
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// Holds the store, the locks and cached documents.
    pub fn data_folder(&self) -> &Path {
        &self.data_folder
    }

    /// Where the language server writes documents for editors with no plugin.
    pub fn documents_folder(&self) -> PathBuf {
        self.data_folder.join("documents")
    }

    /// Erases from the store, and deletes the documents that could hold a copy. A server writes the open ones anew.
    fn erase<T>(&self, statements: impl FnOnce(&store::Db) -> store::Sql<T>) -> Result<T> {
        let (erased, folder) = (self.store.erase(statements), self.documents_folder());
        match std::fs::remove_dir_all(&folder) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => erased,
            removed => removed.context(|| format!("Cannot delete {}", folder.display())).and(erased),
        }
    }

    /// The settings for a project, with any mistakes in them. The same `Arc` comes back until a layer changes.
    pub fn settings(&self, folder: Option<&Path>) -> Arc<Settings> {
        self.layers.settings(folder)
    }

    /// Sets the top layer, from an editor's settings. It has the shape of the config file.
    pub fn set_overrides(&self, overrides: &serde_json::Value) -> Result<()> {
        self.layers.set_overrides(overrides)
    }
}
