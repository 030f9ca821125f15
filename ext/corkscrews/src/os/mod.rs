//! Every call to the operating system that the standard library does not make for us.

mod channels;
mod clocks;
mod mapping;
mod shared;

pub use channels::end_of;
pub use clocks::{Ticker, duration, now, process_cpu, thread_cpu};
pub use mapping::{Mapping, Segment, SharedMapping};
pub use shared::{SharedSegment, SwitchableState};

use std::io;
use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};

/// Differs between calls and between processes. The generator's own seed is copied by a fork.
pub fn unique() -> u64 {
    fastrand::u64(..) ^ now() as u64 ^ u64::from(std::process::id()) << 40
}

pub fn thread_name() -> String {
    let mut name = [0_u8; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    String::from_utf8_lossy(&name).trim_end_matches('\0').into()
}

pub fn is_alive(pid: u32) -> bool {
    // SAFETY: signal 0 sends nothing, and only checks that the process exists.
    let sent = unsafe { libc::kill(pid as libc::pid_t, 0) } == 0;
    sent || io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}

/// Starts a thread that receives no signal, so that all of them still reach the program's own.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read. A new thread inherits its creator's mask.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let thread = Builder::new().name(name.into()).stack_size(1 << 20).spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        thread
    }
}

/// Keeps the kernel from batching this thread's wake-ups with the program's, which would make
/// samples fall at the same points of its cycle.
pub fn wake_punctually() {
    // SAFETY: it takes an integer, and affects only the calling thread.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1 as libc::c_ulong) };
}

/// The handlers may do only what a signal handler may.
pub fn around_every_fork(before: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: Ruby never unloads an extension, so the handlers stay valid.
    unsafe { libc::pthread_atfork(Some(before), None, Some(in_child)) };
}

/// Hooks run between a system call and the program's look at its result.
pub fn preserving_errno(work: impl FnOnce()) {
    // SAFETY: the calling thread's errno is always valid to read.
    let saved = unsafe { *libc::__errno_location() };
    work();
    // SAFETY: and to write.
    unsafe { *libc::__errno_location() = saved };
}

pub fn warn(message: &str) {
    write_error(&format!("corkscrews: {message}\n"));
}

/// Straight to the descriptor: the program's `$stderr` is its own, and a lock could be a fork's ghost.
pub fn write_error(text: &str) {
    // SAFETY: the pointer and length are those of a live string.
    unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
}
