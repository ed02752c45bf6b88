//! An invented session in a scratch home, to try keepsake with no agent, account or network.

use keepsake_agents::demo;

use crate::{Context, Engine, Environment, Location, Result};

pub use demo::{RULE, STEPS};

/// Its files are deleted when it is dropped.
pub struct Demo {
    /// Has a store of its own, so nothing reaches the user's.
    pub engine: Engine,
    _home: tempfile::TempDir,
}

impl Demo {
    pub fn new() -> Result<Self> {
        let failed = || "Cannot make a scratch folder for the demo";
        let home = tempfile::Builder::new().prefix("keepsake-demo-").tempdir().context(failed)?;
        let folder = home.path().canonicalize().context(failed)?;
        let environment = Environment { cwd: folder.join("shop"), ..Environment::at(&folder) };
        std::fs::create_dir(&environment.cwd).context(failed)?;
        Ok(Self { engine: Engine::new(environment, &folder, &folder), _home: home })
    }

    /// Writes the session as it stands after `steps` of its [`STEPS`] turns.
    pub fn play(&self, steps: usize) -> Result<Location> {
        demo::write(self.engine.environment(), steps)
    }
}
