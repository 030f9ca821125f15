//! What threads wait for: something outside, one another, or the GVL.

use serde::Serialize;

use super::Basis;
use crate::Nanos;
use crate::analysis::outside::waits_for;
use crate::experiment::times::{TargetTime, TargetTimes};
use crate::model::State;

/// Lock and queue waits that take less of the time than this go unmentioned.
const NOTABLE_SHARE: f64 = 0.05;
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
    /// `gap` is the time from one visit to the next.
    pub(super) fn of(times: &TargetTimes, gap: Option<Nanos>) -> Option<Self> {
        let (processes, running) = times.working_processes.filter(|_| times.baseline_time > 0.0)?;
        let time = times.baseline_time * processes as f64;
        let (busy, queue) = ((running / time).min(1.0), times.queued / time);
        let queue_ns_per_visit = gap.map(|gap| (queue * processes as f64 * gap as f64) as Nanos);
        Some(Self { processes, busy, queue, queue_ns_per_visit, advice: String::new() })
    }
}
