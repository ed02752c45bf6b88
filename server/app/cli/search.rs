//! `search`.

use clap::Args;
use keepsake_core::Kind;
use keepsake_engine::Result;
use keepsake_engine::search::{Hit, Query, Reach};

use super::output::{CYAN, DIM, PLAIN, table};
use super::{Context, by_name};

#[derive(Args)]
pub struct Search {
    /// Words, identifiers or paths; an item must hold them all
    words: Vec<String>,
    /// Also search the archives of this project's other sessions
    #[arg(long, conflicts_with = "all")]
    project: bool,
    /// Also search every other archive
    #[arg(long)]
    all: bool,
    /// Only items of this kind, such as `prompt`, `answer` or `tool`
    #[arg(long, value_parser = by_name::<Kind>)]
    kind: Option<Kind>,
    /// Only items with this tag
    #[arg(long)]
    tag: Option<String>,
    /// Only items that read or changed a file with this in its path
    #[arg(long)]
    path: Option<String>,
    /// The most hits to print
    #[arg(long, value_name = "N", default_value_t = Query::new("").limit)]
    limit: usize,
}

impl Search {
    pub fn run(self, context: &Context) -> Result<()> {
        let Self { words, project, all, kind, tag, path, limit } = self;
        let reach = match (all, project) {
            (true, _) => Reach::Machine,
            (_, true) => Reach::Project,
            _ => Reach::Lineage,
        };
        let snapshot = match context.snapshot() {
            Err(_) if reach != Reach::Lineage && context.session.is_none() => None,
            snapshot => Some(snapshot?),
        };
        let query = Query { reach, kind, tag, path, limit, ..Query::new(&words.join(" ")) };
        context.print(&context.engine.search(snapshot.as_ref(), &query)?, |hits| {
            let row = |hit: &Hit| {
                [
                    (CYAN, hit.id.to_string()),
                    (PLAIN, hit.kind.name().to_owned()),
                    (DIM, hit.place().to_owned()),
                    (PLAIN, hit.snippet.clone()),
                ]
            };
            match (hits.is_empty(), reach) {
                (true, Reach::Lineage) => {
                    "No hits in this session. --project and --all search other archives.\n".into()
                }
                (true, _) => "No hits.\n".into(),
                _ => table(["ID", "KIND", "WHERE", "TEXT"], hits.iter().map(row)),
            }
        })
    }
}
