//! Shapes that the recordings do not have.

use std::io::Write;

use keepsake_core::{Basis, Kind, Measure, ProblemKind, Session, WindowSource};
use serde_json::{Value, json};

use super::*;

struct Fixture {
    home: tempfile::TempDir,
    reader: Box<dyn Reader>,
}

impl Fixture {
    fn new(records: &[Value]) -> Self {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join("one.jsonl");
        std::fs::write(&path, "").unwrap();
        let reader =
            ClaudeCode.open(&Environment::at(home.path()), &Location::of_file(NAME, "one".into(), path).unwrap());
        let fixture = Self { home, reader };
        records.iter().for_each(|record| fixture.append(&format!("{record}\n")));
        fixture
    }

    fn append(&self, text: &str) {
        let mut file = std::fs::OpenOptions::new().append(true).open(self.home.path().join("one.jsonl")).unwrap();
        file.write_all(text.as_bytes()).unwrap();
    }

    fn read(&mut self) -> Session {
        self.reader.refresh().unwrap().unwrap()
    }
}

fn user(uuid: &str, parent: Option<&str>, content: impl Into<Value>) -> Value {
    json!({"type": "user", "uuid": uuid, "parentUuid": parent, "message": {"role": "user", "content": content.into()}})
}

fn reply(uuid: &str, parent: &str, block: Value, usage: Value) -> Value {
    let message = json!({"id": uuid, "model": "claude-opus-4-6", "content": [block], "usage": usage});
    json!({"type": "assistant", "uuid": uuid, "parentUuid": parent, "message": message})
}

fn answer(uuid: &str, parent: &str, tokens: u64) -> Value {
    reply(uuid, parent, json!({"type": "text", "text": uuid}), json!({"input_tokens": tokens, "output_tokens": 5}))
}

fn boundary(uuid: &str) -> Value {
    json!({"type": "system", "subtype": "compact_boundary", "uuid": uuid, "parentUuid": null, "compactMetadata": {"trigger": "auto"}})
}

fn texts(session: &Session) -> Vec<&str> {
    session.items.iter().map(|item| &*item.text).collect()
}

#[test]
fn summed_iterations_count_once() {
    let iteration = |kind, tokens| json!({"type": kind, "input_tokens": tokens, "output_tokens": 5});
    let iterations = [iteration("message", 50_000), iteration("advisor_message", 52_000), iteration("message", 51_000)];
    let usage = json!({"input_tokens": 101_000, "output_tokens": 10, "iterations": iterations});
    let session =
        Fixture::new(&[user("u", None, "Go."), reply("a", "u", json!({"type": "text", "text": "Yes."}), usage)]).read();
    assert_eq!(Measure::of(&session).total, Some(51_005));
}

#[test]
fn a_session_above_its_tables_window_is_a_large_one() {
    let mut fixture = Fixture::new(&[user("u", None, "Go."), answer("a", "u", 230_000)]);
    let session = fixture.read();
    let window = session.window.unwrap();
    assert_eq!((window.tokens, window.source), (1_000_000, WindowSource::Usage));
    assert_eq!(ClaudeCode.compacts_at(&Environment::at(fixture.home.path()), &session, window.tokens), Some(367_000));
}

#[test]
fn an_overflow_is_a_problem_and_leaves_the_last_count_standing() {
    let mut error = reply("e", "v", json!({"type": "text", "text": "Prompt is too long"}), json!({"input_tokens": 0}));
    error["isApiErrorMessage"] = json!(true);
    let session =
        Fixture::new(&[user("u", None, "Go."), answer("a", "u", 190_000), user("v", Some("a"), "More."), error]).read();
    let measure = Measure::of(&session);
    assert!(measure.total > Some(190_000) && measure.basis == Basis::Estimated);
    assert_eq!(session.problems[0].kind, ProblemKind::Overflow);
}

