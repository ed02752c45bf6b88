//! Claude Code's command hooks and status line.

use serde_json::Value;

use super::ClaudeCode;
use crate::hooks::{Event, Hooks, Notice, Reply, command};

impl Hooks for ClaudeCode {
    fn notice(&self, payload: &Value) -> Option<Notice> {
        command::notice(payload, window(payload))
    }

    fn encode(&self, payload: &Value, reply: &Reply) -> Value {
        command::encode(payload, reply)
    }

    fn status_line(&self, payload: &Value) -> Option<Notice> {
        command::notice_of(payload, Event::Stop { window: window(payload) })
    }

    fn context_bytes(&self) -> usize {
        9_500
    }
}

fn window(payload: &Value) -> Option<u64> {
    payload["context_window"]["context_window_size"].as_u64()
}
