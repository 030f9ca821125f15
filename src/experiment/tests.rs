//! The ledger against a simulated scheduler, and the director against a simulated program.

use super::director::Director;
use super::estimate::{Estimate, Measure, Pairs, add_pairs};
use crate::model::settings::CausalSettings;
use crate::model::{Point, PointType, Target};
use crate::runtime::ledger::{Account, Ledger, ProcessLedger, Waker};
use crate::runtime::shared::SharedState;
use crate::runtime::treatment::Treatment;
use crate::wire::record::Record;
use crate::{MILLISECOND as MS, Nanos, SECOND};

fn halving() -> (Box<SharedState>, ProcessLedger, [Account; 3]) {
    let shared = Box::<SharedState>::default();
    shared.begin(Treatment::of(&Target::Gc, 50));
    (shared, ProcessLedger::default(), Default::default())
}

#[test]
fn time_in_the_gvl_queue_counts_as_paid() {
    let (shared, books, [runner, queued, _]) = halving();
    let ledger = Ledger::new(&shared, &books);
    ledger.ready(&queued, 0, Waker::Outside);
    ledger.credit(&runner, 10 * MS);
    ledger.suspend(&runner, 10 * MS, false);
    assert!(!ledger.resume(&queued, 10 * MS));
    assert_eq!((shared.delay(), ledger.debt(&queued, 10 * MS)), (5 * MS, 0));
}

#[test]
fn an_outside_wait_owes_the_growth_and_steps_aside_to_pay() {
    let (shared, books, [runner, sleeper, _]) = halving();
    let ledger = Ledger::new(&shared, &books);
    ledger.suspend(&sleeper, 0, false);
    ledger.credit(&runner, 10 * MS);
    ledger.suspend(&runner, 10 * MS, false);
    ledger.ready(&sleeper, 20 * MS, Waker::Outside);
    assert!(ledger.resume(&sleeper, 20 * MS));
    assert_eq!(ledger.debt(&sleeper, 20 * MS), 5 * MS);

    ledger.step_aside(&sleeper, 20 * MS);
    ledger.suspend(&sleeper, 20 * MS, false);
    ledger.ready(&sleeper, 25 * MS, Waker::Outside);
    assert!(!ledger.resume(&sleeper, 25 * MS));
    assert_eq!(ledger.debt(&sleeper, 25 * MS), 0);
}

#[test]
fn a_woken_thread_owes_what_its_waker_did() {
    for waker in [Waker::Peer, Waker::Stamped(5 * MS)] {
        let (shared, books, [runner, waiter, _]) = halving();
        let ledger = Ledger::new(&shared, &books);
        ledger.suspend(&waiter, 0, false);
        ledger.credit(&runner, 10 * MS);
        ledger.ready(&waiter, 10 * MS, waker);
        ledger.suspend(&runner, 10 * MS, false);
        assert!(!ledger.resume(&waiter, 10 * MS));
        assert_eq!(ledger.debt(&waiter, 10 * MS), 0);
    }
}

#[test]
fn the_delay_grows_during_waits_in_the_target_and_overlaps_count_once() {
    let (shared, books, [first, second, runner]) = halving();
    let ledger = Ledger::new(&shared, &books);
    ledger.suspend(&first, 0, true);
    assert_eq!(ledger.debt(&runner, 4 * MS), 2 * MS);
    ledger.pay(&second, 2 * MS);
    ledger.suspend(&second, 4 * MS, true);
    ledger.ready(&first, 10 * MS, Waker::Outside);
    ledger.ready(&second, 14 * MS, Waker::Outside);
    assert_eq!(ledger.delay(SECOND), 7 * MS);
}

#[test]
fn a_process_killed_in_the_target_leaves_nothing_growing() {
    let (shared, killed, [victim, survivor, _]) = halving();
    let ledger = Ledger::new(&shared, &killed);
    ledger.suspend(&victim, 0, true);
    ledger.delay(4 * MS);
    assert_eq!(Ledger::new(&shared, &ProcessLedger::default()).debt(&survivor, SECOND), 2 * MS);
}

