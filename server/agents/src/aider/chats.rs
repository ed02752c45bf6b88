//! Dividing a history file into sessions, from its end.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use keepsake_core::ItemId;

use super::launch;
use super::log::{self, HEADER, USER};
use crate::jsonl;

/// The first letter of every session's id, which spares a search for any other id.
pub const ID_LETTER: u8 = b'h';

/// A launch's announcements are looked for within this many bytes.
const OPENING_BYTES: u64 = 64 << 10;

/// A launch that started empty, and those after it that restored the file.
pub struct Chat {
    pub id: String,
    pub bytes: Range<u64>,
    /// A restore brings back all chats in the file, so its window starts at the top.
    pub is_restored: bool,
    /// When the next chat began, in local time.
    pub ended: Option<String>,
}

pub fn id(path: &Path, started: &str) -> String {
    ItemId::derive(ID_LETTER, &[&path.to_string_lossy(), started]).to_string()
}

/// A file's chats, newest first.
pub struct Chats<'a> {
    file: &'a mut File,
    path: &'a Path,
    end: u64,
    ended: Option<String>,
}

impl<'a> Chats<'a> {
    pub fn new(file: &'a mut File, path: &'a Path, length: u64) -> Self {
        Self { file, path, end: length, ended: None }
    }

    /// Passes over launches in which nothing was typed.
    pub fn previous(&mut self) -> io::Result<Option<Chat>> {
        while self.end > 0 {
            let (mut start, mut started, mut is_restored) = (self.end, String::new(), false);
            while let Some((offset, time)) = self.header_before(start)? {
                let restores = self.restores(offset..start)?;
                (start, started) = (offset, time);
                is_restored |= restores;
                if !restores {
                    break;
                }
            }
            if started.is_empty() {
                start = 0;
            }
            let bytes = start..std::mem::replace(&mut self.end, start);
            let (id, ended) = (id(self.path, &started), self.ended.replace(started));
            let is_typed = |_, line: &[u8]| jsonl::clean(line).starts_with(USER);
            if jsonl::find_last(self.file, bytes.clone(), USER, is_typed)?.is_some() {
                return Ok(Some(Chat { id, bytes, is_restored, ended }));
            }
        }
        Ok(None)
    }

    fn header_before(&mut self, end: u64) -> io::Result<Option<(u64, String)>> {
        let mut started = None;
        let offset = jsonl::find_last(self.file, 0..end, HEADER, |_, line| {
            started = log::started(&jsonl::clean(line)).map(str::to_owned);
            started.is_some()
        })?;
        Ok(offset.zip(started))
    }

    fn restores(&mut self, launch: Range<u64>) -> io::Result<bool> {
        let opening = read(self.file, launch.start..launch.end.min(launch.start + OPENING_BYTES))?;
        let opening = String::from_utf8_lossy(&opening);
        let announced = opening.lines().take_while(|line| !line.starts_with(USER));
        Ok(announced.filter_map(|line| line.strip_prefix(log::NOTICE)).any(launch::shows_restore))
    }
}

pub fn read(file: &mut File, range: Range<u64>) -> io::Result<Vec<u8>> {
    if range.end - range.start > jsonl::LINE_LIMIT {
        return Err(io::Error::other(format!("the chat is over the limit of {} MiB", jsonl::LINE_LIMIT >> 20)));
    }
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(range.start))?;
    file.take(range.end - range.start).read_to_end(&mut bytes)?;
    Ok(bytes)
}
