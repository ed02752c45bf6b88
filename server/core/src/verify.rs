//! The last check before a history is handed over. It looks at the final bytes, not at the planner's intentions.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::digest::todo_list;
use crate::journal::likeness;
use crate::plan::{Action, Plan, Request};
use crate::{Call, Checkpoint, Item, ItemId, Kind, Outcome, Policy, Task, TaskStatus, text};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the pinned item {0} is missing or changed")]
    Pin(ItemId),
    #[error("the kept item {0} is missing, changed or out of order")]
    Kept(ItemId),
    #[error("the checkpoint is missing")]
    Checkpoint,
    #[error("it still holds forbidden text ({0})")]
    Forbidden(String),
    #[error("a tool call has no result, or comes twice")]
    Pairs,
    #[error("it holds reasoning, which a provider would refuse after an edit")]
    Reasoning,
    #[error("the checkpoint shows finished work as pending")]
    FinishedWork,
    #[error("it gains nothing")]
    NoGain,
}

/// `bytes` are what the agent will be given, and `written` is what its adapter reads back from them.
pub fn verify(request: &Request<'_>, plan: &Plan, bytes: &[u8], written: &[Item]) -> Result<(), Fault> {
    if plan.no_gain.is_some() {
        return Err(Fault::NoGain);
    }
    if let Some(label) = request.redactor.leaks(bytes) {
        return Err(Fault::Forbidden(label.to_owned()));
    }
    if written.iter().any(|item| item.kind == Kind::Reasoning) {
        return Err(Fault::Reasoning);
    }
    let mut calls = FxHashSet::default();
    if !written
        .iter()
        .filter_map(|item| item.call.as_ref())
        .all(|call| call.outcome != Outcome::Pending && calls.insert(&call.id))
    {
        return Err(Fault::Pairs);
    }
    let digest = written.iter().find(|item| text::digest_id(&item.text) == Some(plan.id)).ok_or(Fault::Checkpoint)?;
    check_todos(request, plan, &Checkpoint::parse(&digest.text))?;
    check_marks(request, plan)?;

    let mut written = written.iter();
    let expected = plan.history.iter().filter(|item| !matches!(item.kind, Kind::Preamble | Kind::Injected));
    for item in expected.filter(|item| !item.text.is_empty() || item.call.is_some()) {
        let likeness_wanted = likeness(item);
        if !written.any(|copy| likeness(copy) == likeness_wanted && says_the_same(item, copy)) {
            return Err(Fault::Kept(item.id));
        }
    }
    Ok(())
}

/// Some formats must indent a line of an answer or cannot end a prompt in a line break. Nothing else may differ.
fn says_the_same(item: &Item, copy: &Item) -> bool {
    let (lines, copied) = (item.text.trim().lines(), copy.text.trim().lines());
    match item.kind {
        Kind::Answer => lines.map(str::trim).eq(copied.map(str::trim)),
        _ => lines.eq(copied) && has_the_same_input(item, copy),
    }
}

/// Only strings are compared, since a number can be spelled anew.
fn has_the_same_input(item: &Item, copy: &Item) -> bool {
    let [input, copied] = [item, copy].map(|item| item.call.as_ref().and_then(Call::parsed_input).unwrap_or_default());
    input.as_object().into_iter().flatten().all(|(name, value)| !value.is_string() || copied[name] == *value)
}

fn check_marks(request: &Request<'_>, plan: &Plan) -> Result<(), Fault> {
    let kept: FxHashMap<ItemId, &Item> = plan.history.iter().map(|item| (item.id, item)).collect();
    let is_kept_whole = |item: &Item| {
        let is_answered_by_us = item.outcome() == Some(Outcome::Pending);
        kept.get(&item.id)
            .is_some_and(|kept| is_answered_by_us || kept.text.contains(&*request.redactor.text(&item.text)))
    };
    let is_replaced = |item: &Item| request.returning.iter().any(|returning| returning.id == item.id);
    let can_stay = |item: &Item| {
        item.kind != Kind::Reasoning && text::digest_id(&item.text).is_none() && !item.text.trim().is_empty()
    };
    for (item, treatment) in request.session.items.iter().zip(request.treatments) {
        let is_cut_on_purpose = treatment.decided_by.iter().any(|(field, _)| *field != "policy");
        match treatment.policy {
            Policy::DropAlways if kept.contains_key(&item.id) => {
                return Err(Fault::Forbidden(format!("item {}", item.id)));
            }
            Policy::KeepVerbatim
                if can_stay(item) && !is_cut_on_purpose && !is_replaced(item) && !is_kept_whole(item) =>
            {
                return Err(Fault::Pin(item.id));
            }
            _ => {}
        }
    }
    request
        .returning
        .iter()
        .find(|item| can_stay(item) && !is_kept_whole(item))
        .map_or(Ok(()), |item| Err(Fault::Pin(item.id)))
}

/// A task that a removed item finished must not stand in the checkpoint as open.
fn check_todos(request: &Request<'_>, plan: &Plan, checkpoint: &Checkpoint) -> Result<(), Fault> {
    let folded = plan.decisions.iter().rfind(|decision| decision.action == Action::Fold);
    let end = folded.and_then(|decision| request.session.index_of(decision.id)).map_or(0, |index| index + 1);
    let finished_by = |end: usize| {
        let items = request.session.items[..end].iter().zip(request.treatments);
        let allowed = items.filter(|(_, treatment)| !treatment.is_forbidden()).map(|(item, _)| item);
        todo_list(Vec::new(), allowed).into_iter().filter(|task| task.status == TaskStatus::Completed)
    };
    let still_finished: Vec<Task> = finished_by(request.session.items.len()).collect();
    let is_shown_open = |task: &Task| {
        let mut same =
            checkpoint.todos.iter().filter(|shown| (&shown.key, &shown.text) == (&task.key, &task.text)).peekable();
        same.peek().is_some() && same.all(|shown| shown.status != TaskStatus::Completed)
    };
    match finished_by(end).any(|task| still_finished.contains(&task) && is_shown_open(&task)) {
        true => Err(Fault::FinishedWork),
        false => Ok(()),
    }
}

impl Plan {
    /// The one repair: every item is rebuilt from its text alone, so that no second copy or odd record is carried.
    pub fn repair(&mut self, request: &Request<'_>) {
        let mut calls = FxHashSet::default();
        self.history.retain(|item| {
            item.kind != Kind::Reasoning && item.call.as_ref().is_none_or(|call| calls.insert(call.id.clone()))
        });
        for item in &mut self.history {
            request.redactor.item(item);
            if !matches!(item.kind, Kind::Preamble | Kind::Summary) {
                item.native.record = None;
            }
        }
        self.journal = crate::Journal::of(&self.history, self.journal.calibration);
    }
}
