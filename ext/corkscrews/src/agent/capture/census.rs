//! A memory recording: it follows chosen objects, and now and then reports which are still alive.

use corkscrews_core::model::heap::{Census, Size};
use corkscrews_core::model::settings::MemorySettings;
use corkscrews_core::recorder::{Labels, Record, Recorder};
use corkscrews_core::runtime::retention::Retention;
use corkscrews_core::runtime::sites::Sites;
use corkscrews_core::wire::event::Event;
use corkscrews_core::words::duration;
use corkscrews_core::{MILLISECOND, Nanos, SECOND};
use rustc_hash::{FxHashMap, FxHashSet};

use super::feed::Feed;
use crate::agent::context::Context;
use crate::os::{self, system};
use crate::vm::{self, Admit, Gvl, Marking, Pins, Safepoint, WeakTable};

const SHORTEST_INTERVAL: Nanos = 200 * MILLISECOND;
const LONGEST_INTERVAL: Nanos = 10 * SECOND;
/// A long recording has about this many in its last doubling.
const MOST_IN_DOUBLING: Nanos = 100;
/// A census may take one part in this many of the time: the first while they are too few for a trend, then the second.
const TIME_PER_COST: [Nanos; 2] = [100, 1000];
const ENOUGH_IN_DOUBLING: Nanos = 8;
/// Each hand-over waits for memory that the monitor's core has.
const RECORDS_PER_HAND_OVER: usize = 64;
const SIZES_PER_EVENT: usize = 1000;
/// With so few objects made since the program's last census, the recording's end needs none.
const FEW_OBJECTS: u64 = 10_000;
const MOST_HOLDERS: usize = 200;
const UNSOUND: &str =
    "Data is missing: objects cannot be followed once the program has used a Ractor, or under another collector.";

pub struct CensusTaker {
    settings: MemorySettings,
    table: WeakTable,
    books: Retention,
    first: Marking,
    last: Marking,
    began: Nanos,
    last_at: Nanos,
    last_cost: Nanos,
    /// How many objects had been made when the program was about to exit.
    allocated_at_exit: Option<u64>,
    has_failed: bool,
}

impl CensusTaker {
    pub fn new(at: Safepoint, settings: MemorySettings, admit: Admit, feed: &mut Feed) -> Option<Self> {
        let Some(table) = WeakTable::new(at, Sites::new(settings.longest_gap, os::unique()), admit, feed.figures)
        else {
            feed.event(&Event::Warning(UNSOUND));
            return None;
        };
        let (first, books, began) = (feed.figures.marking(at.gvl()), Retention::new(os::unique()), os::now());
        let (last_at, last_cost, allocated_at_exit, has_failed) = Default::default();
        Some(Self {
            settings,
            table,
            books,
            first,
            last: first,
            began,
            last_at,
            last_cost,
            allocated_at_exit,
            has_failed,
        })
    }

    /// Inside the allocation. Returns the object's serial number.
    pub fn admit(&mut self, gvl: Gvl, context: &Context, site: u64, weight: u32, feed: &mut Feed) -> u32 {
        let serial = self.books.follow(site, weight, feed.figures.collections(gvl));
        feed.record_here(gvl, context, Record::Keep { serial, label: context.label(), at: os::now() });
        if feed.batch.records.len() >= RECORDS_PER_HAND_OVER {
            feed.hand_over();
        }
        serial
    }

    /// At every job, paused or not, since other objects soon take the places of any that died unheard.
    pub fn recover(&self, at: Safepoint) {
        self.table.recover(at, false);
    }

    pub fn take_if_due(&mut self, at: Safepoint, feed: &mut Feed, labels: &mut Labels) {
        if self.goes_on(feed.figures.allocated(at.gvl())) && self.is_due(feed.figures.marking(at.gvl()), os::now()) {
            self.take(at, feed, labels);
        }
    }

    pub fn take_last(&mut self, at: Safepoint, is_exiting: bool, feed: &mut Feed, labels: &mut Labels) {
        if !self.goes_on(feed.figures.allocated(at.gvl())) {
            return;
        }
        // After the exit handlers, Ruby has removed the hook.
        let has_exited = self.allocated_at_exit.is_some();
        self.table.recover(at, has_exited);
        self.take(at, feed, labels);
        let is_blind = self.last.collections == self.first.collections && self.settings.may_collect;
        if is_exiting || has_exited || is_blind || self.settings.collects {
            feed.forget_codes(at, false);
            vm::collect(at);
            self.take(at, feed, labels);
        }
        if self.settings.finds_holders {
            self.report_holders(at, feed);
        }
        self.allocated_at_exit = is_exiting.then(|| feed.figures.allocated(at.gvl()));
    }

    pub fn release(self, at: Safepoint) {
        self.table.release(at);
    }

    /// An exit handler that runs after ours may be the whole program.
    fn goes_on(&self, allocated: u64) -> bool {
        !self.has_failed && self.allocated_at_exit.is_none_or(|before| allocated - before > FEW_OBJECTS)
    }

