//! All that differs between operating systems: file modes, file identity, locks, processes and shells.

use std::fs::{DirBuilder, File, Metadata, OpenOptions, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use crate::files::{cannot_write, folder_of};
use crate::{Context, Environment, Result};

/// Creates a folder and its parents for the user alone.
pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Options that create a file for the user alone.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true);
    options
}

/// Tells a file from another that took its name, where the system can.
pub fn file_identity(metadata: &Metadata) -> u64 {
    #[cfg(unix)]
    return std::os::unix::fs::MetadataExt::ino(metadata);
    #[cfg(not(unix))]
    return metadata
        .created()
        .ok()
        .and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok())
        .map_or(0, |age| age.as_secs());
}

/// Whether a process holds the lock on a file. If none does, we hold it between two system calls.
pub fn is_locked(path: &Path) -> bool {
    // Closing the file would not be enough: a child that another thread has just forked shares it.
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared().map(|()| file.unlock()), Err(TryLockError::WouldBlock)))
}

pub fn is_on_path(environment: &Environment, program: &str) -> bool {
    let name = format!("{program}{}", std::env::consts::EXE_SUFFIX);
    let mut folders = std::env::split_paths(environment.variable("PATH").unwrap_or_default());
    folders.any(|folder| folder.is_absolute() && folder.join(&name).is_file())
}

/// Neovim's `stdpath("data")`.
pub fn neovim_data_folder(environment: &Environment) -> PathBuf {
    let name = environment.variable("NVIM_APPNAME").unwrap_or("nvim");
    match cfg!(windows) {
        true => environment.folder("LOCALAPPDATA", "AppData/Local").join(format!("{name}-data")),
        false => environment.folder("XDG_DATA_HOME", ".local/share").join(name),
    }
}

/// When a running process started, in seconds since the epoch.
pub fn process_start(pid: u32) -> Option<u64> {
    let (mut system, pid) = (System::new().ok()?, Pid::from_u32(pid));
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        true,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    system.process(pid).filter(|process| process.status() != ProcessStatus::Zombie).map(sysinfo::Process::start_time)
}

#[derive(Clone, Debug)]
pub struct Process {
    pub arguments: Vec<String>,
    pub cwd: Option<PathBuf>,
    /// Seconds since the epoch.
    pub started: u64,
}

/// The running processes whose program, or script, is called `binary`. For agents that leave no pid or lock.
pub fn processes_of(binary: &str) -> Vec<Process> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    let wanted =
        ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always).with_cwd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    let is_binary = |word: &std::ffi::OsString| Path::new(word).file_stem().is_some_and(|stem| stem == binary);
    let matching = system.processes().values().filter(|process| process.cmd().iter().take(3).any(is_binary));
    matching
        .map(|process| Process {
            arguments: process.cmd().iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            cwd: process.cwd().map(Path::to_owned),
            started: process.start_time(),
        })
        .collect()
}

/// Keeps a signal to our group, such as Ctrl-C, from the command.
pub fn in_own_group(command: &mut std::process::Command) -> &mut std::process::Command {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    command
}

/// Starts a process that has none of our pipes, and that a signal to our group does not reach.
pub fn start_apart(command: &mut std::process::Command) -> io::Result<()> {
    use std::process::Stdio;
    let mut child = in_own_group(command).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    std::thread::spawn(move || child.wait());
    Ok(())
}

/// A command line that the user's shell reads as these words.
pub fn shell_line(words: &[String]) -> String {
    let quoted = words.iter().map(|word| shlex::try_quote(word).unwrap_or_default());
    quoted.collect::<Vec<_>>().join(" ")
}

/// One command that runs `first` and, if that succeeds, `second`.
pub fn in_sequence(first: &[String], second: &[String]) -> Vec<String> {
    vec!["sh".to_owned(), "-c".to_owned(), format!("{} && {}", shell_line(first), shell_line(second))]
}

#[cfg(unix)]
pub type LocalSocket = std::os::unix::net::UnixStream;
#[cfg(not(unix))]
pub type LocalSocket = std::net::TcpStream;

/// Connects to a Unix socket, on which no read or write waits longer than `patience`.
pub fn connect_local(path: &Path, patience: std::time::Duration) -> io::Result<LocalSocket> {
    // A socket's path has a short limit, which agents get round with a link.
    let path = path.canonicalize()?;
    #[cfg(unix)]
    let socket = LocalSocket::connect(path)?;
    #[cfg(not(unix))]
    let socket: LocalSocket = Err(io::Error::new(io::ErrorKind::Unsupported, path.display().to_string()))?;
    socket.set_read_timeout(Some(patience))?;
    socket.set_write_timeout(Some(patience))?;
    Ok(socket)
}

/// The process that started this one.
pub fn parent_process() -> Option<u32> {
    let (mut system, pid) = (System::new().ok()?, Pid::from_u32(std::process::id()));
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, ProcessRefreshKind::nothing());
    system.process(pid)?.parent().map(Pid::as_u32)
}

/// Makes `path` run `program`, in one step: by a link, or by a copy where links need privileges.
pub fn link_program(program: &Path, path: &Path) -> Result<()> {
    #[cfg(unix)]
    let make = |staged: &Path| std::os::unix::fs::symlink(program, staged);
    #[cfg(not(unix))]
    let make = |staged: &Path| std::fs::copy(program, staged).map(drop);
    let folder = folder_of(path);
    let link = create_private_folder(folder).and_then(|()| tempfile::Builder::new().make_in(folder, make));
    link.and_then(|link| Ok(link.persist(path)?)).context(|| cannot_write(path))
}

/// Runs a command in place of this process, so that signals and the exit code are its own. It returns only a failure.
pub fn become_command(command: &mut std::process::Command) -> io::Error {
    #[cfg(unix)]
    return std::os::unix::process::CommandExt::exec(command);
    #[cfg(not(unix))]
    return command.status().map_or_else(|error| error, |status| std::process::exit(status.code().unwrap_or(1)));
}

/// Ends a child and all that it started, since an agent's launcher often runs the real program as its own child.
pub fn end_with_descendants(child: &mut std::process::Child) {
    if let Ok(mut system) = System::new() {
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing().without_tasks());
        let mut parents = vec![Pid::from_u32(child.id())];
        while let Some(parent) = parents.pop() {
            for process in system.processes().values().filter(|process| process.parent() == Some(parent)) {
                let _ = process.kill();
                parents.push(process.pid());
            }
        }
    }
    let _ = child.kill().and_then(|()| child.wait());
}
