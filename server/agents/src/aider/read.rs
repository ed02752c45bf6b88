//! From the log's entries to the window that Aider most likely holds.

use std::io;
use std::path::{Path, PathBuf};

use keepsake_core::{
    Effect, Item, Kind, NativeCompaction, Problem, ProblemKind, Session, Window, WindowBuilder, WindowSource, text,
};
use serde_json::Value;

use super::chats::{self, Chats};
use super::launch::{self, Launch, between};
use super::log::{self, Entry, Role};
use crate::jsonl::{Change, Follower};
use crate::{Context, Environment, Location, Reader, Result, models, shell};

const ESTIMATE: &str = "Aider's history file is a log and not its context, so these figures are estimates. It leaves \
    out file contents, command output and Aider's own summaries";

/// Each of these builds a new coder. If that finds the history empty, it restores the file again.
const RELOADING: [&str; 6] = ["/architect", "/ask", "/chat-mode", "/code", "/context", "/model"];

pub struct ChatReader {
    id: String,
    home: PathBuf,
    follower: Follower,
    /// A later chat has a prompt, so nothing that is appended can belong to this one.
    is_over: bool,
}

impl ChatReader {
    pub fn new(environment: &Environment, location: &Location) -> Self {
        let follower = Follower::new(&location.path);
        Self { id: location.id.clone(), home: environment.home.clone(), follower, is_over: false }
    }

    /// A later line can change what an earlier one means, so the chat is read again whole.
    fn read(&mut self) -> io::Result<Option<Session>> {
        let (mut file, length) = match self.follower.poll()? {
            Change::None => return Ok(None),
            Change::Appended { mut file, length, .. } if self.is_over => {
                return self.follower.read_up_to(&mut file, length).map(|()| None);
            }
            Change::Appended { file, length, .. } | Change::New { file, length } => (file, length),
        };
        self.is_over = false;
        let mut chats = Chats::new(&mut file, self.follower.path(), length);
        let chat = loop {
            match chats.previous()? {
                Some(chat) if chat.id == self.id => break chat,
                Some(_) => self.is_over = true,
                None => return Err(io::Error::other("the chat is no longer in it")),
            }
        };
        let start = if chat.is_restored { 0 } else { chat.bytes.start };
        let mut session = session(&chats::read(&mut file, start..chat.bytes.end)?, start);
        self.follower.read_up_to(&mut file, length)?;
        session.cwd = self.follower.path().parent().map(Path::to_owned);
        for effect in session.items.iter_mut().flat_map(|item| &mut item.effects) {
            if let Effect::Read { path, .. } | Effect::Edit { path } = effect {
                *path = shell::absolute(path, session.cwd.as_deref());
            }
        }
        if let (None, Some(model)) = (session.window, &session.model) {
            let stated = session.cwd.iter().chain([&self.home]).find_map(|folder| stated_window(folder, model));
            session.window = stated.or_else(|| models::window(model));
        }
        Ok(Some(session))
    }
}

impl Reader for ChatReader {
    fn refresh(&mut self) -> Result<Option<Session>> {
        self.read().context(|| format!("Cannot read {}", self.follower.path().display()))
    }

    /// Only a failed summary leaves a trace.
    fn compactions(&mut self) -> Result<Vec<NativeCompaction>> {
        let follower = Follower::new(self.follower.path());
        let mut fresh = Self { follower, id: self.id.clone(), home: self.home.clone(), is_over: false };
        Ok(fresh.refresh()?.map(|session| session.compactions).unwrap_or_default())
    }
}

fn stated_window(folder: &Path, model: &str) -> Option<Window> {
    let text = std::fs::read_to_string(folder.join(".aider.model.metadata.json")).ok()?;
    let models: Value =
        jsonc_parser::parse_to_serde_value(text.trim_start_matches('\u{feff}'), &Default::default()).ok()?;
    Some(Window { tokens: models[model]["max_input_tokens"].as_u64()?, source: WindowSource::Agent })
}

