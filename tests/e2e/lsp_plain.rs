//! The language server in an editor with no plugin, on real files.

use std::path::Path;

use serde_json::json;

use crate::lsp_client::{Editor, SESSION, at, file_uri, line_of, worked_session};

#[test]
fn an_opened_file_has_a_gauge_and_questions_are_pages() {
    let (home, _) = worked_session();
    let uri = file_uri(Path::new(home.run(&["open"]).trim()));
    let mut editor = Editor::start(&home, None);
    let text = editor.open(&uri);
    assert!(editor.diagnostic(&uri, "gauge")["message"].as_str().unwrap().starts_with('▰'));
    assert_eq!(editor.act(&uri, line_of(&text, "f0.rs"), "Tag as goal")[0]["policy"], "keep_verbatim");

    editor.act(&uri, line_of(&text, "f1.rs"), "Tag…");
    let page = editor.next("window/showDocument")["uri"].take();
    let choices = editor.open(&page);
    editor.act(&page, line_of(&choices, "Another tag"), "Another tag…");
    let page = editor.next("window/showDocument")["uri"].take();
    editor.open(&page);
    let typed = json!([{ "range": { "start": at(3), "end": at(3) }, "text": "auth" }]);
    editor.notify(
        "textDocument/didChange",
        json!({ "textDocument": { "uri": page, "version": 2 }, "contentChanges": typed }),
    );
    editor.act(&page, 3, "Send this answer");
    for _ in ["goal", "auth"] {
        editor.until("window/showMessage", |shown| shown["message"] == "Tagged 1 item.");
    }
    assert!(home.run(&["items", "--json"]).contains("\"auth\""));

    editor.act(&uri, 0, "Preview compaction");
    let preview = editor.next("window/showDocument")["uri"].take();
    let diff = editor.open(&preview);
    assert!(editor.hover(&preview, line_of(&diff, "- │ fn body_of_2")).contains("f2.rs"));
    assert_eq!(editor.act(&preview, 0, "Apply this compaction")["applied"], true);
    editor.until("window/showMessage", |shown| shown["message"].to_string().contains("claude --resume"));
}

#[test]
fn drop_always_reaches_no_cached_document() {
    let (home, _) = worked_session();
    let file = home.run(&["open"]).trim().to_owned();
    assert!(std::fs::read_to_string(&file).unwrap().contains("login form"));
    home.run(&["mark", "0", "--policy", "drop_always"]);
    assert!(!Path::new(&file).exists());
    home.run(&["open"]);
    assert!(!std::fs::read_to_string(&file).unwrap().contains("login form"));
}

#[test]
fn a_copy_of_a_transcript_is_a_session_of_its_own_and_other_files_get_nothing() {
    let (home, transcript) = worked_session();
    let mut editor = Editor::start(&home, None);
    editor.next("keepsake/occupancy");
    let [copy, other] = ["copy.jsonl", "data.jsonl"].map(|name| home.project.join(name));
    std::fs::copy(&transcript.path, &copy).unwrap();
    std::fs::write(&other, "{\"a\": 1}\n").unwrap();
    let [copy, other] = [copy, other].map(|file| file_uri(&file));
    let text = editor.open(&copy);
    editor.open(&other);
    assert!(editor.hover(&copy, line_of(&text, "body_of_3")).contains("f3.rs"));
    assert_ne!(editor.action(&copy, [0, 0], "Compact now")["arguments"][0]["session"], SESSION);
    assert!(editor.feature("hover", &other, 0).is_null());
}
