//! What replay and experiments show of one target at one point, and which of them decides.

use std::collections::BTreeMap;

use serde::Serialize;

use super::basis::Curve;
use super::{Basis, Reasons, asked, cautions};
use crate::Nanos;
use crate::analysis::effect::Effect;
use crate::experiment::estimate::{Estimate, Pair, Verdict};
use crate::experiment::planner::ranking_speedup;
use crate::experiment::times::{HeldResource, Presence, TargetTime};
use crate::model::Target;
use crate::model::tuning::{FEWEST_FOR_VERDICT, ONE_PHASE_BELOW, RANKING_SPEEDUP, SMALLEST_TESTED_SHARE};
use crate::replay::Prediction;
use crate::store::load::Recording;

#[derive(Clone, Debug, Serialize)]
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
    pub holds: Option<HeldResource>,
    #[serde(flatten)]
    pub reasons: Reasons,
    /// The route never runs it, and is only held up by those that do.
    pub in_other_routes: bool,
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
}

impl TargetResult {
    pub fn headline(&self) -> Option<&CurvePoint> {
        self.curve.iter().find(|point| point.speedup == self.speedup)
    }

    pub(super) fn withhold_verdict(&mut self) {
        (self.verdict, self.more_ns, self.flattens_at) = (Verdict::CantTell, None, None);
    }

    /// With every gain in proportion, for a point that has only a part of the run.
    pub(super) fn scaled(&self, factor: f64) -> Self {
        let scale = |at: &CurvePoint| {
            CurvePoint::rounded(
                at.speedup,
                [at.gain, at.low, at.high].map(|it| (it * factor).min(100.0)),
                0,
                at.evidence,
            )
        };
        let mut it = Self {
            curve: self.curve.iter().map(scale).collect(),
            replayed: self.replayed.as_ref().map(scale),
            ..self.clone()
        };
        it.verdict = it.headline().map_or(self.verdict, CurvePoint::verdict);
        it
    }

    /// What pays comes first, and of that a route's own code. One experiment is no estimate, and comes last.
    pub(super) fn rank(&self, other: &Self) -> std::cmp::Ordering {
        let key = |it: &Self| {
            it.headline().map(|at| (at.is_estimate(), it.verdict == Verdict::Pays, !it.in_other_routes, at.gain))
        };
        key(other).partial_cmp(&key(self)).unwrap_or(std::cmp::Ordering::Equal)
    }

    pub(super) fn of(target: &Target, findings: &Findings, basis: &Basis) -> Option<Self> {
        let (recording, times) = (basis.recording, &basis.times);
        let seen = times.targets.get(target).copied();
        let mismatch = seen.is_none().then(|| asked::mismatch(target, basis.stacks())).flatten();
        let mut warnings: Vec<_> =
            mismatch.clone().or_else(|| cautions::for_target(target, times)).into_iter().collect();
        let phase = seen.and_then(|seen| ActivePart::of(&seen, recording)).filter(|_| findings.pairs[0].is_some());
        warnings.extend(phase.map(|phase| cautions::one_phase(phase.share)));
        let estimates = estimates(findings, phase, &mut warnings);
        let tested: BTreeMap<_, _> =
            estimates.iter().map(|(&speedup, it)| (speedup, CurvePoint::tested(speedup, it))).collect();
        let replayed = replayed_curve(findings.replayed, &mut warnings);
        let curve = decide(&tested, &replayed, recording.header.targets.contains(target), &mut warnings);
        let speedup = ranking_speedup(curve.keys().copied()).unwrap_or(RANKING_SPEEDUP);
        let (mut verdict, mut curve) = (curve.get(&speedup)?.verdict(), curve.into_values().collect::<Vec<_>>());
        let is_hidden = !tested.contains_key(&speedup) && seen.is_some_and(|it| is_hidden(&it.presence, basis));
        if is_hidden {
            warnings.push("It ran mostly while the program was slowed, so replay has not seen it.".into());
        }
        if is_hidden || mismatch.is_some() {
            (verdict, curve) = (Verdict::CantTell, Vec::new());
        }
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
            replayed: replayed.get(&speedup).copied().filter(|_| !curve.is_empty()),
            tested: tested.get(&speedup).copied().filter(|_| !curve.is_empty()),
            more_ns: more
                .filter(|_| verdict == Verdict::CantTell && !curve.is_empty())
                .map(|more| (more * recording.duration as f64) as Nanos),
            flattens_at: flattens_at(&curve).filter(|_| verdict == Verdict::Pays),
            keeps_rising: keeps_rising(&curve),
            share: seen.map_or(0.0, |seen| times.share(&seen.presence)),
            holds: times.holders.get(target).cloned(),
            reasons: Reasons::default(),
            in_other_routes: false,
            overlaps: Vec::new(),
            p50: None,
            p99: None,
            warnings,
            curve,
        })
    }
}

