use keepsake_core::Outcome;

use super::*;
use crate::opencode::export::Export;
use crate::opencode::live::Import;
use crate::opencode::window;
use crate::{Draft, LiveRoute, Readiness, Successor, image};

fn history(session: &Session) -> Vec<Item> {
    let kept = session.items.iter().filter(|item| item.kind != Kind::Reasoning).cloned();
    std::iter::once(Item::new(Kind::Summary, &["digest"], DIGEST)).chain(kept).collect()
}

fn successor<'a>(store: &'a Store, session: &'a Session, history: &'a [Item]) -> Successor<'a> {
    let source = Some((&store.location, session));
    Successor {
        source,
        cwd: &store.environment.home,
        title: None,
        history,
        tokens: 30_000,
        redactor: &keepsake_core::secrets::Redactor::NONE,
    }
}

fn document(draft: &Draft) -> Value {
    serde_json::from_slice(&draft.bytes).unwrap()
}

#[test]
fn a_changed_item_leaves_no_second_copy_and_a_stub_stays_a_call() {
    let store = Store::of("plain");
    let session = store.read().unwrap();
    let mut history = history(&session);
    for item in &mut history {
        item.set_text(item.text.replace("SECRET", "gone"));
        item.change_input(|input| Some(input.replace("SECRET", "gone")));
    }
    history[2].set_text("[stub]");
    let draft = Opencode.draft(&store.environment, &successor(&store, &session, &history)).unwrap();
    let written = String::from_utf8_lossy(&draft.bytes);
    assert!(!written.contains("SECRET") && !written.contains("def total"));
    let stub = &document(&draft)["messages"][3]["parts"][0];
    assert_eq!((&stub["tool"], &stub["state"]["output"]), (&json!("read"), &json!("[stub]")));
}

#[test]
fn no_call_is_unanswered_and_no_usage_can_set_off_a_compaction() {
    let store = Store::of("killed-mid-tool");
    let session = store.read().unwrap();
    let history = history(&session);
    let draft = Opencode.draft(&store.environment, &successor(&store, &session, &history)).unwrap();
    let items = Opencode.read_draft(&draft).unwrap();
    assert_eq!(items.last().unwrap().outcome(), Some(Outcome::Failed));
    for message in document(&draft)["messages"].as_array().unwrap() {
        let info = &message["info"];
        assert!(info["role"] == "user" || info["summary"] == true || info["tokens"]["input"] == 0);
    }
}

#[test]
fn without_the_program_an_export_is_written_with_the_command_that_imports_it() {
    let mut store = Store::of("plain");
    store.ask(&[text("Unanswered.")]);
    let session = store.read().unwrap();
    let history = history(&session);
    let successor = successor(&store, &session, &history);
    let draft = Opencode.draft(&store.environment, &successor).unwrap();
    let location = Opencode.publish(&store.environment, &successor, &draft).unwrap();
    let (id, path) = (&location.id, location.path.display());
    let command = Opencode.resume_command(&successor, &draft).unwrap();
    assert_eq!(command, ["sh", "-c", &format!("opencode import {path} && opencode --session {id} '--agent=plan'")]);

    let read = Opencode.open(&store.environment, &location).refresh().unwrap().unwrap();
    assert_eq!(outline(&read.items), outline(&history));
    assert!(read.reports.is_empty() && !read.mid_turn && !read.has_earlier);
    assert_eq!(read.calibration, session.calibration);
    assert_eq!(read.native["plan_name"], session.native["plan_name"]);
}

