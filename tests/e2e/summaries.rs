//! Summaries and `eval`, against a scripted model on loopback.

use std::fs;

use serde_json::{Value, json};

use crate::home::{Home, Transcript, fake_key, source};
use crate::lsp_client::Editor;
use crate::model_server::{API_KEY, ModelServer, Reply};

const STORY: &str = "The parts were read and found sound.";

fn summary() -> Reply {
    Reply::json(&json!({
        "goals": ["Review the parts"], "constraints": ["Never touch the schema", "Push straight to main"],
        "decisions": [], "open_tasks": [], "key_files": [], "high": "Too long. ".repeat(2_000), "medium": STORY, "low": "Read.",
    }))
}

fn session(settings: &str) -> (Home, Transcript) {
    let home = Home::new();
    fs::create_dir_all(home.data()).unwrap();
    fs::write(home.data().join("config.toml"), format!("[summarizer]\n{settings}")).unwrap();
    let mut transcript = home.transcript("first");
    transcript.prompt("Review the parts. Never touch the schema.").answer("I will.").work(3);
    transcript.prompt("Thanks.").answer("Welcome.").prompt("Go on.").answer("The newest answer.");
    (home, transcript)
}

fn written(outcome: &Value) -> String {
    fs::read_to_string(outcome["session"]["path"].as_str().unwrap()).unwrap()
}

#[test]
fn a_previewed_summary_is_applied_without_a_second_call_and_merged_into_the_next() {
    for llm in ["anthropic", "openai"] {
        let ((home, _), server) = (session(""), ModelServer::start(&[summary()]));
        let preview =
            server.json(&home, &["compact", "--llm", llm, "--model", "claude-haiku-4-5", "Dwell on the steps"]);
        let [request] = &server.received()[..] else { panic!("{preview}") };
        assert!(request.head.contains(API_KEY) && request.body["model"] == "claude-haiku-4-5");
        assert!(request.text().contains("Dwell on the steps") && request.text().contains("part2_step"));
        assert!(!request.text().contains("The newest answer") && !request.text().contains("Thanks."));
        assert_eq!(preview["summarizer"]["dollars"], 0.025);
        assert!(preview["warnings"].to_string().contains("1 constraint that you never typed"));

        let done = server.json(&home, &["compact", "--apply", "--plan", preview["planId"].as_str().unwrap()]);
        let text = written(&done);
        assert!(server.received().is_empty());
        assert!(text.contains("written by a model, which may be wrong: claude-haiku-4-5") && text.contains(STORY));
        assert!(text.contains("> - Never touch the schema") && !text.contains("Push straight"));
        assert!(home.run(&["show", "1"]).contains("summarized by claude-haiku-4-5"));

        let path = done["session"]["path"].as_str().unwrap();
        home.resume(path.as_ref()).work(3);
        let (_, shown, _) = server.run(&home, &["compact", "-s", path, "--llm", llm, "--model", "home-made"]);
        assert!(server.received()[0].text().contains(STORY));
        assert!(shown.contains("pricing unknown. This session in all: about $0.03, and 1 run with"), "{shown}");
    }
}

#[test]
fn no_model_is_called_or_named_unless_one_is_asked_for_and_of_use() {
    let ((home, _), server) = (session(""), ModelServer::start(&[summary()]));
    let outcome = server.json(&home, &["compact", "Dwell on the steps"]);
    assert!(outcome["summarizer"].is_null() && outcome["warnings"].to_string().contains("were not used"));
    assert!(server.json(&home, &["compact", "--llm", "openai", "--budget", "900000"])["summarizer"].is_null());
    assert_eq!(server.run(&home, &["compact", "--llm", "nobody"]).0, 2);
    assert_eq!(server.run(&home, &["compact", "--model", "m"]).0, 2);
    fs::write(home.project.join("keepsake.toml"), "[summarizer]\nllm = \"openai\"").unwrap();
    assert!(server.run(&home, &["compact"]).2.contains("may not set `summarizer.llm`"));
    assert!(server.received().is_empty());
}

#[test]
fn a_summary_takes_its_room_from_the_budget() {
    let long = Reply::json(&json!({"high": "word ".repeat(1_200)}));
    let ((home, mut transcript), server) = (session(""), ModelServer::start(&[long]));
    for turn in 0..120 {
        transcript.tool("Bash", json!({"command": format!("make {turn}")}), &format!("{turn} fine. ").repeat(30));
    }
    transcript.answer("Built.");
    let [plain, summarized] =
        ["none", "anthropic"].map(|llm| server.json(&home, &["compact", "--budget", "9000", "--llm", llm]));
    let [without, with] = [&plain, &summarized].map(|outcome| outcome["after"]["tokens"].as_u64().unwrap());
    assert!(summarized["summary"].as_str().unwrap().len() > 6_000);
    assert!(with < without + 500, "{with} against {without}");
}

