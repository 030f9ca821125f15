//! What differs between systems. The trait's own methods are the portable side, which uses only
//! what Linux and macOS both have. Each system overrides those that it can do better.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod portable;

use std::sync::OnceLock;

#[cfg(target_os = "linux")]
use linux::Linux as Native;
#[cfg(target_os = "macos")]
use macos::MacOs as Native;
use portable::Portable;
pub use portable::{CpuClock, System};

/// `CORKSCREWS_PORTABLE=1` chooses the portable side. It is read as the extension loads.
pub fn system() -> &'static dyn System {
    static CHOSEN: OnceLock<Option<Native>> = OnceLock::new();
    let is_portable = || std::env::var_os("CORKSCREWS_PORTABLE").is_some_and(|value| value == "1");
    match CHOSEN.get_or_init(|| (!is_portable()).then(Native::new)) {
        Some(native) => native,
        None => &Portable,
    }
}
