//! Token counts for text that no provider has counted.

use crate::{Image, Item, Kind};

/// The framing that providers put around a message, a call and a result.
const MESSAGE_TOKENS: f64 = 4.0;
const CALL_TOKENS: f64 = 20.0;
const RESULT_TOKENS: f64 = 25.0;
/// Providers scale images down to about this many tokens, at 750 pixels each.
const IMAGE_TOKENS: f64 = 1_600.0;
/// The tokenizer panics on very long runs of one character, so it gets pieces.
const PIECE_BYTES: usize = 64 << 10;
/// Beyond this, the tokenizer sees an even sample.
const SAMPLE_BYTES: usize = 512 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimator {
    pub bytes_per_token: f64,
}

/// Text still to be converted, and tokens that do not depend on the conversion.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bulk {
    pub bytes: f64,
    pub fixed_tokens: f64,
}

impl Bulk {
    /// The part of an item that the model wrote.
    pub fn written(item: &Item) -> Self {
        match (&item.call, item.kind) {
            (Some(call), _) => Self { bytes: (call.name.len() + call.input.len()) as f64, fixed_tokens: CALL_TOKENS },
            (None, Kind::Answer | Kind::Reasoning) => Self { bytes: item.text.len() as f64, fixed_tokens: 1.0 },
            _ => Self::default(),
        }
    }

    /// The part of an item that the model was given.
    pub fn given(item: &Item) -> Self {
        let framing = match item.outcome() {
            Some(crate::Outcome::Pending) => return Self::default(),
            Some(_) => RESULT_TOKENS,
            None if item.kind.is_from_model() => return Self::default(),
            None => MESSAGE_TOKENS,
        };
        Self {
            bytes: item.text.len() as f64,
            fixed_tokens: framing + item.images.iter().map(image_tokens).sum::<f64>(),
        }
    }
}

fn image_tokens(image: &Image) -> f64 {
    image.size.map_or(IMAGE_TOKENS, |(width, height)| (f64::from(width) * f64::from(height) / 750.0).min(IMAGE_TOKENS))
}

impl Estimator {
    /// Fits the ratio with the tokenizer, which takes about 130 ms to load. For sessions that offer nothing better.
    pub fn from_tokenizer(items: &[Item]) -> Self {
        let texts = || items.iter().flat_map(Item::texts);
        let share = (SAMPLE_BYTES as f64 / texts().map(str::len).sum::<usize>() as f64).min(1.0);
        let samples = texts().map(|text| crate::text::start(text, (text.len() as f64 * share).ceil() as usize));
        let (bytes, tokens) = samples.fold((0, 0), |sum, text| (sum.0 + text.len(), sum.1 + count_tokens(text)));
        Self { bytes_per_token: if tokens == 0 { 4.0 } else { bytes as f64 / tokens as f64 } }
    }

    pub fn item(self, item: &Item) -> u64 {
        (self.bulk(Bulk::written(item)) + self.bulk(Bulk::given(item))).round() as u64
    }

    pub fn text(self, text: &str) -> u64 {
        (text.len() as f64 / self.bytes_per_token).ceil() as u64
    }

    /// How many bytes of text make this many tokens.
    pub fn bytes(self, tokens: u64) -> usize {
        (tokens as f64 * self.bytes_per_token) as usize
    }

    pub(crate) fn bulk(self, bulk: Bulk) -> f64 {
        bulk.bytes / self.bytes_per_token + bulk.fixed_tokens
    }
}

/// An exact count in the o200k encoding, which is an estimate for other providers' models.
pub fn count_tokens(mut text: &str) -> u64 {
    let mut tokens = 0;
    while !text.is_empty() {
        let (piece, rest) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
        tokens += tiktoken_rs::o200k_base_singleton().count_ordinary(piece) as u64;
        text = rest;
    }
    tokens
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_megabyte_of_spaces_is_counted() {
        assert!((5_000..20_000).contains(&super::count_tokens(&" ".repeat(1_000_000))));
    }
}
