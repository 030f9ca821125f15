//! pprof, gzipped. Threads, states and tags become labels.

pub mod encoder;

use std::collections::BTreeMap;
use std::io::{Result, Write};

use super::Report;
use crate::analysis::tree::Cost;
use crate::model::{Kind, State};
use encoder::{Description, Encoder};

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let (recording, kind, counts_objects) = (&report.recording, report.kind(), report.options.counts_objects());
    let (profile, measure) = (&recording.profile, report.options.measure(recording.header.clock));
    let mut costs = BTreeMap::<_, BTreeMap<_, Cost>>::new();
    for sample in &profile.samples {
        let labelled = costs.entry((sample.thread, sample.tags, sample.state as usize)).or_default();
        *labelled.entry(sample.stack).or_default() += sample.into();
    }
    let main = (measure.as_str(), if counts_objects { "count" } else { "nanoseconds" });
    let (types, period): (&[_], _) = match kind {
        Kind::Memory if counts_objects => (&[("inuse_objects", "count")], (("space", "bytes"), 1)),
        Kind::Memory => (&[("inuse_objects", "count"), ("inuse_space", "bytes")], (("space", "bytes"), 1)),
        Kind::Trace => (&[("calls", "count"), main], (main, 1)),
        _ => (&[("cpu", "nanoseconds"), main], (main, if counts_objects { 1 } else { recording.header.sample_period })),
    };
    let pids: Vec<_> = profile.threads.iter().map(|thread| thread.pid.to_string()).collect();
    let mut encoder = Encoder::new(out, &profile.stacks, usize::MAX);
    for ((thread, tags, state), costs) in costs {
        let mut labels =
            vec![("thread", profile.threads[thread as usize].name.as_str()), ("pid", &pids[thread as usize])];
        labels.extend((kind == Kind::Sample).then(|| ("state", State::ALL[state].key())));
        labels.extend(profile.tags_of(tags).iter().map(|(key, value)| (key.as_str(), value.as_str())));
        for (stack, cost) in costs {
            let values = [if kind == Kind::Sample { cost.cpu } else { cost.count as i64 }, cost.weight];
            encoder.add(stack, values[..types.len()].into(), &labels)?;
        }
    }
    encoder.finish(&Description { types, period, began: 0, duration: recording.duration }).map(drop)
}
