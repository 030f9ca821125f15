//! Coz's profile, for its viewer.

use std::io::{Result, Write};

use super::Report;
use crate::model::{PointType, Target, Trial};
use crate::words::printable;

pub fn write(Report { recording, .. }: &Report, out: &mut dyn Write) -> Result<()> {
    writeln!(out, "startup\ttime=0")?;
    // Coz compares a target with baselines of its own, so each experiment brings its neighbour.
    for block in recording.trials.chunk_by(|one, next| one.block == next.block) {
        let Some(baseline) = block.iter().find(|trial| trial.target.is_none()) else { continue };
        for trial in block {
            if let Some(target) = trial.target.as_ref().filter(|target| **target != Target::Control) {
                write_experiment(target, baseline, out)?;
                write_experiment(target, trial, out)?;
            }
        }
    }
    let period = recording.header.sample_period.max(1) as f64;
    for (target, seen) in recording.stack_times.by_target(&recording.profile.stacks).targets {
        if target.location().is_some() {
            writeln!(out, "samples\tlocation={}\tcount={:.0}", field(&target.label()), seen.presence.total / period)?;
        }
    }
    writeln!(out, "runtime\ttime={}", recording.duration)
}

fn write_experiment(target: &Target, trial: &Trial, out: &mut dyn Write) -> Result<()> {
    let duration = (trial.ended - trial.started).saturating_sub(trial.delay).max(1);
    let (selected, speedup) = (field(&target.label()), f64::from(trial.speedup) / 100.0);
    writeln!(out, "experiment\tselected={selected}\tspeedup={speedup:.2}\tduration={duration}\tselected-samples=0")?;
    for measurement in trial.measurements.iter().filter(|measurement| measurement.visits > 0) {
        let (name, visits, time) = (field(&measurement.point.name), measurement.visits, measurement.time as f64);
        match measurement.point.kind {
            // The viewer divides the duration by the visits, and ours were timed from visit to visit.
            PointType::Throughput => {
                writeln!(
                    out,
                    "throughput-point\tname={name}\tdelta={:.3}",
                    visits as f64 * duration as f64 / time.max(1.0)
                )?;
            }
            // It applies Little's law, so it takes the mean number of spans in flight.
            PointType::Latency => {
                let in_flight = time / duration as f64;
                writeln!(
                    out,
                    "latency-point\tname={name} latency\tarrivals={visits}\tdepartures={visits}\tdifference={in_flight:.4}"
                )?;
            }
        }
    }
    Ok(())
}

fn field(text: &str) -> String {
    printable(text).replace('=', "\u{ff1d}")
}
