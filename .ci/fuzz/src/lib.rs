//! What the targets share. Any bytes give an error or a session, and any session compacts into one that verifies.

use std::path::PathBuf;
use std::sync::LazyLock;

use keepsake_agents::{Environment, Successor};
use keepsake_core::plan::{Options, Plan, Request};
use keepsake_core::secrets::{self, Redactor};
use keepsake_core::{Marks, Measure, Treatment, verify};
use tempfile::TempDir;

pub static HOME: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

pub fn save(name: &str, bytes: &[u8]) -> PathBuf {
    let path = HOME.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    path
}

pub fn read_and_compact(agent: &str, file_name: &str, bytes: &[u8]) {
    let (agent, environment) = (keepsake_agents::named(agent).unwrap(), Environment::at(HOME.path()));
    let Ok(Some(location)) = agent.recognize(&environment, &save(file_name, bytes), bytes) else { return };
    let mut reader = agent.open(&environment, &location);
    let Ok(Some(mut session)) = reader.refresh() else { return };
    let _ = (reader.earlier(1), reader.compactions());

    // The tokenizer is not ours, and would take most of the time.
    session.calibration.bytes_per_token.get_or_insert(4.0);
    let found = session.items.iter().flat_map(secrets::in_item);
    let request = Request {
        id: "saaaaaaaa".parse().unwrap(),
        session: &session,
        measure: &Measure::of(&session),
        treatments: &Treatment::of_all(&session.items, &Marks::new(), &[], HOME.path()),
        options: &Options { budget: Some(if bytes.len() % 2 == 0 { 100 } else { 100_000 }), ..Options::default() },
        capabilities: agent.capabilities(),
        redactor: &Redactor::new(found.map(|secret| (secret.value, secret.rule.to_owned()))),
        returning: &[],
        limit: session.window.map(|window| window.tokens),
        state: &[],
        summary: None,
        archived: true,
    };
    let mut plan = Plan::new(&request);
    plan.no_gain = None;
    let check = |plan: &Plan| {
        let source = Some((&location, &session));
        let successor = Successor {
            source,
            cwd: HOME.path(),
            title: None,
            history: &plan.history,
            tokens: plan.after,
            redactor: request.redactor,
        };
        let draft = agent.draft(&environment, &successor).map_err(|error| error.message)?;
        let written = agent.read_draft(&draft).map_err(|error| error.message)?;
        verify(&request, plan, &draft.bytes, &written).map_err(|fault| fault.to_string())
    };
    if check(&plan).is_err() {
        plan.repair(&request);
        check(&plan).unwrap();
    }
}
