//! Writes from inside a program, which may close any descriptor and set any limit.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::mem::{ManuallyDrop, zeroed};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::path::{Path, PathBuf};

/// A program's new files get the lowest free numbers, so one this high is not given out again soon.
const HIGH_DESCRIPTORS: [RawFd; 2] = [900, 200];

/// A file that is used, and closed, only while its descriptor still leads to it.
pub struct OwnFile {
    file: ManuallyDrop<File>,
    identity: (libc::dev_t, libc::ino_t),
    /// Where it may be found.
    paths: Vec<PathBuf>,
}

impl OwnFile {
    /// It is opened again by `path`, should the program close it.
    pub fn new(file: File, path: &Path) -> io::Result<Self> {
        let file = raised(file);
        let identity = identity(file.as_raw_fd()).ok_or_else(io::Error::last_os_error)?;
        Ok(Self { file: ManuallyDrop::new(file), identity, paths: vec![path.into()] })
    }

    /// For a file that has a draft name at first.
    pub fn also_at(mut self, draft: Option<&Path>) -> Self {
        self.paths.splice(..0, draft.map(Path::to_owned));
        self
    }

    pub fn read_whole(path: &Path) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        Self::new(File::open(path)?, path)?.file.read_to_end(&mut bytes).map(|_| bytes)
    }

    pub(super) fn descriptor(&self) -> RawFd {
        self.file.as_raw_fd()
    }

    fn is_own(&self) -> bool {
        identity(self.file.as_raw_fd()) == Some(self.identity)
    }

    fn open_again(&mut self) -> Option<()> {
        let open = |path: &PathBuf| {
            // Opening a pipe could wait for ever.
            let file = path.is_file().then(|| OpenOptions::new().append(true).open(path))?.ok()?;
            Self::new(file, path).ok().filter(|it| it.identity == self.identity)
        };
        self.paths.iter().find_map(open).map(|again| self.change_to(again))
    }

    fn change_to(&mut self, mut other: Self) {
        if other.descriptor() == self.descriptor() {
            // It has the number that the program closed, and dropping either would close that again.
            other.paths = Vec::new();
            return std::mem::forget(other);
        }
        other.paths = std::mem::take(&mut self.paths);
        *self = other;
    }
}

impl Write for OwnFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_own() {
            // The program may still be closing descriptors, the new one too.
            (0..3)
                .find_map(|_| self.open_again())
                .ok_or_else(|| io::Error::other("the program has closed its descriptor"))?;
        }
        if is_at_size_limit(self.file.as_raw_fd()) {
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        // One that was closed just now is opened again by the next try.
        self.file.write(bytes).map_err(|error| if self.is_own() { error } else { io::ErrorKind::Interrupted.into() })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for OwnFile {
    fn drop(&mut self) {
        if self.is_own() {
            // SAFETY: the file is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}

/// At a high descriptor, if there is one. A process's first takes Linux 10 to 20 ms, which a recording waits out as it
/// starts: later, the program could close the low one meanwhile, and get that number for a file of its own.
pub(super) fn raised(file: File) -> File {
    // SAFETY: the copy is new, and so has no other owner.
    high_copy(file.as_raw_fd()).map_or(file, |high| unsafe { File::from_raw_fd(high) })
}

/// The caller owns the copy.
pub fn high_copy(descriptor: RawFd) -> Option<RawFd> {
    // SAFETY: it takes only integers.
    let copy = |least: RawFd| unsafe { libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, least) };
    HIGH_DESCRIPTORS.into_iter().map(copy).find(|copy| *copy >= 0)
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

pub(super) fn facts(descriptor: RawFd) -> Option<libc::stat> {
    // SAFETY: the buffer is a zeroed C struct, and a stale descriptor only makes the call fail.
    unsafe {
        let mut facts = zeroed();
        (libc::fstat(descriptor, &raw mut facts) == 0).then_some(facts)
    }
}

fn identity(descriptor: RawFd) -> Option<(libc::dev_t, libc::ino_t)> {
    facts(descriptor).map(|facts| (facts.st_dev, facts.st_ino))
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
