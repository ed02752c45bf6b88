//! A model's summary of what leaves the context. The planner alone decides what that is.

mod api;
mod caller;
pub mod eval;
mod report;
mod settings;
mod summary;

use std::sync::atomic::AtomicBool;

pub use caller::{chosen, names};
use keepsake_core::digest::ModelSummary;
use keepsake_core::plan::{Action, Plan, Request};
use keepsake_core::{Checkpoint, Effect, Item, ItemId, Kind, text};
pub use report::{Report, Spending};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
pub use settings::{OnFailure, SummarizerConfig};

use crate::compact::{Inputs, Wish};
use crate::{Engine, Error, Result, Snapshot};
use caller::Caller;
use summary::Summary;

/// A summary gets a quarter of the budget, within these bounds.
const SUMMARY_TOKENS: std::ops::RangeInclusive<u64> = 400..=4_000;
/// Each part is a paid request.
const MOST_PARTS: usize = 40;
/// Our own words and the schema, in each request.
const FRAME_BYTES: usize = 3_000;
const FAILED: &str = "A model's summary was asked for and failed, so this digest stands alone for the removed work.";

/// What came of asking for a summary. It travels in the wish, so that planning again calls no model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Written {
    pub summary: Option<ModelSummary>,
    pub report: Option<Report>,
    warnings: Vec<String>,
    /// The items that were `drop_always` when the model was asked.
    forbidden: Vec<ItemId>,
}

fn forbidden(snapshot: &Snapshot) -> Vec<ItemId> {
    let items = snapshot.session.items.iter().zip(&snapshot.treatments);
    let live = items.filter(|(_, treatment)| treatment.is_forbidden()).map(|(item, _)| item.id);
    let marked = snapshot.marks.iter().filter(|(_, mark)| mark.forbids());
    live.chain(marked.map(|(id, _)| *id)).collect()
}

impl Written {
    /// The model may have reworded an item that was forbidden since, so no search could clear its summary.
    pub(crate) fn checked(&self, snapshot: &Snapshot) -> Self {
        if self.summary.is_none() || forbidden(snapshot).iter().all(|id| self.forbidden.contains(id)) {
            return self.clone();
        }
        Self::warning("The model's summary was discarded, because an item was marked drop_always since.")
    }

    fn warning(warning: &str) -> Self {
        Self { warnings: vec![warning.to_owned()], ..Self::default() }
    }

    pub(crate) fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// What the agent's model is told in place of a summary.
    pub(crate) fn notice(&self) -> Option<String> {
        self.report.as_ref()?.error.as_ref().map(|_| FAILED.to_owned())
    }
}

impl Wish {
    pub fn summary(&self) -> Option<&ModelSummary> {
        self.written.as_ref()?.summary.as_ref()
    }

    pub fn report(&self) -> Option<Report> {
        self.written.as_ref()?.report.clone()
    }

    /// With the user's text in place of the model's. A blank one removes the summary.
    pub fn with_edited_summary(mut self, snapshot: &Snapshot, edited: &str) -> Self {
        const EDITED: &str = ", edited by the user";
        let edited = snapshot.without_own_secrets(edited.trim_start_matches('\u{feff}').trim()).replace("\r\n", "\n");
        if let Some(written) = &mut self.written
            && let Some(summary) = written.summary.take_if(|summary| summary.text != edited)
        {
            let model = format!("{}{EDITED}", summary.model.trim_end_matches(EDITED));
            let text = snapshot.redactor(&[]).text(&edited).into_owned();
            written.summary = (!text.is_empty()).then_some(ModelSummary { model, text });
        }
        self
    }
}

impl Engine {
    /// The wish with a model's summary in it, if it or the settings ask for one. Only this and `eval` call a model.
    pub fn summarize(&self, snapshot: &Snapshot, wish: Wish, is_cancelled: &AtomicBool) -> Result<Wish> {
        let written = match Caller::new(self, snapshot, &wish, is_cancelled)? {
            Some(caller) => self.write_summary(snapshot, &wish, caller)?,
            None if wish.model.is_some() => {
                return Err(Error::usage("A model was named, but no summarizer").hint("Name one with --llm."));
            }
            None => wish.instructions.as_ref().map(|_| {
                Written::warning("The instructions were not used: only a summarizer (--llm) can follow them.")
            }),
        };
        // A wish is stored with its preview, and the instructions may hold a secret.
        Ok(Wish { written, instructions: None, ..wish })
    }

