//! Pairs `latency_begin` with `latency_end`, which carry no token and may be on different threads.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::Nanos;

pub const MOST_OPEN_SPANS: usize = 65_536;
/// How far back to look for a span of the ending thread's own.
const SEARCHED: usize = 256;

#[derive(Default)]
pub struct OpenSpans {
    by_point: FxHashMap<u64, VecDeque<(u32, Nanos)>>,
    count: usize,
    refused: usize,
}

impl OpenSpans {
    /// Returns 0, or with too many open already, how many have been refused so far.
    pub fn begin(&mut self, point: u64, thread: u32, now: Nanos) -> usize {
        if self.count == MOST_OPEN_SPANS {
            self.refused += 1;
            return self.refused;
        }
        self.by_point.entry(point).or_default().push_back((thread, now));
        self.count += 1;
        0
    }

    /// When the ending span began: the thread's own newest, or else the oldest of any thread.
    /// The mean is the same whichever way spans are paired.
    pub fn end(&mut self, point: u64, thread: u32) -> Option<Nanos> {
        let open = self.by_point.get_mut(&point)?;
        let own = (0..open.len()).rev().take(SEARCHED).find(|&index| open[index].0 == thread);
        let (_, began) = open.remove(own.unwrap_or(0))?;
        self.count -= 1;
        Some(began)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_nest_on_a_thread_and_queue_across_threads() {
        let mut spans = OpenSpans::default();
        (10..13).for_each(|now| assert_eq!(spans.begin(7, 1, now), 0));
        assert_eq!(spans.end(7, 1), Some(12));
        assert_eq!(spans.end(7, 2), Some(10));
        assert_eq!(spans.end(8, 1), None);
        assert_eq!(spans.end(7, 2), Some(11));
        assert_eq!(spans.end(7, 2), None);
    }

    #[test]
    fn spans_that_never_end_are_bounded() {
        let mut spans = OpenSpans::default();
        let accepted = (0..MOST_OPEN_SPANS + 9).filter(|_| spans.begin(1, 1, 0) == 0).count();
        assert_eq!(accepted, MOST_OPEN_SPANS);
    }
}
