//! Tells a machine whose speed changed from a program that did.

use rustc_hash::FxHashMap;

use super::change::{Change, Count};
use crate::Nanos;
use crate::model::tuning::{ALIKE_SHARE, ALIKE_WITHIN, FEWEST_ALIKE, LEAST_MACHINE_CHANGE, TELLING_SHARE};

/// Of each method's time in the newer recording, how much it waited. A slower machine leaves that as it is.
pub type Waits = FxHashMap<String, Nanos>;

/// How many times longer the same work took, if most methods say so and no count grew with them.
pub fn factor(changes: &[Change], counts: &[Count], waits: &Waits) -> Option<f64> {
    let works = |it: &&Change| 2 * waits.get(&it.name).copied().unwrap_or(0) < it.after_ns;
    let all: Nanos = changes.iter().filter(works).map(|it| it.before_ns).sum();
    let telling = changes.iter().filter(works).filter(|it| it.before_ns as f64 > TELLING_SHARE * all as f64);
    let mut moves: Vec<_> = telling.map(|it| (it.after_ns as f64 / it.before_ns as f64).ln()).collect();
    moves.sort_by(f64::total_cmp);
    let usual = *moves.get(moves.len() / 2).filter(|it| it.abs() >= LEAST_MACHINE_CHANGE.ln_1p())?;
    let alike = moves.iter().filter(|it| (*it - usual).abs() <= usual.abs() / 2.0).count();
    let did_more = counts.iter().any(|it| (it.after / it.before).ln() / usual > 0.5);
    (alike >= FEWEST_ALIKE && alike as f64 >= ALIKE_SHARE * moves.len() as f64 && !did_more).then(|| usual.exp())
}

/// Judges each change by what it would have been on the machine as it was.
pub fn discount(factor: f64, whole: &mut Change, changes: &mut [Change], waits: &Waits) {
    let judge = |it: &mut Change, waited: Nanos, slack: f64| {
        let waited = waited.min(it.after_ns);
        let against = ((it.after_ns - waited) as f64 / factor) as Nanos + waited - it.before_ns;
        let noise = it.noise_ns.unwrap_or(0).max((slack * it.before_ns as f64) as Nanos);
        (it.against_rest_ns, it.noise_ns, it.within_noise) = (Some(against), Some(noise), against.abs() <= noise);
    };
    judge(whole, waits.values().sum(), ALIKE_WITHIN / 2.0);
    changes.iter_mut().for_each(|it| judge(it, waits.get(&it.name).copied().unwrap_or(0), ALIKE_WITHIN));
}

pub fn warning(factor: f64) -> String {
    format!(
        "Most methods took about {factor:.2} times as long, and no count changed with them. So the machine's speed \
         changed, or something that all code shares, such as a JIT. Changes are judged against the rest. \
         corkscrews compare can tell which."
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(times: &[(Nanos, Nanos)]) -> Vec<Change> {
        let named = times.iter().zip('a'..);
        named
            .map(|(&(before_ns, after_ns), it)| Change { name: it.into(), before_ns, after_ns, ..Change::default() })
            .collect()
    }

    #[test]
    fn what_moved_against_the_rest_stands_out() {
        let mut rows = changes(&[(100, 200), (100, 190), (100, 210), (200, 400), (50, 100), (100, 400), (300, 300)]);
        let (waits, mut whole) = (Waits::from_iter([("g".into(), 300)]), changes(&[(950, 1800)]).remove(0));
        let found = factor(&rows, &[Count { name: "Objects", before: 100.0, after: 101.0 }], &waits).unwrap();
        assert!((found - 2.0).abs() < 1e-9);
        discount(2.0, &mut whole, &mut rows, &waits);
        let moved: Vec<_> =
            rows.iter().filter(|it| !it.within_noise).map(|it| (&*it.name, it.against_rest_ns)).collect();
        assert_eq!((moved, whole.against_rest_ns), (vec![("f", Some(100))], Some(100)));
    }

    #[test]
    fn more_work_or_a_few_methods_are_not_the_machine() {
        let (doubled, none) = (changes(&[(100, 200); 6]), Waits::default());
        assert_eq!(factor(&doubled, &[Count { name: "Calls", before: 10.0, after: 20.0 }], &none), None);
        assert_eq!(factor(&doubled[..4], &[], &none), None);
        assert_eq!(factor(&changes(&[[(100, 200); 5], [(100, 100); 5]].concat()), &[], &none), None);
    }
}
