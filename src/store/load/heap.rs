//! The state of reading one process's followed objects.

use rustc_hash::FxHashMap;

use super::Recording;
use crate::model::heap::{Census, Heap, Resize, Size};
use crate::{Error, Nanos, Result};

/// A petabyte. Bounding what a file may claim keeps sums from overflowing.
const LARGEST_SIZE: u64 = 1 << 50;

#[derive(Default)]
pub struct HeapReader {
    heap: Heap,
    pub uncollected_bytes: u64,
    /// For each of the process's allocations, its place in the profile, if it is in the part that is read.
    places: Vec<Option<u32>>,
    /// They count once their census follows.
    unsettled: Vec<(u32, Size)>,
}

impl HeapReader {
    pub fn allocated(&mut self, place: Option<u32>) {
        self.places.push(place);
    }

    pub fn resize(&mut self, sizes: Vec<(u32, Size)>) -> Result<()> {
        for (number, size) in sizes {
            if size.bytes.max(size.filled) > LARGEST_SIZE {
                return Err(Error::damaged("a size is out of range"));
            }
            self.unsettled.extend(self.place(number)?.map(|place| (place, size)));
        }
        Ok(())
    }

    /// `census` is in the time of its own file, which starts at `offset`.
    pub fn settle(&mut self, census: Census, offset: Nanos, into: &Recording) {
        let (index, sizes) = (self.heap.censuses.len(), self.unsettled.drain(..));
        if into.range.contains(&census.at) && self.heap.censuses.last().is_none_or(|it| it.at <= offset + census.at) {
            self.heap.resizes.extend(sizes.map(|(object, size)| Resize { census: index, object, size }));
            self.heap.censuses.push(Census {
                at: offset + census.at,
                uncollected_bytes: self.uncollected_bytes,
                ..census
            });
        }
    }

    pub fn hold(&mut self, number: u32, path: &str) -> Result<()> {
        self.heap.holders.extend(self.place(number)?.map(|place| (place, path.into())));
        Ok(())
    }

    /// Gives each allocation the size that it had last.
    pub fn finish(mut self, pid: u32, into: &mut Recording) -> Result<()> {
        if !self.heap.has_collected() {
            self.heap.resizes.clear();
        }
        let last: FxHashMap<_, _> = self.heap.resizes.iter().map(|it| (it.object, it.size)).collect();
        for (object, size) in last {
            into.count_time(size.bytes as Nanos)?;
            let allocation = &mut into.profile.allocations[object as usize];
            (allocation.count, allocation.bytes) = (size.objects.into(), size.bytes);
        }
        into.heaps.push(Heap { pid, ..self.heap });
        Ok(())
    }

    fn place(&self, number: u32) -> Result<Option<u32>> {
        self.places.get(number as usize).copied().ok_or_else(|| Error::damaged("an event names an unknown object"))
    }
}
