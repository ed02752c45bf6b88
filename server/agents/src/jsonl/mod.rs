//! Reading JSON Lines files that are large, growing and sometimes damaged.

mod follower;
mod lines;
mod parse;

pub use follower::{Change, Follower};
pub use lines::{LINE_LIMIT, find_last, read_lines};
pub use parse::{clean, parse_line};

/// Adds one record and its newline.
pub fn push_record(bytes: &mut Vec<u8>, record: &impl serde::Serialize) {
    serde_json::to_writer(&mut *bytes, record).expect("a record has string keys, and memory takes every write");
    bytes.push(b'\n');
}
