//! This process's part in a recording: attaching, following a fork, and detaching.

use std::io;
use std::path::Path;
use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::causal::board::Status;
use corkscrews_core::causal::tuning::WAIT_GRID_PERIODS;
use corkscrews_core::sample::activity::Phase;
use corkscrews_core::session::settings::Invitation;

use super::events::Events;
use super::outbox::Outbox;
use super::rendezvous::Rendezvous;
use super::sampler::Sampler;
use super::worker::Worker;
use super::{BOARD, ENGINE, job, monitor, progress, threads};
use crate::os;
use crate::vm::{self, Gvl, GvlCell, Hooks, Safepoint, Thread};

static ATTACHMENT: GvlCell<Option<Attachment>> = GvlCell::new(None);
static HOOKS: GvlCell<Option<(Hooks<Events>, u32)>> = GvlCell::new(None);
static FORKED: AtomicBool = AtomicBool::new(false);
static ENDING: AtomicBool = AtomicBool::new(false);

/// What only Ruby can say about this process.
#[derive(serde::Deserialize)]
pub struct Host {
    pub ruby: String,
    pub roots: Vec<String>,
    pub libraries: Vec<String>,
    pub own: Vec<String>,
}

/// All that a forked child needs to attach in its turn.
#[derive(Clone)]
struct Ticket {
    rendezvous: Rendezvous,
    invitation: Invitation,
    ruby: String,
}

struct Attachment {
    ticket: Ticket,
    sampler: Sampler,
    monitor: Worker,
}

/// Joins the recording at `folder`, with the `others` threads that exist already. `None` if it is over.
pub fn attach(
    at: Safepoint,
    folder: &Path,
    host: Host,
    others: &[Thread],
) -> io::Result<Option<Invitation>> {
    tend(at);
    if threads::is_recording() {
        return Err(io::Error::other("this process is being recorded already"));
    }
    let rendezvous = Rendezvous(folder.into());
    let joined = rendezvous.invitation().and_then(|mut invitation| {
        let scope = &mut invitation.settings.scope;
        scope.roots.extend(host.roots);
        (scope.libraries, scope.own) = (host.libraries, host.own);
        BOARD.join(&rendezvous.board())?;
        begin(at, Ticket { rendezvous, invitation: invitation.clone(), ruby: host.ruby }, others)?;
        Ok(invitation)
    });
    joined.map(Some).or_else(|error| give_up(at, error).map(|()| None))
}

pub fn detach(at: Safepoint) {
    threads::end_epoch();
    FORKED.store(false, Relaxed);
    if let Some(Attachment { mut monitor, sampler, .. }) = take_attachment(at) {
        monitor.stop();
        let outbox = sampler.finish(at.gvl());
        if !monitor.is_inherited() {
            outbox.close();
        }
        release(at);
    }
}

/// Does what a fork handler or the monitor could only ask for.
pub fn tend(at: Safepoint) {
    if FORKED.load(Relaxed) {
        follow_fork(at);
    } else if ENDING.load(Relaxed) {
        detach(at);
    } else if with_sampler(at.gvl(), |sampler| sampler.outbox.is_jammed()) == Some(true) {
        os::warn("stopped recording this process, because the recording is not being written");
        detach(at);
    }
}

pub fn end_soon() {
    ENDING.store(true, Relaxed);
    job::trigger();
}

pub fn with_sampler<R>(gvl: Gvl, work: impl FnOnce(&mut Sampler) -> R) -> Option<R> {
    ATTACHMENT.with(gvl, |attachment| Some(work(&mut attachment.as_mut()?.sampler))).flatten()
}

fn begin(at: Safepoint, ticket: Ticket, others: &[Thread]) -> io::Result<()> {
    static WATCH_FORKS: Once = Once::new();
    WATCH_FORKS.call_once(|| os::around_every_fork(announce_fork, note_fork));
    if ENGINE.board.status() == Status::Ended {
        return Err(io::ErrorKind::NotFound.into());
    }
    if !job::register(at) {
        return Err(io::Error::other("Ruby has no free slot for a postponed job"));
    }
    let Invitation { settings, coordinator_pid, origin } = &ticket.invitation;
    let outbox = Outbox::open(&ticket.rendezvous, ENGINE.board.enrol(), &ticket.ruby)?;
    let sampler = Sampler::new(at, outbox, settings.scope.clone(), *origin);
    ENGINE.sample_period.set(settings.sample_period);
    ENGINE.activity.wait_grid.set(settings.sample_period * WAIT_GRID_PERIODS);
    ENDING.store(false, Relaxed);
    vm::take_panic();
    progress::forget_spans(at.gvl());

    threads::begin_epoch();
    let follow = |thread, phase| threads::follow(at, thread, phase);
    let gvl = at.gvl();
    follow(Thread::current(&gvl), Phase::Running)
        .map_err(|error| io::Error::other(error.to_string()))?;
    // A thread that cannot be followed, being frozen, runs unprofiled.
    others.iter().for_each(|&thread| drop(follow(thread, Phase::Suspended)));
    HOOKS.with(gvl, |hooks| {
        hooks.get_or_insert_with(|| (Hooks::install(at), std::process::id()));
    });
    let monitor = monitor::start(ticket.rendezvous.clone(), *coordinator_pid)?;
    ENGINE.counters.job_registered.store(true, Relaxed);
    ATTACHMENT.with(gvl, |attachment| *attachment = Some(Attachment { ticket, sampler, monitor }));
    Ok(())
}

/// Undoes a failed `begin`. A recording that has ended meanwhile is no error.
fn give_up(at: Safepoint, error: io::Error) -> io::Result<()> {
    threads::end_epoch();
    release(at);
    if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
}

fn release(at: Safepoint) {
    ENDING.store(false, Relaxed);
    ENGINE.counters.job_registered.store(false, Relaxed);
    ENGINE.counters.monitor_running.store(false, Relaxed);
    // A child keeps the hooks that it inherited, idle: the fork may have left their lock held.
    let own = HOOKS.with(at.gvl(), |hooks| hooks.take_if(|(_, pid)| *pid == std::process::id()));
    if let Some((hooks, _)) = own.flatten() {
        hooks.remove(at);
    }
    if let Err(error) = BOARD.leave() {
        os::warn(&format!("cannot release shared memory: {error}"));
    }
}

fn take_attachment(at: Safepoint) -> Option<Attachment> {
    ATTACHMENT.with(at.gvl(), Option::take).flatten()
}

/// A daemon's parent can be gone before the daemon attaches, and the coordinator must wait for it.
extern "C" fn announce_fork() {
    ENGINE.board.expect_child(os::now());
}

/// Sees `Process.daemon` too, which `Process._fork` does not. A child that goes straight to `exec`
/// never runs the job.
extern "C" fn note_fork() {
    if threads::is_recording() {
        threads::end_epoch();
        FORKED.store(true, Relaxed);
        job::trigger();
    }
}

fn follow_fork(at: Safepoint) {
    FORKED.store(false, Relaxed);
    let Some(Attachment { ticket, .. }) = take_attachment(at) else { return };
    if let Err(error) = begin(at, ticket, &[]).or_else(|error| give_up(at, error)) {
        os::warn(&format!("process {} runs unprofiled: {error}", std::process::id()));
    }
}
