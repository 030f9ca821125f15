//! Reports of the fixtures. Any bytes give a report or a refusal, which `fuzz/` checks for much longer.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use serde_json::{Value, json};

use super::{Options, Report, render_every_way};
use crate::model::{DEEPEST_STACK, Frame, Stacks, State};
use crate::store::cork::{Chunk, Reader, Writer};
use crate::wire::decoder::Decoder;
use crate::wire::event::Event;

macro_rules! fixtures {
    ($($name:literal),*) => { [$(($name, include_bytes!(concat!("../../test/fixtures/", $name)) as &[u8])),*] };
}

const FIXTURES: [(&str, &[u8]); 10] = fixtures![
    "v1-causal.cork",
    "v1-trace.cork",
    "v1-sample.cork",
    "v1-gc.cork",
    "trace.tch",
    "v2-causal.cork",
    "v2-sample.cork",
    "v2-memory.cork",
    "v3-causal.cork",
    "v3-sample.cork"
];

/// Where, how many bytes go, and what comes in their place.
type Edit = (Index, usize, Vec<u8>);

fn edits() -> impl Strategy<Value = Vec<(Index, Edit)>> {
    let bytes = prop_oneof![vec(any::<u8>(), 0..2), Just(vec![0xff; 7]), Just(b"99999999999".to_vec())];
    vec((any::<Index>(), (any::<Index>(), 0..2_usize, bytes)), 1..3)
}

fn apply((at, gone, new): &Edit, bytes: &mut Vec<u8>) {
    let at = at.index(bytes.len() + 1);
    bytes.splice(at..(at + gone).min(bytes.len()), new.iter().copied());
}

/// Damages some chunks after the header, and gives them good checksums, so that the damage reaches the decoders.
fn with_damaged_chunks(file: &[u8], edits: &[(Index, Edit)]) -> Option<Vec<u8>> {
    let (mut reader, mut chunks) = (Reader::new(file, "".as_ref()).ok()?, Vec::new());
    while let Some(chunk) = reader.chunk().ok()? {
        chunks.push(match chunk {
            Chunk::Record(record) => (u32::MAX, serde_json::to_vec(&record).ok()?),
            Chunk::Events { process, bytes } => (process, bytes.to_vec()),
            Chunk::Continuation => return None,
        });
    }
    edits.iter().for_each(|(chunk, edit)| apply(edit, &mut chunk.get_mut(&mut chunks[1..]).1));
    let mut writer = Writer::new(Vec::new());
    chunks.iter().try_for_each(|(source, bytes)| writer.events(*source, bytes)).ok()?;
    writer.into_inner().ok()
}

fn report(file: &[u8], options: Value) -> String {
    let (options, mut out): (Options, _) = (serde_json::from_value(options).unwrap(), Vec::new());
    let mut recording = options.recording();
    recording.append(file, "fixture".as_ref()).unwrap();
    Report::new(recording, &options).unwrap().write(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn the_text_of_each_fixture() {
    for (name, file) in FIXTURES {
        insta::assert_snapshot!(name, report(file, json!({"directory": "/tmp/app", "limit": 5, "width": 100})));
    }
}

#[test]
fn every_fixture_renders() {
    assert!(FIXTURES.iter().all(|(_, file)| render_every_way(file) >= 4));
}

#[test]
fn a_file_cut_anywhere_keeps_what_came_before() {
    for (_, file) in FIXTURES {
        assert!(
            (1..10).all(|tenths| render_every_way(&file[..400.max(file.len() * tenths / 10).min(file.len() - 1)]) >= 4)
        );
    }
}

#[test]
fn a_stack_deeper_than_any_recorded_is_damage() {
    let (mut decoder, mut stacks) = (Decoder::default(), Stacks::default());
    decoder.follow(Event::Frame(Frame::synthetic("A#a")), &mut stacks).unwrap();
    let accepted =
        (0..).take_while(|&parent| decoder.follow(Event::Stack { parent, frame: 0, line: 1 }, &mut stacks).is_ok());
    assert_eq!(accepted.take(10_000).count(), DEEPEST_STACK + 65);
}

proptest! {
    #![proptest_config(crate::seeded(150))]

    #[test]
    fn damage_after_the_header_never_panics_and_keeps_the_start(fixture: Index, edits in edits()) {
        let (_, file) = fixture.get(&FIXTURES);
        if let Some(damaged) = with_damaged_chunks(file, &edits) {
            prop_assert!(render_every_way(&damaged) >= 4);
        }
        let mut damaged = file.to_vec();
        edits.iter().for_each(|(_, edit)| apply(edit, &mut damaged));
        render_every_way(&damaged);
    }

    #[test]
    fn totals_add_up_under_every_filter(
        fold: bool, idle: bool, cut in 1..400_000_000_i64,
        weight in select(&["wall", "cpu", "allocations"][..]),
        group_by in select(&[None, Some("thread"), Some("gem"), Some("route")][..]),
        hide in subsequence(&["Array", "render", "block"][..], 0..3),
    ) {
        let summary = |more: Value| -> Value {
            let mut options = json!({"format": "json", "fold": fold, "idle": idle, "weight": weight, "group_by": group_by, "hide": hide});
            options.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            serde_json::from_str(&report(FIXTURES[6].1, options)).unwrap()
        };
        let sum = |rows: &Value, key: &str| rows.as_array().unwrap().iter().map(|row| row[key].as_i64().unwrap()).sum::<i64>();
        let total = |more: Value| summary(more)["total_ns"].as_i64().unwrap();
        let (all, whole) = (summary(json!({})), total(json!({"fold": false, "group_by": null, "hide": []})));
        prop_assert_eq!([sum(&all["methods"], "self_ns"), sum(&all["threads"], "total_ns")], [whole; 2]);
        prop_assert!(all["methods"].as_array().unwrap().iter().all(|it| it["total_ns"].as_i64() <= Some(whole)));
        prop_assert_eq!(State::ALL.iter().map(|state| total(json!({"state": [state.key()]}))).sum::<i64>(), whole);
        let [early, late, both] = [(0, cut), (cut, 1 << 40), (0, 1 << 40)].map(|(from, to): (i64, i64)| {
            total(json!({"idle": true, "group_by": null, "from": from, "to": to}))
        });
        // A sample that is cut in two can lose a nanosecond of CPU time.
        prop_assert!((both - 5..=both).contains(&(early + late)), "{early} + {late} of {both}");
    }
}
