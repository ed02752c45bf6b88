//! `claude --print` as a summarizer.

use serde_json::Value;

use super::ClaudeCode;
use crate::Result;
use crate::summarizer::{Answer, Question, Runner, Summarizer};

/// `--safe-mode` loads no hooks or plugins and, unlike `--bare`, still reads a subscription's login.
const FLAGS: &str =
    "--print --safe-mode --strict-mcp-config --disable-slash-commands --no-session-persistence --output-format json";

impl Summarizer for ClaudeCode {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn ask(&self, runner: &Runner<'_>, question: &Question<'_>) -> Result<Answer> {
        let mut command = runner.command();
        // Otherwise an `@path` in the text reads that file into the request, even with no tools.
        command.env("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1").env_remove("CLAUDECODE");
        command.args(["--tools", ""]).args(FLAGS.split(' '));
        command.args(["--system-prompt", question.system, "--json-schema", &question.schema.to_string()]);
        command.args(question.model.map(|model| format!("--model={model}")));
        let printed = runner.run(&mut command, question.text)?;
        // With the user's `verbose` setting, the output is a list of all events.
        let listed = printed.events.last().and_then(|events| events.as_array()?.last());
        let result = listed.unwrap_or_else(|| printed.last("result"));
        if result["is_error"] != false {
            return Err(printed.failure(&result["result"]));
        }
        let usage = &result["usage"];
        let inputs = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
        let input = inputs.iter().filter_map(|name| usage[name].as_u64()).sum();
        let models = result["modelUsage"].as_object().into_iter().flatten();
        Ok(Answer {
            text: match &result["structured_output"] {
                Value::Null => result["result"].as_str().unwrap_or_default().to_owned(),
                structured => structured.to_string(),
            },
            model: models.max_by_key(|(_, used)| used["outputTokens"].as_u64()).map(|(name, _)| name.clone()),
            usage: usage["output_tokens"].as_u64().map(|output| (input, output)),
            fault: None,
        })
    }
}
