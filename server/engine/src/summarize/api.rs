//! The providers' HTTP APIs. One request of each is all that we need, which is less than a client library brings.

use std::time::Duration;

use keepsake_agents::summarizer::{Answer, Patience, Question, TICK};
use serde_json::{Value, json};

use super::SummarizerConfig;
use crate::{Context, Environment, Error, Result};

/// No reply that keeps to our limit on tokens comes near this.
const MOST_REPLY_BYTES: usize = 4 << 20;

pub struct Api {
    pub name: &'static str,
    pub default_model: &'static str,
    /// What comes before `_API_KEY` and `_BASE_URL`.
    variables: &'static str,
    base_url: &'static str,
    path: &'static str,
    key_header: (&'static str, &'static str),
    fixed_headers: &'static [(&'static str, &'static str)],
    write: fn(&Question<'_>, u64) -> Value,
    read: fn(&Value) -> Answer,
}

pub static APIS: [Api; 2] = [
    Api {
        name: "anthropic",
        default_model: "claude-sonnet-5-5",
        variables: "ANTHROPIC",
        base_url: "https://api.anthropic.com",
        path: "v1/messages",
        key_header: ("x-api-key", ""),
        fixed_headers: &[("anthropic-version", "2023-06-01")],
        write: write_message,
        read: read_message,
    },
    Api {
        name: "openai",
        default_model: "gpt-5.4-mini",
        variables: "OPENAI",
        base_url: "https://api.openai.com/v1",
        path: "chat/completions",
        key_header: ("authorization", "Bearer "),
        fixed_headers: &[],
        write: write_completion,
        read: read_completion,
    },
];

fn write_message(question: &Question<'_>, reply_tokens: u64) -> Value {
    json!({
        "model": question.model,
        "max_tokens": reply_tokens,
        "system": question.system,
        "messages": [{"role": "user", "content": question.text}],
        "output_config": {"format": {"type": "json_schema", "schema": question.schema}},
    })
}

fn read_message(reply: &Value) -> Answer {
    let blocks = reply["content"].as_array().into_iter().flatten();
    Answer {
        text: blocks.filter_map(|block| block["text"].as_str()).collect(),
        model: None,
        usage: reply["usage"]["input_tokens"].as_u64().zip(reply["usage"]["output_tokens"].as_u64()),
        fault: fault(reply["stop_reason"].as_str()),
    }
}

fn write_completion(question: &Question<'_>, reply_tokens: u64) -> Value {
    json!({
        "model": question.model,
        "max_completion_tokens": reply_tokens,
        "messages": [{"role": "system", "content": question.system}, {"role": "user", "content": question.text}],
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "answer", "strict": true, "schema": question.schema},
        },
    })
}

fn read_completion(reply: &Value) -> Answer {
    let choice = &reply["choices"][0];
    let is_refusal = choice["message"]["refusal"].as_str().is_some_and(|refusal| !refusal.is_empty());
    Answer {
        text: choice["message"]["content"].as_str().unwrap_or_default().to_owned(),
        model: None,
        usage: reply["usage"]["prompt_tokens"].as_u64().zip(reply["usage"]["completion_tokens"].as_u64()),
        fault: fault(if is_refusal { Some("refusal") } else { choice["finish_reason"].as_str() }),
    }
}

/// Both APIs answer 200 for these, and bill them.
fn fault(stop_reason: Option<&str>) -> Option<String> {
    match stop_reason? {
        "max_tokens" | "model_context_window_exceeded" | "length" => Some("the reply was cut off".to_owned()),
        "refusal" | "content_filter" => Some("the model refused".to_owned()),
        _ => None,
    }
}

/// A call that gave no answer.
pub struct Failure {
    pub error: Error,
    /// How long to wait before asking the same model again. Absent where that cannot help.
    pub retry_after: Option<Duration>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, retry_after: Some(Duration::ZERO) }
    }
}

/// An API at an address, with the user's keys. It has no `Debug`, so that no log can hold them.
pub struct Endpoint {
    pub api: &'static Api,
    base_url: Option<String>,
    key_variables: Vec<String>,
    /// The one in use comes first.
    pub keys: Vec<String>,
}

