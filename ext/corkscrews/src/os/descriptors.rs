//! What the program's own descriptors lead to.

use std::mem::zeroed;
use std::os::fd::RawFd;

use corkscrews_core::model::schedule::Channel;

use super::guarded::facts;
use super::system::system;

/// A server opens its socket long before it has this many files.
const LOOKED_AT: RawFd = 1024;

type Ask = unsafe extern "C" fn(RawFd, *mut libc::sockaddr, *mut libc::socklen_t) -> i32;

pub fn channel_of(descriptor: RawFd) -> Option<Channel> {
    let facts = facts(descriptor)?;
    match facts.st_mode & libc::S_IFMT {
        libc::S_IFIFO => {
            // SAFETY: it takes only integers.
            let access = unsafe { libc::fcntl(descriptor, libc::F_GETFL) } & libc::O_ACCMODE;
            let is_written = access == libc::O_WRONLY;
            let inode = is_written.then(|| system().inode_of_read_end(descriptor)).flatten().unwrap_or(facts.st_ino);
            Some(Channel::Pipe { inode, is_written })
        }
        libc::S_IFSOCK => {
            // Only the sockets of a pair both have no name. They share nothing but their maker.
            let is_unnamed =
                |ask| address(descriptor, ask).is_some_and(|it| unix_name(&it).is_some_and(|it| it.is_empty()));
            let is_paired = is_unnamed(libc::getsockname) && is_unnamed(libc::getpeername);
            Some(match is_paired.then(|| system().maker_of_pair(descriptor)).flatten() {
                Some(maker) => Channel::Pair { maker, inode: facts.st_ino },
                None => Channel::Socket { descriptor: descriptor as u32 },
            })
        }
        _ => None,
    }
}

/// Of each socket that this process listens on, but for the one for `attach`. A Unix socket has port 0.
pub fn listening_ports() -> Vec<u16> {
    let own = system().attach_address(std::process::id());
    let port = |descriptor| {
        // macOS cannot say whether a socket listens. One that has a name and no peer does, or is about to.
        let name = address(descriptor, libc::getsockname).filter(|_| is_stream(descriptor))?;
        address(descriptor, libc::getpeername).is_none().then_some(())?;
        let error = std::io::Error::last_os_error().raw_os_error();
        (error == Some(libc::ENOTCONN) && accepts(descriptor) != Some(false)).then_some(())?;
        match unix_name(&name) {
            Some(name) => (!name.is_empty() && name != own.as_bytes()).then_some(0),
            // SAFETY: IPv4 and IPv6 keep the port in the same place, within the storage.
            None => Some(u16::from_be(unsafe { (*(&raw const name).cast::<libc::sockaddr_in>()).sin_port }))
                .filter(|port| *port != 0),
        }
    };
    (0..LOOKED_AT).filter_map(port).collect()
}

fn is_stream(descriptor: RawFd) -> bool {
    option(descriptor, libc::SO_TYPE) == Some(libc::SOCK_STREAM)
}

fn accepts(descriptor: RawFd) -> Option<bool> {
    option(descriptor, libc::SO_ACCEPTCONN).map(|value| value != 0)
}

fn option(descriptor: RawFd, name: i32) -> Option<i32> {
    let (mut value, mut length) = (0, size_of::<i32>() as u32);
    // SAFETY: the buffer is passed with its size, and a stale descriptor only makes the call fail.
    (unsafe { libc::getsockopt(descriptor, libc::SOL_SOCKET, name, (&raw mut value).cast(), &raw mut length) } == 0)
        .then_some(value)
}

fn address(descriptor: RawFd, ask: Ask) -> Option<libc::sockaddr_storage> {
    // SAFETY: as above.
    unsafe {
        let (mut name, mut length) = (zeroed::<libc::sockaddr_storage>(), size_of::<libc::sockaddr_storage>() as u32);
        (ask(descriptor, (&raw mut name).cast(), &raw mut length) == 0).then_some(name)
    }
}

/// `None` for a socket of another family.
fn unix_name(address: &libc::sockaddr_storage) -> Option<Vec<u8>> {
    // SAFETY: the storage is large enough for any address, and was zeroed.
    let path = unsafe { (*std::ptr::from_ref(address).cast::<libc::sockaddr_un>()).sun_path };
    let length = path.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    (i32::from(address.ss_family) == libc::AF_UNIX).then(|| path[..length].iter().map(|byte| *byte as u8).collect())
}
