//! Callgrind, for KCachegrind and `callgrind_annotate`.
//!
//! Readers take a method's total from the calls to it. So one root calls every outermost method,
//! and a call of a method that is running already keeps its count and carries no cost.

use std::collections::BTreeMap;
use std::io::{Result, Write};

use rustc_hash::FxHashMap;

use super::Report;
use crate::Nanos;
use crate::analysis::totals::{self, Edge};
use crate::analysis::tree::Tree;
use crate::model::{Frame, FrameId, Kind};
use crate::words::printable;

const NO_SOURCE: &str = "<no source>";

/// Writes a name in full once, and by its number after that.
#[derive(Default)]
struct Names<'a>(FxHashMap<(&'a str, &'a str), usize>);

impl<'a> Names<'a> {
    fn write(&mut self, key: &str, file: &'a str, name: &'a str, out: &mut dyn Write) -> Result<()> {
        let next = self.0.len() + 1;
        match *self.0.entry((file, name)).or_insert(next) {
            number if number < next => writeln!(out, "{key}=({number})"),
            _ if name.trim().is_empty() => writeln!(out, "{key}=({next}) (unnamed)"),
            _ => writeln!(out, "{key}=({next}) {}", printable(name.trim())),
        }
    }
}

#[derive(Default)]
struct Positions<'a> {
    files: Names<'a>,
    functions: Names<'a>,
}

impl<'a> Positions<'a> {
    fn write(&mut self, [file_key, name_key]: [&str; 2], frame: &'a Frame, out: &mut dyn Write) -> Result<()> {
        let file = if frame.file.is_empty() { NO_SOURCE } else { &frame.file };
        self.files.write(file_key, "", file, out)?;
        self.functions.write(name_key, file, &frame.name, out)
    }
}

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let (header, profile) = (&report.recording.header, &report.recording.profile);
    let tree = Tree::of_samples(&profile.stacks, &profile.samples);
    let command: String = printable(&header.command).chars().take(300).collect();
    writeln!(out, "# callgrind format\nversion: 1\ncreator: corkscrews\ncmd: {command}\npositions: line")?;
    writeln!(out, "events: {}\nsummary: {}", report.options.measure(header.clock), tree.whole().weight)?;

    let mut own = BTreeMap::<Option<FrameId>, BTreeMap<u32, Nanos>>::from([(None, BTreeMap::from([(0, 0)]))]);
    for (id, node) in profile.stacks.nodes().filter(|(id, _)| tree.total(*id) != Default::default()) {
        let line = if node.line > 0 { node.line } else { profile.stacks.frame(node.frame).line };
        *own.entry(Some(node.frame)).or_default().entry(line).or_default() += tree.own(id).weight;
    }
    let (edges, root) = (totals::edges(&tree, true), Frame::synthetic("(root)"));
    let (mut calls, mut positions) = (edges.iter().peekable(), Positions::default());
    for (id, lines) in own {
        let frame = id.map_or(&root, |id| profile.stacks.frame(id));
        writeln!(out)?;
        positions.write(["fl", "fn"], frame, out)?;
        lines.iter().try_for_each(|(line, weight)| writeln!(out, "{line} {weight}"))?;
        while let Some(Edge { line, callee, calls, weight, .. }) = calls.next_if(|edge| edge.caller == id) {
            let callee = profile.stacks.frame(*callee);
            positions.write(["cfl", "cfn"], callee, out)?;
            // Samples count no calls, and a count of 0 makes callgrind_annotate misread the next line.
            let calls = if header.kind == Kind::Trace { (*calls).max(1) } else { 1 };
            writeln!(out, "calls={calls} {}\n{} {weight}", callee.line, if *line > 0 { *line } else { frame.line })?;
        }
    }
    Ok(())
}
