//! Replays a rollout's records into the history that Codex would send next.

use std::hash::BuildHasher;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::PathBuf;

use jiff::Timestamp;
use keepsake_core::{
    Effect, Item, ItemId, Kind, NativeCompaction, Problem, ProblemKind, Report, Session, WindowBuilder, WindowSource,
};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::effects::{self, Running};
use super::items;
use super::records::{self, Compacted, Event, Glance, Record, ResponseItem, Tokens, TurnContext, Usage};
use crate::jsonl;

/// Measured on large tool results, for the GPT-5 models.
pub const BYTES_PER_TOKEN: f64 = 3.5;

/// A place in a thread: which of its files, oldest first, and the byte in it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Position {
    pub file: usize,
    pub offset: u64,
}

#[derive(Default)]
pub struct Window {
    /// Whether a record of an unknown kind looked like a message.
    pub has_unknown_messages: bool,
    /// Only the compactions are wanted.
    pub skips_items: bool,
    entries: Vec<Entry>,
    occurrences: FxHashMap<ItemId, u32>,
    /// The hash of each item's record, by its file and ordinal.
    hashes: FxHashMap<(usize, u64), u64>,
    running: Running,
    turn: Turn,
    /// Whether the model has written items that no count covers yet.
    awaits_count: bool,
    /// Whether the model's next item belongs to the same response as its last.
    is_responding: bool,
    usage: Option<Usage>,
    /// Codex's own estimate after a compaction. It holds until the next item.
    estimate: Option<u64>,
    size: Option<u64>,
    context: Option<TurnContext>,
    /// The payloads that a successor repeats.
    turn_context: Option<Box<RawValue>>,
    settings: Option<Box<RawValue>>,
    world_states: Vec<Box<RawValue>>,
    title: Option<String>,
    problems: Vec<Problem>,
    overflow: Option<Problem>,
    /// Every compaction replayed, and the index of the one that opened this window.
    pub compactions: Vec<NativeCompaction>,
    pub opened: Option<(usize, Position)>,
    /// The first count, less the conversation that it covered.
    pub baseline: Option<u64>,
    /// Whether conversation was injected before the first turn, where no revert reaches it.
    pub has_items_before_turns: bool,
    /// The file whose offsets the items carry.
    pub shown_file: Option<usize>,
    pub cwd: Option<PathBuf>,
}

struct Entry {
    item: Item,
    starts_response: bool,
    count: Option<Tokens>,
}

#[derive(Default)]
struct Turn {
    has_started: bool,
    is_open: bool,
    /// Codex says what set off every turn, except one that only compacts.
    is_attributed: bool,
    has_items: bool,
    has_compacted: bool,
}

impl Window {
    /// Replays `source`, which stands at `start`, until it ends or `is_done`. Returns the offset that it reached.
    pub fn read(&mut self, source: impl Read, start: Position, is_done: fn(&Self) -> bool) -> io::Result<u64> {
        jsonl::read_lines(source, start.offset, |offset, line| {
            self.read_line(line, Position { offset, ..start });
            if is_done(self) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })
    }

    pub fn read_line(&mut self, line: &[u8], at: Position) {
        match records::glance(line) {
            Glance::ForDisplay => return,
            Glance::ResponseItem if self.skips_items => return self.note_item(),
            _ => {}
        }
        let mut is_understood = true;
        let problem = jsonl::parse_line(&jsonl::clean(line), at.offset, |record, _| {
            is_understood &= self.take(&record, at).is_some();
        });
        let message = || format!("The record at byte {} has an unexpected shape, and was skipped", at.offset);
        let problem = problem.or_else(|| (!is_understood).then(|| Problem::damage(None, message())));
        if let Some(problem) = problem {
            Problem { offset: self.shown(at), ..problem }.add_to(&mut self.problems);
        }
    }

    /// Whether a line was written twice. A number that two different records share only upsets Codex's index.
    fn is_repeat(&mut self, record: &Record<'_>, at: Position) -> bool {
        let hash = FxBuildHasher.hash_one(record.payload.map(RawValue::get));
        let Some(earlier) = record.ordinal.and_then(|ordinal| self.hashes.insert((at.file, ordinal), hash)) else {
            return false;
        };
        let message = format!("The record at byte {} has the number of an earlier one", at.offset);
        Problem::damage(self.shown(at), message).add_to(&mut self.problems);
        earlier == hash
    }

