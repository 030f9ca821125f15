//! The records of `Corkscrews::GCProfiler`.

use std::collections::VecDeque;

use crate::Nanos;
use crate::model::Collection;

/// Past this, each new record pushes out the oldest.
pub const MOST_RECORDS: usize = 131_072;

#[derive(Default)]
pub struct Log {
    records: VecDeque<Collection>,
    pub dropped: usize,
    /// Of dropped records too.
    pub total_time: Nanos,
}

impl Log {
    pub fn push(&mut self, collection: Collection) {
        if self.records.len() == MOST_RECORDS {
            self.records.pop_front();
            self.dropped += 1;
        }
        self.total_time += collection.time();
        self.records.push_back(collection);
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Collection> {
        self.records.drain(..)
    }

    pub fn records(&self) -> impl Iterator<Item = &Collection> {
        self.records.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_records_go_and_their_time_stays() {
        let mut log = Log::default();
        (0..MOST_RECORDS as u64 + 3)
            .for_each(|number| log.push(Collection { number, mark: 1, ..Collection::default() }));
        assert_eq!((log.records().count(), log.records().next().unwrap().number), (MOST_RECORDS, 3));
        assert_eq!((log.dropped, log.total_time), (3, MOST_RECORDS as Nanos + 3));
    }
}
