//! A native thread of the profiler's own.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use corkscrews_core::{MICROSECOND, Nanos, SECOND};
use crossbeam_utils::CachePadded;

use super::clocks::{duration, now};
use super::file::warn;
use super::process::spawn;

const PATIENCE: Nanos = 10 * SECOND;

/// Dropping it stops the thread and waits for it, except in a forked child, which has no such thread.
pub struct Worker {
    thread: Option<JoinHandle<()>>,
    stop: Stop,
    pid: u32,
}

#[derive(Clone, Default)]
pub struct Stop(Arc<CachePadded<AtomicBool>>);

impl Stop {
    pub fn is_due(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }

    /// Sleeps for at most `time`. True when the worker should end.
    pub fn after(&self, time: Nanos) -> bool {
        if !self.is_due() {
            thread::park_timeout(duration(time));
        }
        self.is_due()
    }
}

impl Worker {
    pub fn start(name: &str, work: impl FnOnce(Stop) + Send + 'static) -> io::Result<Self> {
        let stop = Stop::default();
        let for_thread = stop.clone();
        Ok(Self { thread: Some(spawn(name, || work(for_thread))?), stop, pid: std::process::id() })
    }

    /// Cuts its sleep short.
    pub fn wake(&self) {
        self.thread.iter().for_each(|thread| thread.thread().unpark());
    }

    /// For one that sleeps in a way of its own, and has to be woken after this.
    pub fn announce_stop(&self) {
        self.stop.0.store(true, Ordering::Release);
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
        let (Some(thread), deadline) = (self.ask_to_stop(), now() + PATIENCE) else { return true };
        while !thread.is_finished() {
            if now() > deadline {
                warn("the recording may end early, because its file is not taking the rest");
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
        thread.thread().unpark();
        Some(thread)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop();
    }
}
