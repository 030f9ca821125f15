//! Chooses which methods to watch for repeated calls, and when.

use std::collections::BTreeSet;

use super::CausalSettings;
use crate::experiment::times::{Presence, StackTimes};
use crate::model::observations::Code;
use crate::model::tuning::{
    MOST_WATCHED, REPLAY_BEFORE_WATCH, SHORTEST_WATCHED_LIVE, SMALLEST_LIGHTLY_WATCHED, SMALLEST_WATCHED_SHARE,
};
use crate::model::{Frame, Stacks, State};
use crate::runtime::watch_list::{WatchList, Watching};
use crate::{MILLISECOND, Nanos, SECOND};

const FIRST_LOOK: Nanos = 250 * MILLISECOND;
const LONGEST_BETWEEN_LOOKS: Nanos = 5 * SECOND;

#[derive(Default)]
pub struct Watcher {
    /// The settings allow it.
    is_wanted: bool,
    /// A later run is watched, so the first need not be.
    has_more_runs: bool,
    pub is_server: bool,
    pub is_jitted: bool,
    /// A server has had its stretch of watching.
    has_watched: bool,
    replay_before_watch: Nanos,
    runs_ended: usize,
    listed: BTreeSet<String>,
    next_look: Nanos,
}

impl Watcher {
    pub fn new(settings: &CausalSettings) -> Self {
        let replay_before_watch =
            settings.duration.map_or(REPLAY_BEFORE_WATCH, |it| (it / 2).min(4 * REPLAY_BEFORE_WATCH));
        Self {
            is_wanted: settings.watches_calls(),
            has_more_runs: settings.runs > 1,
            replay_before_watch,
            ..Self::default()
        }
    }

    /// The least time to leave the program alone for its first replay.
    pub fn replay_first(&self) -> Nanos {
        if self.is_due_in_server() && self.is_jitted { self.replay_before_watch } else { 0 }
    }

    /// Whether watching has discarded JIT code, so that the program is no longer as it was.
    pub fn has_spent_jit(&self) -> bool {
        self.has_watched && self.is_jitted
    }

    /// For a program that may be replayed whole. Its phases differ, so the list grows as it goes. `at` counts from the start.
    pub fn follow_run(&mut self, list: &WatchList, times: &StackTimes, stacks: &Stacks, at: Nanos) {
        if self.is_server && list.watching() == Watching::Lightly {
            list.set(Watching::Off);
        }
        if self.is_wanted && !self.is_server && !self.has_more_runs && at >= self.next_look.max(FIRST_LOOK) {
            self.next_look = at + (at / 2).min(LONGEST_BETWEEN_LOOKS);
            self.add_dearest(list, times, stacks, |it| it.total, SMALLEST_LIGHTLY_WATCHED);
            list.set(Watching::Lightly);
        }
    }

    /// `times` are those since the last call.
    pub fn follow_live(&mut self, list: &WatchList, times: &StackTimes, stacks: &Stacks) {
        self.add_dearest(list, times, stacks, |it| it.total, (SMALLEST_WATCHED_SHARE, SHORTEST_WATCHED_LIVE));
    }

    pub fn is_due_in_server(&self) -> bool {
        self.is_wanted && self.is_server && !self.has_watched
    }

    pub fn begin_in_server(&mut self, list: &WatchList, times: &StackTimes, stacks: &Stacks) {
        self.listed.clear();
        self.add_dearest(list, times, stacks, |it| it.undisturbed, (SMALLEST_WATCHED_SHARE, 1));
        list.set(Watching::Closely);
        self.has_watched = true;
    }

    /// Returns whether that run was slowed by more than a replay can bear.
    pub fn end_run(&mut self, list: &WatchList, times: &StackTimes, stacks: &Stacks) -> bool {
        let was_slowed = list.watching() == Watching::FromTheStart && self.is_jitted;
        self.runs_ended += 1;
        let is_next = self.is_wanted && self.has_more_runs && self.runs_ended == 1 && !self.has_watched;
        if is_next {
            self.add_dearest(list, times, stacks, |it| it.total, (SMALLEST_WATCHED_SHARE, 1));
        }
        list.set(if is_next { Watching::FromTheStart } else { Watching::Off });
        was_slowed
    }

    /// Those with at least this share of the application's time, and this time.
    fn add_dearest(
        &mut self,
        list: &WatchList,
        times: &StackTimes,
        stacks: &Stacks,
        measure: fn(&Presence) -> f64,
        (share, least): (f64, Nanos),
    ) {
        let own = times.each().filter(|(_, state, _)| !matches!(state, State::GvlWait | State::LockWait));
        let in_application = stacks.derive(false, |above, _, node| above || stacks.frame(node.frame).in_scope);
        let all: f64 = own.filter(|it| in_application[it.0.index()]).map(|it| measure(it.2)).sum();
        let mut dearest: Vec<_> =
            (times.by_frame(stacks).into_iter().map(|(frame, it)| (stacks.frame(frame), measure(&it))))
                .filter(|(frame, time)| *time >= (share * all).max(least as f64) && could_repeat(frame))
                .collect();
        dearest.sort_by(|one, other| other.1.total_cmp(&one.1).then(one.0.name.cmp(&other.0.name)));
        // Each look leaves room for the next.
        let room = MOST_WATCHED.saturating_sub(self.listed.len())
            / if self.is_wanted && (self.is_server || self.has_more_runs) { 1 } else { 3 };
        let new: Vec<_> =
            dearest.into_iter().filter(|(frame, _)| !self.listed.contains(&frame.name)).take(room).collect();
        for (frame, _) in new {
            self.listed.insert(frame.name.clone());
            list.add(&Code { name: frame.name.clone(), file: frame.file.clone(), line: frame.line });
        }
    }
}

fn could_repeat(frame: &Frame) -> bool {
    let method = frame.owner_and_method().1;
    let is_partial = frame.is_template() && frame.file.rsplit('/').next().is_some_and(|name| name.starts_with('_'));
    frame.in_scope && (is_partial || (frame.is_method() && method != "initialize" && !method.ends_with(['=', '!'])))
}
