//! The coordinator's thread: it empties the mailboxes, runs the experiments and writes the file.

mod inboxes;

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use corkscrews_core::coordinator::session::{Coordinator, LARGEST_SOURCE};
use corkscrews_core::coordinator::status;
use corkscrews_core::model::Kind;
use corkscrews_core::model::settings::{AttachRequest, Settings};
use corkscrews_core::runtime::shared::Status;
use corkscrews_core::store::Destination;
use corkscrews_core::{Error, MILLISECOND, Nanos, Result};
use parking_lot::Mutex;

use super::ENGINE;
use super::worker::{Stop, Worker};
use crate::os::{self, SharedSegment, Ticker};
use inboxes::Inboxes;

/// How long processes get to send their last samples.
const FAREWELL: Nanos = 250 * MILLISECOND;

struct Desk {
    coordinator: Coordinator<File>,
    shared: SharedSegment,
    inboxes: Inboxes,
    has_failed: bool,
}

/// A forked child must not use one: the fork may have caught its lock held.
pub struct Session {
    worker: Worker,
    desk: Arc<Mutex<Desk>>,
    destination: Destination,
    pub invitation: AttachRequest,
}

impl Session {
    pub fn open(settings: Settings, output: &Path) -> Result<Self> {
        let unique = os::unique();
        let (destination, file) = Destination::create(output, unique)?;
        let shared = SharedSegment::create().map_err(Error::file("get shared memory for", output))?;
        shared.continue_from(ENGINE.shared);
        let (origin, is_trace) = (os::now(), settings.kind == Kind::Trace);
        let invitation = AttachRequest::new(&settings, shared.id, std::process::id(), origin);
        let inboxes = Inboxes::new(is_trace.then(|| Ticker::of(settings.trace.clock)));
        let interval = match settings.kind {
            Kind::Trace => 2 * MILLISECOND,
            Kind::Causal => 5 * MILLISECOND,
            Kind::Sample | Kind::Gc => 20 * MILLISECOND,
        };
        let coordinator =
            Coordinator::new(settings, file, origin, unique, read_source).map_err(Error::file("write", output))?;
        shared.set_origin(origin);
        coordinator.begin_if_warm(&shared, origin);

        let desk = Arc::new(Mutex::new(Desk { coordinator, shared, inboxes, has_failed: false }));
        let (for_worker, path) = (Arc::clone(&desk), destination.path().to_owned());
        let worker = Worker::start("corkscrews-plan", move |stop| work(&for_worker, &stop, interval, &path))?;
        Ok(Self { worker, desk, destination, invitation })
    }

    pub fn is_inherited(&self) -> bool {
        self.worker.is_inherited()
    }

    /// The program has started, so the recording may replace an earlier one.
    pub fn commit(&mut self) -> Result<()> {
        self.destination.commit()
    }

    pub fn begin_run(&self) {
        let Desk { coordinator, shared, .. } = &mut *self.desk.lock();
        coordinator.begin_run(shared, os::now());
    }

    pub fn end_run(&self, completed: bool) {
        let Desk { coordinator, shared, .. } = &mut *self.desk.lock();
        coordinator.end_run(shared, os::now(), completed);
    }

    pub fn resume_run(&self) {
        self.desk.lock().coordinator.resume_run();
    }

    /// Whether no process is attached, or about to be.
    pub fn is_alone(&self) -> bool {
        let Desk { shared, inboxes, .. } = &*self.desk.lock();
        shared.status() == Status::Ended || (inboxes.is_empty(shared) && !shared.is_expecting_child(os::now()))
    }

    pub fn warn(&self, text: String) {
        self.desk.lock().coordinator.warn(text);
    }

    /// In a causal run the visits so far, and a line of text. `None` once the recording has ended.
    pub fn standing(&self, directory: &str) -> Option<(Option<u64>, String)> {
        let Desk { coordinator, shared, .. } = &*self.desk.lock();
        let standing = coordinator.standing();
        let line = status::line(shared.status(), standing.as_ref(), coordinator.bytes_written(), directory)?;
        Some((standing.filter(|_| shared.status() == Status::Recording).map(|it| it.visits), line))
    }

    /// Completes the file. False if writing it failed, which has been reported already.
    pub fn finish(mut self) -> bool {
        self.worker.stop_writing() && !self.desk.lock().has_failed
    }
}

fn work(desk: &Mutex<Desk>, stop: &Stop, interval: Nanos, path: &Path) {
    let record = || {
        while desk.lock().poll()? && !stop.after(interval) {}
        desk.lock().finish()?;
        let mut is_last = false;
        while desk.lock().hear_late_processes()? && !is_last {
            is_last = stop.after(interval);
        }
        Ok::<_, Error>(())
    };
    // The panic hook has warned already.
    let outcome = catch_unwind(AssertUnwindSafe(record));
    if let Ok(Err(error)) = &outcome {
        os::warn(&format!("stopped recording, and kept what was saved: cannot write {}: {error}", path.display()));
    }
    let Desk { shared, inboxes, has_failed, .. } = &mut *desk.lock();
    *has_failed = !matches!(outcome, Ok(Ok(())));
    shared.experiment.clear();
    shared.advance_to(Status::Ended);
    inboxes.close(shared);
}

impl Desk {
    /// False when it is time to finish.
    fn poll(&mut self) -> Result<bool> {
        self.inboxes.collect(&self.shared, &mut self.coordinator)?;
        Ok(self.shared.status() != Status::Ended && self.coordinator.poll(&self.shared, os::now())?)
    }

    fn finish(&mut self) -> Result<()> {
        let ended = os::now();
        self.coordinator.end_run(&self.shared, ended, false);
        self.shared.advance_to(Status::Ended);
        loop {
            self.inboxes.collect(&self.shared, &mut self.coordinator)?;
            if self.inboxes.is_empty(&self.shared) || os::now() > ended + FAREWELL {
                return Ok(self.coordinator.finish(&self.shared, ended, self.inboxes.processes())?);
            }
            std::thread::sleep(os::duration(MILLISECOND));
        }
    }

    /// False when none is left.
    fn hear_late_processes(&mut self) -> Result<bool> {
        self.inboxes.collect(&self.shared, &mut self.coordinator)?;
        self.coordinator.flush()?;
        Ok(!self.inboxes.is_empty(&self.shared))
    }
}

/// Only plain files: reading a pipe that a script came from would take the program's input.
fn read_source(path: &str) -> Option<Vec<u8>> {
    let is_plain = std::fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() <= LARGEST_SOURCE);
    (path.starts_with('/') && is_plain).then(|| std::fs::read(path).ok())?
}
