//! `Corkscrews::Sampler`, `Record` and `Delay`: the engine's own state.

use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::model::{Site, TargetKind};
use corkscrews_core::runtime::treatment::Treatment;
use corkscrews_core::{Nanos, SECOND};
use magnus::{Error, Integer, Module, Object, RArray, RHash, RModule, Ruby, function};

use super::errors::safepoint;
use crate::agent::globals::{ENGINE, PROCESS};
use crate::agent::{Context, pause};
use crate::vm::{self, Safepoint, Thread};

const FRAMES_RETURNED: usize = 64;

pub fn define(corkscrews: RModule) -> Result<(), Error> {
    let module = |name| {
        let module = corkscrews.define_module(name)?;
        module.define_singleton_method("available?", function!(|| true, 0)).map(|()| module)
    };
    let sampler = module("Sampler")?;
    sampler.define_singleton_method("record_site", function!(record_site, 2))?;
    sampler.define_singleton_method("record_line", function!(record_line, 1))?;
    sampler.define_singleton_method("sample_current", function!(sample_current, 0))?;
    let record = module("Record")?;
    record.define_singleton_method("events", function!(events, 0))?;
    record.define_singleton_method("snapshot", function!(snapshot, 0))?;
    let delay = module("Delay")?;
    delay.define_singleton_method("set_experiment", function!(set_experiment, 4))?;
    delay.define_singleton_method("clear_experiment", function!(|| ENGINE.shared.experiment.clear(), 0))?;
    delay.define_singleton_method("set_sample_period", function!(set_sample_period, 1))?;
    delay.define_singleton_method("settle_current", function!(settle_current, 0))
}

fn with_context<R>(ruby: &Ruby, work: impl FnOnce(Safepoint, &Context) -> R) -> Result<R, Error> {
    let at = safepoint(ruby)?;
    Ok(work(at, PROCESS.contexts.get_or_create(at, Thread::current(&at.gvl()))?))
}

fn record_site(ruby: &Ruby, key: u64, line: u32) -> Result<(), Error> {
    with_context(ruby, |_, context| ENGINE.record_site(&context.account, Site { key, line }))
}

fn record_line(ruby: &Ruby, line: u32) -> Result<(), Error> {
    record_site(ruby, 0, line)
}

fn sample_current(ruby: &Ruby) -> Result<RArray, Error> {
    // The first is this method's own.
    let frames = &vm::innermost_frames(safepoint(ruby)?, FRAMES_RETURNED + 1)[1..];
    record_line(ruby, frames.iter().map(|(_, line)| *line).find(|line| *line > 0).unwrap_or(0))?;
    ruby.ary_try_from_iter(frames.iter().map(|(frame, line)| {
        let hash = ruby.hash_new();
        hash.aset(ruby.sym_new("frame"), frame.name.as_str())?;
        hash.aset(ruby.sym_new("line"), *line).map(|()| hash)
    }))
}

fn hash_of(ruby: &Ruby, figures: impl IntoIterator<Item = (&'static str, i128)>) -> Result<RHash, Error> {
    ruby.hash_try_from_iter(figures.into_iter().map(|(name, figure)| Ok((ruby.sym_new(name), figure))))
}

fn events(ruby: &Ruby) -> Result<RArray, Error> {
    ruby.ary_try_from_iter(ENGINE.entries().map(|entry| {
        let figures = [
            ("sequence", entry.sequence.into()),
            ("site_key", entry.site.key.into()),
            ("line", entry.site.line.into()),
            ("target_kind", entry.target_kind.into()),
            ("speedup_pct", entry.speedup.into()),
            ("experiment_id", entry.experiment_id.into()),
            ("delay_ns", entry.delay.into()),
        ];
        let event = hash_of(ruby, figures)?;
        event.aset(ruby.sym_new("target_hit"), entry.hit).map(|()| event)
    }))
}

fn snapshot(ruby: &Ruby) -> Result<RHash, Error> {
    let snapshot = hash_of(ruby, ENGINE.figures())?;
    snapshot.aset(ruby.sym_new("monitor_running"), ENGINE.counters.monitor_running.load(Relaxed))?;
    snapshot.aset(ruby.sym_new("monitor_target_registered"), ENGINE.counters.job_registered.load(Relaxed))?;
    Ok(snapshot)
}

fn within(ruby: &Ruby, name: &str, value: Integer, least: i64, most: i64) -> Result<i64, Error> {
    let refusal =
        || Error::new(ruby.exception_arg_error(), format!("{name} must be from {least} to {most}, not {value}"));
    value.to_i64().ok().filter(|value| (least..=most).contains(value)).ok_or_else(refusal)
}

fn set_experiment(ruby: &Ruby, kind: Integer, key: u64, line: u32, speedup: Integer) -> Result<(), Error> {
    let kind = within(ruby, "kind", kind, 0, TargetKind::Frame as i64)?;
    let kind = TargetKind::from_number(kind as u64).unwrap_or_default();
    let speedup = within(ruby, "speedup_pct", speedup, 0, 100)? as u8;
    ENGINE.shared.begin(Treatment { kind, site: Site { key, line }, speedup });
    Ok(())
}

fn set_sample_period(ruby: &Ruby, period: Integer) -> Result<(), Error> {
    within(ruby, "the period in nanoseconds", period, 1, 3600 * SECOND).map(|it| ENGINE.sample_period.set(it))
}

fn settle_current(ruby: &Ruby) -> Result<Nanos, Error> {
    loop {
        if let Some(paid) = with_context(ruby, pause::settle)? {
            return Ok(paid);
        }
        ruby.thread_check_ints()?;
    }
}
