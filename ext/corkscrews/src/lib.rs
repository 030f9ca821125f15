//! The native extension: `api` faces Ruby, `agent` records this process, `coordinator` writes a
//! recording, and `vm` and `os` hold all of the unsafe code.

#![deny(unsafe_code, clippy::undocumented_unsafe_blocks)]

// Each module imports only those above it.
#[allow(unsafe_code)]
mod os;

#[allow(unsafe_code)]
mod vm;

mod agent;

mod coordinator;

mod api;

#[magnus::init]
fn init(ruby: &magnus::Ruby) -> Result<(), magnus::Error> {
    vm::init(ruby)?;
    api::define(ruby)
}
