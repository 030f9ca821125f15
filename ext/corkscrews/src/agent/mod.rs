//! A process's part in a recording. `lifecycle` owns it, and the rest wire the VM's hooks to the core.

mod attachment;
mod channels;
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
pub mod progress;
mod sampler;
pub mod tacho;
mod tracer;

pub use attachment::{with_sampler, with_tracer};
pub use context::{Context, Enrolment};
