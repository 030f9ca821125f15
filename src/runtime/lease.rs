//! How long code that seems to last stays pinned. A small heap can have many major collections a second, and
//! naming all code again after each costs a large part of one.

use crate::{Nanos, SECOND};

const LONGEST: Nanos = 60 * SECOND;
/// Code that keeps growing in number is coming and going after all, under new names.
const MOST_GROWTH: usize = 4;

pub struct Lease {
    since: Nanos,
    /// How many codes were kept the first time, and the last.
    kept: Option<(usize, usize)>,
}

impl Lease {
    pub fn new(now: Nanos) -> Self {
        Self { since: now, kept: None }
    }

    pub fn holds(&self, now: Nanos) -> bool {
        now - self.since < LONGEST && self.kept.is_none_or(|(first, last)| last <= MOST_GROWTH * first)
    }

    /// With none kept, it begins again.
    pub fn note_kept(&mut self, count: usize, now: Nanos) {
        let kept = Some((self.kept.map_or(count, |(first, _)| first), count));
        *self = if count == 0 { Self::new(now) } else { Self { kept, ..*self } };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_ends_with_time_or_with_growth_and_begins_again_once_nothing_is_kept() {
        let mut lease = Lease::new(0);
        let holds_after = |count| (lease.note_kept(count, SECOND), lease.holds(SECOND)).1;
        assert_eq!([100, 300, 400, 401, 0, 900].map(holds_after), [true, true, true, false, true, true]);
        assert!(lease.holds(LONGEST) && !lease.holds(SECOND + LONGEST));
    }
}
