//! Every compaction along a lineage: ours from the store, and the agent's from its own files.

use std::path::PathBuf;

use jiff::Timestamp;
use keepsake_core::plan::{Action, Decision};
use keepsake_core::{ItemId, NativeCompaction, State, text};
use serde::{Deserialize, Serialize};

use crate::store::{compactions, lineage};
use crate::{Engine, Error, Location, Result, Snapshot, files};

/// Numbering a compaction takes a scan of the lineage's transcripts. `status` does without beyond this size.
const QUICK_SCAN_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum By {
    #[default]
    Keepsake,
    Agent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    Queued,
    #[default]
    Running,
    /// Written as a new session, which no agent has opened yet.
    AwaitingResume,
    Done,
    Skipped,
    Cancelled,
    Failed,
}

impl Phase {
    /// Whether it made a new history. Only those compactions have a number.
    pub fn took_effect(self) -> bool {
        matches!(self, Self::AwaitingResume | Self::Done)
    }

    pub fn is_unfinished(self) -> bool {
        matches!(self, Self::Queued | Self::Running | Self::AwaitingResume)
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::AwaitingResume => "awaiting resume",
            Self::Done => "done",
            Self::Skipped => "skipped",
            Self::Cancelled => "cancelled",
            Self::Failed => "failed",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionRef {
    pub id: String,
    pub path: PathBuf,
}

/// Whatever is unknown is absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Compaction {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<usize>,
    pub by: By,
    pub phase: Phase,
    /// The id of our plan and digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<ItemId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pre_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub post_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pre_items: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub post_items: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clips: Option<usize>,
    /// `passed`, or `repaired`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summarizer: Option<crate::summarize::Report>,
    /// What the user chose that is not the default.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The id of the session that was compacted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The new session, if one was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resume_command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
}

impl Compaction {
    fn native(native: &NativeCompaction, snapshot: &Snapshot, source: &str) -> Self {
        let clean = |text: &str| snapshot.without_own_secrets(text).into_owned();
        Self {
            by: By::Agent,
            phase: if native.error.is_some() { Phase::Failed } else { Phase::Done },
            time: native.time,
            trigger: native.trigger.clone(),
            pre_tokens: native.pre_tokens,
            post_tokens: native.post_tokens,
            duration_ms: native.duration_ms,
            error: native.error.as_deref().map(clean),
            source: Some(source.to_owned()),
            summary: native.summary.as_deref().map(clean),
            ..Self::default()
        }
    }

    /// Without its summary, which can be long.
    #[must_use]
    pub fn brief(self) -> Self {
        Self { summary: None, ..self }
    }

    pub fn took(&self) -> Option<String> {
        self.duration_ms.map(|ms| if ms < 1_000 { format!("{ms} ms") } else { format!("{:.1} s", ms as f64 / 1e3) })
    }

    /// `15.3k → ~2.8k tokens`, with `?` for a count that is unknown.
    pub fn figures(&self) -> String {
        let sign = if self.by == By::Keepsake { "~" } else { "" };
        let before = self.pre_tokens.map_or("?".to_owned(), text::short_count);
        let after = self.post_tokens.map_or("?".to_owned(), |tokens| format!("{sign}{}", text::short_count(tokens)));
        format!("{before} → {after} tokens")
    }

