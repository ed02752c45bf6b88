//! The pins that a window lacks, and their text for an agent that takes no history from us.

use keepsake_core::{Item, ItemId, Kind, Mark, NOTE_LETTER};

use crate::{Engine, Result, Snapshot};

const PINS_HEADING: &str = "The user pinned the following with keepsake. It still holds, word for word.";

impl Engine {
    /// Notes, and pins that the window has lost or holds only as stubs. The next compaction puts them into the context.
    pub fn waiting_pins(&self, snapshot: &Snapshot) -> Result<Vec<Item>> {
        let mut waiting = Vec::new();
        for (id, mark) in snapshot.marks.iter().filter(|(id, _)| !snapshot.holds_whole(**id)) {
            waiting.extend(self.waiting_pin(snapshot, *id, mark)?);
        }
        let mut by_rule = self.lost_rule_pins(snapshot)?;
        by_rule.retain(|pin| waiting.iter().all(|marked| marked.id != pin.id));
        waiting.extend(by_rule);
        waiting.sort_by_key(|item| item.time);
        snapshot.redact(&mut waiting);
        Ok(waiting)
    }

    fn waiting_pin(&self, snapshot: &Snapshot, id: ItemId, mark: &Mark) -> Result<Option<Item>> {
        let age = snapshot.item(id).map_or(mark.counted_from, |stub| stub.age);
        let is_spent_essence = id.letter() == NOTE_LETTER && mark.rule.keep_verbatim_until == Some(0);
        if !is_spent_essence && !mark.pins(age) {
            return Ok(None);
        }
        // An essence that went into a successor is still owed to a window that is older than it.
        let is_owed = |item: &Item| {
            let opening = snapshot.session.items.iter().rfind(|item| item.kind == Kind::Summary);
            !is_spent_essence || opening.is_none_or(|opening| opening.time.is_some() && opening.time < item.time)
        };
        let copy = self.archived(snapshot, id)?.filter(|item| item.kind != Kind::Reasoning && is_owed(item));
        Ok(copy.map(|item| Item { age, ..item }))
    }

    /// The pins that the window lacks, or all of them, in about `room` bytes. One that does not fit is named.
    pub(crate) fn pins_text(&self, snapshot: &Snapshot, with_present: bool, room: usize) -> Result<Option<String>> {
        snapshot.require_store()?;
        let mut pins = self.waiting_pins(snapshot)?;
        let present = snapshot.session.items.iter().zip(&snapshot.treatments);
        let present = present.filter(|(item, treatment)| with_present && treatment.is_pinned() && !item.abridged);
        pins.extend(present.map(|(item, _)| item.clone()).filter(|item| item.kind != Kind::Reasoning));
        pins.sort_by_key(|pin| pin.time);
        snapshot.redact(&mut pins);
        Ok((!pins.is_empty()).then(|| quoted(&pins, room)))
    }
}

fn quoted(pins: &[Item], room: usize) -> String {
    let reference = |pin: &Item| format!("\n\n[{0}] Too long to repeat: run `keepsake recall {0}`.", pin.id);
    let mut parts: Vec<String> = pins.iter().map(reference).collect();
    let mut room = room.saturating_sub(PINS_HEADING.len() + parts.iter().map(String::len).sum::<usize>());
    let mut places: Vec<usize> = (0..pins.len()).collect();
    // The user's own words get the room first.
    places.sort_by_key(|place| (pins[*place].kind != Kind::Prompt, pins[*place].text.len()));
    for place in places {
        let pin = &pins[place];
        let text = match pin.kind {
            Kind::Prompt => pin.text.to_string(),
            _ => keepsake_core::text::fenced("", &pin.full_text()),
        };
        let whole = format!("\n\n[{}] {}:\n{text}", pin.id, pin.kind.name());
        if let Some(left) = (room + parts[place].len()).checked_sub(whole.len()) {
            (room, parts[place]) = (left, whole);
        }
    }
    PINS_HEADING.to_owned() + &parts.concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pin_that_does_not_fit_is_named_and_the_rest_stay_whole() {
        let pins = [Item::new(Kind::Answer, &["a"], "x".repeat(900)), Item::new(Kind::Prompt, &["b"], "Use tabs.")];
        let text = quoted(&pins, 500);
        assert!(text.len() <= 500 && text.contains("Use tabs."));
        assert!(text.contains(&format!("keepsake recall {}", pins[0].id)));
        assert!(quoted(&pins, 2_000).contains(&*pins[0].text));
    }
}
