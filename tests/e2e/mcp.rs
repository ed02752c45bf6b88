//! The MCP server, with a scripted client that opens as Claude Code does.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::home::{Home, fake_key, source};

struct Client {
    server: Child,
    replies: BufReader<ChildStdout>,
    requests: u32,
}

impl Client {
    fn of_session(home: &Home, session: &str) -> Self {
        let mut command = home.command(&["mcp"]);
        command.env("CLAUDE_CODE_SESSION_ID", session).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn().unwrap();
        let mut client = Self { replies: BufReader::new(server.stdout.take().unwrap()), server, requests: 0 };
        let info = json!({"name": "claude-code", "version": "0"});
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": info,
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        client.request("server/discover", &json!({"_meta": meta}));
        client.request("initialize", &json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}));
        client.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    /// `HALF` stands for half of an emoji.
    fn send(&mut self, message: &Value) {
        let message = message.to_string().replace("HALF", r"\ud83d");
        writeln!(self.server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn request(&mut self, method: &str, params: &Value) -> Value {
        self.requests += 1;
        self.send(&json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}));
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        let mut reply: Value = serde_json::from_str(&line).unwrap();
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }

    fn call(&mut self, name: &str, arguments: Value) -> Result<String, String> {
        let result = self.request("tools/call", &json!({"name": name, "arguments": arguments}));
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // Waiting closes its input, at which it ends.
        self.server.wait().unwrap();
    }
}

fn first_tool(home: &Home, session: &str) -> Value {
    let items = home.json(&["items", "-s", session]);
    items.as_array().unwrap().iter().find(|item| item["kind"] == "tool").unwrap()["id"].clone()
}

#[test]
fn recall_comes_in_pages_and_only_from_the_callers_lineage() {
    let home = Home::new();
    home.transcript("mine").prompt("Start.").read("big.py", &source("big").repeat(2)).answer("Seen.").work(6);
    let id = first_tool(&home, "mine");
    let successor = home.json(&["compact", "-s", "mine", "--apply"])["session"]["id"].as_str().unwrap().to_owned();
    home.transcript("other").work(1);

    let mut client = Client::of_session(&home, &successor);
    let (mut whole, mut offset) = (String::new(), Some(0));
    while let Some(from) = offset {
        let page = client.call("recall", json!({"id": id, "offset": from})).unwrap();
        assert!(page.len() < 16_100);
        let (text, notice) = page.split_once("\n[keepsake: ").unwrap_or((&page, ""));
        whole += text;
        offset = notice.strip_suffix(']').map(|notice| notice.rsplit(' ').next().unwrap().parse::<usize>().unwrap());
    }
    assert!(whole.len() > 32_000);
    assert_eq!(whole, home.run(&["recall", id.as_str().unwrap()]));
    assert!(client.call("search", json!({"query": "big_step"})).unwrap().contains(id.as_str().unwrap()));
    assert!(client.call("recall", json!({"id": id, "offset": 1 << 30})).unwrap_err().contains("has only"));
    assert!(client.call("recall", json!({})).unwrap_err().contains("`id`"));

    let mut other = Client::of_session(&home, "other");
    assert!(other.call("recall", json!({"id": id, "session": successor})).unwrap_err().contains("no item"));
    assert_eq!(other.call("search", json!({"query": "big_step"})).unwrap(), "Nothing matches.");
    assert!(other.call("status", json!({})).unwrap().contains("\"other\""));
}

#[test]
fn a_model_can_pin_but_gets_no_secret_and_cannot_lift_a_ban() {
    let (home, key) = (Home::new(), fake_key());
    home.transcript("mine").prompt("Start.").read("notes.txt", &format!("The token is {key}")).work(12);
    let (id, mut client) = (first_tool(&home, "mine"), Client::of_session(&home, "mine"));
    let text = client.call("recall", json!({"id": id})).unwrap();
    assert!(text.contains("The token is") && !text.contains(&key));
    let page = client.call("search", json!({"query": "Look"})).unwrap();
    assert!(page.lines().count() == 11 && page.ends_with("offset 10]"), "{page}");
    assert_eq!(client.call("search", json!({"query": "Look", "offset": 10})).unwrap().lines().count(), 2);

    assert!(client.call("search", json!({"query": "token HALF"})).unwrap().contains("The token is"));

    client.call("pin", json!({"id": id})).unwrap();
    assert_eq!(home.json(&["items"])[1]["policy"], "keep_verbatim");
    home.run(&["mark", "1", "--policy", "drop_always"]);
    for tool in ["pin", "recall"] {
        assert!(client.call(tool, json!({"id": id})).unwrap_err().contains("drop_always"));
    }
}

#[test]
fn a_sub_agent_that_calls_in_its_leads_name_gets_its_own_items() {
    let home = Home::new();
    let path = home.transcript("lead").work(1).path.with_file_name("lead/subagents/agent-helper.jsonl");
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, "").unwrap();
    home.resume(&path).prompt("Look around.").read("theirs.txt", "Only the helper saw this.").answer("Seen.");
    let id = first_tool(&home, path.to_str().unwrap());
    home.run(&["pin", id.as_str().unwrap(), "-s", path.to_str().unwrap()]);
    home.transcript("other").work(1);
    assert!(Client::of_session(&home, "lead").call("recall", json!({"id": id})).unwrap().contains("Only the helper"));
    assert!(Client::of_session(&home, "other").call("recall", json!({"id": id})).is_err());
}
