//! Building a checkpoint from the items of a window and the checkpoints before it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::format::common_folder;
use super::names::Ranking;
use super::{Checkpoint, File, Line, Touch};
use crate::text::{self, one_line};
use crate::{Detail, Effect, Item, Kind, Outcome, Task, TaskStatus};

const MOST_TODOS: usize = 40;
const MOST_SEARCHES: usize = 3;
const MOST_ERRORS: usize = 3;
const MOST_PROMPTS: usize = 20;
/// An error that no one came back to for this many exchanges was not in the way.
const ERROR_EXCHANGES: u32 = 15;
/// Names come from this much of the newest removed text, so that a huge window costs no more.
const NAME_SOURCE_BYTES: usize = 4 << 20;
/// A use of a name counts half as much after this many exchanges.
const HALF_LIFE: f64 = 12.0;
/// The shares of the room that file lines and call lines may take. Names get the rest.
const FILE_SHARE: f64 = 0.25;
const CALL_SHARE: f64 = 0.08;
/// Names without a file say the least, so they get no more than this share.
const OTHER_SHARE: f64 = 0.25;
/// The brackets, id and line break around a line's text.
const LINE_BYTES: usize = 15;

/// An item of the window, with no secret in it.
pub(crate) struct Source<'a> {
    pub item: &'a Item,
    /// What stays of it in the new history.
    pub remains: Option<&'a Item>,
    pub is_whole: bool,
    pub detail: Detail,
    /// Whether the user asked for it to go, so that only its lasting effects are worth a mention.
    pub is_unwanted: bool,
}

pub(crate) struct Sources<'a> {
    pub items: &'a [Source<'a>],
    /// The digests that the new one replaces, oldest first.
    pub earlier: &'a [Checkpoint],
}

