//! What a shell command did to files, for agents whose models read, search and edit through the shell.
//!
//! It recognises common forms and guesses nothing: a path that the shell would expand is left out.

use std::path::{Component, Path, PathBuf};

use keepsake_core::Effect;

/// Past this the folder counts as unknown, or a long chain of `cd` would take quadratic time and memory.
const LONGEST_FOLDER: usize = 1024;

/// The reads, searches and edits in a command line, and an [`Effect::Command`] if it does more than read and search.
pub fn effects(line: &str, cwd: Option<&Path>) -> Vec<Effect> {
    let (mut effects, mut cwd, mut only_looks) = (Vec::new(), cwd.map(Path::to_owned), true);
    for pipeline in pipelines(line) {
        let Some((first, filters)) = pipeline.split_first() else { continue };
        if let ("cd", [folder]) = (first.program(), first.arguments()) {
            let is_known = |path: &String| is_literal(folder) && folder != "-" && path.len() <= LONGEST_FOLDER;
            cwd = Some(absolute(folder, cwd.as_deref())).filter(is_known).map(Into::into);
            continue;
        }
        let resolve = |path: &&str| is_literal(path).then(|| absolute(path, cwd.as_deref()));
        let written: Vec<_> = pipeline.iter().flat_map(Simple::written).collect();
        let is_shown = written.is_empty() && filters.iter().all(|filter| filter.read().is_some());
        if let Some((paths, whole)) = first.read().filter(|_| is_shown) {
            let whole = whole && filters.is_empty();
            only_looks &= paths.iter().all(|path| is_literal(path));
            effects.extend(paths.iter().filter_map(resolve).map(|path| Effect::Read { path, whole }));
        } else if let Some(query) = first.query().filter(|_| is_shown) {
            effects.push(Effect::Search { query: query.to_owned() });
        } else {
            only_looks = false;
            effects.extend(written.iter().filter_map(resolve).map(|path| Effect::Edit { path }));
        }
    }
    if !only_looks || effects.is_empty() {
        effects.push(Effect::Command { line: line.to_owned(), exit: None });
    }
    effects
}

/// The files that a patch in the `*** Update File:` format changes.
pub fn patch_edits(patch: &str, cwd: Option<&Path>) -> Vec<Effect> {
    let edit = |line: &str| {
        let (verb, path) = line.strip_prefix("*** ")?.split_once(':')?;
        let changes = matches!(verb, "Add File" | "Update File" | "Delete File" | "Move to");
        changes.then(|| Effect::Edit { path: absolute(path.trim(), cwd) })
    };
    patch.lines().filter_map(edit).collect()
}

/// A path from the root where `cwd` is known, without `.` and `..`. It does not look at the disk.
pub fn absolute(path: &str, cwd: Option<&Path>) -> String {
    let Some(cwd) = cwd.filter(|_| !path.starts_with('~')) else { return path.to_owned() };
    let mut resolved = PathBuf::new();
    for component in cwd.join(path).components() {
        if component != Component::ParentDir || !resolved.pop() {
            resolved.push(component);
        }
    }
    resolved.to_string_lossy().into_owned()
}

fn is_literal(path: &str) -> bool {
    !path.is_empty() && !path.contains(['$', '*', '?', '`', '{'])
}

/// One program with its arguments, and the files that its output is redirected to.
#[derive(Default)]
struct Simple {
    words: Vec<String>,
    outputs: Vec<String>,
}

impl Simple {
    fn program(&self) -> &str {
        self.words.first().and_then(|word| word.rsplit('/').next()).unwrap_or_default()
    }

    fn arguments(&self) -> &[String] {
        self.words.get(1..).unwrap_or_default()
    }

    fn has_option(&self, prefixes: &[&str]) -> bool {
        self.arguments().iter().any(|word| prefixes.iter().any(|prefix| word.starts_with(prefix)))
    }

    /// The arguments that are neither options nor the values of the options in `with_value`.
    fn operands(&self, with_value: &[&str]) -> Vec<&str> {
        let (mut words, mut operands) = (self.arguments().iter().map(String::as_str), Vec::new());
        while let Some(word) = words.next() {
            if word == "--" {
                operands.extend(&mut words);
            } else if with_value.contains(&word) {
                words.next();
            } else if !word.is_empty() && !word.starts_with('-') {
                operands.push(word);
            }
        }
        operands
    }

    fn sed_files(&self) -> Vec<&str> {
        let script_is_operand = !self.has_option(&["-e", "-f"]);
        self.operands(&["-e", "-f"]).into_iter().skip(usize::from(script_is_operand)).collect()
    }

    fn edits_in_place(&self) -> bool {
        self.program() == "sed" && self.has_option(&["-i", "-Ei", "--in-place"])
    }

    /// The files that it prints, and whether it prints all of each.
    fn read(&self) -> Option<(Vec<&str>, bool)> {
        match self.program() {
            "cat" => Some((self.operands(&[]), true)),
            "nl" => Some((self.operands(&["-b", "-n", "-s", "-v", "-w"]), true)),
            "head" | "tail" => Some((self.operands(&["-n", "-c"]), false)),
            "sed" if !self.edits_in_place() => Some((self.sed_files(), false)),
            _ => None,
        }
    }

    fn query(&self) -> Option<&str> {
        const WITH_VALUE: &[&str] =
            &["-g", "--glob", "-t", "--type", "-A", "-B", "-C", "-m", "-f", "--include", "--exclude", "--context"];
        let before_query = match (self.program(), self.arguments().first().map(String::as_str)) {
            ("rg" | "grep" | "egrep", _) if !self.has_option(&["--files"]) => 0,
            ("git", Some("grep")) => 1,
            _ => return None,
        };
        self.operands(WITH_VALUE).get(before_query).copied()
    }

