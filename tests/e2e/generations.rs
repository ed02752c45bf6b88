//! Properties of any history, with any marks, over five generations: through the real writer, reader and archive.

use std::collections::BTreeMap;

use keepsake_core::plan::Action;
use keepsake_core::{Item, ItemId, Kind, Outcome, Policy, Rule};
use keepsake_engine::compact::Wish;
use keepsake_engine::marking::Change;
use keepsake_engine::{Engine, Environment};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use crate::home::{Home, Transcript, fake_key};

#[derive(Clone, Debug)]
enum Step {
    Prompt(String),
    Continue,
    Answer(String),
    Read(u8, usize),
    Edit(u8, String),
    Secret,
    /// A call that is never answered.
    Interrupted,
}

fn steps() -> impl Strategy<Value = Vec<(Step, Option<Policy>)>> {
    let text = || "[a-z]{1,8}[a-zA-Z_ \n`\"\\\\é😀#<>/\\[\\]]{0,300}";
    let step = prop_oneof![
        2 => text().prop_map(Step::Prompt),
        1 => Just(Step::Continue),
        2 => text().prop_map(Step::Answer),
        5 => (0..6_u8, 0..400_usize).prop_map(|(file, lines)| Step::Read(file, lines)),
        2 => (0..6_u8, text()).prop_map(|(file, text)| Step::Edit(file, text)),
        1 => Just(Step::Secret),
        1 => Just(Step::Interrupted),
    ];
    prop::collection::vec((step, prop::option::weighted(0.2, prop::sample::select(&Policy::ALL[..]))), 1..14)
}

/// Each step adds exactly one item, whose text no other has.
fn play(transcript: &mut Transcript, step: &Step, name: &str) {
    match step {
        Step::Prompt(text) => transcript.prompt(&format!("{name}_said {text}")),
        Step::Continue => transcript.prompt("continue"),
        Step::Answer(text) => transcript.answer(&format!("{name}_said {text}")),
        Step::Read(file, lines) => transcript.read(
            &format!("{file}.rs"),
            &(0..=*lines).map(|line| format!("let {name}_said{line} = 1;\n")).collect::<String>(),
        ),
        Step::Edit(file, text) => transcript.tool(
            "Edit",
            json!({"file_path": format!("/{file}.rs"), "new_string": format!("{name}_said {text}")}),
            "Done.",
        ),
        Step::Secret => {
            transcript.tool("Bash", json!({"command": format!("login {name}_said {}", fake_key())}), &fake_key())
        }
        Step::Interrupted => {
            let call = json!({"type": "tool_use", "id": name, "name": "Bash", "input": {"command": "sleep 9"}});
            transcript.record(json!({"type": "assistant", "message": {"id": name, "content": [call]}}))
        }
    };
}

fn without_key(item: &Item) -> String {
    item.full_text().replace(&fake_key(), "[redacted GitHub token]")
}

fn check(generations: &[Vec<(Step, Option<Policy>)>], budget: Option<u64>) {
    let home = Home::new();
    let engine = Engine::new(Environment::at(&home.path), &home.data(), &home.data());
    let mut transcript = home.transcript("first");
    let wish = Wish { budget, new_session: true, ..Wish::default() };
    let (mut originals, mut forbidden) = (BTreeMap::<ItemId, (Item, Option<Policy>)>::new(), Vec::new());
    let twins =
        [(Step::Continue, None), (Step::Continue, Some(Policy::KeepVerbatim)), (Step::Continue, Some(Policy::DropOk))];
    for (generation, steps) in generations.iter().enumerate() {
        let steps: Vec<_> = twins.iter().chain(steps).collect();
        for (place, (step, policy)) in steps.iter().enumerate() {
            let name = format!("g{generation}x{}", char::from(b'a' + place as u8));
            play(&mut transcript, step, &name);
            forbidden.extend((*policy == Some(Policy::DropAlways)).then(|| format!("{name}_said")));
        }
        let location = engine.locate_file(&transcript.path).unwrap();
        let snapshot = engine.snapshot(&location).unwrap();
        for (item, (_, policy)) in
            snapshot.session.items[snapshot.session.items.len() - steps.len()..].iter().zip(&steps)
        {
            assert!(originals.insert(item.id, (item.clone(), *policy)).is_none(), "an id came twice");
            policy.iter().for_each(|policy| {
                drop(engine.mark(&snapshot, &[item.id], &Change::Rule(Rule::with_policy(*policy))).unwrap());
            });
        }

        let [first, second] = [(); 2].map(|()| engine.preview(&engine.snapshot(&location).unwrap(), &wish).unwrap());
        let anonymous = |plan: &keepsake_core::plan::Plan| {
            format!("{:?} {:?}", plan.decisions, plan.history).replace(plan.id.as_str(), "")
        };
        assert_eq!(anonymous(&first.plan), anonymous(&second.plan), "the same input gives the same plan");
        let outcome = engine.apply(&location, first).unwrap();
        let Some(new) = outcome.session else { continue };
        transcript = home.resume(&new.path);

        let (bytes, now) = (
            std::fs::read_to_string(&new.path).unwrap(),
            engine.snapshot(&engine.locate_file(&new.path).unwrap()).unwrap(),
        );
        assert!(forbidden.iter().chain([&fake_key()]).all(|text| !bytes.contains(text)), "forbidden text was written");
        assert_eq!(bytes.matches(r#""type":"tool_use""#).count(), bytes.matches(r#""type":"tool_result""#).count());
        assert!(now.session.items.iter().all(|item| item.outcome() != Some(Outcome::Pending)));
        let digests: Vec<_> = now.session.items.iter().filter(|item| item.kind == Kind::Summary).collect();
        assert!(
            digests.len() == 1 && digests[0].text.len() < 20_000,
            "the digest is merged, and bounded by the budget"
        );
        for (id, (original, policy)) in
            originals.iter().filter(|(_, (item, _))| item.outcome() != Some(Outcome::Pending))
        {
            let present = now.item(*id).map(|item| item.full_text().into_owned());
            let stays = *policy == Some(Policy::KeepVerbatim) || original.kind == Kind::Prompt && policy.is_none();
            assert!(!stays || present == Some(without_key(original)), "{id} did not stay verbatim");
            let recalled = engine.recall(&now, *id).ok().map(|item| item.full_text().into_owned());
            assert_eq!(recalled, (*policy != Some(Policy::DropAlways)).then(|| without_key(original)), "{id}");
        }
        assert!(
            outcome
                .decisions
                .iter()
                .all(|decision| (decision.action == Action::Drop || decision.action == Action::Fold)
                    == now.item(decision.id).is_none())
        );
    }
    assert!(!home.stores(&fake_key()) && forbidden.iter().take(2).all(|text| !home.stores(text)));
}

proptest! {
    #![proptest_config(Config { cases: 16, rng_seed: RngSeed::Fixed(7), failure_persistence: None, max_shrink_time: 20_000, ..Config::default() })]

    #[test]
    fn the_promises_hold_over_five_generations(generations in prop::collection::vec(steps(), 5), budget in prop::option::of(0..4_000_u64)) {
        check(&generations, budget);
    }
}
