//! Each recorded session, damaged as crashes, full disks and other tools damage files.

use std::fs::{self, File};
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use keepsake_core::plan::{Options, Plan, Request};
use keepsake_core::secrets::Redactor;
use keepsake_core::{Item, Kind, Marks, Measure, ProblemKind, Session, Treatment, verify};
use serde_json::Value;

use super::case::{Case, Way};
use super::{Random, Subject};
use crate::{Agent, Successor};

/// How often each kind of damage is done to each session.
const ROUNDS: usize = 2;
/// Lines with these words say which of the others are in the window, or which chat they belong to.
const STRUCTURE: [&str; 7] =
    ["compact", "history_base", "thread_rolled_back", "leafUuid", "chat started", "keepsake: ", "Restored"];

#[derive(Clone, Copy, Debug)]
enum Damage {
    Nuls,
    Garbage,
    /// A line loses its end, and the next is appended to what is left.
    Torn,
    CutShort,
    Glued,
    Repeated,
    Deleted,
    DanglingParent,
    NoParent,
    OwnParent,
    Cycle,
    SharedId,
}

const OF_BYTES: [Damage; 7] =
    [Damage::Nuls, Damage::Garbage, Damage::Torn, Damage::CutShort, Damage::Glued, Damage::Repeated, Damage::Deleted];
const OF_LINKS: [Damage; 5] =
    [Damage::DanglingParent, Damage::NoParent, Damage::OwnParent, Damage::Cycle, Damage::SharedId];

