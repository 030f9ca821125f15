//! A plan for a test suite: its tests, shared out among other numbers of processes.

use std::collections::BTreeSet;

use super::{Grid, Plan, Recorded, Row, doublings, or_usual};
use crate::analysis::units::Index;
use crate::model::State;
use crate::model::tuning::{PLAN_ERROR, PLAN_ERROR_PER_DOUBLING};
use crate::replay::{Refusal, Replayed, Test};
use crate::store::load::Recording;
use crate::{Nanos, SECOND};

pub(super) fn plan(recording: &Recording, grid: &Grid) -> Result<Plan, Refusal> {
    let replay = recording.whole_replay()?;
    let run = recording.runs.iter().find(|run| run.is_whole).ok_or(Refusal::NoSchedule)?;
    let (units, index) = (&recording.profile.units, Index::of_kind(&recording.profile, "examples"));
    let is_test =
        |place: &usize| units[*place].whole == "examples" && (run.began..run.ended).contains(&units[*place].began);
    let (mut times, mut actors) = (vec![Test::default(); units.len()], BTreeSet::new());
    for place in replay.places() {
        let Some(unit) = index.unit_of_actor(place.pid, place.actor, place.at).filter(is_test) else { continue };
        actors.insert((place.pid, place.actor));
        match place.state {
            State::Running | State::Collecting | State::Native => times[unit].work += place.weight,
            State::OutsideWait | State::LockWait => times[unit].wait += place.weight,
            State::GvlWait => {}
        }
    }
    let mut order: Vec<_> = (0..units.len()).filter(is_test).collect();
    order.sort_by_key(|it| units[*it].began);
    let tests: Vec<_> = order.iter().map(|it| times[*it]).collect();
    let last = order.iter().map(|it| units[*it].ended).max().ok_or(Refusal::TooShort)?;
    let (length, in_tests) = (run.ended - run.began, last - units[order[0]].began);
    let workers = actors.iter().map(|it| it.0).collect::<BTreeSet<_>>().len().max(1);
    let threads = actors.len().div_ceil(workers).max(1);

    let share_out = |processes, cores| Test::share_out(&tests, processes, cores).ok_or(Refusal::Tangled);
    // What the runner does between tests is shared out with them. Threads of one process have no row to go by.
    let replayed = share_out(workers, recording.header.cores.max(1))?.max(1);
    let scale = if threads == 1 { in_tests as f64 / replayed as f64 } else { 1.0 };
    let per_second = |time: f64| tests.len() as f64 * SECOND as f64 / ((length - in_tests) as f64 + time);
    let cores = grid.cores(recording);
    let row = |processes: usize| {
        let time = scale * share_out(processes, cores)? as f64;
        let margin = PLAN_ERROR + PLAN_ERROR_PER_DOUBLING * doublings(processes, workers);
        Ok(Row {
            threads: 1,
            workers: processes,
            per_second: per_second(time),
            low: per_second(time * (1.0 + margin)),
            high: per_second(time / (1.0 + margin)),
            capacity_per_second: per_second(time),
            can_serve: true,
            memory_bytes: recording.resident_bytes.saturating_mul(processes as u64),
            duration_ns: Some(length - in_tests + time as Nanos),
            ..Row::default()
        })
    };
    let counts = or_usual(&grid.workers, &[1, 2, 4, workers, cores, 2 * cores]);
    let settings = counts.into_iter().map(row).collect::<Result<_, Refusal>>()?;
    let recorded = Recorded { threads, workers, per_second: per_second(in_tests as f64), duration_ns: Some(length) };
    let baseline = match threads {
        1 => row(workers)?,
        _ => Row { threads, workers, per_second: recorded.per_second, ..Row::default() },
    };
    let is_misplaced = !grid.threads.is_empty() || grid.rate.is_some() || grid.pool.is_some();
    let misplaced = is_misplaced.then(|| "A suite is planned by --workers and --cores alone.".into());
    let assumptions = [
        "The suite loads once, and each test goes to the first process that is free.",
        "The tests share nothing but the cores: no database, port or file makes one wait for another.",
    ];
    Ok(Plan {
        warnings: misplaced.into_iter().collect(),
        assumptions: assumptions.map(String::from).into(),
        ..Plan::advising("examples".into(), recorded, &Grid::default(), cores, settings, &baseline)
    })
}
