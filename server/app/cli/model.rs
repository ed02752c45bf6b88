//! What the commands that call a model share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::Args;
use keepsake_engine::compact::Wish;
use keepsake_engine::{Context as _, Result};
use signal_hook::consts::{SIGINT, SIGTERM};

#[derive(Args)]
pub struct ModelChoice {
    /// Who runs the model: `auto` (the session's agent), `claude`, `codex`, `opencode`, `anthropic`, `openai` or `none`
    #[arg(long, value_name = "NAME")]
    llm: Option<String>,
    /// The model, in place of the configured ones
    #[arg(long, value_name = "M")]
    model: Option<String>,
}

impl ModelChoice {
    pub fn put_in(&self, wish: Wish) -> Wish {
        Wish { llm: self.llm.clone(), model: self.model.clone(), ..wish }
    }
}

/// While `work` runs, Ctrl-C sets its flag, so that it can end its call and its child process.
pub fn interruptible<T>(work: impl FnOnce(&AtomicBool) -> Result<T>) -> Result<T> {
    let (is_cancelled, is_over) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, is_over.clone())
            .and_then(|_| signal_hook::flag::register(signal, is_cancelled.clone()))
            .context(|| "Cannot listen for Ctrl-C")?;
    }
    let outcome = work(&is_cancelled);
    is_over.store(true, Ordering::Relaxed);
    // The signal may have come after the work last looked.
    match is_cancelled.load(Ordering::Relaxed) {
        true => Err(keepsake_engine::Error::new("Cancelled").hint("Nothing was changed.")),
        false => outcome,
    }
}
