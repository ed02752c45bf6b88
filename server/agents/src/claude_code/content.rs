//! A message's content blocks, and telling what the user typed from what the agent wrote in the user's role.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use keepsake_core::{Image, Kind};
use serde::de::{self, Deserialize, Deserializer, IgnoredAny};
use serde_json::value::RawValue;

use crate::image;

/// How the agent's own texts start.
const INJECTED: [&str; 13] = [
    "<local-command-",
    "<system-reminder>",
    "<task-notification>",
    "<ide_",
    "<bash-stdout>",
    "<bash-stderr>",
    "<user-prompt-submit-hook>",
    "<teammate-message",
    "<system_instruction>",
    "<tick>",
    "Caveat: The messages below",
    "[Request interrupted by user",
    "[Image: source",
];
const SKILL: &str = "Base directory for this skill:";
/// Commands whose arguments are meant for a compaction, and not for the model.
const OUR_COMMANDS: [&str; 2] = ["/compact", "/keepsake"];

/// A string is one text block.
#[derive(Default)]
pub struct Content<'a>(pub Vec<Block<'a>>);

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub struct Block<'a> {
    #[serde(rename = "type", borrow)]
    pub kind: Cow<'a, str>,
    #[serde(alias = "thinking", alias = "tool_name")]
    pub text: Text,
    #[serde(alias = "tool_use_id", borrow)]
    pub id: Cow<'a, str>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(borrow)]
    pub input: Option<&'a RawValue>,
    #[serde(borrow)]
    pub content: Content<'a>,
    pub is_error: Option<bool>,
    #[serde(borrow)]
    source: Option<&'a RawValue>,
}

/// Goes from the parser's buffer to shared text with one copy.
#[derive(Default)]
pub struct Text(pub Arc<str>);

impl Block<'_> {
    /// A picture or a PDF.
    pub fn image(&self) -> Option<Image> {
        #[derive(serde::Deserialize)]
        struct Source {
            media_type: Option<String>,
            #[serde(alias = "url")]
            data: Text,
        }
        let source: Source =
            serde_json::from_str(self.source.filter(|_| matches!(&*self.kind, "image" | "document"))?.get()).ok()?;
        Some(match source.media_type {
            Some(media_type) => image::from_base64(&media_type, source.data.0),
            None => image::from_url(&source.data.0),
        })
    }
}

impl Content<'_> {
    pub fn text(&self) -> Arc<str> {
        let texts: Vec<&Arc<str>> = self.0.iter().map(|block| &block.text.0).filter(|text| !text.is_empty()).collect();
        match texts[..] {
            [only] => only.clone(),
            _ => texts.iter().map(|text| &***text).collect::<Vec<_>>().join("\n").into(),
        }
    }
}

/// The kind of a text in the user's role. `is_meta` is the agent's mark on text that it does not show.
pub fn kind_of_user_text(text: &str, is_meta: bool) -> Kind {
    let start = text.trim_start();
    if start.starts_with(SKILL) {
        Kind::Instructions
    } else if is_meta || INJECTED.iter().any(|prefix| start.starts_with(prefix)) && !has_words_after_reminder(start) {
        Kind::Injected
    } else if let Some(command) = slash_command(start) {
        let has_arguments =
            between(start, "<command-args>", "</command-args>").is_some_and(|arguments| !arguments.trim().is_empty());
        // A command that expands to a prompt starts with its message, and is a request even without arguments.
        let is_request = has_arguments || start.starts_with("<command-message>");
        if is_request && !command.split(':').next().is_some_and(|name| OUR_COMMANDS.contains(&name)) {
            Kind::Prompt
        } else {
            Kind::Injected
        }
    } else {
        Kind::Prompt
    }
}

/// Some hosts put a reminder in front of what the user typed, in the same block.
fn has_words_after_reminder(text: &str) -> bool {
    text.rsplit_once("</system-reminder>")
        .is_some_and(|(_, rest)| text.starts_with("<system-reminder>") && !rest.trim().is_empty())
}

pub fn slash_command(text: &str) -> Option<&str> {
    between(text.starts_with("<command-").then_some(text)?, "<command-name>", "</command-name>")
}

pub fn between<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    Some(text.split_once(open)?.1.rsplit_once(close)?.0)
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Content::deserialize(deserializer)?.text()))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Content<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

/// An untagged enum would buffer every block, and could not borrow a call's input.
struct ContentVisitor;

impl<'de> de::Visitor<'de> for ContentVisitor {
    type Value = Content<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("text or content blocks")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Content(vec![Block { kind: "text".into(), text: Text(text.into()), ..Block::default() }]))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, blocks: A) -> Result<Self::Value, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(blocks)).map(Content)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, fields: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_map(fields).map(|_| Content::default())
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Content::default())
    }
}
