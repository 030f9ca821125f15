//! The one owner of a recording in progress: it takes events, drives experiments and writes the file.

pub mod family;
mod live;
pub mod output;
pub mod periods;
mod quotes;
pub mod session;
pub mod status;
#[cfg(test)]
mod tests;
