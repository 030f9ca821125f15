//! Scripted records in, events out.

use super::*;
use crate::model::scope::Scope;
use crate::model::settings::Settings;
use crate::model::sql::Dialect;
use crate::model::{Stacks, Target};
use crate::runtime::engine::Engine;
use crate::runtime::shared::{SharedState, Status};
use crate::runtime::treatment::Treatment;
use crate::runtime::unsampled::Unsampled;
use crate::wire::decoder::{Decoder, Item};
use crate::wire::event::Event;
use crate::{MILLISECOND as MS, Nanos};

/// A code is a letter, whose two cases have one name, and its counter is its line. `?` cannot be trusted,
/// and `!` is the profiler's own.
#[derive(Default)]
struct Vm {
    markings: u64,
    questions: usize,
}

impl StackSource for Vm {
    fn vet(&mut self, code: Code, markings: u64) -> Option<Code> {
        self.questions += 1;
        (code.body != u64::from(b'?') && markings == self.markings).then_some(code)
    }

    fn line(&self, _: Code, counter: u64) -> u32 {
        counter as u32
    }
}

struct Rig<'a> {
    engine: Engine<'a>,
    recorder: Recorder,
    vm: Vm,
    batch: Batch,
    decoder: Decoder,
    stacks: Stacks,
    frames_announced: usize,
}

impl<'a> Rig<'a> {
    fn new(shared: &'a SharedState) -> Self {
        shared.advance_to(Status::Recording);
        let scope = Scope { roots: vec!["/app".into()], own: vec!["/own".into()], ..Scope::default() };
        let (vm, batch, decoder, stacks, frames_announced) = Default::default();
        let recorder = Recorder::new(&Settings { scope, ..Settings::default() }, 0);
        Self { engine: Engine::new(shared), recorder, vm, batch, decoder, stacks, frames_announced }
    }

    /// `added` is like `a1 b2`.
    fn stack(&mut self, shared: usize, added: &str) -> &mut Self {
        let raw = |word: &str| RawFrame {
            code: Code { body: word.as_bytes()[0].into(), method: 0 },
            counter: word[1..].parse().unwrap(),
        };
        self.batch.push_stack(Slot::of_hook(0), self.vm.markings, false, |frames| {
            frames.extend(added.split_whitespace().map(raw));
            shared
        });
        self
    }

    fn record(&mut self, record: Record) -> &mut Self {
        self.batch.records.push(record);
        self
    }

    fn tick(&mut self, query: u32) -> &mut Self {
        self.record(Record::Time {
            label: Label { query, ..Label::default() },
            time: running(),
            at: 9 * MS,
            is_uncredited: false,
        })
    }

    fn answer(&mut self) -> &mut Self {
        self.recorder.take_in(&mut self.batch, None);
        self.recorder.vet(&mut self.vm);
        self.recorder.describe(|code, frame| {
            frame.name.push(char::from(code.body as u8).to_ascii_lowercase());
            frame.file.push_str(if frame.name == "!" { "/own.rb" } else { "/app/a.rb" });
        });
        self
    }

    /// Each sample's stack, root first, and its milliseconds.
    fn samples(&mut self) -> Vec<(String, Nanos)> {
        self.recorder.take_in(&mut self.batch, None);
        self.recorder.advance(&self.engine, Nanos::MAX);
        let (events, mut samples) = (std::mem::take(&mut self.recorder.events), Vec::new());
        for event in Event::decode(events.bytes()) {
            match self.decoder.follow(event.unwrap(), &mut self.stacks).unwrap() {
                Item::Frame(_) => self.frames_announced += 1,
                Item::Sample(it) => {
                    let name =
                        |node: &crate::model::Node| format!("{}{}", self.stacks.frame(node.frame).name, node.line);
                    let mut names: Vec<_> = self.stacks.walk(it.stack).map(name).collect();
                    names.reverse();
                    samples.push((names.join(" "), it.weight / MS));
                }
                _ => {}
            }
        }
        samples
    }

    fn stacks(&mut self) -> Vec<String> {
        self.answer().samples().into_iter().map(|(stack, _)| stack).collect()
    }
}

fn running() -> Unsampled {
    Unsampled { running: MS, ..Unsampled::default() }
}

#[test]
fn records_wait_for_the_vm_which_is_asked_once_of_each_code() {
    let shared = SharedState::default();
    let mut rig = Rig::new(&shared);
    rig.stack(0, "a1 b2").tick(0).stack(1, "b3").tick(0);
    assert!(rig.samples().is_empty() && rig.recorder.has_questions());
    assert_eq!(rig.stacks(), ["a1 b2", "a1 b3"]);
    assert_eq!(rig.stack(1, "b2").tick(0).samples(), [("a1 b2".into(), 1)]);
    assert_eq!((rig.vm.questions, rig.frames_announced), (2, 2));
}

#[test]
fn a_stack_ends_before_an_untrusted_frame_and_leaves_out_the_profilers_own() {
    let shared = SharedState::default();
    let mut rig = Rig::new(&shared);
    rig.stack(0, "a1 ?1 b2").tick(0).stack(1, "!1 b2").tick(0);
    assert_eq!(rig.stacks(), ["a1", "a1 b2"]);
    rig.stack(1, "c1").tick(0).vm.markings += 1;
    assert_eq!(rig.stacks(), ["a1"]);
}

