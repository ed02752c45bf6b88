//! Merging the user's file, the project's file, the variables and the editor's settings, in that order.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use keepsake_core::{Item, Mark, Policy, Rule, ScopedRule, Treatment};
use serde::Deserialize;
use toml::{Spanned, Table, Value};

use super::{Config, PROJECT_KEYS};
use crate::{Context, Environment, Error, Result};

pub const PROJECT_FILE: &str = "keepsake.toml";

#[derive(Debug, Default)]
pub struct Settings {
    pub config: Config,
    pub rules: Vec<ScopedRule>,
    /// What `file:` patterns are relative to.
    pub root: PathBuf,
    /// A layer with a mistake is left out, so the gauge goes on. Nothing is compacted until it is put right.
    pub mistakes: Vec<Mistake>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mistake {
    /// None for a variable or an editor's setting.
    pub file: Option<PathBuf>,
    /// Counting from 1.
    pub line: usize,
    pub message: String,
}

impl fmt::Display for Mistake {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(formatter, "{}:{}: ", file.display(), self.line)?;
        }
        formatter.write_str(&self.message)
    }
}

impl Settings {
    pub(crate) fn can_forbid(&self) -> bool {
        self.config.rules.values().any(|rule| rule.policy == Some(Policy::DropAlways))
    }

    pub(crate) fn can_pin(&self) -> bool {
        self.config
            .rules
            .values()
            .any(|rule| rule.policy == Some(Policy::KeepVerbatim) || rule.keep_verbatim_until.is_some())
    }

    /// For an item outside a window, where no prompt comes before it.
    pub(crate) fn treat(&self, item: &Item, mark: Option<&Mark>) -> Treatment {
        Treatment::of(item, mark, &self.rules, &self.root)
    }

    /// A rule that was left out might have pinned something, or kept it out of the archive.
    pub fn require_valid(&self) -> Result<()> {
        self.mistakes
            .first()
            .map_or(Ok(()), |mistake| Err(Error::new(mistake.to_string()).hint("Put that right and try again.")))
    }
}

/// The bytes of each file, or why it could not be read.
type Files = Vec<(PathBuf, Result<String, String>)>;

pub struct Layers {
    pub user_file: PathBuf,
    variables: Vec<(String, Table)>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    overrides: Table,
    by_folder: BTreeMap<PathBuf, (Files, Arc<Settings>)>,
}

impl Layers {
    pub fn new(user_file: PathBuf, environment: &Environment) -> Self {
        Self { user_file, variables: variables(environment), state: Mutex::default() }
    }

    pub fn set_overrides(&self, overrides: &serde_json::Value) -> Result<()> {
        let overrides = match without_nulls(overrides.clone()) {
            serde_json::Value::Null => Table::new(),
            overrides => Table::try_from(overrides).context(|| "The editor's settings cannot be read")?,
        };
        Config::deserialize(overrides.clone())
            .map_err(|error| Error::usage(format!("In the editor's settings: {}", explained(&error))))?;
        *self.state.lock().unwrap_or_else(PoisonError::into_inner) = State { overrides, by_folder: BTreeMap::new() };
        Ok(())
    }

