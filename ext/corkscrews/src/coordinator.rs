//! The coordinator's thread: it empties the mailboxes, runs the experiments and writes the file.

mod inboxes;
mod shelf;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use corkscrews_core::coordinator::output::Output;
use corkscrews_core::coordinator::periods::Periods;
use corkscrews_core::coordinator::session::{Coordinator, LARGEST_SOURCE};
use corkscrews_core::coordinator::status;
use corkscrews_core::model::Kind;
use corkscrews_core::model::settings::{AttachRequest, Settings};
use corkscrews_core::runtime::shared::{SharedState, Status};
use corkscrews_core::store::Destination;
use corkscrews_core::store::cork::Writer;
use corkscrews_core::{Error, MILLISECOND, Nanos, Result};
use parking_lot::Mutex;

use crate::os::{self, OwnFile, Segment, SharedSegment, Stop, Ticker, Worker};
use inboxes::Inboxes;
pub use shelf::Outgoing;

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
    has_failed: bool,
}

/// A forked child must not use one: the fork may have caught its lock held.
pub struct Session {
    worker: Worker,
    writing: Arc<Mutex<Writing>>,
    shared: Arc<SharedSegment>,
    pub request: AttachRequest,
    pub outgoing: Outgoing,
}

impl Session {
    /// Running totals go on from `before`. With `continues`, it adds to the recording at `output`.
    pub fn open(settings: Settings, output: &Path, continues: bool, before: &SharedState) -> Result<Self> {
        settings.scope.check()?;
        let settings = Settings { cores: std::thread::available_parallelism().map_or(1, usize::from), ..settings };
        let (origin, outgoing) = (os::now(), Outgoing::default());
        let (destination, writer): (_, Box<dyn Output>) = match settings.periods {
            Some(it) => {
                (None, Box::new(Periods::new(it.every, shelf::open(it, output, origin, Arc::clone(&outgoing))?)))
            }
            None => {
                let (destination, file) = match continues {
                    true => Destination::continuing(output),
                    false => Destination::for_recording(output, os::unique()),
                }?;
                let file = OwnFile::new(file, destination.path()).map_err(Error::file("write", output))?;
                let writer = Writer::new(file.also_at(destination.draft()));
                (Some(destination), Box::new(writer))
            }
        };
        let shared = Arc::new(SharedSegment::create().map_err(Error::file("get shared memory for", output))?);
        shared.continue_from(before);
        shared.user.store(os::user(), Relaxed);
        let is_trace = settings.kind == Kind::Trace;
        let request = AttachRequest::new(&settings, shared.id, std::process::id(), origin);
        let inboxes = Inboxes::new(is_trace.then(|| Ticker::of(settings.trace.clock)));
        let farewell = if settings.memory.collects || settings.memory.finds_holders { LONG_FAREWELL } else { FAREWELL };
        let interval = match settings.kind {
            _ if settings.periods.is_some() => 100 * MILLISECOND,
            Kind::Trace => 2 * MILLISECOND,
            Kind::Causal => 5 * MILLISECOND,
            Kind::Sample | Kind::Gc | Kind::Memory => 20 * MILLISECOND,
        };
        let mut coordinator = Coordinator::new(settings, writer, origin, os::unique(), read_source)
            .map_err(Error::file("write", output))?;
        shared.set_origin(origin);
        coordinator.begin_if_warm(&shared, origin);

        let path = destination.as_ref().map_or(output, Destination::path).to_owned();
        let writing =
            Writing { coordinator, destination, shared: Arc::clone(&shared), inboxes, farewell, has_failed: false };
        let writing = Arc::new(Mutex::new(writing));
        let for_worker = Arc::clone(&writing);
        let worker = Worker::start("corkscrews-plan", move |stop| work(&for_worker, &stop, interval, &path))?;
        Ok(Self { worker, writing, shared, request, outgoing })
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
        Segment(self.shared.id).give_to(user)
    }

    pub fn end_period(&self) -> Result<()> {
        let mut writing = self.writing.lock();
        writing.collect()?;
        Ok(writing.coordinator.end_period(os::now())?)
    }

    pub fn begin_run(&self) {
        let Writing { coordinator, shared, .. } = &mut *self.writing.lock();
        coordinator.begin_run(shared, os::now());
    }

    pub fn end_run(&self, completed: bool) {
        let Writing { coordinator, shared, .. } = &mut *self.writing.lock();
        coordinator.end_run(shared, os::now(), completed);
    }

    pub fn resume_run(&self) {
        self.writing.lock().coordinator.resume_run();
    }

    /// Whether no process is attached, or about to be.
    pub fn is_alone(&self) -> bool {
        let Writing { shared, inboxes, .. } = &*self.writing.lock();
        shared.status() == Status::Ended || (inboxes.is_empty(shared) && !shared.is_expecting_child(os::now()))
    }

    pub fn warn(&self, text: String) {
        self.writing.lock().coordinator.warn(text);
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
        os::ring_bell(&self.shared.bell);
        self.worker.stop_writing() && !self.writing.lock().has_failed
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // A child must not remove its parent's draft, nor close a descriptor in mid-write.
        if self.is_inherited() {
            std::mem::forget(Arc::clone(&self.writing));
        }
    }
}

fn work(writing: &Mutex<Writing>, stop: &Stop, interval: Nanos, path: &Path) {
    let shared = Arc::clone(&writing.lock().shared);
    // A process that attaches rings the bell, and waits.
    let repeat = |step: fn(&mut Writing) -> Result<bool>| loop {
        let (rung, is_last) = (shared.bell.load(Acquire), stop.is_due());
        if !step(&mut writing.lock())? || is_last {
            return Ok::<_, Error>(());
        }
        os::await_bell(&shared.bell, rung, interval);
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
        let is_free = |it: &&mut Destination| !it.is_committed() && self.shared.has_mailboxes() && !it.would_replace();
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
        Ok(self.shared.status() != Status::Ended && self.coordinator.poll(&self.shared, os::now())?)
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

/// Only plain files: reading a pipe that a script came from would take the program's input.
fn read_source(name: &str) -> Option<Vec<u8>> {
    let path = name.starts_with('/').then(|| path_named(name))??;
    let is_plain = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_SOURCE);
    is_plain.then(|| OwnFile::read_whole(&path).ok())?
}

/// A recording's names are text, so one that was not UTF-8 has to be looked up in its folder.
fn path_named(name: &str) -> Option<PathBuf> {
    name.split('/').try_fold(PathBuf::from("/"), |folder, part| {
        if !part.contains(char::REPLACEMENT_CHARACTER) {
            return Some(folder.join(part));
        }
        Some(folder.read_dir().ok()?.flatten().find(|it| it.file_name().to_string_lossy() == part)?.path())
    })
}
