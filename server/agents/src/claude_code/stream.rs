//! The output of `claude --output-format stream-json`. It has snake_case where the transcript has camelCase.

use keepsake_core::NativeCompaction;
use serde_json::Value;

use crate::{Progress, StreamEvent};

pub fn event(record: &Value) -> Option<StreamEvent> {
    // A sub-agent's records carry its parent's session id.
    if record["type"] != "system" || record["parent_tool_use_id"].is_string() {
        return None;
    }
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let progress = match (record["subtype"].as_str()?, record["compact_result"].as_str()) {
        ("status", Some("success")) => Progress::Succeeded,
        ("status", Some("failed")) => Progress::Failed(text(&record["compact_error"])),
        ("status", _) if record["status"] == "compacting" => Progress::Started,
        ("compact_boundary", _) => {
            let facts = &record["compact_metadata"];
            let count = |name: &str| facts[name].as_u64().filter(|count| *count > 0);
            Progress::Counted(NativeCompaction {
                trigger: text(&facts["trigger"]),
                pre_tokens: count("pre_tokens"),
                post_tokens: count("post_tokens"),
                duration_ms: facts["duration_ms"].as_u64(),
                ..NativeCompaction::default()
            })
        }
        _ => return None,
    };
    let time = record["written_at"].as_str().and_then(|time| time.parse().ok());
    Some(StreamEvent { session: text(&record["session_id"])?, time, progress })
}
