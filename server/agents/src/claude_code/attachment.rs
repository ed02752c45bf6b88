//! Attachments: text that the agent adds to a request, stored apart from the messages.

use keepsake_core::{Effect, Item, Kind};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::content::{Content, Text};

/// The agent announces these again whenever a history lacks them.
const STANDING: [&str; 10] = [
    "agent_listing_delta",
    "date",
    "deferred_tools_delta",
    "environment",
    "instructions",
    "mcp_instructions_delta",
    "model",
    "remote_session_change",
    "session_context",
    "skill_listing",
];
/// These are for the screen or for the agent's own books.
const NOT_SENT: [&str; 5] =
    ["command_permissions", "hook_progress", "hook_system_message", "prompt_snapshot", "thinking_stripped"];
/// Where older versions, which store no rendered text, keep what they send.
const TEXT_FIELDS: [&str; 11] = [
    "content",
    "snippet",
    "addedLines",
    "addedBlocks",
    "text",
    "file",
    "files",
    "skills",
    "planContent",
    "diagnostics",
    "message",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attachment<'a> {
    #[serde(rename = "type")]
    kind: String,
    filename: Option<String>,
    /// Something that the user typed while the agent was busy.
    #[serde(borrow)]
    pub prompt: Option<Content<'a>>,
    pub command_mode: Option<String>,
    identity: Option<Identity>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    model_id: Option<String>,
}

#[derive(Deserialize)]
struct Rendered {
    content: Text,
}

impl Attachment<'_> {
    pub fn is_queued_prompt(&self) -> bool {
        self.kind == "queued_command"
    }

    pub fn model(&self) -> Option<&str> {
        self.identity.as_ref()?.model_id.as_deref()
    }

    pub fn item(&self, identity: &[&str], source: &RawValue, rendered: Option<&RawValue>) -> Option<Item> {
        let text = match rendered.and_then(|rendered| serde_json::from_str::<Vec<Rendered>>(rendered.get()).ok()) {
            Some(parts) => parts.iter().map(|part| &*part.content.0).collect::<Vec<_>>().join("\n"),
            None if NOT_SENT.contains(&&*self.kind) => return None,
            None => texts_of(&serde_json::from_str(source.get()).ok()?).join("\n"),
        };
        let kind = match &*self.kind {
            kind if STANDING.contains(&kind) => Kind::Preamble,
            "nested_memory" | "invoked_skills" | "plan_file_reference" => Kind::Instructions,
            _ => Kind::Injected,
        };
        let mut item = Item::new(kind, &[identity, &[&self.kind]].concat(), text);
        item.attached = matches!(&*self.kind, "file" | "directory" | "selected_lines_in_ide");
        item.effects.extend(self.filename.clone().and_then(|path| match &*self.kind {
            "file" => Some(Effect::Read { path, whole: true }),
            "edited_text_file" => Some(Effect::UserEdit { path }),
            _ => None,
        }));
        (!item.text.is_empty()).then_some(item)
    }
}

fn texts_of(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) if !text.is_empty() => vec![text],
        Value::Array(values) => values.iter().flat_map(texts_of).collect(),
        Value::Object(fields) => TEXT_FIELDS.iter().filter_map(|name| fields.get(*name)).flat_map(texts_of).collect(),
        _ => Vec::new(),
    }
}
