//! The words of a gauge and of a breakdown, so that clients only draw.

use keepsake_core::text::{counted, short_count};
use keepsake_core::{Occupancy, Share, State, WindowSource};
use keepsake_engine::history::{Compaction, Phase};
use keepsake_engine::sessions::Listing;
use serde::Serialize;
use serde_json::{Value, json};

use super::address::View;
use super::editor::without_nulls;
use super::followed::Seen;
use super::render::{Extent, Page};
use super::server::Server;

const BAR_CELLS: u64 = 10;
const TOOLTIP_SHARES: usize = 5;
const LISTED_SHARES: usize = 15;

#[derive(Serialize)]
pub struct Gauge {
    pub text: String,
    pub bar: String,
    pub name: String,
    pub details: Vec<String>,
}

impl Gauge {
    pub fn listed(listing: &Listing) -> Self {
        let (occupancy, sign) = (&listing.occupancy, listing.occupancy.sign());
        let text = match (occupancy.percent, occupancy.tokens.map(short_count)) {
            (Some(percent), Some(tokens)) => format!("{sign}{percent}% · {tokens}"),
            (_, Some(tokens)) => format!("{sign}{tokens} tokens"),
            (_, None) => "? tokens".to_owned(),
        };
        let agent = keepsake_engine::AGENTS.iter().find(|agent| agent.name() == listing.agent);
        let title = listing.title.as_deref().unwrap_or(&listing.id);
        let name = format!("{}: {title}", agent.map_or(&*listing.agent, |agent| agent.label()));
        let details = limits(occupancy).into_iter().chain(listing.error.clone()).collect();
        Self { text, bar: occupancy.percent.map(bar).unwrap_or_default(), name, details }
    }

    pub fn of(seen: &Seen) -> Self {
        let mut gauge = Self::listed(&seen.listing());
        let kinds = seen.breakdown().by_kind.into_iter().take(TOOLTIP_SHARES);
        gauge.details.extend(kinds.map(|share| format!("{}: {}", share.name, label(seen, &share))));
        gauge.details.extend(seen.last_compaction.as_ref().map(Compaction::headline));
        gauge
    }
}

fn bar(percent: u64) -> String {
    let full = (percent.min(100) * BAR_CELLS + 50) / 100;
    (0..BAR_CELLS).map(|cell| if cell < full { '▰' } else { '▱' }).collect()
}

fn limits(occupancy: &Occupancy) -> Vec<String> {
    let source = occupancy.window_source.unwrap_or(WindowSource::Table).describe();
    let window = occupancy.window.map(|window| format!("Window: {} tokens, {source}", short_count(window)));
    let until = occupancy.compacts_at.map(|at| format!(" before the agent compacts at {}", short_count(at)));
    let room = occupancy.room().map(short_count);
    let room = room.map(|room| format!("{}{room} tokens left{}", occupancy.sign(), until.unwrap_or_default()));
    room.into_iter()
        .chain([window.unwrap_or_else(|| "The window's size is unknown: set `window`".to_owned())])
        .collect()
}

pub fn state_name(state: State) -> &'static str {
    match state {
        State::Idle => "idle",
        State::Busy => "busy",
        State::Ended => "ended",
    }
}

pub fn compaction_event(server: &Server, seen: &Seen, compaction: &Compaction) -> Value {
    let label = match compaction.phase {
        Phase::Running => "Compacting".to_owned(),
        Phase::AwaitingResume => "New session, awaiting resume".to_owned(),
        _ => compaction.headline(),
    };
    json!({ "session": seen.key, "uri": server.uri(seen, View::Live), "compaction": compaction.clone().brief(), "label": label })
}

fn percent(seen: &Seen, share: &Share) -> u64 {
    (share.tokens * 100).checked_div(seen.occupancy.tokens.unwrap_or(0)).unwrap_or(0)
}

fn label(seen: &Seen, share: &Share) -> String {
    format!("~{} · {}%", short_count(share.tokens), percent(seen, share))
}

