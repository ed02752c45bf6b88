//! `demo`: the main job, on an invented session in a scratch folder.

use std::io::IsTerminal;
use std::time::Duration;

use keepsake_core::plan::Action;
use keepsake_core::{Kind, text};
use keepsake_engine::compact::Wish;
use keepsake_engine::demo::{Demo, RULE, STEPS};
use keepsake_engine::marking::Change;
use keepsake_engine::{Error, Result};

use super::output::{self, BOLD, CYAN, DIM, PLAIN, paint};
use super::{Context, compact, marks, sessions};

pub fn run(context: &Context) -> Result<()> {
    let demo = Demo::new()?;
    let engine = &demo.engine;
    let say = |text: String| {
        // A person gets time to follow.
        std::thread::sleep(Duration::from_millis(if std::io::stdout().is_terminal() && !context.json {
            350
        } else {
            0
        }));
        if context.json { Ok(()) } else { output::write(&text) }
    };
    let step = |title: &str, command: &str| {
        say(format!("\n{}\n{}\n", paint(BOLD, title), paint(CYAN, format!("$ keepsake {command}"))))
    };
    let unexpected = || Error::new("The demo session is not as it should be");

    say(paint(DIM, "An invented session, in a scratch folder. No agent or network is used.\n"))?;
    say(format!("\n{}\n", paint(BOLD, "1. An agent works, and its context fills")))?;
    for steps in 1..=STEPS {
        let snapshot = engine.snapshot(&demo.play(steps)?)?;
        let prompt = snapshot.session.items.iter().rfind(|item| item.kind == Kind::Prompt).ok_or_else(unexpected)?;
        say(format!("{}  {}\n", output::gauge(&snapshot.occupancy), paint(DIM, prompt.preview(22))))?;
    }
    let location = demo.play(STEPS)?;
    let snapshot = engine.snapshot(&location)?;
    step("2. See what fills it", "status")?;
    say(sessions::draw_status(&snapshot, &engine.status(&snapshot)))?;

    let rule = snapshot.session.items.iter().find(|item| &*item.text == RULE).ok_or_else(unexpected)?.id;
    step("3. Pin what must stay", &format!("pin {rule}"))?;
    say(marks::draw(&engine.mark(&snapshot, &[rule], &Change::Pin)?))?;

    step("4. Preview a compaction", "compact")?;
    let preview = engine.preview(&engine.snapshot(&location)?, &Wish::default())?;
    say(compact::draw(&preview.outcome()))?;

    step("5. Apply it, with no model call", &format!("compact --apply --plan {}", preview.plan.id))?;
    let outcome = engine.apply(&location, preview)?;
    let compacted = engine.snapshot(&engine.locate_file(&outcome.session.as_ref().ok_or_else(unexpected)?.path)?)?;
    say(format!("{}\n", output::gauge(&compacted.occupancy)))?;

    let removed = outcome.decisions.iter().filter(|decision| matches!(decision.action, Action::Fold | Action::Stub));
    let largest = removed.max_by_key(|decision| decision.tokens_before).ok_or_else(unexpected)?.id;
    step("6. Get back anything that left", &format!("recall {largest}"))?;
    let recalled = engine.recall(&compacted, largest)?.full_text().into_owned();
    let rest = text::counted(recalled.lines().count().saturating_sub(6), "more line");
    say(format!(
        "{}\n{}\n",
        paint(PLAIN, recalled.lines().take(6).collect::<Vec<_>>().join("\n")),
        paint(DIM, format!("… and {rest}"))
    ))?;
    context.print(&outcome, |_| "\nNow try `keepsake status` in a folder where an agent has worked.\n".to_owned())
}
