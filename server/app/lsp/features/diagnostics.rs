//! Diagnostics, each with the commands that put it right.

use keepsake_core::text::counted;
use keepsake_core::{ItemId, Kind};
use keepsake_engine::config::check_project_file;
use keepsake_engine::diagnose::{Diagnosis, Remedy, Severity};
use keepsake_engine::history::{Compaction, Phase};
use serde_json::json;
use tower_lsp_server::gen_lsp_types::{Code, Command, Diagnostic, DiagnosticSeverity, Message};

use super::Scene;
use crate::lsp::address::View;
use crate::lsp::buffer::Buffer;
use crate::lsp::documents::{Document, Target};
use crate::lsp::followed::Followed;
use crate::lsp::gauge::Gauge;
use crate::lsp::server::Server;
use crate::lsp::{editor, lock};

pub struct Notice {
    pub diagnostic: Diagnostic,
    pub fixes: Vec<Command>,
}

fn diagnostic(buffer: &Buffer, line: u32, severity: DiagnosticSeverity, code: &str, message: &str) -> Diagnostic {
    Diagnostic {
        range: buffer.lines(line, line),
        severity: Some(severity),
        code: Some(Code::String(code.to_owned())),
        code_description: None,
        source: Some("keepsake".to_owned()),
        message: Message::String(keepsake_core::text::one_line(message, 600)),
        tags: None,
        related_information: None,
        data: None,
    }
}

pub fn of(server: &Server, document: &Document) -> Vec<Diagnostic> {
    if let Target::ProjectFile(path) = document.target(server) {
        let mistakes = check_project_file(path, document.buffer.text()).into_iter();
        let at = |line: usize, message: &str| {
            diagnostic(&document.buffer, line.saturating_sub(1) as u32, DiagnosticSeverity::Error, "settings", message)
        };
        return mistakes.map(|mistake| at(mistake.line, &mistake.message)).collect();
    }
    let notices = Scene::of(server, document).map(|scene| notices(&scene)).unwrap_or_default();
    notices.into_iter().map(|notice| notice.diagnostic).collect()
}

/// What the user should learn of a session without opening its document: pressure, overflow and compactions.
pub fn of_unopened(followed: &Followed) -> Vec<Diagnostic> {
    let (seen, empty) = (followed.seen(), Buffer::new(String::new(), false));
    let urgent = seen.diagnose_session().into_iter().filter(|found| matches!(found.code, "pressure" | "overflow"));
    let compaction = lock(&followed.failure).clone().or_else(|| seen.last_compaction.clone());
    let compaction =
        compaction.map(|last| diagnostic(&empty, 0, severity_after(&last), "compaction", &last.headline()));
    urgent
        .map(|found| diagnostic(&empty, 0, severity_of(&found), found.code, &found.message))
        .chain(compaction)
        .collect()
}

fn severity_of(diagnosis: &Diagnosis) -> DiagnosticSeverity {
    match diagnosis.severity {
        Severity::Information => DiagnosticSeverity::Information,
        Severity::Warning => DiagnosticSeverity::Warning,
        Severity::Error => DiagnosticSeverity::Error,
    }
}

fn severity_after(compaction: &Compaction) -> DiagnosticSeverity {
    if compaction.phase == Phase::Failed { DiagnosticSeverity::Error } else { DiagnosticSeverity::Information }
}

pub fn notices(scene: &Scene<'_>) -> Vec<Notice> {
    let seen = &scene.seen;
    if scene.view != View::Live {
        return Vec::new();
    }
    let mut notices: Vec<Notice> = seen.diagnoses().iter().filter_map(|found| diagnosed(scene, found)).collect();
    let failure = lock(&scene.followed.failure).clone();
    notices.extend(failure.as_ref().or(seen.last_compaction.as_ref()).map(|compaction| compacted(scene, compaction)));
    notices.extend(lost(scene));
    notices.extend(seen.suggested_tags().iter().filter_map(|suggestion| {
        let (tag, confidence) = (suggestion.tag, suggestion.confidence);
        let message = format!("This may be a {tag} (confidence {confidence}). It {}", suggestion.reason);
        let line = line_of(scene, suggestion.item)?;
        let fix = scene.command("autoTag", &format!("Accept the tag {tag}"), json!({ "items": [suggestion.item] }));
        let diagnostic = diagnostic(scene.buffer, line, DiagnosticSeverity::Hint, "auto-tag", &message);
        Some(Notice { diagnostic, fixes: vec![fix] })
    }));
    if scene.server.editor.kind == editor::Kind::Plain {
        let gauge = Gauge::listed(&seen.listing());
        let message = format!("{} {} · {}", gauge.bar, gauge.text, gauge.details.join(" · "));
        let diagnostic = diagnostic(scene.buffer, 0, DiagnosticSeverity::Information, "gauge", &message);
        notices.push(Notice { diagnostic, fixes: Vec::new() });
    }
    notices
}

