//! The planner's working copy: each item, and what has been decided for it so far.

use std::borrow::Cow;

use super::abridge::Abridger;
use super::{Action, Decision, Request};
use crate::{Estimator, Item, Kind, Outcome, Policy, Treatment, text};

pub(super) struct Slate<'a> {
    pub request: &'a Request<'a>,
    pub entries: Vec<Entry<'a>>,
    pub abridger: Abridger,
    pub budget: u64,
    pub warnings: Vec<String>,
}

pub(super) struct Entry<'a> {
    /// With its secrets replaced.
    pub original: Item,
    pub treatment: Cow<'a, Treatment>,
    pub remains: Option<Item>,
    pub action: Action,
    pub reason: Cow<'static, str>,
    /// Settled, so that the budget cannot touch it.
    pub is_protected: bool,
    pub is_in_tail: bool,
    pub is_returning: bool,
    /// The estimate of `remains`. Budgets count in estimates, so that they are shares of the text.
    pub size: u64,
    pub measured: u64,
    has_secret: bool,
    estimator: Estimator,
}

impl<'a> Slate<'a> {
    pub fn new(request: &'a Request<'a>) -> Self {
        let window = request.session.items.iter().zip(request.treatments).zip(&request.measure.tokens);
        let mut entries: Vec<Entry> = window
            .map(|((item, treatment), tokens)| Entry::new(request, item, Cow::Borrowed(treatment), *tokens))
            .collect();
        let places: rustc_hash::FxHashMap<_, _> = request.options.order.iter().zip(1..).collect();
        let mut opening = Vec::new();
        for item in request.returning {
            let mut entry = Entry::new(request, item, Cow::Owned(Treatment::default()), 0);
            entry.is_returning = true;
            match entries.iter_mut().find(|other| other.original.id == item.id) {
                Some(stub) => {
                    entry.place_in(stub.original.exchange);
                    *stub = Entry { measured: stub.measured, ..entry };
                }
                None => {
                    // A number that no exchange of the window has keeps it a response of its own.
                    // Items that go back to their places are one response again if they were one.
                    let was_response = places.contains_key(&item.id).then_some(item.exchange | (3 << 30));
                    entry.place_in(was_response.unwrap_or(u32::MAX / 2 + opening.len() as u32));
                    opening.push(entry);
                }
            }
        }
        entries.splice(0..0, opening);
        if !places.is_empty() {
            let unplaced = |entry: &Entry| if entry.is_returning || entry.is_digest() { 0 } else { usize::MAX };
            entries
                .sort_by_cached_key(|entry| places.get(&entry.original.id).copied().unwrap_or_else(|| unplaced(entry)));
        }
        let abridger = Abridger { estimator: request.measure.estimator, archived: request.archived };
        Self { request, entries, abridger, budget: 0, warnings: Vec::new() }
    }

    /// What the budget limits. Standing text and instructions are not ours to shorten.
    pub fn history_tokens(&self) -> u64 {
        let is_aside = |entry: &&Entry| match entry.original.kind {
            Kind::Preamble | Kind::Instructions => true,
            kind => kind == Kind::Injected && entry.is_protected,
        };
        self.entries.iter().filter(|entry| !is_aside(entry)).map(|entry| entry.size).sum()
    }

    /// The next request, but for the digest.
    pub fn request_tokens(&self) -> u64 {
        self.request.measure.unlisted + self.entries.iter().map(Entry::tokens_after).sum::<u64>()
    }
}

