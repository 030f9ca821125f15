//! A native thread of the profiler's own.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use corkscrews_core::Nanos;
use crossbeam_utils::CachePadded;

use crate::os;

/// Dropping it stops the thread and waits for it, except in a forked child, which has no such thread.
pub struct Worker {
    thread: Option<JoinHandle<()>>,
    stop: Stop,
    pid: u32,
}

#[derive(Clone, Default)]
pub struct Stop(Arc<CachePadded<AtomicBool>>);

impl Stop {
    /// Sleeps for at most `time`. True when the worker should end.
    pub fn after(&self, time: Nanos) -> bool {
        if !self.0.load(Ordering::Acquire) {
            thread::park_timeout(os::duration(time));
        }
        self.0.load(Ordering::Acquire)
    }
}

impl Worker {
    pub fn start(name: &str, work: impl FnOnce(Stop) + Send + 'static) -> io::Result<Self> {
        let stop = Stop::default();
        let for_thread = stop.clone();
        Ok(Self { thread: Some(os::spawn(name, || work(for_thread))?), stop, pid: std::process::id() })
    }

    pub fn is_inherited(&self) -> bool {
        self.pid != std::process::id()
    }

    pub fn stop(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        if self.is_inherited() {
            return std::mem::forget(thread);
        }
        self.stop.0.store(true, Ordering::Release);
        thread.thread().unpark();
        // A panic in it has been reported already.
        let _ = thread.join();
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop();
    }
}
