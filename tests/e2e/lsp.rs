//! The language server, as an editor with a plugin uses it.

use serde_json::{Value, json};

use crate::lsp_client::{Editor, SESSION, TASK, at, file_uri, line_of, worked_session};

fn fields(value: &Value) -> String {
    value.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
}

#[test]
fn wire_names_stay() {
    let (home, mut transcript) = worked_session();
    let mut editor = Editor::start(&home, Some("vscode"));
    let commands = editor.capabilities["executeCommandProvider"]["commands"].as_array().unwrap().clone();
    let names = "resume compact preview apply open sessions actions breakdown history show earlier reveal recall demo pin \
                 unpin tag untag drop mark reset note essence dropLast autoTag notSecret discard answer";
    for name in names.split(' ') {
        assert!(commands.contains(&json!(format!("keepsake.{name}"))), "{name}");
    }
    assert_eq!(fields(&editor.capabilities["experimental"]["keepsake"]["commands"][0]), "command name title");

    let gauge = editor.next("keepsake/occupancy");
    assert_eq!(fields(&gauge), "session agent uri state occupancy gauge primary");
    assert_eq!(fields(&gauge["occupancy"]), "tokens basis window windowSource compactsAt percent level");
    assert_eq!(fields(&gauge["gauge"]), "text bar name details");
    assert_eq!(gauge["uri"], format!("keepsake:/session/{SESSION}/claude-code-11111111.keepsake"));
    assert_eq!(editor.next("keepsake/treeChanged"), json!({}));
    let row = &editor.request("keepsake/sessions", json!({}))[0];
    assert_eq!(fields(row), "id agent path cwd title state occupancy modified uri gauge");
    let node = &editor.request("keepsake/tree", json!({}))[0];
    assert_eq!(fields(node), "id kind label description tooltip level session hasChildren command actions");
    assert_eq!(fields(&editor.request("keepsake/actions", json!({}))[0]), "title command arguments");
    let breakdown = editor.request("keepsake/breakdown", json!({}));
    assert_eq!(fields(&breakdown), "session uri occupancy gauge byKind byTool byFile timeline");
    assert_eq!(fields(&breakdown["byFile"][0]), "name tokens items largest label");
    assert_eq!(fields(&breakdown["timeline"][0]), "time item tokens label");
    assert_eq!(
        fields(&editor.request("keepsake/reveal", json!({ "item": breakdown["byFile"][0]["largest"] }))),
        "uri range"
    );

    editor.open(&gauge["uri"]);
    transcript.prompt("More.");
    assert_eq!(editor.next("keepsake/documentChanged"), json!({ "uri": gauge["uri"] }));
    editor.begin_command("note", json!({}));
    assert_eq!(fields(&editor.answer("text", |_| Value::Null)), "kind title placeholder");
    editor.begin_command("pin", json!({}));
    assert_eq!(fields(&editor.answer("pick", |_| Value::Null)), "kind many title options");
    editor.begin_command("preview", json!({}));
    assert_eq!(fields(&editor.answer("diff", |_| json!(true))), "kind title before after");
    assert_eq!(fields(&editor.answer("confirm", |_| json!([0]))), "kind title options");
    assert_eq!(fields(&editor.next("keepsake/compaction")), "session uri compaction label");
    assert_eq!(fields(&editor.answer("document", |_| json!(true))), "kind uri");
    editor.answer("confirm", |_| json!([0]));
    assert_eq!(fields(&editor.answer("terminal", |_| json!(true))), "kind title command cwd");
    std::fs::remove_file(&transcript.path).unwrap();
    assert_eq!(editor.next("keepsake/sessionGone"), json!({ "session": SESSION }));
}