    fn write_summary(&self, snapshot: &Snapshot, wish: &Wish, mut caller: Caller<'_>) -> Result<Option<Written>> {
        let inputs = Inputs::gather(self, snapshot, wish)?;
        let request = inputs.request(ItemId::derive(b's', &["trial"]));
        let plain = Plan::new(&request);
        if plain.no_gain.is_some() || wish.threshold.is_some_and(|threshold| plain.before <= threshold) {
            return Ok(None);
        }
        let tokens = (plain.budget / 4).clamp(*SUMMARY_TOKENS.start(), *SUMMARY_TOKENS.end());
        let room = request.measure.estimator.bytes(tokens).max(200);
        let record = leaving(&request, room);
        if record.is_empty() {
            return Ok(Some(Written::warning("No model was asked: nothing that leaves the context needs a summary.")));
        }

        let clean = |text: &str| snapshot.without_own_secrets(&inputs.redactor.text(text)).into_owned();
        let instructions = wish.instructions.as_deref().map(clean);
        let earlier = Checkpoint::parse(&plain.digest().text).summary.map(|summary| summary.text);
        let mut typed = typed(&request);
        typed.extend(earlier.iter().flat_map(|text| summary::constraints_in(text)).map(str::to_owned));
        typed.extend(instructions.clone());
        let asked = instructions.map(|text| format!("\n\nThe user's instructions for this summary:\n{text}"));
        let brief = format!("{}{}", summary::focus(request.options.profile), asked.unwrap_or_default());

        let outcome = in_parts(&mut caller, &brief, earlier, &record, room);
        let (is_cancelled, first_failure) = (caller.is_cancelled(), caller.first_failure.take());
        let mut report = caller.settle()?;
        let (mut warnings, mut written) = (Vec::new(), None);
        match outcome {
            _ if is_cancelled => return Err(Error::new("The compaction was cancelled").hint("Nothing was changed.")),
            Ok(mut summary) => {
                let rejected = summary.reject_invented(&typed);
                let (text, is_cut) = summary.render(room);
                warnings
                    .extend(first_failure.map(|cause| format!("The summary took a second try. The first, on {cause}")));
                warnings.extend((rejected > 0).then(|| {
                    format!("Left out of the summary: {} that you never typed.", text::counted(rejected, "constraint"))
                }));
                warnings.extend(is_cut.then(|| "The summary was cut to fit the budget.".to_owned()));
                written = Some(ModelSummary { model: report.author(), text: clean(&text) });
            }
            // Nobody is there to start a sub-agent again.
            Err(error)
                if snapshot.settings.config.summarizer.on_failure == OnFailure::Stop
                    && snapshot.location.parent.is_none() =>
            {
                let hint = "The history is unchanged. Try again, or compact with `--llm none`.";
                return Err(Error::new(format!("The summarizer failed ({})", error.message)).hint(hint));
            }
            Err(error) => {
                warnings.push(format!("The summarizer failed ({}), so the digest stands alone.", error.message));
                report.error = Some(error.message);
            }
        }
        Ok(Some(Written { summary: written, report: Some(report), warnings, forbidden: forbidden(snapshot) }))
    }
}

/// An item as a model is shown it.
fn quoted(item: &Item) -> String {
    let ending = item.call.as_ref().map(|_| format!(", {}", item.ending())).unwrap_or_default();
    format!("[{} {}{ending}]\n{}\n\n", item.kind.name(), item.id, item.full_text())
}

/// The window's items that a model may be shown, without their secrets.
fn allowed<'a>(request: &Request<'a>) -> impl DoubleEndedIterator<Item = Item> + use<'a> {
    let (items, redactor) = (request.session.items.iter().zip(request.treatments), request.redactor);
    items.filter(|(_, treatment)| !treatment.is_forbidden()).map(move |(item, _)| {
        let mut item = item.clone();
        redactor.item(&mut item);
        item
    })
}

/// What leaves the context once a summary takes `room` bytes of the budget. What is dropped is not worth a summary.
fn leaving(request: &Request<'_>, room: usize) -> String {
    let placeholder = ModelSummary { model: String::new(), text: "x".repeat(room) };
    let plan = Plan::new(&Request { summary: Some(&placeholder), ..*request });
    let shortened = plan.decisions.iter().filter(|it| matches!(it.action, Action::Clip | Action::Stub | Action::Fold));
    let ids: FxHashSet<ItemId> = shortened.map(|decision| decision.id).collect();
    let is_digest = |item: &Item| item.kind == Kind::Summary && text::digest_id(&item.text).is_some();
    allowed(request).filter(|item| ids.contains(&item.id) && !is_digest(item)).map(|item| quoted(&item)).collect()
}

/// All that the user typed.
fn typed(request: &Request<'_>) -> Vec<String> {
    let items = allowed(request).chain(request.returning.iter().cloned());
    let typed = items.filter(|item| item.kind == Kind::Prompt || item.effects.contains(&Effect::UserReply));
    typed.map(|item| item.text.to_string()).collect()
}

/// Sends the record in as many parts as the summarizer needs, each with the summary of those before it.
fn in_parts(
    caller: &mut Caller<'_>,
    brief: &str,
    mut so_far: Option<String>,
    record: &str,
    room: usize,
) -> Result<Summary> {
    let carried = (room * 2).min(caller.room() / 3);
    let reserved = FRAME_BYTES + brief.len() + carried.max(so_far.as_ref().map_or(0, String::len));
    let parts = split(record, caller.room().saturating_sub(reserved)).ok_or_else(|| {
        Error::new(format!(
            "the input would take more than {MOST_PARTS} requests; set `summarizer.window` if the model holds more"
        ))
    })?;
    let (schema, mut summary) = (Summary::schema(room), Summary::default());
    for (index, part) in parts.iter().enumerate() {
        let earlier = so_far.map(|text| format!("\n\nThe summary so far:\n{}", text::fenced("", &text)));
        let (earlier, part) = (earlier.unwrap_or_default(), text::fenced("", part));
        let text = format!("{brief}{earlier}\n\nThe record, part {} of {}:\n{part}", index + 1, parts.len());
        summary = caller.ask(summary::SYSTEM, &text, &schema, Summary::check)?;
        so_far = Some(summary.render(carried).0);
    }
    Ok(summary)
}

/// Pieces of at most `bytes`, ended at a line where one is near. `None` if they would be too many.
fn split(mut text: &str, bytes: usize) -> Option<Vec<&str>> {
    let mut parts = Vec::new();
    while !text.is_empty() && parts.len() < MOST_PARTS {
        let most = text::start(text, bytes);
        let line_end = most.rfind('\n').filter(|end| most.len() < text.len() && *end > bytes / 2);
        let (part, rest) = text.split_at(line_end.map_or(most.len(), |end| end + 1));
        parts.push(part);
        text = rest;
    }
    text.is_empty().then_some(parts)
}
