//! Owns the recording file and the experiments, for any number of processes and runs.

use std::io;

use rustc_hash::FxHashMap;

use super::family::{Family, Sighting};
use super::live::Live;
use super::output::Output;
use super::quotes::Quotes;
use crate::experiment::director::{Director, Standing};
use crate::model::Kind;
use crate::model::runs::Run;
use crate::model::settings::Settings;
use crate::model::source::ReadSource;
use crate::model::units::Listing;
use crate::runtime::points::MOST_POINTS;
use crate::runtime::shared::{SharedState, Status};
use crate::wire::decoder::Decoder;
use crate::wire::event::Event;
use crate::wire::record::{Header, Record};
use crate::{MILLISECOND, Nanos, Result, SECOND};

/// The most that a kill can lose.
const FLUSH_INTERVAL: Nanos = 250 * MILLISECOND;

pub struct Coordinator {
    settings: Settings,
    origin: Nanos,
    writer: Box<dyn Output>,
    director: Option<Director>,
    decoders: FxHashMap<u32, Decoder>,
    quotes: Option<Quotes>,
    live: Option<Live>,
    has_heard_a_process: bool,
    /// When the current run began.
    run_began: Nanos,
    /// When the first warm-up ended.
    first_warm: Option<Nanos>,
    /// When the last run ended, unless another has begun.
    ended_at: Option<Nanos>,
    next_flush: Nanos,
    /// The process of the run that is under way.
    program: Option<u32>,
    family: Family,
    pending: Vec<Record>,
}

impl Coordinator {
    pub fn new(
        settings: Settings,
        mut writer: Box<dyn Output>,
        now: Nanos,
        seed: u64,
        read_source: ReadSource,
    ) -> io::Result<Self> {
        writer.record(&Record::Start(Header {
            kind: settings.kind,
            command: settings.command.clone(),
            directory: settings.directory.clone(),
            progress: settings.causal.progress.clone(),
            targets: settings.causal.targets.clone(),
            speedups: settings.causal.speedups.clone(),
            choice: settings.causal.choice,
            watches_calls: settings.kind == Kind::Causal && settings.causal.watches_calls(),
            cores: settings.cores,
            clock: settings.trace.clock,
            call_cost: settings.trace.call_cost,
            sample_period: settings.sample_period,
        }))?;
        Ok(Self {
            director: (settings.kind == Kind::Causal).then(|| Director::new(settings.causal.clone(), now, seed)),
            quotes: (!settings.omits_source).then(|| Quotes::new(read_source)),
            live: settings.causal.is_live.then(Live::default),
            has_heard_a_process: false,
            run_began: now,
            first_warm: None,
            ended_at: None,
            settings,
            origin: now,
            writer,
            decoders: FxHashMap::default(),
            next_flush: now,
            program: None,
            family: Family::default(),
            pending: Vec::new(),
        })
    }

    pub fn standing(&self) -> Option<Standing> {
        self.director.as_ref().map(Director::standing)
    }

    /// Those after that id, once they can be read from the file.
    pub fn requests_after(&mut self, id: u32) -> io::Result<Vec<Listing>> {
        self.quotes.iter_mut().for_each(Quotes::look_for_edits);
        self.flush().map(|()| self.live.as_ref().map(|live| live.after(id)).unwrap_or_default())
    }

    pub fn has_heard_a_process(&self) -> bool {
        self.has_heard_a_process
    }

    pub fn bytes_written(&self) -> u64 {
        self.writer.length()
    }

    pub fn warn(&mut self, text: String) {
        self.pending.push(Record::Warning { text });
    }

    /// Takes whole events from a process.
    pub fn receive(&mut self, process: u32, bytes: &[u8]) -> Result<()> {
        self.has_heard_a_process = true;
        self.writer.events(process, bytes)?;
        for event in Event::decode(bytes) {
            let event = event?;
            self.quotes.iter_mut().for_each(|quotes| quotes.follow(process, &event));
            self.live.iter_mut().for_each(|live| live.follow(process, &event));
            if let Some(director) =
                self.director.as_mut().filter(|_| !self.settings.causal.is_replay_only || self.live.is_some())
            {
                let decoder = self.decoders.entry(process).or_default();
                let item = decoder.follow(event, &mut director.stacks)?;
                director.observe(process, &item, decoder)?;
            }
        }
        Ok(())
    }

    /// The process will send nothing more.
    pub fn forget(&mut self, process: u32) {
        self.decoders.remove(&process);
        self.quotes.iter_mut().for_each(|quotes| quotes.forget(process));
        self.writer.forget(process);
    }

    /// False once the recording has lasted as long as was asked.
    pub fn poll(&mut self, shared: &SharedState, now: Nanos) -> io::Result<bool> {
        let is_warm = self.begin_if_warm(shared, now);
        if let Some(director) = self.director.as_mut().filter(|_| is_warm) {
            director.poll(shared, now);
        }
        if now >= self.next_flush {
            self.next_flush = now + self.settings.periods.map_or(FLUSH_INTERVAL, |_| 0);
            self.quotes.iter_mut().filter(|_| self.live.is_some()).for_each(Quotes::look_for_edits);
            self.write_records(true)?;
            self.writer.flush(now - self.origin)?;
        } else {
            self.write_records(false)?;
        }
        let recorded = self.first_warm.map_or(0, |since| now - since);
        Ok(self.settings.duration.is_none_or(|duration| recorded < duration))
    }

