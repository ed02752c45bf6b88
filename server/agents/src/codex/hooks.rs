//! Codex's command hooks: which ones we want, and the hash by which Codex trusts one.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Codex, NAME};
use crate::hooks::{Hooks, Notice, Reply, command};
use crate::platform;

/// Each event, by its names in the settings and in a trust key.
pub const EVENTS: [(&str, &str); 5] = [
    ("SessionStart", "session_start"),
    ("UserPromptSubmit", "user_prompt_submit"),
    ("PreCompact", "pre_compact"),
    ("PostCompact", "post_compact"),
    ("Stop", "stop"),
];
/// Codex takes exit code 2 as an order to stop, whatever gave it.
pub const COMMAND_END: &str = " || exit 0";
const TIMEOUT_SECONDS: u64 = 5;
/// Codex counts four bytes to a token, and by default cuts a hook's text at 2,500 tokens.
const CONTEXT_TOKENS: usize = 12_000;

impl Hooks for Codex {
    fn notice(&self, payload: &Value) -> Option<Notice> {
        command::notice(payload, None)
    }

    fn encode(&self, payload: &Value, reply: &Reply) -> Value {
        command::encode(payload, reply)
    }

    fn context_bytes(&self) -> usize {
        CONTEXT_TOKENS * 7 / 2
    }
}

/// Our entry for an event, as the settings hold it.
pub fn group(event: &str, launcher: &str) -> Value {
    let command = platform::shell_line(&[launcher, "hook", NAME].map(str::to_owned)) + COMMAND_END;
    let mut group = json!({"hooks": [{"type": "command", "command": command, "timeout": TIMEOUT_SECONDS}]});
    if event == "SessionStart" {
        (group["matcher"], group["hooks"][0]["additionalContextLimit"]) = (json!("compact"), json!(CONTEXT_TOKENS));
    }
    group
}

/// What Codex records when a user trusts the entry: a hash of its sorted JSON, with the defaults filled in.
pub fn trusted_hash(event_key: &str, group: &Value) -> String {
    let mut identity = group.clone();
    (identity["event_name"], identity["hooks"][0]["async"]) = (json!(event_key), json!(false));
    identity.sort_all_objects();
    let digits: Vec<_> = Sha256::digest(identity.to_string()).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("sha256:{}", digits.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_the_one_that_codex_lists() {
        let group = json!({"hooks": [{"type": "command", "command": "echo b", "timeout": 10}]});
        let listed = "sha256:f9f4b76462db7269aaad0dfb650e97eb253af9d920705b497d21cd50898cd99b";
        assert_eq!(trusted_hash("user_prompt_submit", &group), listed);
    }
}
