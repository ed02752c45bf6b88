//! Judging a candidate value, and the byte tests that the matchers share.

/// Words that fill the place of a credential in examples, defaults and code.
const STAND_INS: &str = "access admin anon api app auth bar basic bearer bool boolean change changeit changeme client \
    database db default demo dev disabled dummy empty enabled enter example fake false foo goes guest here hidden id in \
    insert invalid it jwt key local masked me minioadmin mock my mypassword mysecret mysecretpassword mysql new nil no \
    none not null old optional or pass passwd password paste postgres private prod production put pw pwd random real \
    redis refresh replace required root sample secret secure set some str string test testing the this todo token true \
    undefined unset user username valid value with wrong yes";

pub(super) fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

pub(super) fn is_url_safe(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')
}

/// Where the run of accepted bytes that starts at `from` ends.
pub(super) fn run_end(text: &str, from: usize, accept: impl Fn(u8) -> bool) -> usize {
    from + text.as_bytes()[from..].iter().take_while(|byte| accept(**byte)).count()
}

/// Where the run of at most `limit` accepted ASCII bytes that ends at `to` starts. The letter of a `\n` is left out.
pub(super) fn run_start(text: &str, to: usize, limit: usize, accept: impl Fn(u8) -> bool) -> usize {
    let start = to - text.as_bytes()[..to].iter().rev().take(limit).take_while(|byte| accept(**byte)).count();
    start + usize::from(start < to && ends_with_escape(&text[..=start]))
}

fn ends_with_escape(text: &str) -> bool {
    matches!(text.as_bytes(), [.., b'\\', b'n' | b'r' | b't'])
}

/// Whether a word may start at `at`. An escape or a colour code before it ends in a letter, but is no part of it.
pub(super) fn starts_word(text: &str, at: usize) -> bool {
    match &text.as_bytes()[..at] {
        [.., b'%', _, _] | [.., b'\\', b'u', _, _, _, _] => true,
        [.., b'[', b'm'] | [.., b'[' | b';', b'0'..=b'9', b'm'] | [.., b'[' | b';', _, b'0'..=b'9', b'm'] => true,
        [.., last] => !last.is_ascii_alphanumeric() || ends_with_escape(&text[..at]),
        [] => true,
    }
}

pub(super) fn has_letter_and_digit(value: &str) -> bool {
    value.bytes().any(|byte| byte.is_ascii_digit()) && value.chars().any(char::is_alphabetic)
}

/// Whether letters, digits and cases alternate more often than they do in names.
pub(super) fn looks_random(value: &str) -> bool {
    let is_change = |pair: &&[u8]| match **pair {
        [first, second] if first.is_ascii_alphanumeric() && second.is_ascii_alphanumeric() => {
            first.is_ascii_digit() != second.is_ascii_digit()
                || (first.is_ascii_lowercase() && second.is_ascii_uppercase())
        }
        _ => false,
    };
    value.len() >= 16 && value.as_bytes().windows(2).filter(is_change).count() * 4 >= value.len()
}

/// Whether the value is unlikely to stand in other text by chance, so that it can be replaced without its context.
pub fn is_specific(value: &str) -> bool {
    let has_symbol = value.contains(['!', '@', '#', '$', '%', '^', '&', '*', '+']);
    value.len() >= 8 && (has_letter_and_digit(value) || has_symbol || looks_random(value))
}

/// A value of this length is replaced without its context, whatever it is made of.
pub(super) const LONG_VALUE: usize = 20;

/// Whether a word could hold a value that only another text gives away as a secret.
pub fn could_be_value(word: &str) -> bool {
    let mut parts = word.split(|letter| "/.,:;?\"'`()[]".contains(letter));
    is_specific(word) || word.contains(['=', '@']) || parts.any(|part| part.len() >= LONG_VALUE || looks_random(part))
}

/// Whether the value is masked or elided, or asks the reader to fill it in.
pub(super) fn is_blanked(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let marks = ["xxxxx", "***", "...", "…", "•", "redacted", "placeholder", "your-", "your_", "-here", "_here"];
    lower.starts_with("your") || value.ends_with("EXAMPLE") || marks.iter().any(|mark| lower.contains(mark))
}

/// Whether the value only stands for a credential: a blank, a variable, a template or a well-known default.
pub(super) fn is_placeholder(value: &str) -> bool {
    let is_variable = match value.as_bytes() {
        [b'$', rest @ ..] => rest.iter().all(|byte| is_url_safe(*byte) || matches!(byte, b':' | b'.' | b'/')),
        [b'<' | b'{' | b'[' | b'(', ..] | [b'%', .., b'%' | b's' | b'v'] | [b'_', b'_', .., b'_', b'_'] => true,
        _ => false,
    };
    let is_stand_in = |word: &str| {
        word.bytes().all(|byte| byte.eq_ignore_ascii_case(&b'x'))
            || STAND_INS.split(' ').any(|known| known.eq_ignore_ascii_case(word))
    };
    is_variable
        || value.ends_with("EXAMPLEKEY")
        || ["${", "$(", "{{", "#{"].iter().any(|opening| value.contains(opening))
        || is_blanked(value)
        || value.split(['-', '_', ' ']).all(is_stand_in)
}
