//! What the reader leaves on a session and its items, so that the writer can follow the source.

use keepsake_core::{Item, Native};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::document::Shape;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Dialect {
    /// OpenAI's Chat Completions. A list with text alone reads the same in all three.
    #[default]
    Chat,
    /// OpenAI's Responses, where a call and its result are entries of their own.
    Responses,
    Anthropic,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Style {
    pub shape: Shape,
    pub indent: Option<String>,
    pub dialect: Dialect,
}

/// Where an item stood. This stays when the item is changed.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    /// Tells the message that held it from every other.
    pub message: Option<String>,
    pub role: Option<String>,
    /// The field of the request body that it stands for.
    pub field: Option<String>,
}

/// The source of an untouched item.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub own: Option<Share>,
    pub result: Option<Share>,
}

/// One of the parts of a message. Fields that we do not know may repeat any part's text, so the message is written as
/// it came only when all of its parts are untouched.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Share {
    pub message: String,
    pub parts: usize,
    /// The message without its reasoning, on its first part.
    pub whole: Option<Value>,
    /// The part itself, where an item cannot express it.
    pub block: Option<Value>,
}

pub fn native(place: &Place, record: &Record) -> Native {
    let [fields, record] =
        [serde_json::to_string(place), serde_json::to_string(record)].map(|json| json.ok().map(Into::into));
    Native { fields, record }
}

pub fn of(item: &Item) -> (Place, Record) {
    fn parse<T: DeserializeOwned + Default>(text: Option<&str>) -> T {
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }
    (parse(item.native.fields.as_deref()), parse(item.native.record.as_deref()))
}
