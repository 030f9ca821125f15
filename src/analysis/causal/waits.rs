//! What threads wait for: something outside, one another, or the GVL.

use serde::Serialize;

use super::{Basis, PointResult};
use crate::Nanos;
use crate::experiment::times::{TargetTime, TargetTimes};
use crate::model::{Frame, PointType, StackId, Stacks, State};

/// Lock and queue waits that take less of the time than this go unmentioned.
const NOTABLE_SHARE: f64 = 0.05;
/// By the start of a frame's name. The innermost frame that fits names the wait.
const NAMES: [(&str, &str); 25] = [
    ("Redis", "Redis"),
    ("Hiredis", "Redis"),
    ("PG::", "PostgreSQL"),
    ("Mysql2::", "MySQL"),
    ("Trilogy", "MySQL"),
    ("SQLite3::", "SQLite"),
    ("Mongo::", "MongoDB"),
    ("Dalli::", "Memcached"),
    ("Net::SMTP", "the mail server"),
    ("Net::HTTP", "an HTTP call"),
    ("Excon", "an HTTP call"),
    ("HTTP::", "an HTTP call"),
    ("Ethon::", "an HTTP call"),
    ("Addrinfo.getaddrinfo", "a DNS lookup"),
    ("Resolv", "a DNS lookup"),
    ("Logger", "the logger"),
    ("ActiveRecord::ConnectionAdapters::ConnectionPool", "the connection pool"),
    ("ConnectionPool", "the connection pool"),
    ("Kernel#sleep", "a sleep"),
    ("Kernel#system", "a command"),
    ("Kernel#`", "a command"),
    ("Open3", "a command"),
    ("Process.wait", "a command"),
    ("IO#fsync", "the disk"),
    ("File", "the disk"),
];
/// These are the program's own waits, and no service's.
const NO_SERVICES: [&str; 4] = ["a sleep", "the logger", "the connection pool", "the disk"];

#[derive(Debug, Serialize)]
pub struct Blocked {
    pub file: String,
    pub line: u32,
    pub share: f64,
    /// Whose lock or queue it is.
    pub waits_for: Option<String>,
}

/// From samples, as a mean over the processes that do the work. No experiment tests it.
#[derive(Debug, Serialize)]
pub struct Gvl {
    pub processes: usize,
    /// The share of the time in which a thread holds it.
    pub busy: f64,
    /// The mean number of threads queueing for it.
    pub queue: f64,
    pub queue_ns_per_visit: Option<Nanos>,
    /// The plan's choice, where there is one.
    pub advice: String,
}

/// From the frames below the application's last line, or below its patch of a library.
pub fn waits_for(stack: StackId, stacks: &Stacks) -> Option<String> {
    let frames = || stacks.walk(stack).map(|node| stacks.frame(node.frame));
    let host = frames().find_map(|frame| frame.as_section().filter(|(kind, _)| *kind == "host"));
    let name = |frame: &Frame| NAMES.iter().find(|(start, _)| frame.name.starts_with(start)).map(|it| it.1);
    host.map(|it| it.1).or_else(|| frames().take_while(|frame| !frame.in_scope).find_map(name)).map(String::from)
}

pub fn is_service(waits_for: Option<&str>) -> bool {
    waits_for.is_none_or(|name| !NO_SERVICES.contains(&name))
}

impl Blocked {
    pub(super) fn of(basis: &Basis) -> Vec<Self> {
        let (times, stacks) = (&basis.times, basis.stacks());
        let row = |((file, line), it): (&(String, u32), &TargetTime)| {
            let share =
                Some(times.share(&it.presence)).filter(|share| *share >= NOTABLE_SHARE && it.presence.waits > 2.0)?;
            let is_here = |stack| {
                stacks.sites(stack).next().is_some_and(|it| it.line == *line && stacks.frame(it.frame).file == *file)
            };
            let own = basis.stack_times.each().filter(|(stack, state, _)| *state == State::LockWait && is_here(*stack));
            let usual = own.max_by(|one, other| one.2.total.total_cmp(&other.2.total))?;
            Some(Self { file: file.clone(), line: *line, share, waits_for: waits_for(usual.0, stacks) })
        };
        let mut blocked: Vec<_> = times.blocked.iter().filter_map(row).collect();
        blocked.sort_by(|one, other| other.share.total_cmp(&one.share));
        blocked
    }
}

impl Gvl {
    pub(super) fn of(times: &TargetTimes, first: Option<&PointResult>) -> Option<Self> {
        let (processes, running) = times.working_processes.filter(|_| times.baseline_time > 0.0)?;
        let time = times.baseline_time * processes as f64;
        let (busy, queue) = ((running / time).min(1.0), times.queued / time);
        let gap = first.filter(|it| it.point.kind == PointType::Throughput).and_then(|it| it.baseline_ns);
        let queue_ns_per_visit = gap.map(|gap| (queue * processes as f64 * gap as f64) as Nanos);
        Some(Self { processes, busy, queue, queue_ns_per_visit, advice: String::new() })
    }
}
