//! Mapped memory, which is reached only as atomic words.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use corkscrews_core::wire::mailbox::Words;

pub struct Mapping {
    address: *mut libc::c_void,
    length: usize,
}

// SAFETY: the memory is reached only as atomics.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

pub(super) enum Backing<'a> {
    /// Zeroed, and seen by this process alone.
    Private,
    File(&'a File),
    SystemV(i32),
}

impl Mapping {
    pub fn private(length: usize) -> io::Result<Self> {
        Self::of(Backing::Private, length)
    }

    /// The backing has at least that length.
    pub(super) fn of(backing: Backing, length: usize) -> io::Result<Self> {
        // SAFETY: the kernel picks the address, so nothing in use is replaced.
        Ok(Self { address: unsafe { map(backing, length, null_mut()) }?, length })
    }

    /// Puts other memory in its place, in one step that other threads cannot fall into.
    pub(super) fn replace(&self, backing: Backing, length: usize) -> io::Result<()> {
        if self.length != length {
            return Err(io::Error::other("the recording was started by another version of Corkscrews"));
        }
        // SAFETY: the range is ours. To those who borrow it, it is as if another thread had stored to every word.
        unsafe { map(backing, length, self.address) }.map(drop)
    }
}

/// # Safety
/// `place` is null, or the start of a mapping of that length which may be replaced.
unsafe fn map(backing: Backing, length: usize, place: *mut libc::c_void) -> io::Result<*mut libc::c_void> {
    #[cfg(target_os = "linux")]
    const REMAP: i32 = libc::SHM_REMAP;
    #[cfg(not(target_os = "linux"))]
    const REMAP: i32 = 0;
    let (access, fixed) = (libc::PROT_READ | libc::PROT_WRITE, if place.is_null() { 0 } else { libc::MAP_FIXED });
    // SAFETY: passed on to the caller.
    let address = unsafe {
        match backing {
            Backing::Private => libc::mmap(place, length, access, libc::MAP_PRIVATE | libc::MAP_ANON | fixed, -1, 0),
            Backing::File(file) => libc::mmap(place, length, access, libc::MAP_SHARED | fixed, file.as_raw_fd(), 0),
            Backing::SystemV(id) => libc::shmat(id, place, if place.is_null() { 0 } else { REMAP }),
        }
    };
    if address == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(address) }
}

impl AsRef<[AtomicU64]> for Mapping {
    #[inline(always)]
    fn as_ref(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned and lives as long as `self`. Any bits are an integer.
        unsafe { std::slice::from_raw_parts(self.address.cast(), self.length / 8) }
    }
}

/// One of the two ends of a mailbox within a process. The hook reaches its words with no `Arc` between.
#[derive(Clone)]
pub struct SharedMapping {
    words: &'static [AtomicU64],
    _owner: Arc<Mapping>,
}

impl From<Mapping> for SharedMapping {
    fn from(mapping: Mapping) -> Self {
        // SAFETY: the memory stays mapped while any clone lives, and is lent for no longer than that.
        Self { words: unsafe { &*std::ptr::from_ref(mapping.as_ref()) }, _owner: Arc::new(mapping) }
    }
}

impl Words for SharedMapping {
    type Word = AtomicU64;

    #[inline(always)]
    fn words(&self) -> &[AtomicU64] {
        self.words
    }

    #[inline(always)]
    fn expect_stores_after(_word: &AtomicU64) {
        // SAFETY: the instruction changes nothing and cannot fault. Old x86-64 processors skip it.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::asm!("prefetchw [{} + 512]", in(reg) _word.as_ptr(), options(nostack, preserves_flags, readonly));
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and every borrow of it has ended.
        unsafe { libc::munmap(self.address, self.length) };
    }
}
