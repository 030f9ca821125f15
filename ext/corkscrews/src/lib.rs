//! The native extension: `api` faces Ruby, `agent` records this process, `coordinator` writes a
//! recording, and `vm` and `os` hold all of the unsafe code.

#![deny(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod agent;
mod api;
mod coordinator;
#[allow(unsafe_code)]
mod os;
#[allow(unsafe_code)]
mod vm;

#[magnus::init]
fn init(ruby: &magnus::Ruby) -> Result<(), magnus::Error> {
    vm::init(ruby)?;
    api::define(ruby)
}
