//! How adapters assemble a window: it numbers the exchanges and pairs calls with results.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Item, ItemId, Kind, Report, Session, text};

#[derive(Clone, Debug, Default)]
pub struct WindowBuilder {
    items: Vec<Item>,
    reports: Vec<Report>,
    ids: FxHashSet<ItemId>,
    calls: FxHashMap<Arc<str>, usize>,
    exchange: u32,
    responding: bool,
}

impl WindowBuilder {
    /// Starts the model's next response. Needed only where one response follows another with just results between.
    pub fn begin_response(&mut self) {
        self.exchange += u32::from(self.responding);
        self.responding = true;
    }

    pub fn push(&mut self, mut item: Item) -> &mut Item {
        if !matches!(item.kind, Kind::Tool | Kind::Answer) && text::digest_id(&item.text).is_some() {
            item.kind = Kind::Summary;
        }
        self.exchange += u32::from(self.responding && !item.kind.is_from_model());
        self.responding = item.kind.is_from_model();
        item.exchange = self.exchange;
        while !self.ids.insert(item.id) {
            item.id = ItemId::derive(item.id.letter(), &[item.id.as_str(), &self.items.len().to_string()]);
        }
        if let Some(call) = &item.call {
            self.calls.insert(call.id.clone(), self.items.len());
        }
        self.items.push_mut(item)
    }

    /// The item that a result belongs to. A result without one is an orphan, which no agent sends.
    pub fn call(&mut self, call_id: &str) -> Option<&mut Item> {
        self.items.get_mut(*self.calls.get(call_id)?)
    }

    /// Records the provider's count for the newest response. A later count for the same response replaces it.
    pub fn report(&mut self, input: u64, output: Option<u64>, exact: bool) {
        let newest_response = || self.items.iter().rfind(|item| item.kind.is_from_model()).map(|item| item.exchange);
        let exchange = if self.responding { Some(self.exchange) } else { newest_response() };
        let Some(exchange) = exchange.filter(|_| input > 0) else { return };
        self.reports.pop_if(|report| report.exchange == exchange);
        self.reports.push(Report { exchange, input, output, exact });
    }

    pub fn items(&self) -> &[Item] {
        &self.items
    }

    /// A session with these items and reports, for the adapter to complete.
    pub fn finish(self) -> Session {
        Session { items: self.items, reports: self.reports, ..Session::default() }
    }
}
