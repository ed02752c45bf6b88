//! The text that the client synced. Positions are resolved against it, since it can be older than the session.

use std::ops::Range as Span;
use std::sync::OnceLock;

use keepsake_core::{Item, ItemId, Kind};
use tower_lsp_server::gen_lsp_types::{Position, Range, TextDocumentContentChangeEvent as Change};

use super::render::{DIFF_MARGIN, EARLIER, SEPARATOR, TEXT};

pub struct Buffer {
    text: String,
    /// Where each line starts.
    starts: Vec<usize>,
    /// Bytes before the content of each line, as in a unified diff.
    margin: usize,
    blocks: OnceLock<Vec<Block>>,
}

/// One of our lines, with the text under it.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub first: u32,
    pub last: u32,
    pub subject: Subject,
    pub is_turn: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Item(ItemId),
    /// The way to the window before this one.
    Earlier,
}

impl Block {
    pub fn item(&self) -> Option<ItemId> {
        if let Subject::Item(id) = self.subject { Some(id) } else { None }
    }
}

impl Buffer {
    pub fn new(text: String, is_diff: bool) -> Self {
        let ends = text.match_indices(['\n', '\r']).filter(|(offset, _)| !text[*offset..].starts_with("\r\n"));
        let starts = std::iter::once(0).chain(ends.map(|(offset, _)| offset + 1)).collect();
        Self { text, starts, margin: if is_diff { DIFF_MARGIN } else { 0 }, blocks: OnceLock::new() }
    }

    #[must_use]
    pub fn changed(&self, change: Change) -> Self {
        let text = match change {
            Change::TextDocumentContentChangeWholeDocument(whole) => whole.text,
            Change::TextDocumentContentChangePartial(part) => {
                let start = self.offset(part.range.start);
                [&self.text[..start], &part.text, &self.text[self.offset(part.range.end).max(start)..]].concat()
            }
        };
        Self::new(text, self.margin > 0)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Empty past the end.
    fn span(&self, line: u32) -> Span<usize> {
        let start_of = |line: usize| self.starts.get(line).copied().unwrap_or(self.text.len());
        start_of(line as usize)..start_of(line as usize + 1)
    }

    pub fn line(&self, line: u32) -> &str {
        self.text[self.span(line)].trim_end_matches(['\r', '\n'])
    }

    pub fn line_at(&self, offset: usize) -> u32 {
        self.starts.partition_point(|start| *start <= offset) as u32 - 1
    }

    fn offset(&self, position: Position) -> usize {
        let (line, mut units) = (self.line(position.line), 0);
        let past = line.char_indices().find(|(_, character)| {
            units += character.len_utf16();
            units > position.character as usize
        });
        self.span(position.line).start + past.map_or(line.len(), |(offset, _)| offset)
    }

    /// The range of some bytes of a line.
    pub fn part(&self, line: u32, bytes: Span<usize>) -> Range {
        let at = |offset| Position::new(line, self.line(line)[..offset].encode_utf16().count() as u32);
        Range::new(at(bytes.start), at(bytes.end))
    }

    pub fn lines(&self, first: u32, last: u32) -> Range {
        Range::new(Position::new(first, 0), self.part(last, 0..self.line(last).len()).end)
    }

    pub fn blocks(&self) -> &[Block] {
        self.blocks.get_or_init(|| {
            let mut blocks: Vec<Block> = Vec::new();
            for number in 0..self.starts.len() as u32 {
                let line = self.line(number).get(self.margin..).unwrap_or_default();
                match (subject_of(line), blocks.last_mut()) {
                    (Some(subject), _) => {
                        blocks.push(Block { first: number, last: number, subject, is_turn: line.starts_with("## ") });
                    }
                    (None, Some(block)) if block.last + 1 == number && line.starts_with([TEXT, '>']) => {
                        block.last = number;
                    }
                    _ => {}
                }
            }
            blocks
        })
    }

    /// The blocks of an agent's own transcript: a line for each record of an item.
    pub fn records(&self, items: &[Item]) -> Vec<Block> {
        let offsets = items.iter().flat_map(|item| item.offsets.iter().map(move |offset| (*offset as usize, item)));
        let block = |(offset, item): (usize, &Item)| {
            let line = self.line_at(offset);
            Block { first: line, last: line, subject: Subject::Item(item.id), is_turn: item.kind == Kind::Prompt }
        };
        let mut blocks: Vec<Block> = offsets.filter(|(offset, _)| *offset < self.text.len()).map(block).collect();
        blocks.sort_by_key(|block| block.first);
        blocks
    }
}

/// The blocks that a range touches. A selection that ends at the start of a line leaves that line out.
pub fn blocks_in(blocks: &[Block], range: Range) -> &[Block] {
    let last = range.end.line - u32::from(range.end.character == 0 && range.end.line > range.start.line);
    let start = blocks.partition_point(|block| block.last < range.start.line);
    &blocks[start..blocks.partition_point(|block| block.first <= last).max(start)]
}

fn subject_of(line: &str) -> Option<Subject> {
    if line.starts_with(EARLIER) {
        return Some(Subject::Earlier);
    }
    let is_ours = ["## ", "### ", "- "].iter().any(|start| line.starts_with(start));
    is_ours.then(|| line.rsplit_once(SEPARATOR)?.1.parse().ok().map(Subject::Item))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_counts_in_utf16_and_may_reach_past_the_end() {
        let change = |range: [u32; 4], text: &str| {
            let range = Range::new(Position::new(range[0], range[1]), Position::new(range[2], range[3]));
            serde_json::from_value(serde_json::json!({ "range": range, "text": text })).unwrap()
        };
        let buffer = Buffer::new("😀é x\r\nb".into(), false).changed(change([0, 3, 0, 4], "_"));
        assert_eq!(buffer.text(), "😀é_x\r\nb");
        assert_eq!(buffer.lines(0, 0).end, Position::new(0, 5));
        assert_eq!(buffer.changed(change([0, 99, 7, 0], "!")).text(), "😀é_x!");
        assert_eq!(Buffer::new("a\rb\r\nc".into(), false).changed(change([2, 0, 2, 1], "!")).text(), "a\rb\r\n!");
    }
}