fn line_of(scene: &Scene<'_>, id: ItemId) -> Option<u32> {
    scene.blocks.iter().rfind(|block| block.item() == Some(id)).map(|block| block.first)
}

fn compact_or_preview(scene: &Scene<'_>) -> Vec<Command> {
    vec![scene.command("compact", "Compact now", json!({})), scene.command("preview", "Preview compaction", json!({}))]
}

fn diagnosed(scene: &Scene<'_>, diagnosis: &Diagnosis) -> Option<Notice> {
    let line = match (diagnosis.item, diagnosis.offset) {
        (Some(id), _) => line_of(scene, id)?,
        (None, Some(offset)) if scene.is_transcript => scene.buffer.line_at(offset as usize),
        _ => 0,
    };
    let severity = severity_of(diagnosis);
    let fixes = match &diagnosis.remedy {
        None => Vec::new(),
        Some(Remedy::Compact) => compact_or_preview(scene),
        Some(Remedy::Discard) => {
            vec![scene.command("discard", "Discard it and preview compaction", json!({ "items": [diagnosis.item] }))]
        }
        Some(Remedy::NotASecret(fingerprint)) => {
            let clear = scene.command("notSecret", "Not a secret", json!({ "fingerprint": fingerprint }));
            [compact_or_preview(scene), vec![clear]].concat()
        }
    };
    Some(Notice { diagnostic: diagnostic(scene.buffer, line, severity, diagnosis.code, &diagnosis.message), fixes })
}

fn lost(scene: &Scene<'_>) -> Option<Notice> {
    let lost = Some(scene.seen.lost()).filter(|lost| !lost.is_empty())?;
    let (pins, prompts): (Vec<_>, Vec<_>) = lost.into_iter().partition(|item| scene.seen.is_pinned(item.id));
    let quotes: Vec<_> = pins.iter().chain(&prompts).map(|item| format!("“{}”", item.preview(60))).collect();
    let severity = if pins.is_empty() { DiagnosticSeverity::Information } else { DiagnosticSeverity::Warning };
    let [pins, prompts] = [(pins.len(), "pin"), (prompts.len(), "prompt")].map(|(count, noun)| counted(count, noun));
    let message = format!("The agent's own compaction lost {pins} and {prompts}: {}", quotes.join(", "));
    let fixes = vec![scene.command("putBack", "Put them back", json!({}))];
    Some(Notice { diagnostic: diagnostic(scene.buffer, 0, severity, "lost", &message), fixes })
}

fn compacted(scene: &Scene<'_>, compaction: &Compaction) -> Notice {
    let severity = severity_after(compaction);
    let fixes = match compaction.phase {
        Phase::Failed => compact_or_preview(scene),
        Phase::Queued => vec![scene.command("cancel", "Cancel the queued compaction", json!({}))],
        Phase::AwaitingResume => {
            vec![scene.command("resume", "Resume the compacted session", json!({}))]
        }
        _ => Vec::new(),
    };
    let summary = scene.seen.session.items.iter().rfind(|item| item.kind == Kind::Summary);
    let line = summary.filter(|_| compaction.phase == Phase::Done).and_then(|summary| line_of(scene, summary.id));
    Notice {
        diagnostic: diagnostic(scene.buffer, line.unwrap_or(0), severity, "compaction", &compaction.headline()),
        fixes,
    }
}
