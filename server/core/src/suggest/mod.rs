//! Suggests which prompts state a goal, a constraint or a decision.

mod cues;
mod prose;
#[cfg(test)]
mod tests;

use serde::Serialize;

use crate::{Item, ItemId, Kind, text};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Suggestion {
    pub item: ItemId,
    /// `goal`, `constraint` or `decision`.
    pub tag: &'static str,
    /// The strength of the cue, from 0 to 1. It ranks suggestions, and is not a measured probability.
    pub confidence: f64,
    /// Quotes the cue alone, never the user's other words, which may hold a secret.
    pub reason: String,
}

/// At most one suggestion for each prompt, in order.
pub fn tags(items: &[Item]) -> Vec<Suggestion> {
    let mut suggestions = Vec::new();
    // After a summary, the window no longer starts where the session did.
    let mut is_opening = true;
    for item in items {
        is_opening &= item.kind != Kind::Summary;
        if item.kind != Kind::Prompt {
            continue;
        }
        let clauses = prose::clauses(text::start(&item.text, prose::READ_BYTES));
        let found = clauses.iter().flat_map(|clause| cues::in_clause(clause, is_opening));
        let best = found.reduce(|best, next| if next.confidence > best.confidence { next } else { best });
        suggestions.extend(best.map(|cue| Suggestion {
            item: item.id,
            tag: cue.tag,
            confidence: cue.confidence,
            reason: format!("{}: \"{}\"", cue.meaning, cue.phrase),
        }));
        // A greeting does not open the work.
        is_opening &= item.text.split_whitespace().nth(2).is_none();
    }
    suggestions
}
