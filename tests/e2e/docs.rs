//! The generated pages are current, and the recipes do what the manual says.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::home::{Home, source};

fn page(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(name)
}

#[test]
fn the_generated_pages_are_current() {
    for (kind, name) in [("cli", "cli.md"), ("settings", "settings.md"), ("schema", "keepsake.schema.json")] {
        let fresh = Home::new().run(&["reference", kind]);
        if std::env::var_os("UPDATE_GENERATED").is_some() {
            fs::write(page(name), &fresh).unwrap();
        }
        assert!(
            fs::read_to_string(page(name)).unwrap() == fresh,
            "docs/{name} is stale: run `UPDATE_GENERATED=1 cargo test generated`"
        );
    }
}

#[test]
fn help_fits_one_screen() {
    let help = Home::new().run(&["--help"]);
    assert!(help.lines().count() <= 23 && help.contains("pin, unpin"), "{help}");
    assert!(help.lines().all(|line| line.chars().count() <= 80), "{help}");
}

#[test]
fn the_man_page_holds_every_command() {
    let (man, reference) = (Home::new().run(&["reference", "man"]), fs::read_to_string(page("cli.md")).unwrap());
    let commands: Vec<&str> =
        reference.lines().filter_map(|line| line.strip_prefix("### `")?.strip_suffix('`')).collect();
    assert!(commands.contains(&"keepsake pack save"));
    commands.iter().for_each(|command| assert!(man.replace("\\-", "-").contains(command), "{command}"));
}

#[test]
fn each_recipe_has_its_effect() {
    let manual = fs::read_to_string(page("rules.md")).unwrap();
    let recipes: Vec<&str> = manual.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    // For each recipe: an item's index, what happens to it, and why.
    let effects = [
        (1, "keep", "pinned by rule"),
        (2, "drop", "drop_always"),
        (3, "clip", "keep_result_sections"),
        (4, "stub", "drop_result_if"),
        (5, "keep", "pinned by rule"),
    ];
    assert_eq!(recipes.len(), effects.len());
    for (recipe, (index, action, reason)) in recipes.into_iter().zip(effects) {
        let home = Home::new();
        let mut transcript = home.transcript("one");
        transcript.prompt("Go.").read("db/schema.sql", &source("schema")).read("data/customers.csv", "a,b");
        transcript.tool("Bash", json!({"command": "pytest"}), &format!("{}\nFAILED test_total\n", source("log")));
        transcript.read("Cargo.lock", &source("lock")).answer("We use integer cents.").answer("Next.").work(2);
        home.run(&["tag", "5", "--as", "decision"]);
        fs::write(home.project.join("keepsake.toml"), recipe).unwrap();
        let decision = &home.json(&["compact", "--budget", "100000"])["decisions"][index];
        let decision = if decision["reason"] == "nothing is compacted" {
            &home.json(&["compact"])["decisions"][index]
        } else {
            decision
        };
        assert!(
            decision["action"] == action && decision["reason"].as_str().unwrap().contains(reason),
            "{recipe}\n{decision}"
        );
    }
}
