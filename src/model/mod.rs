//! What recordings hold, whatever filled them, and what the user asked for.

mod collections;
pub mod command;
pub mod cover;
mod experiments;
pub mod heap;
pub mod histogram;
mod kind;
pub mod naming;
pub mod observations;
pub mod runs;
mod samples;
pub mod schedule;
pub mod scope;
pub mod settings;
pub mod source;
pub mod sql;
mod stacks;
mod state;
mod target;
pub mod tuning;
pub mod units;

pub use collections::{Collection, MajorCause, Trigger};
pub use experiments::{Measurement, Point, PointType, Stage, Trial};
pub use kind::{Clock, Kind};
pub use samples::{Allocation, Profile, Sample, Stretch, Tags, Thread};
pub use stacks::{CUT_FRAME, DEEPEST_STACK, Frame, FrameId, Node, QUERY_FILE, SECTION_FILE, StackId, Stacks};
pub use state::State;
pub use target::{FrameKeys, Matcher, Site, Target, TargetKind};
