//! Values that only their name gives away: `.env` lines, settings, query strings and authorization headers.

use std::ops::Range;

use super::Reading;
use super::value::{LONG_VALUE, is_base64, is_placeholder, is_specific, is_url_safe, looks_random, run_end, run_start};

pub(super) const KEYWORDS: &[&str] =
    &["pass", "Pass", "PASS", "pwd", "Pwd", "PWD", "ecret", "ECRET", "oken", "OKEN", "key", "Key", "KEY"];
pub(super) const HEADER_KEYWORDS: &[&str] = &["earer ", "Basic "];

const PASSWORD: &str = "password";
const LONGEST_NAME: usize = 80;
/// Words that follow the telling word of a name, as in `API_KEY_PROD`.
const SUFFIXES: &str = "base prod production dev staging test live old new value";
/// Words that make a `key` a credential, where most keys only index something.
const KEY_KINDS: &str = "api secret access private auth encryption signing master license account app admin client service role subscription";
/// Words that make a key or a token something that is not confidential.
const HARMLESS: &str = "public publishable pub page next continuation sync cursor cancellation idempotency cache \
    progress eos bos pad unk max csrf xsrf";

fn is_one_of(word: &str, words: &str) -> bool {
    words.as_bytes().split(|byte| *byte == b' ').any(|known| known == word.as_bytes())
}

/// The lower-case words of a name in any naming style, without digits.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for character in name.chars() {
        if after_lower && character.is_ascii_uppercase() {
            spaced.push(' ');
        }
        after_lower = character.is_ascii_lowercase();
        spaced.push(if character.is_ascii_alphabetic() { character.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

fn is_shouted(name: &str) -> bool {
    !name.bytes().any(|byte| byte.is_ascii_lowercase())
}

/// What a name says that its value is.
fn rule_for(name: &str, value: &str) -> Option<&'static str> {
    let words = words(name);
    let mut backwards = words.iter().rev().map(String::as_str).skip_while(|word| is_one_of(word, SUFFIXES));
    let (last, before) = (backwards.next()?, backwards.next().unwrap_or(""));
    let ends = |endings: &[&str]| endings.iter().any(|ending| last.ends_with(ending));
    match last {
        _ if is_one_of(before, HARMLESS) => None,
        _ if ends(&["password", "passwd", "passphrase"]) => Some(PASSWORD),
        "pass" | "pwd" if !before.is_empty() && (is_shouted(name) || before == "db") => Some(PASSWORD),
        "key" if before == "access" && backwards.next() == Some("secret") => Some("AWS secret key"),
        "key" if is_one_of(before, KEY_KINDS) => Some("API key"),
        "key" if !before.is_empty() && is_shouted(name) && looks_random(value) => Some("API key"),
        _ if ends(&["apikey", "secretkey", "accesskey"]) => Some("API key"),
        _ if ends(&["secret"]) => Some("secret"),
        _ if ends(&["token"]) => Some("token"),
        _ => None,
    }
}

/// How a value is written, which says how likely it is to be code.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// `NAME=value`, or `name=value` on a line of its own.
    Environment,
    Quoted,
    Bare,
}

fn judge(name: &str, value: &str, style: Style) -> Option<&'static str> {
    let rule = rule_for(name, value).filter(|_| value.len() >= 4)?;
    let is_path = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start)) && !looks_random(value);
    if is_path || value.contains("://") || is_placeholder(value) || is_variable_name(value) {
        return None;
    }
    let is_one_word = !value.contains(' ');
    let is_credential = match style {
        Style::Environment if is_expression(value) => false,
        Style::Environment if rule == PASSWORD || rule == "secret" => true,
        Style::Environment => is_one_word && (is_specific(value) || value.len() >= 16),
        Style::Quoted => is_one_word && is_specific(value),
        Style::Bare => is_specific(value) && !is_code(value, rule),
    };
    is_credential.then_some(rule)
}

/// `OTHER_API_KEY`, where a setting names the variable that holds the value.
fn is_variable_name(value: &str) -> bool {
    value.contains('_') && is_shouted(value) && value.bytes().all(is_url_safe) && rule_for(value, "").is_some()
}

/// Whether a value that stands where code could is a name, a number or an expression.
fn is_code(value: &str, rule: &str) -> bool {
    let bare = value.trim_start_matches(['&', '*', '!', '@', '$', '#']).trim_end_matches('!');
    if bare.contains(['(', '[', '<', '{', '>', ',']) || bare.contains("::") || bare.starts_with("0x") && bare.len() < 20
    {
        return true;
    }
    let digits = bare.bytes().filter(u8::is_ascii_digit).count();
    let is_name = bare.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.?".contains(&byte));
    match (is_name, rule) {
        (true, PASSWORD) if !bare.contains(['.', '_']) => digits < 2,
        (true, _) => !looks_random(bare) || (digits < 2 && bare.len() < 24),
        (false, _) => rule != PASSWORD && bare.len() < 12,
    }
}

/// Whether what looks like a `.env` value calls something, or reads another setting.
fn is_expression(value: &str) -> bool {
    let (head, rest) = value.split_at(run_end(value, 0, |byte| byte.is_ascii_alphabetic() || b"_.".contains(&byte)));
    let is_call = head.len() >= 3 && rest.starts_with(['(', '[']);
    is_call || (rest.is_empty() && head.contains('.') && rule_for(head, "").is_some())
}

/// The rule for a field of a decoded JSON object.
pub(super) fn in_field(name: &str, value: &str) -> Option<&'static str> {
    let is_named = KEYWORDS.iter().any(|keyword| name.contains(keyword));
    judge(Some(name).filter(|_| is_named)?, value, Style::Quoted)
}

