//! Previewing, applying and resuming.

use std::sync::atomic::{AtomicBool, Ordering};

use keepsake_core::ItemId;
use keepsake_core::text::short_count;
use keepsake_engine::compact::{Outcome, Preview, Wish};
use keepsake_engine::history::{Compaction, Phase};
use keepsake_engine::{Error, summarize};
use serde_json::{Value, json};
use tower_lsp_server::gen_lsp_types::MessageType;

use super::{Call, Reply, Stop};
use crate::lsp::address::{Address, View};
use crate::lsp::documents::Target;
use crate::lsp::editor::{CompactionChanged, Kind};
use crate::lsp::followed::Seen;
use crate::lsp::gauge::compaction_event;
use crate::lsp::lock;

pub fn wish(call: &Call, seen: &Seen) -> Reply<Wish> {
    Ok(Wish {
        only: call.named("only", seen)?,
        up_to: call.named("upTo", seen)?.and_then(|mut ids| ids.pop()),
        budget: call.field("budget")?,
        keep_recent: call.field("keepRecent")?,
        profile: call.field("profile")?,
        threshold: call.field("threshold")?,
        new_session: call.field("newSession")?.unwrap_or(false),
        llm: call.field("llm")?,
        model: call.field("model")?,
        instructions: call.field("instructions")?,
        ..Wish::default()
    })
}

/// Asks what a model's summary should dwell on, and previews the result, so that the user reads it first.
pub fn instruct(call: &Call) -> Reply {
    let seen = call.seen()?;
    let mut wish = wish(call, &seen)?;
    wish.instructions = Some(call.words_or_ask("What should the summary dwell on?", "the failing tests")?);
    if summarize::chosen(&seen, &wish).is_none() {
        let options = summarize::names().into_iter().map(|name| (name.to_owned(), String::new(), name.to_owned()));
        wish.llm = Some(call.pick("Who should write the summary?", options.collect())?);
    }
    show_preview(call, wish)
}

fn summarized(seen: &Seen, wish: Wish, is_cancelled: &AtomicBool) -> Reply<Wish> {
    let wish = seen.engine.summarize(seen, wish, is_cancelled);
    if is_cancelled.load(Ordering::Relaxed) { Err(Stop::Cancelled) } else { Ok(wish?) }
}

pub fn preview(call: &Call) -> Reply {
    show_preview(call, wish(call, &*call.seen()?)?)
}

pub fn show_preview(call: &Call, wish: Wish) -> Reply {
    let seen = call.seen()?;
    let wish = match summarize::chosen(&seen, &wish) {
        Some(_) => call.progress("Summarizing", |is_cancelled| summarized(&seen, wish, is_cancelled))?,
        None => summarized(&seen, wish, &AtomicBool::new(false))?,
    };
    let previewed = call.session()?.preview(&wish)?;
    seen.engine.keep_preview(&previewed.preview)?;
    let (server, outcome) = (&call.server, previewed.preview.outcome());
    call.settle();
    if let Some(reason) = &previewed.preview.plan.no_gain {
        call.say(reason);
    } else if server.editor.kind == Kind::Plain {
        call.show(&seen, View::Preview)?;
    } else {
        let [before, after] = [View::Before, View::After].map(|view| server.uri(&seen, view));
        server.editor.tell(json!({ "kind": "diff", "title": "Compaction preview", "before": before, "after": after }));
    }
    call.answer(json!(outcome));
    // Its diff shows no lenses.
    if server.editor.kind == Kind::Vscode && outcome.phase.is_none() {
        call.confirm("Apply the compaction as the preview shows it?", vec![("Apply", ())])?;
        return apply(call);
    }
    Ok(Value::Null)
}

pub fn compact(call: &Call) -> Reply {
    let (seen, shown) = (call.seen()?, lock(&call.session()?.previewed).clone());
    match call.field::<ItemId>("plan")? {
        Some(plan) if shown.is_some_and(|shown| shown.preview.plan.id == plan) => apply(call),
        Some(plan) => hand_over(call, || seen.engine.kept_preview(plan)),
        None => {
            let wish = wish(call, &seen)?;
            let plan =
                |is_cancelled: &AtomicBool| Ok(seen.engine.preview(&seen, &summarized(&seen, wish, is_cancelled)?)?);
            conclude(call, &apply_with_progress(call, plan)?)
        }
    }
}

pub fn apply(call: &Call) -> Reply {
    let shown = lock(&call.session()?.previewed).clone().filter(|shown| !shown.is_applied.load(Ordering::Relaxed));
    let shown =
        shown.ok_or_else(|| Error::new("No preview is waiting to be applied").hint("Preview a compaction first."))?;
    shown.is_applied.store(true, Ordering::Relaxed);
    let outcome = apply_with_progress(call, |_| Ok(shown.preview.clone()));
    shown.is_applied.store(outcome.is_ok(), Ordering::Relaxed);
    conclude(call, &outcome?)
}