    /// Just after a collection, where one comes soon enough, since garbage is least then.
    fn is_due(&self, marking: Marking, now: Nanos) -> bool {
        let (age, [shortest, longest]) = (now - self.began, TIME_PER_COST.map(|times| times * self.last_cost));
        let interval = (age / MOST_IN_DOUBLING).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        let affordable = (age / ENOUGH_IN_DOUBLING).clamp(shortest, longest);
        let wait = match () {
            () if marking.majors > self.last.majors => shortest / 4,
            () if marking.collections > self.last.collections => interval.max(affordable),
            () => (2 * interval.max(shortest)).max(affordable),
        };
        !marking.is_under_way && now - self.last_at >= wait.max(SHORTEST_INTERVAL / 2)
    }

    /// Of each of the largest sites, the object of middle age, as its serial number and its number.
    fn typical_objects(&self, recorder: &Recorder) -> FxHashMap<u32, u32> {
        let mut sites = FxHashMap::<u64, (u64, Vec<(u32, u32)>)>::default();
        for (serial, it) in self.books.each() {
            let Some((number, size)) = it.announced.filter(|(_, size)| size.bytes > 0) else { continue };
            let stack = recorder.site_of_object(serial).map_or(0, |site| site.key ^ u64::from(site.line));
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

    fn take(&mut self, at: Safepoint, feed: &mut Feed, labels: &mut Labels) {
        let (gvl, began, figures) = (at.gvl(), os::now(), feed.figures);
        self.table.recover(at, false);
        let (marking, books) = (figures.marking(gvl), &mut self.books);
        let alive = self.table.measure(at, |serial| books.get(serial).is_some());
        let settle =
            |alive: Vec<_>| self.table.with_sites(gvl, |sites| books.settle(&alive, marking.collections, sites));
        let Some((changed, dead)) = alive.and_then(settle) else {
            self.has_failed = true;
            return feed.event(&Event::Warning(UNSOUND));
        };
        let (malloc_used, malloc_free) = system().malloc_bytes();
        let census = Census {
            at: began - feed.origin,
            collections: marking.collections.saturating_sub(self.first.collections),
            is_after_major: marking.majors > std::mem::replace(&mut self.last, marking).majors,
            allocated_objects: figures.allocated(gvl),
            resident_bytes: system().resident_bytes(),
            heap_bytes: figures.collection(gvl).heap_bytes(),
            malloc_used,
            malloc_free,
            uncollected_bytes: figures.malloc(gvl).0,
        };
        (self.last_at, self.last_cost) = (began, os::now() - began);
        feed.pin(gvl);
        let classes = self.classes(at, &changed, feed, labels);
        feed.caught_up(at, |recorder| {
            // Only what outlives its youth costs a stack in the file.
            let report = |(serial, size)| {
                let announce = || classes.get(&serial).is_some_and(|class| recorder.announce_object(serial, *class, 0));
                Some((self.books.report(serial, size, announce)?, size))
            };
            let mut sizes: Vec<_> = changed.into_iter().filter_map(report).collect();
            sizes.extend(dead.into_iter().map(|number| (number, Size::default())));
            sizes.chunks(SIZES_PER_EVENT).for_each(|sizes| recorder.events.push(&Event::Sizes(sizes.into())));
            recorder.events.push(&Event::Uncollected(census.uncollected_bytes));
            recorder.events.push(&Event::Census(census));
            recorder.release_objects(|serial| self.books.get(serial).is_some());
        });
    }

    /// The number of the class of each that has not been announced yet.
    fn classes(
        &self,
        at: Safepoint,
        changed: &[(u32, Size)],
        feed: &mut Feed,
        labels: &mut Labels,
    ) -> FxHashMap<u32, u32> {
        let is_new = |serial: &u32| self.books.get(*serial).is_some_and(|it| it.announced.is_none());
        let (new, pins): (FxHashSet<_>, _) = (changed.iter().map(|it| it.0).filter(is_new).collect(), Pins::new(at));
        let classes = self.table.classes(at.gvl(), &pins, |serial| new.contains(&serial)).into_iter();
        let names =
            classes.map(|(serial, class)| (serial, class.map_or_else(|| "(internal)".into(), |it| it.name(at))));
        let numbers = names.map(|(serial, name)| (serial, labels.class(&name, &mut feed.batch.events))).collect();
        pins.release(at.gvl());
        numbers
    }

    fn report_holders(&self, at: Safepoint, feed: &mut Feed) {
        let (began, numbers) = (os::now(), feed.caught_up(at, |recorder| self.typical_objects(recorder)));
        for (serial, path) in vm::holder_paths(at, &self.table, &numbers.keys().copied().collect::<Vec<_>>()) {
            feed.event(&Event::Holder { object: numbers[&serial], path: &path });
        }
        let text =
            format!("Finding the holders stopped process {} for {}.", std::process::id(), duration(os::now() - began));
        feed.event(&Event::Warning(&text));
    }
}
