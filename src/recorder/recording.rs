//! Takes records in order, and writes their events.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Timed;
use super::frames::Code;
use super::record::{Batch, Label, Record, Text};
use super::slowest::Slowest;
use super::stacks::Stacks;
use super::steps::{Glance, Name, StackSource, Step, Steps};
use super::tree::{Path, Tree};
use crate::model::settings::Settings;
use crate::model::{Frame, Site, State};
use crate::runtime::engine::Engine;
use crate::runtime::ledger::Ledger;
use crate::runtime::shared::Status;
use crate::runtime::turns::EndedTurn;
use crate::runtime::unsampled::Unsampled;
use crate::wire::event::{Event, EventBuffer};
use crate::{MILLISECOND, Nanos};

/// Past this size the tree starts afresh. A recording that stays on reaches the second in its first
/// minutes, and its memory is flat from then on.
const LARGEST_TREE: usize = 1_000_000;
const LARGEST_TREE_STAYING_ON: usize = 60_000;
/// One C call can run for ever with no job. Past this many records, like ticks are joined.
const JOINS_TICKS_FROM: usize = 256;
/// A tick in a loop waits this long for its line.
const LOOP_PATIENCE: Nanos = 15 * MILLISECOND;

#[derive(Clone, Copy)]
struct Sampled {
    path: Path,
    label: Label,
    time: Unsampled,
    at: Nanos,
}

struct Kept {
    /// Its path, or once the tree has forgotten that, its number.
    stack: Result<u32, Path>,
    site: Site,
    label: Label,
    at: Nanos,
}

pub struct Recorder {
    pub events: EventBuffer,
    steps: Steps,
    stacks: Stacks,
    pending: VecDeque<Record>,
    pending_steps: VecDeque<u32>,
    pending_texts: VecDeque<u8>,
    in_loop: Vec<Sampled>,
    kept: FxHashMap<u32, Kept>,
    slowest: Option<Slowest>,
    origin: Nanos,
    largest_tree: usize,
    counts_from: Option<Nanos>,
    /// An experiment's id, and the time in its target that no thread has been credited with yet.
    in_target: (u64, Nanos),
}

impl Recorder {
    pub fn new(settings: &Settings, origin: Nanos) -> Self {
        let (events, steps, pending, pending_steps, pending_texts, in_loop, kept) = Default::default();
        Self {
            events,
            steps,
            stacks: Stacks::new(Tree::new(settings.scope.clone(), settings.causal.targets.clone())),
            pending,
            pending_steps,
            pending_texts,
            in_loop,
            kept,
            slowest: settings.periods.map(|it| Slowest::new(it.every)),
            origin,
            largest_tree: if settings.periods.is_some() { LARGEST_TREE_STAYING_ON } else { LARGEST_TREE },
            counts_from: Some(origin),
            in_target: (0, 0),
        }
    }

    /// Empties `batch`.
    pub fn take_in(&mut self, batch: &mut Batch, glance: Option<&dyn Glance>) {
        self.events.take_from(&mut batch.events);
        self.pending_texts.extend(&batch.texts);
        batch.texts.clear();
        let mut frames = batch.frames.drain(..);
        for record in batch.records.drain(..) {
            if let Record::Stack { added, markings, .. } = record {
                let added = frames.by_ref().take(added.into());
                self.pending_steps.extend(added.map(|raw| self.steps.place_of(raw, markings, glance)));
            }
            self.pending.push_back(record);
            if self.pending.len() >= JOINS_TICKS_FROM {
                self.join_ticks();
            }
        }
    }

    /// How many records wait for the VM.
    pub fn backlog(&self) -> usize {
        self.pending.len()
    }

    /// How many call paths it has announced.
    pub fn paths(&self) -> u32 {
        self.stacks.tree.stack_count
    }

    pub fn has_questions(&self) -> bool {
        self.steps.has_questions()
    }

    /// It must come before the collector next marks, and allocates no Ruby object.
    pub fn vet(&mut self, source: &mut impl StackSource) {
        self.steps.vet(source);
    }

