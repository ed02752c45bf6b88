//! From Codex's response items to ours.

use keepsake_core::{Image, Item, ItemId, Kind, Outcome, text};
use serde_json::value::RawValue;

use super::records::{Fields, Origin, Part, ResponseItem, Shape, parse};
use crate::image;

pub const ENCRYPTED_SUMMARY: &str =
    "Codex encrypted its summary of the earlier history, so only the model can read it.";

/// The messages that we write have ids of the form `msg_keepsake_<kind>_<item id>`. Codex keeps a message's id through
/// its own compactions, so the item keeps its kind and its marks.
pub const OUR_ID: &str = "msg_keepsake_";

pub const IMAGE_END: &str = "</image>";

/// The shell command that opens a turn for a live hand-over.
pub const MARKER_COMMAND: &str = "true # keepsake compacted this thread";

/// How Codex's own text starts in a user message. Older versions give no other sign of who wrote it.
const STANDING: &[&str] = &["<environment_context>", "<user_instructions>", "# AGENTS.md instructions"];
const PASSING: &[&str] = &[
    "<turn_aborted>",
    "<subagent_notification>",
    "<user_shell_command>",
    "<user_action>",
    "<hook_prompt",
    "<recommended_plugins>",
    "<goal_context>",
    "<codex_internal_context",
    "<current_time_reminder>",
    "<context_window_reminder>",
    "<rollout_budget>",
    "<image_resize_notice>",
    "<agent_message_board_notification>",
    "Warning: apply_patch was requested via",
    "Warning: The maximum number of unified exec",
];

/// The items that a response item makes. A tool's output makes none: see [`add_output`].
pub fn convert(source: &ResponseItem<'_>, raw: &RawValue) -> Vec<Item> {
    let with_record = |kind, text: &str| {
        let mut item = Item::new(kind, &[source.id.as_deref().unwrap_or(text)], text);
        item.native.record = Some(raw.get().into());
        item
    };
    match &*source.kind {
        "message" | "" => message(source, raw),
        "reasoning" => {
            let text = Content::of(source.summary).text;
            vec![Item::new(Kind::Reasoning, &[source.id.as_deref().unwrap_or(&text)], &*text)]
        }
        "additional_tools" => {
            let mut item = with_record(Kind::Preamble, &string_or_json(source.content));
            Fields { form: Some(source.kind.to_string()), ..Fields::default() }.store(&mut item);
            vec![item]
        }
        "agent_message" => {
            let text = Content::of(source.content).text;
            vec![with_record(
                if text.starts_with("Message Type: NEW_TASK") { Kind::Prompt } else { Kind::Injected },
                &text,
            )]
        }
        "compaction" | "compaction_summary" | "context_compaction" => {
            vec![with_record(Kind::Summary, ENCRYPTED_SUMMARY)]
        }
        // A snapshot for undo is never sent, and a trigger only asks for a compaction.
        "ghost_snapshot" | "compaction_trigger" => Vec::new(),
        kind if kind.ends_with("_call") => vec![call(source, raw)],
        _ => vec![with_record(Kind::Injected, &string_or_json(Some(raw)))],
    }
}

fn call(source: &ResponseItem<'_>, raw: &RawValue) -> Item {
    let input = string_or_json(source.arguments);
    let name = source.name.as_deref().unwrap_or(source.kind.trim_end_matches("_call"));
    let made_up = || format!("call_{}", ItemId::derive(b't', &[source.id.as_deref().unwrap_or(&input)]));
    let mut item = Item::tool(&source.call_id.clone().unwrap_or_else(made_up), name, &*input);
    if matches!(&*source.kind, "function_call" | "custom_tool_call") {
        let form = Some(source.kind.to_string());
        Fields { form, namespace: source.namespace.clone(), ..Fields::default() }.store(&mut item);
        return item;
    }
    item.native.record = Some(raw.get().into());
    // The provider ran this tool itself, and no output follows.
    if source.call_id.is_none() {
        item.set_result("", Outcome::Succeeded);
        item.images.extend(source.result.and_then(parse::<String>).map(|data| image::from_base64("image/png", data)));
    }
    item
}

