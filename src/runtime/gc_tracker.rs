//! Adds up the pauses of a collection. Marking and sweeping can each take many, and one pause can
//! end one collection and begin the next.

use crate::Nanos;
use crate::model::Collection;

/// The VM's running totals of objects.
#[derive(Clone, Copy, Debug, Default)]
pub struct Objects {
    pub allocated: u64,
    pub freed: u64,
    pub moved: u64,
}

#[derive(Default)]
pub struct Tracker {
    current: Option<Collection>,
    is_marked: bool,
    at_start: Objects,
    /// The time of the current pause is booked up to here.
    booked_until: Nanos,
    /// When the current collection's part of that pause began.
    pause_began: Nanos,
}

impl Tracker {
    /// The collection that has begun and not ended.
    pub fn current(&self) -> Option<&Collection> {
        self.current.as_ref()
    }

    pub fn enter(&mut self, now: Nanos) {
        (self.booked_until, self.pause_began) = (now, now);
    }

    /// Returns the collection before, if this pause ended it.
    pub fn start(&mut self, collection: Collection, objects: Objects) -> Option<Collection> {
        if self.booked_until > self.pause_began {
            self.end_pause();
        }
        (self.is_marked, self.at_start, self.pause_began) = (false, objects, self.booked_until);
        self.current.replace(collection)
    }

    pub fn end_mark(&mut self, now: Nanos) {
        self.book(now);
        self.is_marked = true;
    }

    pub fn end_sweep(&mut self, now: Nanos, objects: Objects) {
        self.book(now);
        if let Some(collection) = &mut self.current {
            collection.survivors = Some(self.at_start.allocated.saturating_sub(objects.freed));
            collection.moved = objects.moved.saturating_sub(self.at_start.moved);
        }
    }

    /// Returns the collection, if this pause ended it.
    pub fn exit(&mut self, now: Nanos) -> Option<Collection> {
        self.book(now);
        self.end_pause();
        self.current.take_if(|collection| collection.survivors.is_some())
    }

    fn book(&mut self, now: Nanos) {
        let time = (now - std::mem::replace(&mut self.booked_until, now)).max(0);
        if let Some(collection) = &mut self.current {
            *(if self.is_marked { &mut collection.sweep } else { &mut collection.mark }) += time;
        }
    }

    fn end_pause(&mut self) {
        if let Some(collection) = &mut self.current {
            collection.pauses += 1;
            collection.longest_pause = collection.longest_pause.max(self.booked_until - self.pause_began);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_collection_is_the_sum_of_its_pauses() {
        let mut tracker = Tracker::default();
        tracker.enter(100);
        assert_eq!(tracker.start(Collection::default(), Objects { allocated: 90, ..Objects::default() }), None);
        assert_eq!(tracker.exit(104), None);
        tracker.enter(200);
        tracker.end_mark(203);
        assert_eq!(tracker.exit(205), None);
        tracker.enter(900);
        tracker.end_sweep(910, Objects { allocated: 500, freed: 60, moved: 0 });

        let first = tracker.start(Collection::default(), Objects::default()).unwrap();
        assert_eq!((first.mark, first.sweep, first.pauses), (7, 12, 3));
        assert_eq!((first.longest_pause, first.survivors), (10, Some(30)));

        tracker.end_mark(930);
        tracker.end_sweep(931, Objects::default());
        let second = tracker.exit(932).unwrap();
        assert_eq!((second.mark, second.sweep, second.pauses, second.longest_pause), (20, 2, 1, 22));
    }

    #[test]
    fn the_end_of_a_collection_that_began_earlier_is_left_out() {
        let mut tracker = Tracker::default();
        tracker.enter(1);
        tracker.end_sweep(2, Objects::default());
        assert_eq!(tracker.exit(3), None);
    }
}
