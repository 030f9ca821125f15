//! Saves each period in the folder, and leaves it for the thread that pushes.

use std::collections::VecDeque;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use corkscrews_core::coordinator::periods::{Backlog, Period, Shelf};
use corkscrews_core::model::settings::PeriodSettings;
use corkscrews_core::store::Destination;
use corkscrews_core::words::counted;
use corkscrews_core::{Error, MILLISECOND, Nanos, Result, SECOND};
use parking_lot::Mutex;

use crate::os::{self, OwnFile};

pub type Outgoing = Arc<Mutex<Backlog>>;

struct Folder {
    path: PathBuf,
    keep: usize,
    /// Oldest first. No other file is ever deleted.
    written: VecDeque<PathBuf>,
    unsaved: Backlog,
    is_failing: bool,
}

/// `origin` is when the recording began, by the monotonic clock.
pub fn open(settings: PeriodSettings, path: &Path, origin: Nanos, outgoing: Outgoing) -> Result<Shelf> {
    let mut folder = settings.saves.then(|| Folder::open(path, settings.keep.unwrap_or(usize::MAX))).transpose()?;
    Ok(Box::new(move |period: Period| {
        let period = Period { began: os::unix_time() - (os::now() - origin - period.began), ..period };
        if settings.pushes {
            outgoing.lock().add(period.clone());
        }
        folder.as_mut()?.take(period)
    }))
}

impl Folder {
    fn open(path: &Path, keep: usize) -> Result<Self> {
        if path.is_file() {
            return Err(Error::Usage(format!("{} is a file, and --every needs a folder", path.display())));
        }
        let path =
            std::fs::create_dir_all(path).and_then(|()| path.canonicalize()).map_err(Error::file("write", path))?;
        Destination::create(&path.join("first.cork"), os::unique())?;
        Ok(Self { path, keep, written: VecDeque::new(), unsaved: Backlog::default(), is_failing: false })
    }

    /// Returns a warning of periods that were lost.
    fn take(&mut self, period: Period) -> Option<String> {
        self.unsaved.add(period);
        while let Some(period) = self.unsaved.waiting.front() {
            match self.save(period) {
                Ok(file) => self.written.push_back(file),
                Err(error) if !std::mem::replace(&mut self.is_failing, true) => {
                    os::warn(&format!("{error}; periods wait in memory until they can be saved"));
                    return None;
                }
                Err(_) => return None,
            }
            self.unsaved.waiting.pop_front();
            let excess = self.written.len().saturating_sub(self.keep);
            self.written.drain(..excess).for_each(|file| drop(std::fs::remove_file(file)));
        }
        self.is_failing = false;
        let lost = Some(std::mem::take(&mut self.unsaved.dropped)).filter(|lost| *lost > 0)?;
        let text = format!("{} could not be saved.", counted(lost, "earlier period"));
        os::warn(&text);
        Some(text)
    }

    fn save(&self, period: &Period) -> Result<PathBuf> {
        let (time, millisecond) = (os::utc_stamp(period.began), period.began % SECOND / MILLISECOND);
        let path = self.path.join(format!("{time}.{millisecond:03}Z-{}-{}.cork", os::host_name(), std::process::id()));
        std::fs::create_dir_all(&self.path).map_err(Error::file("write", &self.path))?;
        let (mut destination, file) = Destination::create(&path, os::unique())?;
        OwnFile::new(file, &path)
            .and_then(|mut file| file.write_all(&period.file))
            .map_err(Error::file("write", &path))?;
        destination.commit().map(|()| path)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let lost = self.unsaved.dropped + self.unsaved.waiting.len() as u64;
        if lost > 0 {
            os::warn(&format!("{} could not be saved in {}", counted(lost, "period"), self.path.display()));
        }
    }
}
