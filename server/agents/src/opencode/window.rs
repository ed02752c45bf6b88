//! From a session's messages to what opencode's next request would hold.

use std::sync::Arc;

use keepsake_core::{Item, Kind, NativeCompaction, Outcome, Problem, ProblemKind, Session, WindowBuilder, text};
use rustc_hash::FxHashSet;

use super::ids::is_before;
use super::record::{Content, Header, Info, Message, Messages, Role, timestamp};
use super::state::{Newest, SessionState, Turn};
use crate::{Error, Result};

pub const BYTES_PER_TOKEN: f64 = 3.5;
/// What opencode sends for a compaction's user message.
const QUESTION: &str = "What did we do so far?";
/// What opencode sends for a call that never ended.
pub const INTERRUPTED: &str = "[Tool execution was interrupted]";
/// How many messages from the start of a session, or back from a compaction, are searched for a provider's count.
pub const USAGE_SEARCH: usize = 6;

/// The messages of one window, and those few before it that say how large the previous one was.
#[derive(Default)]
struct Selection {
    /// Oldest first.
    messages: Vec<Message>,
    /// The index of the question of the compaction that opened the window.
    boundary: Option<usize>,
    /// The index at which the kept tail starts. It ends at the boundary.
    tail: usize,
}

/// Tells the questions of finished compactions, among messages that come newest first.
#[derive(Default)]
struct Boundaries {
    answered: FxHashSet<String>,
}

impl Boundaries {
    fn is_one(&mut self, message: &Message) -> bool {
        let summary = message.info.as_ref().filter(|info| info.is_finished_summary());
        self.answered.extend(summary.and_then(|info| info.parent.clone()));
        message.compaction().is_some() && self.answered.contains(&message.id)
    }
}

/// The window `back` finished compactions ago, where 0 is the live one.
pub fn read(header: &Header, messages: Messages<'_>, back: usize) -> Result<Option<Session>> {
    let mut messages = without_undone(header, messages);
    let mut boundaries = Boundaries::default();
    let mut passed = 0;
    while passed < back {
        let Some(message) = messages.next() else { return Ok(None) };
        passed += usize::from(boundaries.is_one(&message?));
    }
    let selection = select(&mut messages)?;
    if selection.messages.is_empty() && back > 0 {
        return Ok(None);
    }
    let is_readable = |message: &Message| message.info.is_some();
    if !selection.messages.is_empty() && !selection.messages.iter().any(is_readable) {
        return Err(not_understood(&header.version, "none of its messages can be read"));
    }
    let session = build(header, &selection);
    if session.items.iter().all(|item| item.kind == keepsake_core::Kind::Reasoning)
        && selection.messages.iter().any(|message| !message.parts.is_empty())
    {
        let unsent = |message: &Message| message.info.as_ref().is_some_and(|info| info.role == Role::User);
        if !selection.messages.iter().all(unsent) || !session.problems.is_empty() {
            return Err(not_understood(&header.version, "its messages hold no part of a known kind"));
        }
    }
    Ok(Some(session))
}

pub fn not_understood(version: &str, cause: &str) -> Error {
    Error::new(format!("Cannot understand what opencode {} stored: {cause}", version_name(version)))
        .hint(verified_with())
}

pub fn version_name(version: &str) -> String {
    if version.is_empty() { "(version unknown)".to_owned() } else { text::one_line(version, 40) }
}

pub fn verified_with() -> String {
    format!("This keepsake was verified with opencode {}. Look for a newer one.", super::VERIFIED)
}

/// Every finished or failed compaction, oldest first.
pub fn all_compactions(header: &Header, messages: Messages<'_>) -> Result<Vec<NativeCompaction>> {
    let mut outline: Vec<Message> = without_undone(header, messages).collect::<Result<_>>()?;
    outline.reverse();
    Ok((0..outline.len()).filter_map(|index| compaction_at(&outline, index)).collect())
}

