//! `sessions`, `status` and `items`.

use std::fmt::Write;
use std::path::Path;

use keepsake_core::text::{self, short_count};
use keepsake_core::{Kind, Policy, Share, State};
use keepsake_engine::sessions::{Listing, Status};
use keepsake_engine::{ItemRow, Result, Scope, Snapshot};

use super::Context;
use super::output::{self, BOLD, CYAN, DIM, GREEN, PLAIN, RED, name_of, paint, table};

/// How many tools and files `status` names.
const LARGEST: usize = 5;

pub fn list(context: &Context, all: bool) -> Result<()> {
    let found = if all { context.engine.find(Scope::Machine) } else { context.engine.find_here() };
    found.errors.iter().for_each(output::warn);
    context.print(&context.engine.list(&found.locations), |listings| {
        if listings.is_empty() {
            let advice = if all {
                "`keepsake demo` shows an invented one"
            } else {
                "`keepsake sessions --all` looks in every folder"
            };
            return format!("No sessions. {advice}.\n");
        }
        let length = distinct_length(listings);
        let row = |listing: &Listing| {
            let title = listing.error.clone().or_else(|| listing.title.clone()).unwrap_or_default();
            [
                (CYAN, text::start(&listing.id, length).to_owned()),
                (PLAIN, listing.agent.clone()),
                (if listing.state == State::Ended { DIM } else { GREEN }, name_of(listing.state)),
                (PLAIN, output::tokens(&listing.occupancy)),
                (output::level_style(listing.occupancy.level), output::percent(&listing.occupancy)),
                (DIM, output::ago(listing.modified)),
                (DIM, listing.cwd.as_ref().filter(|_| all).map(|cwd| cwd.display().to_string()).unwrap_or_default()),
                (
                    if listing.error.is_some() { RED } else { PLAIN },
                    if listing.parent.is_some() { format!("↳ {title}") } else { title },
                ),
            ]
        };
        table(
            ["ID", "AGENT", "STATE", ">TOKENS", ">FULL", "ACTIVE", if all { "FOLDER" } else { "" }, "TITLE"],
            listings.iter().map(row),
        )
    })
}

/// How much of an id tells all of these apart, since some agents' ids start with the time.
fn distinct_length(listings: &[Listing]) -> usize {
    let mut ids: Vec<&str> = listings.iter().map(|listing| &*listing.id).collect();
    ids.sort_unstable();
    let shared = ids.array_windows().map(|[a, b]| a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count());
    shared.map(|shared| shared + 1).fold(13, usize::max)
}

pub fn status(context: &Context) -> Result<()> {
    let snapshot = context.snapshot()?;
    context.print(&context.engine.status(&snapshot), |status| draw_status(&snapshot, status))?;
    let is_shown = |code: &str| code != "pressure" && (!context.json || matches!(code, "settings" | "store"));
    snapshot
        .diagnose_session()
        .iter()
        .filter(|diagnosis| is_shown(diagnosis.code))
        .for_each(|diagnosis| output::warn(&diagnosis.message));
    Ok(())
}

pub fn draw_status(snapshot: &Snapshot, status: &Status) -> String {
    let (listing, occupancy) = (&status.listing, &status.listing.occupancy);
    let facts = [
        Some(snapshot.agent.label().to_owned()),
        status.model.clone(),
        Some(name_of(listing.state)),
        Some(listing.id.clone()),
    ];
    let title = paint(BOLD, listing.title.as_deref().unwrap_or("Untitled session"));
    let facts = paint(DIM, facts.into_iter().flatten().collect::<Vec<_>>().join(" · "));
    let mut out = format!("{title}\n{facts}\n\n{}\n", output::gauge(occupancy));
    if let (Some(room), Some(_)) = (occupancy.room(), occupancy.compacts_at) {
        let _ = write!(out, "{}{} left before the agent compacts by itself. ", occupancy.sign(), short_count(room));
    }
    out += &match occupancy.window.zip(occupancy.window_source) {
        Some((window, source)) => format!("The window is {}, {}.\n", short_count(window), source.describe()),
        None => "The window is unknown: set `window` to see a percentage.\n".to_owned(),
    };
    if let Some(compaction) = &status.last_compaction {
        let _ = writeln!(out, "{}", paint(PLAIN, compaction.headline()));
    }
    let breakdown = &status.breakdown;
    let groups = [
        ("By kind", &breakdown.by_kind, usize::MAX),
        ("By tool", &breakdown.by_tool, LARGEST),
        ("By file", &breakdown.by_file, LARGEST),
    ];
    let row = |heading: &str, share: &Share| {
        let name = Path::new(&share.name)
            .strip_prefix(snapshot.folder())
            .map_or(share.name.clone(), |path| path.display().to_string());
        let percent = (share.tokens * 100).checked_div(occupancy.tokens.unwrap_or(0)).unwrap_or(0);
        [(BOLD, heading.to_owned()), (PLAIN, short_count(share.tokens)), (DIM, format!("{percent}%")), (PLAIN, name)]
    };
    let rows = groups.iter().flat_map(|(heading, shares, most)| {
        shares.iter().take(*most).enumerate().map(|(place, share)| row(if place == 0 { heading } else { "" }, share))
    });
    format!("{out}\n{}", table(["", ">", ">", ""], rows))
}

pub fn items(context: &Context) -> Result<()> {
    let snapshot = context.snapshot()?;
    snapshot.store_error.iter().for_each(output::warn);
    let rows: Vec<ItemRow> = (0..snapshot.session.items.len()).map(|index| snapshot.row(index)).collect();
    context.print(&rows, |rows| {
        let row = |row: &ItemRow| {
            let style = match row.kind {
                Kind::Prompt | Kind::Summary => BOLD,
                Kind::Answer | Kind::Tool => PLAIN,
                _ => DIM,
            };
            [
                (DIM, row.index.to_string()),
                (CYAN, row.id.to_string()),
                (style, row.kind.name().to_owned()),
                (PLAIN, short_count(row.tokens)),
                (GREEN, marks_of(row.policy, &row.tags)),
                (style, snapshot.headline(row.index, 72)),
            ]
        };
        table([">#", "ID", "KIND", ">TOKENS", "MARKS", "TEXT"], rows.iter().map(row))
    })
}

/// `pinned #goal`
pub fn marks_of(policy: Policy, tags: &[String]) -> String {
    let policy = policy.badge().map(str::to_owned);
    policy.into_iter().chain(tags.iter().map(|tag| format!("#{tag}"))).collect::<Vec<_>>().join(" ")
}
