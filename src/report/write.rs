//! Hands a report to the writer of its format.

use std::io::Write;

use super::comparison::{self, Document, Tone};
use super::options::{Format, Options};
use super::shaped::Report;
use super::{brief, callgrind, coz, firefox, folded, html, json, markdown, pprof, speedscope, text};
use crate::analysis::causal::explain;
use crate::analysis::compare::Outcome;
use crate::analysis::diff::{Diff, Overlay};
use crate::analysis::plan::{Grid, Plan};
use crate::analysis::tune::Tuning;
use crate::model::tuning::FEWEST_JOBS;
use crate::model::{Kind, Node};
use crate::replay::Refusal;
use crate::store::load::Recording;
use crate::{Error, Result};

const MOST_BYTES_SPELT_OUT: u64 = 1 << 30;
/// About what a frame takes in a format that gives its number.
const BYTES_PER_NUMBER: usize = 5;

impl Report<'_> {
    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        let format = self.options.format;
        format.check(Format::all_for(self.kind()), &format!("a {} recording", self.kind().name()))?;
        self.check_size()?;
        let write = match format {
            Format::Text | Format::Markdown => return text::write(self, out),
            Format::Brief => return brief::write(self, out),
            Format::Json => return json::write(self, out),
            Format::Html => return html::write(self, out),
            Format::Callgrind => callgrind::write,
            Format::Firefox => firefox::write,
            Format::Speedscope => speedscope::write,
            Format::Pprof => pprof::write,
            Format::Folded => folded::write,
            Format::Coz => coz::write,
        };
        Ok(write(self, out)?)
    }

    /// Some formats spell out every stack, so their size goes with the square of the depth.
    fn check_size(&self) -> Result<()> {
        let profile = &self.recording.profile;
        let repeats_stacks = match self.options.format {
            Format::Speedscope if self.kind() == Kind::Sample => true,
            Format::Folded | Format::Pprof => false,
            _ => return Ok(()),
        };
        let frame_bytes = |node: &Node| match self.options.format {
            Format::Folded => profile.stacks.frame(node.frame).name.len() + 1,
            _ => BYTES_PER_NUMBER,
        };
        let mut sizes = profile.stacks.derive(0, |above, _, node| above + frame_bytes(node) as u64);
        let (mut bytes, mut last) = (0_u64, None);
        for stack in
            profile.samples.iter().map(|sample| sample.stack).filter(|stack| last.replace(*stack) != Some(*stack))
        {
            let size = &mut sizes[stack.index()];
            bytes = bytes.saturating_add(if repeats_stacks { *size } else { std::mem::take(size) });
        }
        let refusal = || {
            Error::TooLarge(format!(
                "as {}, the stacks would come to over 1 GB: narrow them with --fold, --hide, --focus or --to, or use \
                 html or callgrind",
                self.options.format.name()
            ))
        };
        (bytes <= MOST_BYTES_SPELT_OUT).then_some(()).ok_or_else(refusal)
    }

    /// Returns by how many percent the whole has grown, and at least has beyond its noise, unless one of them has
    /// measured nothing.
    pub fn write_diff(&self, after: &Self, out: &mut dyn Write) -> Result<Option<(f64, f64)>> {
        let (old, new) = (&self.recording.header, &after.recording.header);
        if (old.kind, old.clock) != (new.kind, new.clock) {
            let [old, new] = [old, new].map(|header| format!("{} ({} clock)", header.kind.name(), header.clock.name()));
            return Err(Error::Usage(format!("cannot compare a {old} recording with a {new} one")));
        }
        let formats = [Format::Text, Format::Json, Format::Html];
        self.options.format.check(&formats, "a diff")?;
        let recordings = [&self.recording, &after.recording];
        let overlay = Overlay::of(recordings);
        let mut diff = Diff::of(recordings, &overlay, self.options.weight);
        if self.options.per_request == Some(true) && diff.per_request.is_none() {
            return Err(Error::Usage(
                "--per-request needs two sample recordings, each of 8 or more requests or jobs".into(),
            ));
        }
        match self.options.format {
            Format::Html => html::write_diff([self, after], &diff, &overlay, out)?,
            Format::Json => {
                diff.changes.truncate(self.options.limit.unwrap_or(usize::MAX));
                diff.per_request
                    .iter_mut()
                    .for_each(|it| it.changes.truncate(self.options.limit.unwrap_or(usize::MAX)));
                json::write_plain(&diff, out)?;
            }
            _ => text::write_diff(&diff, self.options, out)?,
        }
        let is_measured = match new.kind {
            // A run can do without any collection, or keep nothing.
            Kind::Gc | Kind::Memory => recordings.iter().all(|recording| !recording.pids.is_empty()),
            _ => diff.whole.before_ns > 0 && diff.whole.after_ns > 0,
        };
        let serves = recordings.iter().all(|it| it.profile.units.iter().all(|unit| unit.whole != "examples"));
        let each = diff.per_request.as_ref().filter(|_| self.options.per_request.unwrap_or(serves));
        let whole = each.map_or(&diff.whole, |it| &it.whole);
        let least = whole.own_change() - whole.noise_ns.unwrap_or(0);
        Ok(is_measured.then(|| (whole.percent(), whole.percent_of(least))))
    }
}