    /// `describe` gets each code that has been vetted since the last time, and a blank frame to fill in.
    pub fn describe(&mut self, describe: impl FnMut(Code, &mut Frame)) {
        self.steps.describe(describe);
    }

    /// Just before a marking. False if the code still needs its pin, for want of a name.
    pub fn release_code(&mut self, code: Code) -> bool {
        self.steps.release(code)
    }

    pub fn has_too_many_codes(&self) -> bool {
        self.steps.is_full()
    }

    /// It keeps only codes that last, and one for each frame, since a method can have any number.
    /// Returns those, which still need their pins, or `None` if records are waiting.
    pub fn forget_codes(&mut self, is_lasting: impl Fn(Code) -> bool) -> Option<Vec<Code>> {
        self.pending.is_empty().then_some(())?;
        let mut seen = FxHashSet::default();
        self.steps
            .retain(|code, name| matches!(name, &Name::Interned(place) if is_lasting(code) && seen.insert(place)));
        Some(self.steps.codes.iter().map(|it| it.0).collect())
    }

    /// Writes the events of all records up to the first with a frame that has no name yet.
    pub fn advance(&mut self, engine: &Engine, now: Nanos) {
        let ledger = engine.ledger();
        while let Some(record) = self.next_record() {
            self.follow(record, engine, &ledger);
        }
        if self.pending.is_empty() {
            self.steps.drop_passing();
        }
        if ledger.is_active() || self.in_loop.first().is_some_and(|it| now - it.at > LOOP_PATIENCE) {
            self.end_loop(None, engine, &ledger);
        }
        if self.stacks.tree.size() > self.largest_tree && self.in_loop.is_empty() {
            for Kept { stack, .. } in self.kept.values_mut() {
                *stack = stack.or_else(|path| Ok(self.stacks.tree.announce(path, &mut self.events)));
            }
            let held = self.slowest.iter_mut().flat_map(Slowest::release_all).collect::<Vec<_>>();
            held.into_iter().for_each(|(path, timed)| self.report_interval(path, timed));
            self.stacks.forget(&mut self.steps, &mut self.events);
        }
    }

    /// The time in the current experiment's target, since this was last asked.
    pub fn take_time_in_target(&mut self, ledger: &Ledger) -> Nanos {
        let (experiment, time) = std::mem::take(&mut self.in_target);
        if experiment == ledger.experiment.id { time } else { 0 }
    }

    /// Whether a wait at the last stack is in the experiment's target. `None` until its frames have names.
    pub fn is_wait_in_target(&mut self, label: Label, ledger: &Ledger) -> Option<bool> {
        let path = self.pending.is_empty().then(|| self.stacks.path(label))?;
        Some(self.holds_wait(path, ledger))
    }

    /// Announces an object that a `Keep` has placed. False for one of the profiler's own.
    pub fn announce_object(&mut self, serial: u32, class: u32, count: u32) -> bool {
        let Some(&Kept { stack, label: Label { thread, tags, .. }, at, .. }) = self.kept.get(&serial) else {
            return false;
        };
        let stack = stack.unwrap_or_else(|path| self.stacks.tree.announce(path, &mut self.events));
        self.events.push(&Event::Allocation { thread, stack, tags, class, at: at - self.origin, count });
        true
    }

    pub fn site_of_object(&self, serial: u32) -> Option<Site> {
        self.kept.get(&serial).map(|kept| kept.site)
    }

    pub fn release_objects(&mut self, is_wanted: impl Fn(u32) -> bool) {
        self.kept.retain(|serial, _| is_wanted(*serial));
    }

    fn next_record(&mut self) -> Option<Record> {
        let is_named = |step: &u32| match self.steps.steps[*step as usize] {
            Step::Unvetted(..) => false,
            Step::Untrusted => true,
            Step::Vetted(code, _) => !matches!(self.steps.codes[code as usize].1, Name::Unknown),
        };
        match *self.pending.front()? {
            Record::Stack { added, .. } if !self.pending_steps.range(..usize::from(added)).all(is_named) => None,
            _ => self.pending.pop_front(),
        }
    }

