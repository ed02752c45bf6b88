//! A new history file, and the command that restores it.

use keepsake_core::{Effect, Kind};
use serde::Deserialize;

use super::find::{FILE_FLAG, FILE_STEM};
use super::launch::{Launch, RESTORE_FLAG};
use super::{NAME, chats, log};
use crate::{Context, Draft, Result, Successor};

/// The most history that Aider keeps by default before it summarizes.
const DEFAULT_HISTORY_TOKENS: u64 = 8_192;

pub fn draft(successor: &Successor<'_>) -> Result<Draft> {
    let folder = successor.cwd.canonicalize().context(|| format!("Cannot write to {}", successor.cwd.display()))?;
    let path = folder.join(format!("{FILE_STEM}.{:08x}.md", uuid::Uuid::new_v4().as_fields().0));
    let started = jiff::ZonedDateTime::now().strftime("%F %T").to_string();
    let mut text = format!("{}{started}\n", log::HEADER);
    for notice in launch(successor).notices() {
        log::push_notice(&mut text, &notice);
    }
    for item in successor.history {
        // Tools and images are beyond our capabilities, so only text should be left of one.
        let kind = if matches!(item.kind, Kind::Tool | Kind::Image) { Kind::Injected } else { item.kind };
        log::push_item(&mut text, kind, &item.full_text());
        for effect in &item.effects {
            if let (Kind::Answer, Effect::Edit { path }) = (kind, effect) {
                log::push_notice(&mut text, &format!("{}{path}", log::EDITED));
            }
        }
    }
    log::push_notice(&mut text, "End of the history that keepsake wrote.");
    Ok(Draft { id: chats::id(&path, &started), path, bytes: text.into_bytes() })
}

fn launch(successor: &Successor<'_>) -> Launch {
    let launch = successor.source.and_then(|(_, session)| Launch::deserialize(&session.native).ok());
    let mut launch = launch.unwrap_or_default();
    // Aider would create a missing file, empty.
    launch.files.retain(|file, _| successor.cwd.join(file).exists());
    launch
}

pub fn resume_command(successor: &Successor<'_>, draft: &Draft) -> Vec<String> {
    // Past this limit Aider summarizes the history, pins and all. No text has more tokens than bytes.
    let window = successor.source.and_then(|(_, session)| session.window).map_or(0, |window| window.tokens);
    let limit = window.max(draft.bytes.len() as u64 + DEFAULT_HISTORY_TOKENS).to_string();
    let path = draft.path.to_string_lossy();
    let mut words =
        [NAME, FILE_FLAG, &path, RESTORE_FLAG, "--max-chat-history-tokens", &limit].map(str::to_owned).to_vec();
    let Launch { flags, model, files } = launch(successor);
    words.extend(model.into_iter().flat_map(|model| ["--model".to_owned(), model]));
    words.extend(flags);
    for (file, read_only) in files {
        let file = if file.starts_with('-') { format!("./{file}") } else { file };
        words.extend([if read_only { "--read" } else { "--file" }.to_owned(), file]);
    }
    words
}
