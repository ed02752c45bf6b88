//! Replacing known values, and proving that they are gone.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use memchr::memmem;
use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use super::effect_texts;
use crate::Item;

/// Longer values are searched one by one, since an automaton takes dozens of bytes for each of theirs.
const SHORT: usize = 256;

/// Replaces exact values wherever they stand, also where no rule would see them. Cheap to clone.
#[derive(Clone, Default)]
pub struct Redactor(Option<Arc<Needles>>);

struct Needles {
    /// The short ones come first, in the automaton's order.
    all: Vec<Needle>,
    short: AhoCorasick,
    markers: AhoCorasick,
}

struct Needle {
    text: String,
    label: Arc<str>,
}

fn marker(label: &str) -> String {
    format!("[redacted {label}]")
}

fn escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

impl Redactor {
    pub const NONE: Self = Self(None);

    /// Takes pairs of a value and a label. The value becomes `[redacted LABEL]`. Blank values are ignored.
    pub fn new(forbidden: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut all = Vec::new();
        for (value, label) in forbidden.into_iter().filter(|(value, _)| !value.trim().is_empty()) {
            let label = Arc::<str>::from(label);
            let once = escaped(&value);
            let twice = escaped(&once);
            all.extend([value, once, twice].map(|text| Needle { text, label: label.clone() }));
        }
        if all.is_empty() {
            return Self::NONE;
        }
        all.sort_by(|left, right| (left.text.len(), &left.text).cmp(&(right.text.len(), &right.text)));
        all.dedup_by(|left, right| left.text == right.text);
        let short = all.iter().map(|needle| &needle.text).take_while(|text| text.len() <= SHORT);
        let markers: FxHashSet<String> = all.iter().map(|needle| marker(&needle.label)).collect();
        let short = AhoCorasick::new(short).expect("short values fit an automaton");
        let markers = AhoCorasick::new(markers).expect("labels fit an automaton");
        Self(Some(Arc::new(Needles { all, short, markers })))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.changed(text).map_or(Cow::Borrowed(text), Cow::Owned)
    }

    /// Redacts every field that holds text, and says whether any changed.
    pub fn item(&self, item: &mut Item) -> bool {
        if self.is_empty() {
            return false;
        }
        let mut changed = self.shared(&mut item.text) | item.change_input(|text| self.changed(text));
        // A value that is a field's name, a number or a stretch of the JSON itself is in none of its strings.
        if let Some(call) = &mut item.call
            && let Some(input) = self.changed(&call.input)
        {
            call.input = json!({ "redacted": input }).to_string().into();
            changed = true;
        }
        for text in item.effects.iter_mut().flat_map(effect_texts) {
            changed |= self.changed(text).map(|redacted| *text = redacted).is_some();
        }
        for image in item.images.iter_mut().filter(|image| image.is_text()) {
            changed |= self.shared(&mut image.data);
        }
        changed |= item.native.record.as_ref().is_some_and(|record| self.leaks(record.as_bytes()).is_some());
        if changed {
            item.native.record = None;
        }
        changed
    }

    /// The label of a forbidden value in final bytes, raw or JSON-escaped once or twice.
    pub fn leaks(&self, bytes: &[u8]) -> Option<&str> {
        self.occurrences(bytes).first().map(|(_, label)| *label)
    }

    fn shared(&self, text: &mut Arc<str>) -> bool {
        self.changed(text).map(|redacted| *text = redacted.into()).is_some()
    }

    fn changed(&self, text: &str) -> Option<String> {
        let occurrences = self.occurrences(text.as_bytes());
        occurrences.first()?;
        let mut redacted = String::new();
        let mut done = 0;
        // Values that overlap share one marker, so that no part of either is left.
        for (span, label) in occurrences {
            if span.start >= done {
                redacted.push_str(&text[done..span.start]);
                redacted.push_str(&marker(label));
            }
            done = done.max(span.end);
        }
        Some(redacted + &text[done..])
    }

    /// In order, the longest first. What starts or ends inside one of our markers is no occurrence.
    fn occurrences(&self, bytes: &[u8]) -> Vec<(Range<usize>, &str)> {
        let Some(needles) = &self.0 else { return Vec::new() };
        let short =
            needles.short.find_overlapping_iter(bytes).map(|hit| (hit.range(), &needles.all[hit.pattern().as_usize()]));
        let long = needles.all[needles.short.patterns_len()..].iter();
        let long = long.take_while(|needle| needle.text.len() <= bytes.len()).flat_map(|needle| {
            memmem::find_iter(bytes, &needle.text).map(move |start| (start..start + needle.text.len(), needle))
        });
        let mut found: Vec<_> = short.chain(long).map(|(span, needle)| (span, &*needle.label)).collect();
        if !found.is_empty() {
            let markers: Vec<_> = needles.markers.find_iter(bytes).map(|hit| hit.range()).collect();
            let is_inside = |at: usize| {
                markers.get(markers.partition_point(|marker| marker.end <= at)).is_some_and(|marker| marker.start < at)
            };
            found.retain(|(span, _)| !is_inside(span.start) && !is_inside(span.end));
            found.sort_by_key(|(span, _)| (span.start, std::cmp::Reverse(span.end)));
        }
        found
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Redactor").finish_non_exhaustive()
    }
}
