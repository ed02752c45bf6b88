//! Writing files whole or not at all, and looking through folders.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use crate::platform::{create_private_folder, process_start};
use crate::{Context, Result};

/// A temporary file's name goes on with the id of the process that wrote it.
const STAGED: &str = ".keepsake-";

/// Replaces a file of the user's, whole or not at all. It keeps its mode, and a link to it stays a link.
pub fn rewrite(path: &Path, bytes: &[u8]) -> Result<()> {
    let Ok(target) = path.canonicalize() else { return replace(path, bytes) };
    let rewrite = || {
        // A rename would get round a file that was made read-only on purpose.
        let mode = OpenOptions::new().append(true).open(&target)?.metadata()?.permissions();
        let file = staged(&target, bytes)?;
        file.as_file().set_permissions(mode)?;
        Ok::<_, io::Error>(file.persist(&target).map(drop)?)
    };
    rewrite().context(|| cannot_write(path))
}

/// Writes a private file that appears whole or not at all, and never replaces one.
pub fn write_new(path: &Path, bytes: &[u8]) -> Result<()> {
    staged(path, bytes).and_then(|file| Ok(file.persist_noclobber(path).map(drop)?)).context(|| cannot_write(path))
}

/// Replaces a file of ours with a private one, whole or not at all.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    staged(path, bytes).and_then(|file| Ok(file.persist(path).map(drop)?)).context(|| cannot_write(path))
}

pub(crate) fn cannot_write(path: &Path) -> String {
    format!("Cannot write {}", path.display())
}

/// A private temporary file beside `path`.
pub fn staged(path: &Path, bytes: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let (folder, prefix) = (folder_of(path), format!("{STAGED}{}-", std::process::id()));
    create_private_folder(folder)?;
    remove_abandoned_beside(path);
    let mut file = tempfile::Builder::new().prefix(&prefix).suffix(".tmp").tempfile_in(folder)?;
    file.as_file_mut().write_all(bytes)?;
    file.as_file().sync_data()?;
    Ok(file)
}

/// Deletes the temporary files that killed processes of ours left beside `path`.
pub fn remove_abandoned_beside(path: &Path) {
    let writer = |name: &str| name.strip_prefix(STAGED)?.strip_suffix(".tmp")?.split_once('-')?.0.parse().ok();
    for entry in entries(folder_of(path)) {
        if entry.file_name().to_str().and_then(writer).is_some_and(|pid| process_start(pid).is_none()) {
            _ = fs::remove_file(entry.path());
        }
    }
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

/// A folder's entries. One that is missing or unreadable has none.
pub fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// The nearest folder with a `.git`, or else `folder` itself.
pub fn repository_root(folder: &Path) -> &Path {
    folder.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(folder)
}
