//! A scratch user with a project, and a Claude Code transcript that a test can grow.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

pub struct Home {
    _folder: tempfile::TempDir,
    pub path: PathBuf,
    pub project: PathBuf,
}

impl Home {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().canonicalize().unwrap();
        fs::create_dir(path.join("shop")).unwrap();
        Self { _folder: folder, project: path.join("shop"), path }
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_keepsake"));
        command.args(arguments).env_clear().current_dir(&self.project).stdin(Stdio::null());
        command.env("HOME", &self.path).env("KEEPSAKE_HOME", self.data());
        command
    }

    /// Holds the store and the user's `config.toml`.
    pub fn data(&self) -> PathBuf {
        self.path.join("keepsake")
    }

    pub fn try_run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// Runs a command with `input` on its stdin.
    pub fn pipe(&self, arguments: &[&str], input: &[u8]) -> Output {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input).and_then(|()| std::io::Seek::rewind(&mut file)).unwrap();
        self.command(arguments).stdin(file).output().unwrap()
    }

    /// Stdout, of a command that must succeed.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        let output = self.try_run(arguments);
        assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[arguments, &["--json"]].concat())).unwrap()
    }

    /// Stderr, of a command that must end with this code.
    #[track_caller]
    pub fn fail(&self, code: i32, arguments: &[&str]) -> String {
        let output = self.try_run(arguments);
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(code), "{arguments:?}: {stderr}");
        stderr
    }

    /// Compacts the session in a file, and gives the new one's file.
    #[track_caller]
    pub fn compact_file(&self, path: &Path) -> PathBuf {
        let outcome = self.json(&["compact", "--apply", "--new-session", "-s", path.to_str().unwrap()]);
        outcome["session"]["path"].as_str().unwrap_or_else(|| panic!("{}", outcome["warnings"])).into()
    }

    /// An empty transcript, where the agent would keep it.
    pub fn transcript(&self, id: &str) -> Transcript {
        let name = self.project.to_string_lossy().replace(|character: char| !character.is_ascii_alphanumeric(), "-");
        let folder = self.path.join(".claude/projects").join(name);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("{id}.jsonl")), "").unwrap();
        self.resume(&folder.join(format!("{id}.jsonl")))
    }

    /// Goes on with a transcript that exists.
    pub fn resume(&self, path: &Path) -> Transcript {
        let text = fs::read_to_string(path).unwrap();
        let last = text
            .lines()
            .rev()
            .find_map(|line| Some(serde_json::from_str::<Value>(line).ok()?["uuid"].as_str()?.to_owned()));
        Transcript {
            path: path.to_owned(),
            project: self.project.clone(),
            parent: last,
            records: 0,
            tokens: 12_000 + text.len() / 4,
        }
    }

    /// Whether any file of ours holds `text`, as it stands or in a zstd frame.
    pub fn stores(&self, text: &str) -> bool {
        let holds = |bytes: &[u8]| bytes.windows(text.len()).any(|window| window == text.as_bytes());
        let mut folders = vec![self.data()];
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()) {
                let Ok(bytes) = fs::read(&path).map_err(|_| folders.push(path)) else { continue };
                let frames = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(&[0x28, 0xb5, 0x2f, 0xfd]));
                let unpack = |at: usize| {
                    let mut unpacked = Vec::new();
                    let _ = std::io::copy(&mut zstd::Decoder::new(&bytes[at..]).unwrap().single_frame(), &mut unpacked);
                    unpacked
                };
                if holds(&bytes) || frames.map(unpack).any(|unpacked| holds(&unpacked)) {
                    return true;
                }
            }
        }
        false
    }
}

pub struct Transcript {
    pub path: PathBuf,
    project: PathBuf,
    /// The record that the next one hangs on. Set it to rewind.
    pub parent: Option<String>,
    records: usize,
    tokens: usize,
}

impl Transcript {
    fn next_name(&self) -> String {
        format!("{}-{}", self.path.file_stem().unwrap().to_string_lossy(), self.records)
    }

    pub fn record(&mut self, mut record: Value) -> &mut Self {
        let uuid = self.next_name();
        record["parentUuid"] = json!(self.parent.replace(uuid.clone()));
        (record["uuid"], record["cwd"], record["timestamp"]) =
            (json!(uuid), json!(self.project), json!(jiff::Timestamp::now()));
        self.tokens += record["message"]["content"].to_string().len() / 4;
        self.records += 1;
        let mut file = fs::OpenOptions::new().append(true).open(&self.path).unwrap();
        file.write_all(format!("{record}\n").as_bytes()).unwrap();
        self
    }

    fn respond(&mut self, block: &Value) -> &mut Self {
        let usage = json!({"input_tokens": self.tokens, "output_tokens": block.to_string().len() / 4});
        let message = json!({"id": self.next_name(), "role": "assistant", "model": "claude-opus-4-6", "content": [block], "usage": usage});
        self.record(json!({"type": "assistant", "message": message}))
    }

    pub fn prompt(&mut self, text: &str) -> &mut Self {
        self.record(json!({"type": "user", "message": {"role": "user", "content": text}}))
    }

    pub fn answer(&mut self, text: &str) -> &mut Self {
        self.respond(&json!({"type": "text", "text": text}))
    }

    pub fn tool(&mut self, name: &str, input: Value, result: &str) -> &mut Self {
        let id = self.next_name();
        self.respond(&json!({"type": "tool_use", "id": id, "name": name, "input": input}));
        let block = json!({"type": "tool_result", "tool_use_id": id, "content": result});
        self.record(json!({"type": "user", "message": {"role": "user", "content": [block]}, "toolUseResult": result}))
    }

    pub fn read(&mut self, file: &str, result: &str) -> &mut Self {
        self.tool("Read", json!({"file_path": self.project.join(file)}), result)
    }

    /// Turns that each read about 5,000 tokens.
    pub fn work(&mut self, turns: usize) -> &mut Self {
        for _ in 0..turns {
            let name = format!("part{}", self.records);
            self.prompt(&format!("Look at {name}."))
                .read(&format!("{name}.py"), &source(&name))
                .answer(&format!("I have seen {name}."));
        }
        self
    }

    /// The agent's own compaction.
    pub fn compact(&mut self, summary: &str) -> &mut Self {
        let facts = json!({"trigger": "auto", "preTokens": self.tokens});
        (self.parent, self.tokens) = (None, 12_000);
        self.record(json!({"type": "system", "subtype": "compact_boundary", "compactMetadata": facts}));
        self.record(json!({"type": "user", "isCompactSummary": true, "message": {"role": "user", "content": summary}}))
    }
}

/// A file under `tests/fixtures`, or the only one in a folder there.
pub fn fixture(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name);
    fs::read_dir(&path).map_or(path, |mut entries| entries.next().unwrap().unwrap().path())
}

pub fn source(name: &str) -> String {
    (0..500).map(|line| format!("def {name}_step(x): return x + {line} # é\n")).collect()
}

/// Built here, so that the repository holds nothing that looks like a key.
pub fn fake_key() -> String {
    let characters = (0..36_u32).map(|place| char::from_digit((place * place * 7 + place * 11 + 3) % 36, 36).unwrap());
    let mixed: String = characters
        .enumerate()
        .map(|(place, letter)| if place % 3 == 0 { letter.to_ascii_uppercase() } else { letter })
        .collect();
    format!("gh{}_{mixed}", 'p')
}
