//! What a system has to give, and how to do without.

use std::io;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

use corkscrews_core::Nanos;

/// A thread's CPU clock, which any other thread can read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CpuClock(pub i32);

pub struct ProcessFacts {
    /// The name of its executable, without folder or arguments.
    pub program: String,
    pub is_stopped: bool,
    /// It has ended, and nobody has waited for it yet.
    pub is_zombie: bool,
}

pub struct Portable;

impl System for Portable {}

pub trait System: Sync {
    /// Where files that stand for shared memory go, best first.
    fn shared_folders(&self) -> Vec<PathBuf> {
        vec![std::env::temp_dir(), "/tmp".into()]
    }

    /// How the same user's processes can open this descriptor's file once it has no name.
    fn path_of_descriptor(&self, _descriptor: RawFd) -> Option<PathBuf> {
        None
    }

    /// Takes the space now, since a mapped page that finds the disk full kills the process.
    fn reserve(&self, mut file: &std::fs::File, length: usize) -> io::Result<()> {
        io::copy(&mut io::Read::take(io::repeat(0), length as u64), &mut file).map(drop)
    }

    /// Whether no system call filter could punish the use of System V memory.
    fn allows_system_v(&self) -> bool {
        true
    }

    /// Whether System V memory can still be mapped once it has been removed.
    fn maps_removed_memory(&self) -> bool {
        false
    }

    /// Whether that process has a mapping with this in its name. `None` if there is no telling.
    fn has_mapped(&self, _pid: u32, _name: &str) -> Option<bool> {
        None
    }

    /// Returns after `time`, or once the bell has been rung since it read `seen`.
    fn await_bell(&self, bell: &AtomicU32, seen: u32, time: Duration) {
        let deadline = Instant::now() + time;
        while bell.load(Acquire) == seen && Instant::now() < deadline {
            std::thread::sleep(deadline.saturating_duration_since(Instant::now()).min(Duration::from_millis(10)));
        }
    }

    fn wake_bell(&self, _bell: &AtomicU32) {}

    /// How many system call filters this process has, if none of them minds `wake_punctually`. It
    /// forks to find out, so it is not for the profiled program.
    fn harmless_filters(&self) -> Option<u32> {
        None
    }

    /// Has the calling thread woken on time. `harmless_filters` is what the coordinator found.
    fn wake_punctually(&self, _harmless_filters: Option<u32>) {}

    /// Gives the calling thread a table of descriptors of its own, with only a copy of `kept`. False if it cannot.
    ///
    /// # Safety
    /// The thread must never again use or close another descriptor that is open now.
    unsafe fn leave_shared_descriptors(&self, _kept: RawFd) -> bool {
        false
    }

    /// Whether one thread sees another's stores in their order, and `is_readable` works.
    fn can_copy_stacks(&self) -> bool {
        false
    }

    /// Whether the word at this address can be read.
    fn is_readable(&self, _address: u64) -> bool {
        false
    }

    /// The processor's counter and the monotonic clock at one moment, if the kernel keeps time by that counter.
    fn cycle_anchor(&self, _read_both: fn() -> (u64, Nanos)) -> Option<(u64, Nanos)> {
        None
    }

    fn cpu_clock_of_calling_thread(&self) -> CpuClock {
        CpuClock(0)
    }

    /// `None` once its thread has ended, and where one thread cannot read another's.
    fn read_cpu_clock(&self, _clock: CpuClock) -> Option<Nanos> {
        None
    }

    /// The portable figure is the most that there has been.
    fn resident_bytes(&self) -> u64 {
        peak_bytes(&usage(libc::RUSAGE_SELF))
    }

    /// The portable figure may be that of the process that started this one.
    fn peak_resident_bytes(&self) -> u64 {
        peak_bytes(&usage(libc::RUSAGE_SELF))
    }

    /// The bytes that malloc has given out, and those that it holds free. Both 0 if it does not tell.
    fn malloc_bytes(&self) -> (u64, u64) {
        (0, 0)
    }

    /// The time for which the cores that this process may use have worked, for any process.
    fn cores_cpu(&self) -> Option<Nanos> {
        None
    }

    /// Whether `children` and `facts` cost microseconds, and start no program.
    fn lists_processes_cheaply(&self) -> bool {
        false
    }

    /// The last id that any process or thread was given.
    fn newest_pid(&self) -> Option<u32> {
        None
    }

    fn children(&self, pid: u32) -> Vec<u32> {
        let table = ps(&["-A", "-o", "pid=", "-o", "ppid="]);
        let numbers: Vec<u32> = table.split_whitespace().filter_map(|word| word.parse().ok()).collect();
        numbers.chunks_exact(2).filter(|pair| pair[1] == pid).map(|pair| pair[0]).collect()
    }

    fn facts(&self, pid: u32) -> Option<ProcessFacts> {
        let row = ps(&["-o", "stat=", "-o", "comm=", "-p", &pid.to_string()]);
        let (state, program) = row.trim().split_once(' ')?;
        let program = program.trim().rsplit('/').next()?.into();
        Some(ProcessFacts { program, is_stopped: state.starts_with('T'), is_zombie: state.starts_with('Z') })
    }

    fn directory_of(&self, _pid: u32) -> Option<PathBuf> {
        None
    }

    /// Where a process listens for `attach`.
    fn attach_address(&self, pid: u32) -> String {
        format!("/tmp/.corkscrews-{pid}.sock")
    }

    /// The process at the other end of a Unix socket.
    fn peer_pid(&self, _socket: RawFd) -> Option<u32> {
        None
    }

    /// The process that made a pair of sockets, where their inodes are numbered one after the other.
    /// macOS numbers each when it is first asked, and remembers only who last used it.
    fn maker_of_pair(&self, _socket: RawFd) -> Option<u32> {
        None
    }

    /// For the end of a pipe that is written, where each end has an inode of its own.
    fn inode_of_read_end(&self, _pipe: RawFd) -> Option<u64> {
        None
    }

    /// The certificates to trust, where the system's own way to list them is not safe after a fork.
    fn certificate_file(&self) -> Option<PathBuf> {
        None
    }

    /// The cores that this process may use. Empty where a process cannot be held to one.
    fn own_cores(&self) -> Vec<usize> {
        Vec::new()
    }

    /// Holds the calling thread, and what it starts, to these of `own_cores`.
    fn use_cores(&self, _cores: &[usize]) {}
}

fn ps(arguments: &[&str]) -> String {
    let output = Command::new("ps").args(arguments).stdin(Stdio::null()).stderr(Stdio::null()).output();
    output.map(|it| String::from_utf8_lossy(&it.stdout).into_owned()).unwrap_or_default()
}

pub fn usage(who: i32) -> libc::rusage {
    // SAFETY: a zeroed struct is valid, and the call only fills it.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(who, &raw mut usage);
        usage
    }
}

pub fn peak_bytes(usage: &libc::rusage) -> u64 {
    usage.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 }
}