#[test]
fn debts_end_with_their_experiment() {
    let (shared, books, [runner, sleeper, _]) = halving();
    Ledger::new(&shared, &books).credit(&runner, SECOND);
    shared.begin(Treatment::of(&Target::Gc, 25));
    assert_eq!(Ledger::new(&shared, &books).debt(&sleeper, 2 * SECOND), 0);
}

proptest::proptest! {
    #![proptest_config(crate::seeded(200))]

    /// Threads take turns with the GVL, in the target or not, and each pauses for its debt first.
    #[test]
    fn the_delay_is_exactly_what_turns_in_the_target_saved(
        turns in proptest::collection::vec((0..3_usize, 1..50_i64, proptest::bool::ANY), 1..60)
    ) {
        let (shared, books, accounts) = halving();
        let (ledger, mut now, mut saved) = (Ledger::new(&shared, &books), 0, 0);
        for (thread, length, is_in_target) in turns {
            let (account, debt) = (&accounts[thread], ledger.debt(&accounts[thread], now));
            ledger.pay(account, debt);
            now += debt;
            ledger.ready(account, now, Waker::Outside);
            proptest::prop_assert!(!ledger.resume(account, now));
            saved += if is_in_target { ledger.credit(account, length * MS) } else { 0 };
            now += length * MS;
            ledger.suspend(account, now, false);
            proptest::prop_assert_eq!((shared.delay(), ledger.debt(account, now)), (saved, 0));
        }
    }
}

/// One thread whose visits take 2 ms, give or take a half, on a machine whose speed drifts. The
/// target takes 40% of that.
fn simulate(seed: u64, speedup: u8, max_slowdown: Option<f64>) -> Estimate {
    let (shared, books, account) = (Box::<SharedState>::default(), ProcessLedger::default(), Account::default());
    let settings = CausalSettings {
        targets: vec![Target::Gc],
        speedups: vec![speedup],
        max_slowdown,
        ..CausalSettings::default()
    };
    let (mut director, mut random) = (Director::new(settings, 0, seed), fastrand::Rng::with_seed(seed));
    let counter = shared.points.counter(b"requests", PointType::Throughput).unwrap();
    let mut now: Nanos = 0;
    while now < 10 * SECOND {
        let ledger = Ledger::new(&shared, &books);
        let drift = 1.0 + 0.3 * (now as f64 / SECOND as f64 + seed as f64).sin();
        let work = (drift * random.i64(MS..3 * MS) as f64) as Nanos;
        if ledger.experiment.treatment == Treatment::of(&Target::Gc, speedup) {
            ledger.credit(&account, work * 2 / 5);
        }
        let debt = ledger.debt(&account, now);
        now += work + debt;
        counter.visit(now - ledger.pay(&account, debt));
        director.poll(&shared, now);
    }
    let trial = |record| if let Record::Trial(trial) = record { Some(trial) } else { None };
    let trials: Vec<_> = director.take_records().into_iter().filter_map(trial).collect();
    let mut pairs = Pairs::new();
    add_pairs(
        &mut pairs,
        &trials,
        &Point { name: "requests".into(), kind: PointType::Throughput },
        Measure::WorkOrVisits,
    );
    Estimate::of(&pairs[&Target::Gc][&speedup]).unwrap()
}

#[test]
fn intervals_hold_the_true_gain_about_nineteen_times_in_twenty() {
    for (speedup, gain) in [(0, 0.0), (50, 20.0)] {
        let estimates: Vec<_> = (0..60).map(|seed| simulate(seed, speedup, None)).collect();
        let covering = estimates.iter().filter(|it| (it.low..=it.high).contains(&gain)).count();
        assert!(covering >= 53, "{covering} of 60 at a speedup of {speedup}");
        assert!(estimates.iter().all(|it| it.high - it.low < 12.0));
    }
}

#[test]
fn a_cap_on_slowdown_spaces_experiments_out() {
    assert!(simulate(1, 50, Some(0.5)).experiments * 2 < simulate(1, 50, None).experiments);
}
