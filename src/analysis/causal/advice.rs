//! What to do about a run that gave no answer.

use super::PointResult;
use crate::SECOND;
use crate::experiment::estimate::Verdict;
use crate::model::{Point, Target};
use crate::store::load::Recording;

/// A verdict takes about this many visits, with a slow point: a few for each of a dozen trials.
const VISITS_FOR_A_VERDICT: u64 = 100;

/// `lead` is the place of the point that the report leads with.
pub(super) fn for_run(recording: &Recording, points: &[PointResult], lead: usize) -> Option<String> {
    let Some(leading) = points.get(lead) else { return Some(no_point(recording)) };
    if let Some(wanted) = recording.header.progress.as_ref().filter(|wanted| **wanted != points[0].point.name) {
        let names: Vec<_> = points.iter().map(|it| format!("\"{}\"", it.point.name)).collect();
        return Some(format!(
            "The progress point \"{wanted}\" was never visited. Give --progress one that was: {}.",
            names.join(", ")
        ));
    }
    let mut targets = points.iter().flat_map(|point| &point.targets);
    if targets.any(|target| target.verdict != Verdict::CantTell || !target.warnings.is_empty()) {
        return None;
    }
    let (seconds, name) = (recording.duration as f64 / SECOND as f64, &leading.point.name);
    Some(match () {
        () if leading.point == Point::whole_run() => {
            "The run is too short for a verdict. Pool several with --repeat.".into()
        }
        () if leading.visits < VISITS_FOR_A_VERDICT => format!(
            "Too few visits to \"{name}\" for a verdict: {} in {seconds:.1} s. Run for longer, pool \
             runs with --repeat, or put the progress point where it is reached more often.",
            leading.visits
        ),
        () if leading.targets.is_empty() && seconds > 3.0 => {
            "No application code was busy enough to try. Say what your code is \
             with --scope, or name a target with --line, --wait, --method or --gc."
                .into()
        }
        () => format!("No verdict after {seconds:.1} s. Run for longer, or pool runs with --repeat."),
    })
}

fn no_point(recording: &Recording) -> String {
    let stacks = &recording.profile.stacks;
    let times = recording.stack_times.by_target(stacks);
    // The busiest method that is not busy all of the time is likely one that returns often.
    let methods = times.targets.iter().filter_map(|(target, seen)| match target {
        Target::Method { name } if stacks.frame(seen.frame?).in_scope && stacks.frame(seen.frame?).is_method() => {
            Some((name, seen.presence.total))
        }
        _ => None,
    });
    let most = methods.clone().map(|(_, time)| time).fold(0.0, f64::max);
    let example = methods.max_by_key(|(_, time)| (*time < 0.98 * most && *time > 0.3 * most, *time as u64));
    format!(
        "No progress point was visited, and the program was not recorded to its own end, so there is nothing to \
         speed up towards. Call Corkscrews.progress where a unit of work ends, or name a method that does one, \
         such as --progress-method '{}'.",
        example.map_or("Worker#perform", |(name, _)| name)
    )
}
