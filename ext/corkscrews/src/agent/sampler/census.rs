//! A memory recording: it follows chosen objects, and now and then reports which are still alive.

use corkscrews_core::model::heap::{Census, Size};
use corkscrews_core::model::settings::MemorySettings;
use corkscrews_core::runtime::retention::Retention;
use corkscrews_core::runtime::sites::Sites;
use corkscrews_core::runtime::stack_table::{Path, Resolved};
use corkscrews_core::wire::event::Event;
use corkscrews_core::words::duration;
use corkscrews_core::{MILLISECOND, Nanos, SECOND};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Sampler;
use crate::agent::context::Label;
use crate::agent::globals::PROCESS;
use crate::os;
use crate::vm::{self, Admit, Gvl, Marking, Pins, Safepoint, Thread, WeakTable};

const SHORTEST_INTERVAL: Nanos = 200 * MILLISECOND;
const LONGEST_INTERVAL: Nanos = 10 * SECOND;
/// A census may take one part in this many of the time. A long recording has about as many in its last doubling.
const TIME_PER_COST: Nanos = 100;
const SIZES_PER_EVENT: usize = 1000;
/// With so few objects made since the program's last census, the recording's end needs none.
const FEW_OBJECTS: u64 = 10_000;
const MOST_HOLDERS: usize = 200;
const UNSOUND: &str = "Data is missing: objects cannot be followed once the program has used a Ractor.";

pub struct Origin {
    stack: Result<Resolved, Path>,
    label: Label,
    at: Nanos,
}

pub struct CensusTaker {
    settings: MemorySettings,
    table: WeakTable,
    books: Retention<Origin>,
    first: Marking,
    last: Marking,
    began: Nanos,
    last_at: Nanos,
    last_cost: Nanos,
    /// How many objects had been made when the program was about to exit.
    allocated_at_exit: Option<u64>,
}

impl CensusTaker {
    pub fn release(self, at: Safepoint) {
        self.table.release(at);
    }

    /// An exit handler that runs after ours may be the whole program.
    fn goes_on(&self, allocated: u64) -> bool {
        self.allocated_at_exit.is_none_or(|before| allocated - before > FEW_OBJECTS)
    }

    /// Just after a collection, where one comes soon enough, since garbage is least then.
    fn is_due(&self, marking: Marking, now: Nanos) -> bool {
        let interval = ((now - self.began) / TIME_PER_COST).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        let wait = match () {
            () if marking.majors > self.last.majors => self.last_cost * TIME_PER_COST / 4,
            () if marking.collections > self.last.collections => interval.max(self.last_cost * TIME_PER_COST),
            () => 2 * interval.max(self.last_cost * TIME_PER_COST),
        };
        !marking.is_under_way && now - self.last_at >= wait.max(SHORTEST_INTERVAL / 2)
    }

    /// Of each of the largest sites, the object of middle age, as its serial number and its number.
    fn typical_objects(&self) -> FxHashMap<u32, u32> {
        let mut sites = FxHashMap::<u64, (u64, Vec<(u32, u32)>)>::default();
        for (serial, it) in self.books.each() {
            let Some((number, size)) = it.announced.filter(|(_, size)| size.bytes > 0) else { continue };
            let stack = it.origin.stack.map_or(0, |resolved| resolved.site.key ^ u64::from(resolved.site.line));
            let (bytes, objects) = sites.entry(it.site ^ stack.rotate_left(32)).or_default();
            *bytes += size.bytes;
            objects.push((serial, number));
        }
        let mut sites: Vec<_> = sites.into_values().collect();
        sites.sort_unstable_by_key(|(bytes, _)| std::cmp::Reverse(*bytes));
        let middle = |(_, mut objects): (u64, Vec<(u32, u32)>)| {
            objects.sort_unstable();
            objects[objects.len() / 2]
        };
        sites.into_iter().take(MOST_HOLDERS).map(middle).collect()
    }
}

impl Sampler {
    pub fn follow_objects(&mut self, at: Safepoint, settings: MemorySettings, admit: Admit) {
        let Some(table) = WeakTable::new(at, Sites::new(settings.longest_gap, os::unique()), admit) else {
            return self.outbox.send(&Event::Warning(UNSOUND));
        };
        let (first, books) = (self.figures.marking(at.gvl()), Retention::new(os::unique()));
        let (began, last_at, last_cost, allocated_at_exit) = (os::now(), 0, 0, None);
        let taker =
            CensusTaker { settings, table, books, first, last: first, began, last_at, last_cost, allocated_at_exit };
        self.census = Some(taker);
    }

    /// Inside the allocation. Returns the object's serial number.
    pub fn admit_object(&mut self, gvl: Gvl, site: u64, weight: u32) -> Option<u32> {
        let context = PROCESS.current(&gvl).filter(|_| self.counts_from().is_some())?;
        let path = self.stacks.enter(gvl, Thread::current(&gvl), context.number());
        let origin = Origin { stack: Err(path), label: context.label(), at: os::now() };
        Some(self.census.as_mut()?.books.follow(origin, site, weight, self.figures.collections(gvl)))
    }

