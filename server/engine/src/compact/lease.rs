//! Only one process compacts a session at a time. The lease is a file lock, so it dies with its process.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::{Context, Engine, Error, Location, Result, platform};

/// Long enough to outwait a process that only looks at the lease, and too short to queue behind a compaction.
const PATIENCE: Duration = Duration::from_millis(5);

pub struct Lease {
    _lock: File,
}

pub(super) fn busy() -> Error {
    Error::new("Another process is compacting this session").hint("`keepsake history` will show how that ended.")
}

impl Engine {
    fn lease_path(&self, agent: &str, session: &str) -> PathBuf {
        self.data_folder.join("locks").join(format!("{agent}-{session}.lock"))
    }

    pub(crate) fn lease(&self, location: &Location) -> Result<Lease> {
        let path = self.lease_path(location.agent, &location.id);
        let opened = platform::create_private_folder(&self.data_folder.join("locks"))
            .and_then(|()| platform::private_file().open(&path));
        let (file, start) = (opened.context(|| format!("Cannot write {}", path.display()))?, Instant::now());
        loop {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) if start.elapsed() < PATIENCE => std::thread::sleep(PATIENCE / 5),
                Err(TryLockError::WouldBlock) => return Err(busy()),
                locked => {
                    return locked
                        .map(|()| Lease { _lock: file })
                        .context(|| format!("Cannot lock {}", path.display()));
                }
            }
        }
    }

    pub(crate) fn is_leased(&self, agent: &str, session: &str) -> bool {
        File::open(self.lease_path(agent, session))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}
