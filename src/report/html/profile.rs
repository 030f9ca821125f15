//! Every sample of a recording, so that the page can filter them itself.

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::columns::column;
use crate::analysis::memory::Memory;
use crate::analysis::shape::{GC_FRAME, GVL_FRAME, NO_FRAME, take_idle};
use crate::analysis::summary;
use crate::model::naming::short_path;
use crate::model::{CUT_FRAME, Frame, Kind, Node, Sample, StackId, Stacks, State};
use crate::report::interner::Interner;
use crate::report::{Report, leaks};

/// A row's type is `OBJECTS`, or else a state, plus `IDLE` if it is set aside.
const OBJECTS: i64 = State::ALL.len() as i64;
const IDLE: i64 = OBJECTS + 1;

struct Row {
    sample: Sample,
    kind: i64,
    /// For objects, their class and line.
    site: u32,
}

pub fn data(report @ Report { recording, options, .. }: &Report) -> Value {
    let (profile, directory) = (&recording.profile, &recording.header.directory);
    let (mut rows, sites) = rows(report);
    let stacks = used_stacks(&profile.stacks, &mut rows);
    // A thread's samples mostly follow one another with no gap, so in this order their times cost next to nothing.
    rows.sort_by_key(|it| (it.kind == OBJECTS, it.sample.thread, it.sample.at));
    let gaps = rows.iter().scan(0, |last, it| {
        let length = if it.kind == OBJECTS || report.kind() == Kind::Trace { 0 } else { it.sample.weight };
        Some(it.sample.at - length - std::mem::replace(last, it.sample.at))
    });
    let mut has_rows = vec![false; profile.threads.len()];
    rows.iter().for_each(|it| has_rows[it.sample.thread as usize] = true);
    let each = |figure: fn(&Row) -> i64| column(rows.iter().map(figure));
    let frame = |it: &Frame| {
        let stays_when_folded = it.is_query() || [CUT_FRAME, GC_FRAME, GVL_FRAME].contains(&it.name.as_str());
        let file = if it.is_query() { "" } else { short_path(&it.file, directory) };
        json!([it.name, file, it.line, if it.in_scope { 1 } else { 2 * u8::from(stays_when_folded) }])
    };
    let tags =
        profile.tags.iter().map(|tags| tags.iter().map(|(key, value)| format!("{key}={value}")).collect::<Value>());
    let memory = (report.kind() == Kind::Memory).then(|| Memory::of(recording));
    json!({
        "warnings": memory.as_ref().map_or(&recording.warnings, |it| &it.warnings),
        "clock": recording.header.clock.name(), "callCost": recording.header.call_cost,
        "initial": {"fold": options.fold, "idle": options.idle, "weight": options.weight},
        "slice": profile.slice, "isGrouped": options.group_by.is_some(),
        "frames": stacks.frames().iter().map(frame).collect::<Value>(),
        "nodes": {
            "up": column(stacks.nodes().map(|(id, node)| (id.0 - node.parent.0).into())),
            "frame": column(stacks.nodes().map(|(_, node)| node.frame.0.into())),
            "line": column(stacks.nodes().map(|(_, node)| node.line.into())),
        },
        "rows": {
            "node": each(|it| it.sample.stack.0.into()), "thread": each(|it| it.sample.thread.into()),
            "tags": each(|it| it.sample.tags.into()), "type": each(|it| it.kind), "gap": column(gaps),
            "weight": each(|it| it.sample.weight), "cpu": each(|it| it.sample.cpu),
            "count": each(|it| it.sample.count as i64), "site": each(|it| it.site.into()),
        },
        "threads": profile.threads.iter().zip(has_rows).map(|(it, has_rows)| json!([it.name, it.pid, has_rows])).collect::<Value>(),
        "tags": std::iter::once(json!([])).chain(tags).collect::<Value>(), "sites": sites,
        "stretches": profile.stretches.iter().map(|it| [it.thread.into(), it.from, it.to]).collect::<Vec<_>>(),
        "states": State::ALL.map(|it| [it.key(), it.label()]),
        "memory": memory.map(|mut memory| {
            let findings = leaks::findings(&memory, &profile.units, directory);
            memory.retained.retain(|row| !row.history.is_empty());
            json!({"findings": findings, "charted": memory.retained, "processes": memory.by_process})
        }),
    })
}

fn rows(Report { recording, idle, .. }: &Report) -> (Vec<Row>, Value) {
    let (profile, mut sites) = (&recording.profile, Interner::default());
    let places = summary::allocation_sites(&profile.stacks);
    let timed = |added: i64| move |it: &Sample| Row { sample: *it, kind: it.state as i64 + added, site: 0 };
    // A causal report keeps its idle time, which a view of its samples sets aside.
    let apart = (recording.header.kind == Kind::Causal).then(|| {
        let mut busy = profile.clone();
        (take_idle(&mut busy), busy.samples)
    });
    let (idle, samples) = apart.as_ref().map_or((idle, &profile.samples), |it| (&it.0, &it.1));
    let samples = if recording.header.kind == Kind::Memory { &[][..] } else { samples };
    let objects = profile.allocations.iter().filter(|it| it.count + it.bytes > 0).map(|it| {
        let place = places[it.stack.index()].map(|(frame, line)| (&profile.stacks.frame(frame).file, line));
        Row {
            sample: it.as_sample(it.bytes),
            kind: OBJECTS,
            site: sites.number((&profile.classes[it.class as usize], place)),
        }
    });
    let rows = samples.iter().map(timed(0)).chain(idle.iter().map(timed(IDLE))).chain(objects).collect();
    let site = |(class, place): (_, Option<(&String, u32)>)| {
        let source = place.and_then(|(file, line)| recording.source_line(file, line)).map(str::trim);
        json!({"class": class, "file": place.map(|it| it.0), "line": place.map(|it| it.1), "source": source})
    };
    (rows, sites.into_values().into_iter().map(site).collect())
}

/// Only those that a row names, and with lines only in the application, which leaves far fewer.
fn used_stacks(all: &Stacks, rows: &mut [Row]) -> Stacks {
    let (mut is_used, mut used, mut frames) = (vec![false; all.id_count()], Stacks::default(), FxHashMap::default());
    rows.iter().for_each(|row| is_used[row.sample.stack.index()] = true);
    all.nodes().rev().for_each(|(id, node)| is_used[node.parent.index()] |= is_used[id.index()]);
    let ids = all.derive(StackId::EMPTY, |parent, id, node| {
        if !is_used[id.index()] {
            return parent;
        }
        let frame = *frames.entry(node.frame).or_insert_with(|| used.intern_frame(all.frame(node.frame).clone()));
        used.intern(Node { parent, frame, line: if all.frame(node.frame).in_scope { node.line } else { 0 } })
    });
    for Row { sample, .. } in rows {
        sample.stack = ids[sample.stack.index()];
        if sample.stack == StackId::EMPTY {
            let frame = used.intern_frame(Frame::synthetic(NO_FRAME));
            sample.stack = used.intern(Node { parent: StackId::EMPTY, frame, line: 0 });
        }
    }
    used
}
