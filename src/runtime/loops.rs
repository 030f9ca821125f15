//! Chooses the ticks in JIT code that ask a job for their line. A loop there keeps no counter, and
//! from outside it looks like one slow instruction, which does.

use rustc_hash::FxHashMap;

use crate::{MILLISECOND, Nanos};

/// Ticks in a loop share the line that one job finds in this time.
const INTERVAL: Nanos = 8 * MILLISECOND;
/// After so many jobs in a row have found no loop at a counter, only one in `RETRY` is asked for.
const MOST_MISSES: u32 = 3;
const RETRY: u32 = 32;
const MOST_COUNTERS: usize = 10_000;

#[derive(Default)]
pub struct LoopJobs {
    /// For each counter, how often a job has been due since one last found a loop.
    misses: FxHashMap<u64, u32>,
    /// When the last was asked for, and the counter and instructions then.
    last: (Nanos, u64, u64),
}

impl LoopJobs {
    /// `found` is the instructions that the last job came in.
    pub fn asks(&mut self, at: Nanos, counter: u64, body: u64, found: u64) -> bool {
        let (last_at, last_counter, last_body) = self.last;
        if found == last_body {
            self.misses.remove(&last_counter);
        }
        if at - last_at < INTERVAL {
            return false;
        }
        if self.misses.len() >= MOST_COUNTERS {
            self.misses.clear();
        }
        let misses = self.misses.entry(counter).or_default();
        *misses = misses.wrapping_add(1);
        let asks = *misses <= MOST_MISSES || misses.is_multiple_of(RETRY);
        if asks {
            self.last = (at, counter, body);
        }
        asks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_instruction_seldom_asks_and_a_loop_beside_it_always_does() {
        let (mut jobs, mut found, mut asked) = (LoopJobs::default(), 0, [0; 2]);
        for tick in 1..=128 {
            let place = tick as usize % 2;
            if jobs.asks(tick * INTERVAL, 8 * place as u64, 800, found) {
                asked[place] += 1;
                found = [0, 800][place];
            }
        }
        assert_eq!(asked, [MOST_MISSES + 64 / RETRY, 64]);
        assert!(!jobs.asks(128 * INTERVAL + 1, 8, 800, found));
    }
}
