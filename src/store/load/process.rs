//! The state of reading one process's events.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Recording;
use super::heap::HeapReader;
use super::units::Help;
use crate::model::observations::{Calls, Code, Observation};
use crate::model::tuning::NATIVE_FROM;
use crate::model::units::{Interval, Stint, Unit, UnitDetail};
use crate::model::{Allocation, Clock, Collection, Kind, Profile, Sample, State};
use crate::store::call_tree::CallTree;
use crate::wire::decoder::{Decoder, Item, time};
use crate::wire::event::Event;
use crate::wire::schedule::ScheduleReader;
use crate::wire::step::{self, Step};
use crate::{Error, Nanos, Result};

#[derive(Default)]
pub struct Process {
    /// Where its file starts, among those being merged.
    offset: Nanos,
    attached_at: Nanos,
    /// Nothing was recorded before this.
    warm_at: Nanos,
    last_seen: Nanos,
    is_detached: bool,
    resident_bytes: u64,
    schedule: ScheduleReader,
    heap: HeapReader,
    decoder: Decoder,
    threads: Threads,
    tags: Vec<u32>,
    classes: Vec<u32>,
    calls: Option<CallTree>,
    unit_tags: FxHashMap<(String, String), u32>,
    next_detail: Option<UnitDetail>,
    pub helps: Vec<Help>,
    objects: u64,
    watched: BTreeMap<(Code, bool), Calls>,
}

#[derive(Default)]
struct Threads {
    pid: u32,
    indexes: FxHashMap<u32, u32>,
    names: FxHashMap<u32, String>,
}

pub fn unnamed(number: Option<u32>) -> String {
    number.map_or_else(|| "other threads".into(), |number| format!("thread {number}"))
}

impl Threads {
    fn index(&mut self, profile: &mut Profile, number: Option<u32>) -> u32 {
        let number = number.filter(|number| *number != u32::MAX);
        let add = || profile.add_thread(self.pid, number, unnamed(number));
        *self.indexes.entry(number.unwrap_or(u32::MAX)).or_insert_with(add)
    }
}

impl Process {
    pub fn new(offset: Nanos, warm_at: Nanos) -> Self {
        Self { offset, warm_at, tags: vec![0], ..Self::default() }
    }

    /// A process of an earlier run has had its own warm-up.
    pub fn warm_up_until(&mut self, at: Nanos) {
        if self.warm_at <= self.attached_at && !self.is_detached {
            self.warm_at = at;
        }
    }

    pub fn read(&mut self, bytes: &[u8], into: &mut Recording) -> Result<()> {
        for event in Event::decode(bytes) {
            let item = self.decoder.follow(event?, &mut into.profile.stacks)?;
            if into.header.kind == Kind::Causal {
                self.schedule.follow(&item, &self.decoder, self.offset, &mut into.schedule)?;
            }
            match item {
                Item::Sample(sample) => self.sample(sample, into)?,
                Item::Other(event) => self.event(event, into)?,
                Item::Frame(_) | Item::Stack => {}
            }
        }
        Ok(())
    }

    pub fn pid(&self) -> u32 {
        self.threads.pid
    }

    pub fn finish(mut self, into: &mut Recording) -> Result<()> {
        into.resident_bytes = into.resident_bytes.max(self.resident_bytes);
        into.all_resident_bytes = into.all_resident_bytes.saturating_add(self.resident_bytes);
        let life = into.within_range(self.last_seen) - into.within_range(self.attached_at.max(self.warm_at));
        into.schedule.processes.extend(Some(self.schedule.process).filter(|it| !it.turns.is_empty()));
        into.observations.extend(self.watched.into_values().map(Observation::Calls));
        into.objects = into.objects.saturating_add(self.objects);
        into.lives.push((self.threads.pid, life.max(0)));
        if into.header.kind == Kind::Memory {
            self.heap.finish(self.threads.pid, into)?;
        }
        if let Some(calls) = self.calls {
            into.add_calls(calls, self.offset, |profile, number| self.threads.index(profile, number))?;
        }
        for (number, name) in self.threads.names {
            if let Some(&index) = self.threads.indexes.get(&number).filter(|_| !name.is_empty()) {
                into.profile.threads[index as usize].name = name;
            }
        }
        Ok(())
    }