    fn bytes(&mut self, Text(length): Text) -> Vec<u8> {
        self.pending_texts.drain(..length).collect()
    }

    fn text(&mut self, text: Text) -> String {
        String::from_utf8_lossy(&self.bytes(text)).into_owned()
    }

    fn follow(&mut self, record: Record, engine: &Engine, ledger: &Ledger) {
        match record {
            Record::Stack { slot, shared, added, is_in_trace_point, .. } => {
                self.stacks.enter(slot, shared.into(), self.pending_steps.drain(..usize::from(added)), &mut self.steps);
                self.stacks.set_in_trace_point(is_in_trace_point);
            }
            Record::Time { label, time, at, is_uncredited } => {
                self.end_loop(None, engine, ledger);
                let path = self.stacks.path(label);
                if is_uncredited && !time.woken_by_peer && ledger.is_active() && self.holds_wait(path, ledger) {
                    self.add_time_in_target(time.waiting, ledger);
                }
                self.report_time(Sampled { path, label, time, at }, engine, ledger);
            }
            Record::LoopTick { label, time, at } => {
                let path = self.stacks.path(label);
                if self.in_loop.first().is_some_and(|it| !self.stacks.tree.is_same_call(it.path, path)) {
                    self.end_loop(None, engine, ledger);
                }
                self.in_loop.push(Sampled { path, label, time, at });
            }
            Record::LoopLine { label } => {
                let path = self.stacks.path(label);
                self.end_loop(Some(path), engine, ledger);
            }
            Record::Turn { label, turn, channel } => {
                let stack = self.stack(label);
                channel.into_iter().for_each(|channel| self.events.push(&Event::Uses(channel)));
                self.report_turn(turn, stack);
            }
            Record::SplitTurn(turn) => self.report_turn(turn, 0),
            Record::Statement { serial, sql, dialect, yields } => {
                let sql = self.bytes(sql);
                self.stacks.begin_query(serial, sql.into(), dialect, yields);
            }
            Record::Interval { label, timed, file } => {
                let file = file.map(|file| self.text(file));
                let path = self.stacks.path_of_interval(label, timed.kind, file.as_deref());
                match &mut self.slowest {
                    Some(slowest) => slowest.hold(path, timed),
                    None => self.report_interval(path, timed),
                }
            }
            Record::UnitEnded { actor, length, at } => {
                let kept = self.slowest.as_mut().map(|it| it.end_unit(actor, length, at - self.origin));
                kept.into_iter().flatten().for_each(|(path, timed)| self.report_interval(path, timed));
            }
            Record::QueryEnded { serial } => self.stacks.end_query(serial),
            Record::SectionBegan { thread, kind_name_and_file, line } => {
                let [kind, name, file] = kind_name_and_file.map(|it| self.text(it));
                self.stacks.begin_section(thread, Frame::section(&kind, &name, &file, line));
            }
            Record::SectionEnded { thread } => self.stacks.end_section(thread),
            Record::Keep { .. } if self.stacks.is_own() => {}
            Record::Keep { serial, label, at } => {
                let path = self.stacks.path(Label { query: 0, ..label });
                self.kept.insert(serial, Kept { stack: Err(path), site: self.stacks.tree.site(path), label, at });
            }
            Record::Allocation { serial, class, count } => _ = self.announce_object(serial, class, count),
            Record::Release { serial } => _ = self.kept.remove(&serial),
            Record::CountFrom(from) => {
                self.end_loop(None, engine, ledger);
                self.counts_from = from;
            }
        }
    }

    fn stack(&mut self, label: Label) -> u32 {
        let path = self.stacks.path(label);
        self.stacks.tree.announce(path, &mut self.events)
    }

