//! Wires the VM's hooks to the core.

mod channels;
pub mod collections;
pub mod coordinator;
mod events;
pub mod fibers;
mod forks;
mod job;
pub mod lifecycle;
mod monitor;
mod outbox;
pub mod pause;
pub mod progress;
pub mod recorder;
mod sampler;
pub mod tacho;
pub mod threads;
mod tracer;
mod worker;

use std::sync::LazyLock;

use corkscrews_core::runtime::engine::Engine;

use crate::os::SwitchableState;

const RACTOR_WARNING: &str = "Data is missing: the program used Ractors, and only the main one is recorded. \
    Ruby 3.3 and 3.4 also drop call and GC hooks once a Ractor has been collected.";

static SHARED: LazyLock<SwitchableState> =
    LazyLock::new(|| SwitchableState::new().expect("no memory for the profiler's state"));

/// The one global state. It is made when the extension loads, so no hook or fork meets its lock.
pub static ENGINE: LazyLock<Engine<'static>> = LazyLock::new(|| Engine::new(&SHARED));
