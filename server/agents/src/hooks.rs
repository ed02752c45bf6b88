//! What an agent tells `keepsake hook`, and what it is told in return.

use std::path::PathBuf;

use serde_json::Value;

pub trait Hooks: Sync {
    /// What a payload means. Most mean nothing to us, and those must cost no more than this call.
    fn notice(&self, payload: &Value) -> Option<Notice>;

    /// A reply to that payload, as the agent reads it.
    fn encode(&self, payload: &Value, reply: &Reply) -> Value;

    /// The session and window in what the agent gives the command of its status line, as an [`Event::Stop`].
    fn status_line(&self, _payload: &Value) -> Option<Notice> {
        None
    }

    /// How many bytes of a [`Reply::Context`] reach the model whole.
    fn context_bytes(&self) -> usize;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub session: String,
    /// The session's own file, where it has one. That saves a search.
    pub transcript: Option<PathBuf>,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The agent starts its own compaction.
    CompactionStarting {
        trigger: Option<String>,
    },
    /// It is about to summarize, and takes the pins as a [`Reply::Context`].
    PinsWanted,
    CompactionEnded,
    /// It goes on after its own compaction, and takes the lost pins as a [`Reply::Context`].
    StartAfterCompaction,
    /// The user submitted `/keepsake` and these words, which get a [`Reply::Answer`].
    Verb(String),
    /// The same without the slash. Unless a known verb follows, it is an ordinary prompt.
    PossibleVerb(String),
    /// A turn ended.
    Stop {
        window: Option<u64>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    /// For the model.
    Context(String),
    /// For the user, in place of a model call.
    Answer(String),
}

impl Event {
    /// The event for a prompt that is `/keepsake VERB`. The slash may be left out before a colon, as in
    /// `keepsake: status`, for interfaces that refuse a command that they do not know.
    pub fn of_prompt(prompt: &str) -> Option<Self> {
        let prompt = prompt.trim();
        let words = ["/keepsake:", "keepsake:"].iter().find_map(|start| prompt.strip_prefix(start)).or_else(|| {
            prompt.strip_prefix("/keepsake").filter(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace))
        })?;
        let words = words.trim().to_owned();
        Some(if prompt.starts_with('/') { Self::Verb(words) } else { Self::PossibleVerb(words) })
    }
}

/// The protocol of command hooks that several agents share: `hook_event_name` in, `hookSpecificOutput` out.
pub(crate) mod command {
    use serde_json::{Value, json};

    use super::{Event, Notice, Reply};

    /// `window` is the size that the payload states, if any.
    pub fn notice(payload: &Value, window: Option<u64>) -> Option<Notice> {
        let event = match payload["hook_event_name"].as_str()? {
            "SessionStart" if payload["source"] == "compact" => Event::StartAfterCompaction,
            "UserPromptSubmit" => Event::of_prompt(payload["prompt"].as_str()?)?,
            "PreCompact" => Event::CompactionStarting { trigger: payload["trigger"].as_str().map(str::to_owned) },
            "PostCompact" => Event::CompactionEnded,
            "Stop" => Event::Stop { window },
            _ => return None,
        };
        // A sub-agent's events name the session of its lead.
        notice_of(payload, event).filter(|_| payload["agent_id"].is_null())
    }

    pub fn notice_of(payload: &Value, event: Event) -> Option<Notice> {
        let transcript = payload["transcript_path"].as_str().map(Into::into);
        Some(Notice { session: payload["session_id"].as_str()?.to_owned(), transcript, event })
    }

    pub fn encode(payload: &Value, reply: &Reply) -> Value {
        match reply {
            Reply::Context(text) => {
                json!({"hookSpecificOutput": {"hookEventName": payload["hook_event_name"], "additionalContext": text}})
            }
            Reply::Answer(text) => json!({"decision": "block", "reason": text}),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_command_is_a_verb() {
        let verb = |words: &str| Some(Event::Verb(words.to_owned()));
        assert_eq!(Event::of_prompt(" /keepsake  note a  b\n"), verb("note a  b"));
        assert_eq!(Event::of_prompt("/keepsake"), verb(""));
        assert_eq!(Event::of_prompt("keepsake: status"), Some(Event::PossibleVerb("status".to_owned())));
        for prompt in ["/keepsakes", "keepsake is slow", "What does /keepsake do?"] {
            assert_eq!(Event::of_prompt(prompt), None);
        }
    }
}
