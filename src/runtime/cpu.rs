//! Finds the CPU time that a thread spends without the GVL, as in native code.

use crate::{Nanos, Tally};

#[derive(Default)]
pub struct CpuMeter {
    /// The clock's last reading, or 0, and when that was.
    reading: Tally,
    read_at: Tally,
    /// The exact time without the GVL since then.
    away: Tally,
}

impl CpuMeter {
    /// `reading` is 0 if the thread's clock is out of reach.
    pub fn start(&self, reading: Nanos, now: Nanos) {
        self.reading.set(reading);
        self.read_at.set(now);
        self.away.set(0);
    }

    pub(super) fn add_time_away(&self, time: Nanos) {
        self.away.add(time);
    }

    /// The CPU time since the last reading that the time with the GVL cannot account for.
    pub fn without_gvl(&self, reading: Nanos, now: Nanos) -> Nanos {
        let (last, elapsed, away) =
            (self.reading.swap(reading), (now - self.read_at.swap(now)).max(0), self.away.take());
        // An M:N thread can move to another clock, so this is kept plausible.
        let cpu = if last == 0 { 0 } else { (reading - last).clamp(0, elapsed) };
        (cpu - (elapsed - away).max(0)).max(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn native_code_has_cpu_time_and_sleep_has_none() {
        let meter = CpuMeter::default();
        meter.start(1000, 0);
        let after_wait = |now, reading| {
            meter.add_time_away(70);
            meter.without_gvl(reading, now)
        };
        assert_eq!([after_wait(100, 1030), after_wait(200, 1125)], [0, 65]);
    }
}
