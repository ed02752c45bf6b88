//! What an agent's own output says about a compaction while it happens.

use jiff::Timestamp;
use keepsake_core::NativeCompaction;

#[derive(Clone, Debug, PartialEq)]
pub struct StreamEvent {
    pub session: String,
    /// When the agent wrote it, if it says so.
    pub time: Option<Timestamp>,
    pub progress: Progress,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    Started,
    Succeeded,
    /// With the agent's own sentence, if it gave one.
    Failed(Option<String>),
    /// The figures of a compaction that succeeded.
    Counted(NativeCompaction),
}
