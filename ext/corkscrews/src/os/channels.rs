//! Tells pipes and socket pairs from other descriptors.

use std::mem::zeroed;

use corkscrews_core::runtime::channels::End;

pub fn end_of(descriptor: i32) -> Option<End> {
    // SAFETY: every buffer is a zeroed C struct, passed with its size. A stale descriptor only
    // makes the calls fail.
    unsafe {
        let mut facts: libc::stat = zeroed();
        (libc::fstat(descriptor, &raw mut facts) == 0).then_some(())?;
        match facts.st_mode & libc::S_IFMT {
            libc::S_IFIFO => {
                let access = libc::fcntl(descriptor, libc::F_GETFL) & libc::O_ACCMODE;
                Some(End { key: facts.st_ino | 1 << 63, side: access as u64 })
            }
            libc::S_IFSOCK => {
                // Only the sockets of a pair both have no name. They share nothing but their maker.
                let is_unnamed = |ask: unsafe extern "C" fn(_, _, _) -> _| {
                    let (mut name, mut length) = (zeroed::<libc::sockaddr>(), size_of::<libc::sockaddr>() as u32);
                    ask(descriptor, &raw mut name, &raw mut length) == 0
                        && length as usize == size_of::<libc::sa_family_t>()
                };
                let (mut maker, mut length) = (zeroed::<libc::ucred>(), size_of::<libc::ucred>() as u32);
                let is_pair = is_unnamed(libc::getsockname)
                    && is_unnamed(libc::getpeername)
                    && libc::getsockopt(
                        descriptor,
                        libc::SOL_SOCKET,
                        libc::SO_PEERCRED,
                        (&raw mut maker).cast(),
                        &raw mut length,
                    ) == 0;
                is_pair.then_some(End { key: maker.pid as u64 | 1 << 62, side: facts.st_ino })
            }
            _ => None,
        }
    }
}
