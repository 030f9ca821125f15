//! Speedscope: one evented profile for each thread. Events cost nothing for the part of a stack
//! that stays the same.

use std::io::{Result, Write};

use serde_json::{json, to_writer};

use super::Report;
use crate::Nanos;
use crate::profile::{Kind, Sample, StackId, Stacks};

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let (header, profile) = (&report.recording.header, &report.recording.profile);
    let (stacks, ids) = profile.stacks.by_method();
    let frames = stacks.frames().iter().map(|frame| match frame.file.as_str() {
        "" => json!({"name": frame.name}),
        file => json!({"name": frame.name, "file": file, "line": frame.line}),
    });
    write!(out, r#"{{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"corkscrews","name":"#)?;
    to_writer(&mut *out, &header.command)?;
    write!(out, r#","shared":{},"profiles":["#, json!({"frames": frames.collect::<Vec<_>>()}))?;

    let unit = if report.options.counts_objects() { "none" } else { "nanoseconds" };
    let mut threads = profile.samples_by_thread();
    if threads.is_empty() {
        write!(out, r#"{{"type":"evented","name":"empty","unit":"{unit}","startValue":0,"endValue":0,"events":[]}}"#)?;
    }
    let order = if header.kind == Kind::Trace { stacks.depth_first_order() } else { Vec::new() };
    for (index, (thread, samples)) in threads.iter_mut().enumerate() {
        if header.kind == Kind::Trace {
            samples.sort_by_key(|sample| order[ids[sample.stack.index()].index()]);
        }
        let name = json!(format!("{} (pid {})", thread.name, thread.pid));
        let total: Nanos = samples.iter().map(|sample| sample.weight).sum();
        let comma = if index == 0 { "" } else { "," };
        write!(
            out,
            r#"{comma}{{"type":"evented","name":{name},"unit":"{unit}","startValue":0,"endValue":{total},"events":["#
        )?;
        write_events(&stacks, &ids, samples, out)?;
        write!(out, "]}}")?;
    }
    writeln!(out, "]}}")
}

fn write_events(stacks: &Stacks, ids: &[StackId], samples: &[&Sample], out: &mut dyn Write) -> Result<()> {
    let steps =
        samples.iter().filter(|sample| sample.weight > 0).map(|sample| (ids[sample.stack.index()], sample.weight));
    let (mut open, mut at, mut opening) = (StackId::EMPTY, 0, Vec::new());
    let (mut text, mut is_first) = (Vec::new(), true);
    for (stack, weight) in steps.chain([(StackId::EMPTY, 0)]) {
        let ending = format!(r#","at":{at}}}"#);
        let mut event = |kind: &[u8], frame: u32| {
            let comma: &[u8] = if std::mem::take(&mut is_first) { b"" } else { b"," };
            [comma, br#"{"type":""#, kind, br#"","frame":"#].iter().for_each(|part| text.extend_from_slice(part));
            text.extend_from_slice(itoa::Buffer::new().format(frame).as_bytes());
            text.extend_from_slice(ending.as_bytes());
        };
        // A parent's id is lower than its children's, so the higher of the two is never shared.
        let mut wanted = stack;
        while let Some(node) = stacks.node(open.max(wanted)).filter(|_| open != wanted) {
            if open > wanted {
                event(b"C", node.frame.0);
                open = node.parent;
            } else {
                opening.push(node.frame.0);
                wanted = node.parent;
            }
        }
        opening.drain(..).rev().for_each(|frame| event(b"O", frame));
        out.write_all(&text)?;
        text.clear();
        (open, at) = (stack, at + weight);
    }
    Ok(())
}
