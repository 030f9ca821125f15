//! Memory that processes share by name.
//!
//! It is a mapped file, since no system call filter minds those calls, and the file loses its name
//! as soon as it can. Where no file can be had, as under a limit on their size, it is System V memory.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use corkscrews_core::model::settings::SegmentName;

use super::file::{OwnFile, size_limit};
use super::listing::paths_in;
use super::mapping::{Backing, Mapping};
use super::process::{is_alive, unique};
use super::system::system;

const PREFIX: &str = "corkscrews-memory-";

/// What its maker holds. The name stays until someone removes it.
pub struct Segment {
    pub name: SegmentName,
    file: Option<File>,
    /// The descriptor that stands for the name of an unlisted one. Getting one so high can take 10 ms.
    kept: Option<OwnFile>,
}

impl Segment {
    /// Zeroed, and private to the user. It goes in the first of `folders` that takes it.
    pub fn create(length: usize, folders: &[PathBuf]) -> io::Result<(Self, Mapping)> {
        let mut failure = io::Error::from(io::ErrorKind::NotFound);
        for folder in folders {
            // The id says whose it is, and is larger than any of System V's.
            let path = file_in(folder, u64::from(std::process::id()) << 32 | unique() & 0xffff_ffff);
            match create_file(&path, length) {
                Ok((file, mapping)) => {
                    return Ok((Self { name: SegmentName::File(path), file: Some(file), kept: None }, mapping));
                }
                Err(error) => failure = error,
            }
        }
        if !system().allows_system_v() {
            return Err(failure);
        }
        // SAFETY: it takes only integers.
        let id = unsafe { libc::shmget(libc::IPC_PRIVATE, length, 0o600) };
        let mapping = if id < 0 { Err(io::Error::last_os_error()) } else { Mapping::of(Backing::SystemV(id), length) };
        if system().maps_removed_memory() || mapping.is_err() {
            remove_system_v(id);
        }
        Ok((Self { name: SegmentName::SystemV(id), file: None, kept: None }, mapping?))
    }

    /// One word that `named` makes the name of again.
    pub fn id(&self) -> u64 {
        match &self.name {
            SegmentName::File(path) => id_of(path).unwrap_or(0),
            SegmentName::SystemV(id) => *id as u64,
        }
    }

    pub fn named(id: u64, folders: &[PathBuf]) -> SegmentName {
        let in_folder = || folders.iter().map(|folder| file_in(folder, id)).find(|path| path.exists());
        i32::try_from(id).map_or_else(|_| SegmentName::File(in_folder().unwrap_or_default()), SegmentName::SystemV)
    }

    /// Where the system allows, it goes by this process's descriptor from now on, so a kill leaves nothing.
    pub fn unlist(&mut self) {
        self.kept = self.file.take().and_then(|file| OwnFile::new(file, Path::new("")).ok());
        if let Some(path) = self.kept.as_ref().and_then(|file| system().path_of_descriptor(file.descriptor())) {
            Self::remove(&std::mem::replace(&mut self.name, SegmentName::File(path)));
        }
    }

    /// Lets that user map it too, as only root can.
    pub fn give_to(&self, user: u32) -> io::Result<()> {
        match &self.name {
            SegmentName::File(path) => std::os::unix::fs::lchown(path, Some(user), None),
            SegmentName::SystemV(id) => {
                let mut facts = system_v_facts(*id)?;
                facts.shm_perm.uid = user;
                // SAFETY: the buffer has the right type.
                let is_given = unsafe { libc::shmctl(*id, libc::IPC_SET, &raw mut facts) } == 0;
                is_given.then_some(()).ok_or_else(io::Error::last_os_error)
            }
        }
    }

    /// `NotFound` if it is gone.
    pub fn map(name: &SegmentName) -> io::Result<Mapping> {
        open(name, Mapping::of)
    }

    pub(super) fn map_over(name: &SegmentName, place: &Mapping) -> io::Result<()> {
        open(name, |backing, length| place.replace(backing, length))
    }

    /// Its mappings stay.
    pub fn remove(name: &SegmentName) {
        match name {
            SegmentName::File(path) if id_of(path).is_some() => drop(fs::remove_file(path)),
            SegmentName::SystemV(id) if !system().maps_removed_memory() => remove_system_v(*id),
            _ => {}
        }
    }

    /// A mapping ends with an exit, a kill or an `exec`. `None` if there is no telling.
    pub fn is_mapped_by(name: &SegmentName, pid: u32) -> Option<bool> {
        match name {
            SegmentName::File(path) => system().has_mapped(pid, path.file_name()?.to_str()?),
            SegmentName::SystemV(id) => system_v_facts(*id).ok().map(|facts| facts.shm_nattch > 1),
        }
    }

    /// Removes what killed processes have left.
    pub fn sweep(folder: &Path) {
        for path in paths_in(folder) {
            let is_orphan = id_of(&path).is_some_and(|id| !is_alive((id >> 32) as u32));
            let age = || path.symlink_metadata().ok()?.modified().ok()?.elapsed().ok();
            // Its coordinator may yet open it, or its maker may be in another container.
            if is_orphan && age() > Some(Duration::from_secs(3600)) {
                let _ = fs::remove_file(path);
            }
        }
    }
}

fn file_in(folder: &Path, id: u64) -> PathBuf {
    folder.join(format!("{PREFIX}{id:x}"))
}

fn id_of(path: &Path) -> Option<u64> {
    u64::from_str_radix(path.file_name()?.to_str()?.strip_prefix(PREFIX)?, 16).ok()
}

fn create_file(path: &Path, length: usize) -> io::Result<(File, Mapping)> {
    // Growing a file past the limit would raise SIGXFSZ, which kills.
    if size_limit() < length as u64 {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    let file = OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path)?;
    let mapping = system().reserve(&file, length).and_then(|()| Mapping::of(Backing::File(&file), length));
    mapping.map(|mapping| (file, mapping)).inspect_err(|_| drop(fs::remove_file(path)))
}

fn open<T>(name: &SegmentName, map: impl FnOnce(Backing, usize) -> io::Result<T>) -> io::Result<T> {
    match name {
        SegmentName::File(path) => {
            // In a folder that all can write to, a link could lead root to any file.
            let flags = if id_of(path).is_some() { libc::O_NOFOLLOW } else { 0 };
            let file = File::options().read(true).write(true).custom_flags(flags | libc::O_NONBLOCK).open(path)?;
            let facts = Some(file.metadata()?).filter(|it| it.is_file() && it.nlink() <= 1);
            map(Backing::File(&file), facts.ok_or(io::ErrorKind::NotFound)?.len() as usize)
        }
        SegmentName::SystemV(id) if system().allows_system_v() => {
            map(Backing::SystemV(*id), system_v_facts(*id)?.shm_segsz)
        }
        SegmentName::SystemV(_) => Err(io::Error::other("a system call filter may forbid System V memory")),
    }
}

/// It goes with its last mapping.
fn remove_system_v(id: i32) {
    // SAFETY: this command reads no buffer.
    unsafe { libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()) };
}

fn system_v_facts(id: i32) -> io::Result<libc::shmid_ds> {
    // SAFETY: the buffer is a zeroed C struct of the right type.
    let facts = unsafe {
        let mut facts = std::mem::zeroed();
        (libc::shmctl(id, libc::IPC_STAT, &raw mut facts) == 0).then_some(facts)
    };
    facts.ok_or_else(|| match io::Error::last_os_error() {
        error if matches!(error.raw_os_error(), Some(libc::EINVAL | libc::EIDRM)) => io::ErrorKind::NotFound.into(),
        error => error,
    })
}
