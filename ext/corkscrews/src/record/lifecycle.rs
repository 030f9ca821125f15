//! This process's part in a recording: attaching, following a fork, and detaching.

use std::io;
use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::model::Kind;
use corkscrews_core::model::settings::AttachRequest;
use corkscrews_core::runtime::shared::Status;
use corkscrews_core::wire::event::Event;

use super::recorder::{Recorder, Ticket};
use super::sampler::Sampler;
use super::tracer::Tracer;
use super::worker::Worker;
use super::{ENGINE, SHARED, forks, job, monitor, threads};
use crate::os::{self, Segment};
use crate::vm::{self, EndedThreads, Gvl, GvlCell, Safepoint, Thread};

static ATTACHMENT: GvlCell<Option<Attachment>> = GvlCell::new(None);
static ATTACHED: AtomicBool = AtomicBool::new(false);
static FORKED: AtomicBool = AtomicBool::new(false);
static ENDING: AtomicBool = AtomicBool::new(false);

struct Attachment {
    ticket: Ticket,
    mailbox: Segment,
    recorder: Recorder,
    monitor: Worker,
    ended_threads: EndedThreads,
}

/// Ruby skips the finalizer that detaches in a child that was forked during another finalizer, and
/// the monitor must not outlive the VM.
struct StopMonitor;

impl vm::AtVmExit for StopMonitor {
    fn run(gvl: Gvl) {
        ATTACHMENT.with(gvl, |attachment| attachment.as_mut().map(|it| it.monitor.stop()));
    }
}

impl Attachment {
    /// False if the coordinator has stopped listening.
    fn tend(&mut self, at: Safepoint) -> bool {
        self.ended_threads.let_go(at);
        self.recorder.tend(at)
    }
}

pub fn is_attached() -> bool {
    ATTACHED.load(Relaxed)
}

/// Joins a recording, with the `others` threads that exist already. False if it is over.
pub fn attach(at: Safepoint, ticket: Ticket, others: &[Thread]) -> io::Result<bool> {
    tend(at);
    if is_attached() {
        return Err(io::Error::other("this process is being recorded already"));
    }
    let joined = SHARED.join(Segment(ticket.invitation.shared)).and_then(|()| begin(at, ticket, others));
    joined.map(|()| true).or_else(|error| give_up(at, error).map(|()| false))
}

pub fn detach(at: Safepoint) {
    FORKED.store(false, Relaxed);
    let Some(Attachment { mut monitor, mailbox, recorder, ended_threads, .. }) = take_attachment(at) else {
        return;
    };
    monitor.stop();
    ended_threads.release(at);
    if monitor.is_inherited() {
        recorder.discard(at);
    } else {
        recorder.finish(at);
        if ENGINE.shared.status() == Status::Ended {
            mailbox.remove_when_unused();
        }
    }
    release(at);
}

/// Does what a fork handler or the monitor could only ask for.
pub fn tend(at: Safepoint) {
    if FORKED.load(Relaxed) {
        follow_fork(at);
    } else if ENDING.load(Relaxed) {
        detach(at);
    } else if ATTACHMENT.with(at.gvl(), |attachment| attachment.as_mut().is_some_and(|it| !it.tend(at))) == Some(true) {
        if ENGINE.shared.status() != Status::Ended {
            os::warn("stopped recording this process, because the recording is not being written");
        }
        detach(at);
    }
}

pub fn end_soon() {
    ENDING.store(true, Relaxed);
    job::trigger();
}

pub fn with_sampler<R>(gvl: Gvl, work: impl FnOnce(&mut Sampler) -> R) -> Option<R> {
    with_recorder(gvl, |recorder| recorder.sampler().map(work)).flatten()
}

pub fn with_tracer(gvl: Gvl, work: impl FnOnce(&mut Tracer)) {
    with_recorder(gvl, |recorder| recorder.with_tracer(gvl, work));
}

pub fn name_thread(gvl: Gvl, thread: Thread, name: &str) {
    if let Some(context) = threads::CONTEXTS.get(thread).filter(|context| context.is_followed()) {
        with_sampler(gvl, |sampler| sampler.name_thread(context, name));
    }
    with_tracer(gvl, |tracer| vm::CallListener::on_thread_name(tracer, thread, name));
}

