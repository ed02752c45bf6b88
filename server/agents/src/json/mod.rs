//! A plain list of messages in a file, as someone's own agent sends it to OpenAI's or Anthropic's API.

mod document;
mod effects;
mod origin;
mod pipe;
mod read;
#[cfg(test)]
mod tests;
mod write;

use std::io::Read;
use std::path::{Path, PathBuf};

use keepsake_core::{Item, ItemId, Session, State};

pub use self::pipe::{PIPE_PATH, Pipe};
use crate::jsonl::{self, Change, Follower};
use crate::{Agent, Context, Draft, Environment, Error, Location, Program, Reader, Result, Scope, Successor};

const NAME: &str = "json";
const SUCCESSOR_MARK: &str = ".keepsake-";

pub struct Json;

impl Agent for Json {
    fn name(&self) -> &'static str {
        NAME
    }

    fn label(&self) -> &'static str {
        "JSON"
    }

    fn program(&self) -> Option<Program> {
        None
    }

    fn stores(&self, _environment: &Environment, _folder: &Path) -> Vec<PathBuf> {
        Vec::new()
    }

    /// A list can lie anywhere under any name, so it is opened by its path.
    fn find(&self, _environment: &Environment, _scope: Scope<'_>) -> Result<Vec<Location>> {
        Ok(Vec::new())
    }

    fn recognize(&self, _environment: &Environment, path: &Path, head: &[u8]) -> Result<Option<Location>> {
        let (text, is_markdown) = (jsonl::clean(head), path.extension().is_some_and(|ending| ending == "md"));
        if !text.trim_start().starts_with(['[', '{']) && (is_markdown || !document::is_one_to_a_line(&text)) {
            return Ok(None);
        }
        let path = path.canonicalize().context(|| format!("Cannot read {}", path.display()))?;
        let location = Location::of_file(NAME, id(&path), path)?;
        if location.size == head.len() as u64 {
            session(head, &location.path)?;
        }
        Ok(Some(location))
    }

    fn open(&self, environment: &Environment, location: &Location) -> Box<dyn Reader> {
        if pipe::holds(&location.path) {
            return Box::new(pipe::PipeReader::new(environment, location));
        }
        Box::new(ListReader(Follower::new(&location.path)))
    }

    fn states(&self, _environment: &Environment, sessions: &[(&Location, bool)]) -> Vec<State> {
        vec![State::Ended; sessions.len()]
    }

    fn draft(&self, _environment: &Environment, successor: &Successor<'_>) -> Result<Draft> {
        let beside = match successor.source {
            Some((location, _)) => location.path.clone(),
            None => successor.cwd.canonicalize().unwrap_or_else(|_| successor.cwd.to_owned()).join("messages.json"),
        };
        let bytes = write::list(successor);
        if pipe::holds(&beside) {
            return Ok(Draft { id: pipe::id(&bytes), path: beside, bytes });
        }
        let stem = beside.file_stem().unwrap_or_default().to_string_lossy();
        let stem = stem.rsplit_once(SUCCESSOR_MARK).map_or(&*stem, |(stem, _)| stem);
        let extension = beside.extension().map_or("json".into(), |extension| extension.to_string_lossy());
        let random = uuid::Uuid::new_v4().as_fields().0;
        let path = beside.with_file_name(format!("{stem}{SUCCESSOR_MARK}{random:08x}.{extension}"));
        Ok(Draft { id: id(&path), path, bytes })
    }

    fn read_draft(&self, draft: &Draft) -> Result<Vec<Item>> {
        Ok(session(&draft.bytes, &draft.path)?.items)
    }

    fn publish(&self, environment: &Environment, _successor: &Successor<'_>, draft: &Draft) -> Result<Location> {
        if pipe::holds(&draft.path) {
            return Ok(environment.pipe.publish(draft));
        }
        draft.write(NAME)
    }

    fn resume_command(&self, _successor: &Successor<'_>, _draft: &Draft) -> Option<Vec<String>> {
        None
    }
}

fn id(path: &Path) -> String {
    ItemId::derive(b'j', &[&path.to_string_lossy()]).to_string()
}

fn session(bytes: &[u8], path: &Path) -> Result<Session> {
    let session = document::parse(bytes).and_then(read::session).map_err(|cause| not_a_list(path.display(), &cause))?;
    Ok(Session { cwd: path.parent().map(Path::to_owned), ..session })
}

fn not_a_list(source: impl std::fmt::Display, cause: &str) -> Error {
    Error::new(format!("{source} is not a list of messages: {cause}"))
        .hint("Give messages with a \"role\" and \"content\": as a JSON array, under \"messages\", or one to a line.")
}

/// The whole file is the window, and its writer may change any of it, so it is read whole.
struct ListReader(Follower);

impl Reader for ListReader {
    fn refresh(&mut self) -> Result<Option<Session>> {
        let path = self.0.path().to_owned();
        let cannot_read = || format!("Cannot read {}", path.display());
        let change = self.0.poll().context(cannot_read)?;
        let (Change::Appended { mut file, length, .. } | Change::New { mut file, length }) = change else {
            return Ok(None);
        };
        if length > jsonl::LINE_LIMIT {
            return Err(Error::new(format!("{} is over the limit of {} MiB", path.display(), jsonl::LINE_LIMIT >> 20)));
        }
        let mut bytes = Vec::new();
        std::io::Seek::rewind(&mut file)
            .and_then(|()| (&file).take(length).read_to_end(&mut bytes))
            .context(cannot_read)?;
        let session = session(&bytes, &path)?;
        self.0.read_up_to(&mut file, length).context(cannot_read)?;
        Ok(Some(session))
    }
}
