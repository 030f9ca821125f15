//! The Firefox Profiler's processed format. Later versions of the viewer upgrade this one.

mod markers;

use std::io::{Result, Write};

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::Report;
use super::interner::Interner;
use crate::model::{FrameId, Kind, Sample, StackId, Stacks, State};
use crate::{MILLISECOND, Nanos};
use markers::Markers;

const PROCESSED_VERSION: u32 = 48;
/// The first five are the states, in order.
const CATEGORIES: [(&str, &str); 7] = [
    ("Application", "blue"),
    ("GC", "orange"),
    ("Waiting for the GVL", "red"),
    ("Lock or queue", "purple"),
    ("Outside wait", "green"),
    ("Library", "lightblue"),
    ("Other", "grey"),
];
const LIBRARY: u8 = 5;
const OTHER: u8 = 6;

fn milliseconds(time: Nanos) -> f64 {
    time as f64 / MILLISECOND as f64
}

/// A column with the same value in every row.
struct Repeat<T>(T, usize);

impl<T: Serialize> Serialize for Repeat<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_seq(std::iter::repeat_n(&self.0, self.1))
    }
}

/// Writes `"name":{"length":…,"column":[…],…},` without building it first.
macro_rules! table {
    ($out:expr, $name:literal, $length:expr, { $($column:literal: $values:expr),* $(,)? }) => {{
        write!($out, r#""{}":{{"length":{}"#, $name, $length)?;
        $(
            write!($out, r#","{}":"#, $column)?;
            serde_json::to_writer(&mut *$out, &$values)?;
        )*
        write!($out, "}},")?;
    }};
}
use table;

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let recording = &report.recording;
    let categories = CATEGORIES.map(|(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]}));
    let meta = json!({
        "version": 28, "preprocessedProfileVersion": PROCESSED_VERSION, "product": recording.header.command,
        "importedFrom": "Corkscrews", "interval": milliseconds(recording.header.sample_period.max(MILLISECOND / 20)),
        "startTime": 0, "processType": 0, "stackwalk": 0, "symbolicated": true, "usesOnlyOneStackType": true,
        "sourceCodeIsNotOnSearchfox": true, "categories": categories, "markerSchema": markers::schema(),
    });
    write!(out, r#"{{"meta":{meta},"libs":[],"threads":["#)?;
    let pid = recording.pids.first().copied().unwrap_or(0);
    let threads = recording.profile.samples_by_thread();
    for (index, (thread, samples)) in threads.iter().enumerate() {
        let identity = identity(&thread.name, thread.pid, index + 1);
        write_thread(report, &identity, samples, Markers::of_states(report, samples), out)?;
        write!(out, ",")?;
    }
    write_thread(report, &identity("GC and experiments", pid, 0), &[], Markers::of_recording(recording), out)?;
    writeln!(out, "]}}")
}

fn identity(name: &str, pid: u32, tid: usize) -> Value {
    json!({
        "name": name, "isMainThread": name == "main", "pid": pid.to_string(), "tid": tid, "processType": "default",
        "processStartupTime": 0, "processShutdownTime": null, "registerTime": 0, "unregisterTime": null,
        "pausedRanges": [], "showMarkersInTimeline": true,
    })
}

/// Each thread has tables of its own, with only the stacks that it uses.
#[derive(Default)]
struct Tables {
    functions: Interner<FrameId>,
    /// A function, its line and its category.
    frames: Interner<(u32, u32, u8)>,
    indexes: FxHashMap<(StackId, State), u32>,
    stack_frames: Vec<u32>,
    prefixes: Vec<Option<u32>>,
    categories: Vec<u8>,
}

