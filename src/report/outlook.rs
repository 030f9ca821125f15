//! The live progress line.

use super::words::{self, counted};
use crate::causal::director::Outlook;
use crate::causal::estimate::Verdict;

pub fn line(outlook: &Outlook, directory: &str) -> String {
    if outlook.visits == 0 {
        return "waiting for progress".into();
    }
    let counts = format!(
        "{}, {}",
        counted(outlook.visits, "visit"),
        counted(outlook.experiments as u64, "experiment")
    );
    match &outlook.leader {
        Some((point, target, estimate)) if estimate.verdict() == Verdict::Pays => {
            let (change, unit) = (words::change(point, estimate.gain), words::unit(point));
            format!(
                "{counts}; best so far: {change} {unit} from {}",
                words::target(target, directory)
            )
        }
        _ => counts,
    }
}
