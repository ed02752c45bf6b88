//! Setting an agent up from the editor.

use std::sync::Arc;

use keepsake_core::State;
use keepsake_core::text::fenced;
use keepsake_engine::setup::{self, Target};
use serde_json::{Value, json};

use super::{Call, Reply, command};
use crate::bundle;
use crate::lsp::documents::Report;
use crate::lsp::editor::Kind;
use crate::lsp::followed::Seen;
use crate::lsp::render::{Extent, Page};
use crate::lsp::server::Server;

/// Offers the setup of a running agent, once. With no plugin, a question would take the focus.
pub fn offer(server: &Arc<Server>, seen: &Seen) {
    let (agent, is_demo) = (seen.agent.name(), seen.engine.data_folder() != server.engine.data_folder());
    if seen.state != State::Ended
        && !is_demo
        && server.editor.kind != Kind::Plain
        && server.engine.take_setup_offer(agent)
    {
        let call = Call::new(server.clone(), json!({ "agent": agent }), None);
        std::thread::spawn(move || {
            call.run(|call| {
                let label = target(call)?.label;
                let question = format!("Set up {label}, so that your pins survive its compactions and it can recall?");
                match call.confirm(&question, vec![("Show what changes", true), ("No", false)])? {
                    true => set_up(call),
                    false => Ok(Value::Null),
                }
            });
        });
    }
}

fn target(call: &Call) -> Reply<Target> {
    let option = |target: Target| {
        let state = if call.server.engine.is_set_up(target.name) { "set up already" } else { "" };
        (target.label.to_owned(), state.to_owned(), target)
    };
    match call.field::<String>("agent")?.or(call.words()?) {
        Some(name) => Ok(setup::target(name.trim())?),
        None => call.pick("Set up which?", setup::targets().map(option).collect()),
    }
}

/// Shows the changes on a page, and makes them once the user agrees.
pub fn set_up(call: &Call) -> Reply {
    let (engine, target) = (&call.server.engine, target(call)?);
    let plan = engine.plan_setup(target, &bundle::of(target.name), false)?;
    let title = format!("Set up {}", target.label);
    if !plan.changes.is_empty() && call.field("yes")? != Some(true) {
        let mut page = Page::titled(&title);
        plan.effects.iter().for_each(|effect| page.text(&format!("- {effect}"), Extent::WHOLE));
        page.gap();
        for change in &plan.changes {
            page.text(&format!("{} {}", change.action, change.path.display()), Extent::WHOLE);
            if !change.lines.is_empty() {
                page.text(&fenced("diff", &change.lines.join("\n")), Extent::WHOLE);
            }
        }
        let agree = command("setup", &title, json!({ "agent": target.name, "yes": true }));
        let shown = call.report("setup", Report { text: page.finish(), actions: vec![(None, agree)] })?;
        if call.server.editor.kind == Kind::Plain {
            return Ok(shown);
        }
        call.confirm("Make the changes that the page shows?", vec![(&title, ())])?;
    }
    engine.apply_setup(&plan)?;
    call.say(&format!(
        "{} is set up. {} `keepsake setup {} --remove` undoes it.",
        plan.label, plan.next_step, plan.target
    ));
    Ok(json!(plan))
}
