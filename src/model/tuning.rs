//! Every constant that trades speed, accuracy and intrusion against each other.

use crate::{MICROSECOND, MILLISECOND, Nanos, SECOND};

pub const DEFAULT_SAMPLE_PERIOD: Nanos = MILLISECOND;
/// The monitor ticks no faster, whatever the period is set to.
pub const SHORTEST_SAMPLE_PERIOD: Nanos = 50 * MICROSECOND;

/// Linux lets a sleep run this much over. Pauses ask for that much less.
pub const TIMER_SLACK: Nanos = 50 * MICROSECOND;
/// A smaller debt is carried forward, since a sleep cannot be that short.
pub const SMALLEST_PAUSE: Nanos = 80 * MICROSECOND;
/// A paused thread looks this often for an interrupt or the end of the experiment.
pub const PAUSE_SLICE: Nanos = 5 * MILLISECOND;
/// The longest that one pause keeps the GVL, and so holds up a signal handler.
pub const LONGEST_PAUSE_WITH_GVL: Nanos = 20 * MILLISECOND;

/// How long to watch a program before choosing targets.
pub const WATCH: Nanos = 300 * MILLISECOND;
/// The least virtual time dropped after a switch, while queues settle.
pub const SHORTEST_SETTLING: Nanos = 50 * MILLISECOND;
/// The most, however slow the program's cycle.
pub const LONGEST_SETTLING: Nanos = 10 * SECOND;
/// A measurement lasts this many settling periods.
pub const WINDOW_PER_SETTLING: Nanos = 3;
/// A measurement that sees no visit for this long, or for ten usual gaps, is cut off.
pub const PATIENCE: Nanos = 2 * SECOND;

/// The speedup at which targets are ranked.
pub const RANKING_SPEEDUP: u8 = 50;
/// The speedups that draw a curve.
pub const CURVE_SPEEDUPS: [u8; 3] = [25, 50, 75];
/// Experiments that share one baseline. More would put them too far from it in time.
pub const EXPERIMENTS_PER_BLOCK: usize = 2;
/// Every target gets this many experiments before its results steer the planner.
pub const FIRST_EXPERIMENTS: usize = 3;
/// The most that are replayed, and of those the most that are tested: when replay has chosen, and
/// when it could not.
pub const MOST_CANDIDATES: usize = 40;
pub const MOST_LEADERS: usize = 3;
pub const MOST_UNSCREENED: usize = 12;
/// Code that is active for less of the time than this is not worth a replay, or an experiment.
pub const SMALLEST_CANDIDATE_SHARE: f64 = 0.004;
pub const SMALLEST_TESTED_SHARE: f64 = 0.02;

/// Before any experiment, the program is left alone for this many visits, and within these times.
pub const VISITS_FOR_REPLAY: u64 = 100;
pub const SHORTEST_REPLAY_WATCH: Nanos = 1200 * MILLISECOND;
pub const LONGEST_REPLAY_WATCH: Nanos = 30 * SECOND;
/// It is left alone again each time that the run has grown this many times longer.
pub const REPLAY_AGAIN_AT: Nanos = 4;
/// The ranking speedup comes first.
pub const REPLAYED_SPEEDUPS: [u8; 4] = [RANKING_SPEEDUP, 25, 75, 100];
/// A replay's spread is taken between this many parts of the recording, of at least so many visits.
pub const REPLAY_BLOCKS: usize = 8;
pub const FEWEST_IN_BLOCK: usize = 3;
pub const FEWEST_JOBS: usize = 16;
/// In percent: how far the unchanged replay may be from the recording.
pub const FAITHFUL_WITHIN: f64 = 10.0;
/// What a replay cannot see, such as caches and the machine's drift: these points of gain, and this share of the gain.
/// That is about twice its root mean square error on `bench/truth`, and is checked on `bench/truth/unfitted`.
pub const MODEL_ERROR: f64 = 1.5;
pub const MODEL_ERROR_SHARE: f64 = 0.06;
/// The same, for a whole run.
pub const WHOLE_ERROR: f64 = 0.8;
pub const WHOLE_ERROR_SHARE: f64 = 0.08;
/// The same, for a live experiment, whose pauses are never quite the speedup that they stand for.
pub const EXPERIMENT_ERROR: f64 = 0.7;
pub const EXPERIMENT_ERROR_SHARE: f64 = 0.04;
/// CRuby's, for a thread that another queues behind.
pub const TIME_SLICE: Nanos = 100 * MILLISECOND;
/// A wait that burns this share of a core is work in native code.
pub const NATIVE_FROM: f64 = 0.5;
/// Threads that are not waiting for a request or job for this share of the time have all the work that they can take.
pub const SATURATED_FROM: f64 = 0.7;
/// Jobs that wait for one another for more of their time than this are replayed in their recorded order.
pub const MOST_BLOCKED: f64 = 0.1;

