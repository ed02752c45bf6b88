//! Aider has nothing to install into. It reads a read-only file anew for each request, and never summarizes it.

use keepsake_core::ItemId;

use crate::setup::{Kit, Wrapping};

/// The file's name goes by the folder, so that a resume command that repeats it stays true.
pub fn wrapping(kit: &Kit<'_>) -> Wrapping {
    let pins = kit.folder.join(format!("{}.md", ItemId::derive(b'f', &[&kit.environment.cwd.to_string_lossy()])));
    Wrapping { arguments: vec!["--read".into(), pins.clone().into()], pins_file: Some(pins), ..Wrapping::default() }
}