#[test]
fn a_released_code_keeps_its_name_in_waiting_records_and_is_asked_of_again() {
    let (shared, code) = (SharedState::default(), Code { body: b'a'.into(), method: 0 });
    let mut rig = Rig::new(&shared);
    rig.stack(0, "a1 b2").tick(0);
    rig.recorder.take_in(&mut rig.batch, None);
    rig.recorder.vet(&mut rig.vm);
    assert!(!rig.recorder.release_code(code) && rig.answer().recorder.release_code(code));
    assert_eq!(rig.stack(0, "a1 b2").tick(0).samples(), [("a1 b2".into(), 1)]);
    assert_eq!((rig.stacks(), rig.vm.questions), (vec!["a1 b2".into()], 3));
    assert!(rig.recorder.release_code(code));
    assert_eq!(rig.recorder.forget_codes(|it| it == code), Some(Vec::new()));
}

#[test]
fn forgotten_codes_are_asked_of_again_but_announced_only_once() {
    let shared = SharedState::default();
    let mut rig = Rig::new(&shared);
    rig.stack(0, "a1").tick(0).answer();
    assert!(rig.recorder.forget_codes(|_| false).is_none());
    assert!(rig.samples().len() == 1 && rig.recorder.forget_codes(|_| false) == Some(Vec::new()));
    assert_eq!(rig.stack(0, "a1").tick(0).stacks(), ["a1"]);
    assert_eq!((rig.vm.questions, rig.frames_announced), (2, 1));
}

#[test]
fn one_lasting_code_is_kept_for_each_frame_with_its_lines() {
    let shared = SharedState::default();
    let mut rig = Rig::new(&shared);
    let (added, named) = ("a2 b3 B4 d5 d6", ["a2 b3 b4 d5 d6"]);
    assert_eq!(rig.stack(0, added).tick(0).stacks(), named);
    let kept = rig.recorder.forget_codes(|code| code.body != u64::from(b'a')).unwrap();
    assert_eq!(kept.iter().map(|it| it.body as u8).collect::<Vec<_>>(), b"bd");
    assert_eq!(rig.stack(0, "d6 b3").tick(0).samples(), [("d6 b3".into(), 1)]);
    assert_eq!(rig.stack(0, added).tick(0).stacks(), named);
    assert_eq!(rig.vm.questions, 4 + 2);
}

#[test]
fn a_query_lies_on_top_and_a_section_inside_the_method_that_began_it() {
    let shared = SharedState::default();
    let mut rig = Rig::new(&shared);
    let [sql, kind, name, file] = ["SELECT 'x'", "task", "t", ""]
        .map(|text| rig.batch.push_text(|bytes: &mut Vec<u8>| bytes.extend(text.bytes())));
    rig.record(Record::Statement { serial: 7, sql, dialect: Dialect::Postgres, yields: false });
    rig.stack(0, "a1 r1 !1").record(Record::SectionBegan {
        thread: 0,
        kind_name_and_file: [kind, name, file],
        line: None,
    });
    rig.stack(2, "b2").tick(7);
    rig.record(Record::QueryEnded { serial: 7 }).record(Record::SectionEnded { thread: 0 }).tick(7);
    assert_eq!(rig.stacks(), ["a1 r1 task t0 b2 SELECT ?0", "a1 r1 b2"]);
}

#[test]
fn ticks_in_a_loop_get_the_line_that_the_job_finds_in_the_same_call() {
    let shared = SharedState::default();
    let mut rig = Rig::new(&shared);
    let (label, tick) = (Label::default(), || Record::LoopTick { label: Label::default(), time: running(), at: MS });
    rig.stack(0, "a1 b1").record(tick()).record(tick()).stack(1, "b5").record(Record::LoopLine { label });
    rig.stack(1, "b1").record(tick()).stack(1, "c5").record(Record::LoopLine { label });
    assert_eq!(rig.stacks(), ["a1 b5", "a1 b5", "a1 b1"]);
}

#[test]
fn a_long_call_with_no_job_loses_no_time_and_takes_no_more_room() {
    let shared = SharedState::default();
    let mut rig = Rig::new(&shared);
    rig.stack(0, "a1");
    for at in 1..=5000 {
        rig.record(Record::Time { label: Label::default(), time: running(), at: at * MS, is_uncredited: false });
        rig.stack(1, "");
    }
    assert!(rig.samples().is_empty() && rig.recorder.backlog() < 300);
    assert_eq!(rig.answer().samples().iter().map(|(_, time)| time).sum::<Nanos>(), 5000);
}

#[test]
fn only_time_in_the_target_is_credited_and_a_pause_records_nothing() {
    let shared = SharedState::default();
    let mut rig = Rig::new(&shared);
    shared.begin(Treatment::of(&Target::Line { file: "/app/a.rb".into(), line: 2 }, 50));
    rig.stack(0, "a1 b2").tick(0).tick(0).stack(1, "b3").tick(0).record(Record::CountFrom(None)).tick(0);
    assert_eq!(rig.stacks().len(), 3);
    assert_eq!(rig.recorder.take_time_in_target(&rig.engine.ledger()), 2 * MS);
}
