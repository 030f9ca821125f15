//! Reports, one file for each format.

mod brief;
mod callgrind;
mod comparison;
mod coz;
mod findings;
mod firefox;
mod folded;
pub mod gc_table;
mod html;
mod interner;
mod json;
mod leaks;
mod markdown;
mod options;
mod pprof;
pub mod pyroscope;
mod recognition;
mod shaped;
mod speedscope;
mod text;
mod write;

#[cfg(test)]
mod tests;

pub use html::live_page;
pub use options::{Format, Options, View};

pub use recognition::is_report;
pub use shaped::Report;
#[cfg(any(test, fuzzing))]
pub use write::render_every_way;
pub use write::{write_comparison, write_plan, write_tuning};
