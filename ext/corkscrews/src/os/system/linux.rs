//! Linux. A system call filter may kill for any unusual call, as systemd's does, so those are made
//! only where `/proc` shows that there is none.

use std::io;
use std::mem::zeroed;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use corkscrews_core::{MICROSECOND, MILLISECOND, Nanos, SECOND};

use super::portable::{CpuClock, ProcessFacts, System};
use crate::os::paths_in;

/// The unit of the times in `/proc`.
const JIFFY: Nanos = 10 * MILLISECOND;

pub struct Linux {
    cycle_anchor: OnceLock<Option<(u64, Nanos)>>,
}

impl Linux {
    pub fn new() -> Self {
        Self { cycle_anchor: OnceLock::new() }
    }
}

impl System for Linux {
    fn shared_folders(&self) -> Vec<PathBuf> {
        vec!["/dev/shm".into(), std::env::temp_dir(), "/tmp".into()]
    }

    fn path_of_descriptor(&self, descriptor: RawFd) -> Option<PathBuf> {
        Some(PathBuf::from(format!("/proc/{}/fd/{descriptor}", std::process::id()))).filter(|path| path.exists())
    }

    fn reserve(&self, file: &std::fs::File, length: usize) -> io::Result<()> {
        // SAFETY: it takes only integers.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, length as libc::off_t) } {
            0 => Ok(()),
            code => Err(io::Error::from_raw_os_error(code)),
        }
    }

    fn allows_system_v(&self) -> bool {
        filters() == Some(0)
    }

    fn maps_removed_memory(&self) -> bool {
        true
    }

    fn has_mapped(&self, pid: u32, name: &str) -> Option<bool> {
        read(&format!("/proc/{pid}/maps")).map(|maps| maps.contains(name))
    }

    fn await_bell(&self, bell: &AtomicU32, seen: u32, time: Duration) {
        let timeout = libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() };
        // SAFETY: the word and the timeout are live for the whole call.
        unsafe { libc::syscall(libc::SYS_futex, bell.as_ptr(), libc::FUTEX_WAIT, seen, &raw const timeout) };
    }

    fn wake_bell(&self, bell: &AtomicU32) {
        // SAFETY: the word is live.
        unsafe { libc::syscall(libc::SYS_futex, bell.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
    }

    fn harmless_filters(&self) -> Option<u32> {
        let count = filters().filter(|count| *count > 0)?;
        let mut status = 0;
        // SAFETY: the child makes only system calls, and leaves no core file if one of them kills it.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
                ask_for_short_slices();
                libc::_exit(0);
            }
            (child > 0 && libc::waitpid(child, &raw mut status, 0) == child && status == 0).then_some(count)
        }
    }

    fn wake_punctually(&self, harmless_filters: Option<u32>) {
        // With slack, the kernel would batch its wake-ups with the program's, and samples would fall
        // at the same points of the program's cycle.
        // SAFETY: it takes an integer, and affects only the calling thread.
        unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1 as libc::c_ulong) };
        if filters().is_some_and(|count| count == 0 || Some(count) == harmless_filters) {
            ask_for_short_slices();
        }
    }

    /// From Linux 5.9. Closing the copies leaves the program's locks alone, since those belong to its table.
    unsafe fn leave_shared_descriptors(&self, kept: RawFd) -> bool {
        // SAFETY: it takes only integers, and closes nothing before the table is the thread's own.
        let close = |first: u32, last: u32| unsafe {
            libc::syscall(libc::SYS_close_range, first, last, libc::CLOSE_RANGE_UNSHARE)
        };
        let is_apart = filters() == Some(0) && close(kept as u32 + 1, u32::MAX) == 0;
        if is_apart && kept > 0 {
            close(0, kept as u32 - 1);
        }
        is_apart
    }

    fn can_copy_stacks(&self) -> bool {
        let word = 0_u64;
        cfg!(target_arch = "x86_64") && self.is_readable(&raw const word as u64) && !self.is_readable(8)
    }

    fn is_readable(&self, address: u64) -> bool {
        // The kernel reads the new mask before it refuses this unknown way to apply it.
        // SAFETY: the call always fails, and so changes nothing.
        let is_refused = unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1, address, 0, 8) } == -1;
        is_refused && io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL) && address != 0
    }

    fn cycle_anchor(&self, read_both: fn() -> (u64, Nanos)) -> Option<(u64, Nanos)> {
        *self.cycle_anchor.get_or_init(|| {
            let source = read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
            (cfg!(target_arch = "x86_64") && source.as_deref() == Some("tsc\n")).then(read_both)
        })
    }

    fn cpu_clock_of_calling_thread(&self) -> CpuClock {
        let mut clock = 0;
        // SAFETY: the thread is alive, and the pointer is to a live integer.
        unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &raw mut clock) };
        CpuClock(clock)
    }

    fn read_cpu_clock(&self, clock: CpuClock) -> Option<Nanos> {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a live timespec.
        (unsafe { libc::clock_gettime(clock.0, &raw mut time) } == 0).then(|| time.tv_sec * SECOND + time.tv_nsec)
    }

    fn resident_bytes(&self) -> u64 {
        let pages = read("/proc/self/statm").and_then(|figures| figures.split(' ').nth(1)?.parse::<u64>().ok());
        // SAFETY: it takes an integer.
        pages.unwrap_or(0) * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64
    }

    fn peak_resident_bytes(&self) -> u64 {
        let status = read("/proc/self/status").unwrap_or_default();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse().ok());
        peak.map_or_else(|| self.resident_bytes(), |kilobytes: u64| kilobytes * 1024)
    }

    /// From glibc 2.33. Under another allocator both are next to 0.
    fn malloc_bytes(&self) -> (u64, u64) {
        #[repr(C)]
        struct Figures([usize; 10]);
        // SAFETY: `mallinfo2` returns ten sizes.
        let figures = unsafe { crate::os::function::<extern "C" fn() -> Figures>(c"mallinfo2") }.map(|read| read().0);
        figures.map_or((0, 0), |[_, _, _, _, mapped, _, _, used, free, _]| ((used + mapped) as u64, free as u64))
    }

    fn cores_cpu(&self) -> Option<Nanos> {
        let (table, own) = (read("/proc/stat")?, self.own_cores());
        let busy = |row: &str| {
            let (core, figures) = row.strip_prefix("cpu")?.split_once(' ')?;
            own.contains(&core.parse().ok()?).then_some(())?;
            // The fourth and fifth are idle time, and from the eighth on it is other machines' or counted twice.
            let busy = figures.split(' ').take(7).enumerate().filter(|(column, _)| ![3, 4].contains(column));
            Some(busy.filter_map(|(_, jiffies)| jiffies.parse::<Nanos>().ok()).sum::<Nanos>() * JIFFY)
        };
        Some(table.lines().filter_map(busy).sum())
    }

    fn lists_processes_cheaply(&self) -> bool {
        true
    }

    fn newest_pid(&self) -> Option<u32> {
        read("/proc/sys/kernel/ns_last_pid")?.trim().parse().ok().filter(|pid| *pid != 0)
    }

    fn children(&self, pid: u32) -> Vec<u32> {
        let threads = paths_in(format!("/proc/{pid}/task").as_ref()).into_iter();
        let lists: Vec<_> = threads.filter_map(|thread| read(thread.join("children").to_str()?)).collect();
        lists.iter().flat_map(|list| list.split_whitespace()).filter_map(|child| child.parse().ok()).collect()
    }

    fn facts(&self, pid: u32) -> Option<ProcessFacts> {
        let row = read(&format!("/proc/{pid}/stat"))?;
        let (program, figures) = row.split_once('(')?.1.rsplit_once(") ")?;
        let (is_stopped, is_zombie) = (figures.starts_with('T'), figures.starts_with(['Z', 'X']));
        Some(ProcessFacts { program: program.into(), is_stopped, is_zombie })
    }

    fn directory_of(&self, pid: u32) -> Option<PathBuf> {
        std::fs::read_link(format!("/proc/{pid}/cwd")).ok().filter(|folder| folder.is_dir())
    }

    /// An abstract name is no port and leaves no file. Containers that share a network can each have this id.
    fn attach_address(&self, pid: u32) -> String {
        format!("\0corkscrews/{}/{pid}", std::fs::metadata("/proc/self/ns/pid").map_or(0, |it| it.ino()))
    }

    fn peer_pid(&self, socket: RawFd) -> Option<u32> {
        // SAFETY: the buffer is a zeroed C struct, passed with its size.
        unsafe {
            let (mut peer, mut length) = (zeroed::<libc::ucred>(), size_of::<libc::ucred>() as u32);
            let place = (&raw mut peer).cast();
            (libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, place, &raw mut length) == 0)
                .then_some(peer.pid as u32)
        }
    }

    fn maker_of_pair(&self, socket: RawFd) -> Option<u32> {
        self.peer_pid(socket)
    }

    fn own_cores(&self) -> Vec<usize> {
        // SAFETY: the set is a zeroed C struct, passed with its size, and each core is within it.
        unsafe {
            let mut cores = zeroed();
            libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &raw mut cores);
            (0..libc::CPU_SETSIZE as usize).filter(|core| libc::CPU_ISSET(*core, &cores)).collect()
        }
    }

    fn use_cores(&self, cores: &[usize]) {
        // SAFETY: as above.
        unsafe {
            let mut set = zeroed();
            cores.iter().for_each(|core| libc::CPU_SET(*core, &mut set));
            libc::sched_setaffinity(0, size_of::<libc::cpu_set_t>(), &raw const set);
        }
    }
}

fn read(path: &str) -> Option<String> {
    std::fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// How many system call filters the calling thread has. `None` if that is not known.
fn filters() -> Option<u32> {
    let status = read("/proc/thread-self/status")?;
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u32>().ok());
    if field("Seccomp:").unwrap_or(0) == 0 { Some(0) } else { field("Seccomp_filters:") }
}

/// From Linux 6.12, such a thread preempts others as it wakes. Otherwise, on a busy core, a tick
/// would wait for the burst that it should sample to end.
fn ask_for_short_slices() {
    // SAFETY: the struct is zeroed, passed with its size, and changes only the calling thread.
    unsafe {
        let (mut policy, size) = (zeroed::<libc::sched_attr>(), size_of::<libc::sched_attr>());
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut policy, size, 0) == 0 && policy.sched_policy == 0 {
            policy.sched_runtime = 100 * MICROSECOND as u64;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const policy, 0);
        }
    }
}
