//! What is found is gone after one redaction.
#![no_main]

use keepsake_core::secrets::{self, Redactor};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let found = secrets::in_text(text);
    found.iter().for_each(|secret| drop(secret.masked()));
    let redactor = Redactor::new(found.into_iter().map(|secret| (secret.value, secret.rule.to_owned())));
    assert_eq!(redactor.leaks(redactor.text(text).as_bytes()), None);
});
