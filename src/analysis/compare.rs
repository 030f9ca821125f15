//! The real change between two variants of a command, from runs in pairs.

mod answers;
mod cautions;
mod figures;
mod moved;
mod outcome;
mod run;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::model::tuning::{CLEAR_MARGIN, CLEAR_SHARE, FEWEST_PAIRS, LOOKS, MISS_AT_LAST, MISS_AT_LOOK};
use crate::model::{Measurement, Point};
use crate::stats::MISS;
use crate::{Error, Nanos, Result};
use answers::Answers;
use figures::Series;
pub use figures::{Change, Measure};
pub use moved::Moved;
use moved::Movements;
pub use outcome::{CostChange, Ending, Gate, Outcome, PointChange, RouteChange, Verdict};
pub use run::{Run, Timing};

/// What the user asked of a comparison.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Terms {
    /// A number that was fixed beforehand.
    pub pairs: Option<usize>,
    pub budget: Nanos,
    /// Both variants share one core at the same time.
    pub together: bool,
    pub has_load: bool,
    /// The recording ends before the program does.
    pub is_cut: bool,
    pub thresholds: Vec<Threshold>,
    /// The commit that is the old variant.
    pub base: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Threshold {
    /// With none, it is of the time.
    pub measure: Option<Measure>,
    pub percent: f64,
}

/// Keeps a few figures of each pair, and none of its recordings.
#[derive(Default)]
pub struct Comparison {
    terms: Terms,
    whole: Series,
    /// For each request, job or example.
    each: Series,
    routes: BTreeMap<String, (u64, Series)>,
    /// `request` or `job`, for a server.
    serves: Option<String>,
    /// Each route's variants, as bits.
    seen_routes: BTreeMap<String, u8>,
    points: Vec<(Point, Vec<[Measurement; 2]>)>,
    answers: [Answers; 2],
    movements: Movements,
    waits: Vec<cautions::Waits>,
    warnings: BTreeSet<String>,
}

impl Comparison {
    pub fn new(terms: Terms) -> Self {
        Self { terms, ..Self::default() }
    }

    pub fn warn(&mut self, text: String) {
        self.warnings.insert(text);
    }

    /// A run of the old variant, and one of the new. It fails once the new one is known to be broken.
    pub fn add(&mut self, runs: [Run; 2]) -> Result<()> {
        let [old, new] = &runs;
        self.answers.iter_mut().zip(&runs).for_each(|(answers, run)| answers.add(&run.answers));
        answers::check(&self.answers)?;
        if self.whole.is_empty() {
            self.serves = old.serves.clone().filter(|_| new.serves.is_some());
            self.points = old.points.iter().map(|it| (it.point.clone(), Vec::new())).collect();
        }
        self.warnings.extend(runs.iter().flat_map(|run| run.warnings.clone()));
        self.whole.push([old.whole, new.whole]);
        for (point, pairs) in &mut self.points {
            let [old, new] = runs.each_ref().map(|run| run.points.iter().find(|it| it.point == *point).cloned());
            pairs.extend(old.zip(new).map(<[_; 2]>::from));
        }
        let mix = run::mix(&runs);
        self.add_routes(&runs, &mix);
        if self.serves.is_none() || !mix.is_empty() {
            let mix = self.serves.as_ref().map(|_| &mix);
            self.movements.add(runs.each_ref().map(|run| run.methods(mix)));
            self.waits.push(runs.each_ref().map(|run| run.waits(mix)));
        }
        self.thresholds().try_for_each(|(measure, _)| self.check_measured(measure))
    }

    fn add_routes(&mut self, runs: &[Run; 2], mix: &run::Mix) {
        self.each.extend((!mix.is_empty()).then(|| runs.each_ref().map(|run| run.for_each_unit(mix))));
        for name in mix.keys() {
            let ([old, new], (count, series)) =
                (runs.each_ref().map(|run| &run.routes[name]), self.routes.entry(name.clone()).or_default());
            *count += old.count + new.count;
            series.push([old.means, new.means]);
        }
        for (side, run) in runs.iter().enumerate() {
            run.routes.keys().for_each(|name| *self.seen_routes.entry(name.clone()).or_default() |= 1 << side);
        }
    }

    fn check_measured(&self, measure: Measure) -> Result<()> {
        let reason = match self.series(measure).values(measure).is_empty() {
            false => return Ok(()),
            true if self.serves.is_some() && self.each.is_empty() => "the variants answered no route in common",
            true if self.terms.is_cut => "--duration ends the recording early",
            true => "no Ruby process was recorded in one variant or both",
        };
        Err(Error::Unanswerable(format!("the threshold for {} cannot be checked, because {reason}", measure.key())))
    }

