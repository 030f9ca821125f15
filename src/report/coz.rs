//! Coz's profile, for its viewer.

use std::io::{Result, Write};

use super::Report;
use crate::model::{PointType, Target, Trial};
use crate::words::printable;

const LATENCY_SCALE: f64 = 1000.0;

pub fn write(Report { recording, question, .. }: &Report, out: &mut dyn Write) -> Result<()> {
    let (stacks, times) = (&recording.profile.stacks, recording.stack_times.by_target(&recording.profile.stacks));
    let is_wanted =
        |it: &&Target| question.admits(it, times.targets.get(it).and_then(|it| it.frame).map(|it| stacks.frame(it)));
    writeln!(out, "startup\ttime=0")?;
    // Coz compares a target with baselines of its own, so each experiment brings its neighbour.
    for block in recording.trials.chunk_by(|one, next| one.block == next.block) {
        let Some(baseline) = block.iter().find(|trial| trial.target.is_none()) else { continue };
        for trial in block {
            if let Some(target) = trial.target.as_ref().filter(|target| **target != Target::Control).filter(is_wanted) {
                write_experiment(target, baseline, out)?;
                write_experiment(target, trial, out)?;
            }
        }
    }
    let period = recording.header.sample_period.max(1) as f64;
    for (target, seen) in &times.targets {
        if target.location().is_some() {
            writeln!(out, "samples\tlocation={}\tcount={:.0}", field(&target.label()), seen.presence.total / period)?;
        }
    }
    writeln!(out, "runtime\ttime={}", recording.duration)
}

fn write_experiment(target: &Target, trial: &Trial, out: &mut dyn Write) -> Result<()> {
    let duration = (trial.ended - trial.started).saturating_sub(trial.delay).max(1);
    let (selected, speedup) = (field(&target.label()), f64::from(trial.speedup) / 100.0);
    let measured = trial.measurements.iter().filter(|measurement| measurement.visits > 0 && measurement.time > 0);
    // The viewer divides the duration by a whole count, and our visits were timed from one to another.
    let first = measured.clone().find(|it| it.point.kind == PointType::Throughput);
    let duration = first.map_or(duration, |it| it.time);
    writeln!(out, "experiment\tselected={selected}\tspeedup={speedup:.2}\tduration={duration}\tselected-samples=0")?;
    for measurement in measured {
        let (name, scale) = (field(&measurement.point.name), duration as f64 / measurement.time as f64);
        let visits = measurement.visits as f64;
        match measurement.point.kind {
            PointType::Throughput => writeln!(out, "throughput-point\tname={name}\tdelta={:.0}", visits * scale)?,
            // By Little's law it takes the latency for the spans in flight over their rate. A whole number
            // in flight would be too coarse, so both are scaled up alike.
            PointType::Latency => {
                let (arrivals, in_flight) = (visits * LATENCY_SCALE, LATENCY_SCALE / scale);
                writeln!(
                    out,
                    "latency-point\tname={name} latency\tarrivals={arrivals:.0}\tdepartures={arrivals:.0}\tdifference={in_flight:.0}"
                )?;
            }
        }
    }
    Ok(())
}

fn field(text: &str) -> String {
    printable(text).replace('=', "\u{ff1d}")
}
