//! Replacing the history of a running session from inside: our plugin asks `keepsake hook` for the new one.

use std::path::Path;

use keepsake_core::{Item, Session};
use serde_json::Value;

use crate::{Draft, Environment, Location, Result, Successor};

pub trait PluginRoute: Sync {
    /// What the payload asks, if the plugin sent it.
    fn request(&self, payload: &Value) -> Option<PluginRequest>;

    /// When the process that has the session open started, in seconds since the epoch.
    fn process_start(&self, environment: &Environment, location: &Location) -> Option<u64>;

    /// Why a running agent's plugin may be silent, and what to do about it, as a sentence.
    fn why_silent(&self, session: &Session) -> String;

    /// Whether the agent's store shows the very history that the agent asks to have replaced.
    fn is_in_step(&self, ask: &Ask, location: &Location, session: &Session) -> bool;

    /// Puts a history into the form that [`Self::encode`] sends. Also gives warnings about what that form cannot hold.
    fn draft(&self, ask: &Ask, successor: &Successor<'_>) -> Result<(Draft, Vec<String>)>;

    /// The items that the agent would send from a draft, for the verifier.
    fn read_draft(&self, draft: &Draft) -> Result<Vec<Item>>;

    fn encode(&self, reply: &PluginReply<'_>) -> Value;
}

#[derive(Clone, Debug)]
pub enum PluginRequest {
    /// The plugin runs in this session, and wants its [`PluginReply::Bell`].
    Listen {
        session: String,
    },
    Compact(Ask),
}

/// The agent is about to compact.
#[derive(Clone, Debug)]
pub struct Ask {
    pub session: String,
    pub cause: Cause,
    /// What the user typed after the agent's command.
    pub instructions: Option<String>,
    /// The agent's names for the records that it holds, in order.
    pub records: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The user typed the agent's command.
    Typed,
    /// The window is full. To refuse would leave the agent stuck.
    Automatic,
    /// We rang.
    Bell,
}

#[derive(Debug)]
pub enum PluginReply<'a> {
    /// The file whose appearance asks for a compaction.
    Bell(&'a Path),
    History(&'a Draft),
    /// Nothing is to be compacted, for this reason.
    Skip(&'a str),
    /// The agent's own compaction is to run, for this reason.
    GiveWay(&'a str),
}
