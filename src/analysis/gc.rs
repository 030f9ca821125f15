//! What the collector cost, and why it ran.

use std::collections::BTreeMap;

use serde::Serialize;

use super::summary::{AllocationRow, allocations};
use crate::Nanos;
use crate::model::{Collection, MajorCause};
use crate::stats::percentile;
use crate::store::load::Recording;

#[derive(Serialize)]
pub struct Gc<'a> {
    pub warnings: &'a [String],
    pub minor: usize,
    pub major: usize,
    pub total_ns: Nanos,
    /// Of the run. With several processes, it is their mean.
    pub share: f64,
    /// Of whole collections, each being the sum of its pauses.
    pub pause_ns: Percentiles,
    pub longest_single_pause_ns: Nanos,
    pub longest_single_pause_pid: Option<u32>,
    pub causes: BTreeMap<&'static str, usize>,
    pub allocations: Vec<AllocationRow<'a>>,
    pub collections: Vec<CollectionRow>,
}

#[derive(Serialize)]
pub struct Percentiles {
    pub p50: Nanos,
    pub p90: Nanos,
    pub p99: Nanos,
    pub max: Nanos,
}

#[derive(Serialize)]
pub struct CollectionRow {
    pub pid: u32,
    pub number: u64,
    pub at_ns: Nanos,
    pub cause: &'static str,
    pub major: bool,
    pub major_by: Option<&'static str>,
    pub pause_ns: Nanos,
    pub mark_ns: Nanos,
    pub sweep_ns: Nanos,
    pub pauses: u32,
    pub heap_bytes: u64,
    pub live_objects: Option<u64>,
}

impl CollectionRow {
    fn of(&(pid, it): &(u32, Collection)) -> Self {
        Self {
            pid,
            number: it.number,
            at_ns: it.at,
            cause: it.trigger.name(),
            major: it.major.is_some(),
            major_by: it.major.map(MajorCause::name),
            pause_ns: it.time(),
            mark_ns: it.mark,
            sweep_ns: it.sweep,
            pauses: it.pauses,
            heap_bytes: it.heap_bytes(),
            live_objects: it.survivors,
        }
    }
}

impl<'a> Gc<'a> {
    pub fn of(recording: &'a Recording) -> Self {
        let mut collections: Vec<_> = recording.collections.iter().map(CollectionRow::of).collect();
        collections.sort_by_key(|it| it.at_ns);
        let mut times: Vec<_> = collections.iter().map(|it| it.pause_ns).collect();
        times.sort_unstable();
        let [p50, p90, p99, max] = [0.5, 0.9, 0.99, 1.0].map(|fraction| percentile(&times, fraction).unwrap_or(0));
        let longest = recording.collections.iter().max_by_key(|it| it.1.longest_pause);
        let mut causes = BTreeMap::new();
        collections.iter().for_each(|it| *causes.entry(it.cause).or_default() += 1);
        let (major, total_ns) = (collections.iter().filter(|it| it.major).count(), times.iter().sum());
        Self {
            warnings: &recording.warnings,
            minor: collections.len() - major,
            major,
            total_ns,
            share: total_ns as f64 / recording.lives.iter().map(|(_, life)| *life as f64).sum::<f64>().max(1.0),
            pause_ns: Percentiles { p50, p90, p99, max },
            longest_single_pause_ns: longest.map_or(0, |it| it.1.longest_pause),
            longest_single_pause_pid: longest.map(|it| it.0),
            causes,
            allocations: allocations(recording),
            collections,
        }
    }
}