/// `bytes` start at `offset` in their file.
pub fn session(bytes: &[u8], offset: u64) -> Session {
    let (mut entries, mut damage) = (log::entries(&String::from_utf8_lossy(bytes)), Vec::new());
    // Only a crash leaves NULs in what Aider logs.
    for entry in entries.iter_mut().filter(|it| it.text.contains('\0') && !matches!(it.role, Role::Written(_))) {
        let at = offset + entry.offset as u64;
        let message = format!("The text at byte {at} holds NUL bytes, where a crash may have lost some of it");
        Problem::damage(Some(at), message).add_to(&mut damage);
        entry.text = entry.text.replace('\0', "").trim().to_owned();
    }
    let mut replay = Replay { offset, ..Replay::default() };
    for (index, entry) in entries.iter().enumerate() {
        match entry.role {
            Role::Launch => replay.launch(entry),
            Role::Typed => replay.typed(entry),
            Role::Reply => replay.reply(entry),
            Role::Notice => replay.notice(entry, index.checked_sub(1).map(|previous| &entries[previous])),
            Role::Written(kind) => replay.push(kind, &entry.text, entry, Sent::Always),
        }
    }
    let mut session = replay.finish();
    session.problems.extend(damage);
    session
}

#[derive(Clone, Copy, PartialEq)]
enum Sent {
    Always,
    /// Aider made it up from a notice, which a restore drops.
    UntilRestored,
    /// A command, which a restore takes for a message.
    OnceRestored,
}

struct Message {
    item: Item,
    sent: Sent,
    /// Tokens sent and received.
    usage: Option<(u64, u64)>,
}

#[derive(Default)]
struct Replay {
    offset: u64,
    messages: Vec<Message>,
    /// The first message that was not cleared.
    first: usize,
    /// How many messages came back through a restore.
    restored: usize,
    launch: Launch,
    restores: bool,
    has_typed: bool,
    /// What ids rest on: the launch's time or our digest's id, and the place after that.
    seed: String,
    place: usize,
    /// Files that the next prompt is the first to be sent with.
    added: Vec<Effect>,
    session: Session,
}

impl Replay {
    fn push(&mut self, kind: Kind, text: &str, entry: &Entry, sent: Sent) {
        self.seed.extend(text::digest_id(text).map(|id| id.to_string()));
        self.place += 1;
        // Editors add and trim white space at the ends of lines, and the marks must stay.
        let words: String = text.split_whitespace().collect();
        let mut item = Item::new(kind, &[&self.seed, &self.place.to_string(), &words], text);
        item.offsets.push(self.offset + entry.offset as u64);
        if kind == Kind::Prompt {
            item.effects = std::mem::take(&mut self.added);
        }
        self.messages.push(Message { item, sent, usage: None });
    }

    fn launch(&mut self, entry: &Entry) {
        let messages = std::mem::take(&mut self.messages);
        *self =
            Self { offset: self.offset, first: messages.len(), messages, seed: entry.text.clone(), ..Self::default() };
    }

    fn restore(&mut self) {
        (self.first, self.restored) = (0, self.messages.len());
    }

    fn typed(&mut self, entry: &Entry) {
        let text = entry.text.as_str();
        self.has_typed = true;
        self.session.mid_turn = false;
        let (command, arguments) = text.split_once([' ', '\n']).unwrap_or((text, ""));
        let run = text.strip_prefix('!').or(["/run", "/test"].contains(&command).then_some(arguments));
        if let Some(line) = run.map(str::trim).filter(|line| !line.is_empty()) {
            self.push(Kind::Injected, text, entry, Sent::Always);
            self.add_effect(Kind::Injected, Effect::Command { line: line.to_owned(), exit: None });
        } else if text.starts_with(['/', '!']) || text == "<blank>" {
            // `/ask why?` is logged again as `why?`.
            self.push(Kind::Injected, text, entry, Sent::OnceRestored);
            let is_empty = self.messages[self.first..].iter().all(|message| message.sent == Sent::OnceRestored);
            if self.restores && is_empty && RELOADING.contains(&command) {
                self.restore();
            }
        } else {
            self.push(Kind::Prompt, text, entry, Sent::Always);
            self.session.mid_turn = true;
        }
    }

    fn reply(&mut self, entry: &Entry) {
        // Reasoning is logged between tags with a long suffix, and is never sent again.
        let after_reasoning = entry.text.strip_prefix("<thinking-content-").and_then(|rest| {
            let (_, closing) = rest.split_once("</thinking-content-")?;
            Some(closing.split_once('>')?.1.trim_start())
        });
        self.session.mid_turn = false;
        let text = after_reasoning.unwrap_or(&entry.text);
        if !text.is_empty() {
            self.push(Kind::Answer, text, entry, Sent::Always);
        }
    }

