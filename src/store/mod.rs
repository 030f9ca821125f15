//! Recordings on disk. `docs/format.md` describes the bytes.

pub mod cork;
mod destination;
pub mod event;
pub mod load;
pub mod record;
pub mod stream;
pub mod tch;

pub use destination::Destination;
