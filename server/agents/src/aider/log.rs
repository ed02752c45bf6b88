//! The history file's syntax, in both directions.
//!
//! Aider logs typed lines after `#### `, its notices after `> `, and replies raw. It ends the first two with two
//! spaces, which is all that tells them from a reply's own Markdown. Its restore drops notices, so we label each item
//! that we write with one, and read those items back exactly.

use std::iter::Peekable;

use keepsake_core::Kind;

pub const HEADER: &str = "# aider chat started at ";
pub const USER: &str = "#### ";
pub const NOTICE: &str = "> ";
/// An edit in a history of ours. Aider's own notice would also say that the file is in the chat.
pub const EDITED: &str = "Edited ";

const LINE_BREAK: &str = "  ";
const LABEL: &str = "> keepsake: ";

/// The notices that can come straight after a reply.
const AFTER_REPLY: [&str; 4] = ["Tokens: ", "^C ", "litellm.", "Applied edit to "];

/// Where Python's `splitlines` ends a line, and so where Aider looks for a prefix.
const LINE_ENDS: [char; 10] = ['\n', '\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Its text is the time.
    Launch,
    Typed,
    Reply,
    Notice,
    Written(Kind),
}

#[derive(Debug)]
pub struct Entry {
    pub role: Role,
    pub text: String,
    pub offset: usize,
}

/// The time in a launch's header.
pub fn started(line: &str) -> Option<&str> {
    Some(line.strip_prefix(HEADER)?.trim_end()).filter(|time| time.parse::<jiff::civil::DateTime>().is_ok())
}

#[derive(Clone, Copy)]
struct Line<'a> {
    offset: usize,
    raw: &'a str,
    text: &'a str,
}

pub fn entries(log: &str) -> Vec<Entry> {
    let lines = log.split_inclusive('\n').scan(0, |next, raw| {
        let offset = std::mem::replace(next, *next + raw.len());
        let text = if offset == 0 { raw.trim_start_matches('\u{feff}') } else { raw };
        Some(Line { offset, raw, text: text.trim_end_matches(['\n', '\r']) })
    });
    let (mut lines, mut entries) = (lines.peekable(), Vec::new());
    // A chat that was typed by hand, or lost its trailing spaces, has only the prefixes to go by.
    let mut has_breaks = None;
    let mut after_blank = false;
    while let Some(line) = lines.next() {
        let is_apart = std::mem::replace(&mut after_blank, line.text.trim().is_empty());
        let mut add = |role, text| entries.push(Entry { role, text, offset: line.offset });
        if after_blank {
            continue;
        }
        if let Some(time) = started(line.text) {
            has_breaks = None;
            add(Role::Launch, time.to_owned());
            continue;
        }
        let has_breaks = *has_breaks.get_or_insert(line.text.ends_with(LINE_BREAK));
        if let Some((kind, text)) = written(line, &mut lines) {
            add(Role::Written(kind), text);
        } else if has_breaks && is_apart && !line.text.ends_with(LINE_BREAK) {
            add(Role::Reply, reply(line, &mut lines, has_breaks));
        } else if is_typed(line.text) {
            let rest = std::iter::from_fn(|| lines.next_if(|line| is_typed(line.text)));
            let typed = std::iter::once(line).chain(rest).map(|line| line.text.get(USER.len()..).unwrap_or(""));
            let typed: Vec<_> = typed.map(|text| text.strip_suffix(LINE_BREAK).unwrap_or(text)).collect();
            add(Role::Typed, typed.join("\n"));
        } else if let Some(text) = line.text.strip_prefix(NOTICE) {
            let mut text = text.to_owned();
            // Only the last line of a notice with several has the spaces.
            while has_breaks
                && !text.ends_with(LINE_BREAK)
                && let Some(line) = lines.next_if(|line| !ends_torn_notice(line.text))
            {
                text.extend(["\n", line.text]);
            }
            add(Role::Notice, text.trim_end().to_owned());
        } else {
            add(Role::Reply, reply(line, &mut lines, has_breaks));
        }
    }
    entries
}

