//! N+1 queries: one statement that one line sends again and again in a request or job.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::tails::Effect;
use crate::model::schedule::{Marked, ProcessSchedule};
use crate::model::{FrameId, Point, PointType, Target};
use crate::replay::{Change, Replay};
use crate::store::load::Recording;

/// A statement is repeated once a request sends it this often.
const MANY: u32 = 4;
const MOST_LISTED: usize = 8;

#[derive(Clone, Debug, Serialize)]
pub struct RepeatedQuery {
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The mean over the requests or jobs that repeat it, and how many of those Rails answered from its cache.
    pub per_request: f64,
    pub cached_per_request: f64,
    /// The share of all requests or jobs that repeat it.
    pub share_of_requests: f64,
    /// Replayed with only its first in each request: the queries alone, without the code that builds them.
    pub batched: Option<Effect>,
}

/// The statement, and the application line that sent it.
type Sender = (FrameId, Option<(FrameId, u32)>);

#[derive(Default)]
struct Tally {
    requests: u32,
    all: u32,
    cached: u32,
}

/// Those that batching would help most come first.
pub fn find(recording: &Recording, replay: Option<&Replay>, point: &Point) -> Vec<RepeatedQuery> {
    let (schedule, stacks) = (&recording.schedule, &recording.profile.stacks);
    let spans = schedule.points.iter().position(|it| it.name == point.name && it.kind == PointType::Latency);
    let (mut tallies, mut requests) = (FxHashMap::default(), 0);
    for process in &schedule.processes {
        requests += count(process, recording, spans.map_or(u32::MAX, |it| it as u32), &mut tallies);
    }
    let mut tallies: Vec<_> = tallies.into_iter().collect();
    tallies.sort_by_key(|(sender, it)| (std::cmp::Reverse(it.all - it.cached / 2), *sender));
    // Replay tells statements apart, and not their lines, so each goes by its busiest line.
    let mut seen = Vec::new();
    tallies.retain(|((query, _), _)| {
        !seen.contains(query) && {
            seen.push(*query);
            true
        }
    });
    tallies.truncate(MOST_LISTED);

    let targets: Vec<_> = tallies.iter().filter_map(|((query, _), _)| Target::of_frame(stacks.frame(*query))).collect();
    let predictor = replay.filter(|_| !targets.is_empty()).map(|replay| replay.predictor(&targets, stacks));
    let row = |(bit, ((query, site), it)): (usize, (Sender, Tally))| {
        let batch = Change { targets: 1 << bit, speedup: 100, spares_first_query: true };
        let predictions = predictor.iter().flat_map(|predictor| predictor.predict(batch));
        RepeatedQuery {
            name: stacks.frame(query).name.clone(),
            file: site.map(|(frame, _)| stacks.frame(frame).file.clone()),
            line: site.map(|(_, line)| line),
            per_request: f64::from(it.all) / f64::from(it.requests),
            cached_per_request: f64::from(it.cached) / f64::from(it.requests),
            share_of_requests: f64::from(it.requests) / f64::from(requests),
            batched: predictions.into_iter().find(|(own, _)| *own == point).map(|(_, it)| it.into()),
        }
    };
    let mut rows: Vec<_> = tallies.into_iter().enumerate().map(row).collect();
    let gain = |row: &RepeatedQuery| row.batched.map_or(0.0, |it| it.gain);
    rows.sort_by(|one, other| gain(other).total_cmp(&gain(one)));
    rows
}

/// Returns how many spans it has seen whole.
fn count(process: &ProcessSchedule, recording: &Recording, spans: u32, tallies: &mut FxHashMap<Sender, Tally>) -> u32 {
    let (stacks, undisturbed) = (&recording.profile.stacks, &recording.stack_times.undisturbed);
    let (mut by_actor, mut requests) = (FxHashMap::<u32, Vec<_>>::default(), 0);
    for mark in &process.marks {
        let turn = process.turns.partition_point(|turn| turn.began <= mark.at).checked_sub(1);
        let Some(queries) = turn.map(|turn| by_actor.entry(process.turns[turn].actor).or_default()) else { continue };
        match mark.what {
            Marked::Query { stack, is_cached } => queries.push((mark.at, stack, is_cached)),
            Marked::Span { point, length } if point == spans => {
                let (queries, began) = (std::mem::take(queries), mark.at - length);
                if !undisturbed.iter().any(|it| it.start <= began && mark.at <= it.end) {
                    continue;
                }
                let mut own = FxHashMap::<Sender, Tally>::default();
                for (_, stack, is_cached) in queries.into_iter().filter(|(at, ..)| *at >= began) {
                    let Some(top) = stacks.node(stack).filter(|top| stacks.frame(top.frame).is_query()) else {
                        continue;
                    };
                    let tally =
                        own.entry((top.frame, stacks.sites(stack).next().map(|it| (it.frame, it.line)))).or_default();
                    (tally.all, tally.cached) = (tally.all + 1, tally.cached + u32::from(is_cached));
                }
                for (sender, it) in own.into_iter().filter(|(_, it)| it.all >= MANY) {
                    let tally = tallies.entry(sender).or_default();
                    *tally = Tally {
                        requests: tally.requests + 1,
                        all: tally.all + it.all,
                        cached: tally.cached + it.cached,
                    };
                }
                requests += 1;
            }
            _ => {}
        }
    }
    requests
}
