//! The checks that every adapter passes, on each case in `tests/fixtures`. The README there describes a case.

mod case;
mod damage;
mod variants;

use std::fs;
use std::io::Write;
use std::path::Path;

use keepsake_core::{Item, Kind, NativeCompaction, Outcome, Session, text};
use serde_json::{Value, json};

use self::case::{Case, Expected, Home, Way};
use crate::{AGENTS, Agent, Location, Scope, Successor, files};

const GROWTH_STEPS: usize = 12;

/// The same numbers on every run.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }
}

#[test]
fn every_fixture_conforms() {
    for_each_case(check_case);
}

#[test]
fn damage_costs_only_what_it_touches_and_compacting_gives_a_clean_session() {
    for_each_case(damage::check_case);
}

/// Each case runs in a thread with its name, so that one run shows every failure and says whose it is.
fn for_each_case(check_case: fn(&'static dyn Agent, &Path)) {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures");
    let mut failed = Vec::new();
    for &agent in AGENTS {
        let versions = files::entries(&fixtures.join(agent.name()));
        for entry in versions.flat_map(|version| files::entries(&version.path())) {
            let folder = entry.path();
            let name = folder.strip_prefix(&fixtures).unwrap().display().to_string();
            if folder.is_dir() {
                let thread = std::thread::Builder::new().name(name.clone()).spawn(move || check_case(agent, &folder));
                failed.extend(thread.unwrap().join().is_err().then_some(name));
            }
        }
        for version in agent.program().map_or(&[][..], |program| program.verified) {
            let folder = fixtures.join(agent.name()).join(version);
            failed.extend((!folder.is_dir()).then(|| format!("{}/{version} has no case", agent.name())));
        }
    }
    assert!(failed.is_empty(), "failed: {failed:#?}");
}

fn check_case(agent: &'static dyn Agent, folder: &Path) {
    let case = Case::load(folder);
    let home = case.lay_out(folder);
    assert!(!case.sessions.is_empty() && case.sessions.iter().all(|expected| !expected.open.is_empty()));
    for expected in &case.sessions {
        for way in &expected.open {
            let subject = Subject::open(agent, &home, way);
            subject.meets(expected);
            if !matches!(way, Way::Path(_)) {
                subject.is_listed(expected);
            }
            subject.reads_the_same("a second read", &Subject::open(agent, &home, way).session);
            subject.survives_a_draft();
            subject.grows();
            for variant in variants::ALL {
                if let Some(_restore) = variants::apply(variant, &home.variable_files) {
                    let varied = Subject::open(agent, &home, way);
                    subject.reads_the_same(&format!("{variant:?}"), &varied.session);
                }
            }
        }
    }
}

/// One session, opened in one way.
struct Subject<'a> {
    agent: &'static dyn Agent,
    home: &'a Home,
    way: &'a Way,
    location: Location,
    session: Session,
}

impl<'a> Subject<'a> {
    fn open(agent: &'static dyn Agent, home: &'a Home, way: &'a Way) -> Self {
        let location = match way {
            Way::Id(prefix) => {
                let found = agent.find(&home.environment, Scope::IdPrefix(prefix)).unwrap();
                let shortest = found.into_iter().min_by_key(|location| location.id.len());
                shortest.unwrap_or_else(|| panic!("{way:?}: not found"))
            }
            Way::Listed(index) => {
                agent.find(&home.environment, Scope::Tree(&home.environment.home)).unwrap().remove(*index)
            }
            Way::Path(path) => {
                let path = home.environment.home.join(path);
                let bytes = fs::read(&path).unwrap();
                let head = &bytes[..bytes.len().min(64 << 10)];
                let first = AGENTS.iter().find_map(|agent| agent.recognize(&home.environment, &path, head).unwrap());
                first.unwrap_or_else(|| panic!("{way:?}: not recognized"))
            }
        };
        assert_eq!(location.agent, agent.name(), "{way:?}: the agent");
        let mut reader = agent.open(&home.environment, &location);
        let session = reader.refresh().unwrap().expect("a first read gives a window");
        assert!(reader.refresh().unwrap().is_none(), "{way:?}: an unchanged store was read again");
        Self { agent, home, way, location, session }
    }

