//! Gathering what the planner needs, from the snapshot, the store and the repository.

use std::borrow::Cow;
use std::path::Path;

use keepsake_core::plan::{Options, Request};
use keepsake_core::secrets::Redactor;
use keepsake_core::{Checkpoint, Effect, Item, ItemId, Outcome, Session, text};
use xxhash_rust::xxh3::xxh3_64;

use super::Wish;
use crate::{Engine, Result, Snapshot, restore};

/// Room for a reply, where the agent has no point of its own: this many tokens, or an eighth of the window.
const REPLY_TOKENS: u64 = 32_000;
/// A budget that any history fits, for a hand-over that only adds.
pub const UNBOUNDED_BUDGET: u64 = 1 << 32;
/// What git leaves in its folder while an operation is unfinished.
const UNFINISHED: [(&str, &str); 6] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("BISECT_LOG", "bisect"),
];

/// Owns what a [`Request`] borrows.
pub(crate) struct Inputs<'a> {
    snapshot: &'a Snapshot,
    session: Cow<'a, Session>,
    options: Options,
    pub redactor: Redactor,
    pub returning: Vec<Item>,
    state: Vec<String>,
    pub written: Option<crate::summarize::Written>,
}

impl<'a> Inputs<'a> {
    pub fn gather(engine: &Engine, snapshot: &'a Snapshot, wish: &Wish) -> Result<Self> {
        snapshot.require_store()?;
        snapshot.settings.require_valid()?;
        let config = &snapshot.settings.config;
        let up_to = wish.up_to.map(|id| snapshot.place(id.as_str())).transpose()?;
        wish.only.iter().flatten().try_for_each(|id| snapshot.place(id.as_str()).map(drop))?;
        let earlier = up_to.map(|last| snapshot.session.items[..=last].iter().map(|item| item.id).collect());
        let mut options = Options {
            budget: wish.budget.or(config.budget),
            keep_recent: wish.keep_recent.or(engine.trigger_record(&snapshot.location)?.keep).or(config.keep_recent),
            profile: wish.profile.unwrap_or(config.profile),
            only: wish.only.as_ref().map(|only| only.iter().copied().collect()).or(earlier),
            order: Vec::new(),
        };
        let mut session = Cow::Borrowed(&snapshot.session);
        // Our copy of the digest has been cleared of anything that was forbidden since.
        if let Some((index, id)) = snapshot.session.digest()
            && let Some(digest) = engine.permitted_digest(snapshot, id)?
            && *digest != *snapshot.session.items[index].text
        {
            session.to_mut().items[index].set_text(digest);
        }
        let mut returning = engine.waiting_pins(snapshot)?;
        if let Some(bring) = &wish.bring {
            let steps = engine.steps(snapshot)?;
            let known = restore::order_of(&steps);
            // What no step of ours saw is from before them all.
            let order = bring.items.iter().filter(|id| !known.contains(id)).chain(&known).copied().collect();
            options = Options { budget: Some(UNBOUNDED_BUDGET), only: Some(Default::default()), order, ..options };
            let mut brought = engine.recall_each(snapshot, &bring.items)?.into_iter().collect::<Result<Vec<_>>>()?;
            if let Some(name) = &bring.pack {
                brought.extend(engine.pack(name)?.arrivals(snapshot));
            }
            returning.retain(|pin| brought.iter().all(|item| item.id != pin.id));
            returning.extend(brought);
            if let Some((index, id)) = snapshot.session.digest().filter(|_| bring.undone > 0) {
                let before = steps.get(bring.undone).map(|step| engine.permitted_digest(snapshot, step.id));
                let checkpoint = Checkpoint::parse(&before.transpose()?.flatten().unwrap_or_default());
                session.to_mut().items[index].set_text(checkpoint.render(id, config.archive));
            }
        }
        let written = wish.written.as_ref().map(|written| written.checked(snapshot));
        Ok(Self {
            snapshot,
            session,
            options,
            redactor: snapshot.redactor(&returning),
            returning,
            state: unfinished_work(snapshot).into_iter().chain(written.as_ref().and_then(|it| it.notice())).collect(),
            written,
        })
    }

    pub fn request(&self, id: ItemId) -> Request<'_> {
        Request {
            id,
            session: &self.session,
            measure: &self.snapshot.measure,
            treatments: &self.snapshot.treatments,
            options: &self.options,
            capabilities: self.snapshot.agent.capabilities(),
            redactor: &self.redactor,
            returning: &self.returning,
            limit: request_limit(self.snapshot),
            state: &self.state,
            summary: self.written.as_ref().and_then(|written| written.summary.as_ref()),
            archived: self.snapshot.settings.config.archive,
        }
    }

    /// Changes when the user's wishes for the first `items` items do, which makes a preview of them out of date.
    pub fn fingerprint(&self, items: usize) -> u64 {
        let config = &self.snapshot.settings.config;
        let treatments = self.snapshot.treatments.iter().take(items);
        let treated: Vec<_> =
            treatments.enumerate().filter(|(_, treatment)| !treatment.decided_by.is_empty()).collect();
        let returning: Vec<ItemId> = self.returning.iter().map(|item| item.id).collect();
        xxh3_64(format!("{treated:?} {returning:?} {} {}", config.redact, config.archive).as_bytes())
    }
}

/// The most that a request may hold, with room left for a reply.
pub fn request_limit(snapshot: &Snapshot) -> Option<u64> {
    let occupancy = &snapshot.occupancy;
    occupancy.compacts_at.or(occupancy.window.map(|window| window - reply_room(window)))
}

pub(crate) fn reply_room(window: u64) -> u64 {
    REPLY_TOKENS.min(window / 8)
}

/// Operations that were begun and not finished, as sentences.
pub(crate) fn unfinished_work(snapshot: &Snapshot) -> Vec<String> {
    let git = git_folder(snapshot.folder());
    let operations = UNFINISHED.iter().filter(|(sign, _)| git.as_ref().is_some_and(|git| git.join(sign).exists()));
    let mut facts: Vec<String> =
        operations.map(|(_, name)| format!("A git {name} is in progress and not finished.")).collect();
    let last_migration = snapshot.allowed_items().rfind(|item| {
        let runs_migration = |line: &str| {
            text::start(line, 200).split([' ', ':']).any(|word| matches!(word, "migrate" | "alembic" | "flyway"))
        };
        item.effects.iter().any(|effect| matches!(effect, Effect::Command { line, .. } if runs_migration(line)))
    });
    if let Some(mut item) = last_migration.filter(|item| item.outcome() != Some(Outcome::Succeeded)).cloned() {
        snapshot.redact([&mut item]);
        facts.push(format!(
            "The last migration command did not finish: [{}] {} => {}",
            item.id,
            item.headline(100),
            item.ending()
        ));
    }
    facts
}

/// In a linked worktree, `.git` is a file that names the folder.
pub(crate) fn git_folder(folder: &Path) -> Option<std::path::PathBuf> {
    let git = crate::files::repository_root(folder).join(".git");
    if git.is_dir() {
        return Some(git);
    }
    Some(git.parent()?.join(std::fs::read_to_string(&git).ok()?.strip_prefix("gitdir:")?.trim()))
}