/// The tokens of the system prompt and tools: the first request of the session, less the messages in it.
pub fn baseline(oldest_first: &[Message]) -> Option<u64> {
    let mut bytes = 0;
    for message in oldest_first {
        if let Some((input, _)) = message.info.as_ref()?.usage() {
            return input.checked_sub((bytes as f64 / BYTES_PER_TOKEN) as u64);
        }
        bytes += message.items().map(|item| item.full_text().len()).sum::<usize>();
    }
    None
}

fn without_undone<'a>(header: &'a Header, messages: Messages<'a>) -> impl Iterator<Item = Result<Message>> + 'a {
    messages.filter_map(|message| {
        let (Ok(stored), Some(revert)) = (&message, &header.revert) else { return Some(message) };
        if is_before(&stored.id, &revert.message) {
            return Some(message);
        }
        let first_undone = revert.part.as_ref().filter(|_| stored.id == revert.message)?;
        let parts = stored.parts.iter().take_while(|part| part.id != *first_undone).cloned().collect();
        Some(Ok(Message { parts, ..stored.clone() }))
    })
}

fn select(newest_first: Messages<'_>) -> Result<Selection> {
    let mut messages = Vec::new();
    let mut boundaries = Boundaries::default();
    let (mut boundary, mut first_kept, mut kept) = (None, None, None);
    for message in newest_first {
        let message = message?;
        if boundary.is_none() && boundaries.is_one(&message) {
            boundary = Some(messages.len());
            let tail = message.compaction().and_then(|compaction| compaction.tail_start_id.as_ref());
            first_kept = Some(tail.unwrap_or(&message.id).clone());
        }
        if first_kept.as_ref() == Some(&message.id) {
            kept = Some(messages.len() + 1);
        }
        messages.push(message);
        if kept.is_some() && boundary.is_some_and(|boundary| messages.len() > boundary + USAGE_SEARCH) {
            break;
        }
    }
    messages.reverse();
    let count = messages.len();
    // Where the tail's first message is gone, opencode sends everything.
    Ok(Selection { messages, boundary: boundary.map(|at| count - 1 - at), tail: count - kept.unwrap_or(count) })
}

/// The index of the summary that answers the question at `index`: a finished one, or else a failed one.
fn summary_of(messages: &[Message], index: usize) -> Option<usize> {
    messages[index].compaction()?;
    let find = |wanted: fn(&Info) -> bool| {
        let answers = |info: &Arc<Info>| info.parent.as_ref() == Some(&messages[index].id) && wanted(info);
        (index..messages.len()).find(|at| messages[*at].info.as_ref().is_some_and(answers))
    };
    find(Info::is_finished_summary).or_else(|| find(|info| info.summary && info.error.is_some()))
}

fn compaction_at(messages: &[Message], index: usize) -> Option<NativeCompaction> {
    let summary = &messages[summary_of(messages, index)?];
    let (compaction, asked, answered) =
        (messages[index].compaction()?, messages[index].info.as_ref()?, summary.info.as_ref()?);
    let text = answered.error.is_none().then(|| summary_text(summary));
    let is_ours = text.as_deref().and_then(text::digest_id).is_some();
    let before = messages[..index].iter().rev().take(USAGE_SEARCH).filter_map(|message| message.info.as_ref());
    let usage = before.take_while(|info| !info.is_finished_summary()).find_map(|info| info.usage());
    let trigger = match (compaction.overflow, compaction.auto) {
        (true, _) => "overflow",
        (_, true) => "auto",
        _ => "manual",
    };
    let ended = answered.time.completed;
    Some(NativeCompaction {
        time: timestamp(ended.unwrap_or(asked.time.created)),
        trigger: Some(trigger.to_owned()),
        pre_tokens: usage.map(|(input, output)| input.saturating_add(output)),
        post_tokens: None,
        duration_ms: ended
            .filter(|_| !is_ours)
            .and_then(|ended| ended.checked_sub(asked.time.created)?.try_into().ok()),
        summary: text,
        error: answered.error.as_ref().map(|error| error.sentence().to_owned()),
    })
}