    fn meets(&self, expected: &Expected) {
        let Self { way, session, .. } = self;
        let shown = session.items.iter().filter(|item| !matches!(item.kind, Kind::Injected | Kind::Preamble));
        let outline = shown.enumerate().map(|(index, item)| {
            let line = outline_line(item);
            expected.outline.get(index).filter(|start| line.starts_with(*start)).cloned().unwrap_or(line)
        });
        assert_eq!(outline.collect::<Vec<_>>(), expected.outline, "{way:?}: the outline");
        match session.reports.last() {
            None => assert_eq!(json!("unmeasured"), expected.report, "{way:?}: the last report"),
            Some(report) => {
                let tokens = report.input + report.output.unwrap_or(0);
                let report =
                    json!({"input": report.input, "output": report.output, "tokens": tokens, "exact": report.exact});
                assert!(
                    holds(&report, &expected.report),
                    "{way:?}: the last report {report} is not {}",
                    expected.report
                );
            }
        }
        if expected.window.is_some() {
            assert_eq!(session.window.map(|window| window.tokens), expected.window, "{way:?}: the window");
        }
        let compactions = Value::from_iter(session.compactions.iter().map(compaction_view));
        let wanted = json!(expected.compactions);
        assert!(holds(&compactions, &wanted), "{way:?}: the compactions {compactions} are not {wanted}");
        assert_eq!(self.location.parent, expected.parent, "{way:?}: the parent");
        assert_eq!(session.problems.len(), expected.problems, "{way:?}: {:?}", session.problems);
        if let Some(mid_turn) = expected.mid_turn {
            assert_eq!(session.mid_turn, mid_turn, "{way:?}: mid-turn");
        }
        if let Some(cwd) = &expected.cwd {
            assert_eq!(session.cwd, Some(self.home.environment.home.join(cwd)), "{way:?}: the folder");
        }
    }

    fn is_listed(&self, expected: &Expected) {
        let find = |scope| self.agent.find(&self.home.environment, scope).unwrap();
        let lists = |scope| find(scope).iter().any(|location| location.id == self.location.id);
        let cwd = self.session.cwd.as_deref().expect("a stored session has a folder");
        for scope in
            [Scope::Machine, Scope::Folder(cwd), Scope::Tree(cwd.parent().unwrap()), Scope::IdPrefix(&self.location.id)]
        {
            assert!(lists(scope), "{:?}: not listed in {scope:?}", self.way);
        }
        let elsewhere = cwd.with_file_name("elsewhere");
        assert!(!lists(Scope::Folder(&elsewhere)), "{:?}: listed for another folder", self.way);
        let children =
            find(Scope::Machine).into_iter().filter(|found| found.parent.as_ref() == Some(&self.location.id));
        let mut children: Vec<_> = children.map(|location| location.id).collect();
        children.sort();
        assert_eq!(children, expected.subagents, "{:?}: the sub-agents", self.way);
    }

    fn reads_the_same(&self, when: &str, other: &Session) {
        assert_same(&session_view(other), &session_view(&self.session), &format!("{:?}, {when}", self.way));
    }

    /// Rewrites the transcript in steps that end anywhere, even inside a character, while one reader follows it.
    fn grows(&self) {
        let path = &self.location.path;
        if variants::Format::of(path).is_none() {
            return;
        }
        let bytes = fs::read(path).unwrap();
        let mut file = fs::File::create(path).unwrap();
        let mut reader = self.agent.open(&self.home.environment, &self.location);
        let (mut rest, mut random, mut last) = (&bytes[..], Random(bytes.len() as u64), None);
        while !rest.is_empty() {
            let step = 1 + random.below(2 * bytes.len() / GROWTH_STEPS + 1);
            file.write_all(rest.split_off(..rest.len().min(step)).unwrap()).unwrap();
            // Half a file may be no session yet.
            match reader.refresh() {
                Ok(session) => last = session.or(last),
                Err(error) => assert!(!rest.is_empty(), "{:?}, grown: {error}", self.way),
            }
        }
        self.reads_the_same("grown in steps", &last.expect("the grown file gives a window"));
    }

    fn survives_a_draft(&self) {
        let history = self.history();
        let foreign = history.iter().filter(|item| item.kind != Kind::Preamble);
        let foreign: Vec<_> = foreign.map(|item| Item { native: Default::default(), ..item.clone() }).collect();
        let cwd = self.session.cwd.as_deref().unwrap_or(&self.home.environment.home);
        for (source, history) in [(Some((&self.location, &self.session)), &history), (None, &foreign)] {
            let when =
                format!("{:?}, drafted {} a source", self.way, if source.is_some() { "with" } else { "without" });
            let successor = Successor {
                source,
                cwd,
                title: Some("Carried on"),
                history,
                tokens: 1_000,
                redactor: &keepsake_core::secrets::Redactor::NONE,
            };
            let draft = self.agent.draft(&self.home.environment, &successor).expect(&when);
            assert_ne!(draft.id, self.location.id, "{when}: the id");
            let read = self.agent.read_draft(&draft).expect(&when);
            assert_same(&conversation(&read), &conversation(history), &when);
        }
    }

