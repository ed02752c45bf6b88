//! What the user can ask of a plan.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ItemId;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// The history's target size in tokens. Without it, the profile's share of the history.
    pub budget: Option<u64>,
    /// Without it, the profile's.
    pub keep_recent: Option<KeepRecent>,
    pub profile: Profile,
    /// Compact these items, as far as they go unless there is a budget, and leave the others.
    pub only: Option<BTreeSet<ItemId>>,
    /// The ids of earlier windows, in order. Returning items among them go back to their places.
    pub order: Vec<ItemId>,
}

/// How hard to compact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Profile {
    /// About 7% of the history, and the last 2 exchanges.
    #[default]
    Balanced,
    /// About 25%, and the last 6 exchanges.
    Conservative,
    /// About 3%, and the last exchange.
    Aggressive,
    /// About 20%, spent on the newest reads and edits of the files being changed.
    CodeHeavy,
}

impl Profile {
    /// The share of the history to keep, the least budget, and the exchanges to keep.
    pub(super) fn settings(self) -> (f64, u64, KeepRecent) {
        let (share, least, exchanges) = match self {
            Self::Balanced => (0.07, 4_000, 2),
            Self::Conservative => (0.25, 12_000, 6),
            Self::Aggressive => (0.03, 2_000, 1),
            Self::CodeHeavy => (0.20, 10_000, 2),
        };
        (share, least, KeepRecent::Exchanges(exchanges))
    }

    pub fn keep_recent(self) -> KeepRecent {
        self.settings().2
    }
}

/// The tail that stays verbatim: `4` or `"4 exchanges"`, or `"2 turns"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeepRecent {
    /// Model requests, each with its tool results.
    Exchanges(u32),
    /// Prompts, each with all that followed.
    Turns(u32),
}

impl KeepRecent {
    #[must_use]
    pub fn halved(self) -> Self {
        match self {
            Self::Exchanges(count) => Self::Exchanges(count.div_ceil(2)),
            Self::Turns(count) => Self::Turns(count.div_ceil(2)),
        }
    }
}

impl FromStr for KeepRecent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = text.trim().split_at(text.trim().bytes().take_while(u8::is_ascii_digit).count());
        match (number.parse(), unit.trim()) {
            (Ok(count), "" | "e" | "exchange" | "exchanges") => Ok(Self::Exchanges(count)),
            (Ok(count), "t" | "turn" | "turns") => Ok(Self::Turns(count)),
            _ => Err(format!("{text:?} is no count of exchanges or turns, such as 4 or \"2 turns\"")),
        }
    }
}

impl fmt::Display for KeepRecent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&match *self {
            Self::Exchanges(count) => crate::text::counted(count as usize, "exchange"),
            Self::Turns(count) => crate::text::counted(count as usize, "turn"),
        })
    }
}

impl Serialize for KeepRecent {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a count such as 4, or \"2 turns\"")]
enum Spelling {
    Count(u32),
    Words(String),
}

impl<'de> Deserialize<'de> for KeepRecent {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Spelling::deserialize(deserializer)? {
            Spelling::Count(count) => Ok(Self::Exchanges(count)),
            Spelling::Words(words) => words.parse().map_err(serde::de::Error::custom),
        }
    }
}

impl JsonSchema for KeepRecent {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "KeepRecent".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        Spelling::json_schema(generator)
    }
}
