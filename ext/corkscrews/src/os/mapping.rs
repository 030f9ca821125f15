//! Memory shared through a file. No descriptor stays open, so the program cannot close or count it.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::atomic::AtomicU64;

pub struct Mapping {
    address: *mut libc::c_void,
    length: usize,
}

// SAFETY: the memory is reached only as atomics.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Zeroed, private to the user, and reserved in full: running out later would be a SIGBUS.
    /// The file stays locked while it is mapped, which ends with an exit, a kill or an `exec`.
    pub fn create(path: &Path, length: usize) -> io::Result<Self> {
        let file =
            OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path)?;
        file.lock_shared()?;
        // SAFETY: the descriptor is open.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, length as libc::off_t) } {
            0 => Self::map(Some(&file), length),
            error => Err(io::Error::from_raw_os_error(error)),
        }
    }

    /// Whether the mapping that created the file is gone.
    pub fn is_abandoned(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| file.try_lock().is_ok())
    }

    /// Fails unless the file has this length.
    pub fn open(path: &Path, length: usize) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).write(true).open(path)?;
        if file.metadata()?.len() != length as u64 {
            return Err(io::Error::other("shared memory has the wrong size"));
        }
        Self::map(Some(&file), length)
    }

    pub(super) fn private(length: usize) -> io::Result<Self> {
        Self::map(None, length)
    }

    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned and lives as long as `self`. Any bits are an integer.
        unsafe { std::slice::from_raw_parts(self.address.cast(), self.length / 8) }
    }

    /// Puts this memory in the place of `target`'s, in one step that other threads cannot fall into.
    pub(super) fn replace(self, target: &Self) -> io::Result<()> {
        assert_eq!(self.length, target.length);
        let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        // SAFETY: both ranges are our own mappings. To holders of `target.words()` it is as if
        // another thread had stored to every word. On success the old range is gone.
        let moved =
            unsafe { libc::mremap(self.address, self.length, self.length, flags, target.address) };
        checked(moved)?;
        std::mem::forget(self);
        Ok(())
    }

    fn map(file: Option<&File>, length: usize) -> io::Result<Self> {
        let (flags, descriptor) = match file {
            Some(file) => (libc::MAP_SHARED, file.as_raw_fd()),
            None => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1),
        };
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel picks the address, so nothing in use is replaced.
        let address =
            unsafe { libc::mmap(std::ptr::null_mut(), length, access, flags, descriptor, 0) };
        Ok(Self { address: checked(address)?, length })
    }
}

fn checked(address: *mut libc::c_void) -> io::Result<*mut libc::c_void> {
    if address == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(address) }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and every borrow of it has ended.
        unsafe { libc::munmap(self.address, self.length) };
    }
}
