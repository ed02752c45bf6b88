//! The size of a window and of each item in it: the provider's reports where they reach, estimates elsewhere.

use crate::estimate::Bulk;
use crate::{Basis, Calibration, Estimator, Item, Kind, Report, Session};

/// How much evidence, in tokens, the model's usual ratio counts for against the session's own.
const PRIOR_TOKENS: f64 = 400.0;
const DEFAULT_BYTES_PER_TOKEN: f64 = 3.5;
/// A step that is further than this factor from its estimate changed for another reason, such as a new tool list.
const PLAUSIBLE_FACTOR: f64 = 3.0;

#[derive(Clone, Debug)]
pub struct Measure {
    /// The next request, with the system prompt and tools. Unknown only for a window with nothing in it.
    pub total: Option<u64>,
    pub basis: Basis,
    /// For each item, in order.
    pub tokens: Vec<u64>,
    /// The part of the total that is in no item: the system prompt and tools.
    pub unlisted: u64,
    pub estimator: Estimator,
}

/// A call and its result reach the model in different ways, so each item is measured as two parts.
struct Part {
    item: usize,
    bulk: Bulk,
    /// The first request that holds it.
    request: u32,
    is_written: bool,
    is_reasoning: bool,
    tokens: f64,
}

impl Measure {
    pub fn of(session: &Session) -> Self {
        let mut parts = parts_of(&session.items);
        let estimator = fit(session, &parts);
        for part in &mut parts {
            part.tokens = estimator.bulk(part.bulk);
        }
        let (total, basis) = match (session.reports.first(), session.reports.last()) {
            (Some(first), Some(last)) => anchor(&mut parts, &session.reports, first, last),
            _ => (unanchored_total(session, &parts), Basis::Estimated),
        };
        let mut tokens = vec![0.0; session.items.len()];
        for part in &parts {
            tokens[part.item] += part.tokens;
        }
        let tokens: Vec<u64> = tokens.into_iter().map(|tokens| tokens.round() as u64).collect();
        let total = total.map(|total| total.round() as u64);
        Self { total, basis, unlisted: total.unwrap_or(0).saturating_sub(tokens.iter().sum()), tokens, estimator }
    }

    /// What a successor's estimates can rest on until it has reports of its own.
    pub fn calibration(&self, session: &Session) -> Calibration {
        let preamble = session.items.iter().zip(&self.tokens).filter(|(item, _)| item.kind == Kind::Preamble);
        Calibration {
            baseline: Some(self.unlisted + preamble.map(|(_, tokens)| tokens).sum::<u64>()),
            bytes_per_token: Some(self.estimator.bytes_per_token),
            largest_request: Some(session.largest_request()),
        }
    }
}

/// In the order in which requests first hold them.
fn parts_of(items: &[Item]) -> Vec<Part> {
    let mut parts = Vec::with_capacity(items.len() * 2);
    for (index, item) in items.iter().enumerate() {
        let request = item.exchange + u32::from(item.kind.is_from_model());
        for (bulk, is_written) in [(Bulk::written(item), true), (Bulk::given(item), false)] {
            if bulk.fixed_tokens > 0.0 {
                let is_reasoning = item.kind == Kind::Reasoning;
                parts.push(Part { item: index, bulk, request, is_written, is_reasoning, tokens: 0.0 });
            }
        }
    }
    parts.sort_by_key(|part| (part.request, !part.is_written));
    parts
}

/// The parts that came after `report`: those of its response, and the others up to the request `until`.
fn step(parts: &[Part], report: &Report, until: u32) -> (std::ops::Range<usize>, std::ops::Range<usize>) {
    let start = parts.partition_point(|part| part.request <= report.exchange);
    let is_response = |part: &&Part| part.is_written && part.request == report.exchange + 1;
    let middle = start + parts[start..].iter().take_while(is_response).count();
    (start..middle, middle..parts.partition_point(|part| part.request <= until).max(middle))
}

/// Some versions of some agents store a placeholder of a few tokens in place of the output's size.
fn believable_output(report: &Report, response: &[Part]) -> Option<f64> {
    let bytes: f64 = response.iter().map(|part| part.bulk.bytes).sum();
    report.output.map(|output| output as f64).filter(|output| *output >= bytes / 7.0)
}

fn fit(session: &Session, parts: &[Part]) -> Estimator {
    let prior = match session.calibration.bytes_per_token {
        Some(prior) => prior,
        None if session.reports.is_empty() => return Estimator::from_tokenizer(&session.items),
        None => DEFAULT_BYTES_PER_TOKEN,
    };
    let (mut all_bytes, mut all_tokens) = (prior * PRIOR_TOKENS, PRIOR_TOKENS);
    for [report, next] in session.reports.array_windows().filter(|[report, next]| report.exact && next.exact) {
        let (response, rest) = step(parts, report, next.exchange);
        let (output, counted) = match believable_output(report, &parts[response.clone()]) {
            Some(output) => (output, &parts[rest]),
            None => (0.0, &parts[response.start..rest.end]),
        };
        let bytes: f64 = counted.iter().map(|part| part.bulk.bytes).sum();
        let fixed: f64 = counted.iter().map(|part| part.bulk.fixed_tokens).sum();
        let tokens = next.input as f64 - report.input as f64 - output - fixed;
        if tokens > fixed * 2.0 && is_plausible(tokens, bytes / prior) {
            all_bytes += bytes;
            all_tokens += tokens;
        }
    }
    Estimator { bytes_per_token: all_bytes / all_tokens }
}