    fn shown(&self, at: Position) -> Option<u64> {
        (self.shown_file == Some(at.file)).then_some(at.offset)
    }

    /// Gives `None` for a record of the history that cannot be read. Unknown kinds of record are passed over.
    fn take(&mut self, record: &Record<'_>, at: Position) -> Option<()> {
        match &*record.kind {
            "response_item" if self.is_repeat(record, at) => {}
            "response_item" => {
                self.add(record.payload?, record, at)?;
                self.has_items_before_turns |= !self.turn.has_started && self.newest().is_some();
                self.note_item();
            }
            "compacted" => self.compact(record, at)?,
            "event_msg" => record.payload().into_iter().for_each(|event| self.event(event, record, at)),
            "turn_context" => {
                (self.context, self.turn_context) = (record.payload(), record.payload.map(ToOwned::to_owned));
            }
            "world_state" => {
                if record.payload::<Value>()?["full"] == true {
                    self.world_states.clear();
                }
                self.world_states.push(record.payload?.to_owned());
            }
            _ => self.has_unknown_messages |= record.payload.is_some_and(|it| it.get().contains("\"role\"")),
        }
        Some(())
    }

    fn note_item(&mut self) {
        self.turn.has_items = true;
        self.name_trigger("auto");
    }

    fn add(&mut self, raw: &RawValue, record: &Record<'_>, at: Position) -> Option<()> {
        let source: ResponseItem<'_> = records::parse(raw)?;
        let offset = self.shown(at);
        self.estimate = None;
        if source.kind.ends_with("_output") {
            self.is_responding = false;
            // Codex drops an output that has no call.
            if let Some(item) = call(&mut self.entries, source.call_id.as_deref().unwrap_or_default()) {
                let metadata: Value = record.metadata.and_then(records::parse).unwrap_or_default();
                items::add_output(item, &source, raw, metadata["fallback_token_limit_override"].as_u64());
                item.offsets.extend(offset);
                self.running.settle(item);
            }
            return Some(());
        }
        for mut item in items::convert(&source, raw) {
            if let Some(call) = &item.call {
                let cwd = self.context.as_ref().and_then(|context| context.cwd.as_deref()).or(self.cwd.as_deref());
                item.effects = effects::of_call(&call.name, &call.input, cwd);
            }
            item.time = time(record);
            item.offsets.extend(offset);
            self.push(item);
        }
        Some(())
    }

    fn push(&mut self, mut item: Item) {
        let occurrence = self.occurrences.entry(item.id).and_modify(|count| *count += 1).or_insert(0);
        if *occurrence > 0 {
            item.id = ItemId::derive(item.id.letter(), &[item.id.as_str(), "again", &occurrence.to_string()]);
            // A provider's own tools have no call id, so equal calls were given the same one.
            if let Some(call) = item.call.as_mut().filter(|_| item.native.record.is_some()) {
                call.id = format!("call_{}", item.id).into();
            }
        }
        let is_from_model = item.kind.is_from_model();
        self.entries.push(Entry { item, starts_response: is_from_model && !self.is_responding, count: None });
        self.is_responding = is_from_model;
        self.awaits_count |= is_from_model;
    }