    fn notice(&mut self, entry: &Entry, previous: Option<&Entry>) {
        let notice = entry.text.as_str();
        if previous.is_some_and(|previous| previous.role == Role::Launch) {
            self.launch.take_command_line(notice);
        }
        if !self.has_typed && launch::shows_restore(notice) {
            self.restores = true;
            self.restore();
        }
        let model = self.launch.model.clone();
        let added = self.launch.follow(notice, previous.map_or("", |previous| &previous.text));
        self.session.window.take_if(|_| model != self.launch.model);

        if let Some(path) = notice.strip_prefix("Applied edit to ").or(notice.strip_prefix(log::EDITED)) {
            self.add_effect(Kind::Answer, Effect::Edit { path: path.to_owned() });
        } else if let Some(path) = added {
            self.added.push(Effect::Read { path: path.to_owned(), whole: true });
        } else if let Some(version) = notice.strip_prefix("Aider v") {
            self.session.version = Some(version.to_owned());
        } else if let Some(line) = notice.strip_prefix("Running ") {
            self.add_effect(Kind::Answer, Effect::Command { line: line.to_owned(), exit: None });
        } else if let Some(usage) = usage(notice) {
            self.session.problems.clear();
            if let Some(answer) = self.newest(Kind::Answer) {
                answer.usage = Some(usage);
            }
        } else if let Some((hash, message)) = notice.strip_prefix("Commit ").and_then(|rest| rest.split_once(' ')) {
            let text = format!("I committed the changes with git hash {hash} & commit msg: {message}");
            self.push(Kind::Injected, &text, entry, Sent::UntilRestored);
        } else if notice == "All chat history cleared." || notice == "All files dropped and chat history cleared." {
            self.first = self.messages.len();
            self.session.problems.clear();
        } else if let Some(size) = between(notice, "", " tokens max context window size") {
            let tokens = size.trim().replace(',', "").parse().ok();
            self.session.window = tokens.map(|tokens| Window { tokens, source: WindowSource::Agent });
        } else if notice.starts_with("summarizer unexpectedly failed") {
            self.session.compactions.push(NativeCompaction { error: Some(notice.to_owned()), ..Default::default() });
        } else if notice.ends_with("possibly exhausted context window!")
            || notice.starts_with("Your estimated chat context")
        {
            let message = format!("Aider found the request too long: {notice}");
            self.session.problems = vec![Problem { kind: ProblemKind::Overflow, message, offset: None }];
            self.session.mid_turn = false;
        } else if notice.starts_with("^C ") || notice.starts_with("litellm.") || notice.starts_with("Empty response") {
            self.session.mid_turn = false;
        } else if notice.starts_with("Retrying in ") {
            self.session.mid_turn = true;
        }
    }

    fn newest(&mut self, kind: Kind) -> Option<&mut Message> {
        self.messages[self.first..].iter_mut().rfind(|message| message.item.kind == kind)
    }

    fn add_effect(&mut self, kind: Kind, effect: Effect) {
        if let Some(message) = self.newest(kind) {
            message.item.effects.push(effect);
        }
    }

    fn finish(self) -> Session {
        let mut window = WindowBuilder::default();
        for (index, message) in self.messages.into_iter().enumerate().skip(self.first) {
            let is_restored = index < self.restored;
            if message.sent == if is_restored { Sent::UntilRestored } else { Sent::OnceRestored } {
                continue;
            }
            if message.item.kind == Kind::Answer {
                window.begin_response();
            }
            window.push(message.item);
            if let Some((input, output)) = message.usage.filter(|_| !is_restored) {
                window.report(input, Some(output), false);
            }
        }
        let Session { items, reports, .. } = window.finish();
        let mut session = Session { items, reports, model: self.launch.model.clone(), ..self.session };
        session.problems.push(Problem { kind: ProblemKind::Notice, message: ESTIMATE.to_owned(), offset: None });
        session.native = serde_json::json!(self.launch);
        session
    }
}

/// From `Tokens: 12k sent, 1.2k cache hit, 676 received.`
fn usage(notice: &str) -> Option<(u64, u64)> {
    let (fields, _) = notice.strip_prefix("Tokens: ")?.split_once(" received.")?;
    let count = |text: &str| match text.strip_suffix('k') {
        Some(thousands) => thousands.parse().ok().map(|thousands: f64| (thousands * 1e3).round() as u64),
        None => text.parse().ok(),
    };
    Some((count(fields.split_once(" sent")?.0)?, count(fields.rsplit(' ').next()?)?))
}
