//! Reads the VM's control frames, which may be a torn copy. The few words used lie alike in Ruby
//! 3.3, 3.4 and 4.0.

use crate::model::DEEPEST_STACK;

/// In the flags at an environment's base.
const KIND_MASK: u64 = 0x7fff_0001;
const DUMMY_FRAME: u64 = 0x7999_0001;
const OUTERMOST: u64 = 0x2;
const DEFINED_BY_BLOCK: u64 = 0x40;
const C_FRAME: u64 = 0x80;
/// Set in a code's body when that is the block given to `define_method`.
pub const IS_METHOD_BODY: u64 = 1;
const DEEPEST_NESTING: usize = 64;
/// So many frames are compared with one branch.
const RUN: usize = 8;

/// `rb_control_frame_t`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ControlFrame {
    pub counter: u64,
    pub values_end: u64,
    pub body: u64,
    pub receiver: u64,
    pub environment: u64,
    pub block: u64,
    pub jit_return: u64,
}

/// The three words that end at an environment's base: what holds its method, the tagged address of
/// the environment around it, and its flags.
pub type Environment = [u64; 3];

/// The addresses of its instructions and of its method. Either may be 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Code {
    pub body: u64,
    pub method: u64,
}

impl Code {
    /// In place of the method, where the VM has pushed a frame for the file that it compiles.
    pub const COMPILING: u64 = 2;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RawFrame {
    pub code: Code,
    pub counter: u64,
}

impl RawFrame {
    /// Stands for the frames past `DEEPEST_STACK`.
    pub const CUT: Self = Self { code: Code { body: 0, method: 0 }, counter: 0 };
}

/// Most of a deep stack is as it was a moment ago, so this reads only the rest.
#[derive(Default)]
pub struct FrameReader {
    /// From the root: each frame's counter, instructions and receiver.
    seen: Vec<[u64; 3]>,
    /// The places among those of frames whose instructions do not tell their methods, and those methods.
    methods: Vec<(usize, u64)>,
    /// The places of those that gave no raw frame.
    left_out: Vec<usize>,
    era: u64,
}

impl FrameReader {
    /// `frames` come innermost first. It adds the raw frames that are new to `added`, from the root,
    /// and returns how many of the last stack's come before them. The stack ends before any frame that
    /// `read` cannot explain. In another `era`, an address may be another code's.
    pub fn read(
        &mut self,
        frames: &[ControlFrame],
        era: u64,
        mut read: impl FnMut(u64) -> Option<Environment>,
        added: &mut Vec<RawFrame>,
    ) -> usize {
        let is_cut = frames.len() > DEEPEST_STACK;
        let is_stale = std::mem::replace(&mut self.era, era) != era;
        let same = if is_stale || is_cut { 0 } else { self.count_unchanged(frames, &mut read) };
        self.truncate(same);
        let shared = same - self.left_out.len();
        added.extend(is_cut.then_some(RawFrame::CUT));
        for frame in frames[..(frames.len() - same).min(DEEPEST_STACK)].iter().rev() {
            let Some(own @ [own_method, _, flags]) = read(frame.environment).filter(|it| is_frame_kind(it[2])) else {
                break;
            };
            let raw = |body, method, counter| RawFrame { code: Code { body, method }, counter };
            let raw = match flags {
                _ if flags & KIND_MASK == DUMMY_FRAME => {
                    (frame.body != 0 && frame.counter == 0).then(|| raw(frame.body, Code::COMPILING, 0))
                }
                _ if flags & C_FRAME != 0 => {
                    Some(method_around(own, &mut read)).filter(|it| *it != 0).map(|it| raw(0, it, 0))
                }
                _ if frame.body == 0 => break,
                _ if flags & DEFINED_BY_BLOCK != 0 => Some(raw(frame.body | IS_METHOD_BODY, own_method, frame.counter)),
                _ => Some(raw(frame.body, method_around(own, &mut read), frame.counter)),
            };
            match raw {
                Some(raw) => added.push(raw),
                None => self.left_out.push(self.seen.len()),
            }
            if flags & (C_FRAME | DEFINED_BY_BLOCK) != 0 && own_method != 0 {
                self.methods.push((self.seen.len(), own_method));
            }
            self.seen.push([frame.counter, frame.body, frame.receiver]);
        }
        if is_cut {
            self.truncate(0);
        }
        shared
    }