impl Sources<'_> {
    /// `room` is in bytes. The todo list, next step and errors are there whatever the room.
    pub fn checkpoint(&self, room: usize) -> Checkpoint {
        let earlier_todos = self.earlier.last().map(|earlier| earlier.todos.clone()).unwrap_or_default();
        let mut checkpoint = Checkpoint {
            todos: todo_list(earlier_todos, self.items.iter().map(|source| source.item)),
            next_step: self.next_step(),
            errors: self.errors(),
            prompts: self.prompts(),
            calls: self.calls((room as f64 * CALL_SHARE) as usize),
            files: self.files(),
            summary: self.earlier.iter().rev().find_map(|earlier| earlier.summary.clone()),
            ..Checkpoint::default()
        };
        let root = common_folder(&checkpoint.files).unwrap_or_default().to_owned();
        let line_bytes = |file: &File| file.path.strip_prefix(&root).unwrap_or(&file.path).len() + LINE_BYTES;
        let listed = files_that_fit(&checkpoint.files, ((room as f64 * FILE_SHARE) as usize).max(400), line_bytes);
        let ranked = self.ranked_names(&checkpoint.files, &listed);

        let lines =
            [&checkpoint.next_step, &checkpoint.errors, &checkpoint.prompts, &checkpoint.calls].into_iter().flatten();
        let files = checkpoint.files.iter().zip(&listed).filter(|(_, listed)| **listed);
        let mut used = lines.map(|line| line.text.len() + LINE_BYTES).sum::<usize>()
            + checkpoint.todos.iter().map(|task| task.text.len() + LINE_BYTES).sum::<usize>()
            + files.map(|(file, _)| line_bytes(file)).sum::<usize>();
        let mut other_room = (room as f64 * OTHER_SHARE) as usize;
        for (name, home) in ranked {
            let bytes = name.len() + 1;
            match home.filter(|home| listed[*home]) {
                _ if used + bytes > room => break,
                Some(home) => checkpoint.files[home].names.push(name.to_owned()),
                None if bytes > other_room => continue,
                None => {
                    other_room -= bytes;
                    checkpoint.other_names.push(name.to_owned());
                }
            }
            used += bytes;
        }
        let mut listed = listed.into_iter();
        checkpoint.files.retain(|_| listed.next() == Some(true));
        checkpoint
    }

    fn removed(&self) -> impl DoubleEndedIterator<Item = &Source<'_>> {
        self.items.iter().filter(|source| !source.is_whole && !source.is_unwanted)
    }

    fn last_exchange(&self) -> u32 {
        self.items.last().map_or(0, |source| source.item.exchange)
    }

    /// The newest request, and the model's last words on it where those are no longer in the history.
    fn next_step(&self) -> Vec<Line> {
        let wanted = || self.items.iter().rev().filter(|source| !source.is_unwanted);
        let quote = |source: &Source, lead, length| Line {
            id: source.item.id,
            text: format!("{lead}: \"{}\"", one_line(&source.item.text, length)),
        };
        let request = wanted().find(|source| source.item.kind == Kind::Prompt);
        let turn = wanted().take_while(|source| source.item.kind != Kind::Prompt);
        let words =
            turn.filter(|source| source.item.kind == Kind::Answer).take(2).filter(|source| source.remains.is_none());
        let mut lines: Vec<Line> = words.map(|source| quote(source, "On it you wrote", 300)).collect();
        lines.extend(request.map(|source| quote(source, "The user's newest request starts", 100)));
        lines.reverse();
        lines
    }

    fn errors(&self) -> Vec<Line> {
        let mut seen = FxHashSet::default();
        let recent =
            self.items.iter().rev().take_while(|source| source.item.exchange + ERROR_EXCHANGES > self.last_exchange());
        let newest_tries = recent.filter(|source| source.item.call.is_some() && seen.insert(attempt(source.item)));
        let failed = newest_tries.filter(|source| !source.is_whole && !source.is_unwanted && !source.item.abridged);
        let failed = failed.map(|source| source.item).filter(|item| item.outcome() == Some(Outcome::Failed));
        let line =
            |item: &Item| Line { id: item.id, text: format!("{} => {}", item.headline(80), telling_part(&item.text)) };
        let mut lines: Vec<Line> = failed.take(MOST_ERRORS).map(line).collect();
        // With little work since the last digest, its errors still stand unless their calls were made again.
        if self.last_exchange() < ERROR_EXCHANGES {
            let tried: Vec<String> = self
                .items
                .iter()
                .filter(|source| source.item.age == 0)
                .map(|source| source.item.headline(80) + " => ")
                .collect();
            let earlier = self.earlier.iter().flat_map(|earlier| &earlier.errors).rev();
            let standing = earlier.filter(|line| !tried.iter().any(|headline| line.text.starts_with(headline)));
            lines.extend(standing.take(MOST_ERRORS - lines.len()).cloned());
        }
        lines.reverse();
        lines
    }

    fn prompts(&self) -> Vec<Line> {
        let folded = self.removed().filter(|source| source.item.kind == Kind::Prompt);
        let folded = folded.map(|source| Line { id: source.item.id, text: one_line(&source.item.text, 120) });
        let mut lines: Vec<Line> =
            self.earlier.iter().flat_map(|earlier| earlier.prompts.clone()).chain(folded).collect();
        lines.split_off(lines.len().saturating_sub(MOST_PROMPTS))
    }

    /// The newest folded calls that the file lists do not cover, each once.
    fn calls(&self, room: usize) -> Vec<Line> {
        let is_listed =
            |item: &Item| item.effects.iter().any(|effect| matches!(effect, Effect::Todos(_) | Effect::Task(_)));
        let folded = self.removed().rev().filter(|source| source.remains.is_none()).map(|source| source.item);
        let calls = folded.filter(|item| item.call.is_some() && item.paths().next().is_none() && !is_listed(item));
        let mut searches = 0;
        let calls = calls.filter(|item| {
            let is_search = matches!(item.effects[..], [Effect::Search { .. }]);
            searches += usize::from(is_search);
            !is_search || searches <= MOST_SEARCHES
        });
        let lines = calls.map(|item| Line { id: item.id, text: format!("{} => {}", item.headline(100), ending(item)) });
        let (mut seen, mut used) = (FxHashSet::default(), 0);
        let all = lines.chain(self.earlier.iter().flat_map(|earlier| &earlier.calls).rev().cloned());
        let unique = all.filter(|line| seen.insert(line.text.split_once(" => ").unwrap_or_default().0.to_owned()));
        let fitting = unique.take_while(|line| {
            used += line.text.len() + LINE_BYTES;
            used <= room.max(400)
        });
        let mut lines: Vec<Line> = fitting.collect();
        lines.reverse();
        lines
    }

    /// Every file that was touched, most recently first.
    fn files(&self) -> Vec<File> {
        let items = self.items.iter().rev().map(|source| source.item);
        let done = items.filter(|item| matches!(item.outcome(), None | Some(Outcome::Succeeded)));
        let touches = done.flat_map(|item| {
            item.effects.iter().filter_map(|effect| Some((effect.path()?, touch_of(effect), item.id)))
        });
        let earlier =
            self.earlier.iter().rev().flat_map(|earlier| &earlier.files).map(|file| (&*file.path, file.touch, file.id));
        let (mut files, mut places) = (Vec::<File>::new(), FxHashMap::default());
        for (path, touch, id) in touches.chain(earlier) {
            let (place, has_read) = places.entry(path).or_insert_with(|| {
                files.push(File { path: one_line(path, 400), touch, id, names: Vec::new() });
                (files.len() - 1, false)
            });
            let file = &mut files[*place];
            file.touch = file.touch.max(touch);
            if touch == Touch::Read && !std::mem::replace(has_read, true) {
                file.id = id;
            }
        }
        files
    }

    fn ranked_names(&self, files: &[File], listed: &[bool]) -> Vec<(&str, Option<usize>)> {
        let places: FxHashMap<&str, usize> =
            files.iter().enumerate().map(|(place, file)| (&*file.path, place)).collect();
        let recency =
            |exchange: u32| 1.0 / (1.0 + f64::from(self.last_exchange().saturating_sub(exchange)) / HALF_LIFE);
        // A file that is still being worked on keeps its older reads relevant.
        let mut heat = vec![0.0_f64; files.len()];
        for item in self.items.iter().map(|source| source.item) {
            for place in item.paths().filter_map(|path| places.get(path)) {
                heat[*place] = recency(item.exchange);
            }
        }
        let (mut ranking, mut scanned) = (Ranking::default(), 0);
        for item in self.removed().rev().filter(|source| source.detail != Detail::Low).map(|source| source.item) {
            let mut paths = item.paths();
            let file = paths.next().filter(|_| paths.next().is_none()).and_then(|path| places.get(path).copied());
            let weight =
                file.map_or(recency(item.exchange), |file| (recency(item.exchange) + heat[file]) / 2.0).powi(2);
            let is_changed = file.is_some_and(|file| files[file].touch != Touch::Read);
            let (input, text) =
                (item.call.as_ref().map_or("", |call| &call.input), text::start(&item.text, NAME_SOURCE_BYTES / 8));
            ranking.add(text::start(input, NAME_SOURCE_BYTES / 8), weight * 3.0, file);
            match item.kind {
                _ if item.abridged => {}
                Kind::Tool if item.outcome() == Some(Outcome::Failed) => ranking.add(text, weight, None),
                Kind::Tool => ranking.add(text, weight * if is_changed { 1.5 } else { 1.0 }, file),
                Kind::Injected if file.is_some() => ranking.add(text, weight, file),
                Kind::Answer | Kind::Prompt | Kind::Summary => ranking.add(text, weight * 3.0, None),
                _ => {}
            }
            scanned += input.len() + text.len();
            if scanned > NAME_SOURCE_BYTES {
                break;
            }
        }
        for earlier in self.earlier {
            let groups = earlier.files.iter().map(|file| (&file.names, places.get(&*file.path).copied()));
            for (names, file) in groups.chain([(&earlier.other_names, None)]) {
                let weight = file.map_or(0.0, |file| heat[file]).max(recency(0)).powi(2);
                for (rank, name) in names.iter().enumerate() {
                    ranking.add(name, weight * 2.0 / (1.0 + rank as f64 / 30.0), file);
                }
            }
        }
        let kept = self.items.iter().filter_map(|source| source.remains).filter(|item| item.kind != Kind::Preamble);
        let kept = kept.flat_map(|item| [&*item.text, item.call.as_ref().map_or("", |call| &call.input)]);
        let paths = files.iter().zip(listed).filter(|(_, listed)| **listed).map(|(file, _)| &*file.path);
        ranking.ranked(kept.chain(paths))
    }
}

