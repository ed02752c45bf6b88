//! From the chosen records to a session.

use keepsake_core::{Item, ItemId, Kind, NativeCompaction, Outcome, Problem, ProblemKind, Session, WindowBuilder};

use super::branch::Branch;
use super::content::{self, between};
use super::record::{Body, Record, Response, ToolResult, Transcript};
use super::{limits, tools};

pub const FAILED_COMPACTION: &str = "Error during compaction";
const CLEARED_RESULT: &str = "[Old tool result content cleared]";
const OVERFLOW: [&str; 2] = ["rompt is too long", "exceed context limit"];

pub fn session(transcript: &Transcript, branch: Branch) -> Session {
    let boundary = branch.boundary.map(|place| &transcript.records[place]);
    let mut assembly = Assembly::default();
    for record in branch.order.iter().map(|place| &transcript.records[*place]) {
        // Preserved records and copies of older ones carry the usage of a history that is gone.
        let is_older = |boundary: &Record| {
            record.offset < boundary.offset || record.time.zip(boundary.time).is_some_and(|(time, then)| time <= then)
        };
        assembly.add(record, boundary.is_some_and(is_older));
    }
    let Assembly { builder, model, failures, overflow, mid_turn, .. } = assembly;
    let (mut session, facts) = (builder.finish(), &transcript.facts);
    let broken_link = branch.broken_link.as_ref().and_then(|problem| problem.offset);
    for item in &mut session.items {
        item.unreachable = item.offsets.first().copied() < broken_link;
    }
    if let Some(Record { body: Body::Boundary(boundary), time, .. }) = boundary {
        let summary = session.items.iter().find(|item| item.kind == Kind::Summary).map(|item| item.text.clone());
        session.compactions.push(boundary.compaction(*time, summary));
    }
    session.compactions.extend(failures);
    let start = boundary.map_or(0, |boundary| boundary.offset);
    let damage = transcript.problems.iter().filter(|problem| problem.offset >= Some(start)).cloned();
    session.problems = damage.chain(branch.broken_link).chain(branch.repeat).chain(overflow).collect();
    session.model = model.or_else(|| facts.requested_model.clone());
    session.calibration.bytes_per_token = Some(limits::bytes_per_token(session.model.as_deref()));
    Session {
        title: facts.custom_title.clone().or_else(|| facts.generated_title.clone()),
        version: facts.version.clone(),
        forked_from: facts.forked_from.clone(),
        permission_mode: facts.permission_mode.clone(),
        has_earlier: boundary.is_some(),
        mid_turn,
        native: serde_json::json!({"slug": facts.slug}),
        ..session
    }
}

/// The agent's sentence, if the record says that `/compact` failed.
pub fn failed_compaction(record: &Record) -> Option<NativeCompaction> {
    let Body::Given { items, .. } = &record.body else { return None };
    let echo = items.first().filter(|item| item.text.starts_with("<local-command-stderr>"))?;
    let sentence = between(&echo.text, "<local-command-stderr>", "</local-command-stderr>")
        .filter(|text| text.contains(FAILED_COMPACTION))?;
    Some(NativeCompaction {
        time: record.time,
        trigger: Some("manual".to_owned()),
        error: Some(sentence.to_owned()),
        ..NativeCompaction::default()
    })
}

#[derive(Default)]
struct Assembly<'a> {
    builder: WindowBuilder,
    /// The response being added, and how many of its texts have been.
    response: Option<(&'a str, usize, usize)>,
    model: Option<String>,
    failures: Vec<NativeCompaction>,
    overflow: Option<Problem>,
    mid_turn: bool,
}

impl<'a> Assembly<'a> {
    fn add(&mut self, record: &'a Record, is_stale: bool) {
        match &record.body {
            Body::Response(response) => self.add_response(response, is_stale),
            Body::Given { items, results, .. } => {
                self.mid_turn |= !results.is_empty();
                for result in results {
                    self.add_result(result, record.offset);
                }
                for item in items {
                    self.add_given(item.clone());
                }
                self.failures.extend(failed_compaction(record));
            }
            Body::ApiError(text) => {
                let message = format!("The provider refused the last request: {text}");
                let is_overflow = OVERFLOW.iter().any(|words| text.contains(words));
                self.overflow = is_overflow.then_some(Problem {
                    kind: ProblemKind::Overflow,
                    message,
                    offset: Some(record.offset),
                });
                self.mid_turn = false;
            }
            Body::Cleared(calls) => {
                for id in calls {
                    if let Some(item) = self.builder.call(id) {
                        item.set_text(CLEARED_RESULT);
                        item.images.clear();
                    }
                }
            }
            Body::Boundary(_) | Body::Link => {}
        }
    }

    fn add_given(&mut self, mut item: Item) {
        let previous = self.builder.items().last();
        // A custom command's text follows its echo, and is the request itself.
        let follows_command = previous.is_some_and(|echo| {
            echo.kind == Kind::Prompt
                && echo.text.starts_with("<command-message>")
                && content::slash_command(&echo.text).is_some()
        });
        if follows_command && item.kind == Kind::Injected && !item.attached && !item.text.starts_with('<') {
            item.kind = Kind::Instructions;
        }
        match item.kind {
            Kind::Prompt => self.mid_turn = true,
            Kind::Injected
                if item.text.starts_with("[Request interrupted") || item.text.starts_with("<local-command-std") =>
            {
                self.mid_turn = false;
            }
            _ => {}
        }
        self.builder.push(item);
    }

    fn add_response(&mut self, response: &'a Response, is_stale: bool) {
        if self.response.is_none_or(|(id, ..)| id != response.id) {
            self.builder.begin_response();
            self.response = Some((&response.id, 0, 0));
            (self.mid_turn, self.overflow) = (false, None);
        }
        let Some((id, answers, thoughts)) = &mut self.response else { return };
        for mut item in response.items.iter().cloned() {
            match &item.call {
                Some(call) if self.builder.call(&call.id).is_some() => continue,
                Some(_) => self.mid_turn = true,
                None => {
                    let count = if item.kind == Kind::Answer { &mut *answers } else { &mut *thoughts };
                    item.id = ItemId::derive(item.id.letter(), &[id, &count.to_string()]);
                    *count += 1;
                }
            }
            self.builder.push(item);
        }
        if response.model.is_some() && self.model != response.model {
            self.model.clone_from(&response.model);
        }
        if !is_stale {
            self.builder.report(response.usage.0, response.usage.1, true);
        }
    }

    fn add_result(&mut self, result: &ToolResult, offset: u64) {
        let Some(item) = self.builder.call(&result.call_id).filter(|item| item.outcome() == Some(Outcome::Pending))
        else {
            return;
        };
        item.set_result(result.text.clone(), result.outcome);
        item.images.clone_from(&result.images);
        item.native.record.clone_from(&result.record);
        item.offsets.push(offset);
        tools::complete_effects(item);
    }
}