pub fn write_plan(recording: Recording, grid: &Grid, options: &Options, out: &mut dyn Write) -> Result<()> {
    options.format.check(&[Format::Text, Format::Json, Format::Html], "a plan")?;
    let plan = Plan::of(&recording, grid).map_err(|refusal| {
        let reason = match refusal {
            Refusal::NoSchedule => "This recording has no requests, jobs or latency spans to replay.".into(),
            Refusal::TooShort => {
                format!("This recording has under {FEWEST_JOBS} whole requests or jobs that no experiment disturbed.")
            }
            refusal => explain(refusal),
        };
        Error::Unanswerable(format!("{reason} Make one under load with: corkscrews run --replay-only -- COMMAND"))
    })?;
    Ok(match options.format {
        Format::Json => json::write_plain(&json::WithYjit { yjit: recording.yjit.as_deref(), body: &plan }, out),
        Format::Html => html::write_plan(&Report::new(recording, options)?, &plan, out),
        _ => text::write_plan(&plan, recording.yjit.as_deref(), options, out),
    }?)
}

/// Returns what a gate that passes has left in doubt, and why it fails.
pub fn write_comparison(
    outcome: &Outcome,
    options: &Options,
    out: &mut dyn Write,
) -> Result<(Vec<String>, Option<String>)> {
    options.format.check(&[Format::Text, Format::Json, Format::Markdown], "a comparison")?;
    let document = Document::of(outcome);
    match options.format {
        Format::Json => json::write_plain(outcome, out),
        Format::Markdown => markdown::write(&document, out),
        _ => text::write_comparison(&document, options, out),
    }?;
    let doubts = document.gates.iter().filter(|(tone, _)| *tone == Tone::Neutral).map(|(_, text)| text);
    let remarks = doubts.chain(document.warnings).filter(|_| !outcome.gates.is_empty());
    Ok((remarks.map(|text| crate::words::printable(text)).collect(), comparison::failure(outcome)))
}

pub fn write_tuning(tuning: &Tuning, options: &Options, out: &mut dyn Write) -> Result<()> {
    Ok(match options.format {
        Format::Json => json::write_plain(tuning, out),
        _ => text::write_tuning(tuning, options, out),
    }?)
}

/// For fuzzing: tries every format and view on the bytes of a file, and returns how many rendered.
#[cfg(any(test, fuzzing))]
pub fn render_every_way(file: &[u8]) -> usize {
    let formats = ["text", "brief", "json", "html", "callgrind", "firefox", "speedscope", "pprof", "folded", "coz"];
    let views = ["callers", "tree", "source", "boot", "detail"]
        .map(|view| serde_json::json!({"view": view, "fold": true, "group_by": "thread"}));
    let render = |options: serde_json::Value| -> Result<()> {
        let options: Options = serde_json::from_value(options).map_err(Error::damaged)?;
        let mut recording = options.recording();
        recording.append(file, "fuzzed".as_ref())?;
        let report = Report::new(recording, &options)?;
        report.write(&mut std::io::sink())?;
        drop(Plan::of(&report.recording, &Grid::default()));
        report.write_diff(&report, &mut std::io::sink()).map(drop).or(Ok(()))
    };
    formats
        .map(|format| serde_json::json!({"format": format}))
        .into_iter()
        .chain(views)
        .filter(|it| render(it.clone()).is_ok())
        .count()
}
