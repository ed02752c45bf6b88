//! What the trigger needs to know of a session.

use keepsake_core::trigger::Observation;
use keepsake_core::{Effect, Item, Kind, Outcome, ProblemKind, State, text};
use xxhash_rust::xxh3::xxh3_64;

use crate::Snapshot;
use crate::compact::{git_folder, reply_room, unfinished_work};

/// Words of a command that changes something outside the repository.
const DEPLOYING: [&str; 4] = ["deploy", "rollout", "terraform apply", "helm upgrade"];

/// `is_turn_ending` is a hook's word that the agent, still busy, has finished its turn.
pub fn observe(snapshot: &Snapshot, is_turn_ending: bool) -> Observation {
    let (items, occupancy) = (&snapshot.session.items, &snapshot.occupancy);
    let name = |item: Option<&Item>| item.map_or(0, |item| xxh3_64(item.id.as_str().as_bytes()));
    let mut prompts = items.iter().rev().filter(|item| item.kind == Kind::Prompt);
    let tokens = occupancy.tokens.unwrap_or(0);
    Observation {
        time: jiff::Timestamp::now().as_second(),
        tokens,
        percent: occupancy.percent.unwrap_or(0),
        reply_fits: occupancy.window.is_none_or(|window| tokens + reply_room(window) <= window),
        has_overflowed: snapshot.session.problems.iter().any(|problem| problem.kind == ProblemKind::Overflow),
        turns: [name(prompts.next()), name(prompts.next())],
        input: name(items.last()) ^ items.len() as u64,
        is_at_boundary: is_turn_ending || snapshot.state == State::Idle,
        operation: None,
        is_paid: snapshot.settings.config.summarizer.llm.is_some(),
    }
}

/// An operation that a compaction should not come in the middle of.
pub fn operation(snapshot: &Snapshot) -> Option<String> {
    let is_committing = || git_folder(snapshot.folder()).is_some_and(|git| git.join("index.lock").exists());
    let deploys = |effect: &Effect| matches!(effect, Effect::Command { line, .. } if DEPLOYING.iter().any(|word| text::start(line, 200).contains(word)));
    let mut turn = snapshot.session.items.iter().rev().take_while(|item| item.kind != Kind::Prompt);
    let deploy =
        turn.find(|item| item.effects.iter().any(deploys)).filter(|item| item.outcome() != Some(Outcome::Succeeded));
    let unfinished = unfinished_work(snapshot).into_iter().next();
    unfinished
        .or(is_committing().then(|| "git is at work".to_owned()))
        .or(deploy.map(|_| "a deploy has not finished".to_owned()))
}
