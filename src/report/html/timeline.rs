//! Each thread's main state in each slot of time, as one letter.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::Nanos;
use crate::model::State;
use crate::report::Report;

const SLOTS: usize = 4000;
const MOST_THREADS: usize = 60;
const MOST_PAUSES: usize = 20_000;
/// After the states.
const IDLE: usize = State::ALL.len();

pub fn data(report: &Report) -> Value {
    let (recording, profile) = (&report.recording, &report.recording.profile);
    let timed = profile.samples.iter().filter(|it| it.at > 0 && !report.options.counts_objects());
    let spans = (timed.map(|it| (it.thread, it.state as usize, it.at - it.weight, it.at)))
        .chain(report.idle.iter().map(|it| (it.thread, IDLE, it.at - it.weight, it.at)))
        .chain(profile.stretches.iter().map(|it| (it.thread, 0, it.from, it.to + 1)));
    let mut work = BTreeMap::<u32, Nanos>::new();
    let (mut start, mut end) = (Nanos::MAX, 0);
    for (thread, state, from, to) in spans.clone() {
        let work = work.entry(thread).or_default();
        *work = work.saturating_add(if state == IDLE { 0 } else { to - from });
        (start, end) = (start.min(from.max(0)), end.max(to));
    }
    let mut busiest: Vec<_> = work.iter().map(|(&thread, &work)| (-work, thread)).collect();
    busiest.sort_unstable();
    let mut lanes: BTreeMap<_, _> =
        busiest.iter().take(MOST_THREADS).map(|it| (it.1, vec![[0.0_f32; IDLE + 1]; SLOTS])).collect();

    let slot = (end - start.min(end)) / SLOTS as Nanos + 1;
    for (thread, state, from, to) in spans {
        let Some(lane) = lanes.get_mut(&thread) else { continue };
        let (from, to) = ((from - start).max(0), to - start);
        for index in from / slot..=(to / slot).min(SLOTS as Nanos - 1) {
            lane[index as usize][state] += (to.min((index + 1) * slot) - from.max(index * slot)) as f32;
        }
    }
    let lane = |(thread, slots): (u32, Vec<[f32; IDLE + 1]>)| {
        // Carrying the remainders over keeps a state that never leads a slot from vanishing.
        let mut owed = [0.0; IDLE + 1];
        let letter = |times: &[f32; IDLE + 1]| {
            owed.iter_mut().zip(times).for_each(|(owed, time)| *owed += time);
            let present = (0..=IDLE).filter(|&state| times[state] > 0.0);
            let Some(state) = present.max_by(|&one, &other| owed[one].total_cmp(&owed[other])) else {
                return ' ';
            };
            owed[state] -= times.iter().sum::<f32>();
            char::from(b'0' + state as u8)
        };
        let thread = &profile.threads[thread as usize];
        json!({"name": thread.name, "pid": thread.pid, "slots": slots.iter().map(letter).collect::<String>()})
    };
    let pauses =
        recording.collections.iter().take(MOST_PAUSES).map(|(_, it)| [it.at, it.time(), it.major.is_some().into()]);
    json!({
        "start": start.min(end), "slot": slot, "omitted": work.len().saturating_sub(MOST_THREADS),
        "lanes": lanes.into_iter().map(lane).collect::<Value>(), "pauses": pauses.collect::<Vec<_>>(),
    })
}