    /// The window as the planner would hand it over with everything kept.
    fn history(&self) -> Vec<Item> {
        let digest = "<keepsake-digest id=\"sabcdefgh\">\n# Checkpoint\n\n> Quoted, \"é\".\n</keepsake-digest>";
        assert!(text::digest_id(digest).is_some());
        let capabilities = self.agent.capabilities();
        let (mut history, rest): (Vec<_>, Vec<_>) =
            self.session.items.iter().cloned().partition(|item| item.kind == Kind::Preamble);
        history.push(Item::new(Kind::Summary, &["digest"], digest));
        for mut item in rest {
            if item.outcome() == Some(Outcome::Pending) {
                item.set_result("No result was recorded.", Outcome::Failed);
            }
            let stays = match item.kind {
                Kind::Reasoning | Kind::Summary => false,
                Kind::Tool => capabilities.tools,
                Kind::Image => capabilities.images,
                _ => true,
            };
            history.extend(stays.then_some(item));
        }
        history
    }
}

fn outline_line(item: &Item) -> String {
    let detail = item.call.as_ref().map_or_else(|| text::one_line(&item.text, 200), |call| call.name.to_string());
    format!("{}: {detail}", item.kind.name())
}

/// Whether `actual` has all that `expected` states. A string states a part of the actual one.
fn holds(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            expected.iter().all(|(key, value)| actual.get(key).is_some_and(|actual| holds(actual, value)))
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len() && actual.iter().zip(expected).all(|(actual, value)| holds(actual, value))
        }
        (Value::String(actual), Value::String(expected)) => actual.contains(expected),
        _ => actual == expected,
    }
}

fn assert_same(actual: &[Value], expected: &[Value], when: &str) {
    for index in 0..actual.len().max(expected.len()) {
        let show = |views: &[Value]| views.get(index).map_or("nothing".to_owned(), |view| view.to_string());
        assert!(
            actual.get(index) == expected.get(index),
            "{when}: entry {index} differs\n     got: {}\nexpected: {}",
            text::start(&show(actual), 1_500),
            text::start(&show(expected), 1_500),
        );
    }
}

/// Text that is JSON is compared as JSON, whatever its spacing and the order of its keys.
fn meaning(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

fn compaction_view(compaction: &NativeCompaction) -> Value {
    json!({
        "trigger": compaction.trigger,
        "preTokens": compaction.pre_tokens,
        "postTokens": compaction.post_tokens,
        "summary": compaction.summary,
        "failed": compaction.error.is_some(),
        "error": compaction.error,
    })
}

/// All of a session that does not depend on how its file is spelled.
fn session_view(session: &Session) -> Vec<Value> {
    let items = session.items.iter().map(|item| {
        let call = item.call.as_ref().map(|call| json!([call.id, call.name, meaning(&call.input), call.outcome]));
        json!([item.id, item.kind, item.exchange, item.attached, call, item.effects, meaning(&item.text), item.images])
    });
    let Session { cwd, title, model, reports, window, has_earlier, mid_turn, problems, .. } = session;
    let facts = format!("{cwd:?} {title:?} {model:?} {window:?} {has_earlier} {mid_turn} {reports:?}");
    let problems: Vec<_> = problems.iter().map(|problem| problem.kind).collect();
    items.chain(session.compactions.iter().map(compaction_view)).chain([json!(facts), json!(problems)]).collect()
}

/// What a draft must carry: the digest, prompts, answers, and calls with their results.
fn conversation(items: &[Item]) -> Vec<Value> {
    let carried =
        items.iter().filter(|item| matches!(item.kind, Kind::Summary | Kind::Prompt | Kind::Answer | Kind::Tool));
    let view = |item: &Item| {
        let call =
            item.call.as_ref().map(|call| json!([call.name, meaning(&call.input), call.outcome != Outcome::Pending]));
        json!([item.kind, call, item.text])
    };
    carried.map(view).collect()
}