/// Of any planned throughput, and more for each doubling of the recorded threads or workers.
pub const PLAN_ERROR: f64 = 0.04;
pub const PLAN_ERROR_PER_DOUBLING: f64 = 0.04;
/// A smaller setting is preferred when it gives this share of the best.
pub const NEARLY_BEST: f64 = 0.95;
/// A load under which the threads did this share of what they could has measured their capacity.
pub const FULL_LOAD: f64 = 0.9;
/// A latency at a given rate is taken from at least this many arrivals.
pub const FEWEST_ARRIVALS: usize = 3000;

/// Requests that take this long are too few to count, so a trial measures the work done inside them.
pub const SLOW_CYCLE: Nanos = 200 * MILLISECOND;
pub const SETTLING_FOR_WORK: Nanos = 60 * MILLISECOND;
pub const WINDOW_FOR_WORK: Nanos = 400 * MILLISECOND;
/// One block in this many tries fewer threads, where this share of the time has a thread with the GVL.
pub const FEWER_THREADS_EVERY: usize = 3;
pub const FEWER_THREADS_FROM: f64 = 0.7;

/// A change pays when its whole interval is above this gain, in percent.
pub const PAYS_ABOVE: f64 = 1.0;
/// And when its gain is at least this. Below it, a change may be cleared.
pub const LEAST_PAYING: f64 = 2.0;
/// A change that does not pay gains nothing when its whole interval is below this.
pub const NO_GAIN_BELOW: f64 = 4.0;
/// A target that replay has screened gets no more, since they would only slow the program.
pub const MOST_EXPERIMENTS: usize = 24;
/// Nor do fewer threads get more trials.
pub const MOST_THREAD_TRIALS: usize = 6;
/// No verdict rests on fewer experiments.
pub const FEWEST_FOR_VERDICT: usize = 3;

/// Waits shorter than this many periods are sampled rather than all walked. Choosing targets needs
/// no finer picture.
pub const WAIT_GRID_PERIODS: Nanos = 5;

/// A control trial pauses every thread for this many percent of the time.
pub const CONTROL_PAUSE: u8 = 25;
/// A control whose whole interval is above this gain shows that pauses do not hold the program back.
pub const CONTROL_TOLERANCE: f64 = 5.0;
/// One block in this many has a control: at first, while it is in doubt, and after that.
pub const CONTROL_EVERY: [usize; 3] = [2, 4, 16];

/// With this share of requests or jobs failing, a report leads with that, and gives no verdict.
pub const MANY_FAILURES: f64 = 0.2;
/// A thread that holds the GVL and gets less of a core than this was kept from running.
pub const FAIR_SHARE: f64 = 0.85;
/// A progress point that is visited over this share of a run leads its report.
pub const THROUGHOUT: f64 = 0.8;
/// Past this gain, what was never a bottleneck may become one.
pub const LARGE_GAIN: f64 = 20.0;
/// A target seen in less of the run than this belongs to one phase of it.
pub const ONE_PHASE_BELOW: f64 = 0.8;
/// A process with fewer spans than this in flight, and a GVL less busy than this, is mostly idle.
pub const IDLE_BELOW: f64 = 0.5;

