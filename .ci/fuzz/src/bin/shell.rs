#![no_main]

libfuzzer_sys::fuzz_target!(|line: &str| {
    assert!(!keepsake_agents::shell::effects(line, Some("/work".as_ref())).is_empty());
});