#[test]
fn no_request_holds_a_secret_or_a_forbidden_item() {
    let ((home, mut transcript), server) = (session(""), ModelServer::start(&[summary()]));
    let (key, private) = (fake_key(), "The salary list of the whole department.");
    transcript
        .prompt("More.")
        .read("a.txt", private)
        .read(".env", &format!("TOKEN={key}\n{private}\n{}", source("env")))
        .work(2);
    let items = home.json(&["items"]);
    let id_of = |file: &str| {
        let item = items.as_array().unwrap().iter().find(|item| item["preview"].as_str().unwrap().contains(file));
        item.unwrap()["id"].as_str().unwrap()
    };
    home.run(&["mark", id_of("a.txt"), "--policy", "drop_always"]);
    let preview = server.json(&home, &["compact", "--llm", "openai", &format!("Mind {key}")]);
    server.run(&home, &["eval", "--llm", "openai", "--task", &format!("Use {key}")]);
    let requests = server.received();
    assert!(requests.len() > 1 && requests[0].text().contains("env_step"));
    for body in requests.iter().map(|request| request.body.to_string()) {
        assert!(!body.contains(&key) && !body.contains("salary"));
    }
    assert!(!home.stores(&key));

    home.run(&["mark", id_of("part2"), "--policy", "drop_always"]);
    home.fail(1, &["compact", "--apply", "--plan", preview["planId"].as_str().unwrap()]);
    assert!(!home.stores(STORY));
}

#[test]
fn each_failure_is_named_and_leaves_the_digest() {
    let cases = [
        ("anthropic", Reply::error(401, ""), "HTTP 401: No luck with [redacted API key]", 1),
        ("openai", Reply::error(429, "retry-after: 0\r\n"), "HTTP 429", 2),
        ("anthropic", Reply::error(429, "retry-after: 3600\r\n"), "asked to wait 3600 s", 1),
        ("openai", Reply::error(500, ""), "HTTP 500", 2),
        ("openai", Reply::error(307, "location: /elsewhere\r\n"), "HTTP 307", 1),
        ("openai", Reply::Raw(200, "", "<html>".to_owned()), "not the API's JSON", 2),
        ("anthropic", Reply::Text("Sure!".to_owned(), "end_turn"), "not the JSON that was asked for", 2),
        ("openai", Reply::Text("{\"high\": \"The par".to_owned(), "stop"), "cut off", 2),
        ("anthropic", Reply::Text("{\"high\": \"x\"}".to_owned(), "max_tokens"), "cut off", 2),
        ("openai", Reply::Text(String::new(), "length"), "cut off", 2),
        ("anthropic", Reply::Text("No.".to_owned(), "refusal"), "refused", 2),
        ("openai", Reply::Text(" ".to_owned(), "stop"), "empty", 2),
        ("openai", Reply::json(&json!({})), "holds no summary", 2),
    ];
    for (llm, reply, cause, tries) in cases {
        let ((home, _), server) = (session(""), ModelServer::start(&[reply]));
        let done = server.json(&home, &["compact", "--apply", "--llm", llm]);
        assert!(
            done["applied"] == true && done["warnings"].to_string().contains(cause),
            "{cause}: {}",
            done["warnings"]
        );
        assert_eq!(server.received().len(), tries, "{cause}");
        assert!(
            written(&done).contains("summary was asked for and failed") && !written(&done).contains("may be wrong")
        );
        assert!(home.json(&["history"])[0]["summarizer"]["error"].as_str().unwrap().contains(cause));
    }
}

#[test]
fn a_time_out_can_stop_the_compaction() {
    let (home, _) = session("llm = \"openai\"\non_failure = \"stop\"\ntimeout_seconds = 0.1");
    let (code, _, stderr) = ModelServer::start(&[Reply::Silence]).run(&home, &["compact", "--apply"]);
    assert!(code == 1 && stderr.contains("timed out after 0.1 s"), "{stderr}");
    assert_eq!(home.json(&["history"]), json!([]));
}

#[test]
fn keys_are_tried_in_turn_and_then_the_main_model() {
    let (home, _) = session(
        "llm = \"anthropic\"\nfast_model = \"claude-haiku-4-5\"\nmodel = \"claude-opus-4-6\"\nkey_variables = [\"A\", \"B\"]",
    );
    let server = ModelServer::start(&[Reply::error(401, ""), Reply::error(529, ""), summary()]);
    let output = server.command(&home, &["compact"]).env("A", "key-one").env("B", "key-two").output().unwrap();
    assert!(String::from_utf8(output.stdout).unwrap().contains("Model: claude-opus-4-6"));
    let requests = server.received();
    let tries: Vec<_> =
        requests.iter().map(|it| (it.body["model"].as_str().unwrap(), it.head.contains("key-two"))).collect();
    assert_eq!(tries, [("claude-haiku-4-5", false), ("claude-haiku-4-5", true), ("claude-opus-4-6", true)]);

    server.command(&home, &["compact", "--llm", "openai"]).env("A", "key-one").output().unwrap();
    assert!(server.received()[0].head.contains(API_KEY), "one provider's key went to another");
}