    /// Paths are about to lose their meaning.
    pub(super) fn resolve_origins(&mut self) {
        for origin in self.census.iter_mut().flat_map(|taker| taker.books.origins()) {
            let resolve = |path| Ok(self.stacks.resolve(path, &mut self.outbox.events).unwrap_or_default());
            origin.stack = origin.stack.or_else(resolve);
        }
    }

    pub(super) fn take_census_if_due(&mut self, at: Safepoint) {
        let is_due = |taker: &CensusTaker| taker.is_due(self.figures.marking(at.gvl()), os::now());
        if self.census.as_ref().is_some_and(|it| it.goes_on(self.figures.allocated(at.gvl())) && is_due(it)) {
            self.take_census(at);
        }
    }

    /// A full collection does no harm to a program that `is_exiting`.
    pub fn take_last_census(&mut self, at: Safepoint, is_exiting: bool) {
        let allocated = self.figures.allocated(at.gvl());
        let is_needed = |it: &&CensusTaker| it.goes_on(allocated);
        let Some(settings) = self.census.as_ref().filter(is_needed).map(|it| it.settings) else { return };
        self.take_census(at);
        if is_exiting || settings.collects {
            self.forget_stacks(at);
            vm::collect(at);
            self.take_census(at);
        }
        if settings.finds_holders {
            self.report_holders(at);
        }
        let allocated = is_exiting.then(|| self.figures.allocated(at.gvl()));
        self.census.iter_mut().for_each(|taker| taker.allocated_at_exit = allocated);
        self.outbox.post();
    }

    fn take_census(&mut self, at: Safepoint) {
        let (gvl, began) = (at.gvl(), os::now());
        let is_counting = self.counts_from().is_some();
        self.stacks.name_all(at, &mut self.outbox.events);
        let Some(taker) = self.census.as_mut().filter(|_| is_counting) else { return };
        let (marking, books) = (self.figures.marking(gvl), &mut taker.books);
        let alive = taker.table.measure(at, |serial| books.get(serial).is_some());
        let settle =
            |alive: Vec<_>| taker.table.with_sites(gvl, |sites| books.settle(&alive, marking.collections, sites));
        let Some((changed, dead)) = alive.and_then(settle) else {
            self.census.take().into_iter().for_each(|taker| taker.release(at));
            return self.outbox.send(&Event::Warning(UNSOUND));
        };
        let (malloc_used, malloc_free) = os::malloc_bytes();
        let census = Census {
            at: began - self.origin,
            collections: marking.collections.saturating_sub(taker.first.collections),
            is_after_major: marking.majors > std::mem::replace(&mut taker.last, marking).majors,
            allocated_objects: self.figures.allocated(gvl),
            resident_bytes: os::resident_bytes(),
            heap_bytes: self.figures.collection(gvl).heap_bytes(),
            malloc_used,
            malloc_free,
        };
        taker.last_at = began;
        taker.last_cost = os::now() - began;
        let mut sizes = self.announce(at, changed);
        sizes.extend(dead.into_iter().map(|number| (number, Size::default())));
        sizes.chunks(SIZES_PER_EVENT).for_each(|sizes| self.outbox.events.push(&Event::Sizes(sizes.into())));
        self.outbox.send(&Event::Census(census));
    }

    /// Only what outlives its youth costs a stack in the file. Returns the sizes by number.
    fn announce(&mut self, at: Safepoint, changed: Vec<(u32, Size)>) -> Vec<(u32, Size)> {
        let Some(CensusTaker { table, books, .. }) = &mut self.census else { return Vec::new() };
        let is_new = |serial: &u32| books.get(*serial).is_some_and(|it| it.announced.is_none());
        let (new, pins): (FxHashSet<_>, _) = (changed.iter().map(|it| it.0).filter(is_new).collect(), Pins::new(at));
        let (classes, events) =
            (table.classes(at.gvl(), &pins, |serial| new.contains(&serial)), &mut self.outbox.events);
        let report = |(serial, size)| {
            let announce = |Origin { stack, label: Label { thread, tags, .. }, at: born }: &Origin| {
                let resolved = stack.map_or_else(|path| self.stacks.resolve(path, events), Some);
                let Some((resolved, class)) = resolved.filter(|it| !it.is_own).zip(classes.get(&serial)) else {
                    return false;
                };
                let name = class.as_ref().map_or_else(|| "(internal)".into(), |class| class.name(at));
                let (class, at) = (self.labels.class(&name, events), born - self.origin);
                events.push(&Event::Allocation {
                    thread: *thread,
                    stack: resolved.stack,
                    tags: *tags,
                    class,
                    at,
                    count: 0,
                });
                true
            };
            Some((books.report(serial, size, announce)?, size))
        };
        let sizes = changed.into_iter().filter_map(report).collect();
        pins.release(at.gvl());
        sizes
    }

    fn report_holders(&mut self, at: Safepoint) {
        let Some(taker) = &self.census else { return };
        let (began, numbers) = (os::now(), taker.typical_objects());
        for (serial, path) in vm::holder_paths(at, &taker.table, &numbers.keys().copied().collect::<Vec<_>>()) {
            self.outbox.events.push(&Event::Holder { object: numbers[&serial], path: &path });
        }
        let text =
            format!("Finding the holders stopped process {} for {}.", std::process::id(), duration(os::now() - began));
        self.outbox.events.push(&Event::Warning(&text));
    }
}
