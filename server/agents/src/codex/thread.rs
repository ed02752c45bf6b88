//! A thread as the files that it spans, and the windows in them.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use keepsake_core::{NativeCompaction, Problem};
use serde_json::Value;

use super::records::{self, Base, Compacted, Meta};
use super::store::{self, Seekable, Store};
use super::window::{Position, Window};
use crate::jsonl;

/// How far into a thread its first count is looked for.
const OPENING_LIMIT: u64 = 4 << 20;

pub struct Thread {
    pub meta: Meta,
    pub meta_payload: Value,
    /// Oldest first. A fork or a revert starts a file that continues part of another.
    files: Vec<Segment>,
    /// What is wrong with its files, as against single records.
    pub damage: Vec<Problem>,
}

struct Segment {
    path: PathBuf,
    bytes: Box<dyn Seekable>,
    end: u64,
}

impl Segment {
    fn open(path: &Path, damage: &mut Vec<Problem>) -> io::Result<(Self, Meta, Value)> {
        let (mut bytes, cut_off) = store::open(path, store::UNPACKED_LIMIT)?;
        let opening = store::opening(path, &mut bytes).ok_or_else(|| io::Error::other(store::no_meta()))?;
        damage.extend(opening.damage.into_iter().chain(cut_off));
        let end = bytes.seek(SeekFrom::End(0))?;
        Ok((Self { path: path.to_owned(), bytes, end }, opening.meta, opening.payload))
    }

    /// Ends where an heir says. Its byte offset is off if the file was saved anew, and then the ordinals decide.
    fn cut(&mut self, base: &Base) -> io::Result<()> {
        let ordinal = |line: &[u8]| records::inspect(line, |record| record.ordinal);
        let mut last = None;
        if base.end_byte_offset <= self.end {
            jsonl::find_last(&mut self.bytes, 0..base.end_byte_offset, "}", |_, line| {
                last = ordinal(line);
                true
            })?;
        }
        if last.is_some_and(|last| last.checked_add(1) == Some(base.end_ordinal_exclusive)) {
            self.end = base.end_byte_offset;
            return Ok(());
        }
        self.bytes.rewind()?;
        jsonl::read_lines(&mut self.bytes, 0, |offset, line| {
            if ordinal(line).is_none_or(|ordinal| ordinal < base.end_ordinal_exclusive) {
                return ControlFlow::Continue(());
            }
            self.end = offset;
            ControlFlow::Break(())
        })
        .map(drop)
    }
}

impl Thread {
    pub fn open(store: &Store, path: &Path) -> io::Result<Self> {
        let mut damage = Vec::new();
        let (newest, meta, meta_payload) = Segment::open(path, &mut damage)?;
        let mut next = meta.history_base.clone();
        let mut thread = Self { meta, meta_payload, files: vec![newest], damage };
        while let Some(base) = next.take() {
            let is_new = |found: &PathBuf| thread.files.iter().all(|file| file.path != *found);
            let Some(found) = store.base(&base.rollout, path).filter(is_new) else {
                let message = format!("The start of this thread is in the rollout {}, which is missing", base.rollout);
                thread.damage.push(Problem::damage(None, message));
                break;
            };
            let (mut segment, meta, _) = Segment::open(&found, &mut thread.damage)?;
            segment.cut(&base)?;
            thread.files.insert(0, segment);
            next = meta.history_base;
        }
        Ok(thread)
    }

    pub fn end(&self) -> Position {
        let file = self.files.len() - 1;
        Position { file, offset: self.files[file].end }
    }

    /// The window as it stood at `end`, read from the compaction before that, and the offset that was reached.
    pub fn window_at(&mut self, end: Position, shown: &Path) -> io::Result<(Window, u64)> {
        let mut window = self.empty_window();
        window.shown_file = self.files.iter().position(|file| file.path == shown);
        let replaces_all = |line: &[u8]| {
            let history =
                |record: &records::Record<'_>| record.payload::<Compacted<'_>>()?.replacement_history.map(drop);
            records::inspect(line, |record| (record.kind == "compacted").then(|| history(record))?).is_some()
        };
        let start = self.find_last(end, "\"compacted\"", replaces_all)?;
        if let Some(start) = start {
            // These say what the compaction started from, and whether a turn was open.
            for needle in ["\"task_", "\"turn_context\"", "\"last_token_usage\""] {
                self.find_last(start, needle, |line| {
                    let is_state =
                        records::inspect(line, |it| matches!(&*it.kind, "event_msg" | "turn_context").then_some(()));
                    is_state.inspect(|()| window.read_line(line, start)).is_some()
                })?;
            }
            window.compactions.clear();
        }
        let reached = self.replay(&mut window, start.unwrap_or_default(), end, |_| false)?;
        Ok((window, reached))
    }

    /// The thread up to its first count, which shows the size of the system prompt and tools.
    pub fn opening(&mut self) -> io::Result<Window> {
        let (mut window, mut end) = (self.empty_window(), self.end());
        if let Some(file) = self.files.iter().position(|file| file.end > OPENING_LIMIT) {
            end = Position { file, offset: OPENING_LIMIT };
        }
        self.replay(&mut window, Position::default(), end, |window| window.baseline.is_some())?;
        Ok(window)
    }

    pub fn compactions(&mut self) -> io::Result<Vec<NativeCompaction>> {
        let mut window = self.empty_window();
        window.skips_items = true;
        self.replay(&mut window, Position::default(), self.end(), |_| false)?;
        Ok(window.compactions)
    }

    fn empty_window(&self) -> Window {
        let mut window = Window::default();
        window.cwd.clone_from(&self.meta.cwd);
        window
    }

    fn replay(
        &mut self,
        window: &mut Window,
        start: Position,
        end: Position,
        is_done: fn(&Window) -> bool,
    ) -> io::Result<u64> {
        let mut reached = 0;
        for (file, segment) in self.files.iter_mut().enumerate().take(end.file + 1).skip(start.file) {
            let offset = segment.bytes.seek(SeekFrom::Start(if file == start.file { start.offset } else { 0 }))?;
            let length = if file == end.file { end.offset } else { segment.end }.saturating_sub(offset);
            reached = window.read((&mut segment.bytes).take(length), Position { file, offset }, is_done)?;
            if is_done(window) {
                break;
            }
        }
        Ok(reached)
    }

    fn find_last(
        &mut self,
        before: Position,
        needle: &str,
        mut accept: impl FnMut(&[u8]) -> bool,
    ) -> io::Result<Option<Position>> {
        for (file, segment) in self.files.iter_mut().enumerate().take(before.file + 1).rev() {
            let end = if file == before.file { before.offset } else { segment.end };
            if let Some(offset) = jsonl::find_last(&mut segment.bytes, 0..end, needle, |_, line| accept(line))? {
                return Ok(Some(Position { file, offset }));
            }
        }
        Ok(None)
    }
}
