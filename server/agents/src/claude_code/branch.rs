//! Choosing the records that the next request holds, from a tree with rewinds, parallel calls and broken links.

use keepsake_core::{Kind, Problem};
use rustc_hash::{FxHashMap, FxHashSet};

use super::record::{Body, Record, Transcript};

pub struct Branch {
    /// Places in the transcript's records, in the order in which they are sent.
    pub order: Vec<usize>,
    /// The boundary that opens the window.
    pub boundary: Option<usize>,
    /// The newest link that had to be bridged.
    pub broken_link: Option<Problem>,
    /// The first line that was written twice.
    pub repeat: Option<Problem>,
}

/// A record that the branch needs, and that may stand before the part that was read.
pub struct Missing {
    pub uuid: String,
    /// Whether its ancestors are needed too.
    pub with_ancestors: bool,
}

struct Tree<'a> {
    records: &'a [Record],
    places: FxHashMap<&'a str, usize>,
    /// The places of lines that were written twice, which count only where they first stand.
    repeats: FxHashSet<usize>,
    /// Whether a record that was not read could still be found.
    could_exist: &'a dyn Fn(&str) -> bool,
}

pub fn select(transcript: &Transcript, could_exist: &dyn Fn(&str) -> bool) -> Result<Branch, Missing> {
    let records = &transcript.records[..];
    let tree = Tree::new(records, could_exist);
    let mut branch = tree.walk_up(tree.leaf(transcript.chosen_leaf.as_ref()))?;
    branch.order.reverse();
    branch.order = tree.with_siblings(&branch.order);
    branch.repeat = tree.repeats.iter().min().map(|place| records[*place].offset).map(|offset| {
        Problem::damage(Some(offset), format!("The record at byte {offset} repeats an earlier one, and was skipped"))
    });
    Ok(branch)
}

fn is_message(record: &Record) -> bool {
    matches!(
        record.body,
        Body::Given { is_message: true, .. } | Body::Response(_) | Body::ApiError(_) | Body::Boundary(_)
    )
}

fn has_results(record: &Record) -> bool {
    matches!(&record.body, Body::Given { results, .. } if !results.is_empty())
}

fn is_summary(record: &Record) -> bool {
    matches!(&record.body, Body::Given { items, .. } if items.iter().any(|item| item.kind == Kind::Summary))
}

impl<'a> Tree<'a> {
    fn new(records: &'a [Record], could_exist: &'a dyn Fn(&str) -> bool) -> Self {
        let mut places = FxHashMap::with_capacity_and_hasher(records.len(), Default::default());
        let (mut repeats, mut window) = (FxHashSet::default(), 0);
        for (place, record) in records.iter().enumerate() {
            let is_same = |first: &usize| {
                *first >= window && (&records[*first].parent, records[*first].time) == (&record.parent, record.time)
            };
            if let Some(first) = places.insert(&*record.uuid, place).filter(is_same) {
                places.insert(&*record.uuid, first);
                repeats.insert(place);
            } else if matches!(record.body, Body::Boundary(_)) {
                window = place;
            }
        }
        Self { records, places, repeats, could_exist }
    }

    /// The places in a range, without those of repeated lines.
    fn among(&self, places: std::ops::Range<usize>) -> impl DoubleEndedIterator<Item = usize> {
        places.filter(|place| !self.repeats.contains(place))
    }

    fn parent(&self, place: usize) -> Option<usize> {
        self.places.get(self.records[place].parent.as_deref()?).copied()
    }

    fn find(&self, uuid: &str, with_ancestors: bool) -> Result<Option<usize>, Missing> {
        match self.places.get(uuid) {
            None if (self.could_exist)(uuid) => Err(Missing { uuid: uuid.to_owned(), with_ancestors }),
            place => Ok(place.copied()),
        }
    }

    /// The newest record under the newest message, or under the one that the agent pointed at since.
    fn leaf(&self, chosen: Option<&(String, usize)>) -> Option<usize> {
        let newest = self.among(0..self.records.len()).rfind(|place| is_message(&self.records[*place]))?;
        let chosen = chosen.filter(|(_, written_at)| *written_at > newest && !has_results(&self.records[newest]));
        let top = chosen.and_then(|(uuid, _)| self.places.get(&**uuid).copied()).unwrap_or(newest);
        let mut under = FxHashSet::from_iter([top]);
        let mut leaf = top;
        for place in self.among(top + 1..self.records.len()) {
            // Past a broken link, a record is taken to follow the one before it.
            let is_cut_off = self.records[place].parent.is_some() && self.parent(place).is_none();
            if is_cut_off || self.parent(place).is_some_and(|parent| under.contains(&parent)) {
                under.insert(place);
                leaf = if matches!(self.records[place].body, Body::Link) { leaf } else { place };
            }
        }
        Some(leaf)
    }

    fn boundary_before(&self, place: usize) -> Option<usize> {
        self.among(0..place + 1).rfind(|place| matches!(self.records[*place].body, Body::Boundary(_)))
    }

    /// The anchor and the records that a boundary keeps from before it.
    fn preserved(&self, boundary: Option<usize>) -> Result<(Option<usize>, Vec<usize>), Missing> {
        let Some(Body::Boundary(facts)) = boundary.map(|place| &self.records[place].body) else {
            return Ok((None, Vec::new()));
        };
        let Some(named) = facts.preserved_messages.as_ref().or(facts.preserved_segment.as_ref()) else {
            return Ok((None, Vec::new()));
        };
        let mut kept = Vec::new();
        for uuid in &named.uuids {
            kept.extend(self.find(uuid, false)?);
        }
        if facts.preserved_messages.is_none()
            && let Some(head) = self.find(&named.head_uuid, false)?
        {
            let upward = std::iter::successors(self.find(&named.tail_uuid, false)?, |place| {
                self.parent(*place).filter(|parent| parent < place)
            });
            kept = upward.take_while(|place| *place >= head).collect();
            kept.reverse();
        }
        Ok((self.places.get(&*named.anchor_uuid).copied().or(boundary), kept))
    }

