//! Time, CPU time and the processor's own counter.

use std::time::Duration;

use corkscrews_core::model::Clock;
use corkscrews_core::{MICROSECOND, MILLISECOND, Nanos, SECOND};

use super::system::system;

/// On macOS `CLOCK_MONOTONIC` moves in whole microseconds, and goes on while the machine sleeps.
#[cfg(target_os = "macos")]
const MONOTONIC: libc::clockid_t = libc::CLOCK_UPTIME_RAW;
#[cfg(not(target_os = "macos"))]
const MONOTONIC: libc::clockid_t = libc::CLOCK_MONOTONIC;

/// The monotonic clock, which reads the same in every process.
pub fn now() -> Nanos {
    read(MONOTONIC)
}

pub fn process_cpu() -> Nanos {
    read(libc::CLOCK_PROCESS_CPUTIME_ID)
}

pub fn thread_cpu() -> Nanos {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// Whether a thread's CPU clock stands still over a short spin, as under gVisor, where it moves by 10 ms at a time.
pub fn is_thread_cpu_coarse() -> bool {
    let moves = || {
        let (first, deadline) = (thread_cpu(), now() + 50 * MICROSECOND);
        while thread_cpu() == first && now() < deadline {}
        thread_cpu() != first
    };
    !(moves() && moves())
}

pub fn duration(time: Nanos) -> Duration {
    Duration::from_nanos(time.max(0) as u64)
}

fn read(clock: libc::clockid_t) -> Nanos {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live timespec.
    unsafe { libc::clock_gettime(clock, &raw mut time) };
    time.tv_sec * SECOND + time.tv_nsec
}

/// A tracer's clock. Its ticks become nanoseconds later, off the program's thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ticker {
    Cycles,
    Kernel(libc::clockid_t),
}

fn anchor() -> Option<(u64, Nanos)> {
    system().cycle_anchor(cycles_and_time)
}

/// The closest of a few tries, since the thread can be preempted between the readings.
fn cycles_and_time() -> (u64, Nanos) {
    let tries = [(); 4].map(|()| (cycles(), now(), cycles()));
    let closest = tries.into_iter().min_by_key(|(before, _, after)| after.wrapping_sub(*before));
    closest.map_or((0, 0), |(before, time, after)| (before.midpoint(after), time))
}

#[inline(always)]
fn cycles() -> u64 {
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    #[cfg(target_arch = "x86_64")]
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}

impl Ticker {
    pub fn of(clock: Clock) -> Self {
        match clock {
            Clock::Wall if anchor().is_some() => Self::Cycles,
            Clock::Wall => Self::Kernel(MONOTONIC),
            Clock::Process => Self::Kernel(libc::CLOCK_PROCESS_CPUTIME_ID),
            Clock::Thread => Self::Kernel(libc::CLOCK_THREAD_CPUTIME_ID),
        }
    }

    #[inline(always)]
    pub fn read(self) -> u64 {
        match self {
            Self::Cycles => cycles(),
            Self::Kernel(clock) => read(clock) as u64,
        }
    }

    /// Measured over all the time since the first use, so it only gets more exact.
    pub fn nanoseconds_per_tick(self) -> f64 {
        let Some((first_cycles, first_time)) = anchor().filter(|_| self == Self::Cycles) else {
            return 1.0;
        };
        std::thread::sleep(duration(first_time + MILLISECOND - now()));
        let (cycles, time) = cycles_and_time();
        (time - first_time) as f64 / cycles.wrapping_sub(first_cycles) as f64
    }
}

/// From 1970.
pub fn unix_time() -> Nanos {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as Nanos)
}

/// Such as `20260131T235959`.
pub fn utc_stamp(unix_time: Nanos) -> String {
    stamp(unix_time, libc::gmtime_r, c"%Y%m%dT%H%M%S")
}

/// Such as `20260131_235959_000000001`, by a clock that the program cannot freeze.
pub fn local_stamp() -> String {
    let time = unix_time();
    format!("{}_{:09}", stamp(time, libc::localtime_r, c"%Y%m%d_%H%M%S"), time % SECOND)
}

type Split = unsafe extern "C" fn(*const libc::time_t, *mut libc::tm) -> *mut libc::tm;

fn stamp(unix_time: Nanos, split: Split, format: &std::ffi::CStr) -> String {
    let (seconds, mut text) = (unix_time / SECOND, [0_u8; 32]);
    // SAFETY: a zeroed `tm` is valid, and the text's buffer is passed with its length.
    let length = unsafe {
        let mut parts = std::mem::zeroed();
        split(&raw const seconds, &raw mut parts);
        libc::strftime(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), &raw const parts)
    };
    String::from_utf8_lossy(&text[..length]).into()
}

/// While another thread or process catches up.
pub fn nap() {
    let saved = errno::errno();
    std::thread::sleep(duration(100 * MICROSECOND));
    errno::set_errno(saved);
}
