//! What to say beside one target's figures.

use crate::experiment::times::TargetTimes;
use crate::model::Target;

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
