//! Code actions: fixes first, then what applies to the selected items, then what applies to the session.

use keepsake_core::{ItemId, Policy, text};
use serde_json::{Value, json};
use tower_lsp_server::gen_lsp_types::{CodeAction, CodeActionKind, CodeActionResponse, Command, Diagnostic, Range};

use super::{Scene, diagnostics};
use crate::lsp::address::{Address, View};
use crate::lsp::commands::{self, POLICIES, TAGS};
use crate::lsp::documents::{Document, Target};
use crate::lsp::editor::Kind;
use crate::lsp::server::Server;

pub fn of(
    server: &Server,
    document: &Document,
    range: Range,
    only: Option<&[CodeActionKind]>,
) -> Vec<CodeActionResponse> {
    let touches = |line: u32| (range.start.line..=range.end.line).contains(&line);
    let mut offers: Vec<(Command, Option<Diagnostic>)> = Vec::new();
    if let Target::Ours(Address::Page(name)) = document.target(server) {
        let actions = server.reports.get(name).map(|report| report.actions.clone()).unwrap_or_default();
        offers
            .extend(actions.into_iter().filter(|(line, _)| line.is_none_or(touches)).map(|(_, action)| (action, None)));
    } else if let Some(scene) = Scene::of(server, document).map(|scene| scene.prepared_for(range)) {
        for notice in
            diagnostics::notices(&scene).into_iter().filter(|notice| touches(notice.diagnostic.range.start.line))
        {
            offers.extend(notice.fixes.into_iter().map(|fix| (fix, Some(notice.diagnostic.clone()))));
        }
        let apply = scene.view.is_preview().then(|| scene.command("apply", "Apply this compaction", json!({})));
        let session = commands::for_session(&scene.seen.key, Some(&scene.followed.seen()));
        offers.extend(
            apply
                .into_iter()
                .chain(for_items(&scene, &scene.items_in(range)))
                .chain(session)
                .map(|offer| (offer, None)),
        );
    }
    let mut actions: Vec<CodeAction> = Vec::new();
    for (command, diagnostic) in offers {
        let kind = if diagnostic.is_some() { CodeActionKind::QuickFix } else { CodeActionKind::Refactor };
        let is_wanted =
            only.is_none_or(|only| only.is_empty() || only.contains(&kind) || only.contains(&CodeActionKind::Empty));
        if is_wanted && actions.iter().all(|action| action.command.as_ref() != Some(&command)) {
            actions.push(CodeAction {
                title: command.title.clone(),
                kind: Some(kind),
                diagnostics: diagnostic.map(|diagnostic| vec![diagnostic]),
                command: Some(command),
                ..CodeAction::default()
            });
        }
    }
    match server.editor.supports("/textDocument/codeAction/codeActionLiteralSupport") {
        true => actions.into_iter().map(CodeActionResponse::CodeAction).collect(),
        false => actions.into_iter().filter_map(|action| action.command).map(CodeActionResponse::Command).collect(),
    }
}

fn for_items(scene: &Scene<'_>, ids: &[ItemId]) -> Vec<Command> {
    let (seen, Some(&last)) = (&scene.seen, ids.last()) else { return Vec::new() };
    let count = if ids.len() > 1 { format!(" ({})", text::counted(ids.len(), "item")) } else { String::new() };
    let offer = |name: &str, title: &str, mut fields: Value| {
        fields["items"] = json!(ids);
        scene.command(name, &format!("{title}{count}"), fields)
    };
    let mut offers = Vec::new();
    offers.extend(ids.iter().any(|id| !seen.is_pinned(*id)).then(|| offer("pin", "Pin", json!({}))));
    offers.extend(ids.iter().any(|id| seen.is_pinned(*id)).then(|| offer("unpin", "Unpin", json!({}))));
    if scene.server.editor.kind == Kind::Plain {
        offers.extend(TAGS.map(|(tag, _)| offer("tag", &format!("Tag as {tag}"), json!({ "tag": tag }))));
        let policies = POLICIES.iter().filter(|(policy, _)| !matches!(policy, Policy::KeepVerbatim | Policy::DropOk));
        offers.extend(
            policies
                .map(|(policy, _)| offer("mark", &format!("Mark as {}", policy.name()), json!({ "policy": policy }))),
        );
    }
    offers.extend(
        [("tag", "Tag…"), ("drop", "Drop at the next compaction"), ("mark", "Set a policy or rule…")]
            .map(|(name, title)| offer(name, title, json!({}))),
    );
    let marks: Vec<_> = ids.iter().filter_map(|id| seen.marks.get(id)).collect();
    let tags: std::collections::BTreeSet<&String> = marks.iter().flat_map(|mark| &mark.tags).collect();
    offers.extend(tags.into_iter().map(|tag| offer("untag", &format!("Remove the tag {tag}"), json!({ "tag": tag }))));
    offers.extend((!marks.is_empty()).then(|| offer("reset", "Clear marks", json!({}))));
    if let [only] = ids {
        offers.extend((scene.view != View::Item(*only)).then(|| offer("recall", "Show full text", json!({}))));
        offers.extend(seen.item(*only).and_then(|item| scene.show_archive(item)));
    }
    let live = scene.followed.seen();
    let is_missing = |id: &ItemId| !live.holds_whole(*id);
    offers.extend(ids.iter().any(is_missing).then(|| offer("restore", "Restore into the context", json!({}))));
    offers.push(offer("carry", "Carry to a pack or a new chat…", json!({})));
    if scene.view == View::Live && ids.iter().all(|id| seen.item(*id).is_some()) {
        offers.push(scene.command("compact", "Compact up to here", json!({ "upTo": last })));
        offers.push(scene.command("compact", "Compact selected items only", json!({ "only": ids })));
    }
    offers
}
