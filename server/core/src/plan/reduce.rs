//! Taking the cheapest loss first, until the history fits.

use rustc_hash::{FxHashMap, FxHashSet};

use super::slate::{Entry, Slate};
use super::{Action, Profile};
use crate::text::{counted, short_count};
use crate::{Detail, Effect, Item, Kind, Outcome};

/// The digest's fixed words and headings.
const DIGEST_FRAME_TOKENS: u64 = 230;
/// The digest gets at least this share of the budget, even when prompts and the tail use it up.
const LEAST_DIGEST_SHARE: f64 = 0.5;
const DIGEST_TOKENS: std::ops::RangeInclusive<u64> = 500..=14_000;
/// A digest is at most this fraction of what it stands for.
const DIGEST_RATIO: u64 = 5;
/// The share of the budget for the answers that closed turns, and the least that is worth keeping of one.
const CLOSING_SHARE: f64 = 0.16;
const LEAST_CLOSING_TOKENS: u64 = 40;
/// The agent's own summary is all that is left of earlier windows, so it gets this much at least.
const LEAST_SUMMARY_TOKENS: u64 = 1_500;
const LEAST_CLIP_TOKENS: u64 = 100;

/// Shortens the history to the budget, and returns the room for the digest's content in tokens.
pub(super) fn to_budget(slate: &mut Slate<'_>) -> u64 {
    let options = slate.request.options;
    let usual = usual_budget(slate);
    slate.budget = options.budget.unwrap_or(if options.only.is_some() { 0 } else { usual });
    let shared = options.budget.unwrap_or(usual);
    let closings = closings(&slate.entries, (shared as f64 * CLOSING_SHARE) as u64);
    let earlier = slate
        .entries
        .iter()
        .filter(|entry| entry.is_digest())
        .map(|entry| slate.abridger.estimator.item(&entry.original))
        .sum();
    let (start, frame) = (slate.history_tokens(), DIGEST_FRAME_TOKENS + summary_tokens(slate));
    let mut reducer = Reducer { slate, start, size: start, earlier, frame, room: *DIGEST_TOKENS.end() };

    reducer.keep_agents_summary(shared);
    if options.profile == Profile::CodeHeavy {
        reducer.keep_working_files(shared / 2);
    }
    let entries = &reducer.slate.entries;
    let is_open_text = |entry: &&Entry| entry.is_open();
    let settled =
        reducer.slate.history_tokens() - entries.iter().filter(is_open_text).map(|entry| entry.size).sum::<u64>();
    let settled = settled + closings.iter().map(|(index, tokens)| entries[*index].size.min(*tokens + 10)).sum::<u64>();
    let room = shared.saturating_sub(settled + frame).clamp((shared as f64 * LEAST_DIGEST_SHARE) as u64, shared);
    reducer.room = room.clamp(*DIGEST_TOKENS.start(), *DIGEST_TOKENS.end());
    reducer.size = reducer.slate.history_tokens();

    reducer.remove_redundant();
    reducer.stub_tools();
    reducer.fold(&closings);
    reducer.digest_tokens()
}

/// The size of the model's summary that the digest will hold: the new one, or else one that is carried on.
fn summary_tokens(slate: &Slate<'_>) -> u64 {
    let mut digests = slate.entries.iter().rev().filter(|entry| entry.is_digest());
    let carried = || digests.find_map(|entry| crate::Checkpoint::parse(&entry.original.text).summary);
    slate.request.summary.cloned().or_else(carried).map_or(0, |summary| slate.abridger.estimator.text(&summary.text))
}

fn usual_budget(slate: &Slate<'_>) -> u64 {
    let (share, least, _) = slate.request.options.profile.settings();
    let is_text = |item: &&Item| matches!(item.kind, Kind::Prompt | Kind::Answer | Kind::Tool | Kind::Summary);
    let bytes = |item: &Item| item.text.len() + item.call.as_ref().map_or(0, |call| call.input.len());
    let text: usize = slate.request.session.items.iter().filter(is_text).map(bytes).sum();
    let budget = (text as f64 * share / slate.abridger.estimator.bytes_per_token) as u64;
    // Otherwise a history far over the window would still be over it.
    budget.max(least).min(slate.request.limit.map_or(u64::MAX, |limit| limit / 4))
}

