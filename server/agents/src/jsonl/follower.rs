//! Noticing how a file changed since it was last read.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use keepsake_core::Problem;

use crate::platform;

/// This much of what was last read is kept, to tell an append from a rewrite.
const WITNESS_BYTES: u64 = 256;
/// No writer takes this long to finish a line.
const ABANDONED: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub enum Change {
    None,
    /// What was read still stands. Go on from `from`.
    Appended {
        file: File,
        from: u64,
        length: u64,
    },
    /// The first look, or the file was truncated, rewritten or replaced.
    New {
        file: File,
        length: u64,
    },
}

#[derive(Debug)]
pub struct Follower {
    path: PathBuf,
    looked_at: Option<Stamp>,
    read: Option<Progress>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Stamp {
    identity: u64,
    length: u64,
    modified: Option<SystemTime>,
}

#[derive(Debug)]
struct Progress {
    stamp: Stamp,
    offset: u64,
    witness: Vec<u8>,
}

impl Follower {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), looked_at: None, read: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Follow anything but [`Change::None`] with [`Self::read_up_to`], or the next poll starts afresh.
    pub fn poll(&mut self) -> io::Result<Change> {
        let metadata = self.path.metadata()?;
        let length = metadata.len();
        let stamp = Stamp { identity: platform::file_identity(&metadata), length, modified: metadata.modified().ok() };
        if self.read.as_ref().is_some_and(|read| read.stamp == stamp) {
            return Ok(Change::None);
        }
        let mut file = File::open(&self.path)?;
        self.looked_at = Some(stamp);
        if let Some(read) = self.read.take()
            && read.stamp.identity == stamp.identity
            && read.stamp.length < length
            && witness(&mut file, read.offset)? == read.witness
        {
            return Ok(Change::Appended { file, from: read.offset, length });
        }
        Ok(Change::New { file, length })
    }

    pub fn read_up_to(&mut self, file: &mut File, offset: u64) -> io::Result<()> {
        let witness = witness(file, offset)?;
        self.read = self.looked_at.map(|stamp| Progress { stamp, offset, witness });
        Ok(())
    }

    /// The half-written last line that was left unread, once it is clear that its writer is gone.
    pub fn torn_tail(&self) -> Option<Problem> {
        let Progress { stamp, offset, .. } = self.read.as_ref().filter(|read| read.offset < read.stamp.length)?;
        let message = format!("The record at byte {offset} is cut short, and was skipped");
        (stamp.modified?.elapsed().ok()? > ABANDONED).then(|| Problem::damage(Some(*offset), message))
    }
}

fn witness(file: &mut File, end: u64) -> io::Result<Vec<u8>> {
    let start = end.saturating_sub(WITNESS_BYTES);
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.take(end - start).read_to_end(&mut bytes)?;
    Ok(bytes)
}
