//! Speedscope: one profile for each thread. Samples keep their order in time. A trace has none, and
//! is written as events, which cost nothing for the part of a deep stack that stays the same.

use std::io::{Result, Write};

use serde_json::{json, to_writer};

use super::Report;
use crate::Nanos;
use crate::model::{Kind, Sample, StackId, Stacks};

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
        let name = json!(format!("{} (pid {})", thread.name, thread.pid));
        let total: Nanos = samples.iter().map(|sample| sample.weight).sum();
        let comma = if index == 0 { "" } else { "," };
        write!(out, r#"{comma}{{"name":{name},"unit":"{unit}","startValue":0,"endValue":{total},"#)?;
        if header.kind == Kind::Trace {
            samples.sort_by_key(|sample| order[ids[sample.stack.index()].index()]);
            write!(out, r#""type":"evented","events":["#)?;
            write_events(&stacks, &ids, samples, out)?;
        } else {
            write_samples(&stacks, &ids, samples, out)?;
        }
        write!(out, "]}}")?;
    }
    writeln!(out, "]}}")
}

/// Leaves its last array open.
fn write_samples(stacks: &Stacks, ids: &[StackId], samples: &[&Sample], out: &mut dyn Write) -> Result<()> {
    let runs = samples.chunk_by(|one, next| ids[one.stack.index()] == ids[next.stack.index()]);
    let (mut frames, mut text, mut weights) = (Vec::new(), Vec::new(), Vec::<Nanos>::new());
    write!(out, r#""type":"sampled","samples":["#)?;
    for run in runs {
        frames.clear();
        frames.extend(stacks.walk(ids[run[0].stack.index()]).map(|node| node.frame.0));
        frames.reverse();
        text.clear();
        text.extend((!weights.is_empty()).then_some(b','));
        to_writer(&mut text, &frames)?;
        out.write_all(&text)?;
        weights.push(run.iter().map(|sample| sample.weight).sum());
    }
    write!(out, r#"],"weights":{}"#, serde_json::to_string(&weights)?.trim_end_matches(']'))
}

fn write_events(stacks: &Stacks, ids: &[StackId], samples: &[&Sample], out: &mut dyn Write) -> Result<()> {
    let steps = samples.iter().filter(|sample| sample.weight > 0).map(|it| (ids[it.stack.index()], it.weight));
    let (mut open, mut at, mut opening, mut comma) = (StackId::EMPTY, 0, Vec::new(), "");
    for (stack, weight) in steps.chain([(StackId::EMPTY, 0)]) {
        let mut event = |kind: char, frame: u32| {
            write!(out, r#"{}{{"type":"{kind}","frame":{frame},"at":{at}}}"#, std::mem::replace(&mut comma, ","))
        };
        // A parent's id is lower than its children's, so the higher of the two is never shared.
        let mut wanted = stack;
        while let Some(node) = stacks.node(open.max(wanted)).filter(|_| open != wanted) {
            if open > wanted {
                event('C', node.frame.0)?;
                open = node.parent;
            } else {
                opening.push(node.frame.0);
                wanted = node.parent;
            }
        }
        opening.drain(..).rev().try_for_each(|frame| event('O', frame))?;
        (open, at) = (stack, at + weight);
    }
    Ok(())
}
