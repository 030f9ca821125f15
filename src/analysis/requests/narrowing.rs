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

/// A unit's samples, each cut to its time, and which of them are of loading code.
pub struct Samples<'a> {
    stacks: &'a Stacks,
    thread: u32,
    all: Vec<Sample>,
    /// A server can itself run inside a `load`.
    outer_loads: usize,
}

impl<'a> Samples<'a> {
    pub fn of(profile: &'a Profile, unit: &Unit) -> Self {
        let (all, stacks) = (cut_to(profile, unit), &profile.stacks);
        let of_own_thread = all.iter().filter(|it| it.thread == unit.thread && it.stack != StackId::EMPTY);
        let outer_loads = of_own_thread.map(|it| loaders(it.stack, stacks).count()).min().unwrap_or(0);
        Self { stacks, thread: unit.thread, all, outer_loads }
    }

    /// For a stack of its own thread.
    pub fn is_loading(&self, stack: StackId) -> bool {
        loaders(stack, self.stacks).nth(self.outer_loads).is_some()
    }

    fn loads(&self, it: &Sample) -> bool {
        if it.thread == self.thread {
            self.is_loading(it.stack)
        } else {
            loaders(it.stack, self.stacks).next().is_some()
        }
    }

    /// Each unbroken run of its own thread's samples of loading, as one, with the stack of the first.
    pub fn loading(&self) -> Vec<Sample> {
        let mut own: Vec<_> =
            self.all.iter().filter(|it| it.thread == self.thread).map(|it| (it, self.loads(it))).collect();
        own.sort_by_key(|it| it.0.at);
        let joined = |run: &[(&Sample, bool)]| {
            let (first, at) = (run[0].0, run[run.len() - 1].0.at);
            Sample { at, weight: at - (first.at - first.weight), ..*first }
        };
        own.chunk_by(|one, next| one.1 == next.1).filter(|run| run[0].1).map(joined).collect()
    }
}

fn cut_to(profile: &Profile, unit: &Unit) -> Vec<Sample> {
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
    profile.samples.iter().filter_map(cut).collect()
}

/// Innermost first.
pub fn loaders(stack: StackId, stacks: &Stacks) -> impl Iterator<Item = &Frame> {
    let loads = |frame: &&Frame| frame.is_top_level() || LOADERS.iter().any(|start| frame.name.starts_with(start));
    stacks.walk(stack).map(|node| stacks.frame(node.frame)).filter(loads)
}

/// Leaves the recording with nothing but that unit's time.
pub fn keep_only(recording: &mut Recording, unit: Unit) {
    let profile = &mut recording.profile;
    let frame = profile.stacks.intern_frame(Frame::synthetic(LOADING_FRAME));
    let loading = profile.stacks.intern(Node { parent: StackId::EMPTY, frame, line: 0 });
    let own = Samples::of(profile, &unit);
    profile.samples =
        own.all.iter().map(|it| if own.loads(it) { Sample { stack: loading, ..*it } } else { *it }).collect();
    profile
        .allocations
        .retain(|it| unit.stints().any(|own| own.thread == it.thread && (own.began..=own.ended).contains(&it.at)));
    let pid = profile.threads[unit.thread as usize].pid;
    recording.collections.retain(|(own, it)| *own == pid && it.at <= unit.ended && it.at + it.time() >= unit.began);
    // An edit is noticed a moment after the request that loads it.
    recording.sources.retain(|_, source| source.edited_at.is_none_or(|at| at <= unit.ended + SECOND));
    profile.units = vec![unit];
}
