//! What a comparison found, as its JSON has it.

use serde::Serialize;

use super::figures::{Change, Measure, Series};
use super::moved::Moved;
use crate::Nanos;
use crate::experiment::estimate::{self, Estimate, Pair};
use crate::model::{Measurement, Point};

#[derive(Serialize)]
pub struct Outcome {
    pub kind: &'static str,
    pub warnings: Vec<String>,
    pub base: Option<String>,
    pub pairs: usize,
    pub together: bool,
    pub ending: Ending,
    /// What `measures` and `methods` are of: `run`, `request` or `job`.
    pub per: String,
    /// The measure that stands for time.
    pub time: Measure,
    pub measures: Vec<Change>,
    pub whole_run: Vec<Change>,
    pub routes: Vec<RouteChange>,
    pub points: Vec<PointChange>,
    /// What a request, job or example costs.
    pub per_request: Vec<CostChange>,
    pub methods: Vec<Moved>,
    pub gates: Vec<Gate>,
}

impl Outcome {
    pub fn measure(&self, name: Measure) -> Option<&Change> {
        self.measures.iter().find(|it| it.name == name)
    }
}

/// Why no more pairs were run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Clear,
    Budget,
    Pairs,
    Interrupted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    CantTell,
    Fail,
}

impl Verdict {
    pub fn of(change: &Change, threshold: f64) -> Self {
        match () {
            () if change.low > threshold => Self::Fail,
            () if change.high <= threshold => Self::Pass,
            () => Self::CantTell,
        }
    }

    pub fn is_known(self) -> bool {
        self != Self::CantTell
    }
}

#[derive(Serialize)]
pub struct Gate {
    pub name: Measure,
    pub threshold: f64,
    pub verdict: Verdict,
}

#[derive(Serialize)]
pub struct RouteChange {
    pub name: String,
    /// In both variants and all pairs.
    pub count: u64,
    pub measures: Vec<Change>,
}

#[derive(Serialize)]
pub struct CostChange {
    /// `cpu_ns`, `queries` or `objects`.
    pub name: &'static str,
    pub before: f64,
    pub after: f64,
    /// Percent less, with its interval.
    pub gain: f64,
    pub low: f64,
    pub high: f64,
}

impl CostChange {
    pub(super) fn all(each: &Series, miss: f64) -> Vec<Self> {
        let cost = |(measure, name)| {
            let (it, [before, after]) = (each.change(measure, miss)?, each.means(measure));
            Some(Self { name, before, after, gain: -it.change, low: -it.high, high: -it.low })
        };
        let names = [(Measure::Cpu, "cpu_ns"), (Measure::Queries, "queries"), (Measure::Objects, "objects")];
        names.into_iter().filter_map(cost).collect()
    }
}

#[derive(Serialize)]
pub struct PointChange {
    #[serde(flatten)]
    pub point: Point,
    /// The mean time for each visit.
    pub before_ns: i64,
    pub after_ns: i64,
    /// Percent less time for each visit, with its interval.
    pub gain: f64,
    pub low: f64,
    pub high: f64,
    pub pairs: usize,
    /// While the interval holds zero: about how many more would settle a change of this size.
    pub more_pairs: Option<usize>,
}

impl PointChange {
    pub(super) fn whole_run(walls: (f64, f64)) -> [Measurement; 2] {
        [walls.0, walls.1].map(|wall| Measurement::new(Point::whole_run(), 1, wall as Nanos))
    }

    pub(super) fn of(point: Point, measured: &[[Measurement; 2]], miss: f64) -> Option<Self> {
        let pairs: Vec<_> =
            measured.iter().filter_map(|[old, new]| Pair::new(new, old, 0, estimate::Measure::Visits)).collect();
        let Estimate { gain, low, high, spread, .. } = Estimate::missing_by_chance(&pairs, miss)?;
        let [before_ns, after_ns] = [0, 1].map(|side| {
            let each = measured.iter().map(|pair| pair[side].time as f64 / pair[side].visits as f64);
            (each.sum::<f64>() / measured.len() as f64) as i64
        });
        let needed = ((2.0 * spread / gain).powi(2) as usize).saturating_add(3);
        let more_pairs = (low <= 0.0 && high >= 0.0).then(|| needed.saturating_sub(pairs.len()).max(1));
        Some(Self { more_pairs, point, before_ns, after_ns, gain, low, high, pairs: pairs.len() })
    }
}
