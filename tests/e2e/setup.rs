//! `setup` and `wrap`, on settings as people save them.

use std::fs;
use std::path::PathBuf;

use crate::home::Home;

const CLAUDE: &str = ".claude/settings.json";
const CODEX: &str = ".codex/config.toml";

fn write(home: &Home, name: &str, text: &str) -> PathBuf {
    let path = home.path.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    path
}

fn read(home: &Home, name: &str) -> String {
    fs::read_to_string(home.path.join(name)).unwrap()
}

#[test]
fn setup_can_run_twice_and_its_removal_gives_back_the_same_bytes() {
    let json = "{\n  // mine\n  \"statusLine\": { \"type\": \"command\", \"command\": \"mine\" },\n  \"permissions\": {\n    \"allow\": [\n      \"Read\"\n    ]\n  }\n}\n";
    let toml = "# mine\nmodel = \"m\" # too\n\n[mcp_servers.mine]\ncommand = \"x\"\n\n[[hooks.Stop]]\nhooks = [{ type = \"command\", command = \"mine\" }]\n\n[tui]\na = 1\n# last\n";
    let inline = "hooks.Stop = [{ hooks = [{ type = \"command\", command = \"mine\" }] }] # mine\n";
    for (agent, file, clean) in [("claude-code", CLAUDE, json), ("codex", CODEX, toml), ("codex", CODEX, inline)] {
        for saved in [clean.to_owned(), format!("\u{feff}{}", clean.replace('\n', "\r\n"))] {
            let home = Home::new();
            write(&home, file, &saved);
            assert!(home.run(&["setup", agent, "--yes"]).contains("+ "));
            let set_up = read(&home, file);
            assert!(set_up.contains("keepsake") && set_up.matches("mine").count() == saved.matches("mine").count());
            assert!(home.run(&["setup", agent]).contains("set up already"));
            assert_eq!(read(&home, file), set_up);
            home.run(&["setup", agent, "--remove", "--yes"]);
            assert_eq!(read(&home, file), saved);
        }
    }
}

#[test]
fn nothing_changes_without_consent_and_nothing_is_left_after_a_removal() {
    for agent in ["claude-code", "codex", "opencode", "neovim"] {
        let home = Home::new();
        assert!(home.fail(2, &["setup", agent]).contains("--yes"));
        assert_eq!(fs::read_dir(&home.path).unwrap().count(), 1, "only the project is there");
        let plan = home.json(&["setup", agent, "--yes"]);
        let paths: Vec<_> = plan["changes"].as_array().unwrap().iter().map(|it| it["path"].as_str().unwrap()).collect();
        let texts: String = paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
        assert!(texts.contains(home.data().join("bin/keepsake").to_str().unwrap()) && !texts.contains("@KEEPSAKE@"));
        home.run(&["setup", agent, "--remove", "--yes"]);
        assert!(paths.iter().all(|path| !fs::exists(path).unwrap()), "{agent}");
        assert!(home.run(&["setup", agent, "--remove"]).contains("is not set up"));
    }
}

#[test]
fn settings_that_cannot_be_edited_are_named_and_left_alone() {
    let cases = [("claude-code", CLAUDE, "{\"a\": "), ("claude-code", CLAUDE, "[]"), ("codex", CODEX, "hooks = 1\n")];
    for (agent, file, text) in cases {
        let home = Home::new();
        write(&home, file, text);
        assert!(home.fail(1, &["setup", agent, "--yes"]).contains(file));
        assert!(read(&home, file) == text && !home.data().exists());
    }
}

#[test]
fn a_later_hook_of_the_user_stays_trusted_when_ours_goes() {
    let home = Home::new();
    home.run(&["setup", "codex", "--yes"]);
    let theirs = |place: u8| {
        let key = format!("{}:stop:{place}:0", home.path.join(CODEX).display());
        format!("[hooks.state.\"{key}\"]\ntrusted_hash = \"theirs\"\n")
    };
    write(&home, CODEX, &format!("{}\n[[hooks.Stop]]\nhooks = []\n\n{}", read(&home, CODEX), theirs(1)));
    home.run(&["setup", "codex", "--remove", "--yes"]);
    let left = read(&home, CODEX);
    assert!(left.contains(&theirs(0)) && left.matches("trusted_hash").count() == 1, "{left}");
}

#[cfg(unix)]
#[test]
fn linked_settings_stay_linked_and_the_server_mends_the_launcher() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let home = Home::new();
    let (real, link) = (write(&home, "dotfiles/settings.json", "{}\n"), home.path.join(CLAUDE));
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    fs::create_dir(link.parent().unwrap()).unwrap();
    symlink(&real, &link).unwrap();
    home.run(&["setup", "claude-code", "--yes"]);
    assert!(link.is_symlink() && read(&home, "dotfiles/settings.json").contains("keepsake"));
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);

    let launcher = home.data().join("bin/keepsake");
    fs::remove_file(&launcher).unwrap();
    symlink(home.path.join("an older version"), &launcher).unwrap();
    home.run(&["lsp"]);
    assert!(launcher.is_file());
}

#[test]
fn wrap_names_what_it_cannot_run() {
    let home = Home::new();
    assert!(home.fail(2, &["wrap", "--", "vim"]).contains("claude, codex"));
    assert!(home.fail(1, &["wrap", "--", "./codex"]).contains("Cannot run ./codex"));
}

#[test]
fn a_changed_line_is_shown_without_its_key() {
    let (home, key) = (Home::new(), crate::home::fake_key());
    write(&home, CLAUDE, &format!("{{\n  \"env\": {{ \"GITHUB_TOKEN\": \"{key}\" }}\n}}\n"));
    let shown = home.run(&["setup", "claude-code", "--yes"]);
    assert!(shown.contains("GITHUB_TOKEN") && !shown.contains(&key) && read(&home, CLAUDE).contains(&key));
}
