//! The parts of a recording that can be replayed.

use std::ops::Range;

use crate::model::schedule::{Marked, Schedule};
use crate::model::tuning::FEWEST_IN_BLOCK;
use crate::{Nanos, SECOND};

/// Why a recording cannot be replayed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    NoSchedule,
    TooShort,
    AcrossProcesses,
    /// What its threads and processes seem to wait for goes round in a circle.
    Tangled,
    /// By how many percent the unchanged replay is slower than the recording.
    Unfaithful(f64),
}

/// When the point was visited, in any process, during a turn that was recorded.
pub fn mark_times(schedule: &Schedule, own: u32) -> Vec<Nanos> {
    let marks = schedule.processes.iter().flat_map(|process| {
        let turn_at = |at: Nanos| process.turns.get(process.turns.partition_point(|turn| turn.ended < at));
        process.marks.iter().filter(move |mark| turn_at(mark.at).is_some_and(|turn| turn.began <= mark.at))
    });
    let is_own = |what| matches!(what, Marked::Visits { point, .. } | Marked::Span { point, .. } if point == own);
    let mut times: Vec<_> = marks.filter(|mark| is_own(mark.what)).map(|mark| mark.at).collect();
    times.sort_unstable();
    times
}

/// Each from its first visit to its last. A short one has not settled after the experiment before
/// it, so those serve only when there is nothing else.
pub fn choose_stretches(undisturbed: &[Range<Nanos>], marks: &[Nanos]) -> Vec<Range<Nanos>> {
    let trim = |stretch: &Range<Nanos>| {
        let own =
            &marks[marks.partition_point(|at| *at < stretch.start)..marks.partition_point(|at| *at <= stretch.end)];
        (own.len() > FEWEST_IN_BLOCK).then(|| own[0]..own[own.len() - 1])
    };
    let mut stretches: Vec<_> = undisturbed.iter().filter(|it| it.start < it.end).filter_map(trim).collect();
    let longest = stretches.iter().map(|it| it.end - it.start).max().unwrap_or(0);
    stretches.retain(|it| it.end - it.start >= (longest / 2).min(SECOND));
    stretches
}
