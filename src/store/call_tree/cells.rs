//! A trace's totals, split by route and by slice of time.

use std::ops::{AddAssign, Range};

use rustc_hash::FxHashMap;

use crate::{MILLISECOND, Nanos};

/// Slices double in length to stay within these.
const MOST_SLICES: Nanos = 512;
const MOST_CELLS: usize = 500_000;
/// Past these, requests have ended elsewhere than they began, and count for no route.
const DEEPEST_NESTING: usize = 16;
const MOST_OPEN_FIBERS: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Total {
    pub time: Nanos,
    pub calls: u64,
}

impl AddAssign for Total {
    fn add_assign(&mut self, other: Self) {
        (self.time, self.calls) = (self.time + other.time, self.calls + other.calls);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cell {
    /// When its slice begins.
    pub at: Nanos,
    pub path: u32,
    pub tags: u32,
}

type Table = FxHashMap<Cell, Total>;

#[derive(Default)]
pub struct Cells {
    /// The length of a slice, if time is split at all.
    pub slice: Option<Nanos>,
    settled: Table,
    /// For each fiber, the requests that it is in. Their routes are known only when they end.
    open: FxHashMap<u32, Vec<Table>>,
}

impl Cells {
    pub fn split_time(&mut self) {
        self.slice.get_or_insert(MILLISECOND);
    }

    /// Whether that fiber's calls belong here.
    #[inline]
    pub fn takes(&self, fiber: u32) -> bool {
        self.slice.is_some() || (!self.open.is_empty() && self.open.contains_key(&fiber))
    }

    pub fn add_call(&mut self, fiber: u32, path: u32, at: Nanos) {
        self.add(fiber, path, at, Total { time: 0, calls: 1 });
    }

    pub fn add_time(&mut self, fiber: u32, path: u32, Range { mut start, end }: Range<Nanos>) {
        while self
            .slice
            .is_some_and(|slice| end >= slice * MOST_SLICES || (self.settled.len() > MOST_CELLS && slice <= end))
        {
            self.coarsen();
        }
        while start < end {
            let next = self.slice.map_or(end, |slice| (start - start % slice + slice).min(end));
            self.add(fiber, path, start, Total { time: next - start, calls: 0 });
            start = next;
        }
    }

    pub fn begin_unit(&mut self, fiber: u32) {
        if self.open.len() >= MOST_OPEN_FIBERS {
            self.settle_all();
        }
        let open = self.open.entry(fiber).or_default();
        open.push(Table::default());
        let oldest = (open.len() > DEEPEST_NESTING).then(|| open.remove(0));
        oldest.into_iter().for_each(|table| self.settle(table, 0));
    }

    pub fn end_unit(&mut self, fiber: u32, tags: u32) {
        let Some(mut open) = self.open.remove(&fiber) else { return };
        open.pop().into_iter().for_each(|table| self.settle(table, tags));
        self.open.extend((!open.is_empty()).then_some((fiber, open)));
    }

    /// In order of time.
    pub fn finish(mut self) -> Vec<(Cell, Total)> {
        self.settle_all();
        let mut cells: Vec<_> = self.settled.into_iter().collect();
        cells.sort_unstable_by_key(|it| it.0);
        cells
    }

    fn add(&mut self, fiber: u32, path: u32, at: Nanos, total: Total) {
        let table = self.open.get_mut(&fiber).and_then(|open| open.last_mut()).unwrap_or(&mut self.settled);
        *table.entry(Cell { at: self.slice.map_or(0, |slice| at - at % slice), path, tags: 0 }).or_default() += total;
    }

    fn settle(&mut self, table: Table, tags: u32) {
        table.into_iter().for_each(|(cell, total)| *self.settled.entry(Cell { tags, ..cell }).or_default() += total);
    }

    fn settle_all(&mut self) {
        std::mem::take(&mut self.open).into_values().flatten().for_each(|table| self.settle(table, 0));
    }

    fn coarsen(&mut self) {
        let slice = *self.slice.insert(2 * self.slice.unwrap_or(MILLISECOND));
        for table in self.open.values_mut().flatten().chain([&mut self.settled]) {
            for (cell, total) in std::mem::take(table) {
                *table.entry(Cell { at: cell.at - cell.at % slice, ..cell }).or_default() += total;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_takes_only_its_own_fibers_time_less_what_is_nested_in_it() {
        let mut cells = Cells::default();
        [1, 2, 1].into_iter().for_each(|fiber| cells.begin_unit(fiber));
        cells.add_time(1, 7, 0..10);
        cells.end_unit(1, 3);
        cells.add_time(1, 7, 10..30);
        cells.add_time(2, 7, 30..70);
        cells.end_unit(1, 4);
        assert_eq!([1, 2].map(|fiber| cells.takes(fiber)), [false, true]);
        let times: Vec<_> = cells.finish().iter().map(|(cell, total)| (cell.tags, total.time)).collect();
        assert_eq!(times, [(0, 40), (3, 10), (4, 20)]);
    }

    #[test]
    fn slices_grow_with_the_trace_and_lose_nothing() {
        let mut cells = Cells::default();
        cells.split_time();
        cells.add_call(1, 7, 3 * MILLISECOND);
        cells.add_time(1, 7, 3 * MILLISECOND..1001 * MILLISECOND);
        assert_eq!(cells.slice, Some(2 * MILLISECOND));
        let cells = cells.finish();
        assert_eq!(
            (cells.len(), cells[0].0.at, cells[0].1),
            (500, 2 * MILLISECOND, Total { time: MILLISECOND, calls: 1 })
        );
        assert_eq!(cells.iter().map(|it| it.1.time).sum::<Nanos>(), 998 * MILLISECOND);
    }
}