#[test]
fn the_gauge_follows_growth_and_settings_and_the_document_only_grows() {
    let (home, mut transcript) = worked_session();
    let mut editor = Editor::start(&home, Some("neovim"));
    let (uri, before) = editor.open_session();
    assert!(uri.as_str().unwrap().starts_with("keepsake:///session/"));
    transcript.read("src/huge.rs", &"let value = 1;\n".repeat(4_000));
    let gauge = editor.until("keepsake/occupancy", |gauge| gauge["occupancy"]["tokens"].as_u64() > Some(40_000));
    let status = home.json(&["status"]);
    assert_eq!(gauge["occupancy"], status["occupancy"]);
    assert!(gauge["gauge"]["text"].as_str().unwrap().starts_with('~'));
    assert!(editor.text(&uri).strip_prefix(&before).unwrap().starts_with("- ✓ Read src/huge.rs · t"));

    let settings = json!({ "settings": { "keepsake": { "warn_at": 5, "high_at": 10 } } });
    editor.notify("workspace/didChangeConfiguration", settings);
    editor.until("keepsake/occupancy", |gauge| gauge["occupancy"]["level"] == "high");
    assert_eq!(editor.diagnostic(&uri, "pressure")["severity"], 1);
}

#[test]
fn a_selection_is_pinned_and_a_pin_from_another_process_shows() {
    let (home, _) = worked_session();
    let mut editor = Editor::start(&home, Some("vscode"));
    let (uri, text) = editor.open_session();
    let pin = editor.action(&uri, [line_of(&text, "f1.rs"), line_of(&text, "f2.rs")], "Pin (2 items)");
    editor.request("workspace/executeCommand", pin);
    assert_eq!(editor.feature("inlayHint", &uri, 0).to_string().matches("pinned").count(), 2);
    let hover = editor.hover(&uri, line_of(&text, "f1.rs"));
    assert!(
        ["keep_verbatim", "[Unpin](command:keepsake.unpin?", "body_of_1"].iter().all(|part| hover.contains(part)),
        "{hover}"
    );

    home.run(&["pin", "0"]);
    let pins = json!({ "parent": format!("{SESSION}/pins") });
    while editor.request("keepsake/tree", pins.clone())[0]["label"] != TASK {
        editor.next("keepsake/treeChanged");
    }
}

#[test]
fn a_preview_follows_marks_and_is_what_gets_applied() {
    let (home, mut transcript) = worked_session();
    let mut editor = Editor::start(&home, Some("neovim"));
    editor.begin_command("preview", json!({}));
    let diff = editor.answer("diff", |_| json!(true));
    let (before, after) = (editor.open(&diff["before"]), editor.open(&diff["after"]));
    assert!(
        after.contains("which frees ~") && after.contains("uncached") && !after.contains("│ fn body_of_1"),
        "{after}"
    );
    editor.act(&diff["before"], line_of(&before, "f1.rs"), "Pin");
    editor.until("keepsake/documentChanged", |changed| changed["uri"] == diff["after"]);
    assert!(editor.text(&diff["after"]).contains("│ fn body_of_1"));

    transcript.prompt("Typed after the preview.");
    let outcome = editor.act(&diff["after"], 0, "Apply this compaction");
    let written = std::fs::read_to_string(outcome["session"]["path"].as_str().unwrap()).unwrap();
    assert!(written.matches("body_of_1").count() >= 600 && written.contains("Typed after the preview."));
    let again = editor.begin_command("apply", json!({ "session": SESSION }));
    assert!(editor.response(again)["error"]["message"].as_str().unwrap().starts_with("No preview is waiting"));
}

