//! Whatever was read, what is written is one digest.
#![no_main]

use keepsake_core::{Checkpoint, text};

libfuzzer_sys::fuzz_target!(|digest: &str| {
    let id = "saaaaaaaa".parse().unwrap();
    let written = Checkpoint::parse(digest).render(id, true);
    assert_eq!(text::digest_id(&written), Some(id));
    assert_eq!(written.matches("</keepsake-digest>").count(), 1);
    Checkpoint::parse(&written).render(id, true);
});
