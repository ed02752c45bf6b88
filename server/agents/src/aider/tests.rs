use std::path::Path;

use keepsake_core::{Effect, Item, Kind, ProblemKind, Session};

use super::*;
use crate::platform::Process;

const LAUNCH: &str = "\n# aider chat started at 2027-01-02 12:00:00\n\n> aider --no-auto-commits --api-key a=b  \n";
const RESTORE: &str = "\n# aider chat started at 2027-01-02 13:00:00\n\n> aider --restore-chat-history  \n";

fn turn(prompt: &str, reply: &str) -> String {
    format!("\n#### {prompt}  \n\n{reply}\n\n> Tokens: 1.2k sent, 4 received.  \n")
}

fn read(parts: &[&str]) -> Session {
    read::session(parts.concat().as_bytes(), 0)
}

fn texts(session: &Session, kind: Kind) -> Vec<&str> {
    session.items.iter().filter(|item| item.kind == kind).map(|item| &*item.text).collect()
}

#[test]
fn a_reply_keeps_markdown_that_looks_like_the_log() {
    let reply = "Intro.\n\n> a quote  \n> that goes on  \n\nThen:\n\n#### A heading  \n# comment\n> Tokens: none";
    let session = read(&[LAUNCH, &turn("One", reply), &turn("Two", "> Quoted first.\n\n#### Step")]);
    assert_eq!(texts(&session, Kind::Prompt), ["One", "Two"]);
    assert_eq!(texts(&session, Kind::Answer), [reply, "> Quoted first.\n\n#### Step"]);
    let session = read(&[LAUNCH, &turn("One", "#### Step one\nDo this.")]);
    assert_eq!(texts(&session, Kind::Answer), ["#### Step one\nDo this."]);
}

#[test]
fn usage_is_read_with_its_cache_fields_and_a_cost_on_the_next_line() {
    let usage = "> Tokens: 12k sent, 2.1k cache write, 9k cache hit, 1.5k received.\nCost: $0.01 message.  \n";
    let reply = "\n#### Go  \n\n<thinking-content-7b>\nHm.\n</thinking-content-7b>\n\nDone.\n\n";
    let session = read(&[LAUNCH, reply, usage, "\n#### More  \n"]);
    assert_eq!(texts(&session, Kind::Answer), ["Done."]);
    assert_eq!((session.reports[0].input, session.reports[0].output), (12_000, Some(1_500)));
    assert!(session.mid_turn);
}

#[test]
fn a_restore_brings_back_cleared_text_and_keeps_its_ids() {
    let clear = "\n#### /clear  \n> All chat history cleared.  \n";
    let chat = [LAUNCH, &turn("continue", "1"), clear, &turn("continue", "2")].concat();
    let (live, restored) = (read(&[&chat]), read(&[&chat, RESTORE]));
    assert_eq!((texts(&live, Kind::Answer), live.reports.len()), (vec!["2"], 1));
    assert_eq!((texts(&restored, Kind::Answer), restored.reports.len()), (vec!["1", "2"], 0));
    assert_eq!(restored.index_of(live.items[0].id), Some(3));

    assert!(read(&[&chat, RESTORE, clear]).items.is_empty());
    let asked = read(&[&chat, RESTORE, clear, "\n#### /ask why?  \n", &turn("why?", "3")]);
    assert_eq!(texts(&asked, Kind::Answer), ["1", "2", "3"]);
}

#[test]
fn a_request_that_was_too_long_is_a_problem_until_one_succeeds() {
    let refused = "\n#### Go  \n> Input tokens: ~40,000 of 32,000 -- possibly exhausted context window!  \n";
    assert_eq!(read(&[LAUNCH, refused]).problems[0].kind, ProblemKind::Overflow);
    assert_eq!(read(&[LAUNCH, refused, &turn("Again", "Ok")]).problems[0].kind, ProblemKind::Notice);
}

#[test]
fn written_text_reads_back_exactly() {
    let awkward =
        ["/clear", "two spaces  \n\n#### x\n> y\n", "a\r\nb\rc\u{2028}# d\r", " # one\n# two\n> keepsake: prompt"];
    let kinds = [Kind::Prompt, Kind::Answer, Kind::Instructions];
    let history: Vec<_> = kinds.iter().flat_map(|kind| awkward.map(|text| Item::new(*kind, &[], text))).collect();
    let successor = Successor {
        source: None,
        cwd: Path::new("."),
        title: None,
        history: &history,
        tokens: 0,
        redactor: &keepsake_core::secrets::Redactor::NONE,
    };
    let read = Aider.read_draft(&write::draft(&successor).unwrap()).unwrap();
    let view = |items: &[Item]| items.iter().map(|item| (item.kind, item.text.clone())).collect::<Vec<_>>();
    assert_eq!(view(&read), view(&history));
}

