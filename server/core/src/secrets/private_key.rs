//! PEM private keys, however their lines are numbered, quoted or escaped, and with either end cut off.

use std::ops::Range;

use super::Reading;
use super::value::{is_base64, looks_random, run_end};

pub(super) const KEYWORDS: &[&str] = &["PRIVATE KEY"];
const RULE: &str = "private key";
/// The most that stands between two lines of a key: encryption headers, or a search tool's `path:line:`.
const GAP: usize = 240;
/// Longer than a 16,384-bit key with line numbers.
const LONGEST: usize = 20_000;

/// `floor` is how far earlier readings went.
pub(super) fn read(text: &str, keyword: Range<usize>, floor: usize) -> Reading {
    let before = crate::text::end(&text[..keyword.start], 30);
    let marker = |word: &str| before.rfind(word).map(|at| keyword.start - before.len() + at);
    let Some(marker_end) = ["-----", " BLOCK-----"]
        .iter()
        .find_map(|dashes| text[keyword.end..].starts_with(dashes).then_some(keyword.end + dashes.len()))
    else {
        return Reading::nothing(keyword.end);
    };
    let span = match (marker("-----BEGIN "), marker("-----END ")) {
        (Some(start), closing) if closing < Some(start) => body_end(text, marker_end).map(|end| start..end),
        (_, Some(closing)) => {
            let from = text.ceil_char_boundary(closing.saturating_sub(LONGEST).max(floor).min(closing));
            tail_start(text, from..closing).map(|start| start..marker_end)
        }
        _ => None,
    };
    span.map_or(Reading::nothing(marker_end), |span| Reading::secret(RULE, span))
}

/// The runs of base64 characters in a part of the text, without the letters of escapes.
fn runs(text: &str, part: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let bytes = text.as_bytes();
    let mut at = part.start;
    std::iter::from_fn(move || {
        while at < part.end && !is_base64(bytes[at]) {
            at += if matches!(bytes[at..], [b'\\', b'n' | b'r' | b't', ..]) { 2 } else { 1 };
        }
        let start = at;
        (start < part.end).then(|| {
            at = run_end(text, start, is_base64);
            start..at
        })
    })
}

/// Where the key whose first marker ends at `from` ends, if it has a body.
fn body_end(text: &str, from: usize) -> Option<usize> {
    let mut end = from;
    let mut words_between = false;
    let mut at = from;
    while let Some(run) = runs(text, at..text.len().min(end + GAP)).next() {
        let (word, rest) = (&text[run.clone()], &text[run.end..]);
        at = run.end;
        if text[..run.start].ends_with("-----") && matches!(word, "BEGIN" | "END") {
            let dashes = crate::text::start(rest, 40).find("-----").filter(|_| word == "END" && end > from);
            end = dashes.map_or(end, |dashes| run.end + dashes + 5);
            break;
        }
        let has_capital = word.bytes().any(|byte| byte.is_ascii_uppercase());
        let is_last = end > from && (word.ends_with('=') || rest.trim_start().is_empty() || is_cut(rest));
        let ends_line = rest.is_empty() || rest.starts_with(['\n', '\r', ' ', '\\', '\'', '-']) || is_cut(rest);
        let is_short_line = !words_between && has_capital && ends_line && (word.len() >= 16 || is_last);
        if is_full_line(word) || is_short_line {
            (end, words_between) = (run.end, false);
        } else {
            words_between |= word.bytes().any(|byte| byte.is_ascii_alphabetic());
        }
    }
    (end > from).then_some(end)
}

fn is_cut(rest: &str) -> bool {
    rest.starts_with(['…', '"']) || rest.starts_with("...")
}

fn is_full_line(word: &str) -> bool {
    word.len() >= 60 && word.bytes().any(|byte| byte.is_ascii_uppercase()) && (word.len() <= 77 || looks_random(word))
}

/// Where the lines start that lead up to a closing marker at the end of `part`.
fn tail_start(text: &str, part: Range<usize>) -> Option<usize> {
    let lines = runs(text, part.clone()).filter(|run| is_full_line(&text[run.clone()]));
    let tail = lines.reduce(|tail, line| if line.start - tail.end <= GAP { tail.start..line.end } else { line })?;
    (tail.end + GAP >= part.end).then_some(tail.start)
}
