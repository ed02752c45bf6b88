//! Which identifiers and file names the next steps are likely to need.

use rustc_hash::{FxHashMap, FxHashSet};

const LENGTHS: std::ops::RangeInclusive<usize> = 5..=72;

/// Words that a model could not guess again from prose: `snake_case`, `camelCase` and `file.ext`.
pub(super) fn names_in(text: &str) -> impl Iterator<Item = &str> {
    let bytes = text.as_bytes();
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let run = move |from: usize| from + bytes[from..].iter().take_while(|byte| is_word(byte)).count();
    let (mut at, is_input) = (0, text.starts_with("{\""));
    std::iter::from_fn(move || {
        loop {
            let mut start = at + bytes[at..].iter().position(is_word)?;
            at = run(start);
            // In JSON, an escape touches the next word, and a key is the tool's word and not the project's.
            start += match bytes[start.saturating_sub(1)..at] {
                [b'\\', b'n' | b't' | b'r', ..] => 1,
                [b'\\', b'u', b'0', _, _, _, ..] => 5,
                _ => 0,
            };
            let word = &bytes[start..at];
            let mut is_name = word.contains(&b'_')
                || word.array_windows().any(|[a, b]| a.is_ascii_lowercase() && b.is_ascii_uppercase());
            if bytes.get(at) == Some(&b'.') && word.len() >= *LENGTHS.start() {
                let suffix = &bytes[at + 1..run(at + 1)];
                if (1..=4).contains(&suffix.len()) && suffix.iter().all(u8::is_ascii_lowercase) {
                    (at, is_name) = (at + 1 + suffix.len(), true);
                }
            }
            if is_name
                && LENGTHS.contains(&(at - start))
                && !looks_random(word)
                && !(is_input && bytes[at..].starts_with(b"\":"))
            {
                return Some(&text[start..at]);
            }
        }
    })
}

/// Hashes, call ids and base64 keep switching between digits and letters. Numbers and rules of underscores are no names either.
fn looks_random(word: &[u8]) -> bool {
    !word.iter().any(u8::is_ascii_alphabetic)
        || word.array_windows().filter(|[a, b]| a.is_ascii_digit() != b.is_ascii_digit()).count() > 4
}

#[derive(Default)]
struct Evidence {
    score: f64,
    /// The file that said most for it, and how much.
    home: Option<(usize, f64)>,
    /// The last text that held it, and how often.
    last_text: (usize, u32),
    order: usize,
}

/// Ranks names by how recently and how actively they were used.
#[derive(Default)]
pub(super) struct Ranking<'a> {
    evidence: FxHashMap<&'a str, Evidence>,
    texts: usize,
}

impl<'a> Ranking<'a> {
    /// Counts the names in `text`. Repeats within one text add less and less.
    pub fn add(&mut self, text: &'a str, weight: f64, file: Option<usize>) {
        self.texts += 1;
        for name in names_in(text) {
            let order = self.evidence.len();
            let evidence = self.evidence.entry(name).or_insert_with(|| Evidence { order, ..Evidence::default() });
            let repeats = if evidence.last_text.0 == self.texts { evidence.last_text.1 + 1 } else { 1 };
            evidence.last_text = (self.texts, repeats);
            evidence.score += weight / f64::from(repeats);
            if let Some(file) = file
                && evidence.home.is_none_or(|(_, most)| weight > most)
            {
                evidence.home = Some((file, weight));
            }
        }
    }

    /// Each name with its file, best first for the room that it takes. Names in `visible` texts need no mention.
    pub fn ranked<'v>(self, visible: impl Iterator<Item = &'v str>) -> Vec<(&'a str, Option<usize>)> {
        let visible: FxHashSet<&str> = visible.flat_map(names_in).collect();
        let hidden = self.evidence.into_iter().filter(|(name, _)| !visible.contains(name));
        let mut ranked: Vec<_> =
            hidden.map(|(name, evidence)| (evidence.score / (name.len() + 4) as f64, name, evidence)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.2.order.cmp(&b.2.order)));
        ranked.into_iter().map(|(_, name, evidence)| (name, evidence.home.map(|(file, _)| file))).collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_told_from_prose_and_from_random_strings() {
        let text = r"Call total_price() and applyTax in basket.py. Ordinary words\nparse_order toolu_01A2b3C4d5 é";
        assert_eq!(super::names_in(text).collect::<Vec<_>>(), ["total_price", "applyTax", "basket.py", "parse_order"]);
    }
}