    fn compact(&mut self, record: &Record<'_>, at: Position) -> Option<()> {
        let compacted: Compacted<'_> = record.payload()?;
        let is_encrypted = compacted.message.is_empty();
        // A readable summary was itself the last response, and is no part of what it replaced.
        let before = self.usage.take().map(|usage| usage.last_token_usage);
        let pre_tokens = before.map(|tokens| if is_encrypted { tokens.total_tokens } else { tokens.input_tokens });
        self.opened = Some((self.compactions.len(), at));
        self.compactions.push(NativeCompaction {
            time: time(record),
            trigger: (self.turn.is_open && self.turn.is_attributed).then(|| "auto".to_owned()),
            pre_tokens: pre_tokens.filter(|tokens| *tokens > 0),
            summary: Some(if is_encrypted { items::ENCRYPTED_SUMMARY } else { &compacted.message }.into()),
            ..NativeCompaction::default()
        });
        let replaced = std::mem::take(&mut self.entries);
        self.occurrences.clear();
        self.hashes.clear();
        self.world_states.clear();
        self.problems.clear();
        (self.overflow, self.estimate, self.is_responding) = (None, None, false);
        self.turn.has_compacted = true;
        let mut is_understood = Some(());
        if let Some(history) = compacted.replacement_history {
            history.into_iter().for_each(|raw| is_understood = self.add(raw, record, at).and(is_understood));
        } else {
            // The oldest form leaves it to the reader to keep the prompts.
            self.entries = replaced;
            self.entries.retain(|entry| matches!(entry.item.kind, Kind::Preamble | Kind::Prompt));
            self.push(Item::new(Kind::Summary, &[&compacted.message], &*compacted.message));
        }
        (self.awaits_count, self.is_responding) = (false, false);
        is_understood
    }

    /// Takes out the response that wrote `summary`, to leave the window as the compaction found it.
    pub fn forget_summary(&mut self, summary: &str) {
        let is_summary = |item: &Item| item.kind == Kind::Answer && summary.ends_with(&format!("\n{}", item.text));
        if self.entries.last().is_some_and(|entry| is_summary(&entry.item)) {
            self.entries.truncate(self.entries.iter().rposition(|entry| entry.starts_response).unwrap_or(0));
        }
    }

    fn name_trigger(&mut self, trigger: &str) {
        if let Some(compaction) = self.compactions.last_mut().filter(|_| self.turn.has_compacted) {
            compaction.trigger.get_or_insert_with(|| trigger.to_owned());
        }
    }

    fn event(&mut self, event: Event<'_>, record: &Record<'_>, at: Position) {
        match &*event.kind {
            "task_started" | "turn_started" => {
                let is_attributed = event.turn_attribution.is_some();
                self.turn = Turn { has_started: true, is_open: true, is_attributed, ..Turn::default() };
                (self.awaits_count, self.is_responding) = (false, false);
                self.size = event.model_context_window.or(self.size);
            }
            "task_complete" | "turn_complete" | "turn_aborted" => {
                self.name_trigger("manual");
                self.fail(&event.error, record, at);
                (self.turn.is_open, self.turn.has_compacted) = (false, false);
            }
            "error" => self.fail(&record.payload().unwrap_or_default(), record, at),
            "token_count" => event.info.into_iter().for_each(|usage| self.count(usage)),
            "thread_rolled_back" => self.roll_back(event.num_turns.unwrap_or(0)),
            "thread_name_updated" => self.title = event.thread_name,
            "thread_settings_applied" => self.settings = record.payload.map(ToOwned::to_owned),
            "item_completed" => {
                let Some(shown) = event.item else { return };
                if let Some(compaction) = self.compactions.last_mut().filter(|_| shown.kind == "ContextCompaction") {
                    let span = event.completed_at_ms.zip(event.started_at_ms);
                    compaction.duration_ms = span.and_then(|(end, start)| end.checked_sub(start));
                } else if let Some(session) = shown.agent_thread_id
                    && let Some(item) = call(&mut self.entries, &shown.id)
                {
                    item.effects.push(Effect::Delegate { session });
                }
            }
            _ => {}
        }
    }

    fn fail(&mut self, error: &Value, record: &Record<'_>, at: Position) {
        let Some(message) = error["message"].as_str() else { return };
        if error["codex_error_info"] == "context_window_exceeded" {
            let message = "The provider refused the last request as too long".to_owned();
            self.overflow = Some(Problem { kind: ProblemKind::Overflow, message, offset: self.shown(at) });
            self.estimate = None;
        }
        // Every other turn records its prompt before it asks the model.
        let only_compacted = self.turn.is_open && !self.turn.has_items;
        if !self.turn.has_compacted && (only_compacted || message.contains("compact task")) {
            let trigger = if only_compacted && !self.turn.is_attributed { "manual" } else { "auto" };
            let (trigger, error) = (Some(trigger.to_owned()), Some(message.to_owned()));
            self.compactions.push(NativeCompaction {
                time: time(record),
                trigger,
                error,
                ..NativeCompaction::default()
            });
            // Older versions report one failure in two events.
            self.turn.has_compacted = true;
        }
    }

