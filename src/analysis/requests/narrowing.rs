//! The samples of one request or job, with the loading of code kept apart.

use crate::SECOND;
use crate::model::units::Unit;
use crate::model::{Frame, Node, Profile, Sample, StackId, Stacks, State};
use crate::store::load::Recording;

pub const LOADING_FRAME: &str = "(loading code)";
/// By the start of a frame's name.
const LOADERS: [&str; 12] = [
    "Kernel#require",
    "Kernel.require",
    "Kernel#load",
    "Zeitwerk::",
    "Bootsnap::",
    "ActiveSupport::Reloader",
    "ActiveSupport::FileUpdateChecker",
    "ActiveSupport::EventedFileUpdateChecker",
    "Rails::Application::RoutesReloader",
    "ActionView::Template#compile",
    "ActionView::CacheExpiry",
    "Tilt::Template#compile",
];

/// Each is cut to the unit's own time, and comes with whether it is of loading code.
pub fn samples(profile: &Profile, unit: &Unit) -> Vec<(Sample, bool)> {
    let stints: Vec<_> = unit.stints().collect();
    let cut = |sample: &Sample| {
        let stint = stints
            .iter()
            .find(|it| it.thread == sample.thread && sample.at > it.began && sample.at - sample.weight < it.ended)?;
        let at = sample.at.min(stint.ended);
        let weight = at - (sample.at - sample.weight).max(stint.began);
        let is_tick = matches!(sample.state, State::Running | State::Collecting);
        let is_own = if is_tick { at == sample.at } else { 2 * weight >= sample.weight };
        is_own.then_some(Sample { at, weight, cpu: sample.cpu.min(weight), ..*sample })
    };
    let samples: Vec<_> = profile.samples.iter().filter_map(cut).collect();
    // A server can itself run inside a `load`.
    let loads: Vec<_> = samples.iter().map(|it| loads_in(it.stack, &profile.stacks)).collect();
    let of_own_thread =
        samples.iter().zip(&loads).filter(|(it, _)| it.thread == unit.thread && it.stack != StackId::EMPTY);
    let outer = of_own_thread.map(|(_, loads)| *loads).min().unwrap_or(0);
    samples
        .into_iter()
        .zip(loads)
        .map(|(it, loads)| (it, loads > if it.thread == unit.thread { outer } else { 0 }))
        .collect()
}

fn loads_in(stack: StackId, stacks: &Stacks) -> usize {
    let loads = |frame: &&Frame| frame.is_top_level() || LOADERS.iter().any(|start| frame.name.starts_with(start));
    stacks.walk(stack).map(|node| stacks.frame(node.frame)).filter(loads).count()
}

/// Leaves the recording with nothing but that unit's time.
pub fn keep_only(recording: &mut Recording, unit: Unit) {
    let profile = &mut recording.profile;
    let frame = profile.stacks.intern_frame(Frame::synthetic(LOADING_FRAME));
    let loading = profile.stacks.intern(Node { parent: StackId::EMPTY, frame, line: 0 });
    let apart =
        |(sample, is_loading): (Sample, bool)| if is_loading { Sample { stack: loading, ..sample } } else { sample };
    profile.samples = samples(profile, &unit).into_iter().map(apart).collect();
    profile
        .allocations
        .retain(|it| unit.stints().any(|own| own.thread == it.thread && (own.began..=own.ended).contains(&it.at)));
    let pid = profile.threads[unit.thread as usize].pid;
    recording.collections.retain(|(own, it)| *own == pid && it.at <= unit.ended && it.at + it.time() >= unit.began);
    // An edit is noticed a moment after the request that loads it.
    recording.sources.retain(|_, source| source.edited_at.is_none_or(|at| at <= unit.ended + SECOND));
    profile.units = vec![unit];
}
