//! Errors that say what failed and what to do next.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct Error {
    /// What failed and why, without a full stop.
    pub message: String,
    /// What to do next, as a sentence.
    pub hint: Option<String>,
    /// The request itself was wrong, as against failing on the way.
    pub is_usage: bool,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None, is_usage: false }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self { is_usage: true, ..Self::new(message) }
    }

    /// For a store with messages of which none can be read, so that it does not pass for an empty session.
    pub(crate) fn not_understood(agent: &dyn crate::Agent, version: Option<&str>) -> Self {
        let version = version.map_or("(version unknown)".to_owned(), |it| keepsake_core::text::one_line(it, 40));
        let (label, verified) = (agent.label(), agent.program().map_or(&[][..], |it| it.verified).join(", "));
        Self::new(format!("Cannot understand the messages that {label} {version} stored"))
            .hint(format!("This keepsake was verified with {label} {verified}. Look for a newer one."))
    }

    /// For a file in which no line is a record, so that it does not pass for an empty session.
    pub(crate) fn no_records(agent: &dyn crate::Agent, path: &std::path::Path) -> Self {
        Self::new(format!("Cannot read {}: none of its lines is a whole record", path.display())).hint(format!(
            "{} writes one JSON record to a line, in UTF-8. `jq -c '.[]' FILE` turns a JSON array back into that.",
            agent.label()
        ))
    }

    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hint {
            Some(hint) => write!(formatter, "{}. {hint}", self.message),
            None => formatter.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

/// Turns a library's error into ours by saying what was being done.
pub trait Context<T> {
    fn context<M: fmt::Display>(self, what_failed: impl FnOnce() -> M) -> Result<T>;
}

impl<T, E: std::error::Error> Context<T> for Result<T, E> {
    fn context<M: fmt::Display>(self, what_failed: impl FnOnce() -> M) -> Result<T> {
        self.map_err(|cause| Error::new(format!("{}: {cause}", what_failed())))
    }
}
