//! Writing documents. Pure, and the only place where a transcript's text becomes a line of one.

pub mod markdown;
pub mod preview;
pub mod session;

use keepsake_core::text::{counted, is_unprintable, one_line, start};

/// Starts every line of a transcript's text, so that none can pass for one of ours.
pub const TEXT: char = '│';
/// Comes before the id that ends an item's first line.
pub const SEPARATOR: &str = " · ";
pub const EARLIER: &str = "> ↑ Earlier window";
/// The width of the signs in a unified diff.
pub const DIFF_MARGIN: usize = 2;

const LINE_CHARACTERS: usize = 400;

/// How much of a text is shown.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub lines: usize,
    pub bytes: usize,
}

impl Extent {
    /// Editors stop syncing and decorating documents that are much larger.
    pub const WHOLE: Self = Self { lines: 100_000, bytes: 5_000_000 };

    /// The start of `text`, and a remark on what is left out.
    pub fn cut(self, text: &str) -> (&str, Option<String>) {
        let text = text.trim_end();
        let shown = start(text, self.bytes);
        let shown = shown.match_indices('\n').nth(self.lines.saturating_sub(1)).map_or(shown, |(end, _)| &shown[..end]);
        let rest = &text[shown.len()..];
        let remark = match rest.matches('\n').count() {
            _ if rest.is_empty() => None,
            0 => Some(counted(rest.chars().count(), "more character")),
            lines => Some(counted(lines, "more line")),
        };
        (shown, remark.map(|remark| format!("… {remark}")))
    }
}

/// A document that is being written. Whatever its methods are given stays text.
#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn titled(title: &str) -> Self {
        let mut page = Self::default();
        page.line("# ", title);
        page
    }

    /// One of our lines: `start` as it is, then `rest` on the same line whatever it holds.
    pub fn line(&mut self, start: &str, rest: &str) {
        self.0.extend([start, &one_line(rest, LINE_CHARACTERS), "\n"]);
    }

    pub fn remark(&mut self, remark: &str) {
        self.line("> ", remark);
    }

    pub fn heading(&mut self, heading: &str) {
        self.gap();
        self.line("## ", heading);
    }

    pub fn gap(&mut self) {
        self.0.push('\n');
    }

    pub fn text(&mut self, text: &str, extent: Extent) {
        let (shown, remark) = extent.cut(text);
        for line in shown.lines().chain(remark.as_deref()) {
            self.0.push(TEXT);
            self.0.extend((!line.is_empty()).then_some(' '));
            self.0.extend(printable(line));
            self.0.push('\n');
        }
    }

    pub fn finish(self) -> String {
        self.0
    }
}

/// Makes visible each character that could end a line or steer a terminal.
fn printable(line: &str) -> impl Iterator<Item = char> {
    line.chars().map(|character| match character {
        '\t' => character,
        '\0'..' ' => char::from_u32(0x2400 + character as u32).unwrap_or(char::REPLACEMENT_CHARACTER),
        _ if is_unprintable(character) => char::REPLACEMENT_CHARACTER,
        _ => character,
    })
}
