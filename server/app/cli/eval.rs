//! `eval`.

use std::fmt::Write;

use clap::Args;
use keepsake_core::text::{counted, one_line, short_count};
use keepsake_engine::Result;
use keepsake_engine::summarize::eval::{Evaluation, Verdict};

use super::Context;
use super::model::{ModelChoice, interruptible};
use super::output::{BOLD, DIM, GREEN, PLAIN, RED, paint, table};

#[derive(Args)]
pub struct Eval {
    /// A task in your words, or `continue`, `rules`, `changes` or `errors`; may be repeated [default: those four]
    #[arg(long)]
    task: Vec<String>,
    /// Judge the plan that a preview printed, with its summary
    #[arg(long, value_name = "ID", conflicts_with = "budget")]
    plan: Option<keepsake_core::ItemId>,
    /// The size to compact the history to
    #[arg(long, value_name = "TOKENS")]
    budget: Option<u64>,
    #[command(flatten)]
    judge: ModelChoice,
}

impl Eval {
    pub fn run(self, context: &Context) -> Result<()> {
        let engine = &context.engine;
        let (snapshot, wish) = match self.plan.map(|id| engine.kept_preview(id)).transpose()? {
            Some(preview) => (engine.snapshot(&engine.locate(preview.session())?)?, preview.wish),
            None => (context.snapshot()?, keepsake_engine::compact::Wish { budget: self.budget, ..Default::default() }),
        };
        let wish = self.judge.put_in(wish);
        context.print(&interruptible(|is_cancelled| engine.eval(&snapshot, &wish, &self.task, is_cancelled))?, draw)
    }
}

fn draw(evaluation: &Evaluation) -> String {
    let row = |name: String, tokens: u64, verdict: &Verdict| {
        let missing = (!verdict.missing.is_empty()).then(|| format!(" Missing: {}", verdict.missing.join("; ")));
        [
            (PLAIN, name),
            (DIM, format!("~{}", short_count(tokens))),
            if verdict.can_finish { (GREEN, "yes".to_owned()) } else { (RED, "no".to_owned()) },
            (PLAIN, one_line(&format!("{}{}", verdict.explanation, missing.unwrap_or_default()), 400)),
        ]
    };
    let mut out = String::new();
    for judged in &evaluation.tasks {
        let baseline = format!("last {}", counted(evaluation.baseline_items, "item"));
        let rows = [
            row("keepsake".to_owned(), evaluation.tokens, &judged.keepsake),
            row(baseline, evaluation.baseline_tokens, &judged.baseline),
        ];
        let _ = writeln!(out, "{}\n{}", paint(BOLD, &judged.task), table(["KEPT", ">TOKENS", "ENOUGH", "WHY"], rows));
    }
    let bill = evaluation.judge.sentence().unwrap_or_default();
    out + &paint(DIM, format!("These are a model's opinions, not measurements. {bill}")) + "\n"
}
