//! Commands that change marks.

use keepsake_core::text::counted;
use keepsake_core::{Detail, DropResultIf, Policy, Rule};
use keepsake_engine::Error;
use keepsake_engine::marking::Change;
use serde_json::{Value, json};

use super::{Call, Reply};
use crate::lsp::render::session::headline;

pub const TAGS: [(&str, &str); 3] =
    [("goal", "pins"), ("constraint", "pins"), ("decision", "labels, and can be searched")];

pub const POLICIES: [(Policy, &str); 4] = [
    (Policy::KeepVerbatim, "stays word for word"),
    (Policy::SummarizeOk, "shortened or folded when the budget needs it"),
    (Policy::DropOk, "removed, and can be recalled"),
    (Policy::DropAlways, "removed, never archived, and purged from keepsake's copies"),
];

/// `change` is asked for once the items are known.
fn change(call: &Call, title: &str, verb: &str, change: impl FnOnce() -> Reply<Change>) -> Reply {
    let ((_, ids), change, live) = (call.items(title, true)?, change()?, call.seen()?);
    let marked = live.engine.mark(&live, &ids, &change)?;
    // In an open document, the hints show the change.
    if call.server.documents.is_empty() || call.server.editor.kind == crate::lsp::editor::Kind::Plain {
        call.say(&format!("{verb} {}.", counted(marked.len(), "item")));
    }
    Ok(json!(marked))
}

pub fn pin(call: &Call) -> Reply {
    change(call, "Pin", "Pinned", || Ok(Change::Pin))
}

pub fn unpin(call: &Call) -> Reply {
    change(call, "Unpin", "Unpinned", || Ok(Change::Unpin))
}

pub fn drop(call: &Call) -> Reply {
    change(call, "Drop", "The next compaction drops", || Ok(Change::Drop))
}

pub fn reset(call: &Call) -> Reply {
    change(call, "Clear marks", "Cleared the marks of", || Ok(Change::Reset))
}

pub fn discard(call: &Call) -> Reply {
    change(call, "Discard", "The next compaction drops", || Ok(Change::Discard))?;
    super::compaction::preview(call)
}

fn given_tag(call: &Call) -> Reply<Option<String>> {
    Ok(call.field("tag")?.or(call.words()?))
}

pub fn tag(call: &Call) -> Reply {
    change(call, "Tag", "Tagged", || {
        if let Some(tag) = given_tag(call)? {
            return Ok(Change::Tag(tag));
        }
        let known = TAGS.map(|(tag, effect)| (tag.to_owned(), effect.to_owned(), Some(tag.to_owned())));
        let other = ("Another tag…".to_owned(), String::new(), None);
        let chosen = call.pick("Tag as", known.into_iter().chain([other]).collect())?;
        chosen.map_or_else(|| call.ask_text("Tag as", "auth"), Ok).map(Change::Tag)
    })
}

pub fn untag(call: &Call) -> Reply {
    change(call, "Remove a tag", "Removed the tag from", || {
        let seen = call.seen()?;
        let tags: std::collections::BTreeSet<&String> = seen.marks.values().flat_map(|mark| &mark.tags).collect();
        let options = tags.into_iter().map(|tag| (tag.clone(), String::new(), tag.clone())).collect();
        given_tag(call)?.map_or_else(|| call.pick("Remove the tag", options), Ok).map(Change::Untag)
    })
}

pub fn mark(call: &Call) -> Reply {
    change(call, "Set a policy or rule", "Marked", || {
        let mut rule: Rule = call.field("rule")?.unwrap_or_default();
        rule.policy = call.field("policy")?.or(rule.policy);
        Ok(Change::Rule(if rule == Rule::default() { ask_rule(call)? } else { rule }))
    })
}