    /// In two passes, since the processor could not guess which frames need their methods read.
    fn count_unchanged(&self, frames: &[ControlFrame], read: &mut impl FnMut(u64) -> Option<Environment>) -> usize {
        let difference = |(&[counter, body, receiver], frame): (&[u64; 3], &ControlFrame)| {
            (counter ^ frame.counter) | (body ^ frame.body) | (receiver ^ frame.receiver)
        };
        let is_same_run = |(seen, frames): &(&[[u64; 3]; RUN], &[ControlFrame; RUN])| {
            seen.iter().zip(frames.iter().rev()).map(difference).fold(0, |all, next| all | next) == 0
        };
        let runs = self.seen.as_chunks().0.iter().zip(frames.as_rchunks().1.iter().rev());
        let in_runs = RUN * runs.take_while(is_same_run).count();
        let rest = self.seen[in_runs..].iter().zip(frames[..frames.len() - in_runs].iter().rev());
        let alike = in_runs + rest.take_while(|pair| difference(*pair) == 0).count();
        let has_changed = |&&(place, method): &&(usize, u64)| {
            place >= alike || read(frames[frames.len() - 1 - place].environment).is_none_or(|now| now[0] != method)
        };
        self.methods.iter().find(has_changed).map_or(alike, |&(place, _)| place.min(alike))
    }

