//! Holds a descriptor inside a program, which may close any, and get its number for a file of its own.

use std::fs::File;
use std::io;
use std::mem::{ManuallyDrop, zeroed};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};

/// A program's new files get the lowest free numbers, so one this high is not given out again soon.
const HIGH_DESCRIPTORS: [RawFd; 2] = [900, 200];

/// The device, the inode, and whether it is a socket that appends. macOS gives TCP sockets no inode, so ours bear that
/// flag, which means nothing to a socket.
pub(super) type Identity = (libc::dev_t, libc::ino_t, bool);

/// It is used, and closed, only while its descriptor still leads to it.
#[derive(Debug)]
pub(super) struct Guarded<T: AsRawFd = File> {
    held: ManuallyDrop<T>,
    pub identity: Identity,
}

impl<T: AsRawFd> Guarded<T> {
    pub fn new(held: T) -> io::Result<Self> {
        let held = ManuallyDrop::new(held);
        Ok(Self { identity: identity(held.as_raw_fd()).ok_or_else(io::Error::last_os_error)?, held })
    }

    pub fn descriptor(&self) -> RawFd {
        self.held.as_raw_fd()
    }

    pub fn get(&self) -> io::Result<&T> {
        let is_own = identity(self.descriptor()) == Some(self.identity);
        is_own.then_some(&*self.held).ok_or_else(|| io::Error::other("the program has closed its descriptor"))
    }
}

impl<T: AsRawFd + FromRawFd> Guarded<T> {
    /// At a high descriptor, if there is one. A process's first takes Linux 10 to 20 ms, which a recording waits out as
    /// it starts: later, the program could close the low one meanwhile, and get that number for a file of its own.
    pub fn raised(self) -> Self {
        // SAFETY: the copy is new, and so has no other owner.
        let copy = high_copy(self.descriptor()).and_then(|high| Self::new(unsafe { T::from_raw_fd(high) }).ok());
        copy.filter(|copy| copy.identity == self.identity).unwrap_or(self)
    }

    /// For a library that has to own it.
    pub fn unguarded(self) -> T {
        // SAFETY: its guard is never dropped.
        unsafe { T::from_raw_fd(ManuallyDrop::new(self).descriptor()) }
    }
}

impl<T: AsRawFd> Drop for Guarded<T> {
    fn drop(&mut self) {
        if self.get().is_ok() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.held) };
        }
    }
}

/// The caller owns the copy.
pub fn high_copy(descriptor: RawFd) -> Option<RawFd> {
    // SAFETY: it takes only integers.
    let copy = |least: RawFd| unsafe { libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, least) };
    HIGH_DESCRIPTORS.into_iter().map(copy).find(|copy| *copy >= 0)
}

pub(super) fn facts(descriptor: RawFd) -> Option<libc::stat> {
    // SAFETY: the buffer is a zeroed C struct, and a stale descriptor only makes the call fail.
    unsafe {
        let mut facts = zeroed();
        (libc::fstat(descriptor, &raw mut facts) == 0).then_some(facts)
    }
}

pub(super) fn identity(descriptor: RawFd) -> Option<Identity> {
    // SAFETY: it takes only integers.
    let appends = || unsafe { libc::fcntl(descriptor, libc::F_GETFL) } & libc::O_APPEND != 0;
    facts(descriptor).map(|it| (it.st_dev, it.st_ino, it.st_mode & libc::S_IFMT == libc::S_IFSOCK && appends()))
}
