//! macOS, through Mach and libproc.

use std::ffi::CStr;
use std::mem::zeroed;
use std::os::fd::RawFd;
use std::path::PathBuf;

use corkscrews_core::{MICROSECOND, Nanos, SECOND};

use super::portable::{CpuClock, ProcessFacts, System};

const MOST_CHILDREN: usize = 4096;
const PROC_PIDFDPIPEINFO: i32 = 6;

/// `struct pipe_fdinfo` of `sys/proc_info.h`.
#[repr(C)]
struct PipeInfo {
    file: [u64; 3],
    stat: libc::vinfo_stat,
    handle: u64,
    peer_handle: u64,
    status: [i32; 2],
}

pub struct MacOs;

impl MacOs {
    pub fn new() -> Self {
        Self
    }
}

impl System for MacOs {
    /// Timers of a lower class of thread are put off, to save energy.
    fn wake_punctually(&self, _: Option<u32>) {
        // SAFETY: it takes only integers, and affects only the calling thread.
        unsafe { libc::pthread_set_qos_class_self_np(libc::qos_class_t::QOS_CLASS_USER_INTERACTIVE, 0) };
    }

    /// Unlike `mach_thread_self`, this takes no reference to the port.
    fn cpu_clock_of_calling_thread(&self) -> CpuClock {
        // SAFETY: the thread is alive.
        CpuClock(unsafe { libc::pthread_mach_thread_np(libc::pthread_self()) } as i32)
    }

    fn read_cpu_clock(&self, clock: CpuClock) -> Option<Nanos> {
        // SAFETY: the buffer is a zeroed C struct, passed with its size. A dead port makes the call fail.
        let info = unsafe {
            let (mut info, mut words) = (zeroed::<libc::thread_basic_info>(), libc::THREAD_BASIC_INFO_COUNT);
            let flavor = libc::THREAD_BASIC_INFO as u32;
            (libc::thread_info(clock.0 as u32, flavor, (&raw mut info).cast(), &raw mut words) == 0).then_some(info)?
        };
        let time =
            |it: libc::time_value_t| Nanos::from(it.seconds) * SECOND + Nanos::from(it.microseconds) * MICROSECOND;
        Some(time(info.user_time) + time(info.system_time))
    }

    fn resident_bytes(&self) -> u64 {
        // SAFETY: that is the struct of this flavor.
        let task = unsafe { process_info::<libc::proc_taskinfo>(std::process::id(), libc::PROC_PIDTASKINFO) };
        task.map_or(0, |it| it.pti_resident_size)
    }

    fn malloc_bytes(&self) -> (u64, u64) {
        // SAFETY: it takes nothing.
        let figures = unsafe { libc::mstats() };
        (figures.bytes_used as u64, figures.bytes_free as u64)
    }

    fn lists_processes_cheaply(&self) -> bool {
        true
    }

    fn children(&self, pid: u32) -> Vec<u32> {
        let mut children = vec![0_u32; MOST_CHILDREN];
        // SAFETY: the buffer is passed with its size in bytes.
        let count = unsafe {
            libc::proc_listchildpids(pid as i32, children.as_mut_ptr().cast(), size_of_val(&children[..]) as i32)
        };
        children.truncate(count.max(0) as usize);
        children
    }

    fn facts(&self, pid: u32) -> Option<ProcessFacts> {
        // SAFETY: that is the struct of this flavor, and the kernel ends the name with a zero.
        unsafe {
            let info = process_info::<libc::proc_bsdinfo>(pid, libc::PROC_PIDTBSDINFO)?;
            let program = CStr::from_ptr(info.pbi_comm.as_ptr()).to_string_lossy().into_owned();
            let (is_stopped, is_zombie) = (info.pbi_status == libc::SSTOP, info.pbi_status == libc::SZOMB);
            Some(ProcessFacts { program, is_stopped, is_zombie })
        }
    }

    fn directory_of(&self, pid: u32) -> Option<PathBuf> {
        // SAFETY: as above.
        unsafe {
            let info = process_info::<libc::proc_vnodepathinfo>(pid, libc::PROC_PIDVNODEPATHINFO)?;
            Some(CStr::from_ptr(info.pvi_cdir.vip_path.as_ptr().cast()).to_str().ok()?.into())
        }
    }

    fn peer_pid(&self, socket: RawFd) -> Option<u32> {
        let (mut pid, mut length) = (0_u32, size_of::<u32>() as u32);
        let place = (&raw mut pid).cast();
        // SAFETY: the buffer is passed with its size.
        (unsafe { libc::getsockopt(socket, libc::SOL_LOCAL, libc::LOCAL_PEERPID, place, &raw mut length) } == 0)
            .then_some(pid)
    }

    /// The handle of each end is its inode.
    fn inode_of_read_end(&self, pipe: RawFd) -> Option<u64> {
        // SAFETY: the buffer is the zeroed C struct of this flavor, and is passed with its size.
        unsafe {
            let (mut info, size) = (zeroed::<PipeInfo>(), size_of::<PipeInfo>() as i32);
            let filled = libc::proc_pidfdinfo(libc::getpid(), pipe, PROC_PIDFDPIPEINFO, (&raw mut info).cast(), size);
            (filled == size).then_some(info.peer_handle)
        }
    }

    /// The Security framework aborts in the child of a process that has threads.
    fn certificate_file(&self) -> Option<PathBuf> {
        Some(std::env::var_os("SSL_CERT_FILE").map_or_else(|| "/etc/ssl/cert.pem".into(), PathBuf::from))
    }
}

/// # Safety
/// `T` is the C struct that `flavor` fills.
unsafe fn process_info<T>(pid: u32, flavor: i32) -> Option<T> {
    // SAFETY: the buffer is zeroed, and passed with its size.
    unsafe {
        let (mut info, size) = (zeroed::<T>(), size_of::<T>() as i32);
        (libc::proc_pidinfo(pid as i32, flavor, 0, (&raw mut info).cast(), size) == size).then_some(info)
    }
}
