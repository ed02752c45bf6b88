//! A model's limits, from opencode's settings and its cached catalogue. The database does not hold them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::record::Model;
use crate::{Environment, jsonl};

pub const INLINE_SETTINGS: &str = "OPENCODE_CONFIG_CONTENT";

fn parse(text: &str) -> Option<Value> {
    jsonc_parser::parse_to_serde_value(text, &Default::default()).ok().filter(Value::is_object)
}

pub fn inline_settings(environment: &Environment) -> crate::Result<Value> {
    parse(environment.variable(INLINE_SETTINGS).unwrap_or("{}"))
        .ok_or_else(|| crate::Error::new(format!("{INLINE_SETTINGS} is no JSON object")))
}

/// The most that opencode sets aside for a reply.
const REPLY_LIMIT: u64 = 32_000;
/// The most that it sets aside by default where a model has a separate input limit.
const RESERVE_LIMIT: u64 = 20_000;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Limits {
    pub context: Option<u64>,
    input: Option<u64>,
    output: Option<u64>,
    reserved: Option<u64>,
    never_compacts: bool,
}

impl Limits {
    pub fn compacts_at(&self, window: u64) -> Option<u64> {
        let reply = self.output.unwrap_or(REPLY_LIMIT).min(REPLY_LIMIT);
        let threshold = match self.input {
            Some(input) => input.checked_sub(self.reserved.unwrap_or(reply.min(RESERVE_LIMIT))),
            None => self.context.unwrap_or(window).checked_sub(reply),
        };
        threshold.filter(|threshold| !self.never_compacts && (1..=window).contains(threshold))
    }
}

/// opencode's settings for one folder, weakest first.
pub struct Config<'a> {
    environment: &'a Environment,
    layers: Vec<Value>,
}

impl<'a> Config<'a> {
    pub fn load(environment: &'a Environment, directory: &Path) -> Self {
        let files_in = |folder: &Path| ["opencode.json", "opencode.jsonc"].map(|name| folder.join(name));
        let global = environment.folder("XDG_CONFIG_HOME", ".config").join("opencode");
        let mut project = Vec::new();
        if directory.is_absolute() && !is_set(environment, "OPENCODE_DISABLE_PROJECT_CONFIG") {
            for folder in directory.ancestors() {
                project.insert(0, folder);
                if folder.join(".git").exists() {
                    break;
                }
            }
        }
        let mut files = vec![global.join("config.json")];
        files.extend(files_in(&global));
        files.extend(environment.variable("OPENCODE_CONFIG").map(PathBuf::from));
        files.extend(project.iter().flat_map(|folder| files_in(folder)));
        files.extend(project.iter().chain([&&*environment.home]).flat_map(|it| files_in(&it.join(".opencode"))));
        files.extend(environment.variable("OPENCODE_CONFIG_DIR").into_iter().flat_map(|it| files_in(Path::new(it))));
        let texts = files.iter().filter(|file| file.is_file()).filter_map(|file| fs::read(file).ok());
        let layers = texts.filter_map(|bytes| parse(&jsonl::clean(&bytes))).chain(inline_settings(environment));
        Self { environment, layers: layers.collect() }
    }

    fn get(&self, keys: &[&str]) -> Option<&Value> {
        self.layers.iter().rev().find_map(|layer| keys.iter().try_fold(layer, |value, key| value.get(key)))
    }

    /// The model that a new chat would use: the one in the settings, or else the one last picked.
    pub fn default_model(&self) -> Option<Model> {
        if let Some((provider, id)) = self.get(&["model"]).and_then(|name| name.as_str()?.split_once('/')) {
            return Some(Model { provider: provider.to_owned(), id: id.to_owned(), variant: None });
        }
        let picked = self.environment.folder("XDG_STATE_HOME", ".local/state").join("opencode/model.json");
        let picked: Value = serde_json::from_slice(&fs::read(picked).ok()?).ok()?;
        Model::deserialize(&picked["recent"][0]).ok()
    }

    pub fn limits(&self, model: &Model) -> Limits {
        let setting = |keys: &[&str]| self.get(&[&["provider", &model.provider, "models", &model.id], keys].concat());
        let listed_as = setting(&["id"]).and_then(Value::as_str).unwrap_or(&model.id);
        let listed = catalogue_limits(self.environment, &model.provider, listed_as).unwrap_or_default();
        let limit = |name| setting(&["limit", name]).unwrap_or(&listed[name]).as_u64().filter(|limit| *limit > 0);
        Limits {
            context: limit("context"),
            input: limit("input"),
            output: limit("output"),
            reserved: self.get(&["compaction", "reserved"]).and_then(Value::as_u64),
            never_compacts: self.get(&["compaction", "auto"]) == Some(&Value::Bool(false))
                || is_set(self.environment, "OPENCODE_DISABLE_AUTOCOMPACT"),
        }
    }
}

fn is_set(environment: &Environment, flag: &str) -> bool {
    matches!(environment.variable(flag), Some("1" | "true"))
}

fn catalogue_limits(environment: &Environment, provider: &str, model: &str) -> Option<Value> {
    type Question = (PathBuf, SystemTime, String, String);
    // The catalogue is several megabytes, and every session of a listing asks about the same few models.
    static ANSWERS: Mutex<BTreeMap<Question, Option<Value>>> = Mutex::new(BTreeMap::new());

    let path = environment.folder("XDG_CACHE_HOME", ".cache").join("opencode/models.json");
    let question = (path.clone(), path.metadata().ok()?.modified().ok()?, provider.to_owned(), model.to_owned());
    let look_up = || {
        let catalogue = fs::read_to_string(&path).ok()?;
        let providers: BTreeMap<String, &RawValue> = serde_json::from_str(&catalogue).ok()?;
        let provider: Value = serde_json::from_str(providers.get(provider)?.get()).ok()?;
        Some(provider["models"][model]["limit"].clone())
    };
    ANSWERS.lock().unwrap_or_else(PoisonError::into_inner).entry(question).or_insert_with(look_up).clone()
}
