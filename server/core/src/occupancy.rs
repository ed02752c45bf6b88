//! The one number that the gauge, the trigger, the CLI and the preview all read, and what makes it up.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{Item, Measure, Window, WindowSource};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Basis {
    Measured,
    Estimated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Level {
    Ok,
    Warn,
    High,
}

/// Where the levels start, in percent of [`Occupancy::limit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Levels {
    pub warn: u8,
    pub high: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Occupancy {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    pub basis: Basis,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window_source: Option<WindowSource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compacts_at: Option<u64>,
    /// Of [`Self::limit`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub percent: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub level: Option<Level>,
}

impl Occupancy {
    pub fn new(
        tokens: Option<u64>,
        basis: Basis,
        window: Option<Window>,
        compacts_at: Option<u64>,
        levels: Levels,
    ) -> Self {
        let limit = compacts_at.or(window.map(|window| window.tokens));
        let percent = tokens.zip(limit).and_then(|(tokens, limit)| tokens.saturating_mul(100).checked_div(limit));
        let level = percent.map(|percent| match percent {
            _ if percent >= levels.high.into() => Level::High,
            _ if percent >= levels.warn.into() => Level::Warn,
            _ => Level::Ok,
        });
        let (window, window_source) = window.map(|window| (window.tokens, window.source)).unzip();
        Self { tokens, basis, window, window_source, compacts_at, percent, level }
    }

    /// Where the agent would compact by itself, or else the window.
    pub fn limit(&self) -> Option<u64> {
        self.compacts_at.or(self.window)
    }

    pub fn room(&self) -> Option<u64> {
        Some(self.limit()?.saturating_sub(self.tokens?))
    }

    /// `~` before an estimate, and nothing before a measurement.
    pub fn sign(&self) -> &'static str {
        if self.basis == Basis::Estimated { "~" } else { "" }
    }
}

impl Window {
    /// A request that the provider accepted proves the window to be at least that large.
    #[must_use]
    pub fn raised_to_hold(self, largest_request: u64) -> Self {
        let tokens = match self.source {
            _ if largest_request <= self.tokens => return self,
            // A table's guess that proves too small means the model's long-context variant.
            WindowSource::Table => largest_request.checked_next_multiple_of(1_000_000).unwrap_or(largest_request),
            _ => largest_request,
        };
        Self { tokens, source: WindowSource::Usage }
    }
}

/// What fills the window, largest first. The shares by kind add up to the total.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Breakdown {
    pub by_kind: Vec<Share>,
    pub by_tool: Vec<Share>,
    pub by_file: Vec<Share>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Share {
    pub name: String,
    pub tokens: u64,
    pub items: usize,
    /// The largest item in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub largest: Option<crate::ItemId>,
}

impl Breakdown {
    pub fn of(items: &[Item], measure: &Measure) -> Self {
        let mut by_kind = shares(items, measure, |item| vec![item.kind.name()]);
        if measure.unlisted > 0 {
            let name = "system prompt and tools".to_owned();
            let place = by_kind.partition_point(|share| share.tokens > measure.unlisted);
            by_kind.insert(place, Share { name, tokens: measure.unlisted, items: 0, largest: None });
        }
        Self {
            by_kind,
            by_tool: shares(items, measure, |item| item.call.iter().map(|call| &*call.name).collect()),
            by_file: shares(items, measure, |item| item.paths().collect()),
        }
    }
}

fn shares<'a>(items: &'a [Item], measure: &Measure, names: impl Fn(&'a Item) -> Vec<&'a str>) -> Vec<Share> {
    let mut groups: FxHashMap<&str, (Share, u64)> = FxHashMap::default();
    for (item, tokens) in items.iter().zip(&measure.tokens) {
        let names = names(item);
        for name in &names {
            let empty = || (Share { name: (*name).to_owned(), tokens: 0, items: 0, largest: None }, 0);
            let (share, most) = groups.entry(name).or_insert_with(empty);
            share.tokens += tokens / names.len() as u64;
            share.items += 1;
            if *tokens >= *most {
                (share.largest, *most) = (Some(item.id), *tokens);
            }
        }
    }
    let mut shares: Vec<Share> = groups.into_values().map(|(share, _)| share).collect();
    shares.sort_by(|a, b| b.tokens.cmp(&a.tokens).then_with(|| a.name.cmp(&b.name)));
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levels_follow_the_point_where_the_agent_compacts() {
        let window = Some(Window { tokens: 1_000_000, source: WindowSource::Table });
        let at = |tokens| Occupancy::new(tokens, Basis::Measured, window, Some(367_000), Levels { warn: 75, high: 90 });
        let levels = [Some(200_000), Some(280_000), Some(340_000), None].map(|tokens| at(tokens).level);
        assert_eq!(levels, [Some(Level::Ok), Some(Level::Warn), Some(Level::High), None]);
    }

    #[test]
    fn usage_above_the_window_raises_it() {
        let window = Window { tokens: 200_000, source: WindowSource::Table };
        assert_eq!(window.raised_to_hold(150_000), window);
        assert_eq!(window.raised_to_hold(230_000), Window { tokens: 1_000_000, source: WindowSource::Usage });
    }
}
