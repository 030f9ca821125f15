//! What to do about a run, or a target, that gave no answer.

use super::PointResult;
use crate::SECOND;
use crate::experiment::estimate::Verdict;
use crate::experiment::times::TargetTimes;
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

/// A named target that no sample shows was most likely misnamed.
pub(super) fn for_target(target: &Target, times: &TargetTimes) -> Option<String> {
    if times.targets.contains_key(target) {
        return None;
    }
    let advice = match target.clone() {
        Target::Wait { file, line } if times.blocked.contains_key(&(file.clone(), line)) => {
            "This line waits for a lock, a queue or a thread. Speed up the code that ends the wait."
        }
        Target::Wait { file, line } if times.targets.contains_key(&Target::Line { file: file.clone(), line }) => {
            "This line was never seen waiting, only running. Try it with --line."
        }
        Target::Line { file, line } if times.targets.contains_key(&Target::Wait { file: file.clone(), line }) => {
            "This line was never seen running, only waiting. Try it with --wait."
        }
        Target::Line { .. } | Target::Wait { .. } | Target::Call { .. } => {
            "No time was seen at this line. If it calls other application code, the time belongs to \
             that code's lines; --method counts it all."
        }
        Target::Method { .. } | Target::Query { .. } | Target::Template { .. } => {
            "It was seen, but took no time of its own."
        }
        Target::Gc => "No garbage collection was seen.",
        Target::Threads { .. } | Target::Control => return None,
    };
    Some(advice.into())
}

pub(super) fn one_phase(share: f64) -> String {
    format!("It runs in only {:.0}% of the run. Its gain is scaled to the whole.", 100.0 * share)
}
