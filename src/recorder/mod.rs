//! From the small records that hooks append to the events of a recording, with no Ruby in it.
//!
//! Records wait until the VM has said what their new frames are, which takes the GVL. All else
//! happens on whichever thread calls `advance`, and that is rarely one of the program's.

mod frames;
mod labels;
mod record;
mod recording;
mod slowest;
mod stacks;
mod steps;
mod tree;

#[cfg(test)]
mod tests;

pub use frames::{Code, ControlFrame, Environment, FrameReader, IS_METHOD_BODY, RawFrame};
pub use labels::Labels;
pub use record::{Batch, Label, Record, Slot, Text, TextSource, Timed};
pub use recording::Recorder;
pub use steps::{Glance, StackSource};
