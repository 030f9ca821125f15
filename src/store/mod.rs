//! Recordings on disk. `docs/format.md` describes the bytes.

mod call_tree;
pub mod cork;
mod destination;
pub mod load;
pub mod tch;

pub use destination::Destination;
