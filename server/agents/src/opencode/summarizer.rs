//! `opencode run` as a summarizer.

use serde_json::json;

use super::config::{INLINE_SETTINGS, inline_settings};
use super::{NAME, Opencode};
use crate::Result;
use crate::summarizer::{Answer, Question, Runner, Summarizer};

const AGENT: &str = "keepsake-summarizer";

impl Summarizer for Opencode {
    fn name(&self) -> &'static str {
        NAME
    }

    fn ask(&self, runner: &Runner<'_>, question: &Question<'_>) -> Result<Answer> {
        // The user's own inline settings may name the provider.
        let mut config = inline_settings(runner.environment)?;
        config["agent"] = json!({AGENT: {"mode": "primary", "prompt": question.system, "permission": {"*": "deny"}}});
        (config["snapshot"], config["share"]) = (json!(false), json!("disabled"));
        config["compaction"] = json!({"auto": false});

        let mut command = runner.command();
        command.env(INLINE_SETTINGS, config.to_string()).env("OPENCODE_DB", ":memory:");
        command.env("OPENCODE_DISABLE_PROJECT_CONFIG", "1").env("OPENCODE_DISABLE_CLAUDE_CODE", "1");
        command.env_remove("OPENCODE_AUTO_SHARE");
        // A title saves the request that would make one up.
        command.args(["run", "--pure", "--agent", AGENT, "--title", "summary", "--format", "json"]);
        command.args(question.model.map(|model| format!("--model={model}")));
        let printed = runner.run(&mut command, question.text)?;

        let Some(text) = printed.last("text")["part"]["text"].as_str() else {
            return Err(printed.failure(&printed.last("error")["error"]["data"]["message"]));
        };
        let step = &printed.last("step_finish")["part"];
        let sum = |names: &[&str]| names.iter().map(|name| step["tokens"].pointer(name)?.as_u64()).sum::<Option<u64>>();
        Ok(Answer {
            text: text.to_owned(),
            model: None,
            usage: sum(&["/input", "/cache/read", "/cache/write"]).zip(sum(&["/output", "/reasoning"])),
            fault: (step["reason"] == "length").then(|| "the reply was cut off".to_owned()),
        })
    }
}
