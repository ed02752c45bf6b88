//! A history as the rows that a plugin module hands to Claude Code.
//!
//! A row with a handle stands for the agent's own record, and any other is built from its fields. Nearly all are built:
//! a handle brings the record's attachments along, and on a tool result it makes 2.1.296 resume the old history.
//! Only a prompt with pictures goes by handle, since a built row cannot hold them.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use keepsake_core::{Item, ItemId, Kind, Outcome, Session, WindowBuilder, secrets};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Context, Draft, Error, Result, Successor, jsonl};

/// A module reads no more of a program's output than this.
const MOST_BYTES: usize = 4 << 20;
/// The agent's newest record is looked for this far from the end.
const RECENT_BYTES: u64 = 32 << 20;

#[derive(Default, Serialize, Deserialize)]
pub struct Rows(Vec<Row>);

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Row {
    role: Role,
    text: Arc<str>,
    tool_uses: Vec<ToolUse>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_results: Vec<ToolResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    handle: Option<String>,
    /// It comes along with the handle before it, and is here for the verifier alone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_implied: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Role {
    #[default]
    User,
    Assistant,
}

#[derive(Serialize, Deserialize)]
struct ToolUse {
    tool_use_id: Arc<str>,
    tool: Arc<str>,
    input: Value,
}

#[derive(Serialize, Deserialize)]
struct ToolResult {
    tool_use_id: Arc<str>,
    text: Arc<str>,
    #[serde(rename = "isError")]
    is_error: bool,
}

pub fn draft(handles: &[String], successor: &Successor<'_>) -> Result<(Draft, Vec<String>)> {
    let (location, source) = successor.source.ok_or_else(|| Error::new("There is no running session to change"))?;
    let history: Vec<&Item> = successor.history.iter().filter(|item| item.kind != Kind::Preamble).collect();
    let kept: FxHashMap<ItemId, &Item> = history.iter().map(|item| (item.id, *item)).collect();
    let mut whole: FxHashMap<ItemId, (String, &[Item])> = illustrated_prompts(source, &kept)
        .filter_map(|unit| Some((unit[0].id, (handle_of(&location.path, &unit[0])?, unit))))
        .filter(|(_, (handle, _))| handles.contains(handle))
        .collect();
    let comes_along = |first: &Item, item: &Item| item.attached || item.offsets == first.offsets;
    let implied: FxHashSet<ItemId> = whole
        .values()
        .flat_map(|(_, unit)| unit.iter().filter(|item| comes_along(&unit[0], item)).map(|item| item.id))
        .collect();
    let (mut rows, mut warnings) = (Rows::default(), Vec::new());
    let is_one_row = |a: &&Item, b: &&Item| a.kind.is_from_model() && b.call.is_some() && a.exchange == b.exchange;
    for items in history.chunk_by(is_one_row) {
        if let Some((handle, unit)) = whole.remove(&items[0].id) {
            rows.0.push(Row { handle: Some(handle), ..Row::given(&unit[0].text) });
            rows.0.extend(unit[1..].iter().map(|item| Row { is_implied: true, ..Row::given(&item.text) }));
        } else if !implied.contains(&items[0].id) {
            rows.push_built(items);
            for Item { id, .. } in items.iter().filter(|item| !item.images.is_empty()) {
                let notice = format!("The pictures of item {id} could not be handed over, and are in the archive.");
                rows.0.push(Row::given(&format!("<system-reminder>{notice}</system-reminder>").into()));
                warnings.push(notice);
            }
        }
    }
    let mut bytes = Vec::new();
    jsonl::push_record(&mut bytes, &rows);
    if bytes.len() >= MOST_BYTES {
        return Err(Error::new("The new history is over the 4 MiB that a plugin can take").hint("Use --new-session."));
    }
    Ok((Draft { id: location.id.clone(), path: location.path.clone(), bytes }, warnings))
}