fn is_typed(line: &str) -> bool {
    line.starts_with(USER) || line == USER.trim_end()
}

fn ends_torn_notice(line: &str) -> bool {
    started(line).is_some() || line.starts_with(LABEL) || is_typed(line) && line.ends_with(LINE_BREAK)
}

fn reply<'a>(first: Line<'a>, lines: &mut Peekable<impl Iterator<Item = Line<'a>>>, has_breaks: bool) -> String {
    let mut taken = vec![first.text];
    while let Some(line) = lines.next_if(|line| !ends_reply(line.text, &taken, has_breaks)) {
        taken.push(line.text);
    }
    taken.join("\n").trim().to_owned()
}

fn ends_reply(line: &str, before: &[&str], has_breaks: bool) -> bool {
    let is_notice = |line: &str| line.starts_with(NOTICE) && line.ends_with(LINE_BREAK);
    match before {
        _ if started(line).is_some() => true,
        _ if !has_breaks => is_typed(line) || line.starts_with(NOTICE),
        // A reply is logged with a blank line after it, and a prompt with one before it.
        [.., earlier, ""] if is_typed(line) => line.ends_with(LINE_BREAK) && (earlier.is_empty() || is_notice(earlier)),
        [.., ""] => line.strip_prefix(NOTICE).is_some_and(|notice| {
            let is_whole = is_notice(line) || notice.ends_with(" received.");
            is_whole && AFTER_REPLY.iter().any(|start| notice.starts_with(start))
        }),
        _ => false,
    }
}

/// Lines with their ends, as Aider divides them.
fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let line = text.split_inclusive(LINE_ENDS).next()?;
        let is_crlf = line.ends_with('\r') && text[line.len()..].starts_with('\n');
        let (piece, rest) = text.split_at(line.len() + usize::from(is_crlf));
        text = rest;
        Some(piece)
    })
}

pub fn push_notice(log: &mut String, notice: &str) {
    if !notice.contains(LINE_ENDS) {
        log.extend([NOTICE, notice, LINE_BREAK, "\n"]);
    }
}

/// Aider would take some of a reply's lines for structure. They get a space, and the label lists them.
pub fn push_item(log: &mut String, kind: Kind, text: &str) {
    let (mut label, mut body) = (format!("{LABEL}{}", kind.name()), String::new());
    for (number, piece) in pieces(&format!("{text}\n")).enumerate() {
        if kind != Kind::Answer {
            body.push_str(USER);
        } else if ["# ", NOTICE, USER].iter().any(|prefix| piece.starts_with(prefix)) {
            label.push_str(&format!(" {number}"));
            body.push(' ');
        }
        body.push_str(piece);
    }
    log.extend([&label, LINE_BREAK, "\n", &body]);
}

/// The reverse of [`push_item`]. Another notice always follows an item.
fn written<'a>(label: Line<'a>, lines: &mut Peekable<impl Iterator<Item = Line<'a>>>) -> Option<(Kind, String)> {
    let mut words = label.text.strip_prefix(LABEL)?.split_whitespace();
    let kind = serde_json::from_value(words.next()?.into()).ok()?;
    let indented: Vec<usize> = words.filter_map(|number| number.parse().ok()).collect();
    let body = std::iter::from_fn(|| lines.next_if(|line| !line.text.starts_with(NOTICE)));
    let mut body: String = body.map(|line| line.raw).collect();
    if label.raw.ends_with("\r\n") {
        body = body.replace("\r\n", "\n");
    }
    let plain = pieces(&body).enumerate().map(|(number, piece)| match kind {
        Kind::Answer if indented.binary_search(&number).is_err() => piece,
        Kind::Answer => piece.strip_prefix(' ').unwrap_or(piece),
        _ => piece.strip_prefix(USER).or(piece.strip_prefix(USER.trim_end())).unwrap_or(piece),
    });
    let mut text: String = plain.collect();
    text.truncate(text.strip_suffix('\n').unwrap_or(&text).len());
    Some((kind, text))
}
