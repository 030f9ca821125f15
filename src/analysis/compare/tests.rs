use super::*;
use crate::model::units::{Unit, UnitDetail};
use crate::store::load::Recording;
use crate::{MILLISECOND, SECOND};

fn timed(wall: f64, cpu: f64) -> Run {
    let timing = Timing { wall: (wall * 1e9) as Nanos, cpu: (cpu * 1e9) as Nanos };
    Run::of(Recording::default(), timing, false, false).unwrap()
}

/// Each route with its count, its milliseconds and its status, taking turns.
fn server(routes: &[(&str, i64, Nanos, u16)]) -> Run {
    let mut recording = Recording::default();
    for &(part, count, time, status) in routes {
        for began in (0..count).map(|number| number * SECOND / count) {
            let detail = UnitDetail { cpu: time * MILLISECOND, status, ..UnitDetail::default() };
            let (whole, part, ended) = ("requests".into(), part.into(), began + detail.cpu);
            recording.profile.units.push(Unit { whole, part, began, ended, detail, ..Unit::default() });
        }
    }
    recording.profile.add_thread(1, None, String::new());
    Run::of(recording, Timing { wall: SECOND, cpu: SECOND }, true, false).unwrap()
}

fn gated(together: bool) -> Comparison {
    Comparison::new(Terms {
        budget: 60 * SECOND,
        together,
        thresholds: vec![Threshold { measure: None, percent: 1.0 }],
        ..Terms::default()
    })
}

/// Pairs of a second each, in which a run varies by `noise` percent.
fn play(seed: u64, change: f64, noise: f64) -> Outcome {
    let (mut random, mut comparison) = (fastrand::Rng::with_seed(seed), gated(false));
    while comparison.wants_pair(comparison.whole.len() as Nanos * SECOND, SECOND) {
        let mut vary = |time: f64| time * (1.0 + noise / 100.0 * ((0..12).map(|_| random.f64()).sum::<f64>() - 6.0));
        comparison.add([1.0, 1.0 + change / 100.0].map(|time| timed(vary(time), 1.0))).unwrap();
    }
    comparison.outcome(false)
}

#[test]
fn intervals_hold_though_it_stops_early() {
    for noise in [0.3, 1.0, 2.0, 5.0] {
        let holds = |it: &Outcome| (it.measures[0].low..=it.measures[0].high).contains(&1.0);
        let outcomes: Vec<_> = (0..200).map(|seed| play(seed, 1.0, noise)).collect();
        assert!(outcomes.iter().filter(|it| holds(it)).count() >= 187, "{noise}");
    }
}

#[test]
fn the_gate_catches_more_work_soon_and_passes_the_same() {
    for seed in 0..40 {
        let (more, same) = (play(seed, 3.0, 0.5), play(seed, 0.0, 0.5));
        assert_eq!((more.gates[0].verdict, more.ending), (Verdict::Fail, Ending::Clear));
        assert!(more.pairs <= 18 && more.measures[0].high - more.measures[0].low <= 2.0);
        assert_ne!(same.gates[0].verdict, Verdict::Fail);
    }
    let noisy = play(0, 1.0, 10.0);
    assert_eq!((noisy.gates[0].verdict, noisy.ending, noisy.pairs), (Verdict::CantTell, Ending::Budget, 60));
}

#[test]
fn another_mix_of_routes_is_no_change() {
    let mut comparison = gated(true);
    for _ in 0..3 {
        let old = server(&[("cheap", 90, 1, 200), ("dear", 10, 50, 200), ("gone", 10, 9, 200)]);
        comparison.add([old, server(&[("cheap", 10, 1, 200), ("dear", 90, 50, 200)])]).unwrap();
    }
    let outcome = comparison.outcome(false);
    assert!(outcome.measure(Measure::Cpu).unwrap().change.abs() < 1e-6);
    assert_eq!((outcome.per.as_str(), outcome.routes[0].name.as_str()), ("request", "dear"));
    assert_eq!(outcome.warnings, ["Left out, since only the old variant answered them: gone."]);
}

#[test]
fn quick_errors_are_no_gain() {
    let refusal = |new: Run| gated(true).add([server(&[("a", 50, 9, 200)]), new]).unwrap_err().to_string();
    assert!(refusal(server(&[("a", 50, 1, 404)])).starts_with("50 of 50 requests or jobs of the new variant"));
    assert!(refusal(server(&[])).contains("answered no request"));
    assert!(refusal(server(&[("b", 50, 1, 200)])).contains("no route in common"));
}

#[test]
fn on_one_core_a_wait_is_told_from_more_work() {
    let warnings = |wall: f64, cpu: f64| {
        let mut comparison = gated(true);
        (0..3).for_each(|_| comparison.add([timed(3.0, 1.0), timed(wall, cpu)]).unwrap());
        comparison.outcome(false).warnings
    };
    assert_eq!(warnings(3.75, 1.5), [""; 0]);
    assert!(warnings(3.5, 1.0)[0].starts_with("The new variant ended 500 ms later"));
}
