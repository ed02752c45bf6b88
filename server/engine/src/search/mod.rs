//! Finding items, in the context or out of it.

mod archived;
mod terms;

use keepsake_core::{Item, ItemId, Kind};
use serde::{Deserialize, Serialize};

use crate::{Engine, Error, Result, Snapshot};

const LONGEST_QUERY_BYTES: usize = 1_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reach {
    /// This session, with those that it continues.
    #[default]
    Lineage,
    /// Also the archives of this project's other sessions.
    Project,
    /// Also every other archive.
    Machine,
}

#[derive(Clone, Debug)]
pub struct Query {
    /// An item must hold all of them. They are text, whatever they look like.
    pub words: String,
    pub reach: Reach,
    pub kind: Option<Kind>,
    pub tag: Option<String>,
    /// Part of the path of a file that the item read or changed.
    pub path: Option<String>,
    pub limit: usize,
    /// Also read what the agent's own compactions removed, which takes a scan of its transcript.
    pub reads_earlier_windows: bool,
}

impl Query {
    pub fn new(words: &str) -> Self {
        let words = words.trim().to_owned();
        Self { words, reach: Reach::Lineage, kind: None, tag: None, path: None, limit: 20, reads_earlier_windows: true }
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hit {
    pub id: ItemId,
    /// One printable line.
    pub snippet: String,
    pub kind: Kind,
    /// Whether the context holds it in full.
    pub in_context: bool,
    /// The session whose archive has it, if that is another one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
}

impl Hit {
    /// Where the item is, in a word or two.
    pub fn place(&self) -> &str {
        self.session.as_deref().unwrap_or(if self.in_context { "in context" } else { "removed" })
    }
}

/// An item that matches, with nothing forbidden in it.
struct Found {
    item: Item,
    /// Lower is better.
    rank: (Likeness, bool),
    in_context: bool,
    session: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    AsTyped,
    Words,
    PartsOfWords,
}

/// A query in lower case, and what it has found so far.
struct Search<'a> {
    query: &'a Query,
    typed: String,
    words: Vec<String>,
    parts: Vec<String>,
    found: Vec<Found>,
    taken: rustc_hash::FxHashSet<ItemId>,
}

/// All that an item can be found by.
fn searched_text(item: &Item) -> String {
    item.paths().fold(item.full_text().into_owned(), |text, path| text + "\n" + path)
}

impl<'a> Search<'a> {
    fn new(query: &'a Query) -> Self {
        let words = || terms::words(&query.words);
        Self {
            query,
            typed: query.words.to_lowercase(),
            words: words().map(terms::term).collect(),
            parts: words().flat_map(terms::parts).map(terms::term).collect(),
            found: Vec::new(),
            taken: Default::default(),
        }
    }

    fn likeness(&self, item: &Item) -> Option<Likeness> {
        let Query { kind, path, .. } = self.query;
        let is_wanted = kind.map_or(item.kind != Kind::Preamble, |kind| kind == item.kind)
            && path.as_ref().is_none_or(|part| item.paths().any(|path| path.contains(part)))
            && !self.taken.contains(&item.id);
        let text = is_wanted.then(|| searched_text(item).to_lowercase())?;
        let holds = |all: &[String]| !all.is_empty() && all.iter().all(|word| text.contains(word));
        if text.contains(&self.typed) || self.typed == item.id.as_str() {
            Some(Likeness::AsTyped)
        } else if holds(&self.words) {
            Some(Likeness::Words)
        } else {
            holds(&self.parts).then_some(Likeness::PartsOfWords)
        }
    }

    /// Takes the item if it matches once its forbidden text is replaced, so that a hit cannot confirm a secret.
    fn offer(&mut self, item: &Item, redact: impl FnOnce(&mut Item) -> bool) -> Option<&mut Found> {
        let (likeness, mut item) = (self.likeness(item)?, item.clone());
        let likeness = if redact(&mut item) { self.likeness(&item)? } else { likeness };
        self.taken.insert(item.id);
        // What was said comes before the bulk of tool output.
        let rank = (likeness, !matches!(item.kind, Kind::Prompt | Kind::Answer));
        self.found.push(Found { item, rank, in_context: false, session: None });
        self.found.last_mut()
    }

    fn look_through(&mut self, window: &Snapshot, is_live: bool) {
        let redactor = std::cell::LazyCell::new(|| window.redactor(&[]));
        for (item, treatment) in window.session.items.iter().zip(&window.treatments).rev() {
            if treatment.is_forbidden() {
                self.taken.insert(item.id);
            } else if !item.abridged
                && self.query.tag.as_ref().is_none_or(|tag| treatment.tags.contains(tag))
                && let Some(found) = self.offer(item, |item| redactor.item(item))
            {
                found.in_context = is_live;
            }
        }
    }
}

impl Engine {
    /// The best hits first, and among equals the newest. Without a session, only archives are searched.
    pub fn search<'a>(&self, snapshot: impl Into<Option<&'a Snapshot>>, query: &Query) -> Result<Vec<Hit>> {
        if query.words.len() > LONGEST_QUERY_BYTES {
            return Err(Error::usage(format!("A search takes up to {LONGEST_QUERY_BYTES} bytes of text")));
        }
        if query.words.is_empty() && query.kind.is_none() && query.tag.is_none() && query.path.is_none() {
            return Err(
                Error::usage("There is nothing to search for").hint("Give some words, a path, a tag or a kind.")
            );
        }
        let (snapshot, mut search) = (snapshot.into(), Search::new(query));
        if let Some(snapshot) = snapshot {
            snapshot.require_store()?;
            snapshot.settings.require_valid()?;
            search.look_through(snapshot, true);
        }
        self.search_archives(snapshot, &mut search)?;
        if let Some(snapshot) = snapshot.filter(|it| it.session.has_earlier && query.reads_earlier_windows) {
            let mut windows = self.earlier_windows(snapshot);
            while search.found.len() < query.limit
                && let Some(window) = windows.next().transpose()?
            {
                search.look_through(&window, false);
            }
        }
        search.found.sort_by_key(|found| found.rank);
        let needles = || std::iter::once(&search.typed).chain(&search.words).chain(&search.parts);
        let hit = |found: &Found| Hit {
            id: found.item.id,
            snippet: terms::snippet(&searched_text(&found.item), needles()),
            kind: found.item.kind,
            in_context: found.in_context,
            session: found.session.clone(),
        };
        Ok(search.found.iter().take(query.limit).map(hit).collect())
    }
}