impl Endpoint {
    pub fn new(api: &'static Api, environment: &Environment, config: &SummarizerConfig) -> Self {
        let variable = |name: &str| environment.variable(name).map(|value| value.trim().to_owned());
        let key_variables = match config.key_variables.is_empty() {
            true => vec![format!("{}_API_KEY", api.variables)],
            false => config.key_variables.clone(),
        };
        Self {
            api,
            base_url: config.base_url.clone().or_else(|| variable(&format!("{}_BASE_URL", api.variables))),
            keys: key_variables.iter().filter_map(|name| variable(name)).collect(),
            key_variables,
        }
    }

    pub fn ask(
        &mut self,
        question: &Question<'_>,
        reply_tokens: u64,
        patience: Patience<'_>,
    ) -> Result<Answer, Failure> {
        // A server of the user's own may need no key.
        if self.keys.is_empty() && self.base_url.is_none() {
            let error = Error::new(format!("{} is not set", self.key_variables.join(" or ")));
            return Err(Failure { error, retry_after: None });
        }
        let body = (self.api.write)(question, reply_tokens);
        let mut reply = within(patience, self.post(&body))?;
        for _ in 1..self.keys.len() {
            if matches!(reply.status, 401..=403 | 429) {
                self.keys.rotate_left(1);
                reply = within(patience, self.post(&body))?;
            }
        }
        let Reply { status, retry_after, body } = reply;
        if status == 200 && body.is_object() && body["error"].is_null() {
            return Ok((self.api.read)(&body));
        }
        let stated = body["error"]["message"].as_str().or(body["error"].as_str());
        let error = Error::new(format!("HTTP {status}: {}", stated.unwrap_or("the reply is not the API's JSON")));
        let may_pass = matches!(status, 200 | 408 | 409 | 429 | 500..) && body["error"]["code"] != "insufficient_quota";
        Err(Failure { error, retry_after: may_pass.then_some(retry_after) })
    }

    async fn post(&self, body: &Value) -> Result<Reply> {
        let base_url = self.base_url.as_deref().unwrap_or(self.api.base_url).trim_end_matches('/');
        // A redirect would carry the key and the text to a host that the user did not name.
        let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if base_url.starts_with("http://") {
            client = client.tls_certs_only([]);
        }
        let mut request = client.build().map_err(unreachable)?.post(format!("{base_url}/{}", self.api.path)).json(body);
        for (name, value) in self.api.fixed_headers {
            request = request.header(*name, *value);
        }
        if let Some(key) = self.keys.first() {
            let (name, prefix) = self.api.key_header;
            let mut value = reqwest::header::HeaderValue::try_from(format!("{prefix}{key}"))
                .context(|| "the API key cannot be sent")?;
            value.set_sensitive(true);
            request = request.header(name, value);
        }
        let mut response = request.send().await.map_err(unreachable)?;
        let retry_after = response.headers().get("retry-after").and_then(|value| delay(value.to_str().ok()?));
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            bytes.extend(chunk);
            if bytes.len() > MOST_REPLY_BYTES {
                return Err(Error::new("the reply is larger than 4 MB"));
            }
        }
        Ok(Reply {
            status: response.status().as_u16(),
            retry_after: retry_after.unwrap_or_default(),
            body: serde_json::from_slice(&bytes).unwrap_or_default(),
        })
    }
}

struct Reply {
    status: u16,
    retry_after: Duration,
    body: Value,
}

/// A `retry-after` header holds seconds or a date.
fn delay(header: &str) -> Option<Duration> {
    let until =
        || jiff::fmt::rfc2822::parse(header).ok().map(|time| time.timestamp().duration_since(jiff::Timestamp::now()));
    Duration::try_from_secs_f64(header.parse().ok().or_else(|| Some(until()?.as_secs_f64()))?).ok()
}

/// The root cause, without the address, which may hold a password.
fn unreachable(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    Error::new(format!("the request failed: {}", causes.last().unwrap_or(&error)))
}

/// Runs a request on a runtime of its own. Ending that closes the connection.
fn within<T>(patience: Patience<'_>, request: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context(|| "cannot start the request")?;
    let outcome = runtime.block_on(async {
        let mut request = std::pin::pin!(request);
        loop {
            patience.check()?;
            if let Ok(outcome) = tokio::time::timeout(TICK, &mut request).await {
                return outcome;
            }
        }
    });
    // A name lookup that hangs must not hold up a cancellation.
    runtime.shutdown_background();
    outcome
}
