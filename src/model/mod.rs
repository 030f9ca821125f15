//! What recordings hold, whatever filled them, and what the user asked for.

mod collections;
mod experiments;
pub mod histogram;
mod kind;
mod samples;
pub mod scope;
pub mod settings;
mod stacks;
pub mod tuning;

pub use collections::{Collection, MajorCause, Trigger};
pub use experiments::{Measurement, Point, PointType, Stage, Target, Trial};
pub use kind::{Clock, Kind};
pub use samples::{Allocation, Profile, Sample, State, Stretch, Tags, Thread};
pub use stacks::{CUT_FRAME, DEEPEST_STACK, Frame, FrameId, Node, SECTION_FILE, StackId, Stacks};
