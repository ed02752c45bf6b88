//! What a context window holds and how to make it smaller. Pure: no I/O, no clock, and no agent's name.

mod id;
mod item;
pub mod secrets;
mod session;
pub mod suggest;
pub mod text;
mod window_builder;

pub use id::ItemId;
pub use item::{Call, Effect, Image, Item, Kind, Native, Outcome, Task, TaskStatus};
pub use session::{
    Calibration, Capabilities, NativeCompaction, Problem, ProblemKind, Report, Session, State, Window, WindowSource,
};
pub use window_builder::WindowBuilder;
