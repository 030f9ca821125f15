//! Wires the VM's hooks to the core.

pub mod coordinator;
mod events;
mod job;
pub mod lifecycle;
mod monitor;
mod outbox;
pub mod pause;
pub mod progress;
mod rendezvous;
mod sampler;
pub mod threads;
mod worker;

use std::sync::LazyLock;

use corkscrews_core::causal::engine::Engine;

use crate::os::SwitchableBoard;

static BOARD: LazyLock<SwitchableBoard> =
    LazyLock::new(|| SwitchableBoard::new().expect("no memory for the profiler's state"));

/// The one global state. It is made when the extension loads, so no hook or fork meets its lock.
pub static ENGINE: LazyLock<Engine<'static>> = LazyLock::new(|| Engine::new(&BOARD));