    /// From one poll to the next.
    pub fn interval(&self, shared: &SharedState) -> Nanos {
        let causal = &self.settings.causal;
        let has_nothing_to_time =
            causal.is_replay_only && !causal.is_live && !causal.only_counts && shared.status() == Status::Recording;
        match self.settings.kind {
            _ if self.settings.periods.is_some() => 100 * MILLISECOND,
            Kind::Trace => 2 * MILLISECOND,
            Kind::Causal if has_nothing_to_time && self.family.is_quiet() => 20 * MILLISECOND,
            Kind::Causal => 5 * MILLISECOND,
            Kind::Sample | Kind::Gc | Kind::Memory => 50 * MILLISECOND,
        }
    }

    /// True during a run that is past its warm-up.
    pub fn begin_if_warm(&mut self, shared: &SharedState, now: Nanos) -> bool {
        shared.beat(now);
        let start = if self.settings.warms_up_from_progress { shared.first_progress.get() } else { self.run_began };
        let warm_at = (start != 0 || !self.settings.warms_up_from_progress).then_some(start + self.settings.warmup);
        let Some(warm_at) = warm_at.filter(|at| now >= *at && self.ended_at.is_none()) else { return false };
        if shared.status() == Status::WarmingUp {
            shared.warm_since.set(warm_at);
            shared.advance_to(Status::Recording);
            self.first_warm.get_or_insert(warm_at);
            self.pending.extend((warm_at > self.run_began).then(|| Record::Warm { at: warm_at - self.origin }));
        }
        true
    }

    pub fn begin_run(&mut self, shared: &SharedState, now: Nanos) {
        (self.run_began, self.ended_at) = (now, None);
        shared.first_progress.set(0);
        if self.settings.warmup > 0 {
            shared.warm_up_again();
        }
        self.family = Family::default();
        self.see_family(Vec::new(), now);
    }

    pub fn set_program(&mut self, pid: u32) {
        self.program = Some(pid).filter(|_| self.settings.periods.is_none());
    }

    /// The process whose family is worth following.
    pub fn program(&self) -> Option<u32> {
        self.program
    }

    /// From one look at the family to the next, at least. Only a replay needs each process. The other reports
    /// speak of those that take a fiftieth of the run.
    pub fn time_between_looks(&self, now: Nanos) -> Nanos {
        if self.settings.kind == Kind::Causal { 0 } else { ((now - self.run_began) / 50).min(SECOND) }
    }

    /// `look` lists the living, and is called only if there can be any.
    pub fn follow_family(&mut self, newest_pid: Option<u32>, look: impl FnOnce() -> Vec<Sighting>, now: Nanos) {
        let seen = if self.family.is_worth_a_look(newest_pid) { look() } else { Vec::new() };
        self.see_family(seen, now);
    }

    fn see_family(&mut self, seen: Vec<Sighting>, now: Nanos) {
        self.pending.extend(self.family.look(seen, now - self.origin).into_iter().map(Record::Command));
    }

    pub fn end_run(&mut self, shared: &SharedState, now: Nanos, by_itself: bool) {
        let was_slowed = self.director.as_mut().is_some_and(|director| director.end_run(shared, now));
        if let Some(pid) = self.program.take() {
            self.see_family(Vec::new(), now);
            let (began, ended) = (self.run_began - self.origin, now - self.origin);
            self.pending.push(Record::Run(Run {
                pid,
                began,
                ended,
                is_whole: by_itself && !was_slowed && self.settings.may_be_whole(),
            }));
        }
        self.ended_at.get_or_insert(now);
    }

    /// The run that seemed to end goes on, in a daemon.
    pub fn resume_run(&mut self) {
        self.ended_at = None;
    }

    /// Events can still be received from the `late` processes.
    pub fn finish(&mut self, shared: &SharedState, now: Nanos, late: Vec<u32>) -> io::Result<()> {
        if shared.points.overflowed() {
            self.warn(format!("Only the first {MOST_POINTS} progress points were counted."));
        }
        self.write_records(true)?;
        self.writer.record(&Record::End { at: self.ended_at.unwrap_or(now) - self.origin, late })?;
        self.flush()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.quotes.iter_mut().flat_map(Quotes::take_records).try_for_each(|record| self.writer.record(&record))?;
        self.writer.flush(0)
    }

    fn write_records(&mut self, with_visits: bool) -> io::Result<()> {
        if let Some(director) = &mut self.director {
            self.pending.append(&mut director.take_records());
            self.pending.extend(with_visits.then(|| director.visits()));
        }
        self.pending.extend(self.quotes.iter_mut().filter(|_| with_visits).flat_map(Quotes::take_records));
        self.pending.drain(..).try_for_each(|record| self.writer.record(&record))
    }
}
