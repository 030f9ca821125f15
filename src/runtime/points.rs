//! Progress counters, which any thread of any process may claim and bump without a lock.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU64};

use crate::model::histogram::Histogram;
use crate::model::{Point, PointType};
use crate::{Nanos, key_of};

pub const MOST_POINTS: usize = 256;
/// Routes and job classes. The rest are counted together.
/// Of the routes and jobs that a framework has named, and of those that are only guessed from a path.
pub const MOST_PARTS: [u64; 2] = [150, 60];
pub const LONGEST_NAME: usize = 128;

#[derive(Default)]
#[repr(C)]
pub struct Counter {
    key: AtomicU64,
    /// One more than the name's length, once the name is in place.
    named: AtomicU64,
    name: [AtomicU64; LONGEST_NAME / 8],
    visits: AtomicU64,
    last_visit: AtomicI64,
    span_time: AtomicI64,
    cycles: AtomicU64,
    cycle_time: AtomicI64,
    spans: Histogram,
}

/// A counter's totals. Times are virtual.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub visits: u64,
    pub last_visit: Nanos,
    pub span_time: Nanos,
    /// Gaps between two visits by the same thread, and their total length.
    pub cycles: u64,
    pub cycle_time: Nanos,
}

impl Counter {
    pub fn key(&self) -> u64 {
        self.key.load(Relaxed)
    }

    pub fn visit(&self, virtual_now: Nanos) {
        self.last_visit.fetch_max(virtual_now, Relaxed);
        self.visits.fetch_add(1, Release);
    }

    pub fn end_span(&self, began: Nanos, virtual_now: Nanos) {
        self.span_time.fetch_add(virtual_now - began, Relaxed);
        self.spans.add(virtual_now - began);
        self.visit(virtual_now);
    }

    fn read(&self) -> Reading {
        Reading {
            visits: self.visits.load(Acquire),
            last_visit: self.last_visit.load(Relaxed),
            span_time: self.span_time.load(Relaxed),
            cycles: self.cycles.load(Relaxed),
            cycle_time: self.cycle_time.load(Relaxed),
        }
    }

    fn set_name(&self, name: &[u8]) {
        let name = &name[..name.len().min(LONGEST_NAME)];
        for (word, chunk) in self.name.iter().zip(name.chunks(8)) {
            let mut bytes = [0; 8];
            bytes[..chunk.len()].copy_from_slice(chunk);
            word.store(u64::from_le_bytes(bytes), Relaxed);
        }
        self.named.store(name.len() as u64 + 1, Release);
    }

    pub fn point(&self) -> Option<Point> {
        let length = self.named.load(Acquire).checked_sub(1)? as usize;
        let bytes = self.name.iter().flat_map(|word| word.load(Relaxed).to_le_bytes());
        let name = String::from_utf8_lossy(&bytes.take(length).collect::<Vec<_>>()).into_owned();
        let kind = if self.key() & 1 == 0 { PointType::Throughput } else { PointType::Latency };
        Some(Point { name, kind })
    }
}

/// When one thread last visited the points that it visits.
#[derive(Default)]
pub struct Cycles([(AtomicU64, AtomicI64); 8]);

impl Cycles {
    pub fn note(&self, counter: &Counter, virtual_now: Nanos) {
        let (key, last) = &self.0[(counter.key() >> 1) as usize % self.0.len()];
        if key.load(Relaxed) == counter.key() {
            counter.cycle_time.fetch_add(virtual_now - last.load(Relaxed), Relaxed);
            counter.cycles.fetch_add(1, Relaxed);
        }
        key.store(counter.key(), Relaxed);
        last.store(virtual_now, Relaxed);
    }

    pub fn forget(&self) {
        self.0.iter().for_each(|(key, _)| key.store(0, Relaxed));
    }
}

#[repr(C)]
pub struct Points {
    counters: [Counter; MOST_POINTS],
    refused: AtomicU64,
    parts: [AtomicU64; 2],
}

impl Default for Points {
    fn default() -> Self {
        Self { counters: std::array::from_fn(|_| Counter::default()), refused: 0.into(), parts: Default::default() }
    }
}

impl Points {
    /// Finds or claims the counter of a point. `None` once all are taken.
    pub fn counter(&self, name: &[u8], kind: PointType) -> Option<&Counter> {
        self.find(name, kind, || true)
    }

    /// The latency counter of one route or job class.
    pub fn part(&self, whole: &[u8], part: &[u8]) -> Option<&Counter> {
        let name = |part| [whole, b": ", part].concat();
        let kind = usize::from(part.contains(&b' '));
        let own =
            self.find(&name(part), PointType::Latency, || self.parts[kind].fetch_add(1, Relaxed) < MOST_PARTS[kind]);
        own.or_else(|| self.counter(&name(b"(other)"), PointType::Latency))
    }

    fn find(&self, name: &[u8], kind: PointType, may_claim: impl Fn() -> bool) -> Option<&Counter> {
        let hash = key_of(name);
        let key = hash << 1 | u64::from(kind == PointType::Latency);
        for probe in 0..MOST_POINTS {
            let counter = &self.counters[(hash as usize + probe) % MOST_POINTS];
            if counter.key() == 0 && !may_claim() {
                return None;
            }
            if counter.key() == 0 && counter.key.compare_exchange(0, key, Relaxed, Relaxed).is_ok() {
                counter.set_name(name);
            }
            if counter.key() == key {
                return Some(counter);
            }
        }
        self.refused.store(1, Relaxed);
        None
    }

    pub fn overflowed(&self) -> bool {
        self.refused.load(Relaxed) != 0
    }

    pub fn histograms(&self) -> impl Iterator<Item = (Point, Vec<u32>)> {
        let points = self.counters.iter().filter_map(|counter| Some((counter.point()?, counter)));
        points.filter(|(point, _)| point.kind == PointType::Latency).map(|(point, it)| (point, it.spans.read()))
    }

    pub fn read(&self) -> impl Iterator<Item = (Point, Reading)> {
        self.counters.iter().filter_map(|counter| Some((counter.point()?, counter.read())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_one_counter_for_each_type() {
        let points = Points::default();
        points.counter(b"job", PointType::Throughput).unwrap().visit(5);
        points.counter(b"job", PointType::Throughput).unwrap().visit(9);
        points.counter(b"job", PointType::Latency).unwrap().end_span(2, 9);
        let mut seen: Vec<_> = points.read().map(|(point, read)| (point.kind, read.visits, read.span_time)).collect();
        seen.sort();
        assert_eq!(seen, [(PointType::Throughput, 2, 0), (PointType::Latency, 1, 7)]);
    }

    #[test]
    fn routes_past_the_limit_are_counted_together() {
        let points = Points::default();
        let routes = MOST_PARTS[0] + 40;
        (0..2 * routes)
            .for_each(|route| points.part(b"requests", format!("/{}", route % routes).as_bytes()).unwrap().visit(1));
        let other = points.read().find(|(point, _)| point.name == "requests: (other)").unwrap();
        assert_eq!((points.read().count() as u64, other.1.visits), (MOST_PARTS[0] + 1, 80));
    }

    #[test]
    fn points_past_the_limit_are_refused_and_long_names_cut() {
        let points = Points::default();
        let claim = |index| points.counter(format!("{index:<200}").as_bytes(), PointType::Latency);
        assert!((0..MOST_POINTS).all(|index| claim(index).is_some()));
        assert!(!points.overflowed());
        assert!(claim(MOST_POINTS).is_none() && points.overflowed());
        assert!(points.read().all(|(point, _)| point.name.len() == LONGEST_NAME));
    }
}
