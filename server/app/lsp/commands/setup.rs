//! Setting an agent up from the editor.

use std::sync::Arc;

use keepsake_core::State;
use keepsake_engine::setup::{self, Target};
use serde_json::{Value, json};
use tower_lsp_server::gen_lsp_types::Command;

use super::{Call, Reply, command};
use crate::bundle;
use crate::lsp::documents::Report;
use crate::lsp::editor::Kind;
use crate::lsp::followed::Seen;
use crate::lsp::render::{Extent, Page};
use crate::lsp::server::Server;

/// Offers the setup of a running agent, once. With no plugin, a question would take the focus.
pub fn offer(server: &Arc<Server>, seen: &Seen) {
    let agent = seen.agent.name();
    if seen.state != State::Ended
        && !server.is_demo(seen)
        && server.editor.kind != Kind::Plain
        && server.engine.take_setup_offer(agent)
    {
        let call = Call::new(server.clone(), json!({ "agent": agent }), None);
        std::thread::spawn(move || {
            call.run(|call| {
                let label = target(call, false)?.label;
                let question = format!(
                    "Connect keepsake to {label}? Its own compactions then keep your pins, and it can recall what left."
                );
                match call.confirm(&question, vec![("Show what changes", true), ("No", false)])? {
                    true => set_up(call),
                    false => Ok(Value::Null),
                }
            });
        });
    }
}

/// For a click on the gauge, since the offer comes only once.
pub fn action(seen: &Seen) -> Option<Command> {
    let target = setup::target(seen.agent.name()).ok().filter(|target| !seen.engine.is_set_up(target.name))?;
    Some(command("setup", &format!("Set up {}…", target.label), json!({ "agent": target.name })))
}

fn target(call: &Call, is_removal: bool) -> Reply<Target> {
    let option = |target: Target| {
        let state = if call.server.engine.is_set_up(target.name) { "set up" } else { "not set up" };
        (target.label.to_owned(), state.to_owned(), target)
    };
    let title = if is_removal { "Remove keepsake from which?" } else { "Set up which?" };
    match call.field::<String>("agent")?.or(call.words()?) {
        Some(name) => Ok(setup::target(name.trim())?),
        None => call.pick(title, setup::targets().map(option).collect()),
    }
}

pub fn set_up(call: &Call) -> Reply {
    change(call, "setup", false)
}

pub fn remove(call: &Call) -> Reply {
    change(call, "setupRemove", true)
}

/// Shows the changes on a page, and makes them once the user agrees.
fn change(call: &Call, name: &str, is_removal: bool) -> Reply {
    let (engine, target) = (&call.server.engine, target(call, is_removal)?);
    let plan = engine.plan_setup(target, &bundle::of(target.name), is_removal)?;
    if !plan.changes.is_empty() && call.field("yes")? != Some(true) {
        let title = plan.title();
        let mut page = Page::titled(&title);
        plan.effects.iter().for_each(|effect| page.remark(effect));
        page.heading("What changes");
        for change in plan.listing() {
            page.line("- ", &change.subject);
            page.text(&change.lines.join("\n"), Extent::WHOLE);
        }
        let agree = command(name, &title, json!({ "agent": target.name, "yes": true }));
        let shown = call.report("setup", Report { text: page.finish(), actions: vec![(None, agree)] })?;
        if call.server.editor.kind == Kind::Plain {
            return Ok(shown);
        }
        call.confirm("Make the changes that the page shows?", vec![(&title, ())])?;
    }
    engine.apply_setup(&plan)?;
    call.say(&plan.conclusion());
    Ok(json!(plan))
}
