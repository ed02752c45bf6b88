//! Where the transcripts are.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::NAME;
use crate::files::entries;
use crate::{Environment, Location, Result, Scope};

const LONGEST_FOLDER_NAME: usize = 200;
const SUB_AGENT_PREFIX: &str = "agent-";
/// A listing reads this much of a transcript, to tell folders with the same encoded name apart.
const PEEK_BYTES: u64 = 4 << 10;

pub fn config_folder(environment: &Environment) -> PathBuf {
    environment.folder("CLAUDE_CONFIG_DIR", ".claude")
}

pub fn projects(environment: &Environment) -> PathBuf {
    config_folder(environment).join("projects")
}

/// The name of a working folder under `projects`. Several folders can share one.
pub fn encode(folder: &Path) -> String {
    let path = folder.to_string_lossy();
    let plain = |unit: u16| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from);
    let mut name: String = path.encode_utf16().map(plain).collect();
    if name.len() > LONGEST_FOLDER_NAME {
        let hash = path.encode_utf16().fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        let quotients = std::iter::successors(Some(hash.unsigned_abs()), |rest| (*rest >= 36).then_some(rest / 36));
        let digits: Vec<char> = quotients.filter_map(|rest| char::from_digit(rest % 36, 36)).collect();
        name.truncate(LONGEST_FOLDER_NAME);
        name.push('-');
        name.extend(digits.iter().rev());
    }
    name
}

/// The folder that a session was started in. Its records follow the shell into subfolders.
pub fn starting_folder(transcript: &Path, recorded: &Path) -> PathBuf {
    let is_project = |folder: &&Path| transcript.iter().rev().take(4).any(|name| *name == *encode(folder));
    recorded.ancestors().find(is_project).unwrap_or(recorded).to_owned()
}

pub fn find(environment: &Environment, scope: Scope<'_>) -> Vec<Location> {
    let projects = projects(environment);
    let folders: Vec<PathBuf> = match scope {
        Scope::Folder(folder) => vec![projects.join(encode(folder))],
        Scope::Tree(folder) => {
            let mut prefix = encode(folder);
            prefix.truncate(LONGEST_FOLDER_NAME);
            let beneath = entries(&projects).filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix));
            beneath.map(|entry| entry.path()).collect()
        }
        Scope::Machine | Scope::IdPrefix(_) => entries(&projects).map(|entry| entry.path()).collect(),
    };
    let mut found = Vec::new();
    for project in &folders {
        for entry in entries(project) {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            let transcripts = match is_folder {
                true => entries(&entry.path().join("subagents")).collect(),
                false => vec![entry],
            };
            found.extend(transcripts.into_iter().filter_map(|entry| listed(entry.path(), project, scope)));
        }
    }
    found
}

fn listed(path: PathBuf, project: &Path, scope: Scope<'_>) -> Option<Location> {
    let id = path.file_name()?.to_str()?.strip_suffix(".jsonl")?.to_owned();
    let cwd = || {
        let recorded = string_field(&peek(&path), "cwd").map(|cwd| starting_folder(&path, Path::new(&cwd)));
        // A transcript that was copied here, or whose start says nothing, counts for the folder of this name.
        recorded.filter(|cwd| project.ends_with(encode(cwd))).or_else(|| match scope {
            Scope::Folder(folder) | Scope::Tree(folder) if project.ends_with(encode(folder)) => Some(folder.to_owned()),
            _ => string_field(&read_start(&path, PEEK_BYTES << 8), "cwd").map(PathBuf::from),
        })
    };
    scope.holds(&id, cwd).then(|| locate(id, path).ok())?
}

fn locate(id: String, path: PathBuf) -> Result<Location> {
    let parent = match path.parent().filter(|folder| folder.ends_with("subagents")) {
        _ if !id.starts_with(SUB_AGENT_PREFIX) => None,
        Some(folder) => folder.parent().and_then(Path::file_name).map(|name| name.to_string_lossy().into_owned()),
        None => string_field(&peek(&path), "sessionId"),
    };
    Ok(Location { parent, ..Location::of_file(NAME, id, path)? })
}

pub fn sub_agent_session(agent_id: &str) -> String {
    format!("{SUB_AGENT_PREFIX}{agent_id}")
}

pub fn recognize(path: &Path, head: &[u8]) -> Result<Option<Location>> {
    // The first records need not be messages, and one of them can fill the whole head.
    let marks = [r#""parentUuid""#, r#""leafUuid""#, r#""queue-operation""#, r#""file-history-snapshot""#];
    let is_in_store = path.iter().rev().nth(2).is_some_and(|name| name == "projects")
        && path.extension().is_some_and(|ending| ending == "jsonl");
    if !(marks.iter().any(|mark| memmem::find(head, mark.as_bytes()).is_some()) || is_in_store && head.is_empty()) {
        return Ok(None);
    }
    // A chat about transcripts can quote those keys.
    if path.extension().is_some_and(|ending| ending == "md") {
        return Ok(None);
    }
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let id = stem.replace(|character: char| !character.is_ascii_alphanumeric() && !"-_.".contains(character), "-");
    locate(id, path.to_owned()).map(Some)
}

pub fn copies(environment: &Environment, location: &Location) -> Vec<PathBuf> {
    let (config, beside) = (config_folder(environment), location.path.with_extension(""));
    let folders = [
        beside.join("tool-results"),
        beside.join("subagents"),
        beside.join("subagents/model-calls"),
        config.join("tasks").join(&location.id),
        config.join("file-history").join(&location.id),
        config.join("paste-cache"),
    ];
    let inside = folders.iter().flat_map(|folder| entries(folder)).map(|entry| entry.path());
    [location.path.clone(), config.join("history.jsonl")]
        .into_iter()
        .chain(inside)
        .filter(|path| path.is_file())
        .collect()
}

fn peek(path: &Path) -> Vec<u8> {
    read_start(path, PEEK_BYTES)
}

fn read_start(path: &Path, length: u64) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(length as usize);
    let _ = File::open(path).and_then(|file| file.take(length).read_to_end(&mut bytes));
    bytes
}

/// The first value of a key in JSON that may be cut off. Inside a string, its quotes would be escaped.
fn string_field(json: &[u8], key: &str) -> Option<String> {
    let key = format!("\"{key}\":");
    let value = &json[memmem::find(json, key.as_bytes())? + key.len()..];
    serde_json::Deserializer::from_slice(value).into_iter().next()?.ok()
}