    /// From the leaf to the boundary or the root, newest first.
    fn walk_up(&self, leaf: Option<usize>) -> Result<Branch, Missing> {
        let mut branch = Branch { order: Vec::new(), boundary: None, broken_link: None, repeat: None };
        let Some(leaf) = leaf else { return Ok(branch) };
        let mut boundary = self.boundary_before(leaf);
        let (mut anchor, mut kept) = self.preserved(boundary)?;
        let (mut next, mut seen) = (Some(leaf), FxHashSet::default());
        while let Some(place) = next {
            let record = &self.records[place];
            if anchor == Some(place) || boundary == Some(place) {
                branch.order.extend(std::mem::take(&mut kept).into_iter().rev());
            }
            seen.insert(place);
            branch.order.push(place);
            if matches!(record.body, Body::Boundary(_)) {
                branch.boundary = Some(place);
                break;
            }
            let floor = boundary.unwrap_or(0);
            let previous = || self.among(floor..place).rfind(|earlier| !seen.contains(earlier));
            // Only what the user sends can start a conversation.
            let has_cause = matches!(record.body, Body::Response(_)) || has_results(record);
            let Some(parent) = record.parent.as_deref().or(has_cause.then_some("")) else { break };
            let is_copied_result =
                has_results(record) && boundary.is_some() && self.parent(place).is_none_or(|parent| parent < floor);
            next = match if is_copied_result { None } else { self.find(parent, true)? } {
                Some(parent) if kept.contains(&parent) => anchor.filter(|anchor| !seen.contains(anchor)).or(boundary),
                // The user rewound to before the compaction.
                Some(parent) if parent < floor && !seen.contains(&parent) => {
                    boundary = self.boundary_before(parent);
                    (anchor, kept) = self.preserved(boundary)?;
                    Some(parent)
                }
                Some(parent) if !seen.contains(&parent) => Some(parent),
                // A plugin's copy of a result keeps the parent that the original had.
                _ if is_copied_result => previous(),
                // Its boundary is lost, and it still stands for all before it.
                _ if is_summary(record) => None,
                _ => {
                    let unseen = self.among(floor..place).filter(|earlier| !seen.contains(earlier));
                    let cut_off = unseen.filter(|earlier| is_message(&self.records[*earlier]));
                    branch.broken_link = branch.broken_link.or_else(|| broken_link(record, cut_off.count()));
                    previous()
                }
            };
        }
        Ok(branch)
    }

    /// Adds what parallel calls leave off the path: the rest of each response, the results, and what hangs on those.
    fn with_siblings(&self, path: &[usize]) -> Vec<usize> {
        let (mut responses, mut results) = (FxHashMap::<_, Vec<usize>>::default(), FxHashMap::default());
        let (mut children, mut windows, mut window) = (FxHashMap::<usize, Vec<usize>>::default(), Vec::new(), 0);
        let on_path: FxHashSet<usize> = path.iter().copied().collect();
        for (place, record) in self.records.iter().enumerate() {
            window += usize::from(matches!(record.body, Body::Boundary(_)));
            windows.push(window);
            match &record.body {
                _ if self.places[&*record.uuid] != place && !on_path.contains(&place) => {}
                Body::Response(response) => responses.entry((window, &*response.id)).or_default().push(place),
                Body::Given { results: given, .. } if !given.is_empty() => {
                    results.extend(given.iter().map(|result| ((window, &*result.call_id), place)));
                }
                // A prompt off the path was rewound, unless it was queued behind one of the parallel results.
                Body::Given { items, is_message: true, .. } if items.iter().any(|item| item.kind == Kind::Prompt) => {}
                Body::Given { .. } | Body::Link if !on_path.contains(&place) => {
                    children.entry(self.parent(place).unwrap_or(usize::MAX)).or_default().push(place);
                }
                _ => {}
            }
        }
        let (mut order, mut taken) = (Vec::with_capacity(path.len()), FxHashSet::default());
        for &place in path {
            let mut group = vec![place];
            if let Body::Response(response) = &self.records[place].body {
                group = responses.remove(&(windows[place], &*response.id)).unwrap_or(group);
                let blocks = group.iter().filter_map(|place| {
                    if let Body::Response(part) = &self.records[*place].body { Some(&part.items) } else { None }
                });
                let calls = blocks.flatten().filter_map(|item| item.call.as_ref());
                let answers = calls.filter_map(|call| results.get(&(windows[place], &*call.id)).copied());
                let mut off_path: Vec<usize> = answers.filter(|result| !on_path.contains(result)).collect();
                while let Some(result) = off_path.pop() {
                    group.push(result);
                    off_path.extend(children.remove(&result).unwrap_or_default());
                }
            }
            order.extend(group.into_iter().filter(|place| taken.insert(*place)));
        }
        order
    }
}

/// The agent itself stops at such a link, so the first one tells how much it would lose.
fn broken_link(record: &Record, lost: usize) -> Option<Problem> {
    let message = format!(
        "The record at byte {} follows one that is missing. On resuming, the agent would lose the {} before it; a compacted copy keeps them",
        record.offset,
        keepsake_core::text::counted(lost, "message"),
    );
    (lost > 0).then(|| Problem::damage(Some(record.offset), message))
}
