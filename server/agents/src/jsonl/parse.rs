//! From a line's bytes to its records.

use std::borrow::Cow;
use std::sync::LazyLock;

use keepsake_core::Problem;
use memchr::memmem::Finder;
use serde::Deserialize;

/// JSON text that serde accepts: no byte order mark, and U+FFFD for invalid UTF-8 and lone surrogate escapes.
pub fn clean(bytes: &[u8]) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(br"\u"));
    let (mut text, _) = encoding_rs::UTF_8.decode_with_bom_removal(bytes);
    let unit_at = |text: &str, at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix(r"\u")?, 16).ok();
    let mut from = 0;
    while let Some(at) = ESCAPE.find(&text.as_bytes()[from..]).map(|found| from + found) {
        from = at + 2;
        match unit_at(&text, at).filter(|_| !is_escaped(text.as_bytes(), at)) {
            Some(0xd800..0xdc00) if matches!(unit_at(&text, at + 6), Some(0xdc00..0xe000)) => from = at + 12,
            Some(0xd800..0xe000) => text.to_mut().replace_range(at + 2..at + 6, "fffd"),
            _ => {}
        }
    }
    text
}

fn is_escaped(json: &[u8], at: usize) -> bool {
    json[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1
}

/// The object that ends a line, found from its end, since a tear before it leaves no telling what is in a string.
fn last_object(line: &str) -> Option<&str> {
    let (bytes, mut depth, mut is_in_string) = (line.strip_suffix('}')?.as_bytes(), 1_usize, false);
    let start = (0..bytes.len()).rfind(|&at| {
        match bytes[at] {
            b'"' if !is_escaped(bytes, at) => is_in_string = !is_in_string,
            b'}' if !is_in_string => depth += 1,
            b'{' if !is_in_string => depth -= 1,
            _ => {}
        }
        depth == 0
    })?;
    Some(&line[start..])
}

/// Gives each record on a [`clean`] line to `take`, with its text. There can be several: crashes and other tools
/// glue them together. What cannot be read becomes the problem.
pub fn parse_line<'a, T: Deserialize<'a>>(
    line: &'a str,
    offset: u64,
    mut take: impl FnMut(T, &'a str),
) -> Option<Problem> {
    let mut rest = line.trim_matches(|character: char| character.is_ascii_whitespace() || character == '\0');
    let mut problem = None;
    while !rest.is_empty() {
        let mut stream = serde_json::Deserializer::from_str(rest).into_iter::<T>();
        match stream.next()? {
            Ok(record) => {
                let (text, after) = rest.split_at(stream.byte_offset());
                take(record, text);
                rest = after.trim_start();
            }
            Err(error) => {
                // serde's own message can quote the record, and with it a secret.
                let cause = match error.classify() {
                    serde_json::error::Category::Eof => "is cut short",
                    serde_json::error::Category::Data => "has an unexpected shape",
                    _ => "is not valid JSON",
                };
                problem = Some(Problem::damage(
                    Some(offset),
                    format!("The record at byte {offset} {cause}, and was skipped"),
                ));
                if let Some(text) = last_object(rest)
                    && let Ok(record) = serde_json::from_str(text)
                {
                    take(record, text);
                }
                break;
            }
        }
    }
    problem
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse(line: &[u8]) -> (Vec<Value>, bool) {
        let (mut records, line) = (Vec::new(), clean(line));
        let problem = parse_line(&line, 0, |record, _| records.push(record));
        (records, problem.is_some())
    }

    #[test]
    fn broken_unicode_becomes_the_replacement_character() {
        assert_eq!(
            parse(br#"["\ud83d.", "\ud83d\ude00", "\\ud83d", "\ude00"]"#).0,
            [json!(["�.", "😀", "\\ud83d", "�"])]
        );
        assert_eq!(parse(b"\xef\xbb\xbf\"a\xffb\"\r").0, [json!("a�b")]);
    }

    #[test]
    fn glued_records_are_both_read() {
        assert_eq!(parse(br#"{"a":1}{"a":2}"#), (vec![json!({"a": 1}), json!({"a": 2})], false));
    }

    #[test]
    fn a_whole_record_after_a_torn_one_is_recovered() {
        assert_eq!(parse(br#"{"a":{"b":"to{"a":2}"#), (vec![json!({"a": 2})], true));
        let whole = json!({"a": {"b": "}\"{\\"}});
        assert_eq!(parse(format!("{}{whole}", r#"{"a":"#.repeat(100)).as_bytes()), (vec![whole], true));
    }
}
