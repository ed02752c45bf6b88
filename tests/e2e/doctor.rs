//! `doctor`, with scripts in place of the agents.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::home::Home;

/// The exit code, and a way to look up a check.
fn doctor(home: &Home, programs: &[(&str, &str)]) -> (i32, impl Fn(&str, &str) -> Value + use<>) {
    for (name, script) in programs {
        // A shell writes it, since a file that this process has open for writing cannot be run.
        let write = format!("printf '#!/bin/sh\\n%s\\n' '{script}' > {name}");
        assert!(
            std::process::Command::new("sh").args(["-c", &write]).current_dir(&home.path).status().unwrap().success()
        );
        fs::set_permissions(home.path.join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let output = home.command(&["doctor", "--json"]).env("PATH", &home.path).output().unwrap();
    let checks: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert!(checks.iter().all(|check| check["health"] != "fault" || check["fix"].is_string()));
    let find = move |subject: &str, name: &str| {
        checks.iter().find(|check| check["subject"] == subject && check["check"] == name).expect(name).clone()
    };
    (output.status.code().unwrap(), find)
}

#[track_caller]
fn says(check: &Value, health: &str, words: &str) {
    assert!(check["health"] == health && check.to_string().contains(words), "{check}");
}

#[test]
fn versions_are_compared_with_the_verified_ones_and_nothing_is_written() {
    let home = Home::new();
    home.transcript("one").work(1);
    let programs = [("claude", "echo 2.1.358"), ("codex", "echo codex-cli 0.1000.0"), ("aider", "echo aider 0.9.0")];
    let (code, check) = doctor(&home, &programs);
    assert_eq!(code, 0);
    says(&check("claude-code", "program"), "ok", "2.1.358");
    says(&check("claude-code", "sessions"), "ok", "1 session in");
    says(&check("codex", "program"), "note", "upgrade keepsake");
    says(&check("aider", "program"), "note", "upgrade the agent");
    says(&check("opencode", "program"), "note", "not on the PATH");
    says(&check("codex", "hooks"), "note", "keepsake setup codex");
    assert!(!home.data().exists());
}

#[test]
fn each_fault_is_named_with_a_fix() {
    let home = Home::new();
    let opencode = home.path.join(".local/share/opencode");
    for file in [home.data().join("store.db"), opencode.join("opencode.db")] {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "not a database ".repeat(100)).unwrap();
    }
    fs::write(home.project.join("keepsake.toml"), "windw = 5").unwrap();
    let (code, check) = doctor(&home, &[("codex", "exit 3")]);
    assert_eq!(code, 1);
    says(&check("codex", "program"), "fault", "--version` failed");
    says(&check("opencode", "sessions"), "fault", "opencode.db");
    says(&check("keepsake", "store"), "fault", "backup");
    says(&check("keepsake", "settings"), "fault", "windw");
}

#[test]
fn hooks_whose_launcher_or_files_are_gone_are_a_fault_that_setup_repairs() {
    let home = Home::new();
    let hooks = || doctor(&home, &[("claude", "echo 2.1.358")]).1("claude-code", "hooks");
    home.run(&["setup", "claude-code", "--yes"]);
    says(&hooks(), "ok", "set up");
    fs::remove_file(home.data().join("bin/keepsake")).unwrap();
    says(&hooks(), "fault", "keepsake setup claude-code");
    home.run(&["setup", "claude-code", "--yes"]);
    says(&hooks(), "ok", "set up");
    fs::remove_dir_all(home.data().join("extensions")).unwrap();
    says(&hooks(), "fault", "is gone");
    let plan = home.json(&["setup", "claude-code", "--yes"]);
    fs::write(plan["changes"][0]["path"].as_str().unwrap(), "From an older keepsake.").unwrap();
    says(&hooks(), "note", "differs");
    home.run(&["setup", "claude-code", "--yes"]);
    says(&hooks(), "ok", "set up");
}
