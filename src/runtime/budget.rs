//! Keeps a recording that stays on within its share of a core, by the length of the sample period.

use crate::{Nanos, SECOND};

const LONGEST_PERIOD: Nanos = SECOND;
/// It aims at this much of the budget, since the hooks and the coordinator take some too.
const AIM: f64 = 0.7;

pub struct Budget {
    share: f64,
    asked_for: Nanos,
    period: Nanos,
    since: Nanos,
    spent: Nanos,
}

impl Budget {
    pub fn new(share: f64, period: Nanos, now: Nanos) -> Self {
        Self { share, asked_for: period, period, since: now, spent: 0 }
    }

    /// Returns the new period, once a second.
    pub fn spend(&mut self, time: Nanos, now: Nanos) -> Option<Nanos> {
        self.spent += time;
        let elapsed = Some(now - self.since).filter(|elapsed| *elapsed >= SECOND)?;
        let excess = std::mem::take(&mut self.spent) as f64 / (elapsed as f64 * self.share * AIM);
        let period = (self.period as f64 * excess.clamp(0.5, 2.0)) as Nanos;
        (self.since, self.period) = (now, period.min(LONGEST_PERIOD).max(self.asked_for));
        Some(self.period)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{MICROSECOND, MILLISECOND};

    #[test]
    fn the_period_grows_until_samples_fit_and_returns_when_they_get_cheap() {
        let (mut budget, mut period, mut now) = (Budget::new(0.005, 10 * MILLISECOND, 0), 10 * MILLISECOND, 0);
        for (cost, settled) in [(350 * MICROSECOND, 100 * MILLISECOND), (MICROSECOND, 10 * MILLISECOND)] {
            for _ in 0..1000 {
                now += period;
                period = budget.spend(cost, now).unwrap_or(period);
            }
            assert!(period.abs_diff(settled) < MILLISECOND as u64, "{period}");
        }
    }
}
