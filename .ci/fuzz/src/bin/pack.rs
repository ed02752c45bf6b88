//! A pack that can be imported can be shown, exported and imported again.
#![no_main]

use std::sync::LazyLock;

use keepsake_engine::{Engine, Environment};
use keepsake_fuzz::{HOME, save};

static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::new(Environment::at(HOME.path()), HOME.path(), HOME.path()));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(pack) = ENGINE.read_pack(&save("pack.toml", bytes)) {
        let again = ENGINE.read_pack(&save("pack.toml", pack.to_file().unwrap().as_bytes())).unwrap();
        assert_eq!(again.sections().len(), pack.sections().len());
    }
});