pub fn check_case(agent: &'static dyn Agent, folder: &Path) {
    let case = Case::load(folder);
    let home = case.lay_out(folder);
    let (mut random, mut failures) = (Random(1), Vec::new());
    for way in case.sessions.iter().map(|expected| &expected.open[0]) {
        let subject = Subject::open(agent, &home, way);
        match subject.location.path.extension().and_then(|ending| ending.to_str()) {
            Some("jsonl" | "md") => damage_lines(&subject, &mut random, &mut failures),
            Some("db") => damage_rows(&subject, &mut random, &mut failures),
            // One JSON value is read whole or refused.
            _ => {}
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

fn damage_lines(subject: &Subject<'_>, random: &mut Random, failures: &mut Vec<String>) {
    let (path, whole) = (&subject.location.path, &subject.session);
    let bytes = fs::read(path).unwrap();
    let ends = bytes
        .split_inclusive(|byte| *byte == b'\n')
        .scan(0, |end, line| Some(std::mem::replace(end, *end + line.len())..*end));
    let lines: Vec<Range<usize>> = ends.collect();
    let has_links = memchr::memmem::find(&bytes, b"\"parentUuid\"").is_some();
    let is_log = path.extension().is_some_and(|ending| ending == "md");
    let window_start = whole.items.iter().find_map(|item| item.offsets.first().copied()).unwrap_or(0);
    for damage in OF_BYTES.iter().chain(OF_LINKS.iter().filter(|_| has_links)).flat_map(|it| [*it; ROUNDS]) {
        let place = random.below(lines.len());
        let Some((damaged, touched)) = damage.apply(&bytes, &lines, place, random) else { continue };
        fs::write(path, damaged).unwrap();
        File::options().write(true).open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let hit: Vec<_> = lines.iter().filter(|line| line.start < touched.end && touched.start < line.end).collect();
        let mut texts =
            hit.iter().copied().chain([&lines[place]]).map(|line| String::from_utf8_lossy(&bytes[line.clone()]));
        let is_structure = texts.any(|line| STRUCTURE.iter().any(|mark| line.contains(mark)));
        let is_spared = |item: &&Item| match is_log {
            // A log's entries have no ends of their own, so damage can join one to the next.
            true => {
                item.kind == Kind::Prompt
                    && !(touched.start.saturating_sub(400)..touched.end + 400).contains(&(item.offsets[0] as usize))
            }
            false => hit.iter().all(|line| !item.offsets.contains(&(line.start as u64))),
        };
        // A line that is gone leaves no trace, a log has no syntax to break, and older windows are not parsed.
        let leaves_trace = !is_log && !matches!(damage, Damage::Deleted) && touched.start as u64 >= window_start;
        let result = match read(subject) {
            // Too little may be left to tell a session by.
            Err(_)
                if is_structure
                    || lines.len() - hit.len() < 4
                    || is_log && !whole.items.iter().any(|it| is_spared(&it)) =>
            {
                Ok(())
            }
            Err(error) => Err(error),
            Ok(session) => {
                let lost: Vec<&Item> = lost(whole, &session, is_log).filter(|_| !is_structure).collect();
                match (lost.iter().copied().find(is_spared), lost.first()) {
                    (Some(item), _) => Err(format!("it also cost {}", item.preview(60))),
                    (_, Some(item)) if leaves_trace && !is_damaged(&session) => {
                        Err(format!("no problem tells of the loss of {}", item.preview(60)))
                    }
                    _ => compacts_cleanly(subject, session.clone()),
                }
            }
        };
        failures.extend(result.err().map(|fault| format!("{damage:?} at line {}, {touched:?}: {fault}", place + 1)));
    }
    fs::write(path, bytes).unwrap();
}

fn damage_rows(subject: &Subject<'_>, random: &mut Random, failures: &mut Vec<String>) {
    let database = rusqlite::Connection::open(&subject.location.path).unwrap();
    database.execute_batch("PRAGMA synchronous = OFF").unwrap();
    for table in [["message", "part"]; ROUNDS * 2].concat() {
        let mut query = database.prepare(&format!("SELECT id, data FROM {table} WHERE session_id = ?")).unwrap();
        let rows = query.query_map([&subject.location.id], |row| Ok((row.get(0)?, row.get(1)?))).unwrap();
        let rows: Vec<(String, String)> = rows.map(Result::unwrap).collect();
        let (id, data) = &rows[random.below(rows.len())];
        let set = |data: &[u8]| {
            database.execute(&format!("UPDATE {table} SET data = CAST(?1 AS TEXT) WHERE id = ?2"), (data, id)).unwrap()
        };
        set(&[&data.as_bytes()[..random.below(data.len())], b"\0\0\xff"].concat());
        let result = read(subject).and_then(|session| {
            let (lost, most) = (lost(&subject.session, &session, false).count(), if table == "part" { 1 } else { 3 });
            if lost > most
                || lost > 0 && !is_damaged(&session) && !data.contains("compact") && !data.contains("summary")
            {
                return Err(format!("it cost {lost} items, with the problems {:?}", session.problems));
            }
            compacts_cleanly(subject, session)
        });
        failures.extend(result.err().map(|fault| format!("{table} {id}: {fault}")));
        set(data.as_bytes());
    }
}

impl Damage {
    /// The damaged file, and the bytes of the whole one whose content is gone.
    fn apply(
        self,
        bytes: &[u8],
        lines: &[Range<usize>],
        place: usize,
        random: &mut Random,
    ) -> Option<(Vec<u8>, Range<usize>)> {
        let line = lines[place].clone();
        let inside = line.start + 1 + random.below(line.len().checked_sub(2).filter(|room| *room > 0)?);
        let run = inside..bytes.len().min(inside + 1 + random.below(600));
        let later = lines[place + random.below(lines.len() - place)].clone();
        let (removed, inserted) = match self {
            Self::Nuls => (run.clone(), vec![0; run.len()]),
            // The first byte makes sure that it is no JSON.
            Self::Garbage => {
                (run.clone(), run.map(|at| if at == inside { 1 } else { random.below(256) as u8 }).collect())
            }
            Self::Torn => (inside..line.end, Vec::new()),
            Self::CutShort => (inside..bytes.len(), Vec::new()),
            Self::Glued => (line.end - 1..line.end, Vec::new()),
            Self::Repeated => (later.end..later.end, bytes[line.clone()].to_vec()),
            Self::Deleted => (line.clone(), Vec::new()),
            _ => (line.clone(), self.relinked(&bytes[line.clone()], &bytes[later])?),
        };
        let damaged = [&bytes[..removed.start], &inserted, &bytes[removed.end..]].concat();
        let touched = match self {
            Self::Nuls | Self::Garbage => removed.start..bytes.len().min(removed.end + 1),
            Self::Torn | Self::CutShort | Self::Deleted | Self::SharedId => removed,
            _ => line.start..line.start,
        };
        Some((damaged, touched))
    }

    fn relinked(self, line: &[u8], later: &[u8]) -> Option<Vec<u8>> {
        let [mut record, later] = [line, later].map(|line| serde_json::from_slice::<Value>(line).unwrap());
        record["parentUuid"].as_str().zip(later["uuid"].as_str())?;
        match self {
            Self::DanglingParent => record["parentUuid"] = "never-written".into(),
            // A prompt with no parent is a rewind to the start.
            Self::NoParent if record["type"] != "assistant" => return None,
            Self::NoParent => record["parentUuid"] = Value::Null,
            Self::OwnParent => record["parentUuid"] = record["uuid"].clone(),
            Self::Cycle => record["parentUuid"] = later["uuid"].clone(),
            _ => record["uuid"] = later["uuid"].clone(),
        }
        Some(format!("{record}\n").into())
    }
}

/// Finds the session again, as a new process would.
fn read(subject: &Subject<'_>) -> Result<Session, String> {
    let (agent, environment, known) = (subject.agent, &subject.home.environment, &subject.location);
    let location = match subject.way {
        Way::Path(_) => {
            let head = fs::read(&known.path).unwrap();
            agent.recognize(environment, &known.path, &head).map_err(|error| error.message)?.ok_or("not recognized")?
        }
        _ => known.clone(),
    };
    Ok(agent.open(environment, &location).refresh().map_err(|error| error.message)?.unwrap())
}

fn is_damaged(session: &Session) -> bool {
    session.problems.iter().any(|problem| problem.kind == ProblemKind::Damage)
}

/// The prompts, answers and calls with their results that `damaged` lacks.
fn lost<'a>(whole: &'a Session, damaged: &'a Session, is_log: bool) -> impl Iterator<Item = &'a Item> {
    let said = whole.items.iter().filter(|item| matches!(item.kind, Kind::Prompt | Kind::Answer | Kind::Tool));
    said.filter(move |item| {
        let text = item.full_text();
        !damaged.items.iter().any(|other| if is_log { other.text.contains(&*text) } else { other.full_text() == text })
    })
}

/// Plans as the engine does, with room for everything, so that no damaged item can hide in the digest.
fn compacts_cleanly(subject: &Subject<'_>, mut session: Session) -> Result<(), String> {
    let (agent, environment) = (subject.agent, &subject.home.environment);
    session.calibration.bytes_per_token.get_or_insert(4.0);
    let request = Request {
        id: "saaaaaaaa".parse().unwrap(),
        session: &session,
        measure: &Measure::of(&session),
        treatments: &Treatment::of_all(&session.items, &Marks::new(), &[], &environment.home),
        options: &Options { budget: Some(1 << 20), ..Options::default() },
        capabilities: agent.capabilities(),
        redactor: &Redactor::default(),
        returning: &[],
        limit: None,
        state: &[],
        summary: None,
        archived: true,
    };
    let mut plan = Plan::new(&request);
    if plan.no_gain.take().is_some() && is_damaged(&session) && !session.items.is_empty() {
        return Err("the damage is no reason to compact".to_owned());
    }
    let source = Some((&subject.location, &session));
    let successor = Successor {
        source,
        cwd: &environment.home,
        title: None,
        history: &[],
        tokens: plan.after,
        redactor: &keepsake_core::secrets::Redactor::NONE,
    };
    let write = |plan: &Plan| {
        let draft = agent
            .draft(environment, &Successor { history: &plan.history, ..successor })
            .map_err(|error| error.message)?;
        let written = agent.read_draft(&draft).map_err(|error| error.message)?;
        verify(&request, plan, &draft.bytes, &written).map(|()| draft).map_err(|fault| fault.to_string())
    };
    let draft = write(&plan).or_else(|_| {
        plan.repair(&request);
        write(&plan)
    })?;

    let location = agent.publish(environment, &successor, &draft).map_err(|error| error.message)?;
    let new = agent.open(environment, &location).refresh().map_err(|error| error.message)?.unwrap();
    fs::remove_file(&location.path).unwrap();
    if is_damaged(&new) { Err(format!("the new session has {:?}", new.problems)) } else { Ok(()) }
}
