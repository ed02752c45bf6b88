//! What our plugin for opencode sends to `keepsake hook`, and reads back.

use serde_json::{Value, json};

use super::Opencode;
use crate::hooks::{Event, Hooks, Notice, Reply};

impl Hooks for Opencode {
    fn notice(&self, payload: &Value) -> Option<Notice> {
        let event = match payload["event"].as_str()? {
            "compacting" => Event::PinsWanted,
            _ => return None,
        };
        Some(Notice { session: payload["session"].as_str()?.to_owned(), transcript: None, event })
    }

    fn encode(&self, _payload: &Value, reply: &Reply) -> Value {
        let (Reply::Context(text) | Reply::Answer(text)) = reply;
        json!({"text": text})
    }

    /// opencode sets no limit, but the text must fit its summarizer's request.
    fn context_bytes(&self) -> usize {
        9_500
    }
}
