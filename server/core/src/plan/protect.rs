//! What is settled before the budget has a say: pins, the tail, the user's words, and the user's rules.

use super::slate::{Entry, Slate};
use super::{Action, KeepRecent};
use crate::text::{counted, short_count};
use crate::{Detail, Effect, Kind, NOTE_LETTER, Outcome, Policy};

/// What the user typed stays verbatim up to this size.
const PROMPT_TOKENS: u64 = 20_000;
/// What stays of an item with `summarize_detail = "high"`.
const HIGH_DETAIL_TOKENS: u64 = 400;

pub(super) fn apply(slate: &mut Slate<'_>) {
    let request = slate.request;
    let tail = tail_start(&slate.entries, request.options.keep_recent.unwrap_or(request.options.profile.keep_recent()));
    // An agent stores a command such as `/model opus` as tagged text, and the task then comes after it.
    let first_tasks = [first_task(&slate.entries, |_| true), first_task(&slate.entries, |text| !text.starts_with('<'))];
    for index in 0..slate.entries.len() {
        let entry = &mut slate.entries[index];
        entry.is_in_tail = index >= tail;
        if !request.capabilities.images {
            let without = entry.remains.as_ref().and_then(|item| slate.abridger.without_images(item));
            entry.shorten(without, Action::Stub, "this way of handing over carries no images");
        }
        let origin = entry.treatment.origin_of("policy").to_owned();
        if entry.original.kind == Kind::Preamble {
            entry.protect("the agent sends it with every request");
        } else if entry.is_returning {
            entry.protect("put into the context");
        } else if entry.is_in_tail {
            entry.protect(if entry.treatment.is_pinned() {
                format!("pinned by {origin}")
            } else {
                "among the newest exchanges".to_owned()
            });
        } else if request.options.only.as_ref().is_some_and(|only| !only.contains(&entry.original.id)) {
            entry.protect("not selected");
        } else if first_tasks.contains(&Some(index)) && !entry.treatment.is_marked {
            entry.protect("the first task");
        } else if entry.treatment.policy == Policy::DropOk && entry.is_open() {
            entry.remove(Action::Drop, format!("drop_ok, by {origin}"));
        } else {
            follow_rules(slate, index);
            let entry = &mut slate.entries[index];
            match entry.original.kind {
                _ if entry.treatment.is_pinned() => entry.protect(format!("pinned by {origin}")),
                _ if first_tasks.contains(&Some(index)) => entry.protect("the first task"),
                Kind::Instructions => entry.protect("instructions that the agent would not load again"),
                _ => {}
            }
        }
    }
    drop_repeated_instructions(slate);
    keep_prompts(slate);
}

