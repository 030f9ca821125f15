//! pprof: the messages of `profile.proto`, gzipped. Threads, states and tags become labels.

use std::collections::BTreeMap;
use std::io::{BufWriter, Result, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::Report;
use super::interner::Interner;
use crate::analysis::tree::Cost;
use crate::model::Kind;

/// Encodings of this add up when laid end to end, so samples are written one at a time.
#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, optional, tag = "2")]
    sample: Option<Sample>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(int64, tag = "10")]
    duration_nanos: i64,
    #[prost(uint32, tag = "14")]
    default_sample_type: u32,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint32, tag = "1")]
    kind: u32,
    #[prost(uint32, tag = "2")]
    unit: u32,
}

#[derive(Message)]
struct Sample {
    #[prost(uint32, repeated, tag = "1")]
    location_id: Vec<u32>,
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    label: Vec<Label>,
}

#[derive(Clone, Message)]
struct Label {
    #[prost(uint32, tag = "1")]
    key: u32,
    #[prost(uint32, tag = "2")]
    text: u32,
}

#[derive(Message)]
struct Location {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(message, optional, tag = "4")]
    line: Option<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint32, tag = "1")]
    function_id: u32,
    #[prost(uint32, tag = "2")]
    line: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(uint32, tag = "2")]
    name: u32,
    #[prost(uint32, tag = "4")]
    filename: u32,
    #[prost(uint32, tag = "5")]
    start_line: u32,
}

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let (profile, is_trace) = (&report.recording.profile, report.kind() == Kind::Trace);
    let (mut strings, mut places) = (Interner::default(), Interner::default());
    let mut string = |text: &str| strings.number(text.to_owned());
    string("");
    // Parents side by side with locations, since every sample walks its whole stack.
    let links = profile.stacks.derive((0, 0), |_, _, node| (node.parent.0, places.number((node.frame, node.line)) + 1));
    let mut costs = BTreeMap::<_, BTreeMap<_, Cost>>::new();
    for sample in &profile.samples {
        let labelled = costs.entry((sample.thread, sample.tags, sample.state as usize)).or_default();
        *labelled.entry(sample.stack.0).or_default() += sample.into();
    }

    let mut out = BufWriter::with_capacity(1 << 16, GzEncoder::new(out, Compression::fast()));
    let (mut part, mut bytes) = (Profile::default(), Vec::new());
    for ((thread, tags, state), costs) in costs {
        let (thread, state) = (&profile.threads[thread as usize], crate::model::State::ALL[state]);
        let pid = thread.pid.to_string();
        let labels = [("thread", thread.name.as_str()), ("pid", &pid), ("state", state.key())];
        let tags = profile.tags_of(tags).iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let labels = labels.into_iter().take(if is_trace { 2 } else { 3 }).chain(tags);
        let label = labels.map(|(key, text)| Label { key: string(key), text: string(text) }).collect();
        part.sample = Some(Sample { label, ..Sample::default() });
        for (stack, cost) in costs {
            let sample = part.sample.get_or_insert_default();
            let path = std::iter::successors(Some(links[stack as usize]), |link| Some(links[link.0 as usize]));
            sample.location_id.clear();
            sample.location_id.extend(path.map(|link| link.1).take_while(|location| *location != 0));
            sample.value = vec![if is_trace { cost.count as i64 } else { cost.cpu }, cost.weight];
            bytes.clear();
            part.encode(&mut bytes)?;
            out.write_all(&bytes)?;
        }
    }

    let measure = report.options.measure(report.recording.header.clock);
    let unit = if report.options.counts_objects() { "count" } else { "nanoseconds" };
    let types = [if is_trace { ("calls", "count") } else { ("cpu", "nanoseconds") }, (measure.as_str(), unit)];
    let functions = profile.stacks.frames().iter().zip(1..).map(|(frame, id)| Function {
        id,
        name: string(&frame.name),
        filename: string(&frame.file),
        start_line: frame.line,
    });
    let locations = places.into_values().into_iter().zip(1..).map(|((frame, line), id)| {
        let line = if line > 0 { line } else { profile.stacks.frame(frame).line };
        Location { id, line: Some(Line { function_id: frame.0 + 1, line }) }
    });
    let tables = Profile {
        function: functions.collect(),
        location: locations.collect(),
        sample_type: types.map(|(kind, unit)| ValueType { kind: string(kind), unit: string(unit) }).into(),
        sample: None,
        duration_nanos: report.recording.duration,
        default_sample_type: string(&measure),
        string_table: strings.into_values(),
    };
    out.write_all(&tables.encode_to_vec())?;
    out.into_inner()?.finish().map(drop)
}