    fn written(&self) -> Vec<&str> {
        let mut paths = match self.program() {
            "tee" => self.operands(&[]),
            _ if self.edits_in_place() => self.sed_files(),
            _ => Vec::new(),
        };
        paths.extend(self.outputs.iter().map(String::as_str));
        paths.retain(|path| !path.starts_with("/dev/"));
        paths
    }
}

fn pipelines(line: &str) -> Vec<Vec<Simple>> {
    let (mut pipelines, mut pipeline, mut simple) = (Vec::new(), Vec::new(), Simple::default());
    let (mut rest, mut here_documents) = (line, Vec::<String>::new());
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\r']);
        let after_descriptor = rest.strip_prefix(['1', '2', '&']).unwrap_or(rest);
        if let Some(after) = rest.strip_prefix("\\\n") {
            rest = after;
        } else if rest.starts_with('#') {
            rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
        } else if let Some(after) = after_descriptor.strip_prefix(">&") {
            (_, rest) = word(after);
        } else if after_descriptor.starts_with('>') {
            let (target, after) = word(after_descriptor.trim_start_matches('>'));
            simple.outputs.extend((!rest.starts_with('2')).then_some(target));
            rest = after;
        } else if rest.starts_with('<') {
            let (source, after) = word(rest.trim_start_matches(['<', '-']));
            here_documents.extend((rest.starts_with("<<") && !rest.starts_with("<<<")).then_some(source));
            rest = after;
        } else if rest.is_empty() || rest.starts_with(['|', '&', ';', '\n', '(', ')']) {
            pipeline.extend(Some(std::mem::take(&mut simple)).filter(|simple| !simple.words.is_empty()));
            if !rest.starts_with('|') || rest.starts_with("||") {
                pipelines.push(std::mem::take(&mut pipeline));
            }
            if rest.is_empty() {
                return pipelines;
            }
            let ends_line = rest.starts_with('\n');
            rest = rest.strip_prefix("||").unwrap_or(&rest[1..]);
            for delimiter in here_documents.extract_if(.., |_| ends_line) {
                let body = rest.split_inclusive('\n').take_while(|line| line.trim() != delimiter);
                rest = &rest[body.map(str::len).sum()..];
                rest = rest.split_once('\n').map_or("", |(_, after)| after);
            }
        } else {
            let (text, after) = word(rest);
            simple.words.push(text);
            rest = after;
        }
    }
}

/// The next word without its quotes, and what follows it.
fn word(text: &str) -> (String, &str) {
    let text = text.trim_start_matches([' ', '\t']);
    let (mut quote, mut is_escaped, mut depth) = (None, false, 0_u32);
    let end = text.char_indices().find(|&(at, character)| {
        match (character, quote) {
            _ if is_escaped => is_escaped = false,
            (_, Some(open)) if character == open => quote = None,
            ('\\', None | Some('"')) => is_escaped = true,
            (_, Some(_)) => {}
            ('\'' | '"' | '`', None) => quote = Some(character),
            ('(', None) if depth > 0 || text[..at].ends_with('$') => depth += 1,
            (')', None) if depth > 0 => depth -= 1,
            _ => return depth == 0 && " \t\r\n|&;<>()".contains(character),
        }
        false
    });
    let (raw, after) = text.split_at(end.map_or(text.len(), |(at, _)| at));
    (shlex::split(raw).map_or_else(|| raw.to_owned(), |words| words.join(" ")), after)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_chain_of_folders_gives_no_long_path() {
        let found = effects(&"cd folder; cat a; ".repeat(400), Some(Path::new("/w")));
        assert!(found.iter().all(|effect| matches!(effect, Effect::Read { path, .. } if path.len() < 1_100)));
    }

    #[test]
    fn commands_are_recognised() {
        let cases = [
            ("cat a.rs ../b.rs", "whole /w/shop/a.rs, whole /w/b.rs"),
            ("sed -n '1,20p' 'my file.rs' 2>/dev/null", "part /w/shop/my file.rs"),
            ("nl -ba ./a.rs | sed -n '5,9p'", "part /w/shop/a.rs"),
            ("cd src && head -n 5 a.rs; tail -3 /etc/x", "part /w/shop/src/a.rs, part /etc/x"),
            ("rg -n -g '*.go' \"a|b\" . | head", "search a|b"),
            ("git grep -n needle || cat a # cat b", "search needle, whole /w/shop/a"),
            ("cat a.rs && cargo test 2>&1 | tail", "whole /w/shop/a.rs, command"),
            ("cat > a.sh <<'EOF'\ncat b > c\nEOF\ncat d", "edit /w/shop/a.sh, whole /w/shop/d, command"),
            ("sed -i '' 's/a/b/' a.rs", "edit /w/shop/a.rs, command"),
            ("echo 'cat a > b' | tee -a log >/dev/null", "edit /w/shop/log, command"),
            ("cat a.rs | wc -l", "command"),
            ("cat $(ls | head -1) *.rs", "command"),
            ("cd \"$ROOT\" && cat a.rs", "whole a.rs"),
            ("echo \"é", "command"),
            ("", "command"),
        ];
        for (line, expected) in cases {
            let found = effects(line, Some(Path::new("/w/shop"))).into_iter().map(|effect| match effect {
                Effect::Read { path, whole } => format!("{} {path}", if whole { "whole" } else { "part" }),
                Effect::Edit { path } => format!("edit {path}"),
                Effect::Search { query } => format!("search {query}"),
                _ => "command".to_owned(),
            });
            assert_eq!(found.collect::<Vec<_>>().join(", ").replace('\\', "/"), expected, "{line}");
        }
    }
}
