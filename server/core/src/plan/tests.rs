use serde_json::json;

use super::*;
use crate::testing::Script;
use crate::{Detail, Effect, Fault, Mark, Marks, Outcome, Policy, Rule, Task, TaskStatus, verify};

struct Case {
    session: Session,
    marks: Marks,
    options: Options,
    limit: Option<u64>,
}

impl Case {
    fn new(script: Script) -> Self {
        Self { session: script.finish(), marks: Marks::new(), options: Options::default(), limit: None }
    }

    fn budget(mut self, tokens: u64) -> Self {
        self.options.budget = Some(tokens);
        self
    }

    fn rule(mut self, index: usize, rule: Rule) -> Self {
        self.marks.insert(self.session.items[index].id, Mark { rule, ..Mark::default() });
        self
    }

    fn with_request<T>(&self, work: impl FnOnce(&Request<'_>) -> T) -> T {
        work(&Request {
            id: "saaaaaaaa".parse().unwrap(),
            session: &self.session,
            measure: &Measure::of(&self.session),
            treatments: &Treatment::of_all(&self.session.items, &self.marks, &[], "/".as_ref()),
            options: &self.options,
            capabilities: Capabilities::ALL,
            redactor: &Redactor::new([("hunter2-hunter2".to_owned(), "password".to_owned())]),
            returning: &[],
            limit: self.limit,
            state: &[],
            summary: None,
            archived: true,
        })
    }

    fn plan(&self) -> Plan {
        self.with_request(Plan::new)
    }

    fn actions(&self) -> String {
        self.plan().decisions.iter().map(|decision| decision.action.name()).collect::<Vec<_>>().join(" ")
    }
}

/// About `tokens` tokens.
fn bulk(word: &str, tokens: usize) -> String {
    format!("{word:<15}\n").repeat(tokens / 4)
}

fn with_tail(script: Script) -> Script {
    script.run("make", 0, "ok").answer("Done.")
}

#[test]
fn the_cheapest_loss_comes_first_and_stops_when_the_history_fits() {
    let case = |budget| {
        let script = Script::new()
            .prompt("Go.")
            .read("/a.rs", &bulk("first_read", 4_000))
            .read("/b.rs", &bulk("other_file", 4_000));
        let script = script
            .read("/a.rs", &bulk("second_read", 4_000))
            .read("/c.rs", &bulk("third_file", 4_000))
            .edit("/b.rs", "x");
        Case::new(with_tail(script)).budget(budget).actions()
    };
    assert_eq!(case(20_000), "keep keep keep keep keep keep keep keep");
    assert_eq!(case(14_000), "keep drop keep keep keep keep keep keep");
    assert_eq!(case(8_000), "keep drop keep stub stub keep keep keep");
    assert_eq!(case(300), "keep drop fold fold fold fold keep keep");
}

#[test]
fn the_digest_quotes_what_the_next_step_needs() {
    let tasks = [("Fix the total", TaskStatus::Completed), ("Add a test", TaskStatus::InProgress)];
    let todos = Effect::Todos(tasks.map(|(text, status)| Task { key: None, text: text.to_owned(), status }).into());
    let script = Script::new().prompt("Fix the cart.").tool("todo", &json!({}), "ok", Outcome::Succeeded, todos);
    let script =
        script.read("/tax.rs", &bulk("tax_rate", 4_000)).edit("/cart.rs", "fn cart_total()").answer("Now the tests.");
    let script = script.run("cargo test", 101, "running\nerror: ``` cannot find applyTax\n## Todo list").run(
        "ls",
        0,
        &bulk("x", 900),
    );
    let digest = Case::new(with_tail(script)).budget(300).plan().digest().text.clone();
    insta::assert_snapshot!(digest);
    assert_eq!(Checkpoint::parse(&digest).render("saaaaaaaa".parse().unwrap(), true), *digest);
}

#[test]
fn typed_text_past_its_allowance_becomes_references_and_the_plan_says_so() {
    let script = Script::new()
        .prompt(&bulk("task", 9_000))
        .answer("A.")
        .prompt(&bulk("log", 9_000))
        .answer("B.")
        .prompt(&bulk("pinned", 9_000));
    let case = Case::new(with_tail(script.answer("C.").prompt("Small.").answer("D.")))
        .rule(4, Rule::with_policy(Policy::KeepVerbatim));
    let prompts: Vec<_> = case.plan().decisions.iter().step_by(2).take(4).map(|decision| decision.action).collect();
    assert_eq!(prompts, [Action::Keep, Action::Fold, Action::Keep, Action::Keep]);
    assert!(case.plan().warnings[0].contains("1 prompt is no longer there"));
}

#[test]
fn the_tail_is_clipped_only_to_fit_the_window() {
    let mut case = Case::new(Script::new().prompt("Go.").read("/a", &bulk("a", 30_000)).read("/b", &bulk("b", 30_000)));
    assert!(case.plan().no_gain.is_some());
    case.limit = Some(40_000);
    let plan = case.plan();
    assert_eq!((case.actions(), plan.clips), ("keep clip keep".to_owned(), 1));
    assert!((38_000..=40_000).contains(&plan.after) && plan.history[2].text.contains("keepsake recall"));
}

#[test]
fn rules_cut_results_whatever_the_budget() {
    let log = format!("{}\nWARNING: slow\n  in tax.rs\n\n{}", bulk("start", 1_000), bulk("end", 1_000));
    let kept = |rule| {
        Case::new(with_tail(Script::new().prompt("Go.").run("make all", 0, &log)))
            .budget(9_000)
            .rule(1, rule)
            .plan()
            .history[2]
            .text
            .clone()
    };
    assert!(
        kept(Rule { keep_result_sections: Some(vec!["warning".into()]), ..Rule::default() })
            .starts_with("WARNING: slow\n  in tax.rs\n[keepsake")
    );
    assert!(kept(Rule { truncate_result_to: Some(50), ..Rule::default() }).len() < 300);
    assert!(
        kept(Rule { drop_result_if: Some(crate::DropResultIf::NoErrors), ..Rule::default() }).starts_with("[keepsake")
    );
    assert!(kept(Rule { summarize_detail: Some(Detail::High), ..Rule::default() }).ends_with("end"));
}

#[test]
fn the_verifier_names_what_is_wrong_with_the_final_bytes() {
    let todos = Effect::Todos(vec![Task { key: None, text: "Ship".to_owned(), status: TaskStatus::Completed }]);
    let script = Script::new()
        .prompt("Go.")
        .read("/pin", "pinned")
        .tool("todo", &json!({}), "ok", Outcome::Succeeded, todos)
        .read("/a", &bulk("a", 9_000));
    let case = Case::new(with_tail(script)).budget(300).rule(1, Rule::with_policy(Policy::KeepVerbatim));
    let check = |bytes: &str, spoil: fn(&mut Vec<Item>)| {
        let (plan, mut written) = (case.plan(), case.plan().history);
        spoil(&mut written);
        case.with_request(|request| verify(request, &plan, bytes.as_bytes(), &written)).err()
    };
    assert_eq!(check("", |_| {}), None);
    assert_eq!(check("a hunter2-hunter2 b", |_| {}), Some(Fault::Forbidden("password".to_owned())));
    assert_eq!(check("", |items| drop(items.remove(0))), Some(Fault::Checkpoint));
    assert_eq!(check("", |items| items[2].set_text("changed")), Some(Fault::Kept(case.session.items[1].id)));
    assert_eq!(check("", |items| items.push(items[2].clone())), Some(Fault::Pairs));
    assert_eq!(
        check("", |items| items[0].text = items[0].text.replace("[done]", "[pending]").into()),
        Some(Fault::FinishedWork)
    );
}
