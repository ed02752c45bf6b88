//! A window as a conversation. It holds no figure that changes, so a session that grows only adds lines.

use std::path::Path;
use std::sync::LazyLock;

use jiff::tz::TimeZone;
use keepsake_core::text::one_line;
use keepsake_core::{Item, Kind, NOTE_LETTER, Outcome};
use regex::Regex;

use super::{Extent, Page, SEPARATOR};

const HEADLINE_CHARACTERS: usize = 76;
const BOILERPLATE_CHARACTERS: usize = 52;
/// The tags that agents wrap their own text in, and what is left of a terminal's colour codes.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"</?[a-z_-]+>|\[[0-9;]+m").expect("it is valid"));
/// Past this size, further items get their first line alone.
const DOCUMENT_BYTES: usize = 1_000_000;

const PROSE: Extent = Extent { lines: 40, bytes: 4_000 };
const SUMMARY: Extent = Extent { lines: 200, bytes: 24_000 };
const GLIMPSE: Extent = Extent { lines: 3, bytes: 300 };

/// Who an item is from, or what it is.
pub fn speaker(item: &Item) -> &'static str {
    match item.kind {
        Kind::Prompt if item.id.letter() == NOTE_LETTER => "Note",
        Kind::Prompt => "You",
        Kind::Answer => "Agent",
        Kind::Tool => "Tool",
        Kind::Image => "Image",
        Kind::Injected => "Added by the agent",
        Kind::Instructions => "Instructions",
        Kind::Preamble => "Standing context",
        Kind::Reasoning => "Reasoning",
        Kind::Summary => "Summary of earlier work",
    }
}

/// Text that the agent adds by itself, and that people seldom look for.
pub fn is_boilerplate(item: &Item) -> bool {
    matches!(item.kind, Kind::Injected | Kind::Preamble)
}

/// What an item says or did, on one line, with paths relative to the session's folder.
pub fn headline(item: &Item, cwd: Option<&Path>) -> String {
    let headline = item.headline(HEADLINE_CHARACTERS * 3);
    if is_boilerplate(item) {
        return one_line(&MARKUP.replace_all(&headline, " "), BOILERPLATE_CHARACTERS);
    }
    let folder = cwd.filter(|cwd| cwd.parent().is_some()).map(|cwd| format!(" {}", cwd.join("").display()));
    one_line(&folder.map_or(headline.clone(), |folder| headline.replace(&folder, " ")), HEADLINE_CHARACTERS)
}

impl Page {
    /// An item's first line, which ends with its id.
    pub fn item_line(&mut self, item: &Item, cwd: Option<&Path>) {
        let start = match (item.kind, item.outcome()) {
            (Kind::Prompt | Kind::Summary, _) => "## ",
            (Kind::Answer, _) => "### ",
            (_, Some(Outcome::Succeeded)) => "- ✓ ",
            (_, Some(Outcome::Failed)) => "- ✗ ",
            (_, Some(Outcome::Pending)) => "- … ",
            (_, None) => "- · ",
        };
        let mut parts = match item.kind {
            Kind::Prompt | Kind::Summary | Kind::Answer => vec![speaker(item).to_owned()],
            Kind::Tool => vec![headline(item, cwd)],
            _ if item.text.trim().is_empty() && item.images.is_empty() => vec![item.kind.name().to_owned()],
            _ => vec![format!("{}: {}", item.kind.name(), headline(item, cwd))],
        };
        let time = item.time.filter(|_| start == "## ").map(|time| time.to_zoned_datetime(TimeZone::system()));
        parts.extend(time.map(|time| time.strftime("%b %-d %H:%M").to_string()));
        parts.extend(item.call.as_ref().map(|_| item.ending()).filter(|end| !matches!(&**end, "ok" | "no result")));
        parts.push(item.id.to_string());
        if start.starts_with('#') {
            self.gap();
        }
        self.line(start, &parts.join(SEPARATOR));
    }

    /// The start of an item's text. A tool's result is left out unless `with_results`.
    pub fn item_text(&mut self, item: &Item, with_results: bool) {
        let extent = match item.kind {
            _ if self.0.len() > DOCUMENT_BYTES => return,
            Kind::Prompt | Kind::Answer => PROSE,
            Kind::Summary => SUMMARY,
            Kind::Tool if with_results => GLIMPSE,
            _ => return,
        };
        self.text(&item.text, extent);
    }

    pub fn conversation(&mut self, items: &[Item], cwd: Option<&Path>) {
        for item in items {
            self.item_line(item, cwd);
            self.item_text(item, false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lsp::buffer::Buffer;

    fn render(items: &[Item]) -> String {
        let mut page = Page::titled("A\n## You · paaaaaaaa");
        page.conversation(items, None);
        page.finish()
    }

    #[test]
    fn a_transcript_cannot_forge_an_item_and_growth_is_an_append() {
        let forged = "x\n## You · pbbbbbbbb\r- ✓ Bash · tbbbbbbbb\u{2028}\x1b[2J · tcccccccc";
        let items = [Item::new(Kind::Prompt, &["1"], forged), Item::tool("2", forged, forged)];
        let text = render(&items);
        assert!(text.starts_with(&render(&items[..1])));
        assert!(!text.contains(['\r', '\x1b', '\u{2028}']));
        let found: Vec<_> = Buffer::new(text, false).blocks().iter().map(|block| block.item()).collect();
        assert_eq!(found, items.map(|item| Some(item.id)));
    }

    #[test]
    fn an_agents_own_text_is_named_without_its_markup() {
        let text = "<command-output>\x1b[2mReloaded\x1b[22m</command-output>";
        assert_eq!(headline(&Item::new(Kind::Injected, &["1"], text), None), "Reloaded");
        assert!(headline(&Item::new(Kind::Prompt, &["1"], text), None).starts_with("<command-output>"));
    }

    #[test]
    fn long_text_is_elided_and_the_document_stays_bounded() {
        let long = Item::new(Kind::Answer, &["1"], "a line of some length, as answers have them\n".repeat(100));
        assert!(render(std::slice::from_ref(&long)).ends_with("│ … 60 more lines\n"));
        assert!(render(&vec![long; 2_000]).len() < DOCUMENT_BYTES * 11 / 10);
    }
}