/// Each message with pictures, and what follows it up to the next message, where all of that may stay as it is.
fn illustrated_prompts<'a>(
    source: &'a Session,
    kept: &'a FxHashMap<ItemId, &Item>,
) -> impl Iterator<Item = &'a [Item]> {
    let items = &source.items;
    let starts = (0..items.len()).filter(|place| *place == 0 || items[place - 1].offsets != items[*place].offsets);
    starts.filter_map(move |start| {
        let first = &items[start];
        let is_own = |item: &Item| item.offsets == first.offsets;
        let follows =
            |item: &Item| is_own(item) || matches!(item.kind, Kind::Injected | Kind::Instructions | Kind::Preamble);
        let unit = &items[start..start + items[start..].iter().take_while(|item| follows(item)).count()];
        let may_stay = |item: &Item| match kept.get(&item.id) {
            Some(copy) => copy.text == item.text && copy.images == item.images,
            None => !is_own(item) && !item.attached && secrets::in_text(&item.text).is_empty(),
        };
        (unit.iter().any(|item| item.kind == Kind::Image) && unit.iter().all(may_stay)).then_some(unit)
    })
}

impl Row {
    fn given(text: &Arc<str>) -> Self {
        Self { text: text.clone(), ..Self::default() }
    }
}

impl Rows {
    pub fn of(draft: &Draft) -> Result<Self> {
        serde_json::from_slice(&draft.bytes).context(|| "Cannot read the history for Claude Code")
    }

    pub fn sent(&self) -> Vec<&Row> {
        self.0.iter().filter(|row| !row.is_implied).collect()
    }

    /// One of the user's items, or an answer and the calls that follow it.
    fn push_built(&mut self, items: &[&Item]) {
        let first = items[0];
        if !first.kind.is_from_model() {
            self.0.extend((!first.text.is_empty()).then(|| Row::given(&first.text)));
            return;
        }
        let calls = items.iter().filter_map(|item| Some((item, item.call.as_ref()?)));
        let (tool_uses, tool_results): (Vec<_>, Vec<_>) = calls
            .map(|(item, call)| {
                let input = call.input_object();
                let is_error = call.outcome == Outcome::Failed;
                (
                    ToolUse { tool_use_id: call.id.clone(), tool: call.name.clone(), input },
                    ToolResult { tool_use_id: call.id.clone(), text: item.text.clone(), is_error },
                )
            })
            .unzip();
        let text = if first.call.is_some() { Arc::default() } else { first.text.clone() };
        self.0.push(Row { role: Role::Assistant, text, tool_uses, ..Row::default() });
        self.0.extend((!tool_results.is_empty()).then(|| Row { tool_results, ..Row::default() }));
    }

    pub fn items(&self) -> Vec<Item> {
        let mut builder = WindowBuilder::default();
        for row in &self.0 {
            if !row.text.is_empty() {
                let kind = if row.role == Role::User { Kind::Prompt } else { Kind::Answer };
                builder.push(Item::new(kind, &[], row.text.clone()));
            }
            for call in &row.tool_uses {
                builder.push(Item::tool(&call.tool_use_id, &call.tool, call.input.to_string()));
            }
            for result in &row.tool_results {
                if let Some(item) = builder.call(&result.tool_use_id) {
                    item.set_result(
                        result.text.clone(),
                        if result.is_error { Outcome::Failed } else { Outcome::Succeeded },
                    );
                }
            }
        }
        builder.finish().items
    }
}

/// A row's handle is the `uuid` of its record.
pub fn handle_of(transcript: &Path, item: &Item) -> Option<String> {
    let (mut file, mut line) = (BufReader::new(File::open(transcript).ok()?), Vec::new());
    file.seek(SeekFrom::Start(*item.offsets.first()?)).ok()?;
    file.read_until(b'\n', &mut line).ok()?;
    uuid_of(&line)
}

pub fn is_written(transcript: &Path, handle: &str) -> bool {
    let found = File::open(transcript).and_then(|mut file| {
        let length = file.metadata()?.len();
        let is_it = |_, line: &[u8]| uuid_of(line).is_some_and(|uuid| uuid == handle);
        jsonl::find_last(&mut file, length.saturating_sub(RECENT_BYTES)..length, handle, is_it)
    });
    matches!(found, Ok(Some(_)))
}

fn uuid_of(line: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Named {
        uuid: String,
    }
    serde_json::from_str::<Named>(&jsonl::clean(line)).ok().map(|record| record.uuid)
}
