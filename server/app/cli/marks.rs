//! The commands that say what should stay.

use std::fmt::Write;

use clap::Args;
use keepsake_core::plan::KeepRecent;
use keepsake_core::{Detail, DropResultIf, Policy, Rule, text};
use keepsake_engine::marking::{Change, Marked};
use keepsake_engine::{Error, Result};

use super::output::{AMBER, BOLD, CYAN, DIM, GREEN, PLAIN, paint, table};
use super::sessions::marks_of;
use super::{Context, by_name};

#[derive(Args)]
pub struct Items {
    /// Ids, indexes and ranges, such as `0,3-5` or `last`
    #[arg(required = true)]
    items: Vec<String>,
}

impl Items {
    pub fn change(&self, context: &Context, change: &Change) -> Result<()> {
        let snapshot = context.snapshot_to_change()?;
        let marked = context.engine.mark(&snapshot, &snapshot.select(&self.items.join(","))?, change)?;
        context.print(&marked, |marked| draw(marked))
    }
}

pub fn draw(marked: &[Marked]) -> String {
    let row = |item: &Marked| {
        let marks = Some(marks_of(item.policy, &item.tags)).filter(|marks| !marks.is_empty());
        [
            (CYAN, item.id.to_string()),
            (GREEN, marks.unwrap_or_else(|| "no marks".to_owned())),
            (PLAIN, item.preview.clone()),
        ]
    };
    table(["", "", ""], marked.iter().map(row))
}

#[derive(Args)]
pub struct DropLast {
    /// How many exchanges, or turns with their prompts, as in `2turns`
    count: KeepRecent,
}

impl DropLast {
    pub fn run(self, context: &Context) -> Result<()> {
        let marked = context.engine.drop_last(&context.snapshot_to_change()?, self.count)?;
        context.print(&marked, |marked| {
            draw(marked) + "They leave the context at the next compaction. Files stay as they are.\n"
        })
    }
}

#[derive(Args)]
pub struct Tag {
    #[command(flatten)]
    items: Items,
    /// `goal`, `constraint`, `decision` or a word of your own
    #[arg(long = "as")]
    tag: String,
    /// Take the tag off
    #[arg(long)]
    remove: bool,
}

impl Tag {
    pub fn run(self, context: &Context) -> Result<()> {
        self.items.change(context, &if self.remove { Change::Untag(self.tag) } else { Change::Tag(self.tag) })
    }
}

#[derive(Args)]
pub struct Mark {
    #[command(flatten)]
    items: Items,
    /// `keep_verbatim`, `summarize_ok`, `drop_ok`, or `drop_always`, which also erases keepsake's copies
    #[arg(long, value_parser = by_name::<Policy>)]
    policy: Option<Policy>,
    /// Pin for this many compactions
    #[arg(long, value_name = "N")]
    keep_verbatim_until: Option<u32>,
    /// Remove after this many compactions
    #[arg(long, value_name = "N")]
    drop_ok_after: Option<u32>,
    /// `high`, `medium` or `low`
    #[arg(long, value_name = "DETAIL", value_parser = by_name::<Detail>)]
    summarize_detail: Option<Detail>,
    /// Cut a result to this many tokens
    #[arg(long, value_name = "TOKENS")]
    truncate_result_to: Option<u64>,
    /// Keep only a result's sections that start at these words
    #[arg(long, value_name = "WORDS", value_delimiter = ',')]
    keep_result_sections: Option<Vec<String>>,
    /// `no_errors`: replace the result of a call that succeeded by a stub
    #[arg(long, value_name = "CONDITION", value_parser = by_name::<DropResultIf>)]
    drop_result_if: Option<DropResultIf>,
    /// Remove all marks
    #[arg(long)]
    reset: bool,
}

impl Mark {
    pub fn run(self, context: &Context) -> Result<()> {
        let Self {
            items,
            policy,
            keep_verbatim_until,
            drop_ok_after,
            summarize_detail,
            truncate_result_to,
            keep_result_sections,
            drop_result_if,
            reset,
        } = self;
        let rule = Rule {
            policy,
            keep_verbatim_until,
            drop_ok_after,
            summarize_detail,
            truncate_result_to,
            keep_result_sections,
            drop_result_if,
        };
        match (reset, rule == Rule::default()) {
            (true, true) => items.change(context, &Change::Reset),
            (false, false) => items.change(context, &Change::Rule(rule)),
            _ => {
                Err(Error::usage("Give a policy or a rule, or else --reset").hint("`keepsake mark --help` lists them."))
            }
        }
    }
}

#[derive(Args)]
pub struct Note {
    /// What the agent should keep in mind
    text: Vec<String>,
    /// Keep it for one compaction only
    #[arg(long, requires = "text")]
    essence: bool,
}

