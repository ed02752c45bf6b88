//! Hovers: an item's size, marks and fate with its text, a compaction's summary, or the gauge.

use keepsake_core::text::short_count;
use keepsake_core::{Item, ItemId};
use serde_json::json;
use tower_lsp_server::gen_lsp_types::{Contents, Hover, MarkupContent, MarkupKind, Position, Range};

use super::Scene;
use crate::lsp::address::View;
use crate::lsp::documents::facts;
use crate::lsp::editor::Kind;
use crate::lsp::gauge::Gauge;
use crate::lsp::render::markdown::Markdown;
use crate::lsp::render::preview::decision;
use crate::lsp::render::session::speaker;

pub fn at(scene: &Scene<'_>, position: Position) -> Option<Hover> {
    let (scene, mut hover) = (&scene.prepared_for(Range::new(position, position)), Markdown::default());
    match scene.block_at(position).and_then(|block| block.item()) {
        Some(id) => item(scene, &scene.item(id)?, &mut hover),
        None if position.line == 0 && scene.view == View::Live => {
            let gauge = Gauge::of(&scene.seen);
            hover.title(&gauge.text, &gauge.name);
            gauge.details.iter().for_each(|line| hover.sentence(line));
        }
        // The record of a boundary is no item, and the summary that it led to comes next.
        None if scene.is_transcript => {
            let next = scene.blocks.iter().find(|block| block.first == position.line + 1)?;
            let summary = scene.item(next.item()?).filter(|item| item.kind == keepsake_core::Kind::Summary)?;
            item(scene, &summary, &mut hover);
        }
        None => return None,
    }
    let kind = if scene.server.editor.reads_markdown() { MarkupKind::Markdown } else { MarkupKind::PlainText };
    let contents = Contents::MarkupContent(MarkupContent { kind, value: hover.finish() });
    Some(Hover { contents, range: Some(scene.buffer.lines(position.line, position.line)) })
}

fn item(scene: &Scene<'_>, item: &Item, hover: &mut Markdown) {
    let (seen, compaction) = (&scene.seen, scene.seen.compaction_of(item));
    let size =
        seen.session.index_of(item.id).map(|index| format!("~{} tokens", short_count(seen.measure.tokens[index])));
    match compaction {
        Some(compaction) => hover.title(&compaction.headline(), &facts(compaction).join(" · ")),
        None => {
            hover.title(speaker(item), &format!("{} · {}", size.as_deref().unwrap_or("not in the context"), item.id));
        }
    }
    explain(scene, item.id, hover);
    if scene.server.editor.kind == Kind::Vscode {
        let full = scene.command("recall", "Show full text", json!({ "items": [item.id] }));
        hover.command_links(&[scene.toggle_pin(item.id), scene.show_archive(item).unwrap_or(full)]);
    }
    match (item.abridged.then(|| seen.recall(item.id)), compaction.and_then(|compaction| compaction.summary.as_ref())) {
        (Some(Ok(original)), _) => {
            hover.sentence("The context holds only a part of it. From the archive:");
            hover.quote(&original.full_text());
        }
        (_, Some(summary)) => hover.quote(summary),
        _ => hover.quote(&item.full_text()),
    }
}

/// Names the mark or rule behind each field, and what a compaction would do.
fn explain(scene: &Scene<'_>, id: ItemId, hover: &mut Markdown) {
    let Some(treatment) = scene.seen.treatment(id) else { return };
    let mut parts = vec![format!("Policy {}, by {}", treatment.policy.name(), treatment.origin_of("policy"))];
    let others = treatment.decided_by.iter().filter(|(field, _)| *field != "policy");
    parts.extend(others.map(|(field, origin)| format!("{field} by {origin}")));
    parts.extend(treatment.tags.iter().map(|tag| format!("tag {tag}")));
    hover.sentence(&parts.join(" · "));
    // A preview has its own decisions in its text.
    if scene.view == View::Live
        && let Some(decided) = scene.seen.decisions().iter().find(|decided| decided.id == id)
    {
        hover.sentence(&format!("A compaction now would {}", decision(decided)));
    }
}