impl Tables {
    /// The innermost frame takes the colour of the state.
    fn stack(&mut self, stacks: &Stacks, stack: StackId, state: State) -> Option<u32> {
        let (mut missing, mut key) = (Vec::new(), (stack, state));
        while let Some(node) = stacks.node(key.0).filter(|_| !self.indexes.contains_key(&key)) {
            missing.push((key, node));
            key = (node.parent, State::Running);
        }
        let mut prefix = self.indexes.get(&key).copied();
        for (key, node) in missing.into_iter().rev() {
            let is_library = key.1 == State::Running && !stacks.frame(node.frame).in_scope;
            let category = if is_library { LIBRARY } else { key.1 as u8 };
            self.stack_frames.push(self.frames.number((self.functions.number(node.frame), node.line, category)));
            self.categories.push(category);
            self.prefixes.push(prefix.replace(self.prefixes.len() as u32));
            self.indexes.insert(key, self.prefixes.len() as u32 - 1);
        }
        prefix
    }
}

fn write_thread(
    report: &Report,
    identity: &Value,
    samples: &[&Sample],
    markers: Markers,
    out: &mut dyn Write,
) -> Result<()> {
    let (stacks, counts_objects) = (&report.recording.profile.stacks, report.options.counts_objects());
    let (mut tables, mut strings) = (Tables::default(), Interner::default());
    let sample_stacks: Vec<_> = samples.iter().map(|sample| tables.stack(stacks, sample.stack, sample.state)).collect();
    let weights: Vec<_> =
        samples.iter().map(|it| if counts_objects { it.weight as f64 } else { milliseconds(it.weight) }).collect();
    // Times must not step back. A trace has none, so its paths are laid end to end.
    let starts = samples.iter().scan((0, 0), |(last, sum), sample| {
        let start = if counts_objects { sample.at } else { sample.at - sample.weight };
        *last = if report.kind() == Kind::Trace { *sum } else { start.max(*last) };
        *sum += sample.weight;
        Some(milliseconds(*last))
    });
    write!(out, "{},", identity.to_string().trim_end_matches('}'))?;
    table!(out, "samples", samples.len(), {
        "stack": sample_stacks, "time": starts.collect::<Vec<_>>(), "weight": weights,
        "weightType": if counts_objects { "samples" } else { "tracing-ms" },
    });
    let count = tables.prefixes.len();
    table!(out, "stackTable", count, {
        "frame": tables.stack_frames, "prefix": tables.prefixes, "category": tables.categories, "subcategory": Repeat(0, count),
    });
    let frames = tables.frames.into_values();
    let (count, line) = (frames.len(), |line: u32| Some(line).filter(|line| *line > 0));
    table!(out, "frameTable", count, {
        "func": frames.iter().map(|frame| frame.0).collect::<Vec<_>>(),
        "line": frames.iter().map(|frame| line(frame.1)).collect::<Vec<_>>(),
        "category": frames.iter().map(|frame| frame.2).collect::<Vec<_>>(),
        "subcategory": Repeat(0, count), "address": Repeat(-1, count), "inlineDepth": Repeat(0, count),
        "innerWindowID": Repeat(0, count), "nativeSymbol": Repeat((), count), "implementation": Repeat((), count),
        "column": Repeat((), count),
    });
    let functions: Vec<_> = tables.functions.into_values().into_iter().map(|id| stacks.frame(id)).collect();
    let count = functions.len();
    table!(out, "funcTable", count, {
        "name": functions.iter().map(|it| strings.number(it.name.as_str())).collect::<Vec<_>>(),
        "fileName": functions.iter().map(|it| (!it.file.is_empty()).then(|| strings.number(&it.file))).collect::<Vec<_>>(),
        "lineNumber": functions.iter().map(|it| line(it.line)).collect::<Vec<_>>(),
        "isJS": Repeat(false, count), "relevantForJS": Repeat(false, count), "resource": Repeat(-1, count),
        "columnNumber": Repeat((), count),
    });
    let none = [0; 0];
    table!(out, "resourceTable", 0, { "lib": none, "name": none, "host": none, "type": none });
    table!(out, "nativeSymbols", 0, { "libIndex": none, "address": none, "name": none, "functionSize": none });
    markers.write(&mut strings, out)?;
    write!(out, r#""stringArray":"#)?;
    serde_json::to_writer(&mut *out, &strings.into_values())?;
    write!(out, "}}")
}