    pub fn settings(&self, folder: Option<&Path>) -> Arc<Settings> {
        let project_file = folder.and_then(project_file);
        let root = project_file.as_deref().and_then(Path::parent).or(folder).unwrap_or(Path::new("")).to_owned();
        let read = |path: PathBuf| match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
            text => Some((path, text.map_err(|error| error.to_string()))),
        };
        let files: Files = std::iter::once(self.user_file.clone()).chain(project_file).filter_map(read).collect();
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, settings)) = state.by_folder.get(&root).filter(|(known, _)| *known == files) {
            return settings.clone();
        }
        let settings = Arc::new(self.merge(&files, &state.overrides, root.clone()));
        state.by_folder.insert(root, (files, settings.clone()));
        settings
    }

    fn merge(&self, files: &Files, overrides: &Table, root: PathBuf) -> Settings {
        let (mut settings, mut merged) = (Settings { root, ..Settings::default() }, Table::new());
        let mut add = |settings: &mut Settings, layer: Table, place: &dyn Fn(&str, String) -> Mistake| {
            let mut next = merged.clone();
            overlay(&mut next, layer);
            match Config::deserialize(next.clone()).map(|config| (config.conflict(), config)) {
                Ok((None, config)) => (settings.config, merged) = (config, next),
                Ok((Some((key, message)), _)) => settings.mistakes.push(place(key, message)),
                Err(error) => settings.mistakes.push(place("", explained(&error))),
            }
        };
        for (path, text) in files {
            let at = |line, message| Mistake { file: Some(path.clone()), line, message };
            match text
                .as_ref()
                .map_err(|cause| at(1, cause.clone()))
                .and_then(|text| Ok((text, parse(path, text, *path != self.user_file)?)))
            {
                Ok((text, (table, rules))) => {
                    settings.rules.extend(rules);
                    add(&mut settings, table, &|key, message| at(line_of(text, text.find(key).unwrap_or(0)), message));
                }
                Err(mistake) => settings.mistakes.push(mistake),
            }
        }
        let editor = (!overrides.is_empty()).then(|| ("The editor's settings".to_owned(), overrides.clone()));
        for (origin, table) in self.variables.iter().cloned().chain(editor) {
            let place = |_: &str, message| Mistake { file: None, line: 1, message: format!("{origin}: {message}") };
            for (scope, rule) in Config::deserialize(table.clone()).map(|config| config.rules).unwrap_or_default() {
                match ScopedRule::new(&scope, rule, &origin) {
                    Ok(rule) => settings.rules.push(rule),
                    Err(error) => settings.mistakes.push(place("", error.to_string())),
                }
            }
            add(&mut settings, table, &place);
        }
        settings
    }
}

/// The first mistake in the text of a project's file, which need not be saved yet.
pub fn check_project_file(path: &Path, text: &str) -> Option<Mistake> {
    parse(path, text, true).err()
}

/// The nearest one, up to the repository's root.
fn project_file(folder: &Path) -> Option<PathBuf> {
    let nearest = folder.ancestors().find(|folder| folder.join(PROJECT_FILE).exists() || folder.join(".git").exists());
    nearest.map(|folder| folder.join(PROJECT_FILE))
}

fn parse(path: &Path, text: &str, is_project: bool) -> Result<(Table, Vec<ScopedRule>), Mistake> {
    #[derive(Deserialize)]
    struct Scopes {
        #[serde(default)]
        rules: BTreeMap<Spanned<String>, Rule>,
    }
    let at = |offset, message| Mistake { file: Some(path.to_owned()), line: line_of(text, offset), message };
    let located = |error: toml::de::Error| at(error.span().map_or(0, |span| span.start), explained(&error));
    toml::from_str::<Config>(text).map_err(located)?;
    let table: BTreeMap<Spanned<String>, Value> = toml::from_str(text).map_err(located)?;
    for (key, value) in table.iter().filter(|_| is_project) {
        let name = key.get_ref();
        let is_allowed = |name: &str| PROJECT_KEYS.contains(&name);
        let inner = value
            .as_table()
            .map(|table| table.keys().map(|inner| format!("{name}.{inner}")).find(|name| !is_allowed(name)));
        if let Some(name) = inner.unwrap_or_else(|| Some(name.clone())).filter(|_| !is_allowed(name)) {
            return Err(at(
                key.span().start,
                format!("a project's file may not set `{name}`; move it to your own config.toml"),
            ));
        }
    }
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let scoped = |(scope, rule): (Spanned<String>, Rule)| {
        let origin = format!("{file_name}:{}", line_of(text, scope.span().start));
        ScopedRule::new(scope.get_ref(), rule, &origin).map_err(|error| at(scope.span().start, error.to_string()))
    };
    let rules =
        toml::from_str::<Scopes>(text).map_err(located)?.rules.into_iter().map(scoped).collect::<Result<_, _>>()?;
    Ok((table.into_iter().map(|(key, value)| (key.into_inner(), value)).collect(), rules))
}

