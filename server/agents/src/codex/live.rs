//! Replaces a running thread's history through Codex's daemon: revert to before the first turn, then inject ours.

use std::time::{Duration, Instant};

use keepsake_core::{Item, ItemId, Kind, Session};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::daemon::{Daemon, PATIENCE};
use super::items::MARKER_COMMAND;
use super::reader::RolloutReader;
use super::store::Store;
use super::{history, writer};
use crate::{Context, Draft, Environment, Error, LiveRoute, Location, Reader, Readiness, Result, Successor, jsonl};

pub struct DaemonRoute;

#[derive(Serialize, Deserialize)]
struct Delivery {
    /// The last item of the history that this replaces. A thread with a newer one has moved on.
    replaces: Option<ItemId>,
    /// Not sent: Codex writes its preamble anew. It is here so that the verifier sees the whole request.
    preamble: Vec<Value>,
    items: Vec<Value>,
}

impl Delivery {
    fn of(draft: &Draft) -> Result<Self> {
        serde_json::from_slice(&draft.bytes).context(|| "Cannot read the history for Codex")
    }
}

impl LiveRoute for DaemonRoute {
    fn name(&self) -> &'static str {
        "daemon"
    }

    fn is_atomic(&self) -> bool {
        false
    }

    fn readiness(&self, environment: &Environment, location: &Location, session: &Session) -> Readiness {
        let obstacle = if location.parent.is_some() {
            "Codex takes no history for a sub-agent"
        } else if session.native["meta"]["history_mode"] != "paginated" {
            "This thread is in Codex's older format, which its daemon cannot revert"
        } else if session.native["hasItemsBeforeTurns"] == true {
            "This thread has items from before its first turn, which a revert would leave"
        } else {
            let status = connect(environment, location).and_then(|mut daemon| status(&mut daemon, &location.id));
            return status.unwrap_or_else(|error| Readiness::Unavailable(error.message));
        };
        Readiness::Unavailable(obstacle.to_owned())
    }

    fn draft(&self, _environment: &Environment, successor: &Successor<'_>) -> Result<Draft> {
        let (location, session) = successor.source.ok_or_else(|| Error::new("There is no running thread to change"))?;
        let mut delivery = Delivery { replaces: newest(session), preamble: Vec::new(), items: Vec::new() };
        for written in history::response_items(successor.history) {
            let list = if written.item.kind == Kind::Preamble { &mut delivery.preamble } else { &mut delivery.items };
            list.push(written.payload);
        }
        let mut bytes = Vec::new();
        jsonl::push_record(&mut bytes, &delivery);
        Ok(Draft { id: location.id.clone(), path: location.path.clone(), bytes })
    }

    fn read_draft(&self, draft: &Draft) -> Result<Vec<Item>> {
        let (delivery, mut bytes) = (Delivery::of(draft)?, Vec::new());
        for payload in delivery.preamble.iter().chain(&delivery.items) {
            jsonl::push_record(&mut bytes, &json!({"type": "response_item", "payload": payload}));
        }
        writer::read_draft(&bytes)
    }

    fn deliver(&self, environment: &Environment, location: &Location, _session: &Session, draft: &Draft) -> Result<()> {
        let (delivery, thread) = (Delivery::of(draft)?, &location.id);
        // An earlier attempt may have got anywhere, so the store decides what is left to do.
        let mut reader = RolloutReader::new(environment, location);
        let mut current = reader.refresh()?.unwrap_or_default();
        // Each digest has an id of its own, and the injection is one request.
        let first = self.read_draft(draft)?.into_iter().find(|item| item.kind != Kind::Preamble);
        if first.is_some_and(|digest| digest.kind == Kind::Summary && current.index_of(digest.id).is_some()) {
            return Ok(());
        }
        let mut daemon = connect(environment, location)?;
        if newest(&current).is_none() {
            wait_until_idle(&mut daemon, thread)?;
        }
        let first_turn = first_turn(&mut daemon, thread)?;
        current = reader.refresh()?.unwrap_or(current);
        if newest(&current).is_some_and(|newest| Some(newest) != delivery.replaces) {
            return Err(
                Error::new("The thread moved on before its history could be replaced").hint("Compact it again.")
            );
        }
        // A revert would interrupt a turn, so this is checked last.
        if let Readiness::Wait(reason) | Readiness::Unavailable(reason) = status(&mut daemon, thread)? {
            return Err(Error::new(reason));
        }
        if let Some(turn) = first_turn {
            daemon.call("thread/revert", json!({"threadId": thread, "beforeTurnId": turn["id"]}))?;
        }
        // Items from before the first turn would survive the next revert. A shell command is a turn without a model.
        daemon.call("thread/shellCommand", json!({"threadId": thread, "command": MARKER_COMMAND}))?;
        wait_for(|| Ok(self::first_turn(&mut daemon, thread)?.is_some_and(|turn| turn["status"] != "inProgress")))?;
        wait_until_idle(&mut daemon, thread)?;
        daemon.call("thread/inject_items", json!({"threadId": thread, "items": delivery.items})).map(drop)
    }
}

fn connect(environment: &Environment, location: &Location) -> Result<Daemon> {
    // A copy of a thread's file must not lead to the thread itself.
    let store = Store::of(environment);
    if Store::around(&location.path).and_then(|around| around.home.canonicalize().ok())
        != store.home.canonicalize().ok()
    {
        return Err(Error::new("This file is not in Codex's own folder"));
    }
    Daemon::connect(&store)
}

fn newest(session: &Session) -> Option<ItemId> {
    session.native["newest"].as_str()?.parse().ok()
}

fn status(daemon: &mut Daemon, thread: &str) -> Result<Readiness> {
    Ok(match daemon.call("thread/read", json!({"threadId": thread}))?["thread"]["status"]["type"].as_str() {
        // A thread whose last turn failed, as by overflowing, waits for the user like an idle one.
        Some("idle" | "systemError") => Readiness::Ready,
        Some("active") => Readiness::Wait("Codex is in the middle of a turn".to_owned()),
        _ => Readiness::Unavailable("Codex's daemon does not have this thread open".to_owned()),
    })
}

fn first_turn(daemon: &mut Daemon, thread: &str) -> Result<Option<Value>> {
    let turns = daemon.call("thread/turns/list", json!({"threadId": thread, "sortDirection": "asc", "limit": 1}))?;
    Ok(turns["data"].get(0).cloned())
}

fn wait_until_idle(daemon: &mut Daemon, thread: &str) -> Result<()> {
    wait_for(|| Ok(!matches!(status(daemon, thread)?, Readiness::Wait(_))))
}

/// Polls, because the daemon notifies only the clients that have resumed a thread.
fn wait_for(mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while !is_done()? {
        if Instant::now() > deadline {
            return Err(Error::new(format!("Codex did not become idle within {} seconds", PATIENCE.as_secs())));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