    fn count(&mut self, usage: Usage) {
        self.size = usage.model_context_window.or(self.size);
        let tokens = usage.last_token_usage;
        if self.usage.replace(usage) == Some(usage) || tokens.total_tokens == 0 {
            return;
        }
        if tokens.input_tokens == 0 {
            self.estimate = Some(tokens.total_tokens);
            if let Some(compaction) = self.compactions.last_mut().filter(|_| self.turn.has_compacted) {
                compaction.post_tokens =
                    compaction.post_tokens.or(self.estimate.filter(|_| compaction.error.is_none()));
            }
        } else if std::mem::take(&mut self.awaits_count)
            && let Some(start) = self.entries.iter().rposition(|entry| entry.starts_response)
        {
            self.entries[start].count = Some(tokens);
            (self.is_responding, self.overflow) = (false, None);
            self.baseline.get_or_insert_with(|| {
                let conversation = self.entries[..start].iter().filter(|entry| entry.item.kind != Kind::Preamble);
                let bytes: usize = conversation.map(|entry| entry.item.full_text().len()).sum();
                tokens.input_tokens.saturating_sub((bytes as f64 / BYTES_PER_TOKEN) as u64)
            });
        }
    }

    fn roll_back(&mut self, turns: usize) {
        let prompts = self.entries.iter().enumerate().filter(|(_, entry)| entry.item.kind == Kind::Prompt);
        let Some((first_dropped, _)) = prompts.rev().take(turns).last() else { return };
        self.entries.truncate(first_dropped);
        (self.overflow, self.estimate, self.awaits_count) = (None, None, false);
    }

    /// The last item of the conversation.
    fn newest(&self) -> Option<ItemId> {
        self.entries.iter().map(|entry| &entry.item).rfind(|item| item.kind != Kind::Preamble).map(|item| item.id)
    }

    /// All of a session that its records say. The reader adds what its first record and its store say.
    pub fn session(&self) -> Session {
        let mut builder = WindowBuilder::default();
        for entry in &self.entries {
            if entry.starts_response {
                builder.begin_response();
            }
            builder.push(entry.item.clone());
            if let Some(tokens) = entry.count {
                builder.report(tokens.input_tokens, Some(tokens.output_tokens), true);
            }
        }
        let mut session = builder.finish();
        if let Some((input, last)) = self.estimate.zip(session.items.last()).filter(|_| session.reports.is_empty()) {
            let exchange = last.exchange + u32::from(last.kind.is_from_model());
            session.reports.push(Report { exchange, input, output: None, exact: false });
        }
        let sandbox = self.context.as_ref().map(|context| &context.sandbox_policy);
        Session {
            title: self.title.clone(),
            model: self.context.as_ref().and_then(|context| context.model.clone()),
            permission_mode: sandbox.and_then(|it| it["type"].as_str().or(it["mode"].as_str())).map(str::to_owned),
            window: self.size.map(|tokens| keepsake_core::Window { tokens, source: WindowSource::Agent }),
            compactions: self.compactions[self.opened.map_or(0, |(index, _)| index)..].to_vec(),
            has_earlier: self.opened.is_some(),
            mid_turn: self.turn.is_open,
            problems: self.problems.iter().chain(&self.overflow).cloned().collect(),
            native: json!({
                "turnContext": self.turn_context,
                "settings": self.settings,
                "worldStates": self.world_states,
                "newest": self.newest(),
            }),
            ..session
        }
    }
}

fn call<'a>(entries: &'a mut [Entry], call_id: &str) -> Option<&'a mut Item> {
    let mut items = entries.iter_mut().map(|entry| &mut entry.item);
    items.rfind(|item| item.call.as_ref().is_some_and(|call| *call.id == *call_id))
}

fn time(record: &Record<'_>) -> Option<Timestamp> {
    record.timestamp.parse().ok()
}