    fn event(&mut self, event: Event, into: &mut Recording) -> Result<()> {
        let profile = &mut into.profile;
        match event {
            Event::Process { pid, at, .. } => (self.threads.pid, self.attached_at) = (pid, time(at)?),
            Event::Warning(text) => into.warn(text),
            Event::Thread { number, name } => {
                // The kernel keeps 15 bytes of a name, and Ruby marks the cut.
                let known = self.threads.names.entry(number).or_default();
                if name.len() < 15 || !known.starts_with(name.trim_end_matches('*')) {
                    *known = name.into();
                }
            }
            Event::Tags(tags) => {
                profile.tags.push(tags);
                self.tags.push(profile.tags.len() as u32);
            }
            Event::Class(name) => {
                self.classes.push(profile.classes.len() as u32);
                profile.classes.push(name.into());
            }
            Event::Allocation { thread, stack, tags, class, at, count } if into.range.contains(&at) => {
                let allocation = Allocation {
                    id: profile.allocations.len() as u32,
                    bytes: 0,
                    stack: self.decoder.stack(stack)?,
                    thread: self.threads.index(profile, Some(thread)),
                    tags: known(&self.tags, tags)?,
                    at: self.offset + time(at)?,
                    class: known(&self.classes, class)?,
                    count: count.into(),
                };
                self.heap.allocated(Some(allocation.id));
                profile.allocations.push(allocation);
            }
            Event::Allocation { .. } => self.heap.allocated(None),
            Event::Uncollected(bytes) => self.heap.uncollected_bytes = bytes,
            Event::Sizes(sizes) => self.heap.resize(sizes)?,
            Event::Census(census) => {
                into.duration = into.duration.max(self.offset + time(census.at)?);
                self.heap.settle(census, self.offset, into);
            }
            Event::Holder { object, path } => self.heap.hold(object, path)?,
            Event::Collection(collection) if into.range.contains(&collection.at) => {
                into.count_time(time(collection.mark)? + time(collection.sweep)?)?;
                let at = self.offset + time(collection.at)?;
                into.duration = into.duration.max(at);
                self.last_seen = self.last_seen.max(collection.at + collection.time());
                into.collections.push((self.threads.pid, Collection { at, ..collection }));
            }
            Event::Detached { at } => (self.last_seen, self.is_detached) = (time(at)?, true),
            Event::Unit { whole, part, thread, at, length, queries, objects } => {
                let (detail, ended) = (std::mem::take(&mut self.next_detail), self.offset + time(at)?);
                let detail = detail.unwrap_or(UnitDetail { actor: thread, ..UnitDetail::default() });
                let number = thread;
                let (thread, began) = (self.threads.index(profile, Some(thread)), ended - time(length)?);
                into.units_read = into.units_read.saturating_add(1);
                let (id, whole, part, helpers) = (into.units_read, whole.into(), part.into(), Vec::new());
                let unit = Unit { id, whole, part, thread, began, ended, queries, objects, detail, helpers };
                if let Some(calls) = &mut self.calls {
                    let add =
                        |tag: &(String, String)| (profile.tags.push(vec![tag.clone()]), profile.tags.len() as u32).1;
                    calls.mark_unit(number, Some(*self.unit_tags.entry(unit.tag()).or_insert_with_key(add)));
                }
                profile.units.extend((at >= into.range.start).then_some(unit));
            }
            Event::UnitBegan { thread } => self.calls.iter_mut().for_each(|calls| calls.mark_unit(thread, None)),
            Event::UnitDetail(detail) => {
                self.next_detail = Some(UnitDetail { cpu: time(detail.cpu)?, gc_cpu: time(detail.gc_cpu)?, ..detail });
            }
            Event::Interval { kind, actor, stack, at, length }
                if at >= into.range.start && at - time(length)? <= into.range.end =>
            {
                let (pid, stack, ended) = (self.threads.pid, self.decoder.stack(stack)?, self.offset + time(at)?);
                profile.intervals.push(Interval { kind, pid, actor, stack, began: ended - length, ended });
            }
            Event::Helped { owner, asked, thread, at, length, queries, objects } => {
                let ([owner, thread], ended) =
                    ([owner, thread].map(|it| self.threads.index(profile, Some(it))), self.offset + time(at)?);
                let stint = Stint { thread, began: ended - time(length)?, ended };
                self.helps.push(Help { owner, asked: self.offset + time(asked)?, stint, queries, objects });
            }
            Event::Objects(count) => self.objects = count,
            Event::Observed(Observation::Calls(calls)) => {
                _ = self.watched.insert((calls.code.clone(), calls.units > 0), calls)
            }
            Event::Observed(observation) => into.observations.push(observation),
            Event::Server => into.is_server = true,
            Event::Usage(usage) => {
                [usage.held, usage.cpu, usage.machine_cpu].into_iter().try_for_each(|it| time(it).map(drop))?;
                self.resident_bytes = self.resident_bytes.max(usage.resident_bytes);
                into.usage.push(usage);
            }
            // An application turns it on as it boots.
            Event::Yjit(state) if into.yjit.as_deref() != Some("on") => into.yjit = Some(state.into()),
            Event::Steps(bytes) => self.steps(bytes, into)?,
            _ => {}
        }
        Ok(())
    }

