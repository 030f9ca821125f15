//! Slows the sampler down while samples are dear, as with very deep stacks.

use crate::Nanos;
use crate::wire::event::{Event, EventBuffer};
use crate::words::duration;

/// Samples may take one part in this many of the monitor's time.
const PERIOD_PER_COST: Nanos = 5;
/// The period follows the median cost of this many, which a preemption does not move.
const BATCH: usize = 31;

/// A causal recording is replayed many times, so a long one samples ever less often.
const SAMPLES_PER_DOUBLING: u32 = 100_000;
const LONGEST_THINNED: Nanos = 10 * crate::MILLISECOND;

pub struct Backoff {
    asked_for: Nanos,
    period: Nanos,
    costs: Vec<Nanos>,
    has_warned: bool,
    /// Of those at the current period, if a long run is to be thinned.
    samples: Option<u32>,
}

impl Backoff {
    pub fn new(period: Nanos, thins: bool) -> Self {
        Self {
            asked_for: period,
            period,
            costs: Vec::with_capacity(BATCH),
            has_warned: false,
            samples: thins.then_some(0),
        }
    }

    /// Returns the new period, when it changes.
    pub fn observe(&mut self, cost: Nanos, events: &mut EventBuffer) -> Option<Nanos> {
        self.costs.push(cost);
        self.samples = self.samples.map(|count| (count + 1) % SAMPLES_PER_DOUBLING);
        if self.samples == Some(0) && self.asked_for < LONGEST_THINNED {
            self.asked_for *= 2;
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
            costs.into_iter().cycle().take(BATCH).filter_map(|it| backoff.observe(it, &mut events)).last()
        };
        assert_eq!(batch([10, 10, 90_000]), None);
        assert_eq!(batch([600, 600, 10]), Some(3000));
        assert_eq!(batch([900, 900, 900]), Some(4500));
        assert_eq!(batch([10, 10, 10]), Some(1000));
        assert_eq!(Event::decode(events.bytes()).count(), 1);
    }
}