fn line_of(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

/// serde names the unknown word and then the known ones, each in backticks. The nearest is the suggestion.
fn explained(error: &toml::de::Error) -> String {
    let message = error.message().trim();
    let mut words = message.split('`').skip(1).step_by(2);
    let Some(wrong) = words.next().filter(|_| message.starts_with("unknown")) else { return message.to_owned() };
    match words.map(|known| (strsim::jaro_winkler(wrong, known), known)).max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, known)) if likeness > 0.8 => {
            format!("{}; did you mean `{known}`?", message.split(',').next().unwrap_or(message))
        }
        _ => message.to_owned(),
    }
}

fn overlay(base: &mut Table, layer: Table) {
    for (key, value) in layer {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(layer)) => overlay(base, layer),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

fn without_nulls(mut value: serde_json::Value) -> serde_json::Value {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(|field| *field = without_nulls(field.take()));
    }
    value
}

/// `KEEPSAKE_WINDOW` sets `window`, and `KEEPSAKE_AUTO_TAG_ENABLED` sets `auto_tag.enabled`.
fn variables(environment: &Environment) -> Vec<(String, Table)> {
    let names = environment.variables.keys().filter_map(|name| name.to_str());
    let mut set = names
        .filter_map(|name| Some((name, name.strip_prefix("KEEPSAKE_")?.to_lowercase(), environment.variable(name)?)))
        .peekable();
    let Some(serde_json::Value::Object(known)) = set.peek().and_then(|_| serde_json::to_value(Config::default()).ok())
    else {
        return Vec::new();
    };
    let layer = |(name, key, text): (&str, String, &str)| {
        let value = text.parse().unwrap_or_else(|_| Value::from(text));
        let nested = known.iter().find_map(|(section, keys)| {
            let inner = key.strip_prefix(section)?.strip_prefix('_').filter(|inner| keys.get(inner).is_some())?;
            Some((section.clone(), Value::Table(Table::from_iter([(inner.to_owned(), value.clone())]))))
        });
        let entry = nested.or_else(|| known.contains_key(&key).then_some((key, value)))?;
        Some((name.to_owned(), Table::from_iter([entry])))
    };
    set.filter_map(layer).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mistake(text: &str) -> String {
        check_project_file(Path::new(PROJECT_FILE), text).unwrap().to_string()
    }

    #[test]
    fn a_mistake_gives_its_line_and_a_suggestion() {
        assert_eq!(
            mistake("\n[rules.default]\npolicy = \"drop_okay\""),
            "keepsake.toml:3: unknown variant `drop_okay`; did you mean `drop_ok`?"
        );
        assert_eq!(
            mistake("\u{feff}budget = 5\r\nkeep_resent = 3\r\n"),
            "keepsake.toml:2: unknown field `keep_resent`; did you mean `keep_recent`?"
        );
        assert!(mistake("\n\n[rules.\"role:robot\"]").starts_with("keepsake.toml:3: \"robot\" is no role"));
    }

    #[test]
    fn a_project_cannot_turn_redaction_or_the_archive_off() {
        assert!(mistake("redact = false").contains("may not set `redact`"));
        assert!(mistake("archive = false").contains("may not set `archive`"));
    }

    #[test]
    fn each_layer_overrides_the_one_before() {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join("config.toml"), "window = 1\nbudget = 1\nwarn_at = 1\nhigh_at = 51").unwrap();
        std::fs::write(home.path().join(PROJECT_FILE), "window = 2\nbudget = 2\nwarn_at = 2").unwrap();
        let mut environment = Environment::at(home.path());
        let set = [("KEEPSAKE_WINDOW", "3"), ("KEEPSAKE_BUDGET", "3"), ("KEEPSAKE_AUTO_TAG_ENABLED", "false")];
        environment.variables.extend(set.map(|(name, value)| (name.into(), value.into())));
        let layers = Layers::new(home.path().join("config.toml"), &environment);
        layers.set_overrides(&serde_json::json!({"window": 4, "budget": null})).unwrap();
        let config = &layers.settings(Some(home.path())).config;
        assert_eq!((config.window, config.budget, config.warn_at, config.high_at), (Some(4), Some(3), 2, 51));
        assert!(!config.auto_tag.enabled);
    }
}
