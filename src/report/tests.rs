//! Any bytes give a report or a refusal. `fuzz/` runs the same check for much longer.

use super::render_every_way;
use crate::model::DEEPEST_STACK;
use crate::model::{Frame, Stacks};
use crate::store::cork::{Chunk, Reader, Writer};
use crate::wire::decoder::Decoder;
use crate::wire::event::Event;

const FIXTURES: [&[u8]; 5] = [
    include_bytes!("../../test/fixtures/v1-causal.cork"),
    include_bytes!("../../test/fixtures/v1-trace.cork"),
    include_bytes!("../../test/fixtures/v1-sample.cork"),
    include_bytes!("../../test/fixtures/v1-gc.cork"),
    include_bytes!("../../test/fixtures/trace.tch"),
];

fn mutate(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    let at = random.usize(..bytes.len());
    match random.u8(..4) {
        0 => bytes[at] = random.u8(..),
        1 => drop(bytes.splice(at..at, [0xff; 7])),
        2 => drop(bytes.splice(at..at, *b"99999999999")),
        _ => drop(bytes.remove(at)),
    }
}

/// Damages some chunks, and gives them good checksums, so that the damage reaches the decoders.
fn with_damaged_chunks(file: &[u8], random: &mut fastrand::Rng) -> Option<Vec<u8>> {
    let (mut reader, mut damaged) = (Reader::new(file, "".as_ref()).ok()?, Vec::new());
    let mut writer = Writer::new(&mut damaged);
    while let Some(chunk) = reader.chunk().ok()? {
        let (source, mut bytes) = match chunk {
            Chunk::Record(record) => (u32::MAX, serde_json::to_vec(&record).ok()?),
            Chunk::Events { process, bytes } => (process, bytes.to_vec()),
            Chunk::Continuation => return None,
        };
        if random.u8(..20) == 0 {
            mutate(&mut bytes, random);
        }
        writer.events(source, &bytes).ok()?;
    }
    writer.flush().ok()?;
    Some(damaged)
}

#[test]
fn every_fixture_renders() {
    assert!(FIXTURES.iter().all(|file| render_every_way(file) >= 4));
}

#[test]
fn a_file_cut_anywhere_keeps_what_came_before() {
    for file in FIXTURES {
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
    assert_eq!(accepted.take(10_000).count(), DEEPEST_STACK + 2);
}

#[test]
fn damage_never_panics() {
    let (mut random, mut rendered) = (fastrand::Rng::with_seed(7), 0);
    for file in FIXTURES.iter().cycle().take(300) {
        let damaged = with_damaged_chunks(file, &mut random).unwrap_or_else(|| {
            let mut bytes = file.to_vec();
            mutate(&mut bytes, &mut random);
            bytes
        });
        rendered += usize::from(render_every_way(&damaged) > 0);
    }
    assert!(rendered > 200, "only {rendered} reached the formats");
}
