//! The JSON reports of `docs/reports.md`.

use std::io::{self, Write};

use serde::Serialize;

use crate::Nanos;
use crate::profile::Kind;
use crate::store::load::Recording;

#[derive(Serialize)]
struct Document<'a, T> {
    kind: Kind,
    command: &'a str,
    duration_ns: Nanos,
    processes: usize,
    #[serde(flatten)]
    body: &'a T,
}

pub fn write(recording: &Recording, body: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    let Recording { header, duration, processes, .. } = recording;
    let document = Document {
        kind: header.kind,
        command: &header.command,
        duration_ns: *duration,
        processes: *processes,
        body,
    };
    serde_json::to_writer(&mut *out, &document)?;
    writeln!(out)
}
