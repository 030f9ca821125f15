//! Where a recording goes, without harm to a file that is there.

use std::fs::{self, File, OpenOptions};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::{cork, tch};
use crate::{Error, Result};

const DESCRIPTOR_NAMES: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd/*", "/proc/*/fd/*"];

/// The file is written under a draft name until `commit`. Two runs aimed at one path therefore
/// each have a file of their own, and the later one keeps the name.
pub struct Destination {
    path: PathBuf,
    draft: Option<PathBuf>,
    keeps_last: bool,
    last: Option<PathBuf>,
}

impl Destination {
    /// It refuses to take the place of anything other than a recording, and `commit` keeps that one.
    pub fn for_recording(path: &Path, unique: u64) -> Result<(Self, File)> {
        let (mut destination, file) = Self::create(path, unique)?;
        if destination.would_replace() && !is_recording(&start_of(&destination.path)?) {
            let text = format!("{} is no recording, so it is not replaced: name another output", path.display());
            return Err(Error::Usage(text));
        }
        destination.keeps_last = true;
        Ok((destination, file))
    }

    /// It refuses to take the place of anything other than a report, as `is_report` knows one by its start.
    pub fn for_report(path: &Path, unique: u64, is_report: fn(&[u8]) -> bool) -> Result<(Self, File)> {
        let (destination, file) = Self::create(path, unique)?;
        let what = match destination.would_replace().then(|| start_of(&destination.path)).transpose()? {
            Some(start) if is_recording(&start) => "a recording itself",
            Some(start) if !is_report(&start) => "no report of Corkscrews",
            _ => return Ok((destination, file)),
        };
        Err(Error::Usage(format!("{} is {what}, so it is not replaced: name another output", path.display())))
    }

    /// Where the recording that it replaced has gone.
    pub fn last(&self) -> Option<&Path> {
        self.last.as_deref()
    }

    /// For more of a recording that this program has begun.
    pub fn continuing(path: &Path) -> Result<(Self, File)> {
        let file = OpenOptions::new().append(true).open(path).map_err(Error::file("write", path))?;
        Ok((Self { path: path.into(), draft: None, keeps_last: false, last: None }, file))
    }

    /// Whether `commit` would take the place of a file that holds something.
    pub fn would_replace(&self) -> bool {
        self.draft.is_some() && self.path.metadata().is_ok_and(|old| old.len() > 0)
    }

    pub fn is_committed(&self) -> bool {
        self.draft.is_none()
    }

    /// `unique` tells this run's draft from any other.
    pub fn create(path: &Path, unique: u64) -> Result<(Self, File)> {
        // What a descriptor's name leads to is open already, and may be a log that is being appended to.
        let names_descriptor =
            DESCRIPTOR_NAMES.iter().any(|glob| fast_glob::glob_match(glob, path.as_os_str().as_encoded_bytes()));
        let names_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let resolved = fs::canonicalize(path).or_else(|_| std::path::absolute(path));
        let path = resolved.map_err(Error::file("write", path))?;
        // A device or a pipe has to be written to, never replaced. A folder fails to open.
        let in_place = names_descriptor || names_folder || path.metadata().is_ok_and(|existing| !existing.is_file());
        let draft = (!in_place).then(|| path.with_file_name(format!(".corkscrews-{unique:x}")));
        let mut options = OpenOptions::new();
        options.append(true).create_new(!in_place).mode(0o600);
        let file = options.open(draft.as_ref().unwrap_or(&path));
        let file = file.map_err(Error::file("write", &path))?;
        Ok((Self { path, draft, keeps_last: false, last: None }, file))
    }

    pub fn draft(&self) -> Option<&Path> {
        self.draft.as_deref()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn commit(&mut self) -> Result<()> {
        if self.keeps_last && self.would_replace() {
            let named = |count: u32| {
                let mut name = self.path.clone().into_os_string();
                name.push(if count > 1 { format!(".old{count}") } else { ".old".into() });
                PathBuf::from(name)
            };
            let is_free = |it: &PathBuf| !it.exists() || start_of(it).is_ok_and(|start| is_recording(&start));
            let last = (1..100).map(named).find(is_free).unwrap_or_default();
            fs::rename(&self.path, &last).map_err(Error::file("keep the last recording as", &last))?;
            self.last = Some(last);
        }
        if let Some(draft) = &self.draft {
            fs::rename(draft, &self.path).map_err(Error::file("write", &self.path))?;
        }
        self.draft = None;
        Ok(())
    }
}

fn start_of(path: &Path) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    let file = if path.is_file() { File::open(path) } else { Err(std::io::ErrorKind::InvalidInput.into()) };
    file.and_then(|file| file.take(4096).read_to_end(&mut start)).map_err(Error::file("read", path))?;
    Ok(start)
}

fn is_recording(start: &[u8]) -> bool {
    start.starts_with(cork::SIGNATURE) || tch::reader::is_tch(start)
}

impl Drop for Destination {
    fn drop(&mut self) {
        if let Some(draft) = &self.draft {
            let _ = fs::remove_file(draft);
        }
    }
}
