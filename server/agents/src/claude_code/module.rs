//! Our side of the plugin module in `extensions/claude-code`.

use keepsake_core::{Item, Session};
use serde_json::{Value, json};

use super::rows::{self, Rows};
use super::{registry, store};
use crate::plugin::{Ask, Cause, PluginReply, PluginRequest, PluginRoute};
use crate::{Draft, Environment, Location, Result, Successor};

const FIRST_WITH_MODULES: [u32; 3] = [2, 1, 287];

pub struct Module;

impl PluginRoute for Module {
    fn request(&self, payload: &Value) -> Option<PluginRequest> {
        let text = |value: &Value| value.as_str().filter(|text| !text.trim().is_empty()).map(str::to_owned);
        let session = text(&payload["session_id"])?;
        match payload["hook_event_name"].as_str()? {
            "ModuleListen" => Some(PluginRequest::Listen { session }),
            "ModuleCompact" => Some(PluginRequest::Compact(Ask {
                session: payload["agent_id"].as_str().map_or(session, store::sub_agent_session),
                cause: match payload["trigger"].as_str()? {
                    "manual" => Cause::Typed,
                    "bell" => Cause::Bell,
                    _ => Cause::Automatic,
                },
                instructions: text(&payload["instructions"]),
                records: payload["handles"].as_array()?.iter().filter_map(text).collect(),
            })),
            _ => None,
        }
    }

    fn process_start(&self, environment: &Environment, location: &Location) -> Option<u64> {
        registry::process_start(environment, &location.id)
    }

    fn why_silent(&self, session: &Session) -> String {
        let version = session.version.as_deref().unwrap_or_default();
        let numbers = super::version_numbers(session);
        match !numbers.is_empty() && numbers[..] < FIRST_WITH_MODULES[..] {
            true => format!("Claude Code {version} is too old for plugin modules: update it."),
            false => "keepsake's plugin does not run in this Claude Code: run `keepsake setup claude-code` and then \
                      `/reload-plugins`, unless `disableAllHooks` or your organization forbids plugin modules."
                .to_owned(),
        }
    }

    fn is_in_step(&self, ask: &Ask, location: &Location, session: &Session) -> bool {
        // The agent writes its records a moment late, and writes nothing of a rewind until the next prompt.
        let newest = session.items.iter().rfind(|item| item.kind.is_from_model());
        let is_held = |item: &Item| rows::handle_of(&location.path, item).is_some_and(|own| ask.records.contains(&own));
        ask.records.last().is_some_and(|last| rows::is_written(&location.path, last)) && newest.is_none_or(is_held)
    }

    fn draft(&self, ask: &Ask, successor: &Successor<'_>) -> Result<(Draft, Vec<String>)> {
        rows::draft(&ask.records, successor)
    }

    fn read_draft(&self, draft: &Draft) -> Result<Vec<Item>> {
        Ok(Rows::of(draft)?.items())
    }

    fn encode(&self, reply: &PluginReply<'_>) -> Value {
        match reply {
            PluginReply::Bell(path) => json!({"bell": path.to_string_lossy()}),
            PluginReply::History(draft) => match Rows::of(draft) {
                Ok(rows) => json!({"messages": rows.sent()}),
                Err(error) => json!({"giveWay": error.message}),
            },
            PluginReply::Skip(reason) => json!({"skip": reason}),
            PluginReply::GiveWay(reason) => json!({"giveWay": reason}),
        }
    }
}
