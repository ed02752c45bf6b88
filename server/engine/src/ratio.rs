//! The bytes per token of a session that no provider has counted.

use keepsake_core::{Estimator, Session};
use xxhash_rust::xxh3::Xxh3;

use crate::store::scratch;
use crate::{Engine, Location};

impl Engine {
    /// Loading the tokenizer takes longer than any command does, so its answer is kept until the text changes.
    pub(crate) fn fit_ratio(&self, location: &Location, session: &mut Session) {
        if session.calibration.bytes_per_token.is_some() || !session.reports.is_empty() {
            return;
        }
        let mut hash = Xxh3::new();
        session.items.iter().flat_map(|item| item.texts()).for_each(|text| hash.update(text.as_bytes()));
        let (key, stamp) = (format!("ratio {}", location.path.display()), hash.digest().to_string());
        // Without a store the measure fits it, since reading must not create one.
        let Ok(Some(known)) = self.store.read(|db| scratch::cached(db, &key, &stamp).map(Some)) else { return };
        session.calibration.bytes_per_token = Some(known.unwrap_or_else(|| {
            let ratio = Estimator::from_tokenizer(&session.items).bytes_per_token;
            let stored = self.store.write(|db| scratch::put_cached(db, &key, &stamp, &ratio));
            stored.unwrap_or_else(|error| tracing::debug!("the ratio was not cached: {error}"));
            ratio
        }));
    }
}
