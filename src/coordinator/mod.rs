//! The one owner of a recording in progress: it takes events, drives experiments and writes the file.

pub mod session;
pub mod status;
