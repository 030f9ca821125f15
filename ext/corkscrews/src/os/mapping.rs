//! Memory that processes share by id. System V segments need no descriptor that the program could
//! close or count, fall under no limit on file size, and go with their last user even after a kill.

use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

pub struct Mapping {
    address: *mut libc::c_void,
    length: usize,
}

// SAFETY: the memory is reached only as atomics.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

#[derive(Clone, Copy)]
pub struct Segment(pub u32);

impl Segment {
    /// Zeroed, and private to the user. It goes with its last mapping, and until then others can map it.
    pub fn create(length: usize) -> io::Result<(Self, Mapping)> {
        // SAFETY: it takes only integers.
        let id = unsafe { libc::shmget(libc::IPC_PRIVATE, length, 0o600) };
        let segment = Self(u32::try_from(id).map_err(|_| io::Error::last_os_error())?);
        let mapping = segment.map();
        // SAFETY: this command reads no buffer.
        unsafe { libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()) };
        Ok((segment, mapping?))
    }

    /// `NotFound` if it is gone.
    pub fn map(self) -> io::Result<Mapping> {
        let length = self.facts()?.shm_segsz;
        // SAFETY: the kernel picks the address, so nothing in use is replaced.
        let address = checked(unsafe { libc::shmat(self.0 as i32, std::ptr::null(), 0) })?;
        Ok(Mapping { address, length })
    }

    /// Lets that user map it too. Its maker still can.
    pub fn give_to(self, user: u32) -> io::Result<()> {
        let mut facts = self.facts()?;
        facts.shm_perm.uid = user;
        // SAFETY: the buffer has the right type.
        let is_given = unsafe { libc::shmctl(self.0 as i32, libc::IPC_SET, &raw mut facts) } == 0;
        is_given.then_some(()).ok_or_else(io::Error::last_os_error)
    }

    /// A mapping ends with an exit, a kill or an `exec`. `None` if this user may not know.
    pub fn mappings(self) -> Option<u64> {
        match self.facts() {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
            facts => Some(facts.map_or(0, |facts| facts.shm_nattch)),
        }
    }

    fn facts(self) -> io::Result<libc::shmid_ds> {
        let mut facts = MaybeUninit::uninit();
        // SAFETY: the buffer has the right type, and is read only once the call has filled it.
        unsafe {
            if libc::shmctl(self.0 as i32, libc::IPC_STAT, facts.as_mut_ptr()) == 0 {
                return Ok(facts.assume_init());
            }
        }
        let error = io::Error::last_os_error();
        let is_gone = matches!(error.raw_os_error(), Some(libc::EINVAL | libc::EIDRM));
        Err(if is_gone { io::ErrorKind::NotFound.into() } else { error })
    }
}

impl Mapping {
    /// Zeroed, and seen by this process alone.
    pub fn private(length: usize) -> io::Result<Self> {
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the kernel picks the address, so nothing in use is replaced.
        let address = unsafe { libc::mmap(std::ptr::null_mut(), length, access, flags, -1, 0) };
        Ok(Self { address: checked(address)?, length })
    }

    /// Puts this memory in the place of `target`'s, in one step that other threads cannot fall into.
    pub(super) fn replace(self, target: &Self) -> io::Result<()> {
        if self.length != target.length {
            return Err(io::Error::other("the recording was started by another version of Corkscrews"));
        }
        let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        // SAFETY: both ranges are our own mappings. To those who borrow `target` it is as if
        // another thread had stored to every word. On success the old range is gone.
        checked(unsafe { libc::mremap(self.address, self.length, self.length, flags, target.address) })?;
        std::mem::forget(self);
        Ok(())
    }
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

impl AsRef<[AtomicU64]> for SharedMapping {
    #[inline(always)]
    fn as_ref(&self) -> &[AtomicU64] {
        self.words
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
