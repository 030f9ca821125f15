//! Exact calls: from the VM's events to balanced steps, and from steps to a tree of call paths.

pub mod shadow;
pub mod step;
pub mod tree;

/// The file of the frame that stands for a named section.
pub const SECTION_FILE: &str = "(section)";
