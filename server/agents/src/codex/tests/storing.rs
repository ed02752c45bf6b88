use keepsake_core::State;

use super::*;
use crate::Readiness;
use crate::codex::store;

fn numbered(first: u64, records: &[Value]) -> Vec<Value> {
    let mut records = records.to_vec();
    records.iter_mut().zip(first..).for_each(|(record, ordinal)| record["ordinal"] = ordinal.into());
    records
}

fn heir(base: &str, ordinal: u64, text: &str) -> Vec<Value> {
    let base = json!({"thread_id": base, "end_ordinal_exclusive": ordinal, "end_byte_offset": 1});
    numbered(ordinal, &[meta("a", json!({"history_base": base})), message("user", text), message("user", "Undone.")])
}

#[test]
fn a_reader_follows_its_thread_through_reverts_archiving_and_compression() {
    let home = Home::new();
    let first =
        home.write("a", &numbered(0, &[meta("a", json!({})), message("user", "1"), message("user", "Undone.")]));
    let mut reader = home.open("a");
    assert_eq!(reader.refresh().unwrap().unwrap().items.len(), 2);
    home.write("a_r1", &heir("a", 2, "2"));
    let newest = home.path("sessions/2027/01/03/rollout-2027-01-03T09-00-00-a_r2.jsonl");
    append(&newest, &heir("r1", 4, "3"));
    let expected = ["prompt: 1", "prompt: 2", "prompt: 3", "prompt: Undone."];
    assert_eq!(outline(&reader.refresh().unwrap().unwrap().items), expected);
    assert_eq!(Codex.find(&home.environment, Scope::Machine).unwrap().len(), 1);

    for path in [&first, &newest] {
        let packed = home.path(&format!("archived_sessions/{}.zst", path.file_name().unwrap().display()));
        fs::write(packed, zstd::encode_all(&fs::read(path).unwrap()[..], 0).unwrap()).unwrap();
        fs::remove_file(path).unwrap();
    }
    assert_eq!(outline(&reader.refresh().unwrap().unwrap().items), expected);
    assert!(reader.refresh().unwrap().is_none());
}

#[test]
fn a_revert_counts_from_its_first_record() {
    let home = Home::new();
    home.write("a", &numbered(0, &[meta("a", json!({})), message("user", "1")]));
    let (mut reader, reverted) = (home.open("a"), home.write("a_r1", &[]));
    assert_eq!((reader.refresh().unwrap().unwrap().items.len(), home.read("a").items.len()), (1, 1));
    append(&reverted, &heir("a", 2, "2"));
    assert_eq!(reader.refresh().unwrap().unwrap().items.len(), 3);
}

#[test]
fn records_that_share_a_number_count_unless_they_are_the_same() {
    let home = Home::new();
    home.write("a", &numbered(0, &[meta("a", json!({})), message("user", "1")]));
    (0..2).for_each(|_| drop(home.write("a", &numbered(1, &[message("user", "2")]))));
    assert_eq!(home.read("a").items.iter().map(|item| &*item.text).collect::<Vec<_>>(), ["1", "2"]);
}

#[test]
fn a_missing_or_circular_start_is_reported() {
    for base in ["gone", "a"] {
        let home = Home::new();
        home.write("a", &heir(base, 2, "2"));
        assert!(home.read("a").problems[0].message.contains(&format!("rollout {base}, which is missing")));
    }
}

#[test]
fn a_compressed_file_is_refused_past_the_limit() {
    let home = Home::new();
    let path = home.path("big.jsonl.zst");
    fs::write(&path, zstd::encode_all(&vec![b' '; 2 << 20][..], 0).unwrap()).unwrap();
    assert!(store::open(&path, 1 << 20).err().unwrap().to_string().contains("limit of 1 MiB"));
}

#[test]
fn a_thread_is_live_only_while_its_lock_is_held() {
    let home = Home::new();
    home.write("a", &[meta("a", json!({}))]);
    let location = home.locate("a");
    let states = || Codex.states(&home.environment, &[(&location, false), (&location, true)]);
    let lock = fs::File::create(home.path("thread-writer-locks/a.lock")).unwrap();
    assert_eq!(states(), [State::Ended, State::Ended], "a crash leaves the file behind");
    lock.try_lock().expect("the probe let go");
    assert_eq!(states(), [State::Idle, State::Busy]);
}

#[test]
fn names_and_settings_come_from_the_store() {
    let home = Home::new();
    home.write("a", &[meta("a", json!({}))]);
    let names = ["Old", "New"].map(|name| json!({"id": "a", "thread_name": name}));
    append(&home.path("session_index.jsonl"), &names);
    let compacts_at = |limit: u64| {
        let settings = format!("model_context_window = 100000\nmodel_auto_compact_token_limit = {limit}");
        fs::write(home.path("config.toml"), settings).unwrap();
        Codex.compacts_at(&home.environment, &home.read("a"), 95_000)
    };
    assert_eq!([compacts_at(50_000), compacts_at(99_000)], [Some(50_000), Some(90_000)]);
    assert_eq!(home.read("a").title.as_deref(), Some("New"));
}

#[test]
fn the_live_route_says_why_it_is_closed() {
    let paginated = || meta("a", json!({"history_mode": "paginated"}));
    let cases = [
        (vec![meta("a", json!({}))], "older format"),
        (vec![paginated(), message("user", "Injected.")], "before its first turn"),
        (vec![paginated(), event("task_started", json!({})), message("user", "Go.")], "not running"),
    ];
    for (records, expected) in cases {
        let home = Home::new();
        home.write("a", &records);
        let readiness = Codex.live_route().unwrap().readiness(&home.environment, &home.locate("a"), &home.read("a"));
        assert!(matches!(&readiness, Readiness::Unavailable(reason) if reason.contains(expected)), "{readiness:?}");
    }
}
