//! This process, its threads and its forks.

use std::io;
use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};

use corkscrews_core::{MICROSECOND, Nanos};

use super::clocks::{duration, now};
use super::file::OwnFile;

/// Differs between calls and between processes. The generator's own seed is copied by a fork.
pub fn unique() -> u64 {
    fastrand::u64(..) ^ now() as u64 ^ u64::from(std::process::id()) << 40
}

pub fn thread_name() -> String {
    let mut name = [0_u8; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    String::from_utf8_lossy(&name).trim_end_matches('\0').into()
}

/// Fit for a file's name.
pub fn host_name() -> String {
    let name = OwnFile::read_whole("/proc/sys/kernel/hostname".as_ref()).unwrap_or_default();
    name.into_iter().map(char::from).filter(|it| it.is_ascii_alphanumeric() || *it == '-').collect()
}

pub fn is_alive(pid: u32) -> bool {
    // SAFETY: signal 0 sends nothing, and only checks that the process exists.
    let sent = unsafe { libc::kill(pid as libc::pid_t, 0) } == 0;
    sent || io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}

/// Starts a thread that receives no signal, so that all of them still reach the program's own.
pub(super) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read. A new thread inherits its creator's mask.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let thread = Builder::new().name(name.into()).stack_size(1 << 20).spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        thread
    }
}

/// Keeps the kernel from batching this thread's wake-ups with the program's, which would make
/// samples fall at the same points of its cycle.
pub fn wake_punctually() {
    // SAFETY: it takes an integer, and affects only the calling thread.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1 as libc::c_ulong) };
    // From Linux 6.12, a thread that asks for short slices preempts others as it wakes. Otherwise, on
    // a busy core, a tick would wait for the burst that it should sample to end.
    // SAFETY: the struct is zeroed, passed with its size, and changes only the calling thread.
    unsafe {
        let (mut policy, size) = (std::mem::zeroed::<libc::sched_attr>(), size_of::<libc::sched_attr>());
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut policy, size, 0) == 0 && policy.sched_policy == 0 {
            policy.sched_runtime = 100 * MICROSECOND as u64;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const policy, 0);
        }
    }
}

/// The handlers may do only what a signal handler may.
pub fn around_every_fork(before: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: Ruby never unloads an extension, so the handlers stay valid.
    unsafe { libc::pthread_atfork(Some(before), None, Some(in_child)) };
}

/// Hooks run between a system call and the program's look at its result.
pub fn preserving_errno(work: impl FnOnce()) {
    // SAFETY: the calling thread's errno is always valid to read.
    let saved = unsafe { *libc::__errno_location() };
    work();
    // SAFETY: and to write.
    unsafe { *libc::__errno_location() = saved };
}

/// The effective one.
pub fn user() -> u32 {
    // SAFETY: it takes nothing, and cannot fail.
    unsafe { libc::geteuid() }
}

pub fn resident_bytes() -> u64 {
    let figures = OwnFile::read_whole("/proc/self/statm".as_ref()).unwrap_or_default();
    let pages = String::from_utf8_lossy(&figures).split(' ').nth(1).and_then(|pages| pages.parse::<u64>().ok());
    // SAFETY: it takes an integer.
    pages.unwrap_or(0) * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64
}

/// The time for which all of the machine's cores have worked.
pub fn machine_cpu() -> Nanos {
    const TICK: Nanos = 10_000 * MICROSECOND;
    let figures = OwnFile::read_whole("/proc/stat".as_ref()).unwrap_or_default();
    let figures = String::from_utf8_lossy(&figures);
    // The fourth and fifth are idle time, and from the eighth on it is other machines' or counted twice.
    let busy = figures.split_whitespace().skip(1).take(7).enumerate().filter(|(column, _)| ![3, 4].contains(column));
    busy.filter_map(|(_, ticks)| ticks.parse::<Nanos>().ok()).sum::<Nanos>() * TICK
}

/// While another thread or process catches up.
pub fn nap() {
    preserving_errno(|| std::thread::sleep(duration(100 * MICROSECOND)));
}