/// The index from which everything stays verbatim.
fn tail_start(entries: &[Entry<'_>], keep: KeepRecent) -> usize {
    let present =
        || entries.iter().enumerate().rev().filter(|(_, entry)| entry.remains.is_some() && !entry.is_returning);
    let mut exchanges: Vec<u32> = match keep {
        KeepRecent::Exchanges(_) => present()
            .filter(|(_, entry)| entry.original.kind.is_from_model())
            .map(|(_, entry)| entry.original.exchange)
            .collect(),
        KeepRecent::Turns(_) => present()
            .filter(|(_, entry)| entry.original.kind == Kind::Prompt)
            .map(|(_, entry)| entry.original.exchange)
            .collect(),
    };
    exchanges.dedup();
    let (KeepRecent::Exchanges(count) | KeepRecent::Turns(count)) = keep;
    let Some(oldest) = (count as usize).checked_sub(1) else {
        // With no tail, what the model has not seen yet still stays.
        return present().find(|(_, entry)| entry.original.kind.is_from_model()).map_or(0, |(index, _)| index + 1);
    };
    let first = exchanges.get(oldest).copied().unwrap_or(0);
    present().take_while(|(_, entry)| entry.original.exchange >= first).last().map_or(entries.len(), |(index, _)| index)
}

/// The earliest prompt among those that have stayed longest, since returning items are put before it.
fn first_task(entries: &[Entry<'_>], counts: fn(&str) -> bool) -> Option<usize> {
    let is_task = |entry: &Entry| entry.original.kind == Kind::Prompt && entry.original.id.letter() != NOTE_LETTER;
    let tasks = entries
        .iter()
        .enumerate()
        .filter(|(_, entry)| is_task(entry) && !entry.is_returning && counts(&entry.original.text));
    tasks.min_by_key(|(_, entry)| std::cmp::Reverse(entry.original.age)).map(|(index, _)| index)
}

fn follow_rules(slate: &mut Slate<'_>, index: usize) {
    let (abridger, entry) = (slate.abridger, &mut slate.entries[index]);
    let (item, treatment) = (entry.original.clone(), entry.treatment.clone());
    let reason = |field: &str| format!("{field}, by {}", treatment.origin_of(field));
    if item.kind == Kind::Tool && !item.abridged {
        if treatment.drop_clean_result && item.outcome() == Some(Outcome::Succeeded) {
            entry.shorten(Some(abridger.stub(&item)), Action::Stub, reason("drop_result_if"));
        }
        if let Some(sections) =
            treatment.keep_result_sections.as_ref().and_then(|words| abridger.sections(&item, words))
        {
            entry.shorten(Some(sections), Action::Clip, reason("keep_result_sections"));
            entry.protect(reason("keep_result_sections"));
        }
        if let Some(tokens) = treatment.truncate_result_to {
            let clipped = entry.remains.as_ref().and_then(|item| abridger.clip(item, tokens));
            entry.shorten(clipped, Action::Clip, reason("truncate_result_to"));
        }
    }
    if treatment.is_cut_by_mark {
        entry.protect(reason("truncate_result_to"));
    }
    if treatment.detail == Detail::High && matches!(item.kind, Kind::Tool | Kind::Answer) {
        entry.shorten(abridger.clip(&item, HIGH_DETAIL_TOKENS), Action::Clip, reason("summarize_detail"));
        entry.protect(reason("summarize_detail"));
    }
}

fn drop_repeated_instructions(slate: &mut Slate<'_>) {
    let mut seen = rustc_hash::FxHashSet::default();
    let instructions = slate.entries.iter_mut().rev().filter(|entry| entry.original.kind == Kind::Instructions);
    for entry in instructions.filter(|entry| entry.remains.is_some()) {
        let is_repeat = !seen.insert(entry.original.text.clone());
        if is_repeat && !entry.is_in_tail && !entry.treatment.is_pinned() && slate.request.options.only.is_none() {
            entry.remove(Action::Drop, "the same instructions come again later");
        }
    }
}

/// Keeps every prompt. Past the allowance, the oldest and largest unpinned ones become references.
fn keep_prompts(slate: &mut Slate<'_>) {
    let is_reply = |entry: &Entry| entry.original.effects.contains(&Effect::UserReply);
    for entry in slate.entries.iter_mut().filter(|entry| entry.is_open() && is_reply(entry)) {
        entry.shorten(Some(slate.abridger.short_input(&entry.original)), Action::Clip, "holds the user's reply");
    }
    let mut prompts: Vec<&mut Entry> =
        slate.entries.iter_mut().filter(|entry| entry.original.kind == Kind::Prompt || is_reply(entry)).collect();
    let mut total: u64 = prompts.iter().map(|entry| entry.size).sum();
    let count = prompts.len() as u64;
    let mut order: Vec<usize> = (0..prompts.len()).filter(|place| prompts[*place].is_open()).collect();
    order.sort_by_key(|place| std::cmp::Reverse(prompts[*place].size * (2 * count - *place as u64)));
    let mut folded = 0;
    for place in order {
        if total > PROMPT_TOKENS {
            total -= prompts[place].size;
            folded += 1;
            prompts[place].remove(Action::Fold, "an old or large prompt, past the allowance for typed text");
        }
        prompts[place].protect("the user typed it");
    }
    if folded > 0 {
        slate.warnings.push(format!(
            "What you typed has outgrown {} tokens, so {} no longer there word for word. Pin any that must stay.",
            short_count(PROMPT_TOKENS),
            counted(folded, "prompt") + if folded == 1 { " is" } else { " are" },
        ));
    }
}
