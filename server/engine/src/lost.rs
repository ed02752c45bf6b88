//! What the agent's own compaction lost.

use keepsake_core::{Item, Kind, Policy, Rule};

use crate::marking::Change;
use crate::{Engine, Result, Snapshot};

impl Engine {
    /// The pins and prompts whose words the agent's own compaction left out of this window. It reads the one before.
    pub fn lost(&self, snapshot: &Snapshot) -> Result<Vec<Item>> {
        let session = &snapshot.session;
        let is_the_agents = snapshot.follows_agents_compaction();
        let Some(before) = is_the_agents.then(|| self.earlier(&snapshot.location, 1)).transpose()?.flatten() else {
            return Ok(Vec::new());
        };
        let mattered = before.session.items.iter().zip(&before.treatments).filter(|(item, treatment)| {
            treatment.is_pinned() || item.kind == Kind::Prompt && treatment.policy == Policy::SummarizeOk
        });
        let mut lost: Vec<Item> =
            mattered.map(|(item, _)| item).filter(|item| !item.abridged && !session.says(item)).cloned().collect();
        before.redact(&mut lost);
        Ok(lost)
    }

    /// Has the next compaction put what was lost into the context. A marked pin returns without this.
    pub fn want_lost(&self, snapshot: &Snapshot) -> Result<()> {
        let mut lost = self.lost(snapshot)?;
        lost.retain(|item| !snapshot.marks.contains_key(&item.id));
        lost.iter_mut().for_each(|item| item.age = 0);
        let once = Rule { keep_verbatim_until: Some(1), ..Rule::default() };
        self.change_marks(snapshot, &lost, &Change::Rule(once)).map(drop)
    }
}
