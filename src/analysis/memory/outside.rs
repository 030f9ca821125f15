//! A process's memory as a whole, and the growth that Ruby's objects do not explain.

use std::cell::Cell;
use std::ops::Range;

use serde::Serialize;

use super::trend::{self, Point, Trend};
use crate::model::heap::{Census, Heap};
use crate::{Nanos, SECOND};

/// Objects that stay keep the pages around them too, so they explain several times their own size.
const EXPLAINING_SHARE: f64 = 0.25;
const LEAST_GROWTH: f64 = (8 << 20) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// Taken from malloc, and not given back.
    Malloc,
    /// Given back to malloc, which keeps it.
    Fragmentation,
    Elsewhere,
}

#[derive(Serialize)]
pub struct Unexplained {
    pub cause: Cause,
    pub bytes_per_minute: u64,
}

#[derive(Serialize)]
pub struct ProcessRow<'a> {
    pub pid: u32,
    pub unexplained: Option<Unexplained>,
    pub censuses: &'a [Census],
}

impl<'a> ProcessRow<'a> {
    /// `followed` has the bytes of all followed objects at each census.
    pub fn of(heap: &'a Heap, window: &Range<Nanos>, followed: &[f64]) -> Self {
        let shape = |figure: &dyn Fn(&Census, f64) -> f64| {
            let point = |(it, followed): (&Census, &f64)| Point {
                at: it.at,
                bytes: figure(it, *followed),
                is_after_major: false,
            };
            trend::shape(&heap.censuses.iter().zip(followed).map(point).collect::<Vec<_>>(), window, LEAST_GROWTH)
        };
        let (trend, resident) = shape(&|it, _| it.resident_bytes as f64);
        // What garbage has once taken stays resident after its collection, as malloc's free memory if that is known.
        let most_garbage = Cell::new(0);
        let garbage = shape(&|it, _| {
            most_garbage.set(it.uncollected_bytes.max(most_garbage.get()));
            let spare = if it.malloc_used == 0 { u64::MAX } else { it.uncollected_bytes + it.malloc_free };
            most_garbage.get().min(spare) as f64
        });
        let in_objects = shape(&|_, followed| followed).1.max(garbage.1);
        let in_ruby = in_objects.max(shape(&|it, _| it.heap_bytes as f64).1);
        let (used, free) = (shape(&|it, _| it.malloc_used as f64).1, shape(&|it, _| it.malloc_free as f64).1);
        let (rest, used) = (resident - in_ruby, used - in_ruby);
        let cause = match () {
            () if used.max(free) < rest / 2.0 => Cause::Elsewhere,
            () if free > used => Cause::Fragmentation,
            () => Cause::Malloc,
        };
        let unexplained = (trend == Trend::Growing && in_ruby < EXPLAINING_SHARE * resident)
            .then_some(Unexplained { cause, bytes_per_minute: (rest * 60.0 * SECOND as f64) as u64 });
        Self { pid: heap.pid, unexplained, censuses: &heap.censuses }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_last_collection_frees_explains_growth_and_what_it_leaves_does_not() {
        let cause = |used_at_last: u64| {
            let census = |at: u64| Census {
                at: at as Nanos * SECOND,
                resident_bytes: at << 20,
                uncollected_bytes: (at % 20) << 20,
                malloc_used: if at < 20 { at } else { used_at_last } << 20,
                malloc_free: if at < 20 { 0 } else { 20 - used_at_last } << 20,
                ..Census::default()
            };
            let heap = Heap { censuses: (0..=20).map(census).collect(), ..Heap::default() };
            ProcessRow::of(&heap, &(0..20 * SECOND), &[0.0; 21]).unexplained.map(|it| it.cause)
        };
        assert_eq!([0, 1, 20].map(cause), [None, None, Some(Cause::Malloc)]);
    }

    #[test]
    fn growth_is_put_down_to_what_rises_with_it() {
        let cause = |[used, free, followed]: [u64; 3]| {
            let census = |at: u64| Census {
                at: at as Nanos * SECOND,
                resident_bytes: at << 20,
                malloc_used: (at * used) << 20,
                malloc_free: (at * free) << 20,
                ..Census::default()
            };
            let heap = Heap { censuses: (0..60).map(census).collect(), ..Heap::default() };
            let followed: Vec<_> = (0..60).map(|at| ((at * followed) << 20) as f64).collect();
            ProcessRow::of(&heap, &(0..60 * SECOND), &followed).unexplained.map(|it| it.cause)
        };
        let causes = [[1, 0, 0], [0, 1, 0], [0, 0, 0], [1, 0, 1]].map(cause);
        assert_eq!(causes, [Some(Cause::Malloc), Some(Cause::Fragmentation), Some(Cause::Elsewhere), None]);
    }
}
