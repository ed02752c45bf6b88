//! `watch`, with and without an agent's stream.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::home::{Home, fake_key};

fn events(bytes: &[u8]) -> Vec<Value> {
    bytes.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect()
}

fn status(mut fields: Value) -> String {
    (fields["type"], fields["subtype"], fields["session_id"]) = (json!("system"), json!("status"), json!("one"));
    format!("{fields}\n")
}

/// A running `watch --json`.
pub struct Watch(Child, Receiver<Value>);

impl Watch {
    pub fn start(home: &Home) -> Self {
        let mut child = home.command(&["watch", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
        let (lines, (sender, receiver)) = (BufReader::new(child.stdout.take().unwrap()).lines(), channel());
        std::thread::spawn(move || {
            lines.map_while(Result::ok).try_for_each(|line| sender.send(serde_json::from_str(&line).unwrap()))
        });
        Self(child, receiver)
    }

    pub fn next(&self, kind: &str) -> Value {
        let mut events = std::iter::from_fn(|| self.1.recv_timeout(Duration::from_secs(60)).ok());
        events.find(|event| event["event"] == kind).expect(kind)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn a_recorded_stream_passes_unchanged_and_its_compactions_are_told() {
    let stream = include_bytes!("../fixtures/claude-code/2.1.358/stream.jsonl");
    let output = Home::new().pipe(&["watch", "--stream", "--json"], stream);
    assert_eq!(output.stdout, stream);
    let told: Vec<Value> = events(&output.stderr).iter().map(|event| event["compaction"].clone()).collect();
    let phases: Vec<_> = told.iter().map(|compaction| compaction["phase"].as_str().unwrap()).collect();
    assert_eq!(phases, ["running", "done", "done", "running", "failed"]);
    assert_eq!(told[1].get("preTokens"), None);
    assert_eq!((&told[2]["preTokens"], &told[2]["postTokens"]), (&json!(15250), &json!(2750)));
    assert!(told[4]["error"].as_str().unwrap().starts_with("Error during compaction: API Error: 500 boom."));
}

#[test]
fn a_bad_line_gets_a_short_warning_and_the_stream_goes_on() {
    let bad = format!("oops {} \x1b[2J{}\r\n\n", fake_key(), "é".repeat(500));
    let stream = [bad.as_bytes(), b"\xff\n", status(json!({"status": "compacting"})).trim_end().as_bytes()].concat();
    let output = Home::new().pipe(&["watch", "--stream"], &stream);
    assert!(output.status.success() && output.stdout == stream);
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(["Line 1 is not JSON", "é…", "Line 3 ", "running"].iter().all(|words| stderr.contains(words)), "{stderr}");
    assert!(!stderr.contains(&fake_key()) && !stderr.contains('\x1b') && !stderr.contains("Line 2"));
}

#[test]
fn other_processes_hear_of_a_streamed_compaction_once() {
    let home = Home::new();
    let mut transcript = home.transcript("one");
    transcript.work(1);
    let watch = Watch::start(&home);
    let first = watch.next("occupancy");
    assert_eq!((&first["schemaVersion"], &first["session"]), (&json!(1), &json!("one")));
    assert_eq!(first["occupancy"], home.json(&["status"])["occupancy"]);

    let mut command = home.command(&["watch", "--stream"]);
    let mut relay = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut stream = relay.stdin.take().unwrap();
    let mut tell = |fields| stream.write_all(status(fields).as_bytes()).unwrap();
    tell(json!({"status": "compacting"}));
    assert_eq!(watch.next("compaction")["compaction"]["phase"], "running");
    tell(json!({"compact_result": "failed", "compact_error": "No room."}));
    assert_eq!(watch.next("compaction")["compaction"]["error"], "No room.");
    tell(json!({"status": "compacting"}));
    assert_eq!(watch.next("compaction")["compaction"]["phase"], "running");
    transcript.compact("All of it.");
    tell(json!({"compact_result": "success"}));
    assert_eq!(watch.next("compaction")["compaction"]["phase"], "done");
    drop(stream);
    assert!(relay.wait().unwrap().success());
    assert_eq!(home.json(&["history"]).as_array().unwrap().len(), 1);
    assert_eq!(home.json(&["status"])["lastCompaction"]["number"], 1);
}

#[test]
fn a_stream_that_breaks_off_leaves_no_compaction_running() {
    let home = Home::new();
    home.transcript("one").work(1);
    home.pipe(&["watch", "--stream"], status(json!({"status": "compacting"})).as_bytes());
    assert_eq!(home.json(&["status"])["lastCompaction"]["phase"], "cancelled");
}