    /// Gives the ticks of a loop the line of `answer`, if that is in the same call.
    fn end_loop(&mut self, answer: Option<Path>, engine: &Engine, ledger: &Ledger) {
        for tick in std::mem::take(&mut self.in_loop) {
            let path = answer.filter(|it| self.stacks.tree.is_same_call(*it, tick.path)).unwrap_or(tick.path);
            self.report_time(Sampled { path, ..tick }, engine, ledger);
        }
    }

    fn report_time(&mut self, Sampled { path, label, mut time, at }: Sampled, engine: &Engine, ledger: &Ledger) {
        if time.with_gvl() > 0 {
            let (tree, treatment) = (&self.stacks.tree, ledger.experiment.treatment);
            let is_hit = ledger.is_active() && tree.matches(path, &treatment.matcher(), State::Running);
            engine.log_sample(ledger, tree.site(path), is_hit.then(|| treatment.saving(time.with_gvl())));
            self.add_time_in_target(if is_hit { time.with_gvl() } else { 0 }, ledger);
        }
        let Some(from) = self.counts_from.filter(|_| engine.shared.status() != Status::WarmingUp) else { return };
        let (synchronizes, sends) = self.stacks.tree.top(path).map_or((false, false), |it| (it.synchronizes, it.sends));
        // Neither a write nor a wait that was cut short is a round trip.
        if sends || ((time.woken_by_peer || time.is_cut_short) && !synchronizes) {
            time.waits = 0;
        }
        time.woken_by_peer = synchronizes || time.woken_by_peer;
        let (Label { thread, tags, .. }, from) = (label, from.max(engine.shared.warm_since.get()));
        for part in time.parts(from - self.origin..at - self.origin) {
            let stack = self.stacks.tree.announce(path, &mut self.events);
            let (state, at, weight, cpu, waits) = (part.state, part.at, part.weight, part.cpu, part.count as u32);
            self.events.push(&Event::Sample { thread, stack, tags, state, at, weight, cpu, waits });
        }
    }

    fn report_interval(&mut self, path: Path, Timed { kind, actor, began, ended }: Timed) {
        let stack = self.stacks.tree.announce(path, &mut self.events);
        self.events.push(&Event::Interval {
            kind,
            actor,
            stack,
            at: ended - self.origin,
            length: (ended - began).max(0),
        });
    }

    fn report_turn(&mut self, EndedTurn { actor, ready, cause, began, ended }: EndedTurn, stack: u32) {
        let (at, held, queued) = (ended - self.origin, ended - began, began - ready);
        self.events.push(&Event::Turn { actor, at, held, queued, cause, stack });
    }

    fn holds_wait(&self, path: Path, ledger: &Ledger) -> bool {
        let tree = &self.stacks.tree;
        !tree.top(path).is_some_and(|top| top.synchronizes)
            && tree.matches(path, &ledger.experiment.treatment.matcher(), State::OutsideWait)
    }

    fn add_time_in_target(&mut self, time: Nanos, ledger: &Ledger) {
        self.in_target = (ledger.experiment.id, self.take_time_in_target(ledger) + time);
    }

    /// Makes one of the last two ticks, if they have the same stack and label.
    fn join_ticks(&mut self) {
        let mut last = self.pending.iter_mut().rev();
        if let Some(Record::Time { label, time, at, .. }) = last.next()
            && let Some(Record::Stack { slot, shared, added: 0, .. }) = last.next()
            && let Some(Record::Time { label: label_before, time: sum, at: end, .. }) = last.next()
            && let Some(Record::Stack { slot: slot_before, shared: start, added, .. }) = last.next()
            && (*label, *slot, *shared) == (*label_before, *slot_before, *start + *added)
            && [&time, &sum].iter().all(|it| it.total() == it.running)
        {
            (sum.running, sum.cpu_with_gvl, *end) =
                (sum.running + time.running, sum.cpu_with_gvl + time.cpu_with_gvl, *at);
            self.pending.truncate(self.pending.len() - 2);
        }
    }
}
