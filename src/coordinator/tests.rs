//! From the coordinator to the verdicts, against a simulated program; and periods against their whole.

use std::sync::{Arc, Mutex};

use super::output::Output;
use super::periods::Periods;
use super::session::Coordinator;
use crate::analysis::causal::{Causal, TargetResult};
use crate::experiment::estimate::Verdict;
use crate::model::settings::Settings;
use crate::model::{Frame, PointType, Target};
use crate::runtime::ledger::{Account, Ledger, ProcessLedger};
use crate::runtime::shared::SharedState;
use crate::store::cork::{Chunk, Reader, Writer};
use crate::store::load::Recording;
use crate::{MILLISECOND as MS, Nanos, SECOND};

const USELESS: usize = 6;
const RUNS: u64 = 40;

#[derive(Clone, Default)]
struct File(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for File {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn load(files: &[Vec<u8>]) -> Recording {
    let mut recording = Recording::new(0..Nanos::MAX);
    files.iter().for_each(|file| recording.append(&file[..], "simulated".as_ref()).unwrap());
    recording
}

/// Visits take 1 ms, give or take a half, on a machine whose speed drifts. Collections take `share` of
/// each, and the other targets are as busy, but in a thread that no visit waits for. Best first.
fn verdicts(seed: u64, share: f64, seconds: Nanos) -> Vec<TargetResult> {
    let (shared, books, [main, other]) =
        (Box::<SharedState>::default(), ProcessLedger::default(), <[Account; 2]>::default());
    let (mut settings, file, mut random) = (Settings::default(), File::default(), fastrand::Rng::with_seed(seed));
    settings.causal.targets =
        (0..USELESS).map(|it| Target::Method { name: format!("A#m{it}") }).chain([Target::Gc]).collect();
    settings.causal.speedups = vec![50];
    let mut coordinator = Coordinator::new(settings, Box::new(Writer::new(file.clone())), 0, seed, |_| None).unwrap();
    let (counter, mut now) = (shared.points.counter(b"requests", PointType::Throughput).unwrap(), 0);
    while now < seconds * SECOND {
        let ledger = Ledger::new(&shared, &books);
        let work = (1.0 + 0.2 * (now as f64 / 3e9 + seed as f64).sin()) * random.i64(MS / 2..3 * MS / 2) as f64;
        ledger.pay(&other, ledger.debt(&other, now));
        match ledger.experiment.treatment.matcher() == Target::Gc.matcher() {
            true => ledger.credit(&main, (work * share) as Nanos),
            false => ledger.credit(&other, (work * 0.4) as Nanos),
        };
        let debt = ledger.debt(&main, now);
        now += work as Nanos + debt;
        counter.visit(now - ledger.pay(&main, debt));
        coordinator.poll(&shared, now).unwrap();
    }
    coordinator.finish(&shared, now, Vec::new()).unwrap();
    let mut recording = load(&[file.0.lock().unwrap().clone()]);
    // Nothing was sampled, and a method that no stack has gets no verdict.
    for number in 0..USELESS {
        recording.profile.stacks.intern_frame(Frame::synthetic(format!("A#m{number}")));
    }
    Causal::of(&recording, &Default::default()).unwrap().points.remove(0).targets
}

#[test]
fn useless_targets_seldom_win_and_are_mostly_cleared_in_a_minute() {
    let runs: Vec<_> = (0..RUNS).map(|seed| verdicts(seed, 0.0, 60)).collect();
    let with = |verdict| runs.iter().flatten().filter(|it| it.verdict == verdict).count();
    let leader_is_covered =
        |run: &&Vec<TargetResult>| run[0].headline().is_some_and(|at| (at.low..=at.high).contains(&0.0));
    assert!(with(Verdict::Pays) <= RUNS as usize / 20, "{} false wins", with(Verdict::Pays));
    assert!(with(Verdict::NoGain) * 5 >= RUNS as usize * (USELESS + 1) * 4, "{} cleared", with(Verdict::NoGain));
    assert!(runs.iter().filter(leader_is_covered).count() * 10 >= RUNS as usize * 9);
}

#[test]
fn a_real_gain_among_useless_targets_has_its_verdict_in_fifteen_seconds() {
    let is_found = |seed: &u64| {
        let best = verdicts(*seed, 0.4, 15).remove(0);
        let is_covered = best.headline().is_some_and(|at| (at.low..=at.high).contains(&20.0));
        best.target == Target::Gc && best.verdict == Verdict::Pays && is_covered
    };
    let found = (0..RUNS).filter(is_found).count();
    assert!(found * 10 >= RUNS as usize * 9, "{found} of {RUNS}");
}

/// Each path's names, with its time and its objects.
fn by_path(Recording { profile, .. }: &Recording) -> std::collections::BTreeMap<Vec<(&str, u32)>, (Nanos, u64)> {
    let mut paths = std::collections::BTreeMap::<_, (Nanos, u64)>::new();
    let path =
        |stack| profile.stacks.walk(stack).map(|node| (&*profile.stacks.frame(node.frame).name, node.line)).collect();
    profile.samples.iter().for_each(|it| paths.entry(path(it.stack)).or_default().0 += it.weight);
    profile.allocations.iter().for_each(|it| paths.entry(path(it.stack)).or_default().1 += it.count);
    paths
}

proptest::proptest! {
    #![proptest_config(crate::seeded(30))]

    #[test]
    fn periods_cut_anywhere_add_up_to_the_whole(cuts in proptest::collection::vec(proptest::bool::ANY, 1..8)) {
        let (whole, files) = (include_bytes!("../../test/fixtures/v2-sample.cork"), Arc::new(Mutex::new(Vec::new())));
        let saved = Arc::clone(&files);
        let mut periods = Periods::new(MS, Box::new(move |period| {
            saved.lock().unwrap().push(period.file);
            None
        }));
        let (mut reader, mut cuts, mut now) = (Reader::new(&whole[..], "".as_ref()).unwrap(), cuts.into_iter().cycle(), 0);
        while let Some(chunk) = reader.chunk().unwrap() {
            match chunk {
                Chunk::Events { process, bytes } => periods.events(process, bytes).unwrap(),
                Chunk::Record(record) => periods.record(&record).unwrap(),
                Chunk::Continuation => unreachable!(),
            }
            now += if cuts.next() == Some(true) { MS } else { 0 };
            periods.flush(now).unwrap();
        }
        let (parts, whole) = (load(&files.lock().unwrap()), load(&[whole.into()]));
        proptest::prop_assert_eq!((by_path(&parts), &parts.warnings), (by_path(&whole), &whole.warnings));
    }
}
