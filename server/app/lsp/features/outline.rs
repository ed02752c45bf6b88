//! What follows from a document's blocks: hints, lenses, folds, symbols and links.

use std::collections::HashMap;

use keepsake_core::text::short_count;
use keepsake_core::{Effect, Item, ItemId};
use serde_json::json;
use tower_lsp_server::gen_lsp_types::{
    CodeLens, Command, DocumentLink, DocumentSymbol, FoldingRange, InlayHint, Label, Location, Position, Range,
    SymbolInformation, SymbolKind, Uri,
};

use super::Scene;
use crate::lsp::address::{Address, View, uri_of};
use crate::lsp::buffer::{Block, Subject, blocks_in};
use crate::lsp::documents::{Document, Target};
use crate::lsp::editor::Kind;
use crate::lsp::gauge::Gauge;
use crate::lsp::render::session::headline;
use crate::lsp::server::Server;

/// Each item's place in the window.
fn places(scene: &Scene<'_>) -> impl Fn(&Block) -> Option<usize> + use<> {
    let places: HashMap<ItemId, usize> =
        scene.seen.session.items.iter().enumerate().map(|(index, item)| (item.id, index)).collect();
    move |block| places.get(&block.item()?).copied()
}

/// A prompt or a summary, with all that follows it.
fn turns<'a>(scene: &'a Scene<'_>) -> impl Iterator<Item = &'a [Block]> {
    scene.blocks.chunk_by(|_, next| !next.is_turn).filter(|turn| turn[0].is_turn)
}

pub fn hints(scene: &Scene<'_>, range: Range) -> Vec<InlayHint> {
    let (seen, place) = (&scene.seen, places(scene));
    let hint = |block: &Block| {
        let index = place(block)?;
        let treatment = &seen.treatments[index];
        // The other side of a preview has other sizes, and states them in its text.
        let size = (!scene.view.is_preview()).then(|| format!("~{}", short_count(seen.measure.tokens[index])));
        let policy = treatment.policy.badge();
        let fields = treatment.decided_by.iter().map(|(field, _)| *field).filter(|field| *field != "policy");
        let words = policy.into_iter().chain(fields).chain(seen.session.items[index].abridged.then_some("abridged"));
        let tags = treatment.tags.iter().map(|tag| format!("#{tag}"));
        let parts: Vec<String> = size.into_iter().chain(words.map(str::to_owned)).chain(tags).collect();
        (!parts.is_empty()).then(|| InlayHint {
            position: scene.buffer.lines(block.first, block.first).end,
            label: Label::String(parts.join(" · ")),
            kind: None,
            text_edits: None,
            tooltip: None,
            padding_left: Some(true),
            padding_right: None,
            data: None,
        })
    };
    let wanted = blocks_in(&scene.blocks, range).iter().filter(|block| block.first >= range.start.line);
    wanted.filter_map(hint).collect()
}

/// On a command's page, the actions that hold for all of it. A notification that offers them does not stay.
pub fn lenses_of(server: &Server, document: &Document) -> Option<Vec<CodeLens>> {
    let Target::Ours(Address::Page(name)) = document.target(server) else {
        return Scene::of(server, document).map(|scene| lenses(&scene));
    };
    let actions = server.reports.get(name)?.actions.clone().into_iter().filter(|(line, _)| line.is_none());
    Some(actions.map(|(_, action)| CodeLens { range: Range::default(), command: Some(action), data: None }).collect())
}

