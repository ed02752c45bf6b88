//! `/keepsake VERB`, in any agent. Each verb is the command of that name, so it does and prints the same.

use std::process::{Command, Stdio};

/// How the words after a verb become its arguments.
#[derive(Clone, Copy)]
enum Takes {
    /// One argument for each word, or these if there are none.
    Words(&'static [&'static str]),
    /// Free text, as one argument.
    Text,
    /// It is this subcommand of `auto`, with one argument for each word.
    Auto(&'static str),
}

/// To offer another command, give it a row: its name, its help, and what it takes.
const VERBS: &[(&str, &str, Takes)] = &[
    ("status", "how full the context is, and with what", Takes::Words(&[])),
    ("items", "the items in the context, with their numbers", Takes::Words(&[])),
    ("pin", "keep ITEMS word for word (default: last)", Takes::Words(&["last"])),
    ("unpin", "remove the pins of ITEMS", Takes::Words(&["last"])),
    ("drop", "remove ITEMS at the next compaction (default: last)", Takes::Words(&["last"])),
    ("note", "pin TEXT", Takes::Text),
    ("on", "turn automatic compaction on", Takes::Auto("enable")),
    ("off", "turn it off", Takes::Auto("disable")),
    ("threshold", "have it act from N percent", Takes::Auto("threshold")),
    ("keep", "keep N exchanges verbatim", Takes::Auto("keep")),
    ("history", "this session's compactions", Takes::Words(&[])),
    ("pack", "save NAME, list, show NAME or load NAME", Takes::Words(&["list"])),
    ("carry", "copy --only ITEMS into a pack (--name NAME) or a chat (--new, --agent A)", Takes::Words(&["--help"])),
    ("show", "the summary of compaction N", Takes::Words(&[])),
];

pub fn is_known(words: &str) -> bool {
    VERBS.iter().any(|(name, ..)| words.split_whitespace().next() == Some(name))
}

/// What the user is shown, whether it worked or not.
pub fn answer(session: &str, words: &str) -> String {
    let (verb, rest) = words.split_once(char::is_whitespace).map_or((words, ""), |(verb, rest)| (verb, rest.trim()));
    let Some((_, _, takes)) = VERBS.iter().find(|(name, ..)| *name == verb) else {
        let rows = VERBS.iter().map(|(name, help, _)| format!("\n  {name:9} {help}"));
        return format!("Usage: /keepsake VERB{}", rows.collect::<String>());
    };
    let arguments = match takes {
        Takes::Words(default) if rest.is_empty() => default.to_vec(),
        Takes::Words(_) => rest.split_whitespace().collect(),
        Takes::Auto(inner) => std::iter::once(*inner).chain(rest.split_whitespace()).collect(),
        Takes::Text if rest.is_empty() => Vec::new(),
        Takes::Text => vec!["--", rest],
    };
    let verb = if matches!(takes, Takes::Auto(_)) { "auto" } else { verb };
    let output = std::env::current_exe().and_then(|program| {
        let mut command = Command::new(program);
        command.args([&format!("--session={session}"), verb]).args(arguments);
        command.env("NO_COLOR", "1").stdin(Stdio::null()).output()
    });
    match output {
        Ok(output) => String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim_end().to_owned(),
        Err(error) => format!("Cannot run keepsake: {error}"),
    }
}
