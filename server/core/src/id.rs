//! Short, stable names for items.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use xxhash_rust::xxh3::Xxh3Default;

const BASE32: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz234567";

/// Starts the id of a note: a prompt that the user gave to us and not to the agent.
pub const NOTE_LETTER: u8 = b'n';

/// A letter for the kind of item, and 8 base32 characters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ItemId([u8; 9]);

impl ItemId {
    /// Hashes what identifies the item in its agent's store, so that every reader gives it the same id.
    pub fn derive(letter: u8, identity: &[&str]) -> Self {
        let mut hasher = Xxh3Default::new();
        for part in identity {
            hasher.update(part.as_bytes());
            hasher.update(&[0]);
        }
        let hash = hasher.digest();
        let mut id = [letter; 9];
        for (place, character) in id[1..].iter_mut().enumerate() {
            *character = BASE32[(hash >> (place * 5)) as usize % 32];
        }
        Self(id)
    }

    pub fn letter(self) -> u8 {
        self.0[0]
    }

    pub fn as_str(&self) -> &str {
        std::str::from_utf8(&self.0).expect("an id is ASCII")
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an item id, which is a letter and 8 base32 characters")]
pub struct InvalidId(String);

impl FromStr for ItemId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        <[u8; 9]>::try_from(text.as_bytes())
            .ok()
            .filter(|id| id[0].is_ascii_lowercase() && id[1..].iter().all(|byte| BASE32.contains(byte)))
            .map(Self)
            .ok_or_else(|| InvalidId(text.to_owned()))
    }
}

impl fmt::Display for ItemId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

impl fmt::Debug for ItemId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

impl Serialize for ItemId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for ItemId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