fn is_plausible(tokens: f64, estimate: f64) -> bool {
    (estimate / PLAUSIBLE_FACTOR..=estimate * PLAUSIBLE_FACTOR).contains(&tokens)
}

fn sum(parts: &[Part]) -> f64 {
    parts.iter().map(|part| part.tokens).sum()
}

fn share_out(parts: &mut [Part], tokens: f64) {
    let factor = tokens / sum(parts);
    for part in parts {
        part.tokens *= factor;
    }
}

/// Reasoning is often stored shortened or not at all, so it gets whatever the rest of the response does not explain.
fn share_output(response: &mut [Part], output: f64) {
    let unexplained = output - sum(response);
    match response.iter_mut().find(|part| part.is_reasoning) {
        Some(reasoning) if unexplained > 0.0 => reasoning.tokens += unexplained,
        _ => share_out(response, output),
    }
}

/// Shares each step between two reports out among its parts, and returns the total.
fn anchor(parts: &mut [Part], reports: &[Report], first: &Report, last: &Report) -> (Option<f64>, Basis) {
    let mut last_output = None;
    for (index, report) in reports.iter().enumerate() {
        let next = reports.get(index + 1);
        let (response, mut rest) = step(parts, report, next.map_or(u32::MAX, |next| next.exchange));
        last_output = believable_output(report, &parts[response.clone()]);
        match last_output {
            Some(output) => share_output(&mut parts[response], output),
            None => rest.start = response.start,
        }
        if let Some(next) = next.filter(|next| next.exact && report.exact) {
            let grown = next.input as f64 - report.input as f64 - last_output.unwrap_or(0.0);
            if is_plausible(grown, sum(&parts[rest.clone()])) {
                share_out(&mut parts[rest], grown);
            }
        }
    }
    let (response, later) = step(parts, last, u32::MAX);
    let opening = parts.partition_point(|part| part.request <= first.exchange);
    let baseline = (first.input as f64 - sum(&parts[..opening])).clamp(0.0, last.input as f64 * 0.99);
    // The context can shrink without a trace, as when a provider leaves old reasoning out.
    let reported = &mut parts[..response.start];
    if baseline + sum(reported) > last.input as f64 + 1.0 {
        share_out(reported, last.input as f64 - baseline);
    }
    let total = last.input as f64 + last_output.unwrap_or_else(|| sum(&parts[response])) + sum(&parts[later.clone()]);
    let is_measured = last.exact && last_output.is_some() && later.is_empty();
    (Some(total), if is_measured { Basis::Measured } else { Basis::Estimated })
}

fn unanchored_total(session: &Session, parts: &[Part]) -> Option<f64> {
    let preamble = parts.iter().filter(|part| session.items[part.item].kind == Kind::Preamble);
    let preamble: f64 = preamble.map(|part| part.tokens).sum();
    let baseline = session.calibration.baseline.map_or(preamble, |baseline| preamble.max(baseline as f64));
    (!parts.is_empty()).then(|| baseline + sum(parts) - preamble)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Script;

    #[test]
    fn a_finished_turn_is_the_last_report_and_its_output() {
        let session = Script::new().prompt("Fix it.").answer("Done.").report(14_000, 3).finish();
        let measure = Measure::of(&session);
        assert_eq!((measure.total, measure.basis), (Some(14_003), Basis::Measured));
    }

    #[test]
    fn a_result_after_the_last_report_counts_at_the_fitted_ratio() {
        let script = Script::new().prompt("Read.").read("a.rs", &"x".repeat(40_000)).report(10_000, 30);
        let session = script.read("b.rs", &"y".repeat(80_000)).report(30_055, 30).finish();
        let measure = Measure::of(&session);
        assert_eq!(measure.basis, Basis::Estimated);
        assert_eq!(measure.tokens[1], 20_055);
        assert!((69_000..71_000).contains(&measure.total.unwrap()), "{measure:?}");
    }

    #[test]
    fn a_placeholder_output_is_replaced_by_an_estimate() {
        let session = Script::new().prompt("Explain.").answer(&"word ".repeat(800)).report(10_000, 1).finish();
        let measure = Measure::of(&session);
        assert_eq!((measure.total, measure.basis), (Some(11_001), Basis::Estimated));
    }

    #[test]
    fn without_a_report_the_baseline_still_counts_and_an_empty_window_is_unknown() {
        let mut session = Script::new().prompt(&"x".repeat(400)).finish();
        session.calibration.baseline = Some(12_000);
        assert_eq!(Measure::of(&session).total, Some(12_104));
        assert_eq!(Measure::of(&Script::new().finish()).total, None);
    }
}
