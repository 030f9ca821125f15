//! Slows the sampler down while samples are dear, as with very deep stacks.

use crate::Nanos;
use crate::wire::event::{Event, EventBuffer};
use crate::words::duration;

/// Samples may take one part in this many of the monitor's time.
const PERIOD_PER_COST: Nanos = 5;
/// The period follows the median cost of this many, which a preemption does not move.
const BATCH: usize = 31;

/// A causal recording is replayed many times, so it samples half as often after each so many samples or call paths.
const SAMPLES_PER_DOUBLING: u32 = 100_000;
const PATHS_PER_DOUBLING: u32 = 500_000;
const LONGEST_THINNED: Nanos = 16 * crate::MILLISECOND;

const THINNED: &str = "The run was long, so its later part has fewer samples, each standing for more time. \
    All of its time counts, but short calls there are known less exactly.";

pub struct Backoff {
    asked_for: Nanos,
    period: Nanos,
    costs: Vec<Nanos>,
    has_warned: bool,
    /// If a long run is to be thinned: the samples at the current period, and the call paths before it.
    thinning: Option<(u32, u32)>,
}

impl Backoff {
    pub fn new(period: Nanos, thins: bool) -> Self {
        Self {
            asked_for: period,
            period,
            costs: Vec::with_capacity(BATCH),
            has_warned: false,
            thinning: thins.then_some((0, 0)),
        }
    }

    /// Returns the new period, when it changes. `paths` is how many call paths have been recorded.
    pub fn observe(&mut self, cost: Nanos, paths: u32, events: &mut EventBuffer) -> Option<Nanos> {
        self.costs.push(cost);
        if let Some((samples, paths_before)) = self.thinning.as_mut().filter(|_| self.asked_for < LONGEST_THINNED) {
            *samples += 1;
            if *samples >= SAMPLES_PER_DOUBLING || paths - *paths_before >= PATHS_PER_DOUBLING {
                (*samples, *paths_before, self.asked_for) = (0, paths, 2 * self.asked_for);
                events.push(&Event::Warning(THINNED));
            }
        }
        if self.costs.len() < BATCH {
            return None;
        }
        let cost = *self.costs.select_nth_unstable(BATCH / 2).1;
        self.costs.clear();
        let period = self.asked_for.max(cost * PERIOD_PER_COST);
        if period > self.asked_for && !std::mem::replace(&mut self.has_warned, true) {
            let asked_for = duration(self.asked_for);
            let text = format!(
                "Samples were too costly to take every {asked_for}, so the rate backed off. Weights still add up."
            );
            events.push(&Event::Warning(&text));
        }
        (std::mem::replace(&mut self.period, period) != period).then_some(period)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_period_follows_the_usual_cost_and_comes_back() {
        let (mut backoff, mut events) = (Backoff::new(1000, false), EventBuffer::default());
        let mut batch = |costs: [Nanos; 3]| {
            costs.into_iter().cycle().take(BATCH).filter_map(|it| backoff.observe(it, 0, &mut events)).last()
        };
        assert_eq!(batch([10, 10, 90_000]), None);
        assert_eq!(batch([600, 600, 10]), Some(3000));
        assert_eq!(batch([900, 900, 900]), Some(4500));
        assert_eq!(batch([10, 10, 10]), Some(1000));
        assert_eq!(Event::decode(events.bytes()).count(), 1);
    }
}