/// The answers that closed their turns, each with the tokens that it may keep. The newest get most.
fn closings(entries: &[Entry<'_>], allowance: u64) -> FxHashMap<usize, u64> {
    let (mut found, mut wants_answer) = (Vec::new(), false);
    for (index, entry) in entries.iter().enumerate().rev().filter(|(_, entry)| entry.remains.is_some()) {
        match entry.original.kind {
            Kind::Prompt => wants_answer = true,
            Kind::Answer if std::mem::take(&mut wants_answer) && entry.is_open() => found.push(index),
            _ => {}
        }
    }
    found.retain(|index| entries[*index].treatment.detail != Detail::Low);
    // Every turn keeps its evidence of being finished, unless that alone would take twice the allowance.
    found.truncate((allowance * 2 / LEAST_CLOSING_TOKENS).max(8) as usize);
    let mut spare = allowance.saturating_sub(found.len() as u64 * LEAST_CLOSING_TOKENS);
    let share = |index: usize| {
        let extra = (spare / 2).min(entries[index].size.saturating_sub(LEAST_CLOSING_TOKENS));
        spare -= extra;
        (index, LEAST_CLOSING_TOKENS + extra)
    };
    found.into_iter().map(share).collect()
}

struct Reducer<'s, 'a> {
    slate: &'s mut Slate<'a>,
    /// The history's size at the start, and now.
    start: u64,
    size: u64,
    /// The size of the digests that are being merged.
    earlier: u64,
    /// The part of the digest that does not shrink: its fixed words, and a model's summary.
    frame: u64,
    room: u64,
}

impl Reducer<'_, '_> {
    fn digest_tokens(&self) -> u64 {
        (self.earlier + self.start.saturating_sub(self.size) / DIGEST_RATIO).min(self.room)
    }

    fn fits(&self) -> bool {
        self.size + self.frame + self.digest_tokens() <= self.slate.budget
    }

    /// Changes the open entries of `order`, one by one, until the history fits.
    fn work_through(&mut self, order: impl IntoIterator<Item = usize>, mut change: impl FnMut(usize, &mut Entry<'_>)) {
        for index in order {
            if self.fits() {
                return;
            }
            let entry = &mut self.slate.entries[index];
            if entry.is_open() {
                let before = entry.size;
                change(index, entry);
                self.size = self.size + entry.size - before;
            }
        }
    }

    fn edited_files(&self) -> FxHashSet<String> {
        let effects = self.slate.entries.iter().flat_map(|entry| &entry.original.effects);
        effects
            .filter(|effect| matches!(effect, Effect::Edit { .. }))
            .filter_map(Effect::path)
            .map(str::to_owned)
            .collect()
    }

    fn keep_agents_summary(&mut self, budget: u64) {
        let (abridger, fits) = (self.slate.abridger, self.fits());
        for entry in
            self.slate.entries.iter_mut().filter(|entry| entry.is_open() && entry.original.kind == Kind::Summary)
        {
            if !fits && entry.original.native.record.is_none() {
                let clipped = abridger.clip(&entry.original, LEAST_SUMMARY_TOKENS.max(budget / 4));
                entry.shorten(clipped, Action::Clip, "the agent's own summary, too long to keep whole");
            }
            entry.protect("the agent's own summary of earlier work");
        }
    }

    fn keep_working_files(&mut self, mut allowance: u64) {
        let (edited, redundant) = (self.edited_files(), redundant(&self.slate.entries));
        for (index, entry) in self.slate.entries.iter_mut().enumerate().rev() {
            let is_working =
                entry.original.kind == Kind::Tool && entry.original.paths().any(|path| edited.contains(path));
            if entry.is_open() && is_working && entry.size <= allowance && !redundant.contains_key(&index) {
                allowance -= entry.size;
                entry.protect("code-heavy: about a file being changed");
            }
        }
    }

    fn remove_redundant(&mut self) {
        let redundant = redundant(&self.slate.entries);
        self.work_through(0..self.slate.entries.len(), |index, entry| match redundant.get(&index) {
            Some(reason) => entry.remove(Action::Drop, *reason),
            None if entry.original.kind == Kind::Tool && entry.original.unreachable => {
                entry.remove(Action::Drop, "behind a broken link, where the agent would lose it on resuming");
            }
            None if entry.original.kind == Kind::Tool
                && entry.original.text.is_empty()
                && entry.original.native.record.is_some() =>
            {
                entry.remove(Action::Drop, "the provider ran it, and left no result to keep");
            }
            None if entry.original.kind == Kind::Injected && !entry.original.attached => {
                entry.remove(Action::Drop, "an old notice from the agent");
            }
            None if entry.treatment.detail == Detail::Low => {
                entry.remove(
                    Action::Fold,
                    format!("summarize_detail, by {}", entry.treatment.origin_of("summarize_detail")),
                );
            }
            None => {}
        });
    }

    fn stub_tools(&mut self) {
        let (abridger, edited) = (self.slate.abridger, self.edited_files());
        let reads_edited = |item: &Item| {
            item.effects.iter().any(|effect| matches!(effect, Effect::Read { path, .. } if edited.contains(path)))
        };
        let mut order: Vec<usize> = (0..self.slate.entries.len()).collect();
        order.sort_by_cached_key(|index| reads_edited(&self.slate.entries[*index].original));
        self.work_through(order, |_, entry| match entry.original.kind {
            Kind::Tool if !entry.original.abridged => {
                entry.shorten(Some(abridger.stub(&entry.original)), Action::Stub, "old tool output");
            }
            Kind::Image | Kind::Injected => entry.remove(Action::Fold, "attached to an old prompt"),
            _ => {}
        });
    }

    fn fold(&mut self, closings: &FxHashMap<usize, u64>) {
        let abridger = self.slate.abridger;
        self.work_through(0..self.slate.entries.len(), |index, entry| match closings.get(&index) {
            Some(tokens) => {
                entry.shorten(
                    abridger.opening(&entry.original, *tokens),
                    Action::Clip,
                    "the start of the answer that closed its turn",
                );
                entry.protect("the answer that closed its turn");
            }
            None => entry.remove(Action::Fold, "an old exchange"),
        });
    }
}

/// Calls whose result the history holds again later, with the reason.
fn redundant(entries: &[Entry<'_>]) -> FxHashMap<usize, &'static str> {
    let (mut found, mut calls, mut whole_reads) = (FxHashMap::default(), FxHashMap::default(), FxHashMap::default());
    for (index, entry) in entries.iter().enumerate().rev().filter(|(_, entry)| entry.is_whole()) {
        let item = &entry.original;
        let Some(call) = item.call.as_ref().filter(|call| call.outcome == Outcome::Succeeded && !item.abridged) else {
            continue;
        };
        if calls.insert((&call.name, &call.input), &item.text) == Some(&item.text) {
            found.insert(index, "the same call and result come again later");
        } else if let [Effect::Read { path, whole }] = &item.effects[..] {
            // A much shorter "read" is an agent's note that the file has not changed.
            if whole_reads.get(path).is_some_and(|length| *length >= item.text.len() / 2) {
                found.insert(index, "a later read replaced it");
            } else if *whole {
                whole_reads.insert(path, item.text.len());
            }
        }
    }
    found
}

/// Clips the tail's results, oldest first, while the request would not fit. Returns how many it clipped.
pub(super) fn to_limit(slate: &mut Slate<'_>, digest_tokens: u64) -> usize {
    let Some(limit) = slate.request.limit else { return 0 };
    let mut excess = (slate.request_tokens() + digest_tokens).saturating_sub(limit);
    let mut clips = 0;
    let results = slate.entries.iter_mut().filter(|entry| entry.is_in_tail && entry.original.kind == Kind::Tool);
    for entry in results.filter(|entry| !entry.treatment.is_pinned() && !entry.is_returning) {
        let before = entry.tokens_after();
        if excess == 0 || entry.remains.is_none() {
            continue;
        }
        let result = slate.abridger.estimator.text(&entry.original.text);
        let keep = result
            .saturating_sub((excess + entry.size + LEAST_CLIP_TOKENS).saturating_sub(before))
            .max(LEAST_CLIP_TOKENS);
        entry.shorten(slate.abridger.clip(&entry.original, keep), Action::Clip, "the request would not fit the window");
        clips += usize::from(!entry.is_whole());
        excess = (excess + entry.tokens_after()).saturating_sub(before);
    }
    if clips > 0 {
        slate.warnings.push(format!(
            "To fit the window, {} among the newest exchanges had to be clipped.",
            counted(clips, "result")
        ));
    }
    if excess > 0 {
        slate
            .warnings
            .push(format!("The request is still ~{} tokens too large: unpin or drop something.", short_count(excess)));
    }
    clips
}
