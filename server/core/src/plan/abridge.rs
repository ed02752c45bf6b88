//! Shorter forms of an item. Each says, at the place where text went, how to get it back.

use crate::text::{self, short_count};
use crate::{Estimator, Item};

/// Results, and strings in a call's input, up to this long are cheaper than a reference to them.
const SMALL_BYTES: usize = 240;
/// A section ends at a blank line, or after this many.
const SECTION_LINES: usize = 40;
const NOTICE_START: &str = "[keepsake: ";

#[derive(Clone, Copy)]
pub(super) struct Abridger {
    pub estimator: Estimator,
    pub archived: bool,
}

impl Abridger {
    fn notice(self, item: &Item, what: &str) -> String {
        match self.archived {
            true => format!("{NOTICE_START}{what}; run `keepsake recall {}`]", item.id),
            false => format!("{NOTICE_START}{what}]"),
        }
    }

    fn removed(self, item: &Item, bytes: usize) -> String {
        let tokens = (bytes as f64 / self.estimator.bytes_per_token) as u64;
        self.notice(item, &format!("~{} tokens removed", short_count(tokens)))
    }

    fn with_text(item: &Item, text: String) -> Item {
        let mut shorter = Item { abridged: true, images: Vec::new(), ..item.clone() };
        shorter.set_text(text);
        shorter
    }

    /// Still a structured call and result, since a model imitates calls that were flattened into prose.
    pub fn stub(self, item: &Item) -> Item {
        let stub = match item.text.len() {
            _ if !item.images.is_empty() => {
                Self::with_text(item, self.notice(item, "a result with images was removed"))
            }
            0..=SMALL_BYTES => Item { abridged: true, ..item.clone() },
            bytes => Self::with_text(item, self.removed(item, bytes)),
        };
        self.short_input(&stub)
    }

    pub fn short_input(self, item: &Item) -> Item {
        let mut stub = Item { abridged: true, ..item.clone() };
        if item.call.as_ref().is_some_and(|call| call.input.len() > SMALL_BYTES) {
            stub.change_input(|text| {
                let start = text::start(text, SMALL_BYTES / 2);
                (text.len() > SMALL_BYTES).then(|| format!("{start}… {}", self.removed(item, text.len() - start.len())))
            });
        }
        stub
    }

    pub fn without_images(self, item: &Item) -> Option<Item> {
        let text = || format!("{}\n{}", item.text, self.notice(item, "an image was removed")).trim_start().to_owned();
        (!item.images.is_empty()).then(|| Self::with_text(item, text()))
    }

    /// The start and the end of the text, which is where output says what it is and how it ended.
    pub fn clip(self, item: &Item, tokens: u64) -> Option<Item> {
        let bytes = self.estimator.bytes(tokens);
        if item.text.len() <= bytes {
            return None;
        }
        let (start, end) = (whole_lines_start(&item.text, bytes * 2 / 3), whole_lines_end(&item.text, bytes / 3));
        let notice = self.removed(item, item.text.len() - start.len() - end.len());
        Some(Self::with_text(item, format!("{start}\n{notice}\n{end}").trim().to_owned()))
    }

    /// The start of an answer, cut between words.
    pub fn opening(self, item: &Item, tokens: u64) -> Option<Item> {
        let whole = item
            .text
            .rsplit_once(NOTICE_START)
            .filter(|_| item.abridged)
            .map_or(&*item.text, |(start, _)| start.trim_end_matches(['…', ' ']));
        let start = text::start(whole, self.estimator.bytes(tokens));
        let start = start.rsplit_once(char::is_whitespace).map_or(start, |(words, _)| words.trim_end());
        let notice =
            if self.archived { format!("{NOTICE_START}rest in {}]", item.id) } else { format!("{NOTICE_START}cut]") };
        (whole.len() > start.len() + notice.len() * 2).then(|| Self::with_text(item, format!("{start}… {notice}")))
    }

    /// Each line that holds one of `words`, with the lines after it. `None` if no line does.
    pub fn sections(self, item: &Item, words: &[String]) -> Option<Item> {
        let words: Vec<String> = words.iter().map(|word| word.to_lowercase()).collect();
        let (mut kept, mut left) = (String::new(), 0);
        for line in item.text.split_inclusive('\n') {
            let lower = line.to_lowercase();
            if words.iter().any(|word| lower.contains(word)) {
                left = SECTION_LINES;
            }
            if left > 0 {
                kept += line;
                left = if line.trim().is_empty() { 0 } else { left - 1 };
            }
        }
        let notice = self.removed(item, item.text.len() - kept.len());
        (!kept.is_empty()).then(|| Self::with_text(item, format!("{}\n{notice}", kept.trim_end())))
    }
}

fn whole_lines_start(text: &str, bytes: usize) -> &str {
    let start = text::start(text, bytes);
    start.rsplit_once('\n').map(|(lines, _)| lines).filter(|lines| lines.len() > bytes / 2).unwrap_or(start)
}

fn whole_lines_end(text: &str, bytes: usize) -> &str {
    let end = text::end(text, bytes);
    end.split_once('\n').map(|(_, lines)| lines).filter(|lines| lines.len() > bytes / 2).unwrap_or(end)
}
