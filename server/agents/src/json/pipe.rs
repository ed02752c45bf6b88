//! A list that arrives on standard input, and its successor. Neither touches the disk.

use std::path::Path;
use std::sync::OnceLock;
use std::time::SystemTime;

use keepsake_core::{ItemId, ProblemKind, Session};

use super::{NAME, document, not_a_list, read};
use crate::{Draft, Environment, Error, Location, Reader, Result, jsonl};

/// Stands where a session's path would. The path of a real file is absolute.
pub const PIPE_PATH: &str = "-";
const LABEL: &str = "The input";

#[derive(Debug, Default)]
pub struct Pipe {
    input: OnceLock<(String, Vec<u8>)>,
    output: OnceLock<(String, Vec<u8>)>,
}

impl Pipe {
    /// Reads `source` to its end, once for the process.
    pub fn fill(&self, source: impl std::io::Read) -> Result<Location> {
        if let Some(list) = self.input.get() {
            return Ok(location(list));
        }
        let mut bytes = Vec::new();
        std::io::copy(&mut source.take(jsonl::LINE_LIMIT + 1), &mut bytes)
            .map_err(|cause| Error::new(format!("Cannot read the input: {cause}")))?;
        if bytes.len() as u64 > jsonl::LINE_LIMIT {
            return Err(Error::new(format!("{LABEL} is over the limit of {} MiB", jsonl::LINE_LIMIT >> 20)));
        }
        Ok(location(self.input.get_or_init(|| (id(&bytes), bytes))))
    }

    /// The successor if one was published, and otherwise the list as it came.
    pub fn result(&self) -> &[u8] {
        self.output.get().or(self.input.get()).map_or(&[], |(_, bytes)| bytes)
    }

    pub(super) fn publish(&self, draft: &Draft) -> Location {
        location(self.output.get_or_init(|| (draft.id.clone(), draft.bytes.clone())))
    }
}

pub(super) fn holds(path: &Path) -> bool {
    path == Path::new(PIPE_PATH)
}

/// With no path to go by, a list is named by what it holds.
pub(super) fn id(bytes: &[u8]) -> String {
    ItemId::derive(b'j', &[&String::from_utf8_lossy(bytes)]).to_string()
}

fn location((id, bytes): &(String, Vec<u8>)) -> Location {
    let (id, size) = (id.clone(), bytes.len() as u64);
    Location { agent: NAME, id, path: PIPE_PATH.into(), parent: None, modified: SystemTime::now(), size }
}

/// Gives its list once, since it never changes.
pub(super) struct PipeReader(Option<Result<Session>>);

impl PipeReader {
    pub fn new(environment: &Environment, location: &Location) -> Self {
        let Pipe { input, output } = &*environment.pipe;
        let list = [input, output].into_iter().filter_map(OnceLock::get).find(|(id, _)| *id == location.id);
        let gone = || Error::new(format!("Session {} came through a pipe, and was not kept", location.id));
        let session = list.ok_or_else(gone).and_then(|(_, bytes)| whole(bytes));
        Self(Some(session.map(|session| Session { cwd: Some(environment.cwd.clone()), ..session })))
    }
}

/// A damaged file stays beside its compacted copy. A pipe leaves no original, so damage is refused.
fn whole(bytes: &[u8]) -> Result<Session> {
    let session = document::parse(bytes).and_then(read::session).map_err(|cause| not_a_list(LABEL, &cause))?;
    match session.problems.iter().find(|problem| problem.kind == ProblemKind::Damage) {
        None => Ok(session),
        Some(damage) => Err(Error::new(format!("{LABEL} is damaged. {}", damage.message))
            .hint("Nothing was written. Repair it, or save it and compact the file, which leaves the damage out.")),
    }
}

impl Reader for PipeReader {
    fn refresh(&mut self) -> Result<Option<Session>> {
        self.0.take().transpose()
    }
}
