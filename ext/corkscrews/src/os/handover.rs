//! Moves a file to a thread with a table of descriptors of its own, where the system has those. The program cannot
//! close it there, and need not wait for a high descriptor.

use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Builder};

use crossbeam_utils::sync::WaitGroup;

use super::file::{OwnFile, warn};
use super::guarded::identity;
use super::system::system;
use super::worker::STACK_BYTES;

/// A file on its way from the program's thread to the worker that will be its only user.
pub struct Handover {
    file: OwnFile,
    is_apart: Arc<AtomicBool>,
    arrival: WaitGroup,
}

impl Handover {
    /// `start` gives it to a worker. This returns once the file is off its low descriptor.
    pub fn begin<T>(file: OwnFile, start: impl FnOnce(Self) -> io::Result<T>) -> io::Result<T> {
        let (low, is_apart, arrival) = (file.descriptor(), Arc::default(), WaitGroup::new());
        let before = identity(low);
        let started = start(Self { file, is_apart: Arc::clone(&is_apart), arrival: arrival.clone() });
        arrival.wait();
        if is_apart.load(Ordering::Acquire) && identity(low) == before {
            // SAFETY: its owner has gone to another table with a copy, so nothing else closes this one.
            unsafe { libc::close(low) };
        }
        started
    }

    /// `work` must use no other descriptor, so it cannot warn. Nor may it call a library that keeps one, as the
    /// system's resolver may: the program would then use that number.
    pub fn take<R: Send>(self, work: impl FnOnce(OwnFile) -> R + Send) -> R {
        apart(self.file.descriptor(), |is_apart| {
            let file = if is_apart { self.file } else { self.file.raised() };
            self.is_apart.store(is_apart, Ordering::Release);
            drop(self.arrival);
            work(file)
        })
    }
}

/// `work` is told whether it has got such a thread, which inherits the caller's signal mask.
fn apart<R: Send>(kept: RawFd, work: impl FnOnce(bool) -> R + Send) -> R {
    let mut work = Some(work);
    let mut run = |is_apart| work.take().expect("it runs once")(is_apart);
    let outcome = thread::scope(|scope| {
        // SAFETY: `work` uses only `kept`, and the thread ends with it.
        let attempt = || unsafe { system().leave_shared_descriptors(kept) }.then(|| run(true));
        Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, attempt).map_or(Ok(None), |thread| thread.join())
    });
    match outcome {
        Ok(result) => result.unwrap_or_else(|| run(false)),
        Err(panic) => {
            // The panic hook had no standard error there.
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            warn(&format!("stopped after an internal error: {}", text.unwrap_or_default()).replace('\n', " "));
            std::panic::resume_unwind(panic)
        }
    }
}
