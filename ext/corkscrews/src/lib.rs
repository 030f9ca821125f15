//! The native extension: `api` faces Ruby, `record` wires the VM to the core, and `vm` and `os`
//! hold all of the unsafe code.

#![deny(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod api;
#[allow(unsafe_code)]
mod os;
mod record;
#[allow(unsafe_code)]
mod vm;

#[magnus::init]
fn init(ruby: &magnus::Ruby) -> Result<(), magnus::Error> {
    vm::init(ruby)?;
    api::define(ruby)
}
