//! A scripted model on loopback, which speaks just enough HTTP.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use crate::home::Home;

pub const API_KEY: &str = "dummy-key-for-the-loopback-model";

#[derive(Clone)]
pub enum Reply {
    /// The model's text and its stop reason, in the format of the API that was called.
    Text(String, &'static str),
    /// A status, more header lines, and a body.
    Raw(u16, &'static str, String),
    /// Nothing, until the client hangs up.
    Silence,
}

impl Reply {
    pub fn json(value: &Value) -> Self {
        Self::Text(value.to_string(), "stop")
    }

    /// An error that quotes the key, as some servers' do.
    pub fn error(status: u16, headers: &'static str) -> Self {
        Self::Raw(status, headers, json!({"error": {"message": format!("No luck with {API_KEY}")}}).to_string())
    }
}

pub struct Request {
    pub head: String,
    pub body: Value,
}

impl Request {
    /// The user's message.
    pub fn text(&self) -> &str {
        self.body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()
    }
}

pub struct ModelServer {
    pub url: String,
    pub requests: Receiver<Request>,
}

impl ModelServer {
    /// The last reply repeats.
    pub fn start(replies: &[Reply]) -> Self {
        let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let (url, replies) = (format!("http://{}", listener.local_addr().unwrap()), replies.to_vec());
        std::thread::spawn(move || {
            for (index, stream) in listener.incoming().enumerate() {
                let (stream, sender, reply) =
                    (stream.unwrap(), sender.clone(), replies[index.min(replies.len() - 1)].clone());
                std::thread::spawn(move || serve(&stream, &reply, |request| drop(sender.send(request))));
            }
        });
        Self { url, requests }
    }

    /// keepsake, with both APIs pointed here.
    pub fn command(&self, home: &Home, arguments: &[&str]) -> Command {
        let mut command = home.command(arguments);
        command.env("ANTHROPIC_BASE_URL", &self.url).env("OPENAI_BASE_URL", format!("{}/v1/", self.url));
        command.env("ANTHROPIC_API_KEY", API_KEY).env("OPENAI_API_KEY", API_KEY).env("KEEPSAKE_LOG", "trace");
        command
    }

    /// The exit code, stdout and stderr. Whatever happens, the key is in none of them, nor in the store.
    #[track_caller]
    pub fn run(&self, home: &Home, arguments: &[&str]) -> (i32, String, String) {
        let output = self.command(home, arguments).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!stdout.contains(API_KEY) && !stderr.contains(API_KEY) && !home.stores(API_KEY), "{stdout}{stderr}");
        (output.status.code().unwrap(), stdout, stderr)
    }

    #[track_caller]
    pub fn json(&self, home: &Home, arguments: &[&str]) -> Value {
        let (code, stdout, stderr) = self.run(home, &[arguments, &["--json"]].concat());
        assert_eq!(code, 0, "{stderr}");
        serde_json::from_str(&stdout).unwrap()
    }

    /// The requests since the last call.
    pub fn received(&self) -> Vec<Request> {
        self.requests.try_iter().collect()
    }
}

fn serve(mut stream: &TcpStream, reply: &Reply, log: impl FnOnce(Request)) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let lines: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut body = vec![0; lines.iter().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    log(Request { head: lines.join("\n"), body: serde_json::from_slice(&body).ok()? });
    let (status, headers, body) = match reply {
        Reply::Silence => return reader.read_to_end(&mut body).ok().map(drop),
        Reply::Raw(status, headers, body) => (*status, *headers, body.clone()),
        Reply::Text(text, stop) if lines[0].starts_with("POST /v1/messages ") => {
            let usage = json!({"input_tokens": 20_000, "output_tokens": 1_000});
            (
                200,
                "",
                json!({"content": [{"type": "text", "text": text}], "stop_reason": stop, "usage": usage}).to_string(),
            )
        }
        Reply::Text(text, stop) if lines[0].starts_with("POST /v1/chat/completions ") => {
            let usage = json!({"prompt_tokens": 20_000, "completion_tokens": 1_000});
            (
                200,
                "",
                json!({"choices": [{"message": {"content": text}, "finish_reason": stop}], "usage": usage}).to_string(),
            )
        }
        Reply::Text(..) => (404, "", String::new()),
    };
    write!(stream, "HTTP/1.1 {status} X\r\n{headers}connection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
        .ok()
}
