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
pub const MOST_CANDIDATES: usize = 12;
/// Code that is active for less of the time than this is not worth an experiment.
pub const SMALLEST_CANDIDATE_SHARE: f64 = 0.02;

/// A change pays when its whole interval is above this gain, in percent.
pub const PAYS_ABOVE: f64 = 1.0;
/// A change that does not pay gains nothing when its whole interval is below this.
pub const NO_GAIN_BELOW: f64 = 4.0;
/// Or below this, and one part in `NEGLIGIBLE_BESIDE_BEST` of the best gain.
pub const NEGLIGIBLE_BELOW: f64 = 8.0;
pub const NEGLIGIBLE_BESIDE_BEST: f64 = 4.0;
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