    fn truncate(&mut self, count: usize) {
        self.seen.truncate(count);
        self.methods.truncate(self.methods.partition_point(|it| it.0 < count));
        self.left_out.truncate(self.left_out.partition_point(|place| *place < count));
    }
}

/// A block's method is that of the code around it. 0 if that cannot be read.
fn method_around(mut around: Environment, read: &mut impl FnMut(u64) -> Option<Environment>) -> u64 {
    for _ in 0..DEEPEST_NESTING {
        if around[2] & (OUTERMOST | DEFINED_BY_BLOCK) != 0 {
            return around[0];
        }
        match (around[1] & 3 == 1).then(|| read(around[1] & !3)).flatten().filter(|it| is_frame_kind(it[2])) {
            Some(outer) => around = outer,
            None => break,
        }
    }
    0
}

fn is_frame_kind(flags: u64) -> bool {
    matches!((flags & KIND_MASK) >> 16, 0x1111 | 0x2222 | 0x3333 | 0x4444 | 0x5555 | 0x6666 | 0x7777 | 0x7888 | 0x7999)
        && flags & 1 == 1
        && flags >> 32 == 0
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const METHOD: u64 = 0x1111_0001 | OUTERMOST;
    const BLOCK: u64 = 0x2222_0001;
    const IN_C: u64 = 0x5555_0001 | OUTERMOST | C_FRAME;

    /// From the root, each as its instructions, its counter and its environment, whose base is eight times its place.
    type Stack = Vec<(u64, u64, Environment)>;

    fn read(reader: &mut FrameReader, stack: &Stack, era: u64) -> (usize, Vec<(u64, u64)>) {
        let frame = |(place, &(body, counter, _)): (usize, &(u64, u64, Environment))| ControlFrame {
            body,
            counter,
            environment: 8 * place as u64,
            ..ControlFrame::default()
        };
        let (frames, mut added): (Vec<_>, _) = (stack.iter().enumerate().map(frame).rev().collect(), Vec::new());
        let shared = reader.read(&frames, era, |base| stack.get(base as usize / 8).map(|it| it.2), &mut added);
        (shared, added.iter().map(|it| (it.code.body, it.code.method)).collect())
    }

    fn each_with_a_block() -> Stack {
        vec![(80, 1, [800, 0, METHOD]), (0, 0, [808, 0, IN_C]), (88, 2, [0, 1, BLOCK])]
    }

    #[test]
    fn a_block_has_the_method_around_it_and_only_what_has_changed_is_read_again() {
        let (mut reader, mut stack) = (FrameReader::default(), each_with_a_block());
        assert_eq!(read(&mut reader, &stack, 0), (0, vec![(80, 800), (0, 808), (88, 800)]));
        assert_eq!(read(&mut reader, &stack, 0), (3, vec![]));
        stack[2].1 = 3;
        assert_eq!(read(&mut reader, &stack, 0), (2, vec![(88, 800)]));
        stack[1].2[0] = 816;
        assert_eq!(read(&mut reader, &stack, 0), (1, vec![(0, 816), (88, 800)]));
        assert_eq!(read(&mut reader, &stack, 1).0, 0);
    }

    #[test]
    fn a_change_is_found_at_any_depth() {
        let whole: Stack = (1..=3 * RUN as u64 + 2).map(|depth| (8 * depth, 1, [800, 0, METHOD])).collect();
        for (depth, changed) in (1..=whole.len()).flat_map(|depth| (0..depth).map(move |it| (depth, it))) {
            let (mut reader, mut stack) = (FrameReader::default(), whole[..depth].to_vec());
            read(&mut reader, &whole, 0);
            assert_eq!(read(&mut reader, &stack, 0), (depth, vec![]));
            stack[changed].1 = 2;
            assert_eq!(read(&mut reader, &stack, 0).0, changed);
        }
    }

    #[test]
    fn a_torn_stack_ends_before_the_tear_and_is_read_past_it_next_time() {
        let (mut reader, mut torn) = (FrameReader::default(), each_with_a_block());
        torn[1].2[2] = 0x7f00_dead_beef;
        assert_eq!(read(&mut reader, &torn, 0), (0, vec![(80, 800)]));
        assert_eq!(read(&mut reader, &each_with_a_block(), 0), (1, vec![(0, 808), (88, 800)]));
    }

    #[test]
    fn environments_that_lead_in_a_circle_give_no_method() {
        assert_eq!(read(&mut FrameReader::default(), &vec![(88, 1, [5, 1, BLOCK])], 0), (0, vec![(88, 0)]));
    }

    #[test]
    fn a_deep_stack_keeps_its_innermost_frames() {
        let stack: Stack = (1..=3000).map(|depth| (8 * depth, 1, [800, 0, METHOD])).collect();
        let (shared, added) = read(&mut FrameReader::default(), &stack, 0);
        assert_eq!(
            (shared, added.len(), added[0], added[DEEPEST_STACK]),
            (0, DEEPEST_STACK + 1, (0, 0), (24_000, 800))
        );
    }

    fn any_stack() -> impl Strategy<Value = Stack> {
        let flags = prop_oneof![Just(METHOD), Just(BLOCK), Just(IN_C), Just(DUMMY_FRAME), any::<u64>()];
        proptest::collection::vec((0..3_u64, 0..2_u64, (0..3_u64, 0..80_u64, flags).prop_map(<[u64; 3]>::from)), 0..10)
    }

    /// With no blocks, whose methods a live frame cannot change, and with a kind for each body.
    fn any_whole_stack() -> impl Strategy<Value = Stack> {
        let frame = prop_oneof![
            (1..3_u64, 0..2_u64).prop_map(|(body, counter)| (8 * body, counter, [800 * body, 0, METHOD])),
            (1..3_u64).prop_map(|method| (0, 0, [8 * method, 0, IN_C])),
            Just((0, 1, [0, 0, DUMMY_FRAME])),
        ];
        proptest::collection::vec(frame, 0..6)
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn the_differences_add_up_to_the_whole_stack(stacks in proptest::collection::vec(any_whole_stack(), 1..20)) {
            let (mut reader, mut sum) = (FrameReader::default(), Vec::new());
            for stack in &stacks {
                let (shared, added) = read(&mut reader, stack, 0);
                sum.splice(shared.., added);
                prop_assert_eq!(&sum, &read(&mut FrameReader::default(), stack, 0).1);
            }
        }

        #[test]
        fn any_words_give_no_more_frames_than_there_are(stacks in proptest::collection::vec(any_stack(), 1..6)) {
            let (mut reader, mut depth) = (FrameReader::default(), 0);
            for stack in &stacks {
                let (shared, added) = read(&mut reader, stack, 0);
                prop_assert!(shared <= depth && shared + added.len() <= stack.len());
                depth = shared + added.len();
            }
        }
    }
}