    /// One line that says who did what, and how it ended.
    pub fn headline(&self) -> String {
        let number = self.number.map(|number| format!(" {number}")).unwrap_or_default();
        let by = if self.by == By::Keepsake { "keepsake" } else { "the agent" };
        let clips =
            self.clips.filter(|clips| *clips > 0).map(|clips| format!(", {} clipped", text::counted(clips, "result")));
        let outcome = match (self.phase, &self.error) {
            (phase, Some(error)) => format!(" {}: {}", phase.label(), text::one_line(error, 300)),
            (Phase::Done, _) => format!(": {}", self.figures()),
            (Phase::AwaitingResume, _) => format!(": {}, awaiting resume", self.figures()),
            (phase, _) => format!(" {}", phase.label()),
        };
        let summarizer = self.summarizer.as_ref().map(crate::summarize::Report::clause).unwrap_or_default();
        format!("Compaction{number} by {by}{outcome}{}{summarizer}", clips.unwrap_or_default())
    }
}

/// The agent's file also shows our live hand-overs, which the store tells better.
fn is_the_agents_own(native: &NativeCompaction) -> bool {
    native.summary.as_deref().and_then(text::digest_id).is_none()
}

impl Engine {
    /// Newest first, with summaries.
    pub fn history(&self, snapshot: &Snapshot) -> Result<Vec<Compaction>> {
        let mut history = self.numbered_compactions(snapshot)?;
        // A summary can repeat a password that only its place in the window gives away.
        let redactor = std::cell::LazyCell::new(|| snapshot.redactor(&[]));
        for summary in history.iter_mut().filter_map(|compaction| compaction.summary.as_mut()) {
            *summary = redactor.text(summary).into_owned();
        }
        Ok(history)
    }

    fn numbered_compactions(&self, snapshot: &Snapshot) -> Result<Vec<Compaction>> {
        snapshot.require_store()?;
        let mut all = self.our_compactions(snapshot, u32::MAX)?;
        all.reverse();
        let others = self.relatives(snapshot)?.into_iter();
        // A session that is gone takes the agent's own compactions with it, and nothing else.
        let others = others.filter_map(|location| Some((self.native_compactions(&location).ok()?, location.id)));
        for (natives, source) in
            others.chain([(self.native_compactions(&snapshot.location)?, snapshot.location.id.clone())])
        {
            all.extend(
                natives
                    .iter()
                    .filter(|native| is_the_agents_own(native))
                    .map(|native| Compaction::native(native, snapshot, &source)),
            );
        }
        all.sort_by_key(|compaction| compaction.time);
        for (index, compaction) in all.iter_mut().filter(|compaction| compaction.phase.took_effect()).enumerate() {
            compaction.number = Some(index + 1);
        }
        all.reverse();
        Ok(all)
    }

    /// The other sessions of the lineage whose files are there.
    fn relatives(&self, snapshot: &Snapshot) -> Result<Vec<Location>> {
        let members = self.store.read(|db| snapshot.lineage.map_or(Ok(Vec::new()), |id| lineage::members(db, id)))?;
        let others = members.into_iter().filter(|(_, id, _)| *id != snapshot.location.id);
        let locate =
            |(agent, id, path): (String, _, _)| Location::of_file(keepsake_agents::named(&agent)?.name(), id, path);
        Ok(others.flat_map(locate).collect())
    }

    fn is_quick_to_number(&self, snapshot: &Snapshot) -> bool {
        // A session that is followed has grown since it was located.
        let grown = snapshot.session.items.iter().rev().find_map(|item| item.offsets.last().copied());
        let others =
            self.relatives(snapshot).into_iter().flatten().filter(|other| other.path != snapshot.location.path);
        snapshot.location.size.max(grown.unwrap_or(0)) + others.map(|other| other.size).sum::<u64>() <= QUICK_SCAN_BYTES
    }

    pub fn show(&self, snapshot: &Snapshot, number: usize) -> Result<Compaction> {
        let history = self.history(snapshot)?;
        let count = text::counted(history.iter().filter_map(|compaction| compaction.number).count(), "compaction");
        let found = history.into_iter().find(|compaction| compaction.number == Some(number));
        found.ok_or_else(|| {
            Error::new(format!("There is no compaction {number}: this session has had {count}"))
                .hint("`keepsake history` lists them.")
        })
    }

    /// What one of our compactions did with each item.
    pub fn decisions(&self, id: ItemId) -> Result<Vec<Decision>> {
        self.store.read(|db| compactions::decisions(db, id))
    }

    /// The newest of [`Self::history`], at a cost that does not grow with the transcript.
    pub fn last_compaction(&self, snapshot: &Snapshot) -> Option<Compaction> {
        let recorded = self.last_recorded(snapshot);
        self.relayed(snapshot, recorded.as_ref()).or(recorded)
    }

