//! Passing an agent's output stream through, and telling editors of the compactions in it.

use std::io::{self, BufRead, Read, Write};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use jiff::Timestamp;
use keepsake_agents::{Progress, StreamEvent, jsonl};
use keepsake_core::{secrets, text};

use crate::events::Event;
use crate::history::{By, Compaction, Phase};
use crate::store::relayed;
use crate::{AGENTS, Engine, Snapshot, platform};

/// An ending waits this long for its counts and for the transcript's own record, so that editors hear of it once.
const SETTLE: Duration = Duration::from_millis(500);
/// A stream without times is stamped as we read it, which can be this much later than its transcript was.
const LAG: Duration = Duration::from_secs(2);
const QUOTED_CHARACTERS: usize = 120;

/// An agent's name, a session's id, and its compaction so far.
type Told = (&'static str, String, Compaction);

impl Engine {
    /// Copies `input` to `output` byte for byte. Nothing that it holds, and no fault of our store, stops that.
    pub fn relay(
        &self,
        mut input: impl BufRead,
        mut output: impl Write,
        tell: impl Fn(&Event) + Sync,
    ) -> io::Result<()> {
        std::thread::scope(|threads| {
            let (sender, receiver) = channel();
            threads.spawn(|| self.record(receiver, &tell));
            let (mut line, mut last) = (Vec::new(), None::<Told>);
            for number in 1_u64.. {
                line.clear();
                if input.by_ref().take(jsonl::LINE_LIMIT).read_until(b'\n', &mut line)? == 0 {
                    break;
                }
                output.write_all(&line).and_then(|()| output.flush())?;
                let (line, mut events) = (jsonl::clean(&line), Vec::new());
                let damage = jsonl::parse_line(&line, 0, |record: serde_json::Value, _| {
                    events.extend(AGENTS.iter().find_map(|agent| Some((agent.name(), agent.stream_event(&record)?))));
                });
                if damage.is_some() {
                    let start = text::one_line(&secrets::redacted(&line), QUOTED_CHARACTERS);
                    tell(&Event::Warning { message: format!("Line {number} is not JSON, and was passed on: {start}") });
                }
                for (agent, event) in events {
                    let Some(told) = advance(last.as_ref(), agent, event) else { continue };
                    let (_, session, compaction) = last.insert(told.clone()).clone();
                    tell(&Event::Compaction { session, agent, compaction: compaction.into() });
                    let _ = sender.send(told);
                }
            }
            Ok(())
        })
    }

    /// Runs on a thread of its own, since another process can hold the store for seconds.
    fn record(&self, updates: Receiver<Told>, tell: &impl Fn(&Event)) {
        let mut next = updates.recv().ok();
        while let Some((agent, session, compaction)) = next {
            next = if compaction.phase == Phase::Running { None } else { updates.recv_timeout(SETTLE).ok() };
            let is_replaced = next.as_ref().is_some_and(|(_, id, _)| *id == session);
            if !is_replaced && let Err(error) = self.store.write(|db| relayed::put(db, agent, &session, &compaction)) {
                tell(&Event::Warning { message: format!("Editors were not told. {error}") });
            }
            next = next.or_else(|| updates.recv().ok());
        }
    }

    /// The compaction that a stream has told of, unless the transcript or `recorded` tells of it too.
    pub(crate) fn relayed(&self, snapshot: &Snapshot, recorded: Option<&Compaction>) -> Option<Compaction> {
        let (mut compaction, process) =
            self.store.read(|db| relayed::get(db, snapshot.agent.name(), &snapshot.location.id)).ok()??;
        let since = compaction.time?.checked_sub(LAG).ok();
        let times = snapshot.session.compactions.iter().map(|native| native.time);
        let is_ours_under_way = recorded.is_some_and(|it| matches!(it.phase, Phase::Queued | Phase::Running));
        if is_ours_under_way || times.chain(recorded.map(|it| it.time)).any(|time| time >= since) {
            return None;
        }
        if compaction.phase == Phase::Running && platform::process_start(process).is_none() {
            (compaction.phase, compaction.error) =
                (Phase::Cancelled, Some("the stream ended without its result".to_owned()));
        }
        Some(compaction)
    }
}

/// The compaction after an event, if that changed it. Its time is that of its first event.
fn advance(last: Option<&Told>, agent: &'static str, event: StreamEvent) -> Option<Told> {
    let StreamEvent { session, time, progress } = event;
    let awaits_counts = |it: &Compaction| it.phase == Phase::Done && it.trigger.is_none() && it.pre_tokens.is_none();
    let goes_on = |it: &&Compaction| {
        it.phase == Phase::Running || (awaits_counts(it) && matches!(progress, Progress::Counted(_)))
    };
    let open = last.filter(|(_, id, _)| *id == session).map(|(_, _, compaction)| compaction).filter(goes_on);
    let time = open.and_then(|open| open.time).or(time).or_else(|| Some(Timestamp::now()));
    let done =
        Compaction { by: By::Agent, phase: Phase::Done, time, source: Some(session.clone()), ..Compaction::default() };
    let compaction = match progress {
        // The start is repeated for as long as the summary is being written.
        Progress::Started if open.is_some() => return None,
        Progress::Started => Compaction { phase: Phase::Running, ..done },
        Progress::Succeeded => done,
        Progress::Failed(sentence) => {
            Compaction { phase: Phase::Failed, error: sentence.as_deref().map(secrets::redacted), ..done }
        }
        Progress::Counted(native) => Compaction {
            trigger: native.trigger,
            pre_tokens: native.pre_tokens,
            post_tokens: native.post_tokens,
            duration_ms: native.duration_ms,
            ..done
        },
    };
    Some((agent, session, compaction))
}