pub fn warn(gvl: Gvl, text: &str) {
    with_sampler(gvl, |sampler| sampler.outbox.send(&Event::Warning(text)));
    with_tracer(gvl, |tracer| tracer.announce(&Event::Warning(text)));
}

/// For the fork handler. A child that goes straight to `exec` never runs the job.
pub(super) fn note_fork() {
    if is_attached() {
        threads::end_epoch();
        FORKED.store(true, Relaxed);
        job::trigger();
    }
}

/// Until it has attached in its turn, a child must not touch its parent's mailbox.
fn with_recorder<R>(gvl: Gvl, work: impl FnOnce(&mut Recorder) -> R) -> Option<R> {
    let own = |attachment: &mut Option<Attachment>| {
        attachment.as_mut().filter(|_| !FORKED.load(Relaxed)).map(|it| work(&mut it.recorder))
    };
    ATTACHMENT.with(gvl, own).flatten()
}

fn begin(at: Safepoint, ticket: Ticket, others: &[Thread]) -> io::Result<()> {
    static AT_EXIT: Once = Once::new();
    AT_EXIT.call_once(|| vm::after_last_ruby_code::<StopMonitor>(at));
    forks::watch();
    let AttachRequest { settings, coordinator_pid, .. } = &ticket.invitation;
    if ENGINE.shared.status() == Status::Ended || !ENGINE.shared.was_made_at(ticket.invitation.origin) {
        return Err(io::ErrorKind::NotFound.into());
    }
    if !job::register(at) {
        return Err(io::Error::other("Ruby has no free slot for a postponed job"));
    }
    ENDING.store(false, Relaxed);
    vm::take_panic();
    let takes_samples = matches!(settings.kind, Kind::Causal | Kind::Sample);
    if takes_samples {
        ENGINE.sample_period.set(settings.sample_period);
    }
    let monitor = monitor::start(*coordinator_pid, takes_samples)?;
    let (mailbox, recorder) = Recorder::start(at, &ticket, others)?;
    ATTACHED.store(true, Relaxed);
    ENGINE.counters.job_registered.store(takes_samples, Relaxed);
    let joined = Attachment { ticket, mailbox, recorder, monitor, ended_threads: EndedThreads::keep(at) };
    ATTACHMENT.with(at.gvl(), |attachment| *attachment = Some(joined));
    Ok(())
}

/// Undoes a failed `begin`. A recording that has ended meanwhile is no error.
fn give_up(at: Safepoint, error: io::Error) -> io::Result<()> {
    release(at);
    if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
}

fn release(at: Safepoint) {
    threads::end_epoch();
    threads::unhook(at);
    ATTACHED.store(false, Relaxed);
    ENDING.store(false, Relaxed);
    ENGINE.counters.job_registered.store(false, Relaxed);
    ENGINE.counters.monitor_running.store(false, Relaxed);
    if let Err(error) = SHARED.leave() {
        os::warn(&format!("cannot release shared memory: {error}"));
    }
}

fn take_attachment(at: Safepoint) -> Option<Attachment> {
    ATTACHMENT.with(at.gvl(), Option::take).flatten()
}

/// Attaches a forked child in its turn. False if there was no fork to follow.
pub fn follow_fork(at: Safepoint) -> bool {
    let is_forked = FORKED.load(Relaxed) && FORKED.swap(false, Relaxed);
    let Some(Attachment { ticket, mut recorder, ended_threads, .. }) = is_forked.then(|| take_attachment(at)).flatten()
    else {
        return false;
    };
    let legacy = recorder.sampler().map(|sampler| sampler.legacy(at.gvl()));
    recorder.discard(at);
    ended_threads.release(at);
    match begin(at, ticket, &[]).or_else(|error| give_up(at, error)) {
        Ok(()) => drop(with_sampler(at.gvl(), |sampler| legacy.map(|legacy| sampler.inherit(at.gvl(), legacy)))),
        Err(error) => os::warn(&format!("process {} runs unprofiled: {error}", std::process::id())),
    }
    true
}
