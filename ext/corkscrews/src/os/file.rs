//! Writes from inside a program, which may close any descriptor and set any limit.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};

use super::guarded::{Guarded, facts};

pub struct OwnFile {
    file: Guarded,
    /// Where it may be found.
    paths: Vec<PathBuf>,
}

impl OwnFile {
    /// It is opened again by `path`, should the program close it.
    pub fn new(file: File, path: &Path) -> io::Result<Self> {
        Self::low(file, path).map(Self::raised)
    }

    /// For one that goes straight to a `Handover`.
    pub fn low(file: File, path: &Path) -> io::Result<Self> {
        Ok(Self { file: Guarded::new(file)?, paths: vec![path.into()] })
    }

    pub(super) fn raised(self) -> Self {
        Self { file: self.file.raised(), ..self }
    }

    /// For a file that has a draft name at first.
    pub fn also_at(mut self, draft: Option<&Path>) -> Self {
        self.paths.splice(..0, draft.map(Path::to_owned));
        self
    }

    pub fn read_whole(path: &Path) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        Guarded::new(File::open(path)?)?.raised().get()?.read_to_end(&mut bytes).map(|_| bytes)
    }

    pub(super) fn descriptor(&self) -> RawFd {
        self.file.descriptor()
    }

    fn open_again(&mut self) -> Option<()> {
        let open = |path: &PathBuf| {
            // Opening a pipe could wait for ever.
            let file = path.is_file().then(|| OpenOptions::new().append(true).open(path))?.ok()?;
            Some(Guarded::new(file).ok()?.raised()).filter(|it| it.identity == self.file.identity)
        };
        let again = self.paths.iter().find_map(open)?;
        // The old one is closed already, and may have the number of the new.
        std::mem::forget(std::mem::replace(&mut self.file, again));
        Some(())
    }
}

impl Write for OwnFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Err(closed) = self.file.get() {
            // The program may still be closing descriptors, the new one too.
            (0..3).find_map(|_| self.open_again()).ok_or(closed)?;
        }
        if is_at_size_limit(self.descriptor()) {
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        // One that was closed just now is opened again by the next try.
        let written = self.file.get().and_then(|mut file| file.write(bytes));
        written.map_err(|error| if self.file.get().is_ok() { error } else { io::ErrorKind::Interrupted.into() })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn warn(message: &str) {
    write_error(&format!("corkscrews: {message}\n"));
}

/// Straight to the descriptor: the program's `$stderr` is its own, and a lock could be a fork's ghost.
/// A message that a pipe has no room for is dropped, since its reader may never make any.
pub fn write_error(text: &str) {
    const ATOMIC: usize = 512;
    let mut stream = libc::pollfd { fd: libc::STDERR_FILENO, events: libc::POLLOUT, revents: 0 };
    for part in text.as_bytes().chunks(ATOMIC) {
        // SAFETY: the pointers and lengths are those of a live struct and a live string.
        unsafe {
            if libc::poll(&raw mut stream, 1, 0) == 1 && !is_at_size_limit(stream.fd) {
                libc::write(stream.fd, part.as_ptr().cast(), part.len());
            }
        }
    }
}

pub(super) fn size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the pointer is to a live struct.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) };
    limit.rlim_cur
}

/// A write that starts there would raise SIGXFSZ, which kills.
fn is_at_size_limit(descriptor: RawFd) -> bool {
    let is_past = |it: libc::stat, limit| it.st_mode & libc::S_IFMT == libc::S_IFREG && it.st_size as u64 >= limit;
    let limit = size_limit();
    limit != libc::RLIM_INFINITY && facts(descriptor).is_some_and(|it| is_past(it, limit))
}