pub fn add_output(item: &mut Item, source: &ResponseItem<'_>, raw: &RawValue, output_limit: Option<u64>) {
    let mut content = match &*source.kind {
        "function_call_output" | "custom_tool_call_output" => Content::of(source.content),
        _ => Content { text: string_or_json(source.content), ..Content::default() },
    };
    // A script that is still running can answer its call more than once.
    if item.outcome() != Some(Outcome::Pending) {
        content.text = format!("{}\n{}", item.text, content.text);
        content.parts.clear();
    }
    item.set_result(content.text, Outcome::Succeeded);
    item.images.append(&mut content.images);
    item.native.record = item.native.record.take().map(|call| format!("{call}\n{raw}").into());
    Fields { parts: content.parts, output_limit, ..Fields::of(item) }.store(item);
}

/// One item for each run of parts of one kind, then the message's images.
fn message(source: &ResponseItem<'_>, raw: &RawValue) -> Vec<Item> {
    let (role, no_origin) = (source.role.as_deref().unwrap_or("user"), Origin::default());
    let origin = source.origin.as_ref().unwrap_or(&no_origin);
    let fields = |name: Option<&String>, parts| {
        let role = matches!(role, "developer" | "system").then(|| role.to_owned());
        Fields { role, parts, phase: source.phase.clone(), origin: name.cloned(), ..Fields::default() }
    };
    let ours = source.id.as_deref().and_then(our_item);
    let (mut runs, mut images) = (Vec::<(Kind, Option<&String>, Content)>::new(), Vec::new());
    let parts = parts(source.content);
    // Only a prompt shares its message with other items.
    if let Some((kind, id)) = ours.filter(|(kind, _)| *kind != Kind::Prompt) {
        let content = Content::from_iter(parts);
        let mut item = Item { id, images: content.images, ..Item::new(kind, &[], content.text) };
        fields(origin.content_item_kinds.iter().flatten().next(), content.parts).store(&mut item);
        return vec![item];
    }
    let mut parts = parts.into_iter().enumerate().peekable();
    while let Some((index, part)) = parts.next() {
        let label = part.text.as_deref().filter(|text| is_image_label(text));
        if let Some((_, image)) = parts.next_if(|(_, next)| label.is_some() && next.image_url.is_some()) {
            parts.next_if(|(_, next)| next.text.as_deref() == Some(IMAGE_END));
            images.push((runs.is_empty(), Content::from_iter([part, image])));
            continue;
        }
        let Some(text) = &part.text else {
            images.extend(part.image_url.is_some().then(|| (runs.is_empty(), Content::from_iter([part]))));
            continue;
        };
        let name = origin.content_item_kinds.as_ref().and_then(|names| names.get(index));
        let is_from_hook = origin.content_item_metadata[index]["provenance"]["hook"] == true;
        let kind = ours.map_or_else(|| classify(role, name.map_or("", |name| name), is_from_hook, text), |ours| ours.0);
        match runs.last_mut() {
            Some((last, _, content)) if *last == kind => content.push(part),
            _ => runs.push((kind, name, Content::from_iter([part]))),
        }
    }
    let is_one_item = runs.len() == 1 && images.is_empty();
    let mut items = Vec::new();
    for (kind, name, content) in runs {
        // Without an id, the window tells equal texts apart by counting them. Times do not serve: a fork renews them.
        let mut item = Item::new(kind, &[source.id.as_deref().unwrap_or(&content.text)], &*content.text);
        item.id = ours.map_or(item.id, |ours| ours.1);
        item.native.record = (kind == Kind::Preamble && is_one_item).then(|| raw.get().into());
        fields(name, content.parts).store(&mut item);
        items.push(item);
    }
    let owner = items.iter().rfind(|item| item.kind == Kind::Prompt).map(|prompt| prompt.id);
    for (index, (leads, content)) in images.into_iter().enumerate() {
        let identity = owner.as_ref().map_or(text::end(&content.images[0].data, 256), ItemId::as_str);
        let mut item = Item::new(Kind::Image, &[identity, &index.to_string()], content.text);
        (item.images, item.attached) = (content.images, owner.is_some());
        Fields { leads, parts: content.parts, ..Fields::default() }.store(&mut item);
        items.push(item);
    }
    items
}

