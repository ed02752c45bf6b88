//! How an Aider was started and which files it holds: what a restore does not bring back.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const RESTORE_FLAG: &str = "--restore-chat-history";

/// Carried to the next launch, with every `--no-` flag. A key, an endpoint or a command never is: the log is text that
/// a model can write to.
const SWITCHES: [&str; 6] = ["--architect", "--cache-prompts", "--dry-run", "--subtree-only", "--vim", "--watch-files"];
const OPTIONS: [&str; 5] = ["--edit-format", "--editor-model", "--map-tokens", "--reasoning-effort", "--weak-model"];
/// The log does not quote, so what follows one of these may be prose.
const FREE_TEXT: [&str; 6] = ["-m", "--message", "--msg", "--lint-cmd", "--test-cmd", "--commit-prompt"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Launch {
    pub flags: Vec<String>,
    pub model: Option<String>,
    /// The files in the chat, and whether each is read-only.
    pub files: BTreeMap<String, bool>,
}

/// Whether a notice from before a launch's first prompt shows that it reads the file back.
pub fn shows_restore(notice: &str) -> bool {
    notice.starts_with("Restored previous conversation history.") || notice.split(' ').any(|word| word == RESTORE_FLAG)
}

pub fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    text.strip_prefix(start)?.strip_suffix(end)
}

impl Launch {
    pub fn take_command_line(&mut self, line: &str) {
        let mut words = line.split([' ', '=']).take_while(|word| !FREE_TEXT.contains(word));
        while let Some(word) = words.next() {
            if SWITCHES.contains(&word) || (word.starts_with("--no-") && word != "--no-restore-chat-history") {
                self.flags.push(word.to_owned());
            } else if OPTIONS.contains(&word)
                && let Some(value) = words.next()
            {
                self.flags.extend([word, value].map(str::to_owned));
            }
        }
    }

    /// Follows a notice about the model or the files, and returns a file that is new to the chat.
    pub fn follow<'a>(&mut self, notice: &'a str, previous: &'a str) -> Option<&'a str> {
        let around = |start, end| between(notice, start, end);
        if let Some(model) = around("Model: ", "").or(around("Main model: ", "")) {
            self.model = model.split(' ').next().map(str::to_owned);
        } else if notice.starts_with("Dropping all files") || notice.starts_with("All files dropped") {
            self.files.clear();
        } else if let Some(file) = around("Removed read-only file ", " from the chat")
            .or(around("Removed ", " from the chat"))
            .or(around("Dropping ", " from the chat."))
        {
            self.files.remove(file);
        }
        let read_only = around("Added ", " to the chat (read-only).")
            .or(around("Added ", " to read-only files."))
            .or(around("Converted ", " to read-only"))
            .or(around("Moved ", " from editable to read-only files in the chat"));
        let is_accepted = notice.starts_with("Add file to the chat?") && notice.ends_with(['y', 'a']);
        let editable = around("Added ", " to the chat.")
            .or(around("Added ", " to the chat"))
            .or(around("Applied edit to ", ""))
            .or(is_accepted.then_some(previous));
        let file = read_only.or(editable).filter(|file| !file.ends_with(" of output"))?;
        self.files.insert(file.to_owned(), read_only.is_some()).is_none().then_some(file)
    }

    /// The notices from which [`Self::take_command_line`] and [`Self::follow`] give this launch again.
    pub fn notices(&self) -> impl Iterator<Item = String> {
        let command_line = format!("{} {}", super::NAME, self.flags.join(" ")).trim_end().to_owned();
        let file = |(file, read_only): (&String, &bool)| {
            format!("Added {file} to the chat{}.", if *read_only { " (read-only)" } else { "" })
        };
        let model = self.model.iter().map(|model| format!("Model: {model}"));
        std::iter::once(command_line).chain(model).chain(self.files.iter().map(file))
    }
}