#[test]
fn a_damaged_line_and_the_link_through_it_lose_nothing_else() {
    let mut fixture = Fixture::new(&[user("u", None, "First."), json!({"type": "new-kind", "message": 7, "uuid": 8})]);
    fixture.append("{\"type\":\"assistant\",\"uuid\":\"a\",\"mess\0\0\0\n");
    fixture.append(&format!("{}\n", user("v", Some("a"), "Second.")));
    let session = fixture.read();
    assert_eq!(texts(&session), ["First.", "Second."]);
    assert_eq!(session.problems.iter().map(|problem| problem.kind).collect::<Vec<_>>(), [ProblemKind::Damage; 2]);
}

#[test]
fn a_cycle_of_links_ends() {
    let session = Fixture::new(&[user("u", Some("v"), "One."), user("v", Some("u"), "Two.")]).read();
    assert_eq!(texts(&session), ["One.", "Two."]);
}

#[test]
fn a_rewind_to_before_a_compaction_brings_that_window_back() {
    let before =
        [user("u", None, "Go."), answer("a", "u", 20_000), user("v", Some("a"), "Wrong."), answer("b", "v", 21_000)];
    let mut fixture = Fixture::new(&[&before[..], &[boundary("c"), user("s", Some("c"), "Later.")]].concat());
    assert_eq!(texts(&fixture.read()), ["Later."]);
    assert_eq!(fixture.reader.earlier(1).unwrap().unwrap().items.len(), 4);
    assert_eq!(fixture.reader.compactions().unwrap()[0].pre_tokens, None);
    fixture.append(&format!("{}\n", user("w", Some("a"), "Right.")));
    assert_eq!(texts(&fixture.read()), ["Go.", "a", "Right."]);
}

#[test]
fn a_truncated_transcript_is_read_afresh() {
    let mut fixture = Fixture::new(&[user("u", None, "Old and rather long."), answer("a", "u", 20_000)]);
    fixture.read();
    std::fs::write(fixture.home.path().join("one.jsonl"), format!("{}\n", user("n", None, "New."))).unwrap();
    assert_eq!(texts(&fixture.read()), ["New."]);
    assert!(fixture.reader.refresh().unwrap().is_none());
}

#[test]
fn queued_prompts_and_command_arguments_are_the_users_words() {
    let queued = json!({"type": "attachment", "uuid": "q", "parentUuid": "v", "attachment": {"type": "queued_command", "prompt": "And the tax."}});
    let with_arguments = user("u", None, "<command-name>/goal</command-name><command-args>ship it</command-args>");
    let session = Fixture::new(&[
        with_arguments,
        user("v", Some("u"), "<command-name>/model</command-name><command-args></command-args>"),
        queued,
    ])
    .read();
    assert_eq!(
        session.items.iter().map(|item| item.kind).collect::<Vec<_>>(),
        [Kind::Prompt, Kind::Injected, Kind::Prompt]
    );
}

#[test]
fn folder_names_are_encoded_as_the_agent_does() {
    assert_eq!(store::encode(Path::new("/tmp/my shop/é😀")), "-tmp-my-shop----");
    assert_eq!(store::encode(&Path::new("/").join("a".repeat(200))).len(), 207);
}

#[test]
fn a_registration_counts_only_while_its_process_runs() {
    let home = tempfile::tempdir().unwrap();
    let location = Location::of_file(NAME, "one".into(), home.path().to_owned()).unwrap();
    let state = |started_at: u64, status: &str| {
        let registration =
            json!({"pid": std::process::id(), "sessionId": "one", "startedAt": started_at, "status": status});
        crate::files::replace(&home.path().join(".claude/sessions/1.json"), registration.to_string().as_bytes())
            .unwrap();
        ClaudeCode.states(&Environment::at(home.path()), &[(&location, false)])[0]
    };
    let now = jiff::Timestamp::now().as_millisecond() as u64;
    assert_eq!(
        [state(now, "idle"), state(now, "waiting"), state(1_000, "busy")],
        [State::Idle, State::Busy, State::Ended]
    );
}
