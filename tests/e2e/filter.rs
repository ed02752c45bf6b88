//! `compact -s -`.

use std::fs;

use serde_json::{Value, json};

use crate::home::{Home, fake_key, source};

const FILTER: [&str; 3] = ["compact", "-s", "-"];
const TASK: &str = "Add discounts. Never change the public API.";

fn work(name: &str) -> Vec<Value> {
    let call = json!({"id": name, "type": "function", "function": {"name": "read_file", "arguments": json!({"path": name}).to_string()}});
    vec![
        json!({"role": "user", "content": format!("Look at {name}.")}),
        json!({"role": "assistant", "content": null, "tool_calls": [call]}),
        json!({"role": "tool", "tool_call_id": name, "content": source(name)}),
        json!({"role": "assistant", "content": format!("I have seen {name}.")}),
    ]
}

fn messages() -> Vec<Value> {
    let opening = [
        json!({"role": "system", "content": "Be brief."}),
        json!({"role": "user", "content": TASK}),
        json!({"role": "assistant", "content": format!("The key is {}.", fake_key())}),
    ];
    opening.into_iter().chain(["cart", "tax", "stock"].into_iter().flat_map(work)).collect()
}

/// The list that comes out, and the report.
fn filter(home: &Home, input: &str) -> (String, Value) {
    let output = home.pipe(&[&FILTER[..], &["--json"]].concat(), input.as_bytes());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    (String::from_utf8(output.stdout).unwrap(), serde_json::from_slice(&output.stderr).unwrap())
}

#[test]
fn a_list_comes_out_smaller_in_its_own_shape_and_leaves_no_copy() {
    let lines: String = messages().iter().map(|message| format!("{message}\n")).collect();
    let shapes = [
        (json!(messages()).to_string(), r#"[{"role":"system""#),
        (json!({"model": "gpt-5", "messages": messages()}).to_string(), r#"{"model":"gpt-5","messages":[{"#),
        (lines, "{\"role\":\"system\",\"content\":\"Be brief.\"}\n{"),
    ];
    for (input, start) in shapes {
        let home = Home::new();
        let (output, report) = filter(&home, &input);
        assert_eq!(report["applied"], true);
        assert!(output.starts_with(start) && output.contains(TASK) && output.len() < input.len() / 2, "{output}");
        assert!(!output.contains(&fake_key()) && !home.stores(&fake_key()) && !home.stores("Be brief."));
        assert_eq!(fs::read_dir(&home.project).unwrap().count(), 0);
    }
}

#[test]
fn what_left_can_be_recalled_after_two_passes() {
    let home = Home::new();
    let (first, report) = filter(&home, &json!(messages()).to_string());
    let mut ids = report["decisions"].as_array().unwrap().iter().map(|decision| decision["id"].as_str().unwrap());
    let id = ids.find(|id| id.starts_with('t')).unwrap();
    assert!(first.contains(id));
    let mut grown: Vec<Value> = serde_json::from_str(&first).unwrap();
    grown.extend(["orders", "users"].into_iter().flat_map(work));
    let (second, report) = filter(&home, &json!(grown).to_string());
    assert_eq!(report["applied"], true);
    assert!(second.contains(TASK) && second.matches("<keepsake-digest").count() == 1);
    assert!(!second.contains("def cart_step(x): return x + 250"));
    assert!(home.run(&["recall", id]).contains(&source("cart")));
}

#[test]
fn with_nothing_to_gain_the_bytes_come_back_as_they_were() {
    let (home, input) = (Home::new(), "\u{feff}[\r\n {\"content\": \"Hi.\",   \"role\": \"user\"}\r\n]");
    let (output, report) = filter(&home, input);
    assert_eq!((&*output, &report["applied"]), (input, &json!(false)));
}

#[test]
fn damaged_input_is_refused_and_nothing_comes_out() {
    let (home, message) = (Home::new(), r#"{"role": "user", "content": "Hi."}"#);
    let cases = [
        (String::new(), "it is empty"),
        (format!("[{message},"), "is cut short"),
        (format!("{message}\n{{\"role\": \"assi\n{message}\n"), "is damaged"),
        ("[1, 2]".to_owned(), "is not a list of messages"),
    ];
    for (input, cause) in cases {
        let output = home.pipe(&FILTER, input.as_bytes());
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1) && output.stdout.is_empty() && stderr.contains(cause), "{stderr}");
    }
}

#[test]
fn the_filter_sweeps_by_the_users_limits_and_by_no_other() {
    let home = Home::new();
    let archives_after = |task: &str| {
        filter(&home, &json!(messages()).to_string().replace(TASK, task));
        fs::File::create(home.data().join("swept")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        home.json(&["gc", "--dry-run"]).as_array().unwrap().iter().filter(|archive| archive["items"] != 0).count()
    };
    assert_eq!(["One.", "Two.", "Three."].map(archives_after), [1, 2, 3]);
    fs::write(home.data().join("config.toml"), "retention.max_sessions = 1").unwrap();
    assert_eq!(archives_after("Four."), 2);
}
