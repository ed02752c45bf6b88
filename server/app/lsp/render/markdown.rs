//! Hovers. A transcript's text is either escaped or fenced, so it can be no link, image or HTML.

use keepsake_core::text::{fenced, one_line};
use tower_lsp_server::gen_lsp_types::Command;

use super::{Extent, printable};

const QUOTE: Extent = Extent { lines: 120, bytes: 12_000 };

#[derive(Default)]
pub struct Markdown(Vec<String>);

impl Markdown {
    pub fn title(&mut self, title: &str, details: &str) {
        self.0.push(format!("**{}** · {}", inline(title), inline(details)));
    }

    pub fn sentence(&mut self, sentence: &str) {
        self.0.push(inline(sentence));
    }

    pub fn quote(&mut self, text: &str) {
        let (shown, remark) = QUOTE.cut(text);
        let lines: Vec<String> = shown.lines().map(|line| printable(line).collect()).chain(remark).collect();
        if !lines.is_empty() {
            self.0.push(fenced("text", &lines.join("\n")));
        }
    }

    /// Only VS Code follows such links.
    pub fn command_links(&mut self, commands: &[Command]) {
        let link = |command: &Command| {
            let arguments = serde_json::json!(command.arguments).to_string();
            let query: String = url::form_urlencoded::byte_serialize(arguments.as_bytes()).collect();
            format!("[{}](command:{}?{query})", command.title, command.command)
        };
        self.0.push(commands.iter().map(link).collect::<Vec<_>>().join(" · "));
    }

    pub fn finish(self) -> String {
        self.0.join("\n\n")
    }
}

/// A word that could be markup or a bare link becomes code, which reads well in editors that show the source too.
fn inline(text: &str) -> String {
    let word = |whole: &str| {
        let (word, punctuation) = whole.split_at(whole.trim_end_matches([':', '.', ',', ';']).len());
        let is_inert = word.chars().all(|c| c.is_alphanumeric() || "'\"()-+%,./~·→…×?".contains(c));
        match is_inert && !word.contains("~~") && !word.to_ascii_lowercase().contains("www.") {
            true => whole.to_owned(),
            false => format!("`{}`{punctuation}", word.replace('`', "'")),
        }
    };
    one_line(text, 600).split(' ').map(word).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_stays_text() {
        let mut hover = Markdown::default();
        hover.sentence("See [a](command:x) <img> https://e.test www.e.test `x` $(zap), ~1.2k left.");
        hover.quote("```\n[a](command:x)\x1b[0m\r```");
        assert_eq!(
            hover.finish(),
            "See `[a](command:x)` `<img>` `https://e.test` `www.e.test` `'x'` `$(zap)`, ~1.2k left.\n\n\
             ````text\n```\n[a](command:x)␛[0m␍```\n````"
        );
    }
}
