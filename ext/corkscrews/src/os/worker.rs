//! A native thread of the profiler's own.

use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Builder, JoinHandle};

use corkscrews_core::{MICROSECOND, MILLISECOND, Nanos, SECOND};
use crossbeam_utils::CachePadded;
use crossbeam_utils::sync::{Parker, Unparker};

use super::clocks::{duration, now};
use super::file::warn;

pub(super) const STACK_BYTES: usize = 1 << 20;
const PATIENCE: Nanos = 10 * SECOND;
const SHORT_SLEEP: Nanos = 2 * MILLISECOND;

/// Dropping it stops the thread and waits for it, except in a forked child, which has no such thread.
pub struct Worker {
    thread: Option<JoinHandle<()>>,
    is_due: Arc<CachePadded<AtomicBool>>,
    waker: Unparker,
    pid: u32,
}

pub struct Stop {
    is_due: Arc<CachePadded<AtomicBool>>,
    /// The standard library's waits in libdispatch on macOS, which the program's forks then cannot use.
    parker: Parker,
}

impl Stop {
    pub fn is_due(&self) -> bool {
        self.is_due.load(Ordering::Acquire)
    }

    /// Sleeps for at most `time`. True when the worker should end.
    pub fn after(&self, time: Nanos) -> bool {
        if !self.is_due() {
            self.parker.park_timeout(duration(time));
        }
        self.is_due()
    }

    /// As `after`, but a short sleep is never cut short, which makes it cheaper.
    pub fn after_all_of(&self, time: Nanos) -> bool {
        if time > SHORT_SLEEP {
            return self.after(time);
        }
        thread::sleep(duration(time));
        self.is_due()
    }
}

impl Worker {
    pub fn start(name: &str, work: impl FnOnce(Stop) + Send + 'static) -> io::Result<Self> {
        let stop = Stop { is_due: Arc::default(), parker: Parker::new() };
        let (is_due, waker) = (stop.is_due.clone(), stop.parker.unparker().clone());
        Ok(Self { thread: Some(spawn(name, || work(stop))?), is_due, waker, pid: std::process::id() })
    }

    /// Cuts its sleep short. In a fork, the lock for that may be held for ever.
    pub fn wake(&self) {
        if !self.is_inherited() {
            self.waker.unpark();
        }
    }

    /// For one that sleeps in a way of its own, and has to be woken after this.
    pub fn announce_stop(&self) {
        self.is_due.store(true, Ordering::Release);
    }

    pub fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    pub fn is_inherited(&self) -> bool {
        self.pid != std::process::id()
    }

    pub fn stop(&mut self) {
        // A panic in it has been reported already.
        let _ = self.ask_to_stop().map(JoinHandle::join);
    }

    /// For one that writes a file, which may be a pipe that nobody reads. False if it is left at that.
    pub fn stop_writing(&mut self) -> bool {
        let has_stopped = self.stop_within(PATIENCE);
        if !has_stopped {
            warn("the recording may end early, because its file is not taking the rest");
        }
        has_stopped
    }

    /// False if it is still at work, and is left to that.
    pub fn stop_within(&mut self, patience: Nanos) -> bool {
        let (Some(thread), deadline) = (self.ask_to_stop(), now() + patience) else { return true };
        while !thread.is_finished() {
            if now() > deadline {
                return false;
            }
            thread::sleep(duration(50 * MICROSECOND));
        }
        let _ = thread.join();
        true
    }

    fn ask_to_stop(&mut self) -> Option<JoinHandle<()>> {
        let thread = self.thread.take()?;
        if self.is_inherited() {
            std::mem::forget(thread);
            return None;
        }
        self.announce_stop();
        self.wake();
        Some(thread)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Starts a thread that receives no signal, so that all of them still reach the program's own.
fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read. A new thread inherits its creator's mask.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let thread = Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        thread
    }
}

/// As the kernel has it, which on Linux is its first 15 bytes.
pub fn thread_name() -> String {
    let mut name = [0_u8; 64];
    // SAFETY: the buffer is passed with its size.
    unsafe { libc::pthread_getname_np(libc::pthread_self(), name.as_mut_ptr().cast(), name.len()) };
    String::from_utf8_lossy(&name).trim_end_matches('\0').into()
}
