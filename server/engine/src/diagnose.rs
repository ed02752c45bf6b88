//! What is wrong with a session, and what would put it right.

use keepsake_core::text::short_count;
use keepsake_core::{ItemId, Kind, Level, Policy, ProblemKind};

use crate::Snapshot;

/// Providers refuse a request with many images if one has a side longer than this, or is larger than this in base64.
const LONGEST_IMAGE_SIDE: u32 = 2_000;
const LARGEST_IMAGE_BYTES: usize = 5 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Information,
    Warning,
    Error,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    Compact,
    /// [`crate::marking::Change::Discard`] on the item, and then a compaction.
    Discard,
    /// [`crate::Engine::clear_secret`] with this fingerprint if it is none, and a compaction if it is.
    NotASecret(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnosis {
    /// A stable name for the kind of fault.
    pub code: &'static str,
    pub severity: Severity,
    pub message: String,
    /// The item that it is about, if it is not about the whole session.
    pub item: Option<ItemId>,
    /// Where in the transcript, in bytes.
    pub offset: Option<u64>,
    pub remedy: Option<Remedy>,
}

impl Diagnosis {
    fn new(code: &'static str, severity: Severity, message: String, remedy: Option<Remedy>) -> Self {
        Self { code, severity, message, item: None, offset: None, remedy }
    }
}

impl Snapshot {
    /// What concerns the session as a whole. This does not look through its text.
    pub fn diagnose_session(&self) -> Vec<Diagnosis> {
        let problems = self.session.problems.iter().map(|problem| {
            let (code, severity, remedy) = match problem.kind {
                ProblemKind::Damage => ("damaged", Severity::Warning, Some(Remedy::Compact)),
                ProblemKind::Overflow => ("overflow", Severity::Error, Some(Remedy::Compact)),
                ProblemKind::Notice => ("notice", Severity::Information, None),
            };
            Diagnosis {
                offset: problem.offset,
                ..Diagnosis::new(code, severity, self.without_own_secrets(&problem.message).into_owned(), remedy)
            }
        });
        let mistakes = self
            .settings
            .mistakes
            .iter()
            .map(|mistake| Diagnosis::new("settings", Severity::Error, mistake.to_string(), None));
        let store =
            self.store_error.iter().map(|error| Diagnosis::new("store", Severity::Error, error.to_string(), None));
        self.pressure().into_iter().chain(problems).chain(mistakes).chain(store).collect()
    }

    /// Secrets, and items that are too large.
    pub fn diagnose_items(&self) -> Vec<Diagnosis> {
        let mut all = Vec::new();
        for (index, item) in self
            .session
            .items
            .iter()
            .enumerate()
            .filter(|(index, _)| self.treatments[*index].policy == Policy::SummarizeOk)
        {
            let about =
                |diagnosis| Diagnosis { item: Some(item.id), offset: item.offsets.last().copied(), ..diagnosis };
            let tokens = self.measure.tokens[index];
            let is_refused = |image: &&keepsake_core::Image| {
                image.size.is_some_and(|(width, height)| width.max(height) > LONGEST_IMAGE_SIDE)
                    || image.data.len() > LARGEST_IMAGE_BYTES
            };
            let (code, severity, message) = if let Some(image) = item.images.iter().find(is_refused) {
                (
                    "oversized-image",
                    Severity::Warning,
                    format!(
                        "This image {} is large enough for a provider to refuse every request that holds it.",
                        image.label()
                    ),
                )
            } else if item.kind == Kind::Tool && item.text.contains('\0') {
                (
                    "binary-result",
                    Severity::Warning,
                    "This result holds NUL bytes, which a provider may refuse.".to_owned(),
                )
            } else if item.kind == Kind::Tool && tokens > self.settings.config.oversized_tokens {
                (
                    "oversized-result",
                    Severity::Information,
                    format!("This call and its result take ~{} tokens.", short_count(tokens)),
                )
            } else {
                continue;
            };
            all.push(about(Diagnosis::new(code, severity, message, Some(Remedy::Discard))));
        }
        for finding in self.findings() {
            let message = format!(
                "{} {}: rotate it. The provider and the agent's files have it already.",
                finding.kind, finding.masked
            );
            all.extend(finding.items.iter().map(|id| Diagnosis {
                item: Some(*id),
                offset: self.item(*id).and_then(|item| item.offsets.last().copied()),
                ..Diagnosis::new(
                    "secret",
                    Severity::Warning,
                    message.clone(),
                    Some(Remedy::NotASecret(finding.fingerprint.clone())),
                )
            }));
        }
        all
    }

    fn pressure(&self) -> Option<Diagnosis> {
        let occupancy = &self.occupancy;
        let severity = match occupancy.level? {
            Level::Ok => return None,
            Level::Warn => Severity::Warning,
            Level::High => Severity::Error,
        };
        let limit = if occupancy.compacts_at.is_some() { "the agent compacts by itself" } else { "the window is full" };
        let (percent, room) = (occupancy.percent?, short_count(occupancy.room()?));
        let message = format!(
            "The context is {}{percent}% full: {}{room} tokens are left before {limit}.",
            occupancy.sign(),
            occupancy.sign()
        );
        Some(Diagnosis::new("pressure", severity, message, Some(Remedy::Compact)))
    }
}
