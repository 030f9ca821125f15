//! The one owner of a recording in progress: it takes events, drives experiments and writes the file.

pub mod output;
pub mod periods;
pub mod session;
pub mod status;
#[cfg(test)]
mod tests;
