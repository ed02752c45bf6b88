//! The digest: a checkpoint that stands for the history that left the context. It quotes, and never paraphrases.

mod format;
mod ledger;
mod names;

pub use ledger::todo_list;
pub(crate) use ledger::{Source, Sources};

use crate::{Item, ItemId, Task};

/// A digest's content. [`Self::parse`] reads back what [`Self::render`] wrote, so that the next one can merge it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkpoint {
    pub todos: Vec<Task>,
    pub next_step: Vec<Line>,
    /// Facts about the session and the repository, such as an unfinished rebase.
    pub state: Vec<String>,
    /// Most recently used first.
    pub files: Vec<File>,
    /// Names that belong to no one file.
    pub other_names: Vec<String>,
    /// Oldest first, as are the lines below.
    pub calls: Vec<Line>,
    pub errors: Vec<Line>,
    /// Prompts that became references.
    pub prompts: Vec<Line>,
    pub summary: Option<ModelSummary>,
}

/// One line about an item.
#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub id: ItemId,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub path: String,
    pub touch: Touch,
    /// The item to recall for it: its last read, or else its last edit.
    pub id: ItemId,
    /// Most useful first.
    pub names: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Touch {
    Read,
    ChangedByAgent,
    ChangedByUser,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct ModelSummary {
    pub model: String,
    pub text: String,
}

impl Checkpoint {
    /// Stands for `items`, each with whether it is kept beside the checkpoint. `room` is in bytes.
    pub fn of(items: &[(&Item, &crate::Treatment, bool)], earlier: &[Self], room: usize) -> Self {
        let sources = items.iter().map(|&(item, treatment, is_whole)| Source {
            item,
            remains: is_whole.then_some(item),
            is_whole,
            detail: treatment.detail,
            is_unwanted: !is_whole && treatment.policy == crate::Policy::DropOk,
        });
        Sources { items: &sources.collect::<Vec<_>>(), earlier }.checkpoint(room)
    }

    /// Removes all that could have come from `item`.
    pub fn forget(&mut self, item: &Item) {
        let text = item.full_text();
        for lines in [&mut self.next_step, &mut self.calls, &mut self.errors, &mut self.prompts] {
            lines.retain(|line| line.id != item.id);
        }
        self.files.retain(|file| file.id != item.id);
        for names in self.files.iter_mut().map(|file| &mut file.names).chain([&mut self.other_names]) {
            names.retain(|name| !text.contains(name.as_str()));
        }
        self.state.retain(|fact| !fact.contains(item.id.as_str()));
        let own = todo_list(Vec::new(), [&Item { age: 0, ..item.clone() }].into_iter());
        self.todos.retain(|task| !text.contains(&task.text) && own.iter().all(|own| own.text != task.text));
        // A model may have reworded it, so no search could clear its summary.
        self.summary = None;
    }
}