fn ask_rule(call: &Call) -> Reply<Rule> {
    type Fill = fn(&Call, &mut Rule) -> Reply<()>;
    let fields: [(&str, &str, Fill); 6] = [
        ("keep_verbatim_until…", "pinned for some compactions", |call, rule| {
            rule.keep_verbatim_until = Some(ask_number(call, "Pin for how many compactions?", "2")?);
            Ok(())
        }),
        ("drop_ok_after…", "removed after some compactions", |call, rule| {
            rule.drop_ok_after = Some(ask_number(call, "Remove after how many compactions?", "1")?);
            Ok(())
        }),
        ("summarize_detail…", "how much stays when it is not kept whole", |call, rule| {
            let levels = [("high", Detail::High), ("medium", Detail::Medium), ("low", Detail::Low)];
            let options = levels.map(|(name, detail)| (name.to_owned(), String::new(), detail));
            rule.summarize_detail = Some(call.pick("Detail", options.into())?);
            Ok(())
        }),
        ("truncate_result_to…", "the result is cut to some tokens", |call, rule| {
            rule.truncate_result_to = Some(ask_number(call, "Cut the result to how many tokens?", "500")?.into());
            Ok(())
        }),
        ("keep_result_sections…", "only parts of the result stay", |call, rule| {
            let words = call.ask_text("Keep the parts that hold which words?", "error, FAILED")?;
            let words = words.split(',').map(str::trim).filter(|word| !word.is_empty());
            rule.keep_result_sections = Some(words.map(str::to_owned).collect());
            Ok(())
        }),
        ("drop_result_if no_errors", "the result goes if the call succeeded", |_, rule| {
            rule.drop_result_if = Some(DropResultIf::NoErrors);
            Ok(())
        }),
    ];
    let policies = POLICIES.map(|(policy, effect)| (policy.name().to_owned(), effect.to_owned(), (Some(policy), None)));
    let fields = fields.map(|(name, effect, fill)| (name.to_owned(), effect.to_owned(), (None, Some(fill))));
    let (policy, fill) = call.pick("Policy or rule", policies.into_iter().chain(fields).collect())?;
    let mut rule = Rule { policy, ..Rule::default() };
    fill.map_or(Ok(()), |fill| fill(call, &mut rule))?;
    Ok(rule)
}

fn ask_number(call: &Call, title: &str, example: &str) -> Reply<u32> {
    let text = call.ask_text(title, example)?;
    text.parse().map_err(|_| Error::usage(format!("{text:?} is no whole number")).into())
}

pub fn note(call: &Call) -> Reply {
    add_note(call, "Pin a note", false)
}

pub fn essence(call: &Call) -> Reply {
    add_note(call, "Pin a note for one compaction", true)
}

fn add_note(call: &Call, title: &str, is_essence: bool) -> Reply {
    let seen = call.seen()?;
    let marked = seen.engine.note(&seen, &call.words_or_ask(title, "Never edit the migrations")?, is_essence)?;
    call.say("The note enters the context at the next compaction.");
    Ok(json!(marked))
}

pub fn drop_last(call: &Call) -> Reply {
    // The count is meant from the end that the user sees, not from where the agent is once they have answered.
    let seen = call.seen()?;
    let count = match call.field("count")? {
        Some(count) => count,
        None => {
            call.words_or_ask("Discard how many exchanges or turns?", "3, or 1 turn")?.parse().map_err(Error::usage)?
        }
    };
    let marked = seen.engine.drop_last(&seen, count)?;
    call.say(&format!("The next compaction drops {}.", counted(marked.len(), "item")));
    Ok(json!(marked))
}

pub fn auto_tag(call: &Call) -> Reply {
    let seen = call.seen()?;
    let all = seen.suggested_tags().iter().cloned();
    let chosen: Vec<_> = match call.named("items", &seen)? {
        Some(ids) => all.filter(|suggestion| ids.contains(&suggestion.item)).collect(),
        None => {
            let options = all.filter_map(|suggestion| {
                let words = headline(&seen.shown(seen.session.index_of(suggestion.item)?), None);
                Some((format!("{}: {words}", suggestion.tag), suggestion.reason.clone(), suggestion))
            });
            call.pick_many("Suggested tags", options.collect())?
        }
    };
    seen.engine.apply_suggestions(&seen, &chosen)?;
    Ok(json!(chosen))
}

pub fn not_secret(call: &Call) -> Reply {
    let seen = call.seen()?;
    let options = seen.findings().into_iter().map(|found| (found.masked, found.kind.to_owned(), found.fingerprint));
    let given = call.field("fingerprint")?.or(call.words()?);
    let fingerprint = given.map_or_else(|| call.pick("Not a secret", options.collect()), Ok)?;
    seen.engine.clear_secret(&seen, &fingerprint, true)?;
    Ok(Value::Null)
}