    fn last_recorded(&self, snapshot: &Snapshot) -> Option<Compaction> {
        let ours = self.our_compactions(snapshot, 1).ok().and_then(|mut ours| ours.pop());
        let native = snapshot.session.compactions.iter().rfind(|native| is_the_agents_own(native));
        let native = native.map(|native| Compaction::native(native, snapshot, &snapshot.location.id));
        let last = native
            .into_iter()
            .chain(ours)
            .chain(self.agent_compacting(snapshot))
            .max_by_key(|compaction| compaction.time)?;
        let numbered = (last.phase.took_effect() && self.is_quick_to_number(snapshot))
            .then(|| self.numbered_compactions(snapshot).ok())
            .flatten();
        let same = numbered.into_iter().flatten().find(|numbered| (numbered.time, numbered.by) == (last.time, last.by));
        Some(Compaction { number: same.and_then(|same| same.number), ..last })
    }

    pub(crate) fn our_compactions(&self, snapshot: &Snapshot, most: u32) -> Result<Vec<Compaction>> {
        let Some(lineage) = snapshot.lineage else { return Ok(Vec::new()) };
        let mut ours = self.store.read(|db| compactions::of(db, lineage, most))?;
        for compaction in &mut ours {
            if self.settle_live(snapshot, compaction) {
                continue;
            }
            if let (Some(id), Some(phase)) = (compaction.id, self.phase_reached(snapshot, compaction)) {
                compaction.phase = phase;
                compaction.error = (phase == Phase::Failed)
                    .then(|| "its process ended before the new history was handed over".to_owned());
                let recorded = self.store.write(|db| compactions::put(db, lineage, id, compaction));
                recorded.unwrap_or_else(|error| tracing::debug!("the phase was not recorded: {error}"));
                if let Some(new) = compaction.session.as_ref().filter(|_| phase == Phase::Failed) {
                    files::remove_abandoned_beside(&new.path);
                }
            }
            if compaction.phase == Phase::Failed {
                (compaction.session, compaction.resume_command) = (None, None);
            }
        }
        Ok(ours)
    }

    /// The phase that the agent's store shows a compaction to have reached, if that is not the one on record.
    fn phase_reached(&self, snapshot: &Snapshot, compaction: &Compaction) -> Option<Phase> {
        let is_abandoned = match compaction.phase {
            Phase::Running => !self.is_leased(snapshot.agent.name(), compaction.source.as_ref()?),
            // An agent's own program can go on writing the session after our process has ended.
            Phase::Failed => compaction.session.is_some(),
            _ => false,
        };
        if !is_abandoned && compaction.phase != Phase::AwaitingResume {
            return None;
        }
        let other;
        let target = match &compaction.session {
            Some(new) if new.id != snapshot.location.id => {
                other = Location::of_file(snapshot.agent.name(), new.id.clone(), new.path.clone())
                    .and_then(|location| self.snapshot(&location))
                    .ok();
                other.as_ref()
            }
            _ => Some(snapshot),
        };
        let is_in_use = |target: &Snapshot| {
            target.state != State::Ended
                || target.session.items.iter().any(|item| item.age == 0 && item.kind.is_from_model())
        };
        // A file appears whole. In the source's own database, a session can stop short of its last item.
        let is_short = |target: &Snapshot| {
            let decisions = compaction.id.and_then(|id| self.decisions(id).ok()).unwrap_or_default();
            let last = decisions.iter().rfind(|decision| decision.action == Action::Keep);
            target.location.path == snapshot.location.path
                && last.is_some_and(|last| target.session.index_of(last.id).is_none())
        };
        let phase = match target.map(|target| (target, target.session.digest().map(|(_, id)| id) == compaction.id)) {
            Some((target, _)) if is_abandoned && is_short(target) => Phase::Failed,
            Some((target, true)) if compaction.session.is_some() && !is_in_use(target) => Phase::AwaitingResume,
            Some((_, true)) => Phase::Done,
            Some((target, false)) if !is_abandoned && !target.session.items.is_empty() => Phase::Done,
            _ if is_abandoned => Phase::Failed,
            _ => return None,
        };
        (phase != compaction.phase).then_some(phase)
    }
}
