//! What counts as a word, for the index and for what the user types.

use keepsake_core::text::{end, one_line, start};
use rustc_hash::FxHashSet;

/// A longer word is a hash or an encoding, and its start is enough to find it.
const TERM_BYTES: usize = 40;
const SNIPPET_CHARACTERS: usize = 160;
const LEAD_BYTES: usize = 50;

/// Scripts that put no space between words. Each of their characters is a word.
fn stands_alone(letter: char) -> bool {
    matches!(letter, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..)
}

/// Cuts `text` between each two characters for which `is_cut` holds.
fn pieces(mut text: &str, is_cut: impl Fn(char, char) -> bool) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut pairs = text.chars().zip(text.char_indices().skip(1));
        let cut = pairs.find(|(before, (_, after))| is_cut(*before, *after)).map_or(text.len(), |(_, (at, _))| at);
        let piece;
        (piece, text) = text.split_at(cut);
        (!piece.is_empty()).then_some(piece)
    })
}

/// Words and whole identifiers.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let runs = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    runs.flat_map(|run| pieces(run, |before, after| stands_alone(before) || stands_alone(after)))
}

/// `parse`, `Config` and `2` in `parseConfig_2`.
pub fn parts(word: &str) -> impl Iterator<Item = &str> {
    word.split('_').flat_map(|run| pieces(run, |before, after| !before.is_uppercase() && after.is_uppercase()))
}

pub fn term(word: &str) -> String {
    start(word, TERM_BYTES).to_lowercase()
}

/// A term that no text can hold, for something known about an item.
pub fn label(name: impl std::fmt::Display) -> String {
    format!("§{name}")
}

/// The terms of a text, each followed by a space.
pub fn of(text: &str) -> String {
    let whole: FxHashSet<&str> = words(text).collect();
    let all: FxHashSet<&str> = whole.iter().flat_map(|word| parts(word)).chain(whole.iter().copied()).collect();
    all.into_iter().map(|word| term(word) + " ").collect()
}

/// One printable line from around the first of `needles` that the text holds. They are in lower case.
pub fn snippet<'a>(text: &str, mut needles: impl Iterator<Item = &'a String>) -> String {
    let lower = text.to_lowercase();
    let found = needles.find_map(|needle| lower.find(needle)).unwrap_or(0);
    // Lowering a character can change its length.
    let mut lowered = 0;
    let place = text.char_indices().find(|(_, letter)| {
        lowered += letter.to_lowercase().map(char::len_utf8).sum::<usize>();
        lowered > found
    });
    let (before, rest) = text.split_at(place.map_or(0, |(at, _)| at));
    let lead = end(before, LEAD_BYTES);
    let (dots, lead) = match lead.len() < before.len() {
        true => ("…", lead.split_once(char::is_whitespace).map_or(lead, |(_, words)| words)),
        false => ("", lead),
    };
    one_line(&format!("{dots}{lead}{}", start(rest, SNIPPET_CHARACTERS * 8)), SNIPPET_CHARACTERS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_identifier_counts_whole_and_in_parts() {
        let all = of("src/parseConfig_v2(\"设置\")");
        let mut all: Vec<_> = all.split_whitespace().collect();
        all.sort_unstable();
        assert_eq!(all, ["config", "parse", "parseconfig_v2", "src", "v2", "置", "设"]);
    }

    #[test]
    fn a_snippet_finds_its_place_after_letters_that_grow_in_lower_case() {
        let text = format!("{} the Needle\x1b here", "İ".repeat(300));
        assert_eq!(snippet(&text, ["needle".to_owned()].iter()), "…the Needle here");
    }
}