fn our_item(id: &str) -> Option<(Kind, ItemId)> {
    let (kind, id) = id.strip_prefix(OUR_ID)?.split_once('_')?;
    let kind = serde_json::from_value(kind.into()).ok().filter(|kind| *kind != Kind::Tool)?;
    Some((kind, id.parse().ok()?))
}

/// Codex puts an attached image between this and [`IMAGE_END`], so that the prompt can name it.
pub fn is_image_label(text: &str) -> bool {
    text == "<image>" || (text.starts_with("<image name=") && text.ends_with('>') && !text.contains('\n'))
}

fn classify(role: &str, origin: &str, is_from_hook: bool, text: &str) -> Kind {
    let starts = |openings: &[&str]| openings.iter().any(|opening| text.trim_start().starts_with(opening));
    match role {
        "assistant" => Kind::Answer,
        "user" if origin.starts_with("user.") => Kind::Prompt,
        _ if origin == "compaction.summary" || starts(&["Another language model started to solve"]) => Kind::Summary,
        _ if origin == "skills.selected_skill_instructions" || starts(&["<skill>"]) => Kind::Instructions,
        // Each live hand-over writes this anew, as it does the rest of the preamble.
        _ if starts(&["<user_shell_command>"]) && text.contains(MARKER_COMMAND) => Kind::Preamble,
        _ if is_from_hook || origin.ends_with("reminder") || starts(PASSING) => Kind::Injected,
        "user" if starts(STANDING) => Kind::Preamble,
        "user" if matches!(origin, "" | "unknown") => Kind::Prompt,
        "user" => Kind::Injected,
        _ => Kind::Preamble,
    }
}

/// Parts as one text with a newline between them, and the layout that splits it again.
#[derive(Default)]
struct Content {
    text: String,
    images: Vec<Image>,
    parts: Vec<Shape>,
}

impl Content {
    fn of(raw: Option<&RawValue>) -> Self {
        match raw {
            Some(list) if list.get().starts_with('[') => parts(raw).into_iter().collect(),
            _ => Self { text: string_or_json(raw), ..Self::default() },
        }
    }

    fn push(&mut self, part: Part) {
        if let Some(url) = &part.image_url {
            self.images.push(image::from_url(url));
            return self.parts.push(Shape::Image { detail: part.detail });
        }
        let text = part.text.as_deref().unwrap_or("[a part that only the model can read]");
        if self.parts.len() > self.images.len() {
            self.text.push('\n');
        }
        self.text.push_str(text);
        self.parts.push(Shape::Text(text.len()));
    }
}

impl FromIterator<Part> for Content {
    fn from_iter<T: IntoIterator<Item = Part>>(parts: T) -> Self {
        let mut content = Self::default();
        parts.into_iter().for_each(|part| content.push(part));
        content
    }
}

fn parts(raw: Option<&RawValue>) -> Vec<Part> {
    let whole = |raw| vec![Part { text: Some(string_or_json(Some(raw))), ..Part::default() }];
    // serde would quote all of a long string in its error.
    let list = |raw: &RawValue| raw.get().starts_with('[').then(|| parse(raw)).flatten();
    raw.map(|raw| list(raw).unwrap_or_else(|| whole(raw))).unwrap_or_default()
}

fn string_or_json(raw: Option<&RawValue>) -> String {
    raw.map(|raw| parse(raw).unwrap_or_else(|| raw.get().to_owned())).unwrap_or_default()
}
