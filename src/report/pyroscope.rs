//! One period of a sample recording as pprof profiles of the types, and within the limits, that Pyroscope has.

use std::collections::BTreeMap;

use super::pprof::encoder::{Description, Encoder, Type};
use super::{Options, Report};
use crate::model::{Profile, Sample};
use crate::{Nanos, Result};

const MOST_SAMPLES: usize = 15_000;
/// One more sample may follow, and a profile over 2 MB is never accepted.
const MOST_BYTES: usize = 1_400_000;
const DEEPEST_STACK: usize = 1000;
const LONGEST_LABEL: usize = 2048;
/// Each value of a label is a series on the server, so no other tag is sent.
const LABELS: [&str; 2] = ["route", "job"];

/// `began` counts from 1970.
pub fn profiles(file: &[u8], began: Nanos) -> Result<Vec<Vec<u8>>> {
    let options = Options::default();
    let mut recording = options.recording();
    recording.append(file, "a period".as_ref())?;
    let Report { recording, .. } = Report::new(recording, &options)?;
    let (profile, period) = (&recording.profile, recording.header.sample_period);
    let (wall, cpu) = (("wall", "nanoseconds"), ("cpu", "nanoseconds"));
    let on_cpu = profile.samples.iter().map(|it| Sample { weight: it.cpu, ..*it }).collect();
    let objects = profile.allocations.iter().map(|it| it.as_sample(it.count)).collect();
    let measures: [(Type, _, &Vec<Sample>); 3] = [
        (wall, (wall, period), &profile.samples),
        (cpu, (cpu, period), &on_cpu),
        (("alloc_objects", "count"), (("space", "bytes"), 1), &objects),
    ];
    let mut parts = Vec::new();
    for (kind, period, samples) in measures {
        parts.extend(encode(
            profile,
            samples,
            &Description { types: &[kind], period, began, duration: recording.duration },
        )?);
    }
    Ok(parts)
}

fn encode<'a>(profile: &'a Profile, samples: &[Sample], description: &Description<'a>) -> Result<Vec<Vec<u8>>> {
    let labels = |tags: u32| -> Vec<_> {
        let tags = profile.tags_of(tags).iter().map(|(key, value)| (key.as_str(), value.as_str()));
        tags.filter(|(key, value)| LABELS.contains(key) && value.len() <= LONGEST_LABEL).collect()
    };
    let mut weights = BTreeMap::<_, Nanos>::new();
    for sample in samples.iter().filter(|it| it.weight > 0) {
        *weights.entry((labels(sample.tags), sample.stack)).or_default() += sample.weight;
    }
    let (mut parts, mut rest) = (Vec::new(), weights.into_iter().peekable());
    while rest.peek().is_some() {
        let mut encoder = Encoder::new(Vec::new(), &profile.stacks, DEEPEST_STACK);
        while let Some(((labels, stack), weight)) =
            rest.next_if(|_| encoder.samples < MOST_SAMPLES && encoder.size < MOST_BYTES)
        {
            encoder.add(stack, vec![weight], &labels)?;
        }
        // Pyroscope takes profiles of one series and one time for copies of each other.
        parts.push(encoder.finish(&Description { began: description.began + parts.len() as Nanos, ..*description })?);
    }
    Ok(parts)
}