/// Whether the stretches that were replayed have far less of it than the recording has.
fn is_hidden(presence: &Presence, basis: &Basis) -> bool {
    let overall =
        basis.stack_times.measured.map_or(0.0, |(first, last)| presence.measured / (last - first).max(1) as f64);
    overall >= SMALLEST_TESTED_SHARE && basis.times.share(presence) < overall / 4.0
}

/// More speed cannot gain less, but for a wait that goes: then its thread keeps the GVL, and others queue.
fn replayed_curve(curve: Option<&Curve>, warnings: &mut Vec<String>) -> BTreeMap<u8, CurvePoint> {
    let (mut points, mut best) = (BTreeMap::new(), None::<Prediction>);
    for (&speedup, &own) in curve.into_iter().flatten() {
        let better = best.filter(|best| best.gain > own.gain.max(0.0));
        let is_chance = better.is_some_and(|best| own.high >= best.gain);
        if better.is_some() && !is_chance && speedup == 100 {
            warnings.push("Removed, it gains less: its thread would keep the GVL, and others would queue.".into());
        }
        let own = Prediction { gain: better.filter(|_| is_chance).map_or(own.gain, |best| best.gain), ..own };
        points.insert(speedup, CurvePoint::replayed(speedup, &own));
        best = better.or(Some(own));
    }
    points
}

/// At each speedup, the figure that stands. `is_named` says that the user asked for it to be tested.
fn decide(
    tested: &BTreeMap<u8, CurvePoint>,
    replayed: &BTreeMap<u8, CurvePoint>,
    is_named: bool,
    warnings: &mut Vec<String>,
) -> BTreeMap<u8, CurvePoint> {
    let both = || tested.iter().filter_map(|(speedup, it)| Some((it, replayed.get(speedup)?)));
    let is_disputed = both().any(|(it, other)| it.disputes(other));
    let is_contradicted = both().any(|(it, other)| it.contradicts(other));
    if is_disputed {
        warnings.push("An experiment and the replay differ on whether it pays.".into());
    } else if is_contradicted {
        warnings.push("An experiment contradicts the replay, so the experiment's figure stands.".into());
    }
    let choose = |speedup: &u8| match (tested.get(speedup), replayed.get(speedup)) {
        (Some(it), Some(other)) if is_disputed => {
            Some(CurvePoint { low: it.low.min(other.low), high: it.high.max(other.high), ..*it })
        }
        (it, _) if is_disputed || is_contradicted => it.copied(),
        (Some(it), Some(other)) => Some(*if it.prevails_over(other, is_named) { it } else { other }),
        (it, other) => it.or(other).copied(),
    };
    tested.keys().chain(replayed.keys()).filter_map(|speedup| Some((*speedup, choose(speedup)?))).collect()
}

/// Work is in proportion to progress only while none of it is done for want of anything better, so
/// the count of visits has the last word.
fn estimates(findings: &Findings, phase: Option<ActivePart>, warnings: &mut Vec<String>) -> BTreeMap<u8, Estimate> {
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

    pub fn verdict(&self) -> Verdict {
        let has_enough = self.evidence == Evidence::Replay || self.experiments >= FEWEST_FOR_VERDICT;
        if has_enough { Verdict::of(self.gain, self.low, self.high) } else { Verdict::CantTell }
    }

    /// One says that it pays, and the other that it does not.
    fn disputes(&self, replayed: &Self) -> bool {
        let verdicts = [self.verdict(), replayed.verdict()];
        let is_left_open = self.contradicts(replayed) && verdicts == [Verdict::CantTell, Verdict::Pays];
        is_left_open || (verdicts.contains(&Verdict::Pays) && verdicts.contains(&Verdict::NoGain))
    }

    pub fn contradicts(&self, replayed: &Self) -> bool {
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
struct ActivePart {
    from: Nanos,
    to: Nanos,
    share: f64,
}

impl ActivePart {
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