impl Note {
    pub fn run(self, context: &Context) -> Result<()> {
        if !self.text.is_empty() {
            let note = context.engine.note(&context.snapshot_to_change()?, &self.text.join(" "), self.essence)?;
            return context.print(&note, |note| {
                draw(std::slice::from_ref(note)) + "It enters the context at the next compaction.\n"
            });
        }
        let waiting = context.engine.waiting_pins(&context.snapshot()?)?;
        let rows: Vec<_> = waiting
            .iter()
            .map(|item| Marked {
                id: item.id,
                tags: Vec::new(),
                policy: Policy::KeepVerbatim,
                preview: item.preview(80),
            })
            .collect();
        context.print(&rows, |rows| {
            if rows.is_empty() { "Nothing waits for the next compaction.\n".to_owned() } else { draw(rows) }
        })
    }
}

#[derive(Args)]
pub struct AutoTag {
    /// Set the suggested tags
    #[arg(long)]
    apply: bool,
}

impl AutoTag {
    pub fn run(self, context: &Context) -> Result<()> {
        let snapshot = context.engine.snapshot(&context.location(self.apply)?)?;
        let suggestions = snapshot.suggestions();
        if self.apply {
            context.engine.apply_suggestions(&snapshot, &suggestions)?;
        }
        context.print(&suggestions, |suggestions| {
            let rows = suggestions.iter().map(|suggestion| {
                let text = snapshot.session.index_of(suggestion.item).map(|index| snapshot.headline(index, 50));
                [
                    (CYAN, suggestion.item.to_string()),
                    (GREEN, suggestion.tag.to_owned()),
                    (PLAIN, format!("{:.0}%", suggestion.confidence * 100.0)),
                    (PLAIN, text.unwrap_or_default()),
                    (DIM, suggestion.reason.clone()),
                ]
            });
            let ending = if self.apply { "Tagged.\n" } else { "Nothing was changed. Set them with --apply.\n" };
            if suggestions.is_empty() {
                "No suggestions.\n".to_owned()
            } else {
                table(["ID", "TAG", ">SURE", "TEXT", "REASON"], rows) + ending
            }
        })
    }
}

#[derive(Args)]
pub struct Explain {
    /// An id, an index or `last`
    item: String,
}

impl Explain {
    pub fn run(self, context: &Context) -> Result<()> {
        let snapshot = context.snapshot()?;
        let index = snapshot.place(&self.item)?;
        context.print(&context.engine.explain(&snapshot, index)?, |explanation| {
            let fields = explanation.decided_by.iter().map(|(field, origin)| {
                let value = if field == "policy" { explanation.policy.name() } else { "set" };
                [(DIM, field.clone()), (PLAIN, format!("{value}, by {}", origin.as_str().unwrap_or_default()))]
            });
            let decision = &explanation.decision;
            let outcome = [
                (DIM, "a compaction now".to_owned()),
                (PLAIN, format!("{}: {}", decision.action.name(), decision.reason)),
            ];
            let heading = format!("{} {}\n", paint(CYAN, explanation.id), paint(BOLD, snapshot.headline(index, 80)));
            heading + &table(["", ""], fields.chain([outcome]))
        })
    }
}

#[derive(Args)]
pub struct Secrets {
    /// Say that a detection is false, in this project
    #[arg(long, value_name = "FINGERPRINT")]
    not_a_secret: Option<String>,
    /// Take that back
    #[arg(long, value_name = "FINGERPRINT")]
    is_a_secret: Option<String>,
}

impl Secrets {
    pub fn run(self, context: &Context) -> Result<()> {
        let changes = [(self.not_a_secret, true), (self.is_a_secret, false)];
        let location = context.location(changes.iter().any(|(fingerprint, _)| fingerprint.is_some()))?;
        for (fingerprint, is_cleared) in
            changes.iter().filter_map(|(fingerprint, is_cleared)| Some((fingerprint.as_ref()?, is_cleared)))
        {
            context.engine.clear_secret(&context.engine.snapshot(&location)?, fingerprint, *is_cleared)?;
        }
        let snapshot = context.engine.snapshot(&location)?;
        context.print(&context.engine.secrets(&snapshot)?, |findings| {
            let mut out = String::new();
            for finding in findings {
                let items: Vec<_> = finding.items.iter().map(keepsake_core::ItemId::as_str).collect();
                let (name, fingerprint) = (paint(AMBER.bold(), finding.kind), paint(DIM, format!("(fingerprint {})", finding.fingerprint)));
                let _ = writeln!(out, "{name} {} {fingerprint}\n  in {}", paint(PLAIN, &finding.masked), paint(CYAN, items.join(", ")));
                finding.files.iter().for_each(|file| out += &format!("  still in {}\n", paint(PLAIN, file.display())));
            }
            match findings.len() {
                0 if !snapshot.settings.config.redact => "Detection is off: see `redact` in the settings.\n".to_owned(),
                0 => "No secret was detected in this session.\n".to_owned(),
                count => format!(
                    "{out}\nRotate {}: the model's provider has seen it, and keepsake does not edit the agent's files.\n\
                     Clear a false detection with `keepsake secrets --not-a-secret FINGERPRINT`.\n",
                    if count == 1 { "it".to_owned() } else { format!("all {}", text::counted(count, "secret")) },
                ),
            }
        })
    }
}
