//! The owner of this process's recording: attaching, following a fork, and detaching.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::Nanos;
use corkscrews_core::model::settings::{AttachRequest, Settings};
use corkscrews_core::model::{Clock, Kind};
use corkscrews_core::runtime::activity;
use corkscrews_core::runtime::shared::Status;
use corkscrews_core::wire::event::Event;

use super::attachment::{self, ATTACHMENT, Attachment, Mode, with_capture, with_tracer};
use super::capture::Capture;
use super::context::Setup;
use super::globals::{ENGINE, PROCESS, SHARED};
use super::hooks::{self, Events};
use super::monitor;
use super::outbox::{self, Outbox, WORDS_FOR_CALLS, WORDS_FOR_PERIODS, WORDS_FOR_SAMPLES};
use super::phase::{Phase, Transition};
use super::pipeline::Pipeline;
use super::tracer::{Tracer, TracerHost};
use crate::os;
use crate::vm::{self, CallEvent, EndedThreads, Gvl, GvlCell, Hooks, Linkable, Safepoint, Thread};

/// With the process that installed them.
static HOOKS: GvlCell<Option<(Hooks<Events>, u32)>> = GvlCell::new(None);

pub fn is_attached() -> bool {
    PROCESS.phase.get() != Phase::Idle
}

/// Joins a recording, with the `others` threads that exist already. False if it is over.
pub fn attach(at: Safepoint, setup: Setup, others: &[Thread]) -> io::Result<bool> {
    poll(at);
    if !PROCESS.phase.apply(Transition::Attach) {
        return Err(io::Error::other("this process is being recorded already"));
    }
    let joined = SHARED.join(&setup.request.shared).and_then(|()| begin(at, setup, others, None));
    joined.map(|()| true).or_else(|error| give_up(at, error).map(|()| false))
}

pub fn detach(at: Safepoint) {
    let Some(mut attachment) = take_attachment(at) else { return };
    attachment.monitor.stop();
    let is_inherited = attachment.monitor.is_inherited();
    let mailbox = attachment.mailbox.clone();
    let (setup, mode) = dismantle(at, attachment);
    if is_inherited {
        mode.discard(at);
    } else {
        mode.finish(at);
        outbox::clean_up(&mailbox, &setup.request);
    }
    release(at);
}

/// Does what a fork handler or the monitor could only ask for.
pub fn poll(at: Safepoint) {
    let is_heard = |attachment: &mut Attachment| {
        attachment.ended_threads.let_go(at.gvl(), Thread::current(&at.gvl()));
        attachment.mode.poll(at)
    };
    match PROCESS.phase.get() {
        Phase::Forked => drop(follow_fork(at)),
        Phase::Ending => detach(at),
        Phase::Recording if attachment::with_attachment(at.gvl(), is_heard) == Some(false) => {
            if ENGINE.shared.status() != Status::Ended {
                os::warn("stopped recording this process, because the recording is not being written");
            }
            detach(at);
        }
        Phase::Idle | Phase::Attaching | Phase::Recording => {}
    }
}

/// Attaches a forked child in its turn. False if there was no fork to follow.
pub fn follow_fork(at: Safepoint) -> bool {
    let Some(attachment) = (PROCESS.phase.get() == Phase::Forked).then(|| take_attachment(at)).flatten() else {
        return false;
    };
    PROCESS.phase.apply(Transition::Attach);
    let (setup, mut mode) = dismantle(at, attachment);
    let setup = Setup { began: os::now(), ..setup };
    let inherited = mode.capture().map(|capture| capture.for_child(at.gvl()));
    mode.discard(at);
    match begin(at, setup, &[], Some(PROCESS.forked_at.get())).or_else(|error| give_up(at, error)) {
        Ok(()) => drop(with_capture(at.gvl(), |capture| inherited.map(|it| capture.inherit(at.gvl(), it)))),
        Err(error) => os::warn(&format!("process {} runs unprofiled: {error}", std::process::id())),
    }
    true
}

