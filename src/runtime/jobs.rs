//! When the monitor asks for a job. Under YJIT each one throws the program out of its compiled code, and has new ways
//! back in compiled, so none comes without a reason.

use crate::{MILLISECOND, Nanos};

/// No two are closer than this. In a schedule, no frame waits longer for its name, and no turn for its split.
const SHORTEST_GAP: Nanos = 30 * MILLISECOND;
const LONGEST_UNNAMED: Nanos = 100 * MILLISECOND;
/// What has no name yet is lost at an `exit!`, so it waits for at most one part in this many of the process's life.
const LIFE_PER_JOB: Nanos = 10;

/// What a tick finds.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub is_urgent: bool,
    /// The recorder has frames with no name. A collection names them too.
    pub has_questions: bool,
    /// When the last job asked to be run again.
    pub chores_at: Nanos,
    /// How long the running thread has had neither a wait nor a job.
    pub unsplit: Nanos,
}

pub struct JobTimer {
    keeps_schedule: bool,
    began: Nanos,
    last_job: Nanos,
    last_answered: Nanos,
}

impl JobTimer {
    pub fn new(keeps_schedule: bool, now: Nanos) -> Self {
        Self { keeps_schedule, began: now, last_job: now, last_answered: now }
    }

    pub fn asks(&mut self, now: Nanos, needs: Needs) -> bool {
        if !needs.has_questions {
            self.last_answered = now;
        }
        let patience = if self.keeps_schedule { 0 } else { (now - self.began) / LIFE_PER_JOB };
        let has_reason = now >= needs.chores_at
            || now - self.last_answered >= patience.clamp(SHORTEST_GAP, LONGEST_UNNAMED)
            || (self.keeps_schedule && needs.unsplit >= SHORTEST_GAP);
        let asks = needs.is_urgent || (has_reason && now - self.last_job >= SHORTEST_GAP);
        if asks {
            (self.last_job, self.last_answered) = (now, now);
        }
        asks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The milliseconds at which jobs are asked for, with a tick at each.
    fn jobs(keeps_schedule: bool, ticks: std::ops::Range<Nanos>, needs: impl Fn(Nanos) -> Needs) -> Vec<Nanos> {
        let mut timer = JobTimer::new(keeps_schedule, 0);
        ticks.filter(|tick| timer.asks(tick * MILLISECOND, needs(*tick))).collect()
    }

    #[test]
    fn a_job_comes_only_for_a_reason() {
        let idle = Needs { chores_at: Nanos::MAX, ..Needs::default() };
        let unnamed_from = |first: Nanos| move |tick| Needs { has_questions: tick >= first, ..idle };
        assert_eq!(jobs(false, 0..2000, |tick| Needs { has_questions: tick % 20 != 0, ..idle }), [0; 0]);
        assert_eq!(jobs(false, 0..100, unnamed_from(11)), [40, 70]);
        assert_eq!(jobs(false, 5000..5250, unnamed_from(5011)), [5110, 5210]);
        assert_eq!(jobs(true, 5000..5080, unnamed_from(5011)), [5040, 5070]);
        assert_eq!(jobs(false, 0..540, |_| Needs { chores_at: 500 * MILLISECOND, ..idle }), [500, 530]);
        assert_eq!(jobs(false, 0..9, |tick| Needs { is_urgent: tick % 4 == 1, ..idle }), [1, 5]);
        let in_long_turn = |tick| Needs { unsplit: tick * MILLISECOND, ..idle };
        assert_eq!((jobs(true, 0..50, in_long_turn), jobs(false, 0..50, in_long_turn)), (vec![30], vec![]));
    }
}
