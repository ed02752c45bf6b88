//! The phrases that mark a goal, a constraint or a decision. Lists are divided by `|`.

use super::prose::Clause;

pub(super) struct Cue {
    pub tag: &'static str,
    pub confidence: f64,
    pub meaning: &'static str,
    pub phrase: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// At the start of a clause, where a verb is an order.
    Start,
    Anywhere,
}
use Place::{Anywhere, Start};

struct Family {
    tag: &'static str,
    meaning: &'static str,
    rows: &'static [(f64, Place, &'static str)],
}

const FAMILIES: &[Family] = &[
    Family {
        tag: "constraint",
        meaning: "sets a rule",
        rows: &[
            (0.95, Start, "constraint :|constraints :|rule :|requirement :|never|under no circumstances"),
            (0.9, Anywhere, "from now on|going forward|you must|we must|must not|must never|should never|must always"),
            (0.85, Start, "always|do not|dont|avoid|only use|use only|only touch|only change|only edit|stop using"),
            (0.85, Anywhere, "and do not|and never|please dont|please do not|lets not|we cannot use|we cant use"),
            (0.8, Anywhere, "must stay|must remain|must keep|has to stay|needs to stay|should always|should stay"),
            (0.75, Anywhere, "without changing|without breaking|without touching|without modifying|without adding"),
            (0.75, Start, "i dont want|we dont want|we should not|we shouldnt|you should not|no new|remember to"),
            (0.7, Start, "important :"),
            (0.6, Anywhere, "must|make sure|ensure|should not|shouldnt|no need to"),
        ],
    },
    Family {
        tag: "decision",
        meaning: "makes a choice",
        rows: &[
            (0.95, Start, "decision :|decided :"),
            (0.9, Anywhere, "we decided|i decided|weve decided|ive decided|lets go with|well go with|ill go with"),
            (0.85, Start, "go with|stick with|lets use|well use|we will use|were going with|lets stick|lets switch"),
            (0.85, Anywhere, "do option|implement option|implement options|go with option|use option|try option"),
            (0.75, Start, "lets keep|lets stay|lets drop|lets skip|lets go for|switch to|i prefer|id prefer|id rather"),
            (0.6, Start, "lets do|option"),
            (0.5, Anywhere, "instead|sounds good"),
        ],
    },
    Family {
        tag: "goal",
        meaning: "states an aim",
        rows: &[
            (0.95, Start, "goal :|task :|objective :|new feature|feature request|implement the following"),
            (0.9, Anywhere, "the goal is|my goal is|our goal is|the aim is|the objective is|your task is|the task is"),
            (0.6, Start, "im trying to|we are trying to|were trying to"),
        ],
    },
];

/// Words that may come before a clause's real start.
const FILLERS: &str =
    "ok|okay|yes|yeah|yep|no|so|and|then|now|also|please|just|well then|actually|fine|great|oh|next|first";
/// What follows a rule's first word where it sets none: "never mind", "don't know".
const NOT_RULES: &str = "mind|know|think|worry|understand|see|get|remember|care|have|need|like|seen|heard|\
    been|forget|bother|you|we|i";
const HEDGES: &str = "maybe|perhaps|i wonder|not sure|what if|whether|should we|might";
const WISHES: &str = "i want to|id like to|i would like to|we want to|we need to|i need to|i want you to|i need you to";
const ASKS: &str = "can you|could you|can we|lets|help me|we should";
const BUILDS: &str = "add|build|implement|create|migrate|refactor|rewrite|port|support|fix|replace|convert|design|\
    develop|integrate|upgrade|set up|introduce|redesign|extend";
const WORKS: &str = "review|quick review|debug|investigate|analyze|analyse|write|change|update|make|remove|rename|audit|\
    research|improve|optimize|figure out|find";
/// Objects that make a request a passing step.
const CHORES: &str = "a pr|a commit|a branch|a new branch|the pr|it|this|that|them|these|those|both";

/// The first of `phrases` with which `words` starts, and the words after it.
fn leading<'a>(words: &'a str, phrases: &'static str) -> Option<(&'static str, &'a str)> {
    phrases.split('|').find_map(|phrase| {
        words.strip_prefix(' ')?.strip_prefix(phrase).filter(|rest| rest.starts_with(' ')).map(|rest| (phrase, rest))
    })
}

