//! Only one process compacts a session at a time. The lease is a file lock, so it dies with its process.

use std::fs::{File, Metadata, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::store::{DISK_FULL, UNWRITABLE};
use crate::{Engine, Error, Location, Result, files, platform};

/// Long enough to outwait a process that only looks at the lease, and too short to queue behind a compaction.
const PATIENCE: Duration = Duration::from_millis(5);
/// A younger file may be about to be locked by the process that created it.
const ABANDONED: Duration = Duration::from_secs(60);

pub struct Lease {
    path: PathBuf,
    _lock: File,
}

impl Lease {
    fn take(path: &Path) -> io::Result<Option<Self>> {
        loop {
            let file = platform::private_file().open(path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                locked => locked?,
            }
            // Its last holder may have deleted the file since we opened it.
            let locked = platform::file_identity(&file.metadata()?);
            if path.metadata().is_ok_and(|named| platform::file_identity(&named) == locked) {
                return Ok(Some(Self { path: path.to_owned(), _lock: file }));
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.path);
    }
}

pub(super) fn busy() -> Error {
    Error::new("Another process is compacting this session").hint("`keepsake history` will show how that ended.")
}

impl Engine {
    fn lease_path(&self, agent: &str, session: &str) -> PathBuf {
        self.data_folder.join("locks").join(format!("{agent}-{session}.lock"))
    }

    pub(crate) fn lease(&self, location: &Location) -> Result<Lease> {
        let (folder, path) = (self.data_folder.join("locks"), self.lease_path(location.agent, &location.id));
        let cannot_lock = |cause: io::Error| {
            Error::new(format!("Cannot write {}: {cause}", path.display())).hint(match cause.kind() {
                io::ErrorKind::StorageFull => DISK_FULL,
                _ => UNWRITABLE,
            })
        };
        platform::create_private_folder(&folder).map_err(cannot_lock)?;
        let start = Instant::now();
        let lease = loop {
            match Lease::take(&path).map_err(cannot_lock)? {
                Some(lease) => break lease,
                None if start.elapsed() < PATIENCE => std::thread::sleep(PATIENCE / 5),
                None => return Err(busy()),
            }
        };
        // Taking a lease and giving it up deletes the file that a killed process left.
        let is_old = |file: Metadata| file.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED));
        for entry in files::entries(&folder).filter(|entry| entry.metadata().is_ok_and(is_old)) {
            _ = Lease::take(&entry.path());
        }
        Ok(lease)
    }

    pub(crate) fn is_leased(&self, agent: &str, session: &str) -> bool {
        platform::is_locked(&self.lease_path(agent, session))
    }
}
