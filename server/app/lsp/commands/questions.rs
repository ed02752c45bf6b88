//! Asking the user: through the plugin, or else on a page whose code actions answer.

use std::sync::mpsc::channel;

use keepsake_core::text::one_line;
use keepsake_engine::Error;
use serde_json::{Value, json};
use tower_lsp_server::gen_lsp_types::Uri;

use super::call::{Waiting, unique_name};
use super::{Call, Reply, Stop, command};
use crate::lsp::address::Address;
use crate::lsp::documents::Report;
use crate::lsp::editor::{Kind, PATIENCE, inert};
use crate::lsp::render::{Extent, Page};

const QUESTION: &str = "question";
/// A question's page has its title, an instruction and a blank line before the answers.
const FIRST_ANSWER_LINE: usize = 3;
const LABEL_CHARACTERS: usize = 200;

/// A label, a description that may be empty, and what choosing it gives.
pub type Choice<T> = (String, String, T);

impl Call {
    pub fn pick<T>(&self, title: &str, options: Vec<Choice<T>>) -> Reply<T> {
        self.choose(json!({ "kind": "pick" }), title, options)?.pop().ok_or(Stop::Cancelled)
    }

    pub fn pick_many<T>(&self, title: &str, options: Vec<Choice<T>>) -> Reply<Vec<T>> {
        self.choose(json!({ "kind": "pick", "many": true }), title, options)
    }

    /// Offers buttons without taking the focus. The request is answered first, since the user may never press one.
    pub fn confirm<T>(&self, title: &str, buttons: Vec<(&str, T)>) -> Reply<T> {
        self.answer(Value::Null);
        let options = buttons.into_iter().map(|(label, value)| (label.to_owned(), String::new(), value)).collect();
        self.choose(json!({ "kind": "confirm" }), title, options)?.pop().ok_or(Stop::Cancelled)
    }

    fn choose<T>(&self, mut question: Value, title: &str, options: Vec<Choice<T>>) -> Reply<Vec<T>> {
        if options.is_empty() {
            return Err(Error::new(format!("{title}: there is nothing to choose from")).into());
        }
        let line = |text: &str| one_line(text, LABEL_CHARACTERS);
        let answer = if self.server.editor.kind == Kind::Plain {
            self.on_a_page(title, "Go to a line and take its code action.", |name, page| {
                let offer = |(index, (label, description, _)): (usize, &Choice<T>)| {
                    page.text(&format!("{}. {}  {}", index + 1, line(label), line(description)), Extent::WHOLE);
                    let arguments = json!({ "question": name, "answer": [index] });
                    (Some((FIRST_ANSWER_LINE + index) as u32), command("answer", &line(label), arguments))
                };
                options.iter().enumerate().map(offer).collect()
            })?
        } else {
            let option = |(label, description, _): &Choice<T>| match description.is_empty() {
                true => json!({ "label": line(label) }),
                false => json!({ "label": line(label), "description": line(description) }),
            };
            (question["title"], question["options"]) = (inert(title).into(), options.iter().map(option).collect());
            self.server.editor.ask(question).ok_or(Stop::Cancelled)?
        };
        let chosen: Vec<usize> = serde_json::from_value(answer).unwrap_or_default();
        let values = options.into_iter().enumerate().filter(|(index, _)| chosen.contains(index));
        Some(values.map(|(_, (.., value))| value).collect::<Vec<_>>())
            .filter(|values| !values.is_empty())
            .ok_or(Stop::Cancelled)
    }

    pub fn ask_text(&self, title: &str, placeholder: &str) -> Reply<String> {
        let answer = if self.server.editor.kind == Kind::Plain {
            let instruction = format!("Type the answer below, such as: {placeholder}. Then take the code action.");
            self.on_a_page(title, &instruction, |name, page| {
                page.gap();
                vec![(None, command("answer", "Send this answer", json!({ "question": name })))]
            })?
        } else {
            let question = json!({ "kind": "text", "title": title, "placeholder": placeholder });
            self.server.editor.ask(question).ok_or(Stop::Cancelled)?
        };
        answer.as_str().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned).ok_or(Stop::Cancelled)
    }

    /// The words after the command's name, or else the answer to a question.
    pub fn words_or_ask(&self, title: &str, placeholder: &str) -> Reply<String> {
        self.words()?.map_or_else(|| self.ask_text(title, placeholder), Ok)
    }

    /// Runs a shell line in the editor's terminal, or else tells the user to.
    pub fn terminal(&self, title: &str, line: &str, cwd: &std::path::Path) {
        match self.server.editor.kind {
            Kind::Plain => self.say(&format!("{title}: run `{line}`")),
            _ => self
                .server
                .editor
                .tell(json!({ "kind": "terminal", "title": title, "command": line, "cwd": cwd.to_string_lossy() })),
        }
    }

    /// The last one stays until now, since its page may still be open.
    fn discard_closed_questions(&self) {
        self.server.reports.retain(|name, _| {
            let is_closed = name.starts_with(QUESTION) && !self.server.waiting.contains_key(name);
            if is_closed {
                _ = std::fs::remove_file(Address::page(name).file("", &self.server.engine.documents_folder()));
            }
            !is_closed
        });
    }

    fn on_a_page(
        &self,
        title: &str,
        instruction: &str,
        write: impl FnOnce(&str, &mut Page) -> Vec<(Option<u32>, tower_lsp_server::gen_lsp_types::Command)>,
    ) -> Reply {
        self.discard_closed_questions();
        let (name, mut page) = (unique_name(QUESTION), Page::titled(title));
        page.remark(instruction);
        page.gap();
        let actions = write(&name, &mut page);
        let (sender, answers) = channel();
        self.server.waiting.insert(name.clone(), sender);
        let _waiting = Waiting(&self.server, name.clone());
        self.report(&name, Report { text: page.finish(), actions })?;
        // Some editors stand still until their request is answered.
        self.answer(Value::Null);
        answers.recv_timeout(PATIENCE).map_err(|_| Stop::Cancelled)
    }
}

/// Hands a choice, or what was typed on the question's page, to the command that waits for it.
pub fn answer(call: &Call) -> Reply {
    let (server, name) = (&call.server, call.field::<String>("question")?.unwrap_or_default());
    let typed = || {
        let is_page = |uri: &Uri| server.address(uri) == Some(Address::page(&name));
        let page = server.documents.iter().find(|document| is_page(&document.uri))?;
        Some(page.buffer.text().lines().skip(FIRST_ANSWER_LINE - 1).collect::<Vec<_>>().join("\n").into())
    };
    let answer: Value = call.field("answer")?.or_else(typed).unwrap_or_default();
    match server.waiting.get(&name).map(|waiting| waiting.send(answer)) {
        Some(Ok(())) => Ok(Value::Null),
        _ => Err(Error::new("This question is closed").hint("Run its command again.").into()),
    }
}