/// Applies the preview that `plan` makes, and tells the user how it ended.
pub fn hand_over(call: &Call, plan: impl FnOnce() -> keepsake_engine::Result<Preview>) -> Reply {
    conclude(call, &apply_with_progress(call, |_| Ok(plan()?))?)
}

fn apply_with_progress(call: &Call, plan: impl FnOnce(&AtomicBool) -> Reply<Preview>) -> Reply<Outcome> {
    let (followed, seen) = (call.session()?, call.seen()?);
    let tell = |compaction: &Compaction| {
        call.server.editor.notify::<CompactionChanged>(compaction_event(&call.server, &seen, compaction));
    };
    let at = |phase| Compaction { phase, pre_tokens: seen.occupancy.tokens, ..Compaction::default() };
    tell(&at(Phase::Running));
    let outcome = call.progress("Compacting", |is_cancelled| {
        let preview = plan(is_cancelled)?;
        // A hand-over is all or nothing, so this is the last moment to stop.
        if is_cancelled.load(Ordering::Relaxed) {
            return Err(Stop::Cancelled);
        }
        Ok(seen.engine.apply(&seen.location, preview)?)
    });
    match &outcome {
        // The monitor tells of one that the store knows.
        Ok(outcome) if outcome.phase != Some(Phase::Skipped) => {}
        Ok(_) => tell(&at(Phase::Skipped)),
        Err(Stop::Cancelled) => tell(&at(Phase::Cancelled)),
        Err(Stop::Failed(error)) => {
            let failure = Compaction { error: Some(error.message.clone()), ..at(Phase::Failed) };
            tell(&failure);
            *lock(&followed.failure) = Some(failure);
        }
    }
    outcome
}

pub fn conclude(call: &Call, outcome: &Outcome) -> Reply {
    let (server, seen) = (&call.server, call.seen()?);
    if !outcome.applied {
        call.say(&outcome.warnings.join(" "));
        return Ok(json!(outcome));
    }
    if let Some(new) = outcome.session.as_ref().filter(|new| new.id != seen.location.id) {
        let location = seen.engine.locate(&new.id).or_else(|_| seen.engine.locate_file(&new.path))?;
        let successor = server.hold(&seen.engine, &location)?;
        let documents: Vec<_> = server.documents.iter().map(|document| document.clone()).collect();
        let shows_old = |target: &Target| matches!(target, Target::Ours(Address::Session(key, _)) if *key == seen.key);
        if documents.iter().any(|document| shows_old(document.target(server))) {
            call.show(&successor.seen(), View::Live)?;
        }
    }
    let [before, after] = [outcome.before.tokens, outcome.after.tokens].map(short_count);
    let verb =
        if outcome.after.tokens > outcome.before.tokens { "Brought back. The context grew" } else { "Compacted" };
    let done = format!("{verb} from {}{before} to ~{after} tokens.", seen.occupancy.sign());
    // One message, since a terminal's editor shows only the last of several.
    let warnings = outcome.warnings.join(" ");
    let level = if warnings.is_empty() { MessageType::Info } else { MessageType::Warning };
    let tell = |ending: &str| {
        server.editor.message(
            level,
            &[&*done, &warnings, ending].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" "),
        );
    };
    match outcome.resume_command.as_ref().filter(|_| !server.is_demo(&seen)) {
        None => tell(""),
        Some(line) if server.editor.kind == Kind::Plain => tell(&format!("Resume with `{line}`")),
        Some(line) => {
            if !warnings.is_empty() {
                server.editor.message(level, &warnings);
            }
            call.answer(json!(outcome));
            call.confirm(&format!("{done} The new session is ready."), vec![("Resume in terminal", ())])?;
            call.terminal(seen.agent.label(), line, seen.folder());
        }
    }
    Ok(json!(outcome))
}

pub fn put_back(call: &Call) -> Reply {
    let seen = call.seen()?;
    seen.engine.want_lost(&seen)?;
    hand_over(call, || seen.engine.preview(&seen.engine.snapshot(&seen.location)?, &Wish::default()))
}

pub fn can_cancel(seen: &Seen) -> bool {
    seen.last_compaction.as_ref().is_some_and(|last| last.phase == Phase::Queued)
}

pub fn cancel(call: &Call) -> Reply {
    let seen = call.seen()?;
    let cancelled = seen.engine.cancel(&seen.location)?;
    call.say("The queued compaction is cancelled.");
    Ok(json!(cancelled))
}

fn resume_line(seen: &Seen) -> Option<&String> {
    seen.last_compaction.as_ref().filter(|last| last.phase == Phase::AwaitingResume)?.resume_command.as_ref()
}

pub fn can_resume(seen: &Seen) -> bool {
    resume_line(seen).is_some()
}

pub fn resume(call: &Call) -> Reply {
    let seen = call.seen()?;
    if call.server.is_demo(&seen) {
        return Err(Error::new("The demo session is invented, so there is no agent to resume it").into());
    }
    let line = resume_line(&seen).ok_or_else(|| Error::new("No compacted session is waiting to be resumed"))?;
    call.terminal(seen.agent.label(), line, seen.folder());
    Ok(json!({ "resumeCommand": line }))
}
