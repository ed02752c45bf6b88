//! Cutting and showing text.

use serde_json::Value;

use crate::ItemId;

pub(crate) const DIGEST_OPEN: &str = "<keepsake-digest id=\"";
pub(crate) const DIGEST_CLOSE: &str = "</keepsake-digest>";

/// The id of the hand-over that wrote `text`, if all of it is one of our digests.
pub fn digest_id(text: &str) -> Option<ItemId> {
    let id = text.trim_start().strip_prefix(DIGEST_OPEN)?.get(..9)?.parse().ok()?;
    text.trim_end().ends_with(DIGEST_CLOSE).then_some(id)
}

/// At most the first `bytes` bytes, cut on a character boundary.
pub fn start(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// At most the last `bytes` bytes, cut on a character boundary.
pub fn end(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// Whether a character could steer a terminal or reorder the text around it.
pub fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One printable line of at most `characters` characters, with an ellipsis where it was cut.
pub fn one_line(text: &str, characters: usize) -> String {
    let words = text.split(|character: char| character.is_whitespace() || is_unprintable(character));
    let mut all =
        words.filter(|word| !word.is_empty()).flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let mut line: String = all.by_ref().take(characters).collect();
    if all.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// A token count as people say it: `950`, `12.3k`, `367k`, `1M`.
pub fn short_count(tokens: u64) -> String {
    let (value, unit) = match tokens {
        0..1_000 => return tokens.to_string(),
        1_000..999_500 => (tokens as f64 / 1e3, "k"),
        _ => (tokens as f64 / 1e6, "M"),
    };
    let digits = if value < 99.95 { format!("{value:.1}") } else { format!("{value:.0}") };
    format!("{}{unit}", digits.strip_suffix(".0").unwrap_or(&digits))
}

/// `1 file`, `2 files`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A Markdown code block that `text` cannot close.
pub fn fenced(language: &str, text: &str) -> String {
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// Replaces each string in `value` for which `change` gives a new one, and says whether there was any.
pub fn change_strings(value: &mut Value, change: &mut impl FnMut(&str) -> Option<String>) -> bool {
    match value {
        Value::String(text) => change(text).map(|changed| *text = changed).is_some(),
        Value::Array(values) => values.iter_mut().fold(false, |any, value| change_strings(value, change) | any),
        Value::Object(fields) => fields.values_mut().fold(false, |any, value| change_strings(value, change) | any),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_line_holds_no_escape_and_cuts_between_characters() {
        assert_eq!(one_line("  a\n\tb\x1b[31m\u{202e}c ", 20), "a b [31m c");
        assert_eq!(one_line("😀😀😀😀", 3), "😀😀…");
        assert_eq!(one_line("abc", 3), "abc");
    }

    #[test]
    fn counts_read_as_people_say_them() {
        let counts = [950, 1_000, 12_340, 99_990, 367_000, 999_900, 1_250_000].map(short_count);
        assert_eq!(counts, ["950", "1k", "12.3k", "100k", "367k", "1M", "1.2M"]);
    }

    #[test]
    fn a_fence_outlasts_the_backticks_inside() {
        assert_eq!(fenced("", "a\n````\nb\n"), "`````\na\n````\nb\n`````");
    }
}