#[test]
fn compacting_lowers_the_gauge_and_hovers_reach_the_archive() {
    let (home, _) = worked_session();
    let mut editor = Editor::start(&home, Some("neovim"));
    let (uri, _) = editor.open_session();
    let stubbing = editor.begin_command("mark", json!({ "items": [5], "rule": { "truncate_result_to": 20 } }));
    editor.response(stubbing);
    let outcome = editor.act(&uri, 0, "Compact now");
    editor.until("keepsake/compaction", |event| event["compaction"]["phase"] == "running");
    editor.until("keepsake/compaction", |event| event["compaction"]["phase"] == "awaitingResume");
    editor.until("$/progress", |progress| progress["value"]["kind"] == "end");
    let gauge = editor.until("keepsake/occupancy", |gauge| gauge["session"] == outcome["session"]["id"]);
    assert!(
        gauge["primary"] == true
            && gauge["occupancy"]["tokens"].as_u64().unwrap() < outcome["before"]["tokens"].as_u64().unwrap()
    );
    while !editor.diagnostic(&uri, "compaction")["message"].as_str().unwrap().contains("awaiting resume") {}

    let text = editor.open(&gauge["uri"]);
    let hover = editor.hover(&gauge["uri"], line_of(&text, "</keepsake-digest>"));
    assert!(hover.starts_with("**Compaction 1 by keepsake") && !hover.contains("(command:"), "{hover}");
    let stub = editor.hover(&gauge["uri"], line_of(&text, "- ✓ Read src/f4.rs"));
    assert!(stub.contains("From the archive") && stub.contains("fn body_of_4() {}"), "{stub}");

    let cited = text.lines().position(|line| line.starts_with("│ - f0.rs [")).expect(&text);
    let place = json!({ "textDocument": { "uri": gauge["uri"] }, "position": { "line": cited, "character": 0 } });
    let item = editor.request("textDocument/definition", place)["uri"].clone();
    assert!(editor.text(&item).contains("│ fn body_of_0() {}"));

    editor.begin_command("search", json!({ "text": "body_of_4", "kind": "tool" }));
    editor.pick("");
    let hit = editor.until("keepsake/ask", |order| order["uri"].to_string().contains("/item/"))["uri"].take();
    assert!(editor.text(&hit).contains("│ fn body_of_4() {}"));

    editor.act(&gauge["uri"], 0, "Archive history");
    editor.pick("Compaction 1");
    let archive = editor.until("keepsake/ask", |order| order["uri"].to_string().contains("/archive/"))["uri"].take();
    let text = editor.open(&archive);
    let full = editor.feature("definition", &archive, line_of(&text, "- ✓ Read src/f0.rs"));
    assert_eq!(editor.text(&full["uri"]).matches("body_of_0").count(), 600);
}

#[test]
fn the_agents_compaction_is_an_event_and_its_earlier_window_a_page() {
    let (home, mut transcript) = worked_session();
    let mut editor = Editor::start(&home, Some("vscode"));
    let uri = editor.next("keepsake/occupancy")["uri"].take();
    transcript.compact("We fixed it.");
    let event = editor.next("keepsake/compaction");
    assert_eq!([&event["compaction"]["by"], &event["compaction"]["postTokens"]], [&json!("agent"), &Value::Null]);
    while !editor.text(&uri).contains("│ We fixed it.") {
        editor.next("keepsake/treeChanged");
    }
    let text = editor.open(&uri);
    assert!(editor.hover(&uri, line_of(&text, "│ We fixed it.")).contains("k → ? tokens"));
    let earlier = editor.feature("definition", &uri, line_of(&text, "Earlier window"))["uri"].take();
    let text = editor.open(&earlier);
    editor.act(&earlier, line_of(&text, "f3.rs"), "Pin");
    assert!(editor.text(&uri).contains("- ✓ Read src/f3.rs"));
}

#[test]
fn diagnostics_lead_to_their_fixes() {
    let (home, mut transcript) = worked_session();
    let secret = crate::home::fake_key();
    transcript.prompt("Never edit the migrations folder.");
    transcript.read(".env", &format!("TOKEN={secret}"));
    transcript.read("big.log", &"a line of the log\n".repeat(4_000));
    std::fs::write(&transcript.path, std::fs::read_to_string(&transcript.path).unwrap() + "{ damaged\n").unwrap();
    transcript.answer("Done.");
    let mut editor = Editor::start(&home, Some("vscode"));
    let (uri, text) = editor.open_session();
    let found = editor.next("textDocument/publishDiagnostics")["diagnostics"].take();
    let line = |code: &str| {
        let diagnostic = found.as_array().unwrap().iter().find(|diagnostic| diagnostic["code"] == code);
        diagnostic.unwrap_or_else(|| panic!("no {code} in {found}"))["range"]["start"]["line"].as_u64().unwrap()
            as usize
    };
    assert_eq!([line("secret"), line("damaged")], [line_of(&text, ".env"), 0]);
    assert!(!editor.hover(&uri, line("secret")).contains(&secret));
    editor.act(&uri, line("secret"), "Not a secret");
    assert!(editor.hover(&uri, line("secret")).contains(&secret));
    editor.act(&uri, line_of(&text, "Never edit") - 1, "Accept the tag constraint");
    assert!(editor.feature("inlayHint", &uri, 0).to_string().contains("pinned · #constraint"));
    let plan = editor.act(&uri, line("oversized-result"), "Discard it and preview compaction");
    assert!(plan["after"]["tokens"].as_u64().unwrap() < 20_000, "{plan}");

    let settings = file_uri(&home.project.join("keepsake.toml"));
    editor.open_with(&settings, "budget = 9000\nwarn_att = 50\n");
    let mistake = editor.diagnostic(&settings, "settings");
    assert_eq!(mistake["range"]["start"], at(1));
}