    /// `spent` is all the time so far, and `pair` what one more would take.
    pub fn wants_pair(&self, spent: Nanos, pair: Nanos) -> bool {
        let count = self.whole.len();
        match self.terms.pairs {
            Some(fixed) => count < fixed,
            None => count < FEWEST_PAIRS || (!self.is_clear() && spent + pair <= self.terms.budget),
        }
    }

    /// It is asked only at a few counts, since each look is a chance to be fooled.
    fn is_clear(&self) -> bool {
        let (count, last) = (self.whole.len(), LOOKS[LOOKS.len() - 1]);
        let is_look = LOOKS.contains(&count) || (count.is_multiple_of(last) && (count / last).is_power_of_two());
        let change = |measure| self.change(measure, MISS_AT_LOOK);
        let is_narrow = |it: Change| it.high - it.change <= CLEAR_MARGIN.max(CLEAR_SHARE * it.change.abs());
        let is_settled = |(measure, limit)| change(measure).is_some_and(|it| Verdict::of(&it, limit).is_known());
        is_look && change(self.time()).is_some_and(is_narrow) && self.thresholds().all(is_settled)
    }

    fn time(&self) -> Measure {
        if self.terms.together { Measure::Cpu } else { Measure::Wall }
    }

    fn thresholds(&self) -> impl Iterator<Item = (Measure, f64)> {
        self.terms.thresholds.iter().map(|it| (it.measure.unwrap_or(self.time()), it.percent))
    }

    /// A server does more under a load when it is faster, so its whole run says little.
    fn series(&self, measure: Measure) -> &Series {
        if self.serves.is_some() && measure != Measure::PeakMemory { &self.each } else { &self.whole }
    }

    fn change(&self, measure: Measure, miss: f64) -> Option<Change> {
        self.series(measure).change(measure, miss)
    }

    /// The chances of a miss, over all the ways to end, come to about that of an ordinary interval.
    fn ending(&self, is_interrupted: bool) -> (Ending, f64) {
        match self.terms.pairs {
            _ if is_interrupted => (Ending::Interrupted, MISS_AT_LOOK),
            Some(_) => (Ending::Pairs, MISS),
            None if self.is_clear() => (Ending::Clear, MISS_AT_LOOK),
            None => (Ending::Budget, MISS_AT_LAST),
        }
    }

    pub fn outcome(&self, is_interrupted: bool) -> Outcome {
        let (ending, miss) = self.ending(is_interrupted);
        let gate = |(name, threshold)| {
            let verdict = self.change(name, miss).map_or(Verdict::CantTell, |it| Verdict::of(&it, threshold));
            Gate { name, threshold, verdict }
        };
        let served = self.serves.is_some();
        let (each, time) = (served.then_some(&self.each), self.change(self.time(), miss));
        let hidden =
            if self.terms.together { cautions::of_one_core(&self.whole, each, &self.waits) } else { Vec::new() };
        let has_changed = !hidden.is_empty() || time.is_some_and(|it| it.is_known());
        let whole_run = self.whole.values(Measure::Wall).into_iter().map(PointChange::whole_run).collect();
        let points = self.points.iter().cloned().chain((!served).then_some((Point::whole_run(), whole_run)));
        let cautions = [answers::warnings(&self.answers), hidden, self.unmatched()].concat();
        Outcome {
            kind: "compare",
            warnings: cautions.into_iter().chain(self.warnings.iter().cloned()).collect(),
            base: self.terms.base.clone(),
            pairs: self.whole.len(),
            together: self.terms.together,
            ending,
            per: self.serves.clone().unwrap_or_else(|| "run".into()),
            time: self.time(),
            measures: Measure::OF_RUNS.into_iter().filter_map(|measure| self.change(measure, miss)).collect(),
            whole_run: self.whole.changes(&Measure::OF_RUNS, miss),
            routes: if served { self.route_changes(miss) } else { Vec::new() },
            points: points.filter_map(|(point, pairs)| PointChange::of(point, &pairs, miss)).collect(),
            per_request: CostChange::all(&self.each, miss),
            methods: if has_changed { self.movements.moved() } else { Vec::new() },
            gates: self.thresholds().map(gate).collect(),
        }
    }

    /// The dearest first.
    fn route_changes(&self, miss: f64) -> Vec<RouteChange> {
        let route = |(name, (count, series)): (&String, &(u64, Series))| RouteChange {
            name: name.clone(),
            count: *count,
            measures: series.changes(&Measure::OF_UNITS, miss),
        };
        let mut routes: Vec<_> = self.routes.iter().map(route).filter(|it| !it.measures.is_empty()).collect();
        routes.sort_by_key(|it| Reverse(it.measures[0].after.saturating_mul(it.count as i64)));
        routes
    }

    fn unmatched(&self) -> Vec<String> {
        match self.serves {
            Some(_) => cautions::of_routes(&self.seen_routes),
            None if self.terms.has_load => vec![cautions::NO_REQUESTS.into()],
            None => Vec::new(),
        }
    }
}