fn touch_of(effect: &Effect) -> Touch {
    match effect {
        Effect::Edit { .. } => Touch::ChangedByAgent,
        Effect::UserEdit { .. } => Touch::ChangedByUser,
        _ => Touch::Read,
    }
}

/// Changed files come first, then the most recently read.
fn files_that_fit(files: &[File], room: usize, line_bytes: impl Fn(&File) -> usize) -> Vec<bool> {
    let mut order: Vec<usize> = (0..files.len()).collect();
    order.sort_by_key(|place| files[*place].touch == Touch::Read);
    let (mut listed, mut used) = (vec![false; files.len()], 0);
    for place in order {
        used += line_bytes(&files[place]);
        listed[place] = used <= room;
    }
    listed
}

/// What a call tried, closely enough that a later call with the same key is another try.
fn attempt(item: &Item) -> String {
    // A second try often differs only in how it spells a path.
    let headline = item.headline(300);
    headline.split(' ').take(5).filter_map(|word| word.rsplit('/').next()).collect::<Vec<_>>().join(" ")
}

/// A pipeline's exit code is its last command's, so the last line of output says more than "ok" would.
fn ending(item: &Item) -> String {
    let exit =
        item.effects.iter().find_map(|effect| if let Effect::Command { exit, .. } = effect { *exit } else { None });
    match (exit, item.text.lines().rfind(|line| !line.trim().is_empty()).filter(|_| !item.abridged)) {
        (Some(exit), Some(last_line)) => format!("exit {exit}, ending \"{}\"", one_line(last_line, 60)),
        (Some(exit), None) => format!("exit {exit}"),
        (None, _) => item.ending(),
    }
}