/// A statement is repeated once a request, job, example or run sends it this often from one line.
pub const MANY_QUERIES: u32 = 4;
/// The one query of a batch costs as much as this many of those that it replaces.
pub const BATCH_COST: f64 = 1.5;
/// Handing a batch's records to their owners costs this many times what making them does.
pub const BATCH_COST_PER_RECORD: f64 = 0.5;
/// What looking a result up takes: in a hash, and in a cache that copies it.
pub const MEMO_LOOKUP: Nanos = 300;
pub const CACHE_LOOKUP: Nanos = 15 * MICROSECOND;
/// No fix rests on fewer repeated calls, nor a cache on fewer requests or jobs.
pub const FEWEST_REPEATS: u64 = 4;
/// A fix that gains less, in percent, is not listed: for a server, and for a whole run, where few calls are watched.
pub const SMALLEST_FIX: [f64; 2] = [0.25, 1.0];
/// Of a fix's gain: how far the real change may be from what was replayed for it.
pub const FIX_ERROR_SHARE: f64 = 0.15;
/// A smaller table needs no index.
pub const LARGE_TABLE: u64 = 2000;
/// The share of a process's time that watching for repeated calls may take: in a run that is replayed, and outside the replay.
pub const LIGHT_WATCH_SHARE: f64 = 0.01;
pub const CLOSE_WATCH_SHARE: f64 = 0.2;
/// A method with less of the time is not watched, and no more than so many are.
pub const SMALLEST_WATCHED_SHARE: f64 = 0.003;
pub const MOST_WATCHED: usize = 160;
/// In a run that is replayed, it needs this share and this time.
pub const SMALLEST_LIGHTLY_WATCHED: (f64, Nanos) = (0.01, 6 * MILLISECOND);
/// A server is watched for this many requests or jobs, and within these times.
pub const VISITS_FOR_WATCH: u64 = 100;
pub const WATCH_TIMES: [Nanos; 2] = [2 * SECOND, 15 * SECOND];
/// Watching discards JIT code, and nothing after that is replayed. So under a JIT the replay first gets this much.
pub const REPLAY_BEFORE_WATCH: Nanos = 8 * SECOND;
/// A shorter wait or pause is no row of a waterfall.
pub const SHORTEST_INTERVAL: Nanos = 100 * MICROSECOND;
/// Under `watch`: the share of the time in requests that watching for repeated calls may take, and the least
/// time that gets a method watched.
pub const LIVE_WATCH_SHARE: f64 = 0.02;
pub const SHORTEST_WATCHED_LIVE: Nanos = 3 * MILLISECOND;

/// A comparison runs at least this many pairs. It may stop at these counts, and at each doubling of the last.
pub const FEWEST_PAIRS: usize = 3;
pub const LOOKS: [usize; 5] = [5, 8, 12, 18, 30];
/// The chance that an interval misses: at each of those looks, and when the budget ends.
pub const MISS_AT_LOOK: f64 = 0.005;
pub const MISS_AT_LAST: f64 = 0.03;
/// An answer is clear when its margin is within these points, or this share of the change.
pub const CLEAR_MARGIN: f64 = 1.0;
pub const CLEAR_SHARE: f64 = 0.1;
/// This share of a server's first requests finds its caches cold.
pub const COLD_SHARE: f64 = 0.2;
/// A variant has more errors from this many standard errors on, and other answers from this share on.
pub const MORE_ERRORS_FROM: f64 = 3.0;
pub const OTHER_ANSWERS_FROM: f64 = 0.2;
/// A method has moved when it has this share of the change, by an interval that misses no more often than this.
pub const MOVED_SHARE: f64 = 0.2;
pub const MISS_FOR_METHOD: f64 = 0.01;
/// It is not listed when one that it calls has this share of its change.
pub const EXPLAINED_BY_CALLEE: f64 = 0.7;
/// On a shared core, these changes get a warning: in waits and in when it ends, as shares of the CPU time, and in
/// parallelism.
pub const NOTABLE_WAITS: f64 = 0.01;
pub const NOTABLE_LAG: f64 = 0.05;
pub const NOTABLE_PARALLELISM: f64 = 0.2;
/// How often what works at once is counted.
pub const PARALLEL_SLOT: Nanos = 10 * MILLISECOND;

/// One run's time differs from another's by this share, however steady each is within itself.
pub const NOISE_BETWEEN_RUNS: f64 = 0.05;
/// The machine's speed has changed when at least so many of the methods with this share of the time have moved alike,
/// by at least this much.
pub const FEWEST_ALIKE: usize = 5;
pub const ALIKE_SHARE: f64 = 0.7;
pub const TELLING_SHARE: f64 = 0.01;
pub const LEAST_MACHINE_CHANGE: f64 = 0.1;
/// A slower machine slows one method more than another, by up to this share.
pub const ALIKE_WITHIN: f64 = 0.2;

/// `tune` tries its variants at most this often, and confirms the leader on so many fresh pairs.
pub const MOST_ROUNDS: usize = 6;
pub const CONFIRMING_PAIRS: std::ops::RangeInclusive<usize> = 3..=6;
/// Its runs warm up for this share of the time in which the first one made progress.
pub const WARM_SHARE: f64 = 0.25;
