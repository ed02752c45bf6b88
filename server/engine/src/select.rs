//! Naming items: `0,3-5`, `last`, or ids.

use keepsake_core::{ItemId, Kind};

use crate::{Error, Result, Snapshot};

impl Snapshot {
    /// The ids that a comma-separated list names, each once. An id need not be in the window: it may be archived.
    pub fn select(&self, list: &str) -> Result<Vec<ItemId>> {
        let (items, mut ids) = (&self.session.items, Vec::new());
        for part in list.split([',', ' ']).filter(|part| !part.is_empty()) {
            match (part.parse(), part.split_once('-').unwrap_or((part, part))) {
                (Ok(id), _) => ids.push(id),
                (_, (first, last)) => {
                    let (first, last) = (self.place(first)?, self.place(last)?);
                    if first > last {
                        return Err(Error::usage(format!("The range {part} runs backwards")));
                    }
                    ids.extend(items[first..=last].iter().map(|item| item.id));
                }
            }
        }
        let mut seen = rustc_hash::FxHashSet::default();
        ids.retain(|id| seen.insert(*id));
        if ids.is_empty() { Err(not_an_item(list)) } else { Ok(ids) }
    }

    /// The index of one item of the window.
    pub fn place(&self, name: &str) -> Result<usize> {
        let items = &self.session.items;
        let place = match (name.parse::<usize>(), name.parse::<ItemId>()) {
            // The agent's own notices come last more often than not, and no one means them.
            _ if name == "last" => {
                items.iter().rposition(|item| !matches!(item.kind, Kind::Injected | Kind::Preamble | Kind::Reasoning))
            }
            (Ok(index), _) => (index < items.len()).then_some(index),
            (_, Ok(id)) => self.session.index_of(id),
            _ => return Err(not_an_item(name)),
        };
        let count = keepsake_core::text::counted(items.len(), "item");
        place.ok_or_else(|| {
            Error::new(format!("There is no item {name} among the {count} of this window"))
                .hint("`keepsake items` lists them.")
        })
    }
}

fn not_an_item(name: &str) -> Error {
    Error::usage(format!("{name:?} names no item")).hint("Give ids, indexes or ranges, such as `0,3-5` or `last`.")
}
