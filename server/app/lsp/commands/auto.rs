//! Automatic compaction: its question, and a session's own settings.

use std::sync::Arc;

use keepsake_core::State;
use keepsake_core::trigger::Mode;
use keepsake_engine::Error;
use keepsake_engine::auto::{Looker, Order, Proposal, Step};
use serde_json::{Value, json};
use tower_lsp_server::gen_lsp_types::MessageType;

use super::{Call, Reply, compaction};
use crate::lsp::editor::Kind;
use crate::lsp::followed::Seen;
use crate::lsp::server::Server;

/// Has the trigger look at a new snapshot, on a thread of its own since it may plan or ask.
pub fn consider(server: &Arc<Server>, seen: &Seen) {
    if seen.state == State::Idle && seen.store_error.is_none() && seen.settings.mistakes.is_empty() {
        let call = Call::new(server.clone(), json!({ "session": seen.key }), None);
        std::thread::spawn(move || {
            // The gauge is settled already, and settling it again would bring the monitor back here.
            if let Err(super::Stop::Failed(error)) = look(&call) {
                call.server.editor.message(MessageType::Error, &error.to_string());
            }
        });
    }
}

fn look(call: &Call) -> Reply {
    let seen = call.session()?.seen();
    let proposal = match seen.engine.step(&seen, Looker::Editor)? {
        Step::Held(_) => return Ok(Value::Null),
        Step::Applied(outcome) => return compaction::conclude(call, &outcome),
        Step::TurnedOff(message) => {
            call.server.editor.message(MessageType::Warning, &message);
            return Ok(Value::Null);
        }
        Step::Ask(proposal) => *proposal,
    };
    // There a question is a page, which would take the place of what the user is typing in.
    if call.server.editor.kind == Kind::Plain {
        call.say(&format!("{} Take the action Compact now, or run `keepsake compact --apply`.", proposal.question));
        return Ok(Value::Null);
    }
    loop {
        match call.confirm(&proposal.question, Proposal::ANSWERS.map(|answer| (answer, answer)).into())? {
            Proposal::APPLY => {
                let outcome = call.progress("Compacting", |is_cancelled| {
                    seen.engine.accept(&seen.location, proposal, is_cancelled)
                })?;
                return compaction::conclude(call, &outcome);
            }
            Proposal::ESSENCE => drop(super::marks::essence(call)?),
            Proposal::REVIEW => return compaction::show_preview(call, proposal.wish),
            Proposal::LATER => return Ok(json!(seen.engine.order(&*call.seen()?, Order::Postpone)?)),
            _ => return Ok(json!(seen.engine.order(&seen, Order::Disable)?)),
        }
    }
}

/// Takes `on`, `off`, `ask`, `apply`, `threshold N` or `keep N`, or else offers them.
pub fn configure(call: &Call) -> Reply {
    let seen = call.seen()?;
    let choices = [
        ("ask", "Ask before compacting"),
        ("apply", "Compact without asking while the risk is low"),
        ("off", "Never in this session"),
        ("threshold", "Set the percentage to act from"),
        ("keep", "Set how many exchanges stay verbatim"),
    ];
    let offer = || {
        call.pick(
            "Automatic compaction",
            choices.map(|(word, label)| (label.to_owned(), String::new(), word.to_owned())).into(),
        )
    };
    let words = call.words()?.map_or_else(offer, Ok)?;
    let (verb, rest) = words.trim().split_once(' ').unwrap_or((words.trim(), ""));
    let value =
        |title: &str, example: &str| if rest.is_empty() { call.ask_text(title, example) } else { Ok(rest.to_owned()) };
    let order = match verb {
        "on" => Order::Enable(None),
        "ask" => Order::Enable(Some(Mode::Ask)),
        "apply" => Order::Enable(Some(Mode::Apply)),
        "off" => Order::Disable,
        "threshold" => {
            Order::Threshold(value("Act from this percentage", "70")?.trim_end_matches('%').parse().unwrap_or(0))
        }
        "keep" => Order::Keep(value("Exchanges to keep", "4")?.parse().map_err(Error::usage)?),
        _ => return Err(Error::usage("Give on, off, ask, apply, `threshold N` or `keep N`").into()),
    };
    seen.engine.order(&seen, order)?;
    let assessment = seen.engine.assess(&seen)?;
    call.say(&format!("Automatic compaction would now {}.", assessment.next));
    Ok(json!(assessment))
}