#[test]
fn a_successor_is_listed_and_launched_like_its_source_and_stays_one_session() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().canonicalize().unwrap();
    let environment = Environment::at(&folder);
    let notices = "> Main model: gpt-4o with diff edit format  \n> Added a b.py to the chat.  \n> Added gone.py to the chat.  \n\
        > Added c.py to the chat  \n> Added d.md to the chat (read-only).  \n> Removed c.py from the chat  \n";
    let log = [LAUNCH, notices, &turn("Go", "Done."), "> Applied edit to a b.py  \n"].concat();
    for (name, text) in [(".aider.chat.history.md", log.as_str()), ("a b.py", ""), ("c.py", ""), ("d.md", "")] {
        std::fs::write(folder.join(name), text).unwrap();
    }
    let find = || Aider.find(&environment, Scope::Folder(&folder)).unwrap();
    let mut location = find().remove(0);
    for generation in 2..4 {
        let session = Aider.open(&environment, &location).refresh().unwrap().unwrap();
        assert_eq!(session.items[1].effects, [Effect::Edit { path: folder.join("a b.py").display().to_string() }]);
        let source = Some((&location, &session));
        let successor = Successor {
            source,
            cwd: &folder,
            title: None,
            history: &session.items,
            tokens: 0,
            redactor: &keepsake_core::secrets::Redactor::NONE,
        };
        let draft = Aider.draft(&environment, &successor).unwrap();
        assert_eq!(
            Aider.resume_command(&successor, &draft).unwrap()[3..].join("|"),
            "--restore-chat-history|--max-chat-history-tokens|128000|--model|gpt-4o|--no-auto-commits|--file|a b.py|--read|d.md"
        );
        location = Aider.publish(&environment, &successor, &draft).unwrap();
        assert_eq!(find().len(), generation);
    }
    let resumed = [std::fs::read_to_string(&location.path).unwrap(), RESTORE.to_owned(), turn("Next", "Ok.")];
    std::fs::write(&location.path, resumed.concat()).unwrap();
    assert_eq!(find().len(), 3);
    let session = Aider.open(&environment, &location).refresh().unwrap().unwrap();
    assert_eq!(texts(&session, Kind::Prompt), ["Go", "Next"]);
}

#[test]
fn a_process_is_tied_to_the_file_that_it_logs_to() {
    let file = |line: &str| {
        let arguments = line.split(' ').map(str::to_owned).collect();
        find::history_file(&Process { arguments, cwd: Some("/nowhere".into()), started: 0 })
    };
    assert_eq!(file("/bin/python3.11 /bin/aider"), Some("/nowhere/.aider.chat.history.md".into()));
    assert_eq!(file("aider --chat-history-file h.md x.py"), Some("/nowhere/h.md".into()));
    assert_eq!(file("aider --chat-history-file=/h.md x.py"), Some("/h.md".into()));
    assert_eq!(file("vim aider.md"), None);
}

#[test]
fn a_chat_that_another_has_followed_does_not_change_when_the_file_grows() {
    let folder = tempfile::tempdir().unwrap();
    let (environment, path) = (Environment::at(folder.path()), folder.path().join(".aider.chat.history.md"));
    let mut text = [LAUNCH, &turn("One", "1"), &LAUNCH.replace("12:00", "14:00"), &turn("Two", "2")].concat();
    std::fs::write(&path, &text).unwrap();
    let chats = find::sessions(&environment, Scope::Folder(&folder.path().canonicalize().unwrap()));
    let mut readers: Vec<_> = chats.iter().map(|chat| Aider.open(&environment, chat)).collect();
    let mut changed = || readers.iter_mut().map(|reader| reader.refresh().unwrap().is_some()).collect::<Vec<_>>();
    assert_eq!(changed(), [true, true]);
    text += &turn("Three", "3");
    std::fs::write(&path, &text).unwrap();
    assert_eq!(changed(), [true, false]);
}
