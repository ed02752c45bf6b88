//! The planner: a pure function from a window, marks and a budget to one decision for each item.

mod abridge;
mod carry;
mod options;
mod protect;
mod reduce;
mod slate;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use carry::Changed;
pub use options::{KeepRecent, Options, Profile};

use crate::digest::{ModelSummary, Source, Sources};
use crate::secrets::Redactor;
use crate::{Capabilities, Checkpoint, Item, ItemId, Journal, Kind, Measure, Session, Treatment, text};
use slate::Slate;

/// Below this many tokens, or this share of the history, a compaction costs more than it gives.
const LEAST_GAIN: u64 = 200;
const LEAST_GAIN_SHARE: f64 = 0.05;

/// All that a plan depends on.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Names the plan and its digest.
    pub id: ItemId,
    pub session: &'a Session,
    pub measure: &'a Measure,
    /// One for each item.
    pub treatments: &'a [Treatment],
    pub options: &'a Options,
    pub capabilities: Capabilities,
    /// Knows the window's secrets, and the text of its `drop_always` items.
    pub redactor: &'a Redactor,
    /// Items to put into the context: pinned notes, lost pins, restored items. A digest among them is merged.
    pub returning: &'a [Item],
    /// The most that the next request may hold, with room left for a reply.
    pub limit: Option<u64>,
    /// Facts for the checkpoint that the transcript does not have, such as an unfinished rebase.
    pub state: &'a [String],
    pub summary: Option<&'a ModelSummary>,
    /// Whether removed items will be archived, so that stubs can promise a recall.
    pub archived: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Keep,
    /// Part of its text stays.
    Clip,
    /// Still a call and a result, with a reference in place of the bulk.
    Stub,
    /// Leaves the history, and counts towards the digest.
    Fold,
    Drop,
    /// Stays, but for its secrets.
    Redact,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Keep => "keep",
            Self::Clip => "clip",
            Self::Stub => "stub",
            Self::Fold => "fold",
            Self::Drop => "drop",
            Self::Redact => "redact",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    pub id: ItemId,
    pub action: Action,
    pub reason: String,
    pub tokens_before: u64,
    pub tokens_after: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub id: ItemId,
    /// One for each item of the window, in order, after those for returning items.
    pub decisions: Vec<Decision>,
    /// The preamble, the digest, then the kept items in their order.
    pub history: Vec<Item>,
    pub journal: Journal,
    /// Both count the whole request, with the system prompt and tools.
    pub before: u64,
    pub after: u64,
    pub budget: u64,
    /// How many of the newest results had to be cut to fit the window.
    pub clips: usize,
    pub warnings: Vec<String>,
    /// Why this plan is not worth applying, if it is not.
    pub no_gain: Option<String>,
    /// What the window was, to notice when it changes.
    covered: Vec<carry::Witness>,
}

impl Plan {
    pub fn new(request: &Request<'_>) -> Self {
        let mut slate = Slate::new(request);
        protect::apply(&mut slate);
        let digest_room = reduce::to_budget(&mut slate);
        let digest = write_digest(&slate, digest_room);
        let digest_tokens = request.measure.estimator.item(&digest);
        let clips = reduce::to_limit(&mut slate, digest_tokens);
        let (before, after) = (request.measure.total.unwrap_or(0), slate.request_tokens() + digest_tokens);
        let no_gain = no_gain(&slate, before, after);

        let decisions = slate.entries.iter().map(slate::Entry::decision).collect();
        let mut history: Vec<Item> = slate.entries.into_iter().filter_map(slate::Entry::into_successor).collect();
        // Standing text that came later, such as a change of date, keeps its place only in this order.
        history.sort_by_key(|item| item.kind != Kind::Preamble);
        history.insert(history.partition_point(|item| item.kind == Kind::Preamble), digest);
        Self {
            id: request.id,
            decisions,
            journal: Journal::of(&history, request.measure.calibration(request.session)),
            history,
            before,
            after,
            budget: slate.budget,
            clips,
            warnings: slate.warnings,
            no_gain,
            covered: request.session.items.iter().map(carry::Witness::of).collect(),
        }
    }

    pub fn digest(&self) -> &Item {
        self.history.iter().find(|item| item.id == self.id).expect("every plan has a digest")
    }
}

fn write_digest(slate: &Slate<'_>, room: u64) -> Item {
    let request = slate.request;
    let usable = slate.entries.iter().filter(|entry| !entry.is_forbidden() && !entry.is_digest());
    let items: Vec<Source> = usable
        .map(|entry| Source {
            item: &entry.original,
            remains: entry.remains.as_ref(),
            is_whole: entry.is_whole(),
            detail: entry.treatment.detail,
            is_unwanted: entry.is_unwanted(),
        })
        .collect();
    let digests = slate.entries.iter().filter(|entry| entry.is_digest() && !entry.is_forbidden());
    let mut earlier: Vec<Checkpoint> = digests.map(|entry| Checkpoint::parse(&entry.original.text)).collect();
    for forbidden in slate.entries.iter().filter(|entry| entry.is_forbidden() && entry.original.age > 0) {
        earlier.iter_mut().for_each(|checkpoint| checkpoint.forget(&forbidden.original));
    }
    let mut checkpoint = Sources { items: &items, earlier: &earlier }.checkpoint(request.measure.estimator.bytes(room));
    let mode = request.session.permission_mode.iter().map(|mode| format!("Permission mode: {mode}"));
    checkpoint.state = mode.chain(request.state.iter().cloned()).map(|fact| text::one_line(&fact, 300)).collect();
    checkpoint.summary = request.summary.cloned().or(checkpoint.summary);
    let text = checkpoint.render(request.id, request.archived);
    Item { id: request.id, ..Item::new(Kind::Summary, &[], request.redactor.text(&text)) }
}

fn no_gain(slate: &Slate<'_>, before: u64, after: u64) -> Option<String> {
    let request = slate.request;
    let baseline = request.measure.calibration(request.session).baseline.unwrap_or(0);
    let history = before.saturating_sub(baseline);
    let least = LEAST_GAIN.max((history as f64 * LEAST_GAIN_SHARE) as u64);
    let is_damaged = request.session.problems.iter().any(|problem| problem.kind == crate::ProblemKind::Damage);
    let is_wanted = is_damaged || request.summary.is_some() || slate.entries.iter().any(slate::Entry::is_change_wanted);
    if request.session.items.is_empty() && request.returning.is_empty() {
        return Some("Nothing to gain: the session is empty.".to_owned());
    }
    if is_wanted || before.saturating_sub(after) >= least {
        return None;
    }
    let [history, budget, baseline] = [history, slate.budget, baseline].map(text::short_count);
    let cause = match slate.entries.iter().any(|entry| entry.is_reduced()) || slate.history_tokens() > slate.budget {
        true => format!(
            "nearly all of the history (~{history} tokens) is prompts, pins, the digest and the newest exchanges, which stay"
        ),
        false => format!("the history (~{history} tokens) already fits the budget of {budget}"),
    };
    Some(format!("Nothing to gain: {cause}. The system prompt and tools take ~{baseline} whatever is removed."))
}