    #[inline]
    fn sample(&mut self, whole: Sample, into: &mut Recording) -> Result<()> {
        into.duration = into.duration.max(self.offset + whole.at);
        let end = whole.at.min(into.range.end);
        let cut = (whole.at - end) + (into.range.start - (whole.at - whole.weight).max(0)).max(0);
        let weight = whole.weight.saturating_sub(cut);
        if weight <= 0 {
            return Ok(());
        }
        let cpu = if cut == 0 { whole.cpu } else { (whole.cpu as f64 * weight as f64 / whole.weight as f64) as Nanos };
        into.count_time(weight.max(cpu))?;
        let (thread, tags) =
            (self.threads.index(&mut into.profile, Some(whole.thread)), known(&self.tags, whole.tags)?);
        let is_native = whole.state == State::OutsideWait && whole.cpu as f64 >= NATIVE_FROM * whole.weight as f64;
        let state = if is_native { State::Native } else { whole.state };
        let sample = Sample { thread, tags, state, at: self.offset + end, weight, cpu, ..whole };
        if into.header.kind == Kind::Causal {
            into.stack_times.add(&sample, self.threads.pid);
        }
        into.profile.samples.push(sample);
        Ok(())
    }

    fn steps(&mut self, bytes: &[u8], into: &mut Recording) -> Result<()> {
        let (clock, range) = (into.header.clock, into.range.clone());
        let start = if clock == Clock::Wall { self.attached_at } else { 0 };
        let tree = self.calls.get_or_insert_with(|| CallTree::new(clock != Clock::Thread, start, range));
        into.splits_time.then(|| tree.split_time());
        if clock == Clock::Wall {
            tree.range.end = into.range.end;
        }
        step::unpack(bytes, |elapsed, step| {
            time(tree.now + elapsed)?;
            tree.advance(elapsed);
            match step {
                Step::Call(number) => tree.call(self.decoder.frame(number)?),
                Step::Return => tree.leave(),
                Step::Switch { thread, fiber } => tree.switch(thread, fiber),
            }
            Ok(())
        })?;
        if clock == Clock::Wall {
            into.duration = into.duration.max(self.offset + tree.now);
        }
        Ok(())
    }
}

fn known(indexes: &[u32], number: u32) -> Result<u32> {
    indexes
        .get(number as usize)
        .copied()
        .ok_or_else(|| Error::damaged("an event names unknown tags or an unknown class"))
}
