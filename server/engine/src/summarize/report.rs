//! What a summarizer did, and what that cost.

use keepsake_core::text;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    pub llm: String,
    /// The last model that replied. Absent if none did, or if its program does not say which it used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    pub replies: usize,
    pub duration_ms: u64,
    /// At list prices. Absent unless every reply has a price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dollars: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_total: Option<Spending>,
    /// Why there is no summary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// All runs along a lineage, those of previews that were never applied too.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dollars: Option<f64>,
    /// How many runs `dollars` leaves out.
    pub unpriced: u32,
}

fn price(dollars: Option<f64>) -> String {
    match dollars {
        None => "pricing unknown".to_owned(),
        Some(..0.01) => "under $0.01".to_owned(),
        Some(dollars) => format!("about ${dollars:.2}"),
    }
}

impl Report {
    pub fn author(&self) -> String {
        self.model.clone().unwrap_or_else(|| format!("the default model of {}", self.llm))
    }

    /// `claude-haiku-4-5, 2.1 s, about $0.03`
    pub fn figures(&self) -> String {
        format!("{}, {:.1} s, {}", self.author(), self.duration_ms as f64 / 1e3, price(self.dollars))
    }

    /// For the end of a compaction's headline.
    pub fn clause(&self) -> String {
        match self.error {
            Some(_) => ", with the digest alone because the summarizer failed".to_owned(),
            None => format!(", summarized by {}", self.figures()),
        }
    }

    /// The bill, if any model replied.
    pub fn sentence(&self) -> Option<String> {
        let Spending { dollars, unpriced } = self.session_total?;
        let rest = dollars
            .filter(|_| unpriced > 0)
            .map(|_| format!(", and {} with pricing unknown", text::counted(unpriced as usize, "run")));
        Some(format!("Model: {}. This session in all: {}{}.", self.figures(), price(dollars), rest.unwrap_or_default()))
    }
}