/// The shares by kind, tool and file, with names that are fit to show.
fn shares(seen: &Seen) -> [Vec<Share>; 3] {
    let breakdown = keepsake_core::Breakdown::of(&seen.all_shown(), &seen.measure);
    let named = |mut share: Share| {
        let name = std::path::Path::new(&share.name);
        share.name =
            keepsake_core::text::one_line(&name.strip_prefix(seen.folder()).unwrap_or(name).to_string_lossy(), 200);
        share
    };
    [breakdown.by_kind, breakdown.by_tool, breakdown.by_file].map(|shares| shares.into_iter().map(named).collect())
}

pub fn breakdown(server: &Server, seen: &Seen) -> Value {
    let labelled = |share: &Share| {
        let mut fields = json!(share);
        fields["label"] = label(seen, share).into();
        fields
    };
    let [by_kind, by_tool, by_file] = shares(seen).map(|shares| shares.iter().map(labelled).collect::<Vec<_>>());
    json!({
        "session": seen.key, "uri": server.uri(seen, View::Live), "occupancy": seen.occupancy, "gauge": Gauge::of(seen),
        "byKind": by_kind, "byTool": by_tool, "byFile": by_file, "timeline": timeline(seen),
    })
}

/// Each compaction as a fall, then each request of the live window, then the present.
fn timeline(seen: &Seen) -> Vec<Value> {
    let point = |tokens: u64, what: &str, mut fields: Value| {
        (fields["tokens"], fields["label"]) = (tokens.into(), format!("{} tokens {what}", short_count(tokens)).into());
        without_nulls(fields)
    };
    let history = seen.history().unwrap_or_default().iter().rev();
    // One that wrote a successor of this session has not changed this one.
    let has_left =
        |compaction: &Compaction| compaction.session.is_some() && compaction.source.as_ref() == Some(&seen.location.id);
    let mut points = Vec::new();
    for compaction in history.filter(|compaction| compaction.phase.took_effect() && !has_left(compaction)) {
        let time = compaction.time;
        points.extend(compaction.pre_tokens.map(|tokens| point(tokens, "before compacting", json!({ "time": time }))));
        let after = json!({ "time": time, "compaction": compaction.clone().brief() });
        points.extend(compaction.post_tokens.map(|tokens| point(tokens, "after compacting", after)));
    }
    let items = &seen.session.items;
    for report in &seen.session.reports {
        let item = items.iter().find(|item| item.exchange == report.exchange && item.kind.is_from_model());
        let fields = json!({ "time": item.and_then(|item| item.time), "item": item.map(|item| item.id) });
        points.push(point(report.input, "sent", fields));
    }
    let fields = json!({ "time": items.last().and_then(|item| item.time), "item": items.last().map(|item| item.id) });
    let now = if seen.occupancy.sign().is_empty() { "now" } else { "now, estimated" };
    points.extend(seen.occupancy.tokens.map(|tokens| point(tokens, now, fields)));
    points
}

pub fn breakdown_page(seen: &Seen) -> Page {
    let gauge = Gauge::listed(&seen.listing());
    let mut page = Page::titled("What fills the window");
    [&gauge.name, &format!("{} {}", gauge.bar, gauge.text)]
        .into_iter()
        .chain(&gauge.details)
        .for_each(|line| page.remark(line));
    let lists = ["By kind", "By tool", "By file"].into_iter().zip(shares(seen));
    for (heading, shares) in lists.filter(|(_, shares)| !shares.is_empty()) {
        page.heading(heading);
        for share in shares.iter().take(LISTED_SHARES) {
            let (tokens, percent) = (format!("~{}", short_count(share.tokens)), percent(seen, share));
            let items = if share.items > 0 { format!(" ({})", counted(share.items, "item")) } else { String::new() };
            page.text(&format!("{} {tokens:>6} {percent:>3}%  {}{items}", bar(percent), share.name), Extent::WHOLE);
        }
    }
    page
}
