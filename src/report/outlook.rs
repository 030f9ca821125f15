//! The live progress line.

use crate::causal::board::Status;
use crate::causal::director::Outlook;
use crate::causal::estimate::Verdict;
use crate::words::{self, counted};

/// `None` once the recording has ended.
pub fn line(status: Status, outlook: Option<&Outlook>, bytes: u64, directory: &str) -> Option<String> {
    match (status, outlook) {
        (Status::Ended, _) => None,
        (Status::WarmingUp, _) => Some("warming up".into()),
        (Status::Recording, None) => Some(format!("recording, {}", words::bytes(bytes))),
        (Status::Recording, Some(outlook)) => Some(experiments(outlook, directory)),
    }
}

fn experiments(outlook: &Outlook, directory: &str) -> String {
    if outlook.visits == 0 {
        return "waiting for progress".into();
    }
    let counts = format!("{}, {}", counted(outlook.visits, "visit"), counted(outlook.experiments as u64, "experiment"));
    match &outlook.leader {
        Some((point, target, estimate)) if estimate.verdict() == Verdict::Pays => {
            let (change, unit) = (words::change(point, estimate.gain), words::unit(point));
            format!("{counts}; best so far: {change} {unit} from {}", words::target(target, directory))
        }
        _ => counts,
    }
}