pub fn name_thread(gvl: Gvl, thread: Thread, name: &str) {
    if let Some(context) = PROCESS.context_of(thread) {
        with_capture(gvl, |capture| capture.name_thread(context, name));
    }
    with_tracer(gvl, |tracer| vm::CallListener::on_thread_name(tracer, thread, name));
}

pub fn is_application_file(gvl: Gvl, file: &str) -> bool {
    attachment::with_attachment(gvl, |it| it.setup.request.settings.scope.contains(file)) == Some(true)
}

pub fn announce(gvl: Gvl, event: &Event) {
    attachment::announce(gvl, event);
}

/// Notices every fork, `Process.daemon` included, which `Process._fork` does not see.
pub(super) fn set_up(at: Safepoint) {
    /// A daemon's parent can be gone before the daemon attaches, and the coordinator must wait.
    extern "C" fn before_fork() {
        PROCESS.forked_at.set(os::now());
        ENGINE.shared.expect_child(os::now());
    }
    /// A child that goes straight to `exec` never runs the job.
    extern "C" fn in_child() {
        PROCESS.forks.fetch_add(1, Relaxed);
        if PROCESS.phase.apply(Transition::Fork) {
            PROCESS.end_epoch();
            PROCESS.job.trigger();
        }
    }
    PROCESS.set_up.call_once(|| {
        os::around_every_fork(before_fork, in_child);
        vm::after_last_ruby_code::<StopMonitor>(at);
    });
}

/// A forked child can make a call before it runs any job.
#[cold]
pub(super) fn trace_in_child(event: CallEvent) {
    if follow_fork(event.safepoint()) {
        with_tracer(event.safepoint().gvl(), |tracer| tracer.take_first(event));
    }
}

fn begin(at: Safepoint, setup: Setup, others: &[Thread], forked_at: Option<Nanos>) -> io::Result<()> {
    set_up(at);
    let AttachRequest { settings, coordinator_pid, origin, .. } = &setup.request;
    let is_orphan = ENGINE.shared.coordinator_is_silent(os::now()) && !os::is_alive(*coordinator_pid);
    if ENGINE.shared.status() == Status::Ended || !ENGINE.shared.was_made_at(*origin) || is_orphan {
        return Err(io::ErrorKind::NotFound.into());
    }
    if !PROCESS.job.register::<Job>(at) {
        return Err(io::Error::other("Ruby has no free slot for a postponed job"));
    }
    vm::take_panic();
    PROCESS.pid.store(std::process::id(), Relaxed);
    let is_trace = settings.kind == Kind::Trace;
    let words =
        if is_trace { WORDS_FOR_CALLS } else { settings.periods.map_or(WORDS_FOR_SAMPLES, |_| WORDS_FOR_PERIODS) };
    let (sender, mailbox) = outbox::offer(words, &setup.request)?;
    let greetings = [
        Event::Process { pid: std::process::id(), ruby: &setup.ruby, at: os::now() - origin },
        Event::Lineage {
            parent: std::os::unix::process::parent_id(),
            forked_at: forked_at.map(|at| at - origin),
            loading: os::now() - setup.began,
        },
    ];
    let (monitor, mut mode) = if is_trace {
        let monitor = monitor::start(&setup.request, None)?;
        let host = TracerHost { in_child: trace_in_child, figures: setup.figures };
        let mut tracer = Tracer::new(at, sender, host, &settings.trace, settings.scope.clone());
        greetings.iter().for_each(|event| tracer.announce(event));
        if settings.trace.clock != Clock::Wall && os::is_thread_cpu_coarse() {
            tracer.announce(&Event::Warning("CPU clocks move in large steps here, so only long totals mean anything."));
        }
        (monitor, Mode::WarmingUp(Some(Box::new(tracer))))
    } else {
        let pipeline = Arc::new(Pipeline::new(&setup.request, Outbox(sender)));
        pipeline.with_recorder(|recorder| greetings.iter().for_each(|event| recorder.events.push(event)));
        pipeline.advance(None);
        follow_threads(at, settings, others).map_err(|error| io::Error::other(error.to_string()))?;
        // The capture's pins come first, since they count the markings that a copy relies on.
        let mut capture = Box::new(Capture::new(at, Arc::clone(&pipeline), &setup, others));
        let monitor = match monitor::start(&setup.request, Some(pipeline)) {
            Ok(monitor) => monitor,
            Err(error) => return (capture.release(at), Err(error)).1,
        };
        capture.watch_objects(at, &setup, vm::listen_to_allocations::<Events>, hooks::admit_object);
        (monitor, Mode::Sampling(capture))
    };
    ENGINE.counters.job_registered.store(settings.kind.takes_samples(), Relaxed);
    let ended_threads = EndedThreads::keep(at);
    mode.poll(at);
    let links = setup.links.as_ref().map(Linkable::watch::<Events>);
    let attachment = Attachment { setup, mode, monitor, ended_threads, mailbox, links };
    ATTACHMENT.with(at.gvl(), |place| *place = Some(attachment));
    PROCESS.phase.apply(Transition::Attached);
    Ok(())
}

