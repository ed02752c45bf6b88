//! How likely a compaction is to disturb the work at this moment.

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::digest::todo_list;
use crate::{Checkpoint, Effect, Kind, Measure, Session, TaskStatus, Treatment};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RiskLevel {
    Low,
    Medium,
    High,
    Critical,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Risk {
    /// From 0 to 100. The weights are a judgement, and were not fitted to outcomes.
    pub score: u64,
    pub level: RiskLevel,
    pub pinned_percent: u64,
    pub pending_steps: usize,
    pub files_changed_by_user: usize,
    /// Questions in an answer that the user has not replied to.
    pub open_questions: usize,
}

impl Risk {
    pub fn of(session: &Session, measure: &Measure, treatments: &[Treatment]) -> Self {
        let items = &session.items;
        let pinned = treatments.iter().zip(&measure.tokens).filter(|(treatment, _)| treatment.is_pinned());
        let pinned_percent =
            (pinned.map(|(_, tokens)| tokens * 100).sum::<u64>()).checked_div(measure.total.unwrap_or(0)).unwrap_or(0);
        let earlier =
            session.digest().map(|(index, _)| Checkpoint::parse(&items[index].text).todos).unwrap_or_default();
        let is_open = |status| matches!(status, TaskStatus::Pending | TaskStatus::InProgress);
        let pending_steps = todo_list(earlier, items.iter()).iter().filter(|task| is_open(task.status)).count();
        let changes =
            items.iter().flat_map(|item| &item.effects).filter(|effect| matches!(effect, Effect::UserEdit { .. }));
        let files_changed_by_user = changes.filter_map(Effect::path).collect::<FxHashSet<_>>().len();
        let last_words = items.iter().rfind(|item| matches!(item.kind, Kind::Prompt | Kind::Answer | Kind::Tool));
        let lines =
            last_words.filter(|item| item.kind == Kind::Answer).into_iter().flat_map(|answer| answer.text.lines());
        let open_questions = lines.filter(|line| line.trim_end().ends_with('?')).count();

        let weighed = |count: usize, each: u64, most: u64| (count as u64 * each).min(most);
        let score = pinned_percent.min(40)
            + weighed(pending_steps, 5, 25)
            + weighed(files_changed_by_user, 5, 20)
            + weighed(open_questions, 10, 15);
        let level = match score {
            0..25 => RiskLevel::Low,
            25..50 => RiskLevel::Medium,
            50..75 => RiskLevel::High,
            _ => RiskLevel::Critical,
        };
        Self { score, level, pinned_percent, pending_steps, files_changed_by_user, open_questions }
    }
}
