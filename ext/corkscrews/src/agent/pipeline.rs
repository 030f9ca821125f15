//! The way from hooks and the monitor, through the recorder, to the mailbox.
//!
//! Only the monitor and the GVL's holder take these locks, and neither waits for anything while it
//! has one. A forked child never takes them, since the fork may have caught them held.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use corkscrews_core::Tally;
use corkscrews_core::model::settings::AttachRequest;
use corkscrews_core::recorder::{Batch, Recorder};

use super::globals::ENGINE;
use super::outbox::Outbox;
use crate::os;
use crate::vm::Onlooker;

/// With this much waiting, the VM or the coordinator has stopped taking any.
const MOST_RECORDS: usize = 2_000_000;
const MOST_UNSENT_BYTES: usize = 16 << 20;

pub struct Pipeline {
    inbox: Mutex<Batch>,
    output: Mutex<Output>,
    /// The recorder waits for a job.
    pub has_questions: AtomicBool,
    /// When the job has its next chore.
    pub chores_at: Tally,
    pub is_jammed: AtomicBool,
    /// The time that jobs have taken since the monitor last asked.
    pub job_time: Tally,
    pub paths: Tally,
}

struct Output {
    recorder: Recorder,
    outbox: Option<Outbox>,
    spare: Batch,
}

impl Pipeline {
    pub fn new(request: &AttachRequest, outbox: Outbox) -> Self {
        let recorder = Recorder::new(&request.settings, request.origin);
        let (inbox, has_questions, chores_at, is_jammed, job_time, paths) = Default::default();
        let output = Mutex::new(Output { recorder, outbox: Some(outbox), spare: Batch::default() });
        Self { inbox, output, has_questions, chores_at, is_jammed, job_time, paths }
    }

    /// Never waits. If the monitor is adding its own, `batch` stays as it is.
    pub fn offer(&self, batch: &mut Batch) {
        if let Ok(mut inbox) = self.inbox.try_lock() {
            inbox.append(batch);
        }
    }

    pub fn add(&self, batch: &mut Batch) {
        lock(&self.inbox).append(batch);
    }

    /// Gives `work` the recorder, with all that has been appended taken in.
    pub fn with_recorder<R>(&self, work: impl FnOnce(&mut Recorder) -> R) -> R {
        self.run(&mut lock(&self.output), None, work)
    }

    /// The same, unless another thread has it.
    pub fn try_with_recorder<R>(&self, work: impl FnOnce(&mut Recorder) -> R) -> Option<R> {
        self.output.try_lock().ok().map(|mut output| self.run(&mut output, None, work))
    }

    /// For the monitor, at each tick. What it leaves, the program has to take in before its next marking.
    pub fn take_in(&self, onlooker: Option<Onlooker>) {
        self.output.try_lock().into_iter().for_each(|mut output| self.run(&mut output, onlooker, |_| ()));
    }

    /// The monitor's part: it writes and posts all that it can.
    pub fn advance(&self, onlooker: Option<Onlooker>) {
        let Ok(mut output) = self.output.try_lock() else { return };
        self.run(&mut output, onlooker, |recorder| recorder.advance(&ENGINE, os::now()));
        let Output { recorder, outbox, .. } = &mut *output;
        outbox.iter_mut().for_each(|outbox| _ = outbox.post(&mut recorder.events));
        if recorder.backlog() > MOST_RECORDS || recorder.events.bytes().len() > MOST_UNSENT_BYTES {
            self.is_jammed.store(true, Relaxed);
        }
    }

    /// Once the monitor has stopped.
    pub fn close(&self) {
        let Output { recorder, outbox, .. } = &mut *lock(&self.output);
        outbox.take().into_iter().for_each(|outbox| outbox.close(&mut recorder.events));
    }

    /// Whether a forked child can drop it, which it cannot if the monitor was halfway through a change.
    pub fn is_whole(&self) -> bool {
        self.inbox.try_lock().is_ok() && self.output.try_lock().is_ok()
    }

    fn run<R>(
        &self,
        Output { recorder, spare, .. }: &mut Output,
        onlooker: Option<Onlooker>,
        work: impl FnOnce(&mut Recorder) -> R,
    ) -> R {
        std::mem::swap(&mut *lock(&self.inbox), spare);
        recorder.take_in(spare, onlooker.as_ref().map(|it| it as _));
        let result = work(recorder);
        self.paths.set(recorder.paths().into());
        self.has_questions.store(recorder.has_questions(), Relaxed);
        result
    }
}

/// After a panic the recording is ending, and what it has is kept.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
