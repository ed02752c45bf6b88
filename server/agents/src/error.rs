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
