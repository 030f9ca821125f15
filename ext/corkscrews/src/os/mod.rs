//! Every call to the operating system that the standard library does not make for us.

mod board;
mod mapping;

pub use board::{SharedBoard, SwitchableBoard};
pub use mapping::Mapping;

use std::io;
use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use corkscrews_core::{Nanos, SECOND};

/// Memory that processes share by name, with no disk behind it.
pub const SHARED_MEMORY: &str = "/dev/shm";

/// The monotonic clock, which reads the same in every process.
pub fn now() -> Nanos {
    read_clock(libc::CLOCK_MONOTONIC)
}

fn read_clock(clock: libc::clockid_t) -> Nanos {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live timespec.
    unsafe { libc::clock_gettime(clock, &raw mut time) };
    time.tv_sec * SECOND + time.tv_nsec
}

pub fn duration(time: Nanos) -> Duration {
    Duration::from_nanos(time.max(0) as u64)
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

/// Straight to the descriptor: the program's `$stderr` is its own, and a lock could be a fork's ghost.
pub fn warn(message: &str) {
    let line = format!("corkscrews: {message}\n");
    // SAFETY: the pointer and length are those of a live string.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}
