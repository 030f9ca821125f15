//! This process's memory.

/// Reads through the kernel, which refuses what has gone in place of crashing.
#[derive(Clone, Copy)]
pub struct OwnMemory(libc::pid_t);

impl OwnMemory {
    /// Not for use after a fork.
    pub fn new() -> Self {
        Self(std::process::id() as libc::pid_t)
    }

    /// Fills each buffer from its address, in order. False unless all of it could be read.
    pub fn read<const N: usize>(self, parts: [(u64, &mut [u64]); N]) -> bool {
        let remote =
            parts.each_ref().map(|(address, words)| libc::iovec { iov_base: *address as _, iov_len: words.len() * 8 });
        let local =
            parts.map(|(_, words)| libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: words.len() * 8 });
        // SAFETY: the kernel writes only to the buffers, whose lengths it is given, and any bits are an integer.
        let length = unsafe { libc::process_vm_readv(self.0, local.as_ptr(), N as _, remote.as_ptr(), N as _, 0) };
        usize::try_from(length) == Ok(local.iter().map(|part| part.iov_len).sum())
    }

    pub fn words<const N: usize>(self, address: u64) -> Option<[u64; N]> {
        let mut words = [0; N];
        self.read([(address, &mut words)]).then_some(words)
    }
}

/// The bytes that malloc has given out, and those that it holds free. Both 0 before glibc 2.33, and
/// next to 0 under another allocator.
pub fn malloc_bytes() -> (u64, u64) {
    // SAFETY: the function has this type, and a null pointer becomes `None`.
    let figures = unsafe {
        let function = libc::dlsym(libc::RTLD_DEFAULT, c"mallinfo2".as_ptr());
        std::mem::transmute::<*mut libc::c_void, Option<extern "C" fn() -> libc::mallinfo2>>(function)
    };
    figures.map(|read| read()).map_or((0, 0), |it| ((it.uordblks + it.hblkhd) as u64, it.fordblks as u64))
}
