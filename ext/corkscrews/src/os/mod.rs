//! Every call to the operating system that the standard library does not make for us. `system`
//! has what differs between systems, and the rest uses only what Linux and macOS both have.

mod clocks;
mod descriptors;
mod file;
mod guarded;
mod handover;
mod listing;
mod mapping;
mod process;
mod segment;
mod shared;
mod socket;
mod source;
mod symbols;
mod system;
mod worker;

pub use clocks::{
    Ticker, duration, is_thread_cpu_coarse, local_stamp, nap, now, process_cpu, thread_cpu, unix_time, utc_stamp,
};
pub use descriptors::{channel_of, listening_ports};
pub use file::{OwnFile, warn, write_error};
pub use guarded::high_copy;
pub use handover::Handover;
pub use listing::paths_in;
pub use mapping::{Mapping, SharedMapping};
pub use process::{around_every_fork, descendants, family, host_name, is_alive, preserving_errno, unique, user};
pub use segment::Segment;
pub use shared::{SharedSegment, SwitchableState};
pub use socket::OwnSocket;
pub use source::read_source;
pub use symbols::function;
pub use system::{CpuClock, system};
pub use worker::{Stop, Worker, thread_name};
