//! Choosing a summarizer and its models, asking it with one retry, and keeping the bill.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use keepsake_agents::models;
use keepsake_agents::summarizer::{Answer, Patience, Question, Runner, Summarizer, TICK};
use keepsake_core::secrets::Redactor;
use keepsake_core::text;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::api::{APIS, Endpoint, Failure};
use super::{Report, Spending, SummarizerConfig};
use crate::compact::Wish;
use crate::store::{lineage, spending};
use crate::{AGENTS, Engine, Error, Result, Snapshot};

const AUTO: &str = "auto";
const NONE: &str = "none";
/// We would rather give up than keep the user waiting longer for a rate limit.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// The windows that we assume for an agent's default model, and for a model that the table lacks.
const AGENT_WINDOW: u64 = 128_000;
const UNKNOWN_WINDOW: u64 = 32_000;
/// Thinking counts towards this too.
const REPLY_TOKENS: u64 = 16_000;
/// Low enough for dense text under any provider's tokenizer.
const BYTES_PER_TOKEN: f64 = 2.5;
/// One of the agents' programs takes no more than 1 MiB.
const MOST_BYTES: usize = 900_000;

/// What `--llm` takes, but for `none`.
pub fn names() -> Vec<&'static str> {
    let programs = AGENTS.iter().filter_map(|agent| agent.summarizer()).map(Summarizer::name);
    [AUTO].into_iter().chain(programs).chain(APIS.iter().map(|api| api.name)).collect()
}

pub fn check_name(name: &str) -> Result<()> {
    if name == NONE || names().contains(&name) {
        return Ok(());
    }
    let error = Error::usage(format!("There is no summarizer called {name:?}"));
    Err(error.hint(format!("Choose one of: {}, {NONE}.", names().join(", "))))
}

/// The summarizer that the wish names, or else the settings. Bringing items back needs none.
pub fn chosen<'a>(snapshot: &'a Snapshot, wish: &'a Wish) -> Option<&'a str> {
    wish.llm
        .as_deref()
        .or(snapshot.settings.config.summarizer.llm.as_deref())
        .filter(|name| *name != NONE && wish.bring.is_none())
}

enum Backend {
    Program(&'static dyn Summarizer),
    Api(Endpoint),
}

pub struct Caller<'a> {
    engine: &'a Engine,
    snapshot: &'a Snapshot,
    is_cancelled: &'a AtomicBool,
    backend: Backend,
    /// The model in use, and the main one. `None` is a program's default.
    model: Option<String>,
    main_model: Option<String>,
    timeout: Duration,
    window: u64,
    reply_tokens: u64,
    start: Instant,
    report: Report,
    /// Why the first try failed. There is one retry, however many questions there are.
    pub first_failure: Option<String>,
}

impl<'a> Caller<'a> {
    /// `None` if no summarizer is asked for.
    pub fn new(
        engine: &'a Engine,
        snapshot: &'a Snapshot,
        wish: &Wish,
        is_cancelled: &'a AtomicBool,
    ) -> Result<Option<Self>> {
        let Some(name) = chosen(snapshot, wish) else { return Ok(None) };
        check_name(name)?;
        let resolved = |name| if name == AUTO { snapshot.agent.summarizer().map(Summarizer::name) } else { Some(name) };
        let name = resolved(name).ok_or_else(|| {
            Error::usage(format!("{} cannot act as a summarizer", snapshot.agent.label()))
                .hint(format!("Choose one of: {}.", names()[1..].join(", ")))
        })?;
        // One summarizer's keys, address and models must not go to another.
        let mut config = snapshot.settings.config.summarizer.clone();
        if snapshot
            .settings
            .config
            .summarizer
            .llm
            .as_deref()
            .is_some_and(|own| own != NONE && resolved(own) != Some(name))
        {
            config = SummarizerConfig { timeout_seconds: config.timeout_seconds, ..SummarizerConfig::default() };
        }
        let program = AGENTS.iter().filter_map(|agent| agent.summarizer()).find(|program| program.name() == name);
        let api = APIS.iter().find(|api| api.name == name);
        let endpoint = api.map(|api| Backend::Api(Endpoint::new(api, &engine.environment, &config)));
        let main_model = wish.model.clone().or(config.model).or(api.map(|api| api.default_model.to_owned()));
        let model = config.fast_model.filter(|_| wish.model.is_none()).or(main_model.clone());

        let listed = [&model, &main_model].map(|model| model.as_deref().and_then(models::lookup));
        let assumed = if api.is_some() { UNKNOWN_WINDOW } else { AGENT_WINDOW };
        let [first, second] = listed.map(|model| model.map_or(assumed, |model| model.window));
        let window = config.window.unwrap_or(first.min(second));
        let most_output = listed.iter().flatten().filter_map(|model| model.max_output);
        Ok(endpoint.or(program.map(Backend::Program)).map(|backend| Self {
            engine,
            snapshot,
            is_cancelled,
            backend,
            model,
            main_model,
            timeout: Duration::from_secs_f64(config.timeout_seconds),
            window,
            reply_tokens: most_output.fold(REPLY_TOKENS.min(window / 4), u64::min),
            start: Instant::now(),
            report: Report { llm: name.to_owned(), dollars: Some(0.0), ..Report::default() },
            first_failure: None,
        }))
    }

