//! Saves each period in the folder, and keeps that within its bounds.

use std::io::Write;
use std::path::{Path, PathBuf};

use corkscrews_core::coordinator::periods::{Backlog, Period};
use corkscrews_core::model::Kind;
use corkscrews_core::model::settings::PeriodSettings;
use corkscrews_core::store::{Destination, load};
use corkscrews_core::words::counted;
use corkscrews_core::{Error, MILLISECOND, Result, SECOND};

use crate::os::{self, OwnFile};

pub struct Folder {
    path: PathBuf,
    settings: PeriodSettings,
    unsaved: Backlog,
    is_failing: bool,
}

impl Folder {
    pub fn open(path: &Path, settings: PeriodSettings) -> Result<Self> {
        if path.is_file() {
            return Err(Error::Usage(format!("{} is a file, and --every needs a folder", path.display())));
        }
        let path =
            std::fs::create_dir_all(path).and_then(|()| path.canonicalize()).map_err(Error::file("write", path))?;
        Destination::create(&path.join("first.cork"), os::unique())?;
        Ok(Self { path, settings, unsaved: Backlog::default(), is_failing: false })
    }

    /// Returns a warning of periods that were lost.
    pub fn take(&mut self, period: Period) -> Option<String> {
        self.unsaved.add(period);
        while let Some(period) = self.unsaved.waiting.front() {
            match self.save(period) {
                Ok(()) => self.prune(),
                Err(error) if !std::mem::replace(&mut self.is_failing, true) => {
                    os::warn(&format!("{error}; periods wait in memory until they can be saved"));
                    return None;
                }
                Err(_) => return None,
            }
            self.unsaved.waiting.pop_front();
        }
        self.is_failing = false;
        let lost = Some(std::mem::take(&mut self.unsaved.dropped)).filter(|lost| *lost > 0)?;
        let text = format!("{} could not be saved.", counted(lost, "earlier period"));
        os::warn(&text);
        Some(text)
    }

    fn save(&self, period: &Period) -> Result<()> {
        let (time, millisecond) = (os::utc_stamp(period.began), period.began % SECOND / MILLISECOND);
        let path = self.path.join(format!("{time}.{millisecond:03}Z-{}-{}.cork", os::host_name(), std::process::id()));
        std::fs::create_dir_all(&self.path).map_err(Error::file("write", &self.path))?;
        let (mut destination, file) = Destination::create(&path, os::unique())?;
        OwnFile::new(file, &path)
            .and_then(|mut file| file.write_all(&period.file))
            .map_err(Error::file("write", &path))?;
        destination.commit()
    }

    /// Removes the oldest periods, of any run. A file is one only if its name and its header both say so.
    fn prune(&self) {
        let period = |path: PathBuf| {
            let size = is_name_of_period(path.file_name()?.to_str()?).then(|| path.symlink_metadata().ok())??.len();
            Some((path, size))
        };
        let mut periods: Vec<_> = os::paths_in(&self.path).into_iter().filter_map(period).collect();
        periods.sort_unstable();
        let mut bytes = 0;
        for (newer, (path, size)) in periods.into_iter().rev().enumerate() {
            bytes += size;
            let is_excess = newer >= self.settings.keep.unwrap_or(usize::MAX) || bytes > self.settings.most_bytes;
            if newer > 0 && is_excess && (size == 0 || load::kind_of(&path).is_ok_and(|kind| kind == Kind::Sample)) {
                let _ = std::fs::remove_file(path);
            }
        }
    }
}

fn is_name_of_period(name: &str) -> bool {
    const SHAPE: &[u8] = b"00000000T000000.000Z-";
    let fits = |(wanted, byte): (&u8, u8)| if *wanted == b'0' { byte.is_ascii_digit() } else { *wanted == byte };
    let pid = name.strip_suffix(".cork").and_then(|stem| stem.rsplit_once('-')).map(|(_, pid)| pid);
    name.len() > SHAPE.len()
        && SHAPE.iter().zip(name.bytes()).all(fits)
        && pid.is_some_and(|it| it.parse::<u32>().is_ok())
}

impl Drop for Folder {
    fn drop(&mut self) {
        let lost = self.unsaved.dropped + self.unsaved.waiting.len() as u64;
        if lost > 0 {
            os::warn(&format!("{} could not be saved in {}", counted(lost, "period"), self.path.display()));
        }
    }
}
