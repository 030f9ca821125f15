//! The state of reading one `.cork` file.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use super::Recording;
use super::process::Process;
use super::units::{add_helpers, tag_by_unit};
use crate::model::runs::{Command, Run};
use crate::model::source::Source;
use crate::model::units::Unit;
use crate::model::{Kind, Stage, Trial};
use crate::store::cork::{Chunk, Reader};
use crate::wire::decoder::time;
use crate::wire::record::{Record, Visits};
use crate::{Nanos, Result};

#[derive(PartialEq, Eq)]
pub enum Ending {
    Whole,
    Cut,
    /// Another part follows in the same file.
    Continued,
}

pub struct Part {
    /// Where its units, samples and allocations start in the profile.
    firsts: [usize; 3],
    /// When the warm-up ended.
    warm_at: Nanos,
    offset: Nanos,
    range_end: Nanos,
    first_block: u32,
    processes: BTreeMap<u32, Process>,
    trials: Vec<Trial>,
    visits: Vec<Visits>,
}

impl Part {
    pub fn after(recording: &Recording) -> Self {
        let profile = &recording.profile;
        Self {
            firsts: [profile.units.len(), profile.samples.len(), profile.allocations.len()],
            warm_at: 0,
            offset: recording.duration,
            range_end: recording.range.end,
            first_block: recording.trials.last().map_or(0, |trial| trial.block.wrapping_add(1)),
            processes: BTreeMap::new(),
            trials: Vec::new(),
            visits: Vec::new(),
        }
    }

    pub fn read(&mut self, reader: &mut Reader<impl Read>, into: &mut Recording) -> Result<Ending> {
        while let Some(chunk) = reader.chunk()? {
            match chunk {
                Chunk::Events { process, bytes } => self.process(process).read(bytes, into)?,
                Chunk::Record(Record::End { at, late }) => return self.end(at, late, reader, into),
                Chunk::Record(record) => self.record(record, into)?,
                Chunk::Continuation => return Ok(Ending::Continued),
            }
        }
        Ok(Ending::Cut)
    }

    pub fn finish(mut self, into: &mut Recording) -> Result<()> {
        into.stack_times.enter(Stage::Idle, self.offset + into.within_range(into.duration - self.offset));
        for Visits { point, visits, last, timed_visits, time } in self.visits {
            // A trial that outlasted a point's last visit measured the program's next phase.
            let last = self.offset.saturating_add(last);
            for trial in self.trials.iter_mut().filter(|trial| trial.ended > last) {
                trial.measurements.retain(|measurement| measurement.point != point);
            }
            let tally = into.visits.entry(point).or_default();
            tally.visits = tally.visits.saturating_add(visits);
            tally.timed_visits = tally.timed_visits.saturating_add(timed_visits);
            tally.time = tally.time.saturating_add(time);
        }
        into.trials.append(&mut self.trials);
        add_helpers(&mut into.profile.units[self.firsts[0]..], self.processes.values().flat_map(|it| &it.helps));
        tag_by_unit(&mut into.profile, self.firsts);
        // One that the part that is read cuts only lends its route to the samples.
        let is_cut = |unit: &Unit| {
            into.range.start > 0
                && (self.offset..self.offset.saturating_add(into.range.start)).contains(&unit.began.max(0))
        };
        into.profile.units.retain(|unit| !is_cut(unit) && unit.ended < self.offset.saturating_add(self.range_end));
        // A process that calls `exec` attaches twice.
        into.pids.extend(self.processes.values().map(Process::pid).collect::<BTreeSet<_>>());
        self.processes.into_values().try_for_each(|process| process.finish(into))
    }

    fn process(&mut self, number: u32) -> &mut Process {
        self.processes.entry(number).or_insert_with(|| Process::new(self.offset, self.warm_at))
    }

    /// What `late` processes send afterwards counts only up to the end.
    fn end(
        &mut self,
        at: Nanos,
        late: Vec<u32>,
        reader: &mut Reader<impl Read>,
        into: &mut Recording,
    ) -> Result<Ending> {
        self.reach(at, into)?;
        let mut ending = Ending::Whole;
        let (duration, mut unheard) = (into.duration, BTreeSet::from_iter(late));
        into.range.end = into.range.end.min(duration - self.offset);
        while let Some(chunk) = reader.chunk()? {
            match chunk {
                Chunk::Events { process, bytes } => {
                    unheard.remove(&process);
                    self.process(process).read(bytes, into)?;
                }
                Chunk::Record(_) => {}
                Chunk::Continuation => {
                    ending = Ending::Continued;
                    break;
                }
            }
        }
        into.duration = duration;
        if !unheard.is_empty() && matches!(into.header.kind, Kind::Sample | Kind::Trace) {
            into.warn(
                "A process was waiting when the recording ended, and has not woken since. Its last wait is missing.",
            );
        }
        Ok(ending)
    }

    fn record(&mut self, record: Record, into: &mut Recording) -> Result<()> {
        match record {
            Record::Stage { stage, at } => {
                self.reach(at, into)?;
                into.stack_times.enter(stage, self.offset + into.within_range(at));
            }
            Record::Trial(mut trial) => {
                let is_wanted = into.range.start <= trial.started && trial.ended <= into.range.end;
                trial.block = trial.block.wrapping_add(self.first_block);
                trial.started = self.reach(trial.started, into)?;
                trial.ended = self.reach(trial.ended, into)?;
                self.trials.extend(is_wanted.then_some(trial));
            }
            Record::Warm { at } => {
                self.warm_at = time(at)?;
                self.processes.values_mut().for_each(|process| process.warm_up_until(at));
            }
            Record::Run(run) => {
                let is_whole = run.is_whole && into.range.start <= run.began && run.ended <= into.range.end;
                let (began, ended) = (self.reach(run.began, into)?, self.reach(run.ended.max(run.began), into)?);
                into.runs.push(Run { began, ended, is_whole, ..run });
            }
            Record::Command(command) => {
                let [began, ended] =
                    [time(command.began)?, time(command.ended.max(command.began))?].map(|at| self.offset + at);
                into.commands.push(Command { began, ended, ..command });
            }
            Record::Visits { points } => self.visits = points,
            Record::Source { file, text } => _ = into.sources.insert(file, Source::whole(text.as_bytes())),
            Record::Lines { file, checksum, lines } => {
                into.sources.entry(file).or_default().add(checksum, lines, into.duration)
            }
            Record::Warning { text } => into.warn(&text),
            Record::Start(_) | Record::End { .. } | Record::Unknown => {}
        }
        Ok(())
    }

    /// Places a time of this file in the whole.
    fn reach(&self, at: Nanos, into: &mut Recording) -> Result<Nanos> {
        let at = self.offset + time(at)?;
        into.duration = into.duration.max(at);
        Ok(at)
    }
}
