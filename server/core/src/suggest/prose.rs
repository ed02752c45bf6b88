//! The user's own clauses, without what they pasted or quoted.

/// What lies further into a prompt than this was pasted.
pub(super) const READ_BYTES: usize = 8_000;

pub(super) struct Clause {
    /// Lower-case words without apostrophes, each with a space after it, and one space before the first.
    pub words: String,
    pub is_question: bool,
    /// How many words its sentence has from here on.
    pub length: usize,
}

pub(super) fn clauses(prompt: &str) -> Vec<Clause> {
    let mut clauses = Vec::new();
    let mut is_fenced = false;
    for line in prompt.trim_start_matches('\u{feff}').trim_start().lines() {
        let is_fence = ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        is_fenced ^= is_fence && line.matches("```").count() < 2;
        if is_fence || is_fenced || is_pasted(line) {
            continue;
        }
        let line = without_quotations(line);
        let mut sentence = Vec::new();
        for word in line.split_whitespace() {
            sentence.push(word);
            if word.ends_with(['.', '!', '?']) && !matches!(word, "e.g." | "i.e.") {
                split_sentence(&std::mem::take(&mut sentence), &mut clauses);
            }
        }
        split_sentence(&sentence, &mut clauses);
        if introduces_paste(&line) {
            break;
        }
    }
    clauses
}

fn split_sentence(sentence: &[&str], clauses: &mut Vec<Clause>) {
    let is_question = sentence.last().is_some_and(|word| word.ends_with('?'));
    let mut length = sentence.len();
    for part in sentence.split_inclusive(|word| word.ends_with([',', ';', ':']) || matches!(*word, "-" | "—" | "but"))
    {
        let mut words = String::from(" ");
        for word in part {
            let bare = word.trim_matches(|character: char| !character.is_alphanumeric());
            if !bare.is_empty() {
                words.extend(bare.chars().filter(|letter| !matches!(letter, '\'' | '’')).flat_map(char::to_lowercase));
                words.push_str(if word.trim_end_matches('*').ends_with(':') { " : " } else { " " });
            }
        }
        clauses.push(Clause { words, is_question, length });
        length -= part.len();
    }
}

/// Whether a line is a log, a shell transcript, code, a table or a quotation.
fn is_pasted(line: &str) -> bool {
    let trimmed = line.trim();
    let is_listed = trimmed.starts_with(['-', '*', '•']);
    let is_indented = line.starts_with("    ") || line.starts_with(['\t', '\u{a0}']);
    let first = trimmed.split_whitespace().next().unwrap_or("");
    let is_stamped = first.bytes().filter(u8::is_ascii_digit).count() >= 4 && first.contains([':', '-']);
    let level = first.trim_matches(|character: char| !character.is_alphabetic()).to_ascii_lowercase();
    let is_logged = ["error", "warning", "warn", "fatal", "panic", "hint", "info", "help", "remote", "npm"]
        .contains(&level.split('[').next().unwrap_or(""))
        && (first.contains([':', '[']) || !first.contains(char::is_lowercase));
    let symbols = trimmed.bytes().filter(|byte| b"{}[]()<>=;|\\".contains(byte)).count();
    (is_indented && !is_listed)
        || is_stamped
        || is_logged
        || trimmed.starts_with(['>', '$', '❯', '➜', '|', '│', '⎿', '⏺', '{', '<', '+'])
        || ["//", "/*", "#!"].iter().any(|comment| trimmed.starts_with(comment))
        || trimmed.ends_with(['{', '}', ';'])
        || symbols * 8 > trimmed.len()
}

/// Whether the rest of the prompt is someone else's words, as after "I got this feedback:".
fn introduces_paste(line: &str) -> bool {
    let line = line.trim_end().to_lowercase();
    let nouns = ["feedback", "comment", "error", "output", " log", "says", "said", "review", "look at this"];
    line.ends_with(':') && nouns.iter().any(|noun| crate::text::end(&line, 40).contains(noun))
}

/// Replaces inline code and quoted text by a neutral word.
fn without_quotations(line: &str) -> String {
    let mut plain = String::new();
    let mut closing = None;
    for character in line.chars() {
        match (closing, character) {
            (Some(expected), _) => closing = (character != expected).then_some(expected),
            (None, '`' | '"' | '“') => {
                closing = Some(if character == '“' { '”' } else { character });
                plain.push_str("quoted");
            }
            (None, _) => plain.push(character),
        }
    }
    plain
}
