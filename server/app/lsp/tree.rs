//! The list of sessions, and the tree of their sub-agents, pins and archives.

use keepsake_core::text::short_count;
use keepsake_core::{Item, Level};
use keepsake_engine::sessions::Listing;
use keepsake_engine::{Location, Result};
use serde::Serialize;
use serde_json::json;
use tower_lsp_server::gen_lsp_types::{Command, Uri};

use super::address::{Address, View};
use super::commands::{self, command};
use super::followed::Seen;
use super::gauge::{Gauge, state_name};
use super::render::session::headline;
use super::server::Server;

/// A folder can have thousands, and `keepsake/sessions` has them all.
const TREE_SESSIONS: usize = 50;

#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub listing: Listing,
    pub uri: Uri,
    pub gauge: Gauge,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    /// The session's key, then `/` and a group's name, then `/` and an entry's.
    id: String,
    kind: &'static str,
    label: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tooltip: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    level: Option<Level>,
    session: String,
    has_children: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<Command>,
    actions: Vec<Command>,
}

/// The sessions that `parent` started, or else those that the user did. Newest first.
pub fn rows(server: &Server, parent: Option<&str>, most: usize) -> Vec<Row> {
    let mut followed: Vec<_> = server.followed().iter().map(|followed| followed.seen()).collect();
    followed.retain(|seen| seen.location.parent.as_deref() == parent);
    let is_other = |location: &Location| {
        location.parent.as_deref() == parent && followed.iter().all(|seen| seen.location.id != location.id)
    };
    let others: Vec<Location> = server.find().locations.into_iter().filter(is_other).take(most).collect();
    let known = followed.iter().map(|seen| (Listing { id: seen.key.clone(), ..seen.listing() }, Some(Gauge::of(seen))));
    let row = |(listing, gauge): (Listing, Option<Gauge>)| Row {
        uri: server.uri_at(&Address::Session(listing.id.clone(), View::Live), &listing.agent),
        gauge: gauge.unwrap_or_else(|| Gauge::listed(&listing)),
        listing,
    };
    let others = server.engine.list(&others).into_iter().map(|listing| (listing, None));
    let mut rows: Vec<Row> = known.chain(others).map(row).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.listing.modified));
    rows
}

pub fn children(server: &Server, parent: Option<&str>) -> Result<Vec<Node>> {
    let Some(parent) = parent else { return Ok(sessions(server, None)) };
    let (key, group) = parent.split_once('/').unwrap_or((parent, ""));
    let seen = server.session(Some(key))?.seen();
    let group_node = |name: &str, label: &str, count: usize| Node {
        id: format!("{key}/{name}"),
        kind: "group",
        label: label.to_owned(),
        description: Some(if count == 0 { "none".to_owned() } else { count.to_string() }),
        session: key.to_owned(),
        has_children: count > 0,
        ..Node::default()
    };
    Ok(match group {
        "pins" => pins(&seen)?,
        "archives" => archives(&seen)?,
        "agents" => sessions(server, Some(&seen.location.id)),
        _ => {
            let is_child = |location: &&Location| location.parent.as_ref() == Some(&seen.location.id);
            let agents = server.find().locations.iter().filter(is_child).count();
            let own = [
                group_node("pins", "Pins", pins(&seen)?.len()),
                group_node("archives", "Archives", archives(&seen)?.len()),
            ];
            own.into_iter().chain((agents > 0).then(|| group_node("agents", "Sub-agents", agents))).collect()
        }
    })
}

fn sessions(server: &Server, parent: Option<&str>) -> Vec<Node> {
    let node = |Row { listing, gauge, .. }| {
        let followed = server.sessions.get(&listing.id).map(|followed| followed.seen());
        Node {
            id: listing.id.clone(),
            kind: if parent.is_some() { "subagent" } else { "session" },
            label: listing.title.unwrap_or_else(|| listing.id.clone()),
            description: Some(format!("{} · {}", gauge.text, state_name(listing.state))),
            tooltip: Some([gauge.name].into_iter().chain(gauge.details).collect::<Vec<_>>().join("\n")),
            level: listing.occupancy.level,
            has_children: listing.error.is_none(),
            command: Some(command("open", "Open session", json!({ "session": listing.id }))),
            actions: commands::for_session(&listing.id, followed.as_deref()),
            session: listing.id,
        }
    };
    rows(server, parent, TREE_SESSIONS).into_iter().map(node).collect()
}

fn pins(seen: &Seen) -> Result<Vec<Node>> {
    let node = |item: &Item, description: String| {
        let arguments = json!({ "session": seen.key, "items": [item.id] });
        Node {
            id: format!("{}/pins/{}", seen.key, item.id),
            kind: "pin",
            label: headline(item, Some(seen.folder())),
            description: Some(description),
            tooltip: Some(item.preview(500)),
            session: seen.key.clone(),
            command: Some(command("reveal", "Go to item", arguments.clone())),
            actions: vec![command("unpin", "Unpin", arguments)],
            ..Node::default()
        }
    };
    let waiting = seen.engine.waiting_pins(seen)?;
    let is_present = |index: &usize| waiting.iter().all(|item| item.id != seen.session.items[*index].id);
    let present = (0..seen.treatments.len()).filter(|index| seen.treatments[*index].is_pinned()).filter(is_present);
    let present =
        present.map(|index| node(&seen.shown(index), format!("~{}", short_count(seen.measure.tokens[index]))));
    Ok(present.chain(waiting.iter().map(|item| node(item, "from the next compaction on".to_owned()))).collect())
}

fn archives(seen: &Seen) -> Result<Vec<Node>> {
    let nodes = seen.history()?.iter().filter_map(|compaction| {
        let number = compaction.number?;
        Some(Node {
            id: format!("{}/archives/{number}", seen.key),
            kind: "archive",
            label: format!("Compaction {number}"),
            description: Some(
                [compaction.figures()].into_iter().chain(compaction.trigger.clone()).collect::<Vec<_>>().join(" · "),
            ),
            tooltip: Some(format!("{}\n{}", compaction.headline(), super::documents::facts(compaction).join(" · "))),
            session: seen.key.clone(),
            command: Some(command("show", "Show archive", json!({ "session": seen.key, "number": number }))),
            ..Node::default()
        })
    });
    Ok(nodes.collect())
}
