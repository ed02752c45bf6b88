//! A plan as the context before and after it, with the reason for each decision.

use std::collections::HashMap;
use std::path::Path;

use keepsake_core::plan::{Action, Decision};
use keepsake_core::text::short_count;
use keepsake_core::{Item, ItemId, Kind};

use super::Page;

/// Half of a narrow window. A side-by-side diff does not wrap in every editor.
const REMARK_CHARACTERS: usize = 42;

pub struct Sides {
    pub before: String,
    pub after: String,
    pub unified: String,
}

pub fn decision(decision: &Decision) -> String {
    let Decision { action, reason, tokens_before, tokens_after, .. } = decision;
    match action {
        Action::Keep => format!("keep: {reason}"),
        _ => format!("{}: {reason} (~{} → {})", action.name(), short_count(*tokens_before), short_count(*tokens_after)),
    }
}

/// `remarks` open the `after` side.
pub fn sides(
    items: &[Item],
    history: &[Item],
    decisions: &[Decision],
    cwd: Option<&Path>,
    remarks: &[String],
) -> Sides {
    let decisions: HashMap<ItemId, &Decision> = decisions.iter().map(|decision| (decision.id, decision)).collect();
    let write = |page: &mut Page, item: &Item| {
        let start = page.0.len();
        page.item_line(item, cwd);
        if let Some(decided) = decisions.get(&item.id) {
            page.remark(&decision(decided));
        }
        page.item_text(item, true);
        (item.id, start..page.0.len())
    };
    let (mut before, mut after) = (Page::titled("The context now"), Page::titled("The context after compacting"));
    // The agent sends its standing text again whatever we do, and it would fill the first screen.
    let is_shown = |item: &&Item| {
        item.kind != Kind::Preamble || decisions.get(&item.id).is_some_and(|decided| decided.action != Action::Keep)
    };
    remarks.iter().flat_map(|remark| wrapped(remark)).for_each(|line| after.remark(&line));
    let mut unified = String::new();
    signed(&mut unified, ' ', &after.0);
    // The smaller side goes first, so that it is the last to lose its text to the size limit.
    let new: Vec<_> = history.iter().filter(is_shown).map(|item| write(&mut after, item)).collect();
    let old: Vec<_> = items.iter().filter(is_shown).map(|item| write(&mut before, item)).collect();

    let mut kept: HashMap<ItemId, &str> = new.iter().map(|(id, span)| (*id, &after.0[span.clone()])).collect();
    let stays: Vec<Option<&str>> = old.iter().map(|(id, _)| kept.remove(id)).collect();
    let (opening, rest) = new.split_at(new.iter().take_while(|(id, _)| kept.contains_key(id)).count());
    let [opening, closing] = [opening, rest].map(|part| part.iter().filter_map(|(id, _)| kept.get(id)));
    opening.for_each(|added| signed(&mut unified, '+', added));
    for ((_, span), new) in old.into_iter().zip(stays) {
        let (old, new) = (&before.0[span], new.unwrap_or_default());
        let shared = old.split_inclusive('\n').zip(new.split_inclusive('\n')).take_while(|(old, new)| old == new);
        let shared: usize = shared.map(|(line, _)| line.len()).sum();
        for (sign, lines) in [(' ', &old[..shared]), ('-', &old[shared..]), ('+', &new[shared..])] {
            signed(&mut unified, sign, lines);
        }
    }
    closing.for_each(|added| signed(&mut unified, '+', added));
    Sides { before: before.finish(), after: after.finish(), unified }
}

fn wrapped(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut().filter(|line| line.chars().count() + word.chars().count() < REMARK_CHARACTERS) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.to_owned()),
        }
    }
    lines
}

fn signed(diff: &mut String, sign: char, lines: &str) {
    for line in lines.split_inclusive('\n') {
        diff.extend([sign, ' ']);
        diff.push_str(line);
    }
}