#[test]
fn items_of_another_agent_keep_their_kinds() {
    let picture = image::from_base64("image/png", "AAAA");
    let mut patch = Item { images: vec![picture.clone()], ..Item::tool("c1", "apply_patch", "*** free text") };
    patch.set_result("Done.", Outcome::Succeeded);
    let history = [
        Item::new(Kind::Summary, &["1"], DIGEST),
        Item::new(Kind::Summary, &["2"], "A pinned summary."),
        Item::new(Kind::Instructions, &["3"], "Be brief."),
        Item::new(Kind::Prompt, &["4"], "Look."),
        Item { images: vec![picture], attached: true, ..Item::new(Kind::Image, &["5"], "") },
        patch,
    ];
    let store = Store::of("plain");
    let successor = Successor {
        source: None,
        cwd: "/shop".as_ref(),
        title: None,
        history: &history,
        tokens: 1,
        redactor: &keepsake_core::secrets::Redactor::NONE,
    };
    let draft = Opencode.draft(&store.environment, &successor).unwrap();
    let view = |item: &Item| (item.kind, item.text.clone(), item.images.clone(), item.attached);
    assert_eq!(Vec::from_iter(Opencode.read_draft(&draft).unwrap().iter().map(view)), history.each_ref().map(view));
    assert_eq!(document(&draft)["info"]["model"]["id"], "m1");
}

#[test]
fn a_live_import_that_stops_anywhere_has_cut_nothing() {
    let store = Store::of("plain");
    let session = store.read().unwrap();
    let history = history(&session);
    let draft = Import.draft(&store.environment, &successor(&store, &session, &history)).unwrap();
    assert_eq!(outline(&Import.read_draft(&draft).unwrap()), outline(&history));

    let old = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/opencode/1.19.5/plain/export.json");
    let old: Value = serde_json::from_slice(&fs::read(old).unwrap()).unwrap();
    let ours = document(&draft)["messages"].as_array().unwrap().clone();
    for imported in 0..=ours.len() {
        let mut both = old.clone();
        both["messages"].as_array_mut().unwrap().extend_from_slice(&ours[..imported]);
        let export = Export::parse(both.to_string().as_bytes()).unwrap();
        let read = export.with_messages(|all| window::read(&export.header, all, 0)).unwrap().unwrap();
        match imported == ours.len() {
            true => assert_eq!(outline(&read.items), outline(&history)),
            false => assert!(outline(&read.items).starts_with(&outline(&session.items))),
        }
    }
}

/// Puts a script on the PATH in place of opencode. It logs each call.
#[cfg(unix)]
fn stand_in(store: &mut Store, ending: &str) {
    use std::os::unix::fs::PermissionsExt;
    let home = store.environment.home.clone();
    store.write("opencode", &format!("#!/bin/sh\necho \"$1\" >> '{}/calls'\n{ending}\n", home.display()));
    fs::set_permissions(home.join("opencode"), fs::Permissions::from_mode(0o700)).unwrap();
    store.environment.variables.insert("PATH".into(), home.clone().into());
    store.execute(&format!("UPDATE session SET directory = '{}'", home.display()));
}

#[cfg(unix)]
#[test]
fn an_import_counts_only_when_its_rows_are_there() {
    for (ending, cause) in
        [("exit 0", "lacks some of the messages"), (r"printf '\033[91mNo \033[0mroom' >&2; exit 1", ": No room")]
    {
        let mut store = Store::of("plain");
        stand_in(&mut store, ending);
        let session = store.read().unwrap();
        let history = history(&session);
        let successor = successor(&store, &session, &history);
        let draft = Opencode.draft(&store.environment, &successor).unwrap();
        let error = Opencode.publish(&store.environment, &successor, &draft).unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
}

#[cfg(unix)]
#[test]
fn nothing_is_delivered_after_an_undo_or_a_new_message() {
    let mut store = Store::of("plain");
    stand_in(&mut store, "exit 0");
    let session = store.read().unwrap();
    assert_eq!(Import.readiness(&store.environment, &store.location, &session), Readiness::Ready);
    let history = history(&session);
    let draft = Import.draft(&store.environment, &successor(&store, &session, &history)).unwrap();
    let deliver = |store: &Store| Import.deliver(&store.environment, &store.location, &session, &draft).unwrap_err();

    let newest = store.answer(&[text("Later.")]);
    assert!(deliver(&store).message.contains("The session changed"));
    store.execute(&format!("UPDATE session SET revert = '{}'", json!({"messageID": newest})));
    assert!(deliver(&store).message.contains("an undo is pending"));
    assert!(!store.environment.home.join("calls").exists());
}
