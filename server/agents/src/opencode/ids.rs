//! opencode's ids: a prefix, 12 hex digits of a clock, and 14 random characters.

const BASE62: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const CLOCK_MASK: u64 = (1 << 48) - 1;
const TICKS_PER_MILLISECOND: u64 = 4096;

/// Makes ids that sort in the order in which they were made.
pub struct Ids {
    clock: u64,
}

impl Ids {
    pub fn at(milliseconds: i64) -> Self {
        Self { clock: milliseconds.unsigned_abs().wrapping_mul(TICKS_PER_MILLISECOND) }
    }

    pub fn next(&mut self, prefix: &str) -> String {
        self.clock = self.clock.wrapping_add(1);
        spell(prefix, self.clock)
    }

    /// A session's clock runs backwards, so that the newest sorts first.
    pub fn session(&self) -> String {
        spell("ses", !self.clock)
    }
}

fn spell(prefix: &str, clock: u64) -> String {
    let random = uuid::Uuid::new_v4().into_bytes();
    let suffix: String = random[..14].iter().map(|byte| char::from(BASE62[usize::from(*byte) % 62])).collect();
    format!("{prefix}_{:012x}{suffix}", clock & CLOCK_MASK)
}

/// Whether `first` was made before `second`. The clock wraps every 795 days, so comparing the text is not enough.
pub fn is_before(first: &str, second: &str) -> bool {
    let clock = |id: &str| u64::from_str_radix(id.get(4..16)?, 16).ok();
    match (clock(first), clock(second)) {
        (Some(from), Some(to)) if from != to => to.wrapping_sub(from) & CLOCK_MASK < CLOCK_MASK / 2,
        _ => first < second,
    }
}

/// Whether an id can stand in a file name, a command line or a quoted SQL string.
pub fn is_plain(id: &str) -> bool {
    id.starts_with(|first: char| first.is_ascii_alphabetic())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
}
