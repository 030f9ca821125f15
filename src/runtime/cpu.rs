//! Shares a thread's CPU time out among its samples.

use super::unsampled::Unsampled;
use crate::Tally;
use crate::{MICROSECOND, MILLISECOND, Nanos};

/// A thread's clock takes a system call, a third of a sample's cost. So one that was busy all the
/// time is taken to stay so for this long, and the next reading settles the difference.
const TRUST: Nanos = 10 * MILLISECOND;
/// A longer sample may be a call that blocked with the GVL held.
const LONGEST_TRUSTED_SAMPLE: Nanos = 1500 * MICROSECOND;

#[derive(Default)]
pub struct CpuMeter {
    /// The clock's last reading, or 0, and when that was.
    reading: Tally,
    read_at: Tally,
    trusted_until: Tally,
    /// The exact time without the GVL since then.
    away: Tally,
    /// CPU time with the GVL that no tick has claimed yet. Below 0, ticks have had it in advance.
    spare: Tally,
}

impl CpuMeter {
    /// `reading` is 0 if the thread's clock is out of reach.
    pub fn start(&self, reading: Nanos, now: Nanos) {
        self.reading.set(reading);
        self.read_at.set(now);
        [&self.trusted_until, &self.away, &self.spare].iter().for_each(|tally| tally.set(0));
    }

    pub(super) fn add_time_away(&self, time: Nanos) {
        self.away.add(time);
    }

    /// On the thread itself. Running time is sampled, so its CPU time waits for ticks: giving it to
    /// the next sample would bill it to the next wait.
    pub fn share(&self, time: &mut Unsampled, now: Nanos, read_clock: impl FnOnce() -> Nanos) {
        let away = self.away.take();
        if away == 0 && now < self.trusted_until.get() && time.with_gvl() <= LONGEST_TRUSTED_SAMPLE {
            time.cpu_with_gvl = time.with_gvl();
            return self.spare.set(self.spare.get() - time.cpu_with_gvl);
        }
        let reading = read_clock();
        let (last, elapsed) = (self.reading.swap(reading), (now - self.read_at.swap(now)).max(0));
        // An M:N thread can move to another clock, so this is kept plausible.
        let cpu = (if last == 0 { time.with_gvl() } else { reading - last }).clamp(0, elapsed);
        let without_gvl = (cpu - (elapsed - away).max(0)).max(0);
        let spare = self.spare.get() + cpu - without_gvl;
        (time.cpu_with_gvl, time.cpu_without_gvl) = (spare.clamp(0, time.with_gvl()), without_gvl);
        self.spare.set(spare - time.cpu_with_gvl);
        let was_busy = away == 0 && cpu >= elapsed - elapsed / 32;
        self.trusted_until.set(if was_busy { now + TRUST } else { 0 });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_time_goes_to_ticks_and_to_native_code_but_not_to_sleep() {
        let meter = CpuMeter::default();
        meter.start(1000, 0);
        let after_wait = |now, reading, running| {
            let mut time = Unsampled { running, ..Unsampled::default() };
            meter.add_time_away(70);
            meter.share(&mut time, now, || reading);
            (time.cpu_with_gvl, time.cpu_without_gvl)
        };
        assert_eq!(after_wait(100, 1030, 0), (0, 0));
        assert_eq!(after_wait(200, 1125, 100), (60, 65));
    }

    /// Each step is the milliseconds that pass, and those of CPU time. Returns the CPU time that
    /// each was given, and how often the clock was read.
    fn shares(steps: impl Iterator<Item = (Nanos, Nanos)>) -> (Vec<Nanos>, u32) {
        let (meter, mut now, mut clock, mut readings) = (CpuMeter::default(), 0, 1, 0);
        meter.start(clock, now);
        let share = |(passed, cpu): (Nanos, Nanos)| {
            (now, clock) = (now + passed * MILLISECOND, clock + cpu * MILLISECOND);
            let mut time = Unsampled { running: passed * MILLISECOND, ..Unsampled::default() };
            meter.share(&mut time, now, || {
                readings += 1;
                clock
            });
            time.cpu_with_gvl / MILLISECOND
        };
        (steps.map(share).collect(), readings)
    }

    #[test]
    fn a_busy_thread_is_seldom_asked_but_a_call_that_blocks_is_noticed() {
        assert_eq!(shares([(1, 1); 30].into_iter()), (vec![1; 30], 3));
        assert_eq!(shares([(1, 1), (1, 1), (3, 0), (1, 1)].into_iter()).0, [1, 1, 0, 1]);
    }

    #[test]
    fn time_given_in_advance_is_taken_back() {
        let (shares, _) = shares([(1, 1), (1, 0), (1, 0)].into_iter().chain([(1, 1); 30]));
        assert_eq!(shares.iter().sum::<Nanos>(), 31);
    }
}
