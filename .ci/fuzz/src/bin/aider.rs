#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| keepsake_fuzz::read_and_compact("aider", ".aider.chat.history.md", bytes));
