//! The JSON reports of `docs/reports.md`.

use std::io::{Result, Write};

use serde::Serialize;

use super::{Report, View};
use crate::Nanos;
use crate::analysis::boot::Boot;
use crate::analysis::gc::Gc;
use crate::analysis::memory::Memory;
use crate::analysis::requests::{Request, Requests};
use crate::analysis::tree::Tree;
use crate::model::Kind;

#[derive(Serialize)]
pub struct Document<'a, T> {
    kind: Kind,
    command: &'a str,
    duration_ns: Nanos,
    processes: usize,
    yjit: Option<&'a str>,
    #[serde(flatten)]
    requests: &'a Requests,
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<&'a Request>,
    #[serde(flatten)]
    body: T,
}

impl<'a, T> Document<'a, T> {
    pub fn of(Report { recording, requests, request, .. }: &'a Report, body: T) -> Self {
        let (header, processes) = (&recording.header, recording.pids.len());
        let yjit = recording.yjit.as_deref();
        Self {
            yjit,
            kind: header.kind,
            command: &header.command,
            duration_ns: recording.duration,
            processes,
            requests,
            request: request.as_ref(),
            body,
        }
    }
}

#[derive(Serialize)]
pub struct WithYjit<'a, T> {
    pub yjit: Option<&'a str>,
    #[serde(flatten)]
    pub body: T,
}

pub fn write(report: &Report, out: &mut dyn Write) -> crate::Result<()> {
    let (recording, rows) = (&report.recording, report.options.limit.unwrap_or(usize::MAX));
    Ok(match report.kind() {
        Kind::Causal => write_plain(&Document::of(report, report.causal()?.truncated(rows)), out),
        Kind::Sample if report.options.view == Some(View::Boot) => {
            let boot = Boot::of_samples(recording, report.options.limit);
            write_plain(&Document::of(report, serde_json::json!({"warnings": recording.warnings, "boot": boot})), out)
        }
        Kind::Trace | Kind::Sample => {
            let tree = Tree::of_samples(&recording.profile.stacks, &recording.profile.samples);
            let mut summary = report.summary(&tree);
            summary.truncate(rows);
            write_plain(&Document::of(report, summary), out)
        }
        Kind::Memory => {
            let mut memory = Memory::of(recording);
            memory.retained.truncate(rows);
            write_plain(&Document::of(report, memory), out)
        }
        Kind::Gc => {
            let mut gc = Gc::of(recording);
            gc.collections.truncate(rows);
            gc.allocations.truncate(rows);
            write_plain(&Document::of(report, gc), out)
        }
    }?)
}

pub fn write_plain(body: &impl Serialize, out: &mut dyn Write) -> Result<()> {
    serde_json::to_writer(&mut *out, body)?;
    writeln!(out)
}