/// The first line of a failure's output that names an error, or else its end.
fn telling_part(output: &str) -> String {
    let names_error = |line: &&str| {
        ["error", "fail", "panic", "fatal"].iter().any(|word| text::start(line, 200).to_lowercase().contains(word))
    };
    one_line(output.lines().take(2_000).find(names_error).unwrap_or(text::end(output, 200)), 200)
}

/// The todo list as it stands after `items`. Of a long one, finished tasks go first.
pub fn todo_list<'a>(mut todos: Vec<Task>, items: impl Iterator<Item = &'a Item>) -> Vec<Task> {
    let tidy = |task: &Task| Task {
        text: one_line(&task.text, 200),
        key: task.key.as_ref().map(|key| one_line(key, 40).replace(' ', "-")),
        ..*task
    };
    // An item that has stayed through a compaction is in `todos` already, and may be out of date.
    let new = items.filter(|item| item.age == 0 && item.outcome() != Some(Outcome::Failed));
    for effect in new.flat_map(|item| &item.effects) {
        match effect {
            Effect::Todos(list) => todos = list.iter().map(tidy).collect(),
            Effect::Task(change) => {
                let change = tidy(change);
                match todos.iter_mut().find(|task| task.key.is_some() && task.key == change.key) {
                    Some(task) if change.text.is_empty() => task.status = change.status,
                    Some(task) => *task = change,
                    None if change.text.is_empty() => {}
                    None => todos.push(change),
                }
            }
            _ => {}
        }
    }
    let mut excess = todos.len().saturating_sub(MOST_TODOS);
    todos.retain(|task| {
        let goes = excess > 0 && matches!(task.status, TaskStatus::Completed | TaskStatus::Cancelled);
        excess -= usize::from(goes);
        !goes
    });
    todos
}