pub(super) fn read_assignment(text: &str, keyword: Range<usize>) -> Reading {
    let name_end = run_end(text, keyword.end, is_url_safe);
    // A bracket right after the name closes one of our own markers.
    if name_end - keyword.start > LONGEST_NAME || text[name_end..].starts_with(']') {
        return Reading::nothing(name_end);
    }
    let sign = run_end(text, run_end(text, name_end, |byte| b"\\\"']".contains(&byte)), |byte| byte == b' ');
    let sign_end = match text.as_bytes()[sign..] {
        [b'=', b'=', ..] | [b':', b':', ..] => return Reading::nothing(name_end),
        [b'=', b'>', ..] | [b':', b'=', ..] => sign + 2,
        [b'=' | b':', ..] => sign + 1,
        _ => return Reading::nothing(name_end),
    };
    let name_start = run_start(text, keyword.start, LONGEST_NAME, is_url_safe);
    let (before, name) = (&text[..name_start], &text[name_start..name_end]);
    let opening = run_end(text, sign_end, |byte| byte == b' ');
    let is_tight = &text[name_end..opening] == "=";
    // `NAME= other` leaves the variable empty, and `${NAME:-other}` only reads it.
    if (&text[name_end..sign_end] == "=" && !is_tight) || before.ends_with("${") {
        return Reading::nothing(name_end);
    }
    let quoted = quoted_value(text, opening);
    let span = quoted.clone().unwrap_or_else(|| bare_value(text, opening, before, name));
    let value = &text[span.clone()];
    let quote = &text[opening..span.start];
    let end = span.end + if text[span.end..].starts_with(quote) { quote.len() } else { 0 };
    let stands_alone = starts_line(before) && ends_line(&text[end..]) && !value.eq_ignore_ascii_case(name);
    let style = match quoted {
        _ if is_tight && (is_shouted(name) || stands_alone) => Style::Environment,
        Some(_) => Style::Quoted,
        None => Style::Bare,
    };
    match judge(name, value, style) {
        Some(rule) if is_specific(value) || value.len() >= LONG_VALUE => Reading::secret(rule, span),
        Some(rule) => Reading::secret(rule, name_start..end),
        // The value's end may be an assignment of its own, as in `--set key=password=…`.
        None => Reading::nothing(name_end.max(span.end.saturating_sub(LONGEST_NAME))),
    }
}

/// Whether only a margin stands before this place on its line: a line number, `path:line:` or `export`.
fn starts_line(before: &str) -> bool {
    before.is_empty()
        || ["\n", "\\n", "\t", "\\t", "→", ":", "| ", ": ", "+", "\u{feff}", "export ", "\""]
            .iter()
            .any(|end| before.ends_with(end))
}

fn ends_line(rest: &str) -> bool {
    rest.is_empty() || rest.starts_with(['\n', '\r', '\\', '"']) || rest.starts_with(" #")
}

/// What stands between a quote at `opening`, escaped or not, and the same quote or the end of the line.
fn quoted_value(text: &str, opening: usize) -> Option<Range<usize>> {
    let bytes = text.as_bytes();
    let quote_at = run_end(text, opening, |byte| byte == b'\\');
    let quote = *bytes.get(quote_at).filter(|byte| matches!(byte, b'"' | b'\''))?;
    let start = quote_at + 1;
    let is_end = |at: &usize| matches!(bytes[*at..], [b'\n' | b'\r', ..] | [b'\\', b'n', ..]) || bytes[*at] == quote;
    let end = (start..bytes.len()).find(is_end).unwrap_or(bytes.len());
    Some(start..start + text[start..end].trim_end_matches('\\').len())
}

/// An unquoted value. In a query, a form or a connection string, a separator ends it.
fn bare_value(text: &str, start: usize, before: &str, name: &str) -> Range<usize> {
    let (is_in_list, may_open_list) = (before.ends_with(['?', '&', ';']), !is_shouted(name));
    let opens_field = |at: usize| text[run_end(text, at, is_url_safe)..].starts_with('=');
    let is_end = |at: &usize| match text.as_bytes()[*at] {
        b'&' | b';' => is_in_list || (may_open_list && opens_field(at + 1)),
        byte => byte <= b' ' || b"\\\"'`".contains(&byte),
    };
    let end = (start..text.len()).find(is_end).unwrap_or(text.len());
    start..start + text[start..end].trim_end_matches([',', ';', '.', ':', ')', ']', '}']).len()
}

pub(super) fn read_header(text: &str, keyword: Range<usize>) -> Reading {
    let end = run_end(text, keyword.end, |byte| is_base64(byte) || b"-_.~".contains(&byte));
    let value = text[keyword.end..end].trim_end_matches('.');
    let span = keyword.end..keyword.end + value.len();
    let is_announced = crate::text::end(&text[..keyword.start], 24).to_ascii_lowercase().contains("authorization");
    let is_basic = text[keyword].starts_with('B');
    let is_credential = match (is_basic, is_announced) {
        (true, _) => is_announced && value.len() >= 12 && value.len().is_multiple_of(4) && value.bytes().all(is_base64),
        (false, true) => is_specific(value),
        (false, false) => looks_random(value),
    };
    if !is_credential || is_placeholder(value) || is_variable_name(value) || text[span.end..].starts_with("...") {
        return Reading::nothing(end);
    }
    Reading::secret(if is_basic { "basic credentials" } else { "bearer token" }, span)
}
