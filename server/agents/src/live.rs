//! Replacing the history of a running session, through the agent's own interface.

use keepsake_core::{Item, Session};

use crate::{Draft, Environment, Location, Result, Successor};

pub trait LiveRoute: Sync {
    /// The name in `route` and in the history.
    fn name(&self) -> &'static str;

    /// Whether a delivery that stops half-way leaves the old history. If not, a new session is written first.
    fn is_atomic(&self) -> bool {
        true
    }

    fn readiness(&self, environment: &Environment, location: &Location, session: &Session) -> Readiness;

    /// Puts a history into the form that [`Self::deliver`] sends. It changes nothing. The draft has the session's id.
    fn draft(&self, environment: &Environment, successor: &Successor<'_>) -> Result<Draft>;

    /// The items that the agent would send after delivery, for the verifier.
    fn read_draft(&self, draft: &Draft) -> Result<Vec<Item>>;

    /// Hands a verified draft over. Another process may call it again with the same draft after this one was killed
    /// at any point, and the session must then hold that history once.
    fn deliver(&self, environment: &Environment, location: &Location, session: &Session, draft: &Draft) -> Result<()>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    /// Not at a safe boundary, for this reason. It will be.
    Wait(String),
    /// The route is closed for this reason, so a new session has to serve.
    Unavailable(String),
}
