//! Tokens that a vendor's prefix gives away.

use std::ops::Range;

use super::Reading;
use super::value::{has_letter_and_digit, is_base64, is_blanked, is_url_safe, looks_random, run_end, starts_word};

pub(super) struct Format {
    /// What the keyword pass looks for. Every prefix starts with one of them.
    pub keywords: &'static [&'static str],
    /// The first shape whose prefix fits decides.
    shapes: &'static [Shape],
}

struct Shape {
    rule: &'static str,
    /// Alternatives, with a space between them.
    prefixes: &'static str,
    alphabet: fn(u8) -> bool,
    /// The least length after the prefix.
    length: usize,
    check: fn(&str) -> bool,
}

const fn shape(rule: &'static str, prefixes: &'static str, alphabet: fn(u8) -> bool, length: usize) -> Shape {
    Shape { rule, prefixes, alphabet, length, check: is_not_a_name }
}

const fn format(keywords: &'static [&'static str], shapes: &'static [Shape]) -> Format {
    Format { keywords, shapes }
}

pub(super) static FORMATS: &[Format] = &[
    format(&["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], &[shape("GitHub token", "ghp_ gho_ ghu_ ghs_ ghr_", plain, 20)]),
    format(&["github_pat_"], &[shape("GitHub token", "github_pat_", is_url_safe, 40)]),
    format(&["glpat-", "glrt-", "gldt-"], &[shape("GitLab token", "glpat- glrt- gldt-", dotted, 20)]),
    format(&["AKIA", "ASIA"], &[Shape { check: is_aws_id, ..shape("AWS access key id", "AKIA ASIA", is_base64, 16) }]),
    format(
        &["sk-"],
        &[
            shape("Anthropic key", "sk-ant-", is_url_safe, 16),
            shape("OpenAI key", "sk-proj- sk-svcacct- sk-admin-", is_url_safe, 16),
            shape("OpenRouter key", "sk-or-", is_url_safe, 16),
            Shape { check: is_sk_key, ..shape("API key", "sk-", is_url_safe, 12) },
        ],
    ),
    format(&["AIza"], &[Shape { check: |body| body.len() == 35, ..shape("Google API key", "AIza", is_url_safe, 35) }]),
    format(&["GOCSPX-"], &[shape("Google client secret", "GOCSPX-", is_url_safe, 24)]),
    format(&["ya29."], &[shape("Google access token", "ya29.", dotted, 30)]),
    format(&["xox", "xapp-"], &[shape("Slack token", "xoxb- xoxp- xoxa- xoxc- xoxe- xoxr- xoxs- xapp-", dotted, 20)]),
    format(&["hooks.slack"], &[shape("Slack webhook", "hooks.slack.com/services/", is_base64, 40)]),
    format(&["sk_", "rk_live"], &[shape("Stripe key", "sk_live_ sk_test_ rk_live_", plain, 16)]),
    format(&["whsec_"], &[shape("webhook secret", "whsec_", is_base64, 24)]),
    format(&["npm_"], &[shape("npm token", "npm_", plain, 36)]),
    format(&["pypi-"], &[shape("PyPI token", "pypi-AgE", is_url_safe, 40)]),
    format(&["hf_"], &[shape("Hugging Face token", "hf_", plain, 30)]),
    format(&["gsk_"], &[shape("Groq key", "gsk_", plain, 40)]),
    format(&["xai-"], &[shape("xAI key", "xai-", plain, 40)]),
    format(&["SG."], &[shape("SendGrid key", "SG.", dotted, 60)]),
    format(&["dop_v1_"], &[shape("DigitalOcean token", "dop_v1_", plain, 64)]),
    format(&["dckr_pat_"], &[shape("Docker token", "dckr_pat_", is_url_safe, 24)]),
    format(&["shpat_"], &[shape("Shopify token", "shpat_", plain, 32)]),
    format(&["hvs."], &[shape("Vault token", "hvs.", is_url_safe, 24)]),
    format(&["AGE-SECRET"], &[shape("age key", "AGE-SECRET-KEY-1", plain, 58)]),
    format(&["eyJ"], &[Shape { check: is_signed_jwt, ..shape("JSON Web Token", "eyJ", dotted, 30) }]),
];

fn plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric()
}

fn dotted(byte: u8) -> bool {
    is_url_safe(byte) || byte == b'.'
}

fn is_not_a_name(body: &str) -> bool {
    body.bytes().all(plain) || body.bytes().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
}

fn is_aws_id(body: &str) -> bool {
    body.len() == 16 && body.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
}

/// `sk-` also starts style classes, locales and branch names, which are lower-case words.
fn is_sk_key(body: &str) -> bool {
    let has_capital = body.bytes().any(|byte| byte.is_ascii_uppercase());
    let has_long_part = body.split(['-', '_']).any(|part| part.len() >= 12 && has_letter_and_digit(part));
    looks_random(body) || has_long_part || (has_capital && has_letter_and_digit(body))
}

fn is_signed_jwt(body: &str) -> bool {
    body.split('.').skip(2).any(|part| part.len() >= 8)
}

impl Format {
    pub(super) fn read(&self, text: &str, keyword: Range<usize>) -> Reading {
        let start = keyword.start;
        let fitting = self.shapes.iter().find_map(|shape| {
            shape.prefixes.split(' ').find(|prefix| text[start..].starts_with(prefix)).map(|prefix| (shape, prefix))
        });
        let Some((shape, prefix)) = fitting.filter(|_| starts_word(text, start)) else {
            return Reading::nothing(keyword.end);
        };
        let from = start + prefix.len();
        let end = run_end(text, from, shape.alphabet);
        let body = text[from..end].trim_end_matches('.');
        if body.len() < shape.length || !(shape.check)(body) || is_blanked(body) || is_inside_blob(text, start) {
            return Reading::nothing(end);
        }
        Reading::secret(shape.rule, start..from + body.len())
    }
}

/// Long encoded data holds every short prefix by chance.
fn is_inside_blob(text: &str, at: usize) -> bool {
    let before = &text.as_bytes()[at.saturating_sub(100)..at];
    before.len() == 100 && before.iter().all(|byte| is_url_safe(*byte) || matches!(byte, b'+' | b'/'))
}

/// The vendor's rule for a value that was found by its surroundings.
pub(super) fn rule_of(value: &str) -> Option<&'static str> {
    FORMATS.iter().find_map(|format| format.read(value, 0..0).secret).map(|(rule, _)| rule)
}
