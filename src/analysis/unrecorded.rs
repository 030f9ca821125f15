//! Child processes that are Ruby, and did not load the profiler.

use rustc_hash::FxHashSet;

use crate::Nanos;
use crate::store::load::Recording;
use crate::words::{counted, duration};

/// Of the run.
const NOTABLE_SHARE: f64 = 0.02;

pub fn warning(recording: &Recording) -> Option<String> {
    let is_ruby =
        |program: &str| program.starts_with("ruby") || ["bundle", "rake", "rails", "rspec"].contains(&program);
    let (recorded, parents): (FxHashSet<_>, FxHashSet<_>) =
        (recording.pids.iter().collect(), recording.commands.iter().map(|it| it.parent).collect());
    // A version manager's shim has such a name too, and only waits for the real one.
    let missed = recording
        .commands
        .iter()
        .filter(|it| is_ruby(&it.program) && !recorded.contains(&it.pid) && !parents.contains(&it.pid));
    let (count, time) =
        missed.fold((0, 0), |(count, time): (u64, Nanos), it| (count + 1, time.saturating_add(it.ended - it.began)));
    (!recording.pids.is_empty() && time as f64 >= NOTABLE_SHARE * recording.duration.max(1) as f64).then(|| {
        format!(
            "{} ran for {} of this {} unrecorded, and shows only as a wait. A child Ruby needs the RUBYOPT that it was given, and this series of Ruby.",
            counted(count, "Ruby process"),
            duration(time),
            duration(recording.duration)
        )
    })
}