#[test]
fn commands_ask_for_what_they_lack() {
    let (home, _) = worked_session();
    let mut editor = Editor::start(&home, Some("neovim"));
    let (uri, text) = editor.open_session();
    let cursor = at(line_of(&text, "f2.rs"));
    let marking = editor.begin_command("mark", json!({ "uri": uri, "range": { "start": cursor, "end": cursor } }));
    editor.pick("truncate_result_to");
    editor.answer("text", |_| json!("50"));
    assert!(editor.response(marking)["result"][0]["preview"].as_str().unwrap().contains("Read"));
    assert!(editor.hover(&uri, line_of(&text, "f2.rs")).contains("truncate_result_to"));

    let acting = editor.begin_command("actions", json!({}));
    editor.pick("Pin a note…");
    editor.answer("text", |_| json!("Use tabs"));
    editor.response(acting);
    assert!(editor.text(&uri).contains("│ Pinned note: Use tabs"));
    let dropping = editor.begin_command("dropLast", json!({ "text": "2" }));
    assert_eq!(editor.response(dropping)["result"].as_array().unwrap().len(), 2);
    let wrong = editor.begin_command("pin", json!({ "items": [99] }));
    assert!(editor.response(wrong)["error"]["message"].as_str().unwrap().contains("no item 99"));
}

#[test]
fn the_outline_counts_in_utf16_and_links_to_files() {
    let (home, mut transcript) = worked_session();
    transcript.read("😀/é.rs", "x");
    let mut editor = Editor::start(&home, Some("vscode"));
    let (uri, text) = editor.open_session();
    let links = editor.feature("documentLink", &uri, 0);
    let link = links.as_array().unwrap().iter().find(|link| link["target"] == file_uri(&home.project.join("😀/é.rs")));
    let line = line_of(&text, "é.rs");
    assert_eq!(
        link.unwrap()["range"],
        json!({ "start": { "line": line, "character": 9 }, "end": { "line": line, "character": 16 } })
    );
    let symbols = editor.feature("documentSymbol", &uri, 0);
    assert_eq!([&symbols[0]["name"], &symbols[0]["children"][0]["name"]], [TASK, "Read src/f0.rs"]);
    assert_eq!(editor.feature("foldingRange", &uri, 0)[0]["endLine"], line);
    assert!(editor.feature("codeLens", &uri, 0).to_string().contains("tokens in this turn"));
}

#[test]
fn the_server_ends_with_its_input_while_a_question_is_open() {
    let (home, _) = worked_session();
    let mut editor = Editor::start(&home, Some("vscode"));
    editor.begin_command("demo", json!({}));
    let demo = editor.answer("document", |_| json!(true))["uri"].take();
    assert!(editor.text(&demo).contains("an invented session"));
    let folder = editor.request("keepsake/sessions", json!({}))[0]["cwd"].take();
    editor.begin_command("note", json!({}));
    editor.next("keepsake/ask");
    assert!(editor.server.wait().unwrap().success());
    assert!(!std::path::Path::new(folder.as_str().unwrap()).exists());
}
