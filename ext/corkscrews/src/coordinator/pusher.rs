//! Sends each period to a server, from a native thread, so that nothing the program replaces can reach
//! it. Periods wait their turn in a bounded queue.

use std::io;
use std::sync::Arc;

use corkscrews_core::coordinator::periods::{Backlog, Period};
use corkscrews_core::report::pyroscope::profiles;
use corkscrews_core::{MILLISECOND, Nanos, SECOND};
use parking_lot::Mutex;

use super::pyroscope::Pyroscope;
use crate::os::{self, Stop, Worker};

const LOOK_EVERY: Nanos = 250 * MILLISECOND;
const LONGEST_WAIT: Nanos = 30 * SECOND;
const FAREWELL: Nanos = 3 * SECOND;
/// Pyroscope refuses a profile that is an hour old.
const OLDEST: Nanos = 55 * 60 * SECOND;

#[derive(Default)]
pub struct Queue {
    pub backlog: Backlog,
    is_sending: bool,
}

pub struct Pusher {
    pub queue: Arc<Mutex<Queue>>,
    worker: Worker,
}

impl Pusher {
    pub fn start(server: Pyroscope) -> io::Result<Self> {
        let queue = Arc::<Mutex<Queue>>::default();
        let mut sender = Sender { server, queue: Arc::clone(&queue), is_failing: false };
        Ok(Self { queue, worker: Worker::start("corkscrews-push", move |stop| sender.work(&stop))? })
    }

    /// Once the recording has ended. What cannot be sent soon is dropped.
    pub fn finish(mut self) {
        self.worker.stop_within(FAREWELL);
        let Queue { backlog, is_sending } = &mut *self.queue.lock();
        let lost = backlog.dropped + std::mem::take(&mut backlog.waiting).len() as u64 + u64::from(*is_sending);
        if lost > 0 {
            os::warn(&format!(
                "{lost} {} dropped, and not pushed",
                if lost == 1 { "period was" } else { "periods were" }
            ));
        }
    }
}

impl Drop for Pusher {
    fn drop(&mut self) {
        self.worker.stop_within(0);
    }
}

struct Sender {
    server: Pyroscope,
    queue: Arc<Mutex<Queue>>,
    is_failing: bool,
}

impl Sender {
    fn work(&mut self, stop: &Stop) {
        loop {
            let is_last = stop.after(LOOK_EVERY);
            while let Some(period) = self.next() {
                let parts = profiles(&period.file, period.began);
                let is_whole = parts.is_ok_and(|parts| parts.iter().all(|part| self.deliver(part, &period, stop)));
                self.queue.lock().backlog.dropped += u64::from(!is_whole);
            }
            if is_last {
                return;
            }
        }
    }

    fn next(&self) -> Option<Period> {
        let mut queue = self.queue.lock();
        let period = queue.backlog.waiting.pop_front();
        queue.is_sending = period.is_some();
        period
    }

    /// It warns once for each outage.
    fn deliver(&mut self, profile: &[u8], period: &Period, stop: &Stop) -> bool {
        let mut tries_at_end = FAREWELL / LOOK_EVERY;
        for attempt in 0.. {
            let outcome = self.server.send(profile, period.began, period.began + period.length);
            let was_failing = std::mem::replace(&mut self.is_failing, outcome.is_err());
            let Err(failure) = outcome else {
                if was_failing {
                    os::warn(&format!("pushing again; periods dropped so far: {}", self.queue.lock().backlog.dropped));
                }
                return true;
            };
            if !was_failing {
                let next = if failure.is_lasting { "dropping" } else { "retrying" };
                os::warn(&format!("cannot push ({}); {next}", failure.reason));
            }
            if failure.is_lasting || os::unix_time() - period.began > OLDEST || tries_at_end == 0 {
                break;
            }
            if stop.after((LOOK_EVERY << attempt.min(10)).min(LONGEST_WAIT)) {
                std::thread::sleep(os::duration(LOOK_EVERY));
                tries_at_end -= 1;
            }
        }
        false
    }
}
