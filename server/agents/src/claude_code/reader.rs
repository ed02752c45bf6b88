//! Reading a transcript from its last boundary, and then only what is appended.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::{ControlFlow, Range};
use std::path::Path;

use keepsake_core::{Item, Kind, Measure, NativeCompaction, Session};
use rustc_hash::FxHashSet;

use super::record::{Body, Record, Transcript};
use super::{branch, limits, store, window};
use crate::jsonl::{self, Change, Follower};
use crate::{Context, Environment, Location, Reader, Result};

const BOUNDARY: &str = "compact_boundary";
/// The first response, and a boundary's summary, are looked for within this distance.
const NEARBY_BYTES: u64 = 4 << 20;

pub struct TranscriptReader {
    environment: Environment,
    follower: Follower,
    is_side_chain: bool,
    live: Stretch,
}

/// The part of the file that has been parsed.
#[derive(Default)]
struct Stretch {
    transcript: Transcript,
    range: Range<u64>,
    /// Records that were looked for before it in vain.
    absent: FxHashSet<String>,
}

impl TranscriptReader {
    pub fn new(environment: &Environment, location: &Location) -> Self {
        let follower = Follower::new(&location.path);
        Self {
            environment: environment.clone(),
            follower,
            is_side_chain: location.parent.is_some(),
            live: Stretch::default(),
        }
    }

    fn read_changes(&mut self) -> io::Result<Option<Session>> {
        let (mut file, length, appended) = match self.follower.poll()? {
            Change::None => return Ok(None),
            Change::Appended { file, from, length } => (file, length, Some(from..length)),
            Change::New { file, length } => (file, length, None),
        };
        let boundary = last_boundary(&mut file, appended.clone().unwrap_or(0..length))?;
        if appended.is_none() || boundary.is_some() {
            self.live = Stretch::starting_at(boundary.unwrap_or(0), self.is_side_chain);
        }
        self.live.extend(&mut file, length)?;
        let session = self.live.session(&mut file)?;
        let mut session = self.completed(session, &self.live, &mut file)?;
        self.follower.read_up_to(&mut file, self.live.range.end)?;
        session.problems.extend(self.follower.torn_tail());
        Ok(Some(session))
    }

    /// Adds what the window's own records do not say.
    fn completed(&self, mut session: Session, stretch: &Stretch, file: &mut File) -> io::Result<Session> {
        let facts = &stretch.transcript.facts;
        session.cwd = facts.cwd.as_ref().map(|cwd| store::starting_folder(self.follower.path(), Path::new(cwd)));
        if session.reports.is_empty() {
            let opening = if session.has_earlier { self.opening(file)? } else { Session::default() };
            let measured = (!opening.reports.is_empty()).then(|| Measure::of(&opening).calibration(&opening).baseline);
            session.calibration.baseline = measured.flatten().or(Some(limits::USUAL_BASELINE));
            session.model = session.model.or(opening.model);
            session.calibration.bytes_per_token = Some(limits::bytes_per_token(session.model.as_deref()));
        }
        let asked_for_large = facts.requested_model.as_ref().is_some_and(|model| model.ends_with("[1m]"));
        session.window = Some(limits::window(&self.environment, &session, asked_for_large));
        Ok(session)
    }

    /// The session up to its first report, which tells the size of the system prompt and tools.
    fn opening(&self, file: &mut File) -> io::Result<Session> {
        let is_reported = |record: &Record| matches!(&record.body, Body::Response(response) if response.usage.0 > 0);
        Ok(session_of(&self.read_until(file, 0, is_reported)?))
    }

    fn read_until(&self, file: &mut File, start: u64, is_last: impl Fn(&Record) -> bool) -> io::Result<Transcript> {
        let mut transcript = Transcript { is_side_chain: self.is_side_chain, ..Transcript::default() };
        file.seek(SeekFrom::Start(start))?;
        jsonl::read_lines(file.take(NEARBY_BYTES), start, |offset, line| {
            transcript.add_line(offset, line);
            if transcript.records.last().is_some_and(&is_last) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })?;
        Ok(transcript)
    }

    fn read_earlier(&self, back: usize) -> io::Result<Option<Session>> {
        let mut file = File::open(self.follower.path())?;
        let mut end = file.metadata()?.len();
        for _ in 0..back {
            let Some(boundary) = last_boundary(&mut file, 0..end)? else { return Ok(None) };
            end = boundary;
        }
        let mut stretch = Stretch::starting_at(last_boundary(&mut file, 0..end)?.unwrap_or(0), self.is_side_chain);
        stretch.extend(&mut file, end)?;
        let session = stretch.session(&mut file)?;
        self.completed(session, &stretch, &mut file).map(Some)
    }