fn lenses(scene: &Scene<'_>) -> Vec<CodeLens> {
    let (seen, place) = (&scene.seen, places(scene));
    let mut lenses: Vec<(u32, Command)> = Vec::new();
    let plain = |name: &str, title: &str| scene.command(name, title, json!({}));
    if scene.view == View::Live {
        let gauge = Gauge::listed(&seen.listing());
        let title = format!("{} {}", gauge.bar, gauge.text);
        let top = [
            ("breakdown", title.trim()),
            ("preview", "Preview compaction"),
            ("compact", "Compact now"),
            ("actions", "More…"),
        ];
        lenses.extend(top.map(|(name, title)| (0, plain(name, title))));
    } else if scene.view.is_preview() {
        lenses.push((0, plain("apply", "Apply this compaction")));
    }
    for block in scene.blocks.iter().filter(|block| block.subject == Subject::Earlier) {
        lenses.push((block.first, plain("earlier", "Open the earlier window")));
    }
    for turn in turns(scene).filter(|_| matches!(scene.view, View::Live | View::Window(_))) {
        let (line, Some(index)) = (turn[0].first, place(&turn[0])) else { continue };
        let item = &seen.session.items[index];
        if let Some((show, compaction)) = scene.show_archive(item).zip(seen.compaction_of(item)) {
            lenses.push((line, Command { title: compaction.headline(), ..show }));
            continue;
        }
        let mut members: Vec<usize> = turn.iter().filter_map(&place).collect();
        members.sort_unstable();
        members.dedup();
        let tokens = members.iter().map(|index| seen.measure.tokens[*index]).sum();
        lenses.push((line, plain("breakdown", &format!("~{} tokens in this turn", short_count(tokens)))));
        lenses.push((line, scene.toggle_pin(item.id)));
        let before = &seen.session.items[..index];
        if scene.view == View::Live && before.iter().any(|item| item.kind.is_from_model()) {
            lenses
                .push((line, scene.command("preview", "Preview up to here", json!({ "upTo": before[index - 1].id }))));
        }
    }
    let lens = |(line, command)| CodeLens { range: scene.buffer.part(line, 0..0), command: Some(command), data: None };
    lenses.into_iter().map(lens).collect()
}

pub fn folds(scene: &Scene<'_>) -> Vec<FoldingRange> {
    let turns = turns(scene).map(|turn| (turn[0].first, turn[turn.len() - 1].last));
    let texts = scene.blocks.iter().filter(|block| !block.is_turn).map(|block| (block.first, block.last));
    let fold = |(start_line, end_line)| FoldingRange { start_line, end_line, ..FoldingRange::default() };
    turns.chain(texts).filter(|(first, last)| first < last).map(fold).collect()
}

pub fn symbols(scene: &Scene<'_>) -> Vec<DocumentSymbol> {
    let (seen, place) = (&scene.seen, places(scene));
    let symbol = |block: &Block, last: u32, children| {
        let index = place(block)?;
        let item = seen.shown(index);
        let name = Some(headline(&item, Some(seen.folder()))).filter(|name| !name.is_empty());
        #[expect(deprecated, reason = "the type has no default")]
        Some(DocumentSymbol {
            name: name.unwrap_or_else(|| item.kind.name().to_owned()),
            detail: Some(format!("~{}", short_count(seen.measure.tokens[index]))),
            kind: if item.call.is_some() { SymbolKind::Function } else { SymbolKind::String },
            tags: None,
            deprecated: None,
            range: scene.buffer.lines(block.first, last),
            selection_range: scene.buffer.lines(block.first, block.first),
            children,
        })
    };
    let of_turn = |turn: &[Block]| {
        let children = turn[1..].iter().filter_map(|block| symbol(block, block.last, None)).collect();
        symbol(&turn[0], turn[turn.len() - 1].last, Some(children))
    };
    turns(scene).filter_map(of_turn).collect()
}

/// The symbols as a list, for a client that takes no tree.
pub fn flat(symbols: &[DocumentSymbol], uri: &Uri) -> Vec<SymbolInformation> {
    let listed = |symbol: &DocumentSymbol| {
        let location = Location::new(uri.clone(), symbol.range);
        serde_json::from_value(json!({ "name": symbol.name, "kind": symbol.kind, "location": location })).ok()
    };
    symbols
        .iter()
        .flat_map(|turn| std::iter::once(turn).chain(turn.children.iter().flatten()))
        .filter_map(listed)
        .collect()
}