impl<'a> Entry<'a> {
    pub fn new(request: &Request<'_>, item: &Item, treatment: Cow<'a, Treatment>, measured: u64) -> Self {
        let (mut original, estimator) = (item.clone(), request.measure.estimator);
        let has_secret = request.redactor.item(&mut original);
        let mut entry = Self {
            remains: Some(original.clone()),
            size: estimator.item(&original),
            original,
            treatment,
            action: Action::Keep,
            reason: "fits the budget".into(),
            is_protected: false,
            is_in_tail: false,
            is_returning: false,
            measured,
            has_secret,
            estimator,
        };
        if entry.is_forbidden() {
            entry
                .remove(Action::Drop, format!("drop_always, by {}: not archived", entry.treatment.origin_of("policy")));
        } else if item.kind == Kind::Reasoning {
            entry.remove(Action::Drop, "reasoning is bound to the history before it");
        } else if entry.is_digest() {
            entry.remove(Action::Fold, "merged into the new digest");
        } else if entry.treatment.is_discarded() {
            entry.remove(Action::Drop, "discarded");
        } else if item.call.is_none()
            && item.images.is_empty()
            && item.native.record.is_none()
            && item.text.trim().is_empty()
        {
            entry.remove(Action::Drop, "empty");
        }
        entry
    }

    fn place_in(&mut self, exchange: u32) {
        self.original.exchange = 0;
        self.remains.iter_mut().for_each(|item| item.exchange = exchange);
    }

    pub fn is_forbidden(&self) -> bool {
        self.treatment.is_forbidden()
    }

    pub fn is_digest(&self) -> bool {
        self.original.kind == Kind::Summary && text::digest_id(&self.original.text).is_some()
    }

    pub fn is_unwanted(&self) -> bool {
        self.treatment.policy == Policy::DropOk && self.remains.is_none()
    }

    pub fn is_whole(&self) -> bool {
        self.action == Action::Keep
    }

    /// Whether the budget may still shorten it.
    pub fn is_open(&self) -> bool {
        !self.is_protected && self.remains.is_some()
    }

    pub fn is_reduced(&self) -> bool {
        !self.is_whole() && !matches!(self.original.kind, Kind::Reasoning | Kind::Summary)
    }

    /// Whether the user wants this change for its own sake, however few tokens it frees.
    pub fn is_change_wanted(&self) -> bool {
        self.has_secret || self.is_forbidden() || self.is_returning || (self.is_unwanted() && self.treatment.is_marked)
    }

    pub fn protect(&mut self, reason: impl Into<Cow<'static, str>>) {
        if self.is_open() {
            self.is_protected = true;
            if self.is_whole() {
                self.reason = reason.into();
            }
        }
    }

    pub fn remove(&mut self, action: Action, reason: impl Into<Cow<'static, str>>) {
        (self.remains, self.size, self.action, self.reason) = (None, 0, action, reason.into());
    }

    /// Takes the shorter form, if there is one and it is shorter than what remains now.
    pub fn shorten(&mut self, shorter: Option<Item>, action: Action, reason: impl Into<Cow<'static, str>>) {
        let (Some(mut shorter), Some(remains)) = (shorter, &self.remains) else { return };
        let size = self.estimator.item(&shorter);
        if size < self.size || shorter.images.len() < remains.images.len() {
            shorter.exchange = remains.exchange;
            (self.remains, self.size, self.action, self.reason) = (Some(shorter), size, action, reason.into());
        }
    }

    pub fn tokens_after(&self) -> u64 {
        if self.is_whole() && !self.has_secret && !self.is_returning { self.measured } else { self.size }
    }

    pub fn decision(&self) -> Decision {
        let (action, reason) = match self.is_whole() && self.has_secret {
            true => (Action::Redact, format!("{}, with forbidden text replaced", self.reason)),
            false => (self.action, self.reason.to_string()),
        };
        Decision {
            id: self.original.id,
            action,
            reason,
            tokens_before: self.measured,
            tokens_after: self.tokens_after(),
        }
    }

    pub fn into_successor(self) -> Option<Item> {
        let mut item = self.remains?;
        if item.outcome() == Some(Outcome::Pending) {
            item.set_result("[No result was recorded. The call may have been interrupted.]", Outcome::Failed);
        }
        item.age += 1;
        item.offsets.clear();
        Some(item)
    }
}
