//! The coordinator's thread: it empties the mailboxes, runs the experiments and writes the file.

mod folder;
mod inboxes;
mod pusher;
mod pyroscope;
mod transport;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use corkscrews_core::coordinator::output::Output;
use corkscrews_core::coordinator::periods::{Period, Periods};
use corkscrews_core::coordinator::session::Coordinator;
use corkscrews_core::coordinator::status;
use corkscrews_core::model::settings::{AttachRequest, PeriodSettings, Role, Settings};
use corkscrews_core::model::units::Listing;
use corkscrews_core::model::{Kind, command};
use corkscrews_core::runtime::shared::{SharedState, Status};
use corkscrews_core::store::Destination;
use corkscrews_core::store::cork::Writer;
use corkscrews_core::{Error, MILLISECOND, Nanos, Result};
use parking_lot::Mutex;

use crate::os::{self, OwnFile, Segment, SharedSegment, Stop, Ticker, Worker, system};
use folder::Folder;
use inboxes::Inboxes;
use pusher::Pusher;
use pyroscope::Pyroscope;

/// How long processes get to send their last samples.
const FAREWELL: Nanos = 250 * MILLISECOND;
/// The same, where they end with a full collection or a walk of the heap.
const LONG_FAREWELL: Nanos = 8000 * MILLISECOND;

struct Writing {
    coordinator: Coordinator,
    /// Periods have none: each is saved as it ends.
    destination: Option<Destination>,
    shared: Arc<SharedSegment>,
    inboxes: Inboxes,
    farewell: Nanos,
    is_within: bool,
    /// When to look at the command's family next.
    next_look: Nanos,
    has_failed: bool,
}

/// A forked child must not use one: the fork may have caught its lock held.
pub struct Session {
    worker: Worker,
    writing: Arc<Mutex<Writing>>,
    shared: Arc<SharedSegment>,
    pub request: AttachRequest,
    pusher: Option<Pusher>,
}

impl Session {
    /// Running totals go on from `before`. With `continues`, it adds to the recording at `output`.
    pub fn open(settings: Settings, output: &Path, continues: bool, before: &SharedState) -> Result<Self> {
        settings.scope.check()?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let command =
            command::describe(&settings.command_line, |word| Path::new(&settings.directory).join(word).is_file());
        let (settings, origin) = (Settings { cores, command, ..settings }, os::now());
        let pusher = settings.push.as_ref().map(Pyroscope::new).transpose()?.map(Pusher::start).transpose()?;
        let (destination, writer): (_, Box<dyn Output>) = match settings.periods {
            Some(it) => (None, Box::new(periods(it, output, origin, pusher.as_ref())?)),
            None => {
                let (destination, file) = match continues {
                    true => Destination::continuing(output),
                    false => Destination::for_recording(output, os::unique()),
                }?;
                let file = OwnFile::new(file, destination.path()).map_err(Error::file("write", output))?;
                let writer = Writer::new(file.also_at(destination.draft()));
                (Some(destination), Box::new(if settings.keeps_schedule() { writer.deflating() } else { writer }))
            }
        };
        let folders = system().shared_folders();
        Segment::sweep(&folders[0]);
        let shared = SharedSegment::create(&folders, settings.role == Role::Attacher);
        let shared = Arc::new(shared.map_err(Error::file("get shared memory for", output))?);
        shared.continue_from(before);
        shared.user.store(os::user(), Relaxed);
        let ticker = (settings.kind == Kind::Trace).then(|| Ticker::of(settings.trace.clock));
        let inboxes = Inboxes::new(ticker, folders.clone());
        let request = AttachRequest {
            settings: settings.clone(),
            shared: shared.segment.name.clone(),
            folders,
            coordinator_pid: std::process::id(),
            origin,
            harmless_filters: (settings.role == Role::Launcher).then(|| system().harmless_filters()).flatten(),
        };
        let farewell = if settings.kind == Kind::Memory { LONG_FAREWELL } else { FAREWELL };
        let mut coordinator = Coordinator::new(settings, writer, origin, os::unique(), os::read_source)
            .map_err(Error::file("write", output))?;
        shared.set_origin(origin);
        coordinator.begin_if_warm(&shared, origin);

        let path = destination.as_ref().map_or(output, Destination::path).to_owned();
        let writing = Writing {
            coordinator,
            destination,
            shared: Arc::clone(&shared),
            inboxes,
            farewell,
            is_within: request.settings.role == Role::Within,
            next_look: 0,
            has_failed: false,
        };
        let writing = Arc::new(Mutex::new(writing));
        let for_worker = Arc::clone(&writing);
        let worker = Worker::start("corkscrews-plan", move |stop| work(&for_worker, &stop, &path))?;
        Ok(Self { worker, writing, shared, request, pusher })
    }

