//! A setup in the words that every front end uses.

use std::path::Path;

use super::{FileChange, SetupPlan};

/// One file with the lines that change in it, or several that are made or deleted whole.
pub struct Listed<'a> {
    pub subject: String,
    pub lines: &'a [String],
}

impl SetupPlan {
    pub fn title(&self) -> String {
        format!("{} {}", if self.is_removal { "Remove keepsake from" } else { "Set up" }, self.label)
    }

    pub fn listing(&self) -> Vec<Listed<'_>> {
        let are_alike =
            |a: &FileChange, b: &FileChange| a.action == b.action && a.lines.is_empty() && b.lines.is_empty();
        let runs = self.changes.chunk_by(are_alike).map(|run| {
            let FileChange { action, path, lines } = &run[0];
            let holds_all = |folder: &&Path| run.iter().all(|change| change.path.starts_with(folder));
            let place = path.ancestors().find(holds_all).unwrap_or(path).display();
            let count = if run.len() > 1 { format!("{} files in ", run.len()) } else { String::new() };
            Listed { subject: format!("{action} {count}{place}"), lines }
        });
        runs.collect()
    }

    pub fn conclusion(&self) -> String {
        let Self { label, next_step, .. } = self;
        match (self.is_removal, self.changes.is_empty()) {
            (false, true) => format!("{label} is set up already."),
            (true, true) => format!("{label} is not set up."),
            (false, false) => format!("{label} is set up. {next_step}"),
            (true, false) => format!("keepsake is removed from {label}. Your pins and archives stay. {next_step}"),
        }
    }
}