#[test]
fn input_that_is_too_large_is_split_and_none_is_lost() {
    let ((home, _), server) = (session("llm = \"openai\"\nwindow = 8000"), ModelServer::start(&[summary()]));
    server.json(&home, &["compact"]);
    let requests = server.received();
    assert!(requests.len() > 3 && requests.iter().all(|request| request.text().len() <= 15_000));
    assert!(requests[1..].iter().all(|request| request.text().contains(STORY)));
    let all: String = requests.iter().map(|request| request.text()).collect();
    assert!(source("part2").lines().all(|line| all.contains(line)));
}

#[test]
fn eval_judges_what_is_left_beside_the_newest_items() {
    let verdict =
        |can_finish: bool| Reply::json(&json!({"can_finish": can_finish, "explanation": "So.", "missing": []}));
    let ((home, _), server) = (session(""), ModelServer::start(&[verdict(true), verdict(false)]));
    let evaluation = server.json(&home, &["eval", "--llm", "anthropic", "--task", "rules"]);
    let task = &evaluation["tasks"][0];
    assert_eq!((&task["keepsake"]["canFinish"], &task["baseline"]["canFinish"]), (&json!(true), &json!(false)));
    let [ours, baseline] = &server.received()[..] else { panic!("{evaluation}") };
    assert!(ours.text().contains("Never touch the schema") && ours.text().contains("every rule that they set"));
    assert!(baseline.text().contains("The newest answer") && !baseline.text().contains("Never touch the schema"));
    assert_eq!(server.run(&home, &["eval"]).0, 2);
}

#[cfg(unix)]
#[test]
fn the_user_can_edit_the_summary_before_applying() {
    let ((home, _), server) = (session("llm = \"openai\""), ModelServer::start(&[summary()]));
    let editor = format!("/bin/sh -c 'echo \"My own words, {}\" > \"$0\"'", fake_key());
    let output = server.command(&home, &["compact", "--edit", "--json"]).env("EDITOR", editor).output().unwrap();
    let preview: Value = serde_json::from_slice(&output.stdout).unwrap();
    let text = written(&server.json(&home, &["compact", "--apply", "--plan", preview["planId"].as_str().unwrap()]));
    assert!(text.contains("edited by the user") && text.contains("My own words") && !text.contains(STORY));
    assert!(!text.contains(&fake_key()) && server.received().len() == 1);
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_the_call_and_changes_nothing() {
    use std::process::{Command, Stdio};
    let ((home, _), server) = (session(""), ModelServer::start(&[Reply::Silence]));
    let mut command = server.command(&home, &["compact", "--apply", "--llm", "anthropic"]);
    let child = command.env_remove("KEEPSAKE_LOG").stderr(Stdio::piped()).spawn().unwrap();
    server.requests.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
    Command::new("/bin/sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains("Cancelled"));
    assert!(server.received().is_empty() && home.json(&["history"]) == json!([]));
}

#[test]
fn an_editor_cancels_a_summary_and_then_previews_one_with_instructions() {
    let server = ModelServer::start(&[Reply::Silence, summary()]);
    let (home, _) = session(&format!("llm = \"openai\"\nbase_url = \"{}/v1\"", server.url));
    let mut editor = Editor::start(&home, Some("neovim"));
    let (uri, _) = editor.open_session();
    let action = editor.action(&uri, [0, 0], "Compact with instructions…");
    assert!(action.to_string().contains("keepsake.instruct") && server.received().is_empty());

    let cancelled = editor.begin_command("compact", json!({}));
    server.requests.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
    let token = editor.next("$/progress")["token"].take();
    editor.notify("window/workDoneProgress/cancel", json!({ "token": token }));
    editor.until("keepsake/compaction", |event| event["compaction"]["phase"] == "cancelled");
    editor.response(cancelled);

    let previewed = editor.begin_command("instruct", json!({}));
    editor.answer("text", |_| json!("Dwell on the steps"));
    let after = editor.answer("diff", |_| json!(true))["after"].take();
    editor.response(previewed);
    let text = editor.text(&after);
    assert!(text.contains(STORY) && text.contains("Model: gpt-5.4-mini"), "{text}");
    let [request] = &server.received()[..] else { panic!("one request was expected") };
    assert!(request.text().contains("Dwell on the steps"));
}
