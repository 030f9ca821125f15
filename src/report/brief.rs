//! A finding to a line, each after a `path:line` that opens, for editors and coding assistants.

use std::collections::BTreeMap;
use std::io;
use std::io::Write;

use super::{Report, findings};
use crate::analysis::causal::Causal;
use crate::analysis::gc::Gc;
use crate::analysis::memory::Memory;
use crate::analysis::totals;
use crate::analysis::tree::Tree;
use crate::experiment::estimate::Verdict;
use crate::model::naming::unwrapped;
use crate::model::{FrameId, Kind};
use crate::store::load::Recording;
use crate::words::{bytes, counted, duration, printable};
use crate::{Nanos, Result};

const DEFAULT_ROWS: usize = 15;

type Place<'a> = Option<(&'a str, u32)>;

struct Lines<'a> {
    recording: &'a Recording,
    out: &'a mut dyn Write,
    /// Where the command runs.
    directory: &'a str,
    rows: usize,
}

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let Report { recording, options, .. } = report;
    let mut lines =
        Lines { recording, out, directory: &options.working_directory, rows: options.limit.unwrap_or(DEFAULT_ROWS) };
    let warnings = match report.kind() {
        Kind::Causal => lines.causal(report.causal()?)?,
        Kind::Memory => lines.memory(Memory::of(recording))?,
        Kind::Trace | Kind::Sample => lines.time(report)?,
        Kind::Gc => lines.allocations()?,
    };
    Ok(warnings.iter().try_for_each(|text| lines.write(None, "warning", text))?)
}

impl Lines<'_> {
    /// What has no place in the source stands at the recording's own file.
    fn write(&mut self, place: Place, kind: &str, text: &str) -> io::Result<()> {
        let own = self.recording.path.to_string_lossy();
        let (file, line) =
            place.map(|(file, line)| (unwrapped(file), line)).filter(|it| it.0.starts_with('/')).unwrap_or((&own, 1));
        let file = file.strip_prefix(self.directory).and_then(|rest| rest.strip_prefix('/')).unwrap_or(file);
        writeln!(self.out, "{}:{}: {kind}: {}", printable(file), line.max(1), printable(text))
    }

    fn causal(&mut self, causal: Causal) -> io::Result<Vec<String>> {
        let directory = &self.recording.header.directory;
        for result in causal.points.iter().filter(|it| Some(&it.point) == causal.fixes.point.as_ref()) {
            for fix in causal.fixes.fixes.iter().take(self.rows) {
                let (action, outcome) = (findings::action(fix), findings::fix_outcome(result, fix));
                let text = format!("{action}: {outcome}. {}. Sketch: {}", fix.reason, fix.sketch.join(" | "));
                self.write(fix.file.as_deref().zip(fix.line), "fix", &[&[text][..], &fix.notes].concat().join(" "))?;
            }
        }
        let lead = causal.points.get(causal.lead..).unwrap_or_default().iter();
        let Some(result) =
            lead.clone().find(|it| it.targets.iter().any(|it| it.verdict == Verdict::Pays)).or(lead.clone().next())
        else {
            return Ok(causal.warnings);
        };
        for target in result
            .targets
            .iter()
            .filter(|it| it.verdict != Verdict::NoGain || it.share >= findings::HOT_SHARE || result.targets.len() < 4)
            .take(self.rows)
        {
            let caller = target.reasons.callers.first().and_then(|it| it.file.as_deref().zip(it.line));
            let kind = ["pays", "cant_tell", "no_gain"][target.verdict as usize];
            let text = [findings::claim(result, target, directory), findings::why(&result.point, target, directory)];
            let place = target.file.as_deref().zip(target.line).filter(|it| it.0.starts_with('/')).or(caller);
            self.write(place, kind, [&text[..], &target.warnings].concat().join(" ").trim_end())?;
        }
        if let Some(suite) = &causal.suite {
            for (kind, rows) in
                [("test", &suite.tests), ("hook", &suite.hooks), ("let", &suite.lets), ("factory", &suite.factories)]
            {
                for (row, saves) in rows.iter().take(self.rows.min(3)).filter_map(|it| Some((it, it.saves_ns?))) {
                    let text =
                        format!("without the {kind} {} the run is {} shorter [replayed]", row.name, duration(saves));
                    self.write(row.file.as_deref().zip(row.line), "time", &text)?;
                }
            }
        }
        self.write(
            None,
            "note",
            &format!("{}: {}; {}", result.point.title(), findings::pace(result), findings::method(&causal)),
        )?;
        Ok(causal.warnings)
    }

    /// A method of a library's stands at the application's line that spends most time in it.
    fn time(&mut self, report: &Report) -> io::Result<Vec<String>> {
        let Recording { profile, header, warnings, .. } = self.recording;
        let (stacks, tree) = (&profile.stacks, Tree::of_samples(&profile.stacks, &profile.samples));
        let sites = stacks.derive(None, |above, _, node| match stacks.frame(node.frame) {
            frame
                if frame.in_scope
                    || (frame.has_source() && above.is_none_or(|it: (FrameId, u32)| !stacks.frame(it.0).in_scope)) =>
            {
                Some((node.frame, if node.line > 0 { node.line } else { frame.line }))
            }
            _ => above,
        });
        for method in totals::methods(&tree).into_iter().filter(|it| it.own.weight > 0).take(self.rows) {
            let mut lines = BTreeMap::<_, Nanos>::new();
            let own = stacks.nodes().filter(|(_, node)| node.frame == method.frame);
            own.for_each(|(id, _)| *lines.entry(sites[id.index()]).or_default() += tree.own(id).weight);
            let place = lines
                .into_iter()
                .max_by_key(|it| it.1)
                .and_then(|it| it.0)
                .map(|(frame, line)| (stacks.frame(frame).file.as_str(), line));
            let (share, name) =
                (100.0 * method.own.weight as f64 / tree.whole().weight as f64, &stacks.frame(method.frame).name);
            let amount = report.options.quantity(header.kind).amount(method.own.weight);
            self.write(place, "time", &format!("{share:.1}% ({amount}) in {name} itself"))?;
        }
        Ok(warnings.clone())
    }

    fn memory(&mut self, memory: Memory) -> io::Result<Vec<String>> {
        for it in memory.retained.iter().take(self.rows) {
            let text = format!(
                "{} in {} of {}{}",
                bytes(it.bytes),
                counted(it.objects, "object"),
                it.class,
                if it.growing { ", growing" } else { "" }
            );
            self.write(it.file.map(|file| (file, it.line)), "retained", &text)?;
        }
        Ok(memory.warnings)
    }

    fn allocations(&mut self) -> io::Result<Vec<String>> {
        let gc = Gc::of(self.recording);
        for it in gc.allocations.iter().take(self.rows) {
            self.write(
                it.file.map(|file| (file, it.line)),
                "note",
                &format!("makes {} of {}", counted(it.count, "object"), it.class),
            )?;
        }
        self.write(
            None,
            "note",
            &format!("{} took {}", counted(gc.collections.len() as u64, "collection"), duration(gc.total_ns)),
        )?;
        Ok(self.recording.warnings.clone())
    }
}
