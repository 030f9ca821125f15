//! The coordinator's thread: it empties the mailboxes, runs the experiments and writes the file.

mod inboxes;

use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use corkscrews_core::causal::board::Status;
use corkscrews_core::causal::director::Outlook;
use corkscrews_core::session::coordinator::Coordinator;
use corkscrews_core::session::settings::{Invitation, Settings};
use corkscrews_core::store::Destination;
use corkscrews_core::{Error, MILLISECOND, Nanos, Result};
use parking_lot::Mutex;

use super::ENGINE;
use super::rendezvous::Rendezvous;
use super::worker::{Stop, Worker};
use crate::os::{self, SharedBoard};
use inboxes::Inboxes;

const POLL_INTERVAL: Nanos = 5 * MILLISECOND;

struct Desk {
    coordinator: Coordinator<BufWriter<File>>,
    board: SharedBoard,
    inboxes: Inboxes,
    failure: Option<Error>,
}

/// A forked child must not use one: the fork may have caught its lock held.
pub struct Session {
    worker: Worker,
    desk: Arc<Mutex<Desk>>,
    rendezvous: Rendezvous,
    destination: Destination,
}

impl Session {
    pub fn open(settings: Settings, output: &Path) -> Result<Self> {
        // The generator's own seed is copied by a fork.
        let unique = fastrand::u64(..) ^ os::now() as u64 ^ u64::from(std::process::id()) << 40;
        let (destination, file) = Destination::create(output, unique)?;
        let shared_memory = || Error::file("use shared memory in", Path::new(os::SHARED_MEMORY));
        let rendezvous = Rendezvous::create(unique).map_err(shared_memory())?;
        let opened = (|| {
            let origin = os::now();
            let board = SharedBoard::create(&rendezvous.board()).map_err(shared_memory())?;
            board.continue_from(ENGINE.board);
            let invitation = Invitation {
                settings: settings.clone(),
                coordinator_pid: std::process::id(),
                origin,
            };
            rendezvous.invite(&invitation).map_err(shared_memory())?;
            let unwritable = || Error::file("write", destination.path());
            let mut coordinator =
                Coordinator::new(settings, BufWriter::new(file), origin, unique, read_source)
                    .map_err(unwritable())?;
            coordinator.poll(&board, origin).map_err(unwritable())?;

            let inboxes = Inboxes::new(rendezvous.clone());
            let desk = Arc::new(Mutex::new(Desk { coordinator, board, inboxes, failure: None }));
            let (for_worker, path) = (Arc::clone(&desk), destination.path().to_owned());
            Ok((
                Worker::start("corkscrews-plan", move |stop| work(&for_worker, &stop, &path))?,
                desk,
            ))
        })();
        let (worker, desk) = opened.inspect_err(|_: &Error| rendezvous.remove())?;
        Ok(Self { worker, desk, rendezvous, destination })
    }

    pub fn folder(&self) -> PathBuf {
        self.rendezvous.0.clone()
    }

    pub fn is_inherited(&self) -> bool {
        self.worker.is_inherited()
    }

    /// The program has started, so the recording may replace an earlier one.
    pub fn commit(&mut self) -> Result<()> {
        self.destination.commit()
    }

    pub fn begin_run(&self) {
        let Desk { coordinator, board, .. } = &mut *self.desk.lock();
        coordinator.begin_run(board, os::now());
    }

    pub fn end_run(&self, completed: bool) {
        let Desk { coordinator, board, .. } = &mut *self.desk.lock();
        coordinator.end_run(board, os::now(), completed);
    }

    /// Whether no process is attached, or about to be.
    pub fn is_alone(&self) -> bool {
        let Desk { board, inboxes, .. } = &*self.desk.lock();
        board.status() == Status::Ended
            || (inboxes.is_empty(board) && !board.is_expecting_child(os::now()))
    }

    pub fn warn(&self, text: String) {
        self.desk.lock().coordinator.warn(text);
    }

    /// `None` once the recording has ended.
    pub fn outlook(&self) -> Option<Outlook> {
        let desk = self.desk.lock();
        (desk.board.status() != Status::Ended).then(|| desk.coordinator.outlook())
    }

    /// Completes the file. False if writing it failed, which has been reported already.
    pub fn finish(mut self) -> bool {
        self.worker.stop();
        self.desk.lock().failure.is_none()
    }
}

fn work(desk: &Mutex<Desk>, stop: &Stop, path: &Path) {
    let record = || {
        while !stop.after(POLL_INTERVAL) && desk.lock().poll()? {}
        desk.lock().finish()
    };
    // The panic hook has warned already.
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(record));
    let mut desk = desk.lock();
    desk.end();
    desk.failure = match outcome {
        Ok(result) => result.err().inspect(|error| {
            os::warn(&format!(
                "stopped recording, and kept what was saved: cannot write {}: {error}",
                path.display()
            ));
        }),
        Err(_) => Some(Error::damaged("internal error")),
    };
}

impl Desk {
    /// False when it is time to finish.
    fn poll(&mut self) -> Result<bool> {
        self.inboxes.collect(&self.board, &mut self.coordinator)?;
        Ok(self.board.status() != Status::Ended && self.coordinator.poll(&self.board, os::now())?)
    }

    fn finish(&mut self) -> Result<()> {
        self.board.advance_to(Status::Ended);
        self.inboxes.collect(&self.board, &mut self.coordinator)?;
        self.coordinator.end_run(&self.board, os::now(), false);
        Ok(self.coordinator.finish(&self.board, os::now())?)
    }

    fn end(&mut self) {
        self.board.experiment.clear();
        self.board.advance_to(Status::Ended);
        self.inboxes.close();
    }
}

/// Only plain files: reading a pipe that a script came from would take the program's input.
fn read_source(path: &str) -> Option<Vec<u8>> {
    (path.starts_with('/') && Path::new(path).is_file()).then(|| std::fs::read(path).ok())?
}
