//! Every call to the operating system that the standard library does not make for us.

mod bell;
mod channels;
mod clocks;
mod file;
mod mapping;
mod memory;
mod process;
mod shared;
mod worker;

pub use bell::{await_bell, ring_bell};
pub use channels::end_of;
pub use clocks::{CpuClock, Ticker, duration, now, process_cpu, thread_cpu, unix_time, utc_stamp};
pub use file::{OwnFile, warn, write_error};
pub use mapping::{Mapping, Segment, SharedMapping};
pub use memory::{OwnMemory, malloc_bytes};
pub use process::{
    around_every_fork, host_name, is_alive, machine_cpu, nap, preserving_errno, resident_bytes, thread_name, unique,
    user, wake_punctually,
};
pub use shared::{SharedSegment, SwitchableState};
pub use worker::{Stop, Worker};
