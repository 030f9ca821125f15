//! Which of many targets each stack is in, found in one pass.

use rustc_hash::FxHashMap;

use super::Node;
use super::stacks::{StackId, Stacks};
use super::state::State;
use super::target::{FrameKeys, Matcher, Target};

/// One bit for each target of a `Cover`, in order.
pub type TargetSet = u128;

pub struct Cover {
    by_stack: Vec<TargetSet>,
    by_state: [TargetSet; State::ALL.len()],
}

impl Cover {
    pub const MOST_TARGETS: usize = TargetSet::BITS as usize;

    /// Takes the first `MOST_TARGETS`.
    pub fn of(targets: &[Target], stacks: &Stacks) -> Self {
        let targets = &targets[..targets.len().min(Self::MOST_TARGETS)];
        let matchers: Vec<_> = targets.iter().map(Target::matcher).collect();
        let those = |test: &dyn Fn(&Matcher) -> bool| {
            matchers.iter().enumerate().fold(0, |set, (bit, matcher)| set | TargetSet::from(test(matcher)) << bit)
        };
        let (mut keys, mut at_lines) = (vec![None; stacks.frames().len()], FxHashMap::default());
        let mut verdicts = |node: &Node| {
            let of = |keys: &FrameKeys, line| {
                [true, false].map(|verdict| those(&|matcher| matcher.verdict_of(keys, line) == Some(verdict)))
            };
            let (keys, at_any_line) = keys[node.frame.0 as usize].get_or_insert_with(|| {
                let keys = FrameKeys::of(stacks.frame(node.frame), targets);
                (keys.clone(), of(&keys, 0))
            });
            if keys.site(node.line).is_none() {
                *at_any_line
            } else {
                *at_lines.entry((node.frame, node.line)).or_insert_with(|| of(keys, node.line))
            }
        };
        let by_stack = stacks.derive(those(&Matcher::holds_any_stack), |above, _, node| {
            let [inside, outside] = verdicts(node);
            above & !outside | inside
        });
        Self { by_stack, by_state: State::ALL.map(|state| those(&|matcher| matcher.admits(state))) }
    }

    pub fn at(&self, stack: StackId, state: State) -> TargetSet {
        self.by_stack[stack.index()] & self.by_state[state as usize]
    }
}

/// The places of its targets.
pub fn members(mut set: TargetSet) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}