    pub fn is_inherited(&self) -> bool {
        self.worker.is_inherited()
    }

    /// Whether the recording has its name, which it gets once a Ruby process is in it. `None` until that is settled.
    pub fn is_saved(&self) -> Option<bool> {
        let writing = self.writing.lock();
        let is_saved = writing.is_saved();
        (is_saved || self.shared.status() == Status::Ended).then_some(is_saved)
    }

    /// Lets the processes of another user join, as only root can.
    pub fn admit(&self, user: u32) -> std::io::Result<()> {
        self.shared.segment.give_to(user)
    }

    /// Where the recording that this one replaced has gone.
    pub fn last_recording(&self) -> Option<PathBuf> {
        self.writing.lock().destination.as_ref()?.last().map(Path::to_owned)
    }

    /// Of the recorded processes.
    pub fn pids(&self) -> Vec<u32> {
        self.writing.lock().inboxes.pids()
    }

    /// Where they have been seen to listen since the last call. They look only while `wants_more`.
    pub fn take_ports(&self, wants_more: bool) -> Vec<u16> {
        self.shared.wants_ports.set(wants_more.into());
        self.shared.take_ports()
    }

    pub fn begin_run(&self) {
        let Writing { coordinator, shared, inboxes, .. } = &mut *self.writing.lock();
        inboxes.looks_closely = false;
        coordinator.begin_run(shared, os::now());
    }

    pub fn set_program(&self, pid: u32) {
        self.writing.lock().coordinator.set_program(pid);
    }

    pub fn end_run(&self, by_itself: bool) {
        let Writing { coordinator, shared, inboxes, .. } = &mut *self.writing.lock();
        inboxes.looks_closely = true;
        coordinator.end_run(shared, os::now(), by_itself);
    }

    pub fn resume_run(&self) {
        let Writing { coordinator, inboxes, .. } = &mut *self.writing.lock();
        inboxes.looks_closely = false;
        coordinator.resume_run();
    }

    /// Whether no process is attached, or about to be.
    pub fn is_alone(&self) -> bool {
        let Writing { shared, inboxes, .. } = &*self.writing.lock();
        shared.status() == Status::Ended || (inboxes.is_empty(shared) && !shared.is_expecting_child(os::now()))
    }

    pub fn warn(&self, text: String) {
        self.writing.lock().coordinator.warn(text);
    }

    pub fn requests_after(&self, id: u32) -> Vec<Listing> {
        // A failure to write is the worker's to report.
        self.writing.lock().coordinator.requests_after(id).unwrap_or_default()
    }

    /// In a causal run the visits so far, and a line of text. `None` once the recording has ended.
    pub fn standing(&self, directory: &str) -> Option<(Option<u64>, String)> {
        let Writing { coordinator, shared, .. } = &*self.writing.lock();
        let standing = coordinator.standing();
        let line = status::line(shared.status(), standing.as_ref(), coordinator.bytes_written(), directory)?;
        Some((standing.filter(|_| shared.status() == Status::Recording).map(|it| it.visits), line))
    }

    /// Completes the file. False if it is not saved whole, which has been reported already.
    pub fn finish(mut self) -> bool {
        self.worker.announce_stop();
        self.shared.ring_bell();
        system().wake_bell(&self.shared.bell);
        let is_whole = self.worker.stop_writing() && !self.writing.lock().has_failed;
        self.pusher.take().into_iter().for_each(Pusher::finish);
        is_whole
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // A child must not remove its parent's draft, nor close a descriptor in mid-write.
        if self.is_inherited() {
            std::mem::forget((Arc::clone(&self.writing), self.pusher.take()));
        }
    }
}

/// `origin` is when the recording began, by the monotonic clock.
fn periods(settings: PeriodSettings, path: &Path, origin: Nanos, pusher: Option<&Pusher>) -> Result<Periods> {
    let mut folder = settings.saves.then(|| Folder::open(path, settings)).transpose()?;
    let queue = pusher.map(|pusher| Arc::clone(&pusher.queue));
    let sink = move |period: Period| {
        let period = Period { began: os::unix_time() - (os::now() - origin - period.began), ..period };
        queue.iter().for_each(|queue| queue.lock().backlog.add(period.clone()));
        folder.as_mut()?.take(period)
    };
    Ok(Periods::new(settings.every, Box::new(sink)))
}