fn summary_text(summary: &Message) -> Arc<str> {
    let texts: Vec<_> = summary.items().filter(|item| item.kind == Kind::Answer).map(|item| &*item.text).collect();
    texts.join("\n").into()
}

fn build(header: &Header, Selection { messages, boundary, tail }: &Selection) -> Session {
    let start = boundary.unwrap_or(0);
    let mut assembly =
        Assembly { header, builder: WindowBuilder::default(), problems: Vec::new(), changed: 0, newest_part: None };
    let mut rest = 0;
    if let Some(summary) = boundary.and_then(|boundary| summary_of(messages, boundary)) {
        // The pair is one item. opencode's fixed question adds nothing to the summary.
        let time = messages[summary].info.as_ref().and_then(|info| timestamp(info.time.completed?));
        let item = Item::new(Kind::Summary, &[&messages[summary].id], summary_text(&messages[summary]));
        assembly.builder.push(Item { time, ..item });
        assembly.changed = messages[summary].written.unwrap_or(0);
        for message in messages[start + 1..summary].iter().chain(&messages[*tail..start]) {
            assembly.add(message, Standing::BeforeCompaction);
        }
        rest = summary + 1;
    }
    let newest_response = messages.iter().rposition(|message| has_role(message, Role::Assistant));
    for (index, message) in messages.iter().enumerate().skip(rest) {
        assembly.add(message, if Some(index) == newest_response { Standing::Newest } else { Standing::Earlier });
    }

    let mut problems = assembly.problems;
    let response = newest_response.and_then(|index| messages[index].info.as_ref());
    if let Some(error) = response.and_then(|info| info.error.as_ref()).filter(|it| it.name == "ContextOverflowError") {
        let message = format!("The provider refused the last request as too long: {}", error.sentence());
        problems.push(Problem { kind: ProblemKind::Overflow, message, offset: None });
    }
    if header.revert.is_some() {
        let message = "An undo is pending. The undone messages are left out, as opencode will leave them out".into();
        problems.push(Problem { kind: ProblemKind::Notice, message, offset: None });
    }

    let mut infos = messages.iter().rev().filter_map(|message| message.info.as_ref());
    let choice = infos.find(|info| info.role == Role::User);
    let newest = messages
        .last()
        .and_then(|message| Some(Newest { id: message.id.clone(), created: message.info.as_ref()?.time.created }));
    let state = SessionState {
        agent: choice.and_then(|info| info.agent.clone()),
        model: choice.and_then(|info| info.model.clone()),
        permission: header.permission.clone(),
        plan_name: header.time.map(|time| time.created).zip(header.slug.clone()),
        newest,
        turn: if header.revert.is_some() { Turn::Undone } else { turn(messages, response) },
        limits: Default::default(),
    };
    Session {
        cwd: Some(header.directory.clone()).filter(|cwd| !cwd.as_os_str().is_empty()),
        title: Some(header.title.clone()).filter(|title| !title.is_empty() && !title.starts_with("New session - ")),
        model: state.model.as_ref().map(|model| model.id.clone()),
        version: Some(header.version.clone()).filter(|version| !version.is_empty()),
        compactions: (start..messages.len()).filter_map(|index| compaction_at(messages, index)).collect(),
        has_earlier: start > 0,
        mid_turn: matches!(state.turn, Turn::Responding | Turn::BetweenSteps),
        problems,
        native: state.to_value(),
        ..assembly.builder.finish()
    }
}

fn has_role(message: &Message, role: Role) -> bool {
    message.info.as_ref().is_some_and(|info| info.role == role)
}

