//! `codex exec` as a summarizer.

use serde_json::{Value, json};

use super::{Codex, NAME};
use crate::Result;
use crate::summarizer::{Answer, Question, Runner, Summarizer};

/// Turned off as settings, because `--disable` is fatal for a feature that this version does not know.
const FEATURES: &str = "shell_tool unified_exec view_image multi_agent multi_agent_v2 goals sleep_tool \
                        image_generation apps plugins hooks tool_suggest memories";
const SETTINGS: &str = "agents.enabled=false web_search=\"disabled\" project_doc_max_bytes=0 notify=[] \
                        skills.include_instructions=false include_environment_context=false \
                        include_permissions_instructions=false tools.experimental_request_user_input.enabled=false";

impl Summarizer for Codex {
    fn name(&self) -> &'static str {
        NAME
    }

    fn ask(&self, runner: &Runner<'_>, question: &Question<'_>) -> Result<Answer> {
        let features: Vec<String> = FEATURES.split(' ').map(|name| format!("--config=features.{name}=false")).collect();
        let file = |key: &str, name: &str, text: &str| {
            runner.file(name, text).map(|path| format!("--config={key}={}", json!(path.to_string_lossy())))
        };
        let servers = runner.json(runner.command().args(&features).args(["mcp", "list", "--json"]))?;
        let servers = servers.as_array().into_iter().flatten().filter_map(|server| server["name"].as_str());

        let mut command = runner.command();
        command.args(["exec", "--json", "--ephemeral", "--skip-git-repo-check", "--sandbox", "read-only"]);
        command.args(&features).args(SETTINGS.split(' ').map(|setting| format!("--config={setting}")));
        command.args(servers.map(|name| format!("--config=mcp_servers.{name}.enabled=false")));
        command.arg(file("model_instructions_file", "instructions.md", question.system)?);
        command.arg(file("model_catalog_json", "models.json", &catalog_without_tools(runner)?.to_string())?);
        command.arg("--output-schema").arg(runner.file("schema.json", &question.schema.to_string())?);
        command.args(question.model.map(|model| format!("--model={model}"))).arg("-");
        let printed = runner.run(&mut command, question.text)?;

        let usage = &printed.last("turn.completed")["usage"];
        if usage.is_null() {
            return Err(printed.failure(&printed.last("turn.failed")["error"]["message"]));
        }
        let message = printed.events.iter().map(|event| &event["item"]).rfind(|item| item["type"] == "agent_message");
        Ok(Answer {
            text: message.and_then(|message| message["text"].as_str()).unwrap_or_default().to_owned(),
            usage: usage["input_tokens"].as_u64().zip(usage["output_tokens"].as_u64()),
            ..Answer::default()
        })
    }
}

/// Some tools come with the model's entry in the catalog, and no flag removes those.
fn catalog_without_tools(runner: &Runner<'_>) -> Result<Value> {
    let mut catalog = runner.json(runner.command().args(["debug", "models", "--bundled"]))?;
    let models = catalog.get_mut("models").and_then(Value::as_array_mut).into_iter().flatten();
    for model in models.filter(|model| model.is_object()) {
        for name in ["tool_mode", "apply_patch_tool_type", "multi_agent_version"] {
            model[name] = Value::Null;
        }
        (model["experimental_supported_tools"], model["supports_search_tool"]) = (json!([]), json!(false));
    }
    Ok(catalog)
}
