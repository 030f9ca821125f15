//! From the collector's events to one record for each collection.

pub mod log;
pub mod tracker;