fn anywhere<'a>(words: &'a str, phrases: &'static str) -> Option<(&'static str, &'a str)> {
    phrases.split('|').find_map(|phrase| {
        let is_whole = |at: &usize| words[..*at].ends_with(' ') && words[at + phrase.len()..].starts_with(' ');
        let places = words.contains(phrase).then(|| words.match_indices(phrase).map(|(at, _)| at));
        places?.find(is_whole).map(|at| (phrase, &words[at + phrase.len()..]))
    })
}

fn without_fillers(mut words: &str) -> &str {
    while let Some((_, rest)) = leading(words, FILLERS).filter(|_| !words.starts_with(" no new ")) {
        words = rest;
    }
    words
}

/// `is_opening` says that the clause is in the session's first request.
pub(super) fn in_clause(clause: &Clause, is_opening: bool) -> Vec<Cue> {
    if anywhere(&clause.words, HEDGES).is_some() {
        return Vec::new();
    }
    let words = without_fillers(&clause.words);
    let mut cues: Vec<Cue> = request(clause, words, is_opening).into_iter().collect();
    if clause.is_question {
        return cues;
    }
    for Family { tag, meaning, rows } in FAMILIES {
        let found = rows.iter().find_map(|&(confidence, place, phrases)| {
            let (phrase, rest) =
                if place == Start { leading(words, phrases) } else { anywhere(&clause.words, phrases) }?;
            let is_idiom = matches!(phrase, "never" | "always" | "dont" | "do not" | "and never" | "and do not")
                && sets_no_rule(rest);
            (!is_idiom).then(|| Cue { tag, confidence, meaning, phrase: spelled(phrase) })
        });
        cues.extend(found);
    }
    cues.extend(choice(words));
    cues
}

/// Whether the words after a rule's cue make it an idiom or a description, as in "never mind" or "never called".
fn sets_no_rule(rest: &str) -> bool {
    let verb = rest.split_whitespace().next().unwrap_or("");
    let ends = |endings: &[&str]| endings.iter().any(|ending| verb.ends_with(ending));
    leading(rest, NOT_RULES).is_some() || (ends(&["ed", "s"]) && !ends(&["eed", "embed", "ss", "us"]))
}

/// A request for work. It is a goal where it opens the session or is put as a wish, and otherwise more often a step.
fn request(clause: &Clause, words: &str, is_opening: bool) -> Option<Cue> {
    let wish = leading(words, WISHES);
    let (lead, rest) = wish.or_else(|| leading(words, ASKS)).unwrap_or(("", words));
    let rest = without_fillers(rest);
    let build = leading(rest, BUILDS);
    let (verb, object) = build.or_else(|| leading(rest, WORKS))?;
    let is_substantial = clause.length >= 4 && leading(object, CHORES).is_none();
    let (confidence, meaning) = match () {
        _ if !is_substantial => return None,
        _ if is_opening => (0.85, "opens the session with a task"),
        _ if wish.is_some() && build.is_some() && !clause.is_question => (0.75, "states an aim"),
        _ if build.is_some() => (0.55, "asks for work"),
        _ => return None,
    };
    Some(Cue { tag: "goal", confidence, meaning, phrase: spelled(format!("{lead} {verb}").trim_start()) })
}

/// A pick from what was offered, as in "let's do b", or of one thing over another, as in "use X instead".
fn choice(words: &str) -> Option<Cue> {
    let (verb, rest) = leading(words, "lets do|lets try|lets|do|use|option")?;
    let mut following = rest.split_whitespace();
    let is_label = following.next().is_some_and(|word| word.len() == 1)
        && following.next().is_none_or(|word| matches!(word, "then" | "and" | "please" | "first" | "for" | "but"));
    let phrase = match anywhere(rest, "instead|rather than") {
        Some((contrast, _)) => format!("{} … {contrast}", spelled(verb)),
        None if is_label => spelled(verb),
        None => return None,
    };
    Some(Cue { tag: "decision", confidence: 0.8, meaning: "makes a choice", phrase })
}

/// A phrase with its apostrophes back.
fn spelled(phrase: &str) -> String {
    const CONTRACTIONS: &str = "don't can't shouldn't let's we'll we're we've I'll I've I'd I'm I";
    let words = phrase.split(' ').map(|word| {
        CONTRACTIONS.split(' ').find(|full| full.replace('\'', "").eq_ignore_ascii_case(word)).unwrap_or(word)
    });
    words.collect::<Vec<_>>().join(" ").replace(" :", ":")
}
