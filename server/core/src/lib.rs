//! What a context window holds and how to make it smaller. Pure: no I/O, no clock, and no agent's name.

pub mod digest;
mod estimate;
mod id;
mod item;
mod journal;
pub mod marks;
mod measure;
mod occupancy;
pub mod plan;
mod rules;
pub mod secrets;
mod session;
pub mod suggest;
#[cfg(test)]
mod testing;
pub mod text;
pub mod trigger;
mod verify;
mod window_builder;

pub use digest::Checkpoint;
pub use estimate::{Estimator, count_tokens};
pub use id::{ItemId, NOTE_LETTER};
pub use item::{Call, Effect, Image, Item, Kind, Native, Outcome, Task, TaskStatus};
pub use journal::Journal;
pub use marks::{Detail, DropResultIf, Mark, Policy, Rule};
pub use measure::Measure;
pub use occupancy::{Basis, Breakdown, Level, Levels, Occupancy, Share};
pub use rules::{InvalidScope, Marks, ScopedRule, Treatment};
pub use session::{
    Calibration, Capabilities, NativeCompaction, Problem, ProblemKind, Report, Session, State, Window, WindowSource,
};
pub use verify::{Fault, verify};
pub use window_builder::WindowBuilder;
