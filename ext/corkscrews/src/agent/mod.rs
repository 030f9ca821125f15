//! A process's part in a recording. `lifecycle` owns it, and the rest wire the VM's hooks to the core.

mod attachment;
mod capture;
pub mod collections;
mod context;
pub mod fibers;
pub mod globals;
mod hooks;
pub mod lifecycle;
mod monitor;
mod outbox;
pub mod pause;
mod phase;
mod pipeline;
pub mod progress;
pub mod tacho;
mod tracer;
pub mod units;

pub use attachment::{with_capture, with_tracer};
pub use context::{Context, Setup};
