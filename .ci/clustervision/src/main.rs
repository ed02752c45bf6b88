use cv_core::ir::Harness;
use cv_core::prune::{PruneOptions, prune_session};

fn main() {
    let path = std::env::args().nth(1).expect("a transcript's path");
    prune_session(Harness::Claude, path.as_ref(), &PruneOptions::default()).expect("a pruned session");
}
