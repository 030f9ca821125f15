//! This process, its forks and its family.

use std::io;

use super::clocks::now;
use super::system::system;

/// Differs between calls and between processes. The generator's own seed is copied by a fork.
pub fn unique() -> u64 {
    fastrand::u64(..) ^ now() as u64 ^ u64::from(std::process::id()) << 40
}

/// Fit for a file's name.
pub fn host_name() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: the buffer is passed with its size.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    name.into_iter().map(char::from).filter(|it| it.is_ascii_alphanumeric() || *it == '-').collect()
}

pub fn is_alive(pid: u32) -> bool {
    // SAFETY: signal 0 sends nothing, and only checks that the process exists.
    let sent = unsafe { libc::kill(pid as libc::pid_t, 0) } == 0;
    sent || io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}

/// The process and all that it has started, parents first.
pub fn family(pid: u32) -> Vec<u32> {
    std::iter::once(pid).chain(system().children(pid).into_iter().flat_map(family)).collect()
}

/// Those that have not ended, each with its parent and its program.
pub fn descendants(parent: u32) -> Vec<(u32, u32, String)> {
    let living = |pid| Some((pid, parent, system().facts(pid).filter(|it| !it.is_zombie)?.program));
    let children = system().children(parent).into_iter().filter_map(living);
    children.flat_map(|child| descendants(child.0).into_iter().chain([child])).collect()
}

/// The handlers may do only what a signal handler may.
pub fn around_every_fork(before: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: Ruby never unloads an extension, so the handlers stay valid.
    unsafe { libc::pthread_atfork(Some(before), None, Some(in_child)) };
}

/// Hooks run between a system call and the program's look at its result.
pub fn preserving_errno(work: impl FnOnce()) {
    let saved = errno::errno();
    work();
    errno::set_errno(saved);
}

/// The effective one.
pub fn user() -> u32 {
    // SAFETY: it takes nothing, and cannot fail.
    unsafe { libc::geteuid() }
}
