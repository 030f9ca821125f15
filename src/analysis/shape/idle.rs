//! Tells waiting for work from waiting during work.

use rustc_hash::FxHashMap;

use crate::analysis::units::Index;
use crate::model::{Profile, Sample, StackId, State};
use crate::{MILLISECOND, Nanos};

/// A thread that spends this much of its time in one wait may be parked there.
const PARKED_SHARE: f64 = 0.9;
/// A sample can seem to begin a little early.
const SHORTEST_OVERLAP: Nanos = 2 * MILLISECOND;

#[derive(Clone, Copy, PartialEq)]
enum Wait {
    /// Their own samples show the work.
    ForThreads,
    /// The same, if they were recorded.
    ForProcesses,
    ForWork,
    Sleep,
    Other,
}

fn wait_in(method: &str) -> Wait {
    match method.rsplit_once(['#', '.']).unwrap_or_default() {
        ("Thread", "join" | "value") => Wait::ForThreads,
        ("Process" | "Process::Status", "wait" | "wait2" | "waitpid" | "waitpid2" | "waitall") => Wait::ForProcesses,
        ("Thread::Queue" | "Thread::SizedQueue", "pop")
        | ("Thread::Mutex", "sleep")
        | ("Thread::ConditionVariable", "wait")
        | ("Monitor", "wait_for_cond")
        | ("IO" | "Kernel" | "NIO::Selector", "select")
        | ("Thread", "stop")
        | (_, "accept") => Wait::ForWork,
        ("Kernel", "sleep") => Wait::Sleep,
        _ => Wait::Other,
    }
}

/// For each thread, whether another lived at the same time. Those of other runs did not.
fn have_company(profile: &Profile) -> Vec<bool> {
    let mut lives: Vec<_> = (0..profile.threads.len()).map(|thread| (Nanos::MAX, 0, thread)).collect();
    for sample in &profile.samples {
        let (from, to, _) = &mut lives[sample.thread as usize];
        (*from, *to) = ((*from).min(sample.at - sample.weight + SHORTEST_OVERLAP), (*to).max(sample.at));
    }
    lives.sort_unstable();
    let (mut have_company, mut last_to_end) = (vec![false; lives.len()], None);
    for (from, to, thread) in lives {
        if let Some((_, other)) = last_to_end.filter(|(end, _)| from < to.min(*end)) {
            (have_company[thread], have_company[other]) = (true, true);
        }
        last_to_end = last_to_end.max(Some((to, thread)));
    }
    have_company
}

/// When each process had its first and last sample.
fn process_lives(profile: &Profile) -> FxHashMap<u32, (Nanos, Nanos)> {
    let mut lives = FxHashMap::default();
    for sample in &profile.samples {
        let (from, to) = lives.entry(profile.threads[sample.thread as usize].pid).or_insert((Nanos::MAX, 0));
        (*from, *to) = ((*from).min(sample.at - sample.weight), (*to).max(sample.at));
    }
    lives
}

/// Removes the idle samples, and returns them. A thread that is alone is never idle, and nor is a
/// wait inside a request or job, or for a command.
pub fn take(profile: &mut Profile) -> Vec<Sample> {
    let (stacks, have_company) = (&profile.stacks, have_company(profile));
    let waits: Vec<_> = stacks.frames().iter().map(|frame| wait_in(&frame.name)).collect();
    let has_application = stacks.derive(false, |above, _, node| above || stacks.frame(node.frame).in_scope);
    let knows_application = has_application.contains(&true);
    let runs_command =
        stacks.derive(false, |above, _, node| above || stacks.frame(node.frame).name.starts_with("Open3"));
    let (units, processes) = (Index::of(profile), process_lives(profile));
    let is_serving = !profile.units.is_empty();
    let mut serves = vec![false; profile.threads.len()];
    profile.units.iter().for_each(|unit| serves[unit.thread as usize] = true);
    let is_wait = |sample: &Sample| {
        matches!(sample.state, State::LockWait | State::OutsideWait | State::GvlWait)
            && have_company[sample.thread as usize]
            && !runs_command[sample.stack.index()]
            && units.unit_at(sample.thread, sample.middle()).is_none()
    };

    let mut lives = vec![0; profile.threads.len()];
    let mut stays = FxHashMap::<(u32, StackId), (Nanos, u64)>::default();
    // For each read, how much longer recorded threads and processes kept it waiting than anything else did.
    let mut for_peers = FxHashMap::<StackId, Nanos>::default();
    for sample in &profile.samples {
        lives[sample.thread as usize] += sample.weight;
        if stacks.node(sample.stack).is_some_and(|top| stacks.frame(top.frame).receives()) {
            match sample.state {
                State::LockWait => *for_peers.entry(sample.stack).or_default() += sample.weight,
                State::OutsideWait if sample.count > 0 => *for_peers.entry(sample.stack).or_default() -= sample.weight,
                _ => {}
            }
        }
        if is_wait(sample) && sample.state != State::GvlWait {
            let (time, ended) = stays.entry((sample.thread, sample.stack)).or_default();
            (*time, *ended) = (*time + sample.weight, ended.saturating_add(sample.count));
        }
    }
    let is_idle = |sample: &mut Sample| {
        let wait = stacks.node(sample.stack).map_or(Wait::Other, |node| waits[node.frame.0 as usize]);
        // A request that the recording cut short has no unit, so a serving thread's other waits still count.
        let is_own_loop = !has_application[sample.stack.index()]
            && match wait {
                Wait::ForWork | Wait::Sleep => knows_application || is_serving,
                _ => is_serving && !serves[sample.thread as usize],
            };
        if !is_wait(sample) || is_own_loop || sample.state == State::GvlWait {
            return is_wait(sample) && is_own_loop;
        }
        let (time, ended) = stays.get(&(sample.thread, sample.stack)).copied().unwrap_or_default();
        let is_parked = time as f64 >= PARKED_SHARE * lives[sample.thread as usize] as f64;
        let (pid, middle) = (profile.threads[sample.thread as usize].pid, sample.middle());
        match wait {
            Wait::ForThreads => true,
            Wait::Other if for_peers.get(&sample.stack).is_some_and(|time| *time > 0) => true,
            Wait::ForProcesses => {
                processes.iter().any(|(other, (from, to))| *other != pid && (*from..=*to).contains(&middle))
            }
            Wait::ForWork => is_parked,
            Wait::Sleep | Wait::Other => is_parked && ended == 0,
        }
    };
    profile.samples.extract_if(.., is_idle).collect()
}