fn turn(messages: &[Message], response: Option<&Arc<Info>>) -> Turn {
    if response.is_some_and(|info| info.time.completed.is_none() && info.error.is_none()) {
        return Turn::Responding;
    }
    let mut newest_first = messages.iter().rev().filter_map(|message| Some((message, message.info.as_ref()?)));
    let Some((message, info)) = newest_first.next() else { return Turn::Over };
    // A call that the user refuses ends the turn.
    let is_refused = |item: &Item| item.outcome() == Some(Outcome::Failed) && item.text.starts_with("The user ");
    let goes_on = match info.role {
        // A history of ours is dated all alike, and nothing answers a prompt at its end.
        Role::User => newest_first.next().is_none_or(|(_, previous)| previous.time.created != info.time.created),
        Role::Assistant => {
            info.finish.as_deref() == Some("tool-calls") && info.error.is_none() && !message.items().any(is_refused)
        }
    };
    if goes_on { Turn::BetweenSteps } else { Turn::Over }
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    /// In the tail that a compaction kept.
    BeforeCompaction,
    Earlier,
    /// The newest response, whose calls may still be running.
    Newest,
}

struct Assembly<'a> {
    header: &'a Header,
    builder: WindowBuilder,
    problems: Vec<Problem>,
    /// The last time that anything added so far was pruned, hidden or summarized.
    changed: i64,
    newest_part: Option<String>,
}

impl Assembly<'_> {
    fn add(&mut self, message: &Message, standing: Standing) {
        if message.info.is_none() || message.parts.iter().any(|part| matches!(part.content, Content::Unreadable)) {
            let id = text::one_line(&message.id, 40);
            Problem::damage(None, format!("Message {id} holds a record that cannot be read"))
                .add_to(&mut self.problems);
        }
        let Some(info) = &message.info else { return };
        self.changed = message.parts.iter().filter_map(|part| part.pruned).fold(self.changed, i64::max);
        match info.role {
            Role::User => self.add_prompt(message),
            Role::Assistant => self.add_response(message, info, standing),
        }
        for id in message.parts.iter().map(|part| &part.id) {
            if self.newest_part.as_ref().is_none_or(|newest| is_before(newest, id)) {
                self.newest_part = Some(id.clone());
            }
        }
    }

    fn add_prompt(&mut self, message: &Message) {
        if message.compaction().is_some() {
            self.builder.push(Item::new(Kind::Injected, &[&message.id], QUESTION));
        }
        let hidden = message.parts.iter().filter(|part| matches!(&part.content, Content::Items(it) if it.is_empty()));
        self.changed = hidden.filter_map(|part| part.written).fold(self.changed, i64::max);
        let mut attached = false;
        for item in message.items() {
            self.builder.push(Item { attached, ..item.clone() });
            attached |= item.kind == Kind::Prompt;
        }
    }

    fn add_response(&mut self, message: &Message, info: &Info, standing: Standing) {
        let (said, skills): (Vec<_>, Vec<_>) = message.items().partition(|item| item.kind.is_from_model());
        let is_sent = info.error.as_ref().is_none_or(|error| {
            error.name == "MessageAbortedError" && said.iter().any(|item| item.kind != Kind::Reasoning)
        });
        if !is_sent || said.is_empty() {
            return;
        }
        self.builder.begin_response();
        for item in said {
            let item = self.builder.push(item.clone());
            if standing != Standing::Newest && item.outcome() == Some(Outcome::Pending) {
                item.set_result(INTERRUPTED, Outcome::Failed);
            }
        }
        if let Some((input, output)) = info.usage()
            && standing != Standing::BeforeCompaction
            && !self.was_edited_since(message, info)
        {
            self.builder.report(input, Some(output), true);
        }
        for skill in skills {
            self.builder.push(skill.clone());
        }
    }

    /// Whether the history that this response was counted with has changed.
    fn was_edited_since(&self, message: &Message, info: &Info) -> bool {
        let is_cut_by_undo = self.header.revert.as_ref().is_some_and(|revert| revert.message == message.id);
        let lost_rows = (self.header.removals.iter())
            .any(|removal| !is_before(&message.id, &removal.message) && is_before(&message.id, &removal.event));
        let gained_parts = self.newest_part.as_ref().is_some_and(|part| is_before(&message.id, part));
        is_cut_by_undo
            || lost_rows
            || gained_parts
            || message.written.or(info.time.completed).is_some_and(|time| time < self.changed)
    }
}
