//! What a `case.json` says, and the scratch home that it describes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::{Environment, files};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Case {
    about: String,
    files: Vec<Placement>,
    #[serde(default)]
    variables: BTreeMap<String, String>,
    pub sessions: Vec<Expected>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Placement {
    from: PathBuf,
    to: PathBuf,
    #[serde(default)]
    exact_bytes: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Expected {
    pub open: Vec<Way>,
    pub outline: Vec<String>,
    pub report: Value,
    pub cwd: Option<PathBuf>,
    pub window: Option<u64>,
    pub mid_turn: Option<bool>,
    #[serde(default)]
    pub compactions: Vec<Value>,
    pub parent: Option<String>,
    #[serde(default)]
    pub subagents: Vec<String>,
    #[serde(default)]
    pub problems: usize,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Way {
    Id(String),
    Path(PathBuf),
    /// A place in the listing, for sessions whose id depends on where the home is.
    Listed(usize),
}

pub struct Home {
    pub environment: Environment,
    /// The files that may be spelled in other ways.
    pub variable_files: Vec<PathBuf>,
    _folder: tempfile::TempDir,
}

impl Case {
    pub fn load(folder: &Path) -> Self {
        let case: Self = serde_json::from_slice(&fs::read(folder.join("case.json")).expect("case.json")).unwrap();
        assert!(!case.about.is_empty(), "a case says what it is about");
        case
    }

    pub fn lay_out(&self, folder: &Path) -> Home {
        let scratch = tempfile::tempdir().unwrap();
        let mut environment = Environment::at(scratch.path().canonicalize().unwrap());
        environment.variables.extend(self.variables.iter().map(|(name, value)| (name.into(), value.into())));
        let mut variable_files = Vec::new();
        for placement in &self.files {
            let placed = place(&folder.join(&placement.from), &environment.home.join(&placement.to));
            variable_files.extend(placed.into_iter().filter(|_| !placement.exact_bytes));
        }
        Home { environment, variable_files, _folder: scratch }
    }
}

/// Returns the files that it copied.
fn place(from: &Path, to: &Path) -> Vec<PathBuf> {
    if from.is_dir() {
        return files::entries(from).flat_map(|entry| place(&entry.path(), &to.join(entry.file_name()))).collect();
    }
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    let bytes = fs::read(from).unwrap_or_else(|error| panic!("{}: {error}", from.display()));
    if from.extension().is_some_and(|extension| extension == "sql") {
        let dump = format!("PRAGMA synchronous = OFF;\n{}", String::from_utf8(bytes).unwrap());
        rusqlite::Connection::open(to).unwrap().execute_batch(&dump).unwrap();
        return Vec::new();
    }
    fs::write(to, bytes).unwrap();
    vec![to.to_owned()]
}
