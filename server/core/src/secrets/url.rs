//! Credentials in URLs: `scheme://user:password@host`.

use std::ops::Range;

use super::Reading;
use super::value::{is_placeholder, is_specific, looks_random, run_end};

pub(super) const KEYWORDS: &[&str] = &["://"];
const RULE: &str = "URL password";

pub(super) fn read(text: &str, keyword: Range<usize>) -> Reading {
    let start = keyword.end;
    let end = run_end(text, start, |byte| byte > b' ' && !b"/\\\"'`<>,".contains(&byte));
    let Some((credentials, _host)) = text[start..end].rsplit_once('@') else { return Reading::nothing(end) };
    let at = start + credentials.len();
    match credentials.split_once(':') {
        None if looks_random(credentials) && !is_placeholder(credentials) => Reading::secret(RULE, start..at),
        None => Reading::nothing(end),
        Some((user, password))
            if user.contains(['?', '#']) || user == password || password.len() < 3 || is_placeholder(password) =>
        {
            Reading::nothing(end)
        }
        Some((_, password)) if is_specific(password) => Reading::secret(RULE, at - password.len()..at),
        Some(_) => Reading::secret(RULE, start..at + 1),
    }
}