    /// How much text one question can hold.
    pub fn room(&self) -> usize {
        (((self.window - self.reply_tokens) as f64 * BYTES_PER_TOKEN) as usize).min(MOST_BYTES)
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }

    /// The answer, once `check` finds no fault in it.
    pub fn ask<T: DeserializeOwned>(
        &mut self,
        system: &'static str,
        text: &str,
        schema: &Value,
        check: impl Fn(&T) -> Result<()>,
    ) -> Result<T> {
        // Not every program or server can enforce a schema.
        let text =
            format!("{text}\n\nReply with one JSON object that follows this schema, and nothing else:\n{schema}");
        loop {
            let answer = self.call(system, &text, schema).and_then(|answer| {
                let value = parse(answer)?;
                Ok(check(&value).map(|()| value)?)
            });
            let Failure { error, retry_after } = match answer {
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            let mut cause =
                format!("{}: {}", self.model.as_ref().unwrap_or(&self.report.llm), self.fit_to_show(&error));
            if let Some(wait) = retry_after.filter(|wait| *wait > LONGEST_WAIT) {
                cause += &format!(" (asked to wait {} s)", wait.as_secs());
            }
            let wait = retry_after.filter(|wait| *wait <= LONGEST_WAIT);
            if self.is_cancelled() || self.first_failure.is_some() || (wait.is_none() && self.model == self.main_model)
            {
                return Err(Error::new(cause));
            }
            (self.first_failure, self.model) = (Some(cause), self.main_model.clone());
            let pause = Patience::new(wait.unwrap_or_default(), self.is_cancelled);
            while pause.check().is_ok() {
                std::thread::sleep(TICK);
            }
        }
    }

    fn call(&mut self, system: &'static str, text: &str, schema: &Value) -> Result<Answer, Failure> {
        let question = Question { model: self.model.as_deref(), system, text, schema };
        let patience = Patience::new(self.timeout, self.is_cancelled);
        patience.check()?;
        let answer = match &mut self.backend {
            Backend::Api(endpoint) => endpoint.ask(&question, self.reply_tokens, patience)?,
            Backend::Program(program) => {
                program.ask(&Runner::new(&self.engine.environment, program.name(), patience)?, &question)?
            }
        };
        let model = answer.model.as_ref().or(self.model.as_ref());
        let prices = model.and_then(|model| models::lookup(model)?.prices);
        let dollars = prices
            .zip(answer.usage)
            .map(|(prices, (input, output))| (input as f64 * prices.input + output as f64 * prices.output) / 1e6);
        let report = &mut self.report;
        report.replies += 1;
        report.dollars = report.dollars.zip(dollars.filter(|dollars| *dollars > 0.0)).map(|(sum, more)| sum + more);
        report.model = model.map(|model| text::one_line(model, 80));
        Ok(answer)
    }

    /// A server may quote the key or the request in its error.
    fn fit_to_show(&self, error: &Error) -> String {
        let keys = match &self.backend {
            Backend::Api(endpoint) => endpoint.keys.clone(),
            Backend::Program(_) => {
                let variables = self.engine.environment.variables.iter();
                let is_key = |name: &str| name.ends_with("_KEY") || name.ends_with("_TOKEN");
                let keys = variables.filter(|(name, _)| name.to_str().is_some_and(is_key));
                keys.map(|(_, key)| key.to_string_lossy().into_owned()).collect()
            }
        };
        let message = Redactor::new(keys.into_iter().map(|key| (key, "API key".to_owned()))).text(&error.message);
        text::one_line(&self.snapshot.without_own_secrets(&message), 300)
    }

    /// Adds what was spent to the session's total, whether or not anything comes of it.
    pub fn settle(mut self) -> Result<Report> {
        let (snapshot, has_replies) = (self.snapshot, self.report.replies > 0);
        self.report.duration_ms = self.start.elapsed().as_millis() as u64;
        self.report.dollars = self.report.dollars.filter(|_| has_replies);
        if has_replies {
            let (dollars, unpriced) = self.engine.store.write(|db| {
                let lineage = lineage::ensure(db, &snapshot.location, &snapshot.session)?;
                spending::add(db, lineage, self.report.dollars)
            })?;
            self.report.session_total = Some(Spending { dollars, unpriced });
        }
        Ok(self.report)
    }
}

fn parse<T: DeserializeOwned>(answer: Answer) -> Result<T> {
    if let Some(fault) = answer.fault.or(answer.text.trim().is_empty().then(|| "the reply was empty".to_owned())) {
        return Err(Error::new(fault));
    }
    // A model that is not held to the schema tends to put a fence or a sentence around its JSON.
    let json = answer.text.find('{').map_or("", |start| &answer.text[start..]);
    T::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|cause| {
        Error::new(match cause.is_eof() && !json.is_empty() {
            true => "the reply was cut off",
            false => "the reply is not the JSON that was asked for",
        })
    })
}

/// A schema as both providers' strict modes want it: every field required, and no other allowed.
pub fn strict_object(properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().into_iter().flatten().map(|(name, _)| name.clone()).collect();
    serde_json::json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}