    fn read_compactions(&self) -> io::Result<Vec<NativeCompaction>> {
        let mut file = File::open(self.follower.path())?;
        let (length, mut found) = (file.metadata()?.len(), Vec::new());
        // One word is in both kinds of record, so one pass finds them.
        jsonl::find_last(&mut file, 0..length, "compact", |offset, line| {
            let holds = |words: &str| memchr::memmem::find(line, words.as_bytes()).is_some();
            if holds(BOUNDARY) || holds(window::FAILED_COMPACTION) {
                found.extend(records_of(offset, line));
            }
            false
        })?;
        let mut compactions = Vec::new();
        for record in found.iter().rev() {
            compactions.extend(window::failed_compaction(record));
            if let Body::Boundary(boundary) = &record.body {
                let is_user_message = |record: &Record| matches!(record.body, Body::Given { is_message: true, .. });
                let opening = session_of(&self.read_until(&mut file, record.offset, is_user_message)?);
                let summary = opening.items.into_iter().find(|item| item.kind == Kind::Summary);
                compactions.push(boundary.compaction(record.time, summary.map(|item| item.text)));
            }
        }
        Ok(compactions)
    }

    fn explain<T>(&self, result: io::Result<T>) -> Result<T> {
        result.context(|| format!("Cannot read {}", self.follower.path().display()))
    }
}

impl Reader for TranscriptReader {
    fn refresh(&mut self) -> Result<Option<Session>> {
        let session = self.read_changes();
        let is_blank =
            |session: &Session| session.items.iter().all(|item| matches!(item.kind, Kind::Injected | Kind::Preamble));
        match self.explain(session)? {
            Some(session) if self.live.transcript.has_unknown_messages && is_blank(&session) => {
                Err(crate::Error::not_understood(&super::ClaudeCode, session.version.as_deref()))
            }
            Some(session) if self.live.transcript.records.is_empty() && !session.problems.is_empty() => {
                Err(crate::Error::no_records(&super::ClaudeCode, self.follower.path()))
            }
            session => Ok(session),
        }
    }

    fn earlier(&mut self, back: usize) -> Result<Option<Session>> {
        self.explain(self.read_earlier(back))
    }

    fn compactions(&mut self) -> Result<Vec<NativeCompaction>> {
        self.explain(self.read_compactions())
    }
}

impl Stretch {
    fn starting_at(offset: u64, is_side_chain: bool) -> Self {
        Self {
            transcript: Transcript { is_side_chain, ..Transcript::default() },
            range: offset..offset,
            absent: FxHashSet::default(),
        }
    }

    fn extend(&mut self, file: &mut File, end: u64) -> io::Result<()> {
        let start = self.range.end;
        file.seek(SeekFrom::Start(start))?;
        self.range.end = read_into(&mut self.transcript, file.take(end - start), start)?;
        Ok(())
    }

    /// Reads further back for as long as the branch leads there.
    fn session(&mut self, file: &mut File) -> io::Result<Session> {
        loop {
            let could_exist = |uuid: &str| self.range.start > 0 && !uuid.is_empty() && !self.absent.contains(uuid);
            let missing = match branch::select(&self.transcript, &could_exist) {
                Ok(branch) => return Ok(window::session(&self.transcript, branch)),
                Err(missing) => missing,
            };
            let is_wanted =
                |offset, line: &[u8]| records_of(offset, line).iter().any(|record| record.uuid == missing.uuid);
            let start = match jsonl::find_last(file, 0..self.range.start, &missing.uuid, is_wanted)? {
                Some(offset) if missing.with_ancestors => last_boundary(file, 0..offset)?.unwrap_or(0),
                Some(offset) => offset,
                None => self.range.start,
            };
            self.absent.insert(missing.uuid);
            self.prepend(file, start)?;
        }
    }

    fn prepend(&mut self, file: &mut File, start: u64) -> io::Result<()> {
        let mut before = Self::starting_at(start, self.transcript.is_side_chain);
        before.extend(file, self.range.start)?;
        let (transcript, before) = (&mut self.transcript, before.transcript);
        if let Some((_, written_at)) = &mut transcript.chosen_leaf {
            *written_at += before.records.len();
        }
        transcript.facts.cwd = transcript.facts.cwd.take().or(before.facts.cwd);
        transcript.records.splice(0..0, before.records);
        transcript.problems.splice(0..0, before.problems);
        self.range.start = start;
        Ok(())
    }
}

fn read_into(transcript: &mut Transcript, source: impl Read, start: u64) -> io::Result<u64> {
    jsonl::read_lines(source, start, |offset, line| {
        transcript.add_line(offset, line);
        ControlFlow::Continue(())
    })
}

fn records_of(offset: u64, line: &[u8]) -> Vec<Record> {
    let mut transcript = Transcript { is_side_chain: true, ..Transcript::default() };
    transcript.add_line(offset, line);
    transcript.records
}

fn last_boundary(file: &mut File, within: Range<u64>) -> io::Result<Option<u64>> {
    let is_boundary =
        |offset, line: &[u8]| records_of(offset, line).iter().any(|record| matches!(record.body, Body::Boundary(_)));
    jsonl::find_last(file, within, BOUNDARY, is_boundary)
}

/// The session in records that have nothing before them.
fn session_of(transcript: &Transcript) -> Session {
    branch::select(transcript, &|_| false).map(|branch| window::session(transcript, branch)).unwrap_or_default()
}

pub fn items_of(bytes: &[u8]) -> Vec<Item> {
    let mut transcript = Transcript::default();
    read_into(&mut transcript, bytes, 0).map(|_| session_of(&transcript).items).unwrap_or_default()
}
