//! The postponed job: where a thread takes its sample and pays its debt.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::runtime::activity::Phase;
use corkscrews_core::runtime::ledger::Waker;

use super::{ENGINE, lifecycle, pause, threads};
use crate::os;
use crate::vm::{Job, Safepoint, Task};

static JOB: Job = Job::new();
/// The monitor has asked for a sample that the VM has not taken yet.
static REQUESTED: AtomicBool = AtomicBool::new(false);

pub fn register(at: Safepoint) -> bool {
    JOB.register::<Visit>(at)
}

pub fn trigger() {
    JOB.trigger();
}

pub fn request_sample() {
    ENGINE.counters.monitor_requests.add(1);
    ENGINE.counters.monitor_requests_missed.add(REQUESTED.swap(true, Relaxed).into());
    trigger();
}

struct Visit;

impl Task for Visit {
    fn run(at: Safepoint) {
        REQUESTED.store(false, Relaxed);
        lifecycle::tend(at);
        let gvl = at.gvl();
        let Some(context) = threads::current(&gvl) else { return };
        if context.activity.phase() != Phase::Running {
            // CRuby announced a wait and then abandoned it, with no event to say so.
            let (now, ledger) = (os::now(), ENGINE.ledger());
            ledger.ready(&context.account, now, Waker::Peer);
            ledger.resume(&context.account, now);
            ENGINE.activity.resume(&context.activity, now);
        }
        ENGINE.activity.interrupt(|| {
            lifecycle::with_sampler(gvl, |sampler| sampler.sample(at, context));
            os::now()
        });
        pause::pay_due(at, context);
    }
}
