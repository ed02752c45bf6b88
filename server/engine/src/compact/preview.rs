//! A plan that has not been applied.

use keepsake_core::plan::{Action, Decision, Plan};
use keepsake_core::{ItemId, Policy, text};
use serde::{Deserialize, Serialize};

use super::inputs::Inputs;
use super::{Outcome, Size, Wish};
use crate::history::Phase;
use crate::store::scratch;
use crate::{Engine, Error, Result, Snapshot};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Preview {
    pub plan: Plan,
    pub wish: Wish,
    pub cache_cost: Option<CacheCost>,
    pub(super) session: String,
    /// How many items the window had, and [`Inputs::fingerprint`] of them.
    pub(super) marks: (usize, u64),
}

/// The one-off price of a new history: the provider's prompt cache no longer covers it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CacheCost {
    pub uncached_tokens: u64,
    /// At the model's listed prices, where we have them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dollars: Option<f64>,
    /// After how many requests the smaller history has paid for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repaid_after: Option<u64>,
}

/// Why an item is treated as it is.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub id: ItemId,
    pub policy: Policy,
    pub tags: Vec<String>,
    /// For the policy and each other field that is set, the mark or rule that decided it.
    pub decided_by: serde_json::Map<String, serde_json::Value>,
    /// What a compaction would do with it now.
    pub decision: Decision,
}

impl CacheCost {
    fn of(snapshot: &Snapshot, plan: &Plan) -> Option<Self> {
        let uncached_tokens =
            plan.after.checked_sub(snapshot.measure.unlisted).filter(|_| !snapshot.session.reports.is_empty())?;
        let model = snapshot.session.model.as_deref().and_then(keepsake_agents::models::lookup);
        let prices = model.and_then(|model| model.prices);
        let prices = prices.and_then(|prices| Some((prices.cache_write.unwrap_or(prices.input), prices.cache_read?)));
        let dollars = prices.map(|(write, read)| uncached_tokens as f64 * (write - read) / 1e6);
        let saving = prices
            .map(|(_, read)| plan.before.saturating_sub(plan.after) as f64 * read / 1e6)
            .filter(|saving| *saving > 0.0);
        Some(Self {
            uncached_tokens,
            dollars,
            repaid_after: dollars.zip(saving).map(|(dollars, saving)| (dollars / saving).ceil() as u64),
        })
    }

    pub fn sentence(&self) -> String {
        let price =
            self.dollars.map_or("pricing unknown".to_owned(), |dollars| format!("about ${:.2}", dollars.max(0.01)));
        let repaid =
            self.repaid_after.map(|requests| format!(", repaid after {}", text::counted(requests as usize, "request")));
        format!(
            "The next request sends ~{} tokens uncached, once ({price}{}).",
            text::short_count(self.uncached_tokens),
            repaid.unwrap_or_default()
        )
    }
}

impl Preview {
    pub fn outcome(&self) -> Outcome {
        let plan = &self.plan;
        let before = Size { tokens: plan.before, items: self.marks.0 };
        let unchanged = |decision: &Decision| Decision {
            action: Action::Keep,
            reason: "nothing is compacted".to_owned(),
            tokens_after: decision.tokens_before,
            ..*decision
        };
        let is_skipped = plan.no_gain.is_some();
        Outcome {
            plan_id: plan.id,
            applied: false,
            phase: is_skipped.then_some(Phase::Skipped),
            before,
            after: if is_skipped { before } else { Size { tokens: plan.after, items: plan.history.len() } },
            decisions: if is_skipped { plan.decisions.iter().map(unchanged).collect() } else { plan.decisions.clone() },
            warnings: plan.no_gain.iter().chain(&plan.warnings).cloned().collect(),
            cache_cost: self.cache_cost.filter(|_| !is_skipped),
            summary: self.wish.summary().map(|summary| summary.text.clone()),
            summarizer: self.wish.report(),
            route: None,
            session: None,
            resume_command: None,
        }
    }
}

impl Engine {
    /// Plans a compaction. It writes nothing.
    pub fn preview(&self, snapshot: &Snapshot, wish: &Wish) -> Result<Preview> {
        Ok(plan(snapshot, &Inputs::gather(self, snapshot, wish)?, wish))
    }

    /// Keeps a preview for a day, so that any process can apply it by its id.
    pub fn keep_preview(&self, preview: &Preview) -> Result<()> {
        if preview.plan.no_gain.is_some() {
            Ok(())
        } else {
            self.store.write(|db| scratch::put_plan(db, preview.plan.id, preview))
        }
    }

    pub fn kept_preview(&self, id: ItemId) -> Result<Preview> {
        let preview = self.store.read(|db| scratch::plan(db, id))?;
        preview.ok_or_else(|| {
            Error::new(format!("There is no plan {id}: it was applied, or has expired"))
                .hint("Preview again with `keepsake compact`.")
        })
    }

    pub fn explain(&self, snapshot: &Snapshot, index: usize) -> Result<Explanation> {
        let (id, treatment) = (snapshot.session.items[index].id, &snapshot.treatments[index]);
        let mut decisions = self.preview(snapshot, &Wish::default())?.outcome().decisions.into_iter();
        let fields = treatment.decided_by.iter().map(|(field, _)| *field);
        Ok(Explanation {
            id,
            policy: treatment.policy,
            tags: treatment.tags.iter().cloned().collect(),
            decided_by: ["policy"]
                .into_iter()
                .chain(fields)
                .map(|field| (field.to_owned(), treatment.origin_of(field).into()))
                .collect(),
            decision: decisions.find(|decision| decision.id == id).ok_or_else(|| crate::recall::unknown(id))?,
        })
    }
}

impl Preview {
    /// The id of the session that it is for.
    pub fn session(&self) -> &str {
        &self.session
    }
}

pub(super) fn plan(snapshot: &Snapshot, inputs: &Inputs<'_>, wish: &Wish) -> Preview {
    let id = ItemId::derive(b's', &[&snapshot.location.id, &jiff::Timestamp::now().as_nanosecond().to_string()]);
    let mut plan = Plan::new(&inputs.request(id));
    if let Some(threshold) = wish.threshold.filter(|threshold| plan.before <= *threshold) {
        plan.no_gain =
            Some(format!("Nothing to do: {} tokens is not above the threshold of {threshold}.", plan.before));
    }
    plan.warnings.extend(inputs.written.iter().flat_map(|written| written.warnings()).cloned());
    let secrets = snapshot.findings().len();
    if secrets > 0 {
        plan.warnings.push(format!(
            "{} replaced. The agent's own files still have the original: see `keepsake secrets`.",
            text::counted(secrets, "secret")
        ));
    }
    let items = snapshot.session.items.len();
    Preview {
        cache_cost: CacheCost::of(snapshot, &plan),
        plan,
        wish: Wish { written: inputs.written.clone(), ..wish.clone() },
        session: snapshot.location.id.clone(),
        marks: (items, inputs.fingerprint(items)),
    }
}
