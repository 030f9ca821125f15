use super::*;
use crate::SECOND;
use crate::model::Stage;
use crate::model::schedule::Usage;
use crate::replay::simulated::{Line, Line::*, record};

const PROGRAM: [Line; 2] = [Work(2000), Sleep(6000)];

fn plan(grid: &Grid) -> Plan {
    Plan::of(&recording(), grid).unwrap()
}

fn recording() -> Recording {
    let (run, mut recording) = (record(&PROGRAM, 2, "requests", 4 * SECOND, 1), Recording::default());
    recording.visits.extend(run.schedule.points.iter().map(|point| (point.clone(), Default::default())));
    (recording.schedule, recording.profile.stacks, recording.header.cores) = (run.schedule, run.stacks, 2);
    [(Stage::Baseline, 0), (Stage::Idle, 4 * SECOND)]
        .into_iter()
        .for_each(|(stage, at)| recording.stack_times.enter(stage, at));
    recording
}

#[test]
fn it_finds_the_throughput_of_thread_counts_that_were_not_recorded() {
    for row in plan(&Grid { threads: vec![1, 4, 16], workers: vec![1], ..Grid::default() }).settings {
        let real = record(&PROGRAM, row.threads as u32, "requests", 20 * SECOND, 2).visits as f64 / 20.0;
        assert!(
            (row.low..=row.high).contains(&real) && (row.per_second / real - 1.0).abs() < 0.04,
            "{row:?} for {real}"
        );
    }
}

#[test]
fn workers_stop_helping_when_the_cores_are_full() {
    let rates: Vec<_> = plan(&Grid { threads: vec![16], workers: vec![1, 2, 4], ..Grid::default() })
        .settings
        .iter()
        .map(|it| it.per_second)
        .collect();
    assert!((rates[1] / rates[0] - 2.0).abs() < 0.01 && rates[2] / rates[1] < 1.05, "{rates:?}");
}

#[test]
fn a_rate_that_cannot_be_served_has_no_latency_and_is_never_recommended() {
    let plan = plan(&Grid { threads: vec![1, 4], workers: vec![1], rate: Some(200.0), ..Grid::default() });
    assert_eq!(
        plan.settings.iter().map(|it| (it.can_serve, it.p50_ns.is_some())).collect::<Vec<_>>(),
        [(false, false), (true, true)]
    );
    assert_eq!((plan.recommended, plan.settings[1].per_second), (Some(1), 200.0));
}

fn with_usage(cpu: f64, machine_cpu: f64) -> Plan {
    let [held, cpu, machine_cpu] = [1.0, cpu, machine_cpu].map(|it| (it * SECOND as f64) as Nanos);
    let mut recording = recording();
    recording.usage = vec![Usage { held, cpu, machine_cpu, resident_bytes: 0 }; 5];
    Plan::of(&recording, &Grid::default()).unwrap()
}

#[test]
fn the_recorded_setting_gives_what_was_measured() {
    let plan = plan(&Grid { threads: vec![2], workers: vec![1], ..Grid::default() });
    assert!((plan.settings[0].per_second / plan.recorded.per_second - 1.0).abs() < 1e-9);
    assert_eq!((plan.advice, plan.recommended), (Advice::Keep, Some(0)));
}

#[test]
fn a_neighbour_on_another_core_changes_no_figure() {
    let rates = |plan: Plan| (plan.recommended, plan.settings.iter().map(|it| it.per_second).collect::<Vec<_>>());
    assert_eq!(rates(with_usage(1.0, 1.0)), rates(with_usage(1.0, 3.0)));
}

#[test]
fn a_neighbour_that_takes_the_cpu_widens_the_interval_and_withholds_the_advice() {
    let (quiet, busy) = (with_usage(1.0, 1.0), with_usage(0.5, 2.0));
    assert_eq!((quiet.advice, busy.advice, busy.recommended), (Advice::Use, Advice::Withheld, None));
    assert!(busy.warnings[0].contains("Other processes took the CPU"));
    assert!(busy.settings[0].high > 1.9 * quiet.settings[0].high);
}

#[test]
fn a_neighbour_that_comes_and_goes_withholds_the_advice_but_one_stall_does_not() {
    let advice = |starved| {
        let mut recording = recording();
        let usage = |cpu| Usage { held: SECOND, cpu, machine_cpu: 2 * SECOND, resident_bytes: 0 };
        recording.usage = (0..30).map(|index| usage(if index < starved { SECOND / 2 } else { SECOND })).collect();
        Plan::of(&recording, &Grid::default()).unwrap().advice
    };
    assert_eq!([advice(4), advice(5)], [Advice::Use, Advice::Withheld]);
}

#[test]
fn random_arrivals_queue_long_before_a_setting_is_full() {
    let latencies = |rate| {
        let plan = plan(&Grid { threads: vec![1], workers: vec![1], rate: Some(rate), ..Grid::default() });
        plan.settings[0].p99_ns.unwrap() as f64
    };
    assert!(latencies(100.0) > 3.0 * latencies(1.0));
}

#[test]
fn a_setting_whose_interval_reaches_down_to_the_recorded_one_is_only_worth_trying() {
    let row = |threads, per_second, low| Row { threads, workers: 1, per_second, low, ..Row::default() };
    let advise = |other| advice::choose(&[row(5, 100.0, 96.0), other], &row(5, 100.0, 96.0), None);
    assert_eq!(advise(row(16, 130.0, 110.0)), (Advice::Use, Some(1)));
    assert_eq!(advise(row(16, 130.0, 95.0)), (Advice::Measure, Some(1)));
    assert_eq!(advise(row(16, 103.0, 101.0)), (Advice::Keep, Some(0)));
}
