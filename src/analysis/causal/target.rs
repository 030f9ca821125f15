//! What replay and experiments show of one target at one point, and which of them decides.

use std::collections::BTreeMap;

use serde::Serialize;

use super::advice;
use super::replayed::Curve;
use super::tails::Effect;
use crate::Nanos;
use crate::experiment::estimate::{Estimate, Pair, Verdict};
use crate::experiment::planner::ranking_speedup;
use crate::experiment::times::{Holder, TargetTime, TargetTimes};
use crate::model::Target;
use crate::model::tuning::{FEWEST_FOR_VERDICT, RANKING_SPEEDUP};
use crate::replay::Prediction;
use crate::store::load::Recording;

/// A target seen in less of the run than this belongs to one phase of it.
const ONE_PHASE_BELOW: f64 = 0.8;

#[derive(Debug, Serialize)]
pub struct TargetResult {
    #[serde(skip)]
    pub target: Target,
    pub kind: &'static str,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub name: Option<String>,
    pub source: Option<String>,
    pub verdict: Verdict,
    /// The speedup that the verdict and the ranking speak of.
    pub speedup: u8,
    /// Both figures at that speedup, whichever decides.
    pub replayed: Option<CurvePoint>,
    pub tested: Option<CurvePoint>,
    /// With no verdict yet: about how much longer to run for one.
    pub more_ns: Option<Nanos>,
    /// The speedup past which little more is gained.
    pub flattens_at: Option<u8>,
    /// The curve is surely still rising at its end.
    pub keeps_rising: bool,
    /// The mean number of threads in it. This is how hot it looks, and no prediction.
    pub share: f64,
    /// The lock or pool that is usually held meanwhile.
    pub holds: Option<Holder>,
    pub waits_per_visit: Option<f64>,
    /// The better targets that share much of its time, as places in the list, from 0.
    pub overlaps: Vec<usize>,
    pub p50: Option<Effect>,
    pub p99: Option<Effect>,
    pub warnings: Vec<String>,
    pub curve: Vec<CurvePoint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Evidence {
    Experiment,
    Replay,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct CurvePoint {
    pub speedup: u8,
    pub gain: f64,
    pub low: f64,
    pub high: f64,
    pub experiments: usize,
    pub evidence: Evidence,
}

/// What is known of a target at one point.
pub(super) struct Findings<'a> {
    /// Its experiments by the steadiest measure that they have, and by the count of visits.
    pub pairs: [Option<&'a BTreeMap<u8, Vec<Pair>>>; 2],
    pub replayed: Option<&'a Curve>,
    /// How many targets had experiments.
    pub rivals: usize,
    /// The user asked for it to be tested.
    pub is_named: bool,
}

impl TargetResult {
    pub fn headline(&self) -> Option<&CurvePoint> {
        self.curve.iter().find(|point| point.speedup == self.speedup)
    }

    /// What pays comes first, then the greatest gains. One experiment is no estimate, and comes last.
    pub(super) fn rank(&self, other: &Self) -> std::cmp::Ordering {
        let key = |it: &Self| {
            it.headline().map_or((false, false, 0.0), |at| (at.is_estimate(), it.verdict == Verdict::Pays, at.gain))
        };
        key(other).partial_cmp(&key(self)).unwrap_or(std::cmp::Ordering::Equal)
    }

    pub(super) fn of(target: &Target, findings: &Findings, recording: &Recording, times: &TargetTimes) -> Option<Self> {
        let seen = times.targets.get(target).copied();
        let mut warnings: Vec<_> = advice::for_target(target, times).into_iter().collect();
        let phase = seen.and_then(|seen| Phase::of(&seen, recording)).filter(|_| findings.pairs[0].is_some());
        warnings.extend(phase.map(|phase| advice::one_phase(phase.share)));
        let estimates = estimates(findings, phase, &mut warnings);
        let tested: BTreeMap<_, _> =
            estimates.iter().map(|(&speedup, it)| (speedup, CurvePoint::tested(speedup, it))).collect();
        let replayed: BTreeMap<_, _> = findings
            .replayed
            .into_iter()
            .flatten()
            .map(|(&speedup, it)| (speedup, CurvePoint::replayed(speedup, it)))
            .collect();

        let speedups: Vec<_> = tested.keys().chain(replayed.keys()).copied().collect();
        let is_overruled = |speedup: &u8| {
            tested.get(speedup).zip(replayed.get(speedup)).is_some_and(|(it, other)| it.contradicts(other))
        };
        let is_contradicted = speedups.iter().any(is_overruled);
        if is_contradicted {
            warnings.push("An experiment contradicts the replay, so the experiment's figure stands.".into());
        }
        let decide = |speedup: &u8| match (tested.get(speedup), replayed.get(speedup).filter(|_| !is_contradicted)) {
            (Some(tested), Some(replayed)) => {
                Some(*if tested.prevails_over(replayed, findings.is_named) { tested } else { replayed })
            }
            (tested, replayed) => tested.or(replayed).copied(),
        };
        let curve: BTreeMap<_, _> = speedups.iter().filter_map(|speedup| Some((*speedup, decide(speedup)?))).collect();
        let speedup = ranking_speedup(curve.keys().copied()).unwrap_or(RANKING_SPEEDUP);
        let (verdict, curve) = (curve.get(&speedup)?.verdict(), curve.into_values().collect::<Vec<_>>());
        let more = estimates.get(&speedup).map(|it| it.experiments_needed() as f64 / it.experiments as f64 - 1.0);

        let frame = seen.and_then(|it| it.frame).map(|frame| recording.profile.stacks.frame(frame));
        let sent_at = seen
            .and_then(|it| it.sender)
            .map(|(frame, line)| (recording.profile.stacks.frame(frame).file.as_str(), line));
        let defined_at =
            frame.filter(|it| !it.file.is_empty() && !it.is_query()).map(|it| (it.file.as_str(), it.line.max(1)));
        let (file, line) = target.location().or(sent_at).or(defined_at).unzip();
        let source = file.zip(line).filter(|_| !matches!(target, Target::Template { .. }));
        Some(Self {
            target: target.clone(),
            kind: target.kind(),
            source: source.and_then(|(file, line)| Some(recording.source_line(file, line)?.trim().into())),
            file: file.map(String::from),
            line,
            name: match target {
                Target::Method { name } => Some(name.clone()),
                Target::Query { name, .. } | Target::Template { name } => {
                    Some(frame.map_or(name, |it| &it.name).clone())
                }
                Target::Gc => Some("GC".into()),
                Target::Threads { .. } => Some(target.label()),
                _ => frame.map(|frame| frame.name.clone()),
            },
            verdict,
            speedup,
            replayed: replayed.get(&speedup).copied(),
            tested: tested.get(&speedup).copied(),
            more_ns: more
                .filter(|_| verdict == Verdict::CantTell)
                .map(|more| (more * recording.duration as f64) as Nanos),
            flattens_at: flattens_at(&curve).filter(|_| verdict == Verdict::Pays),
            keeps_rising: keeps_rising(&curve),
            share: seen.map_or(0.0, |seen| times.share(&seen.presence)),
            holds: times.holders.get(target).cloned(),
            waits_per_visit: None,
            overlaps: Vec::new(),
            p50: None,
            p99: None,
            warnings,
            curve,
        })
    }
}

/// Work is in proportion to progress only while none of it is done for want of anything better, so
/// the count of visits has the last word.
fn estimates(findings: &Findings, phase: Option<Phase>, warnings: &mut Vec<String>) -> BTreeMap<u8, Estimate> {
    let [steady, counted] = findings.pairs.map(|pairs| {
        let estimate = |pairs: &[Pair]| {
            phase.map_or_else(|| Estimate::among(pairs, findings.rivals), |it| it.estimate(pairs, findings.rivals))
        };
        pairs
            .into_iter()
            .flatten()
            .filter_map(|(&speedup, pairs)| Some((speedup, estimate(pairs)?)))
            .collect::<BTreeMap<_, _>>()
    });
    let disagrees = |(speedup, it): (&u8, &Estimate)| {
        counted.get(speedup).is_some_and(|other| {
            other.experiments >= FEWEST_FOR_VERDICT && (other.high < it.low || it.high < other.low)
        })
    };
    if !steady.iter().any(disagrees) {
        return steady;
    }
    warnings.push("The work done and the count of visits disagree, so the count decides.".into());
    counted
}

impl CurvePoint {
    fn tested(speedup: u8, it: &Estimate) -> Self {
        Self::rounded(speedup, [it.gain, it.low, it.high], it.experiments, Evidence::Experiment)
    }

    fn replayed(speedup: u8, it: &Prediction) -> Self {
        Self::rounded(speedup, [it.gain, it.low, it.high], 0, Evidence::Replay)
    }

    fn rounded(speedup: u8, figures: [f64; 3], experiments: usize, evidence: Evidence) -> Self {
        let [gain, low, high] = figures.map(|value| (value * 100.0).round() / 100.0);
        Self { speedup, gain, low, high, experiments, evidence }
    }

    /// One experiment has no spread, so its interval is only a placeholder.
    pub fn is_estimate(&self) -> bool {
        self.experiments != 1
    }

    fn verdict(&self) -> Verdict {
        let has_enough = self.evidence == Evidence::Replay || self.experiments >= FEWEST_FOR_VERDICT;
        if has_enough { Verdict::of(self.low, self.high) } else { Verdict::CantTell }
    }

    fn contradicts(&self, replayed: &Self) -> bool {
        self.experiments >= FEWEST_FOR_VERDICT && (self.high < replayed.low || replayed.high < self.low)
    }

    /// Where the two agree, an experiment speaks only if it has something to add.
    fn prevails_over(&self, replayed: &Self, is_named: bool) -> bool {
        let is_sharper = self.high - self.low <= replayed.high - replayed.low;
        match (self.verdict(), replayed.verdict()) {
            (Verdict::CantTell, _) => false,
            (_, Verdict::CantTell) => true,
            (tested, replayed) => tested == replayed && (is_named || is_sharper),
        }
    }
}

/// The first speedup past which the curve surely falls short of a straight line, and no later point
/// has risen at a third of its rate so far.
fn flattens_at(curve: &[CurvePoint]) -> Option<u8> {
    // Removal takes hand-offs away too, so it lies on no line with the rest.
    let curve: Vec<_> = curve.iter().filter(|it| it.is_estimate() && (1..100).contains(&it.speedup)).collect();
    let flattens = |&(index, point): &(usize, &&CurvePoint)| {
        let straight = |to: &CurvePoint| point.gain * f64::from(to.speedup) / f64::from(point.speedup);
        let later = &curve[index + 1..];
        point.low > 0.0
            && later.last().is_some_and(|last| last.high < straight(last))
            && later.iter().all(|it| it.gain - point.gain < (straight(it) - point.gain) / 3.0)
    };
    curve.iter().enumerate().find(flattens).map(|(_, it)| it.speedup)
}

fn keeps_rising(curve: &[CurvePoint]) -> bool {
    matches!(curve, [.., before, last] if before.is_estimate() && last.is_estimate() && last.low > before.gain)
}

/// The part of the run in which a target is active at all. The planner tries it mostly then, so
/// its gain holds for that part alone.
#[derive(Clone, Copy)]
struct Phase {
    from: Nanos,
    to: Nanos,
    share: f64,
}

impl Phase {
    fn of(seen: &TargetTime, recording: &Recording) -> Option<Self> {
        let ((from, to), (first, last)) = seen.presence.seen.zip(recording.stack_times.measured)?;
        let share = (to - from) as f64 / (last - first) as f64;
        (share < ONE_PHASE_BELOW).then_some(Self { from, to, share })
    }

    fn estimate(&self, pairs: &[Pair], rivals: usize) -> Option<Estimate> {
        let within = pairs.iter().filter(|pair| (self.from..=self.to).contains(&pair.at));
        let estimate = Estimate::among(&within.copied().collect::<Vec<_>>(), rivals);
        estimate.map(|estimate| estimate.scaled(self.share))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn point(speedup: u8, gain: f64, margin: f64, experiments: usize) -> CurvePoint {
        let evidence = if experiments == 0 { Evidence::Replay } else { Evidence::Experiment };
        CurvePoint { speedup, gain, low: gain - margin, high: gain + margin, experiments, evidence }
    }

    fn curve(gains: [f64; 3], margin: f64) -> Vec<CurvePoint> {
        [25, 50, 75].into_iter().zip(gains).map(|(speedup, gain)| point(speedup, gain, margin, 9)).collect()
    }

    #[test]
    fn a_curve_flattens_where_it_stops_rising() {
        let knees = [[20.0, 20.5, 20.0], [20.0, 40.0, 41.0], [20.0, 40.0, 59.0], [20.0, 40.0, 22.0]];
        assert_eq!(knees.map(|gains| flattens_at(&curve(gains, 1.0))), [Some(25), Some(50), None, Some(50)]);
    }

    #[test]
    fn no_flattening_takes_evidence() {
        assert_eq!([1.0, 30.0].map(|margin| keeps_rising(&curve([20.0, 40.0, 59.0], margin))), [true, false]);
    }

    #[test]
    fn replay_stands_until_an_experiment_contradicts_or_sharpens_it() {
        let replayed = point(50, 8.0, 2.0, 0);
        let [vague, sharp, contrary, lone] =
            [(5.0, 9.0, 5), (7.0, 1.0, 9), (0.0, 2.0, 5), (40.0, 1.0, 2)].map(|it| point(50, it.0, it.1, it.2));
        assert_eq!([vague, sharp, contrary, lone].map(|it| it.contradicts(&replayed)), [false, false, true, false]);
        assert_eq!([vague, sharp, lone].map(|it| it.prevails_over(&replayed, false)), [false, true, false]);
    }
}