/// The files that an item touched, and where its first line names them.
fn files<'a>(scene: &'a Scene<'_>, line: u32, item: &'a Item) -> impl Iterator<Item = (Range, Uri)> + 'a {
    item.paths().filter_map(move |path| {
        let file = scene.seen.folder().join(path);
        let shown = file.strip_prefix(scene.seen.folder()).ok().and_then(|path| path.to_str()).unwrap_or(path);
        let start = scene.buffer.line(line).rfind(shown).filter(|_| !shown.is_empty())?;
        Some((scene.buffer.part(line, start..start + shown.len()), uri_of(&file)?))
    })
}

/// The ids that a line of a digest gives in brackets.
fn cited<'a>(scene: &'a Scene<'_>, line: u32) -> impl Iterator<Item = (Range, ItemId)> + 'a {
    let text = scene.buffer.line(line);
    text.match_indices('[').filter_map(move |(start, _)| {
        let id = text[start + 1..].split_once(']')?.0;
        Some((scene.buffer.part(line, start..start + id.len() + 2), id.parse().ok()?))
    })
}

fn is_digest(item: &Item) -> bool {
    item.kind == keepsake_core::Kind::Summary
}

pub fn links(scene: &Scene<'_>) -> Vec<DocumentLink> {
    let (place, mut links) = (places(scene), Vec::new());
    let link = |range, uri, tooltip: &str| DocumentLink {
        range,
        target: Some(uri),
        tooltip: Some(tooltip.to_owned()),
        data: None,
    };
    for block in scene.blocks.iter().filter(|_| !scene.is_transcript) {
        if let Some(index) = place(block) {
            let named = files(scene, block.first, &scene.seen.session.items[index]);
            links.extend(named.map(|(range, file)| link(range, file, "Open the file")));
        }
        // A link needs its target now, and only a plugin can open one that is not written yet.
        let line = scene.buffer.line(block.first);
        if let Some(id) = block.item().filter(|_| scene.server.editor.kind != Kind::Plain) {
            let range = scene.buffer.part(block.first, line.len() - id.as_str().len()..line.len());
            let lines = (block.first..=block.last).filter(|_| scene.seen.item(id).is_some_and(is_digest));
            let ids = std::iter::once((range, id)).chain(lines.flat_map(|line| cited(scene, line)));
            links.extend(
                ids.map(|(range, id)| link(range, scene.server.uri(&scene.seen, View::Item(id)), "Show full text")),
            );
        }
    }
    links
}

/// The file whose name is under the cursor, or else a sub-agent's session, the earlier window, or an item in full: in a
/// digest, the one that the line names.
pub fn definition(scene: &Scene<'_>, position: Position) -> Option<Location> {
    let block = scene.block_at(position)?;
    let own = |view| Address::Session(scene.seen.key.clone(), view);
    let address = match block.subject {
        Subject::Earlier => own(View::Window(scene.view.back() + 1)),
        Subject::Item(id) => {
            let item = scene.item(id)?;
            let is_here = |range: &Range| range.start <= position && position < range.end;
            if let Some((_, file)) = files(scene, block.first, &item).find(|(range, _)| is_here(range)) {
                return Some(Location::new(file, Range::default()));
            }
            let id = cited(scene, position.line).next().filter(|_| is_digest(&item)).map_or(id, |(_, cited)| cited);
            let delegate = item.effects.iter().find_map(|effect| match effect {
                Effect::Delegate { session } => scene.server.session(Some(session)).ok(),
                _ => None,
            });
            delegate.map_or_else(|| own(View::Item(id)), |agent| Address::Session(agent.key.clone(), View::Live))
        }
    };
    Some(Location::new(scene.server.openable(&address).ok()?, Range::default()))
}
