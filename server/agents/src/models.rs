//! Sizes and prices of well-known models, for when an agent states none. `models/update.py` renews the table.

use keepsake_core::{Window, WindowSource};

const TABLE: &str = include_str!("models/table.tsv");

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Model {
    /// The most tokens that a request can hold.
    pub window: u64,
    pub max_output: Option<u64>,
    pub prices: Option<Prices>,
}

/// List prices in US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prices {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

/// Takes a name as agents and gateways spell it: with a provider before it, or a date, a revision or `[1m]` after it.
pub fn lookup(model: &str) -> Option<Model> {
    let name = model.trim().to_ascii_lowercase();
    if let Some(name) = name.strip_suffix("[1m]") {
        return lookup(name).map(|model| Model { window: model.window.max(1_000_000), ..model });
    }
    let name = name.rsplit('/').next()?.rsplit("anthropic.").next()?.split(['@', ':']).next()?.replace('.', "-");
    row(&name).or_else(|| row(undated(&name)))
}

/// The table's window for a model.
pub fn window(model: &str) -> Option<Window> {
    lookup(model).map(|model| Window { tokens: model.window, source: WindowSource::Table })
}

fn undated(name: &str) -> &str {
    let name = ["-v1", "-v2", "-latest"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name);
    let is_date = |date: &str| matches!(date.len(), 8 | 10) && date.bytes().filter(u8::is_ascii_digit).count() == 8;
    name.rfind("-20").filter(|at| is_date(&name[at + 1..])).map_or(name, |at| &name[..at])
}

fn row(name: &str) -> Option<Model> {
    let mut cells = TABLE.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('\t'))?.split('\t');
    let (window, max_output) = (cells.next()?.parse().ok()?, cells.next()?.parse().ok());
    let [input, output, cache_read, cache_write] = [(); 4].map(|()| cells.next()?.parse().ok());
    let prices = input.zip(output).map(|(input, output)| Prices { input, output, cache_read, cache_write });
    Some(Model { window, max_output, prices })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_finds_the_model() {
        let plain = lookup("claude-haiku-4-5").unwrap();
        assert_eq!((plain.window, plain.prices.unwrap().output), (200_000, 5.0));
        for name in [
            "openrouter/anthropic/Claude-Haiku-4.5",
            "us.anthropic.claude-haiku-4-5-20251001-v1:0",
            "claude-haiku-4-5@20251001",
            "claude-haiku-4-5-2030-01-01",
        ] {
            assert_eq!(lookup(name), Some(plain), "{name}");
        }
        assert_eq!(lookup("claude-haiku-4-5[1m]"), Some(Model { window: 1_000_000, ..plain }));
    }

    #[test]
    fn an_unknown_model_is_not_taken_for_a_relative() {
        for name in ["", "m1", "m1[1m]", "claude-haiku-4-55", "claude-haiku", "gpt-4-99"] {
            assert_eq!(lookup(name), None, "{name}");
        }
    }

    #[test]
    fn the_table_is_dated_and_every_row_can_be_found() {
        TABLE[2..12].parse::<jiff::civil::Date>().unwrap();
        for line in TABLE.lines().filter(|line| !line.starts_with('#')) {
            assert!(lookup(line.split('\t').next().unwrap()).is_some(), "{line}");
        }
    }
}