/// Follows the calling thread, the `others` that exist already, and all that begin from now on.
fn follow_threads(at: Safepoint, settings: &Settings, others: &[Thread]) -> Result<(), magnus::Error> {
    let gvl = at.gvl();
    ENGINE.activity.reset(os::now());
    ENGINE.books.forget_waiters();
    ENGINE.set_rate(settings.sample_period, settings.kind);
    PROCESS.begin_epoch(settings.kind);
    PROCESS.follow(at, Thread::current(&gvl), activity::ThreadState::Running)?;
    // A thread that cannot be followed, being frozen, runs unprofiled.
    others.iter().for_each(|&thread| drop(PROCESS.follow(at, thread, activity::ThreadState::Suspended)));
    HOOKS.with(gvl, |hooks| _ = hooks.get_or_insert_with(|| (Hooks::install(at), std::process::id())));
    Ok(())
}

fn take_attachment(at: Safepoint) -> Option<Attachment> {
    ATTACHMENT.with(at.gvl(), Option::take).flatten()
}

fn dismantle(at: Safepoint, attachment: Attachment) -> (Setup, Mode) {
    attachment.ended_threads.release(at);
    drop(attachment.links);
    (attachment.setup, attachment.mode)
}

/// Undoes a failed `begin`. A recording that has ended meanwhile is no error.
fn give_up(at: Safepoint, error: io::Error) -> io::Result<()> {
    release(at);
    if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
}

fn release(at: Safepoint) {
    PROCESS.end_epoch();
    // A child keeps the hooks that it inherited, idle: the fork may have left their lock held.
    let own = HOOKS.with(at.gvl(), |hooks| hooks.take_if(|(_, pid)| *pid == std::process::id()));
    own.flatten().into_iter().for_each(|(hooks, _)| hooks.remove(at));
    ENGINE.counters.job_registered.store(false, Relaxed);
    ENGINE.counters.monitor_running.store(false, Relaxed);
    if let Err(error) = SHARED.leave() {
        os::warn(&format!("cannot release shared memory: {error}"));
    }
    PROCESS.phase.apply(Transition::Detached);
}

struct Job;

impl vm::Task for Job {
    fn run(at: Safepoint) {
        PROCESS.is_requested.store(false, Relaxed);
        poll(at);
        hooks::in_job(at);
        if with_capture(at.gvl(), |capture| capture.watchers.has_list_changed()) == Some(true) {
            vm::call_from_job(at, "Automatic", "follow_watch_list");
        }
    }
}

/// Ruby skips the finalizer that detaches in a child that was forked during another finalizer, and
/// the monitor must not outlive the VM.
struct StopMonitor;

impl vm::AtVmExit for StopMonitor {
    fn run(gvl: Gvl) {
        ATTACHMENT.with(gvl, |attachment| attachment.as_mut().map(|it| it.monitor.stop()));
    }
}