fn work(writing: &Mutex<Writing>, stop: &Stop, path: &Path) {
    let shared = Arc::clone(&writing.lock().shared);
    // A process that attaches rings the bell, and waits.
    let repeat = |step: fn(&mut Writing) -> Result<bool>| loop {
        let (rung, is_last) = (shared.bell.load(Acquire), stop.is_due());
        if !step(&mut writing.lock())? || is_last {
            return Ok::<_, Error>(());
        }
        let interval = writing.lock().coordinator.interval(&shared);
        system().await_bell(&shared.bell, rung, os::duration(interval));
    };
    let record = || {
        repeat(Writing::poll)?;
        writing.lock().finish()?;
        repeat(Writing::hear_late_processes)?;
        Ok::<_, Error>(())
    };
    // The panic hook has warned already.
    let outcome = catch_unwind(AssertUnwindSafe(record));
    let (path, is_saved) = (path.display(), writing.lock().is_saved());
    let Writing { inboxes, has_failed, .. } = &mut *writing.lock();
    match &outcome {
        Ok(Err(error)) if is_saved => {
            os::warn(&format!("stopped recording, and kept what was saved: cannot write {path}: {error}"))
        }
        Ok(Err(error)) => os::warn(&format!("nothing was recorded, and {path} is as it was: {error}")),
        Ok(Ok(())) if !is_saved => os::warn(&format!("no Ruby process was recorded, so {path} is as it was")),
        _ => {}
    }
    *has_failed = !is_saved || !matches!(outcome, Ok(Ok(())));
    shared.experiment.clear();
    shared.advance_to(Status::Ended);
    inboxes.close(&shared);
}

impl Writing {
    fn is_saved(&self) -> bool {
        self.destination.as_ref().map_or(self.coordinator.has_heard_a_process(), Destination::is_committed)
    }

    /// An earlier recording goes only once a Ruby process has been written to this one.
    fn collect(&mut self) -> Result<()> {
        // With nothing to lose, it gets its name while the process still waits, so a kill leaves no draft.
        let has_process = self.is_within || self.shared.has_mailboxes();
        let is_free = |it: &&mut Destination| !it.is_committed() && has_process && !it.would_replace();
        if let Some(destination) = self.destination.as_mut().filter(is_free) {
            self.coordinator.flush()?;
            destination.commit()?;
        }
        self.inboxes.collect(&self.shared, &mut self.coordinator)?;
        if !self.is_saved() && self.coordinator.has_heard_a_process() {
            self.coordinator.flush()?;
            self.destination.iter_mut().try_for_each(Destination::commit)?;
        }
        Ok(())
    }

    /// False when it is time to finish.
    fn poll(&mut self) -> Result<bool> {
        self.shared.user.store(os::user(), Relaxed);
        // A period ends first, so that it gets nothing from after its end.
        if self.destination.is_none() {
            self.coordinator.poll(&self.shared, os::now())?;
        }
        self.collect()?;
        self.look_at_family();
        Ok(self.shared.status() != Status::Ended && self.coordinator.poll(&self.shared, os::now())?)
    }

    /// It takes at most one part in `TIME_PER_LOOK` of the time.
    fn look_at_family(&mut self) {
        const TIME_PER_LOOK: Nanos = 100;
        let (began, cpu) = (os::now(), os::thread_cpu());
        if let Some(program) =
            self.coordinator.program().filter(|_| began >= self.next_look && system().lists_processes_cheaply())
        {
            self.coordinator.follow_family(system().newest_pid(), || os::descendants(program), began);
            self.next_look =
                began + self.coordinator.time_between_looks(began).max((os::thread_cpu() - cpu) * TIME_PER_LOOK);
        }
    }

    fn finish(&mut self) -> Result<()> {
        let ended = os::now();
        self.coordinator.end_run(&self.shared, ended, false);
        self.shared.advance_to(Status::Ended);
        loop {
            self.shared.beat(os::now());
            self.collect()?;
            if self.inboxes.is_empty(&self.shared) || os::now() > ended + self.farewell {
                self.coordinator.finish(&self.shared, ended, self.inboxes.processes())?;
                return self.destination.iter_mut().filter(|it| !it.would_replace()).try_for_each(Destination::commit);
            }
            std::thread::sleep(os::duration(MILLISECOND));
        }
    }

    /// False when none is left.
    fn hear_late_processes(&mut self) -> Result<bool> {
        self.collect()?;
        self.coordinator.flush()?;
        Ok(!self.inboxes.is_empty(&self.shared))
    }
}
