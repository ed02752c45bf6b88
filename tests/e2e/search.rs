//! Searching the context and the archives.

use crate::home::{Home, fake_key};

fn snippets(home: &Home, arguments: &[&str]) -> Vec<String> {
    let hits = home.json(&[&["search"], arguments].concat());
    hits.as_array().unwrap().iter().map(|hit| hit["snippet"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn an_archived_item_is_found_by_word_identifier_path_kind_and_tag() {
    let home = Home::new();
    let body = format!("{}fn loadTaxTable_v2() {{}} // Zürich 税率表\n", "// filler\n".repeat(900));
    home.transcript("one").prompt("Fix the totals.").read("src/tax.rs", &body).answer("Seen.").work(4);
    home.run(&["tag", "1", "--as", "tax"]);
    home.run(&["compact", "--apply"]);
    let id = home.json(&["items", "-s", "one"])[1]["id"].clone();
    let queries: [&[&str]; 8] = [
        &["loadTaxTable_v2"],
        &["tax", "table", "--kind", "tool"],
        &["züri"],
        &["税率"],
        &["src/tax.rs", "filler"],
        &["--path", "src/tax.rs"],
        &["--tag", "tax"],
        &["\"filler* (zürich: -^"],
    ];
    for query in queries {
        let hits = home.json(&[&["search"], query].concat());
        let hit = hits.as_array().unwrap().iter().find(|hit| hit["id"] == id);
        assert_eq!(hit.map(|hit| &hit["inContext"]), Some(&false.into()), "{query:?}: {hits}");
    }
    assert!(snippets(&home, &["züri"])[0].contains("Zürich"));
    assert_eq!(snippets(&home, &["totals"]), ["Fix the totals."]);
    for nothing in ["filler OR nowhere", "NEAR(\"", "'; DROP TABLE words; --", "%%"] {
        assert!(snippets(&home, &[nothing]).is_empty(), "{nothing}");
    }
}

#[test]
fn other_sessions_are_searched_only_on_request_and_the_agents_own_compaction_hides_nothing() {
    let home = Home::new();
    home.transcript("one").work(5);
    home.run(&["compact", "--apply"]);
    home.transcript("two").prompt("Mind the walrus.").answer("Yes.").compact("We talked.").prompt("Go on.");
    assert!(snippets(&home, &["-s", "two", "part0_step"]).is_empty());
    assert!(home.json(&["search", "-s", "two", "part0_step", "--project"])[0]["session"].is_string());
    assert_eq!(snippets(&home, &["-s", "two", "walrus"]), ["Mind the walrus."]);
}

#[test]
fn secrets_and_dropped_text_reach_neither_a_snippet_nor_the_index() {
    let (home, key) = (Home::new(), fake_key());
    let body = format!("token {key}\nqqxylophonist\n{}", "filler\n".repeat(900));
    home.transcript("one").prompt("Start.").read("notes.txt", &body).answer("Seen.").work(4);
    assert!(snippets(&home, &[&key]).is_empty());
    home.run(&["compact", "--apply"]);
    let hits = home.json(&["search", "qqxylophonist", "--kind", "tool"]);
    assert!(hits[0]["snippet"].as_str().unwrap().contains("[redacted"));
    assert!(!home.stores(&key.to_lowercase()[8..24]) && home.stores("xylophonist"));
    home.run(&["mark", hits[0]["id"].as_str().unwrap(), "--policy", "drop_always"]);
    assert!(!home.stores("xylophonist"));
    assert!(snippets(&home, &["qqxylophonist", "--kind", "tool"]).is_empty());
    assert!(!snippets(&home, &["step", "499", "--kind", "tool"]).is_empty() && !home.stores("xylophonist"));
}
