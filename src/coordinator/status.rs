//! The live progress line.

use crate::experiment::director::Standing;
use crate::experiment::estimate::Verdict;
use crate::runtime::shared::Status;
use crate::words::{self, counted};

/// `None` once the recording has ended.
pub fn line(status: Status, standing: Option<&Standing>, bytes: u64, directory: &str) -> Option<String> {
    match (status, standing) {
        (Status::Ended, _) => None,
        (Status::WarmingUp, _) => Some("warming up".into()),
        (Status::Recording, None) => Some(format!("recording, {}", words::bytes(bytes))),
        (Status::Recording, Some(standing)) => Some(experiments(standing, directory)),
    }
}

fn experiments(standing: &Standing, directory: &str) -> String {
    if standing.visits == 0 {
        return "waiting for progress".into();
    }
    let counts =
        format!("{}, {}", counted(standing.visits, "visit"), counted(standing.experiments as u64, "experiment"));
    match &standing.leader {
        Some((point, target, estimate)) if estimate.verdict() == Verdict::Pays => {
            let (change, unit) = (words::change(point, estimate.gain), words::unit(point));
            format!("{counts}; best so far: {change} {unit} from {}", words::target(target, directory))
        }
        _ => counts,
    }
}
