//! The messages of `profile.proto`. A profile names only the code that its samples reach.

use std::io::{BufWriter, Result, Write};

use flate2::Compression;
use flate2::GzBuilder;
use flate2::write::GzEncoder;
use prost::Message;

use crate::Nanos;
use crate::model::{FrameId, StackId, Stacks};
use crate::report::interner::Interner;
use crate::report::recognition::MARK;

/// At most what a location and a function take, without their strings.
const BYTES_PER_ENTRY: usize = 32;

/// A name and a unit.
pub type Type<'a> = (&'a str, &'a str);

pub struct Description<'a> {
    /// The last is the default.
    pub types: &'a [Type<'a>],
    pub period: (Type<'a>, i64),
    /// From 1970, or 0 if unknown.
    pub began: Nanos,
    pub duration: Nanos,
}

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
    #[prost(int64, tag = "9")]
    time_nanos: i64,
    #[prost(int64, tag = "10")]
    duration_nanos: i64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(int64, tag = "12")]
    period: i64,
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

#[derive(Message)]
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

pub struct Encoder<'a, W: Write> {
    out: BufWriter<GzEncoder<W>>,
    stacks: &'a Stacks,
    deepest: usize,
    strings: Interner<&'a str>,
    functions: Interner<FrameId>,
    places: Interner<(u32, FrameId, u32)>,
    /// For each stack, its innermost location, or 0 until it has one.
    locations: Vec<u32>,
    /// Unzipped, at most.
    pub size: usize,
    pub samples: usize,
}

impl<'a, W: Write> Encoder<'a, W> {
    pub fn new(out: W, stacks: &'a Stacks, deepest: usize) -> Self {
        let (out, mut strings) = (
            BufWriter::with_capacity(1 << 16, GzBuilder::new().comment(MARK).write(out, Compression::fast())),
            Interner::default(),
        );
        strings.number("");
        let (functions, places, locations) = (Interner::default(), Interner::default(), vec![0; stacks.id_count()]);
        Self { out, stacks, deepest, strings, functions, places, locations, size: 0, samples: 0 }
    }

    pub fn add(&mut self, stack: StackId, value: Vec<i64>, labels: &[(&'a str, &'a str)]) -> Result<()> {
        let (mut location_id, mut at) = (Vec::with_capacity(64), stack);
        while let Some(node) = self.stacks.node(at).filter(|_| location_id.len() < self.deepest) {
            if self.locations[at.index()] == 0 {
                let (function, frame) = (self.functions.number(node.frame) + 1, self.stacks.frame(node.frame));
                let known = self.places.count();
                self.locations[at.index()] = self.places.number((function, node.frame, node.line)) + 1;
                self.size += (self.places.count() - known) * 2 * BYTES_PER_ENTRY;
                [&frame.name, &frame.file].into_iter().for_each(|text| _ = self.string(text));
            }
            location_id.push(self.locations[at.index()]);
            at = node.parent;
        }
        let label = labels.iter().map(|(key, text)| Label { key: self.string(key), text: self.string(text) }).collect();
        let bytes =
            Profile { sample: Some(Sample { location_id, value, label }), ..Profile::default() }.encode_to_vec();
        (self.size, self.samples) = (self.size + bytes.len(), self.samples + 1);
        self.out.write_all(&bytes)
    }

    pub fn finish(mut self, description: &Description<'a>) -> Result<W> {
        let (stacks, strings) = (self.stacks, &mut self.strings);
        let mut value_type =
            |(kind, unit): Type<'a>| ValueType { kind: strings.number(kind), unit: strings.number(unit) };
        let sample_type: Vec<_> = description.types.iter().copied().map(&mut value_type).collect();
        let period_type = Some(value_type(description.period.0));
        let function = |(frame, id): (FrameId, u32)| {
            let frame = stacks.frame(frame);
            Function {
                id,
                name: strings.number(&frame.name),
                filename: strings.number(&frame.file),
                start_line: frame.line,
            }
        };
        let location = |((function_id, frame, line), id)| {
            let line = if line > 0 { line } else { stacks.frame(frame).line };
            Location { id, line: Some(Line { function_id, line }) }
        };
        let tables = Profile {
            function: self.functions.into_values().into_iter().zip(1..).map(function).collect(),
            location: self.places.into_values().into_iter().zip(1..).map(location).collect(),
            default_sample_type: sample_type.last().map_or(0, |it| it.kind),
            sample_type,
            sample: None,
            time_nanos: description.began,
            duration_nanos: description.duration,
            period_type,
            period: description.period.1,
            string_table: self.strings.into_values().into_iter().map(String::from).collect(),
        };
        self.out.write_all(&tables.encode_to_vec())?;
        self.out.into_inner()?.finish()
    }

    fn string(&mut self, text: &'a str) -> u32 {
        let (known, number) = (self.strings.count(), self.strings.number(text));
        self.size += (self.strings.count() - known) * (text.len() + 4);
        number
    }
}
