//! The cost of each call path, with its callees in order.

use std::cmp::Reverse;
use std::ops::AddAssign;

use crate::Nanos;
use crate::model::{Node, Sample, StackId, Stacks, State};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub weight: Nanos,
    /// Of the weight, in the queue for the GVL.
    pub queued: Nanos,
    pub cpu: Nanos,
    pub count: u64,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.weight += other.weight;
        self.queued += other.queued;
        self.cpu += other.cpu;
        self.count = self.count.saturating_add(other.count);
    }
}

impl From<&Sample> for Cost {
    fn from(sample: &Sample) -> Self {
        let queued = if sample.state == State::GvlWait { sample.weight } else { 0 };
        Self { weight: sample.weight, queued, cpu: sample.cpu, count: sample.count }
    }
}

pub enum Visit<'a> {
    Enter(StackId, &'a Node),
    Leave(&'a Node),
}

pub struct Tree<'a> {
    pub stacks: &'a Stacks,
    own: Vec<Cost>,
    total: Vec<Cost>,
    /// The stacks that have any cost, by parent and then dearest first.
    children: Vec<StackId>,
    first_child: Vec<u32>,
}

impl<'a> Tree<'a> {
    pub fn of(stacks: &'a Stacks, costs: impl IntoIterator<Item = (StackId, Cost)>) -> Self {
        let mut own = vec![Cost::default(); stacks.id_count()];
        costs.into_iter().for_each(|(stack, cost)| own[stack.index()] += cost);
        let mut total = own.clone();
        let mut first_child = vec![0; stacks.id_count() + 1];
        let mut children = Vec::new();
        for (id, node) in stacks.nodes().rev() {
            let cost = total[id.index()];
            if cost != Cost::default() {
                total[node.parent.index()] += cost;
                first_child[node.parent.index() + 1] += 1;
                children.push((node.parent, Reverse(cost.weight), id));
            }
        }
        children.sort_unstable();
        (1..first_child.len()).for_each(|index| first_child[index] += first_child[index - 1]);
        Self { stacks, own, total, children: children.into_iter().map(|(_, _, id)| id).collect(), first_child }
    }

    pub fn of_samples(stacks: &'a Stacks, samples: &[Sample]) -> Self {
        Self::of(stacks, samples.iter().map(|sample| (sample.stack, sample.into())))
    }

    /// With the lines left out, so that each method is one node under its caller.
    pub fn by_method((stacks, ids): &'a (Stacks, Vec<StackId>), samples: &[Sample]) -> Self {
        Self::of(stacks, samples.iter().map(|sample| (ids[sample.stack.index()], sample.into())))
    }

    pub fn own(&self, id: StackId) -> Cost {
        self.own[id.index()]
    }

    pub fn total(&self, id: StackId) -> Cost {
        self.total[id.index()]
    }

    pub fn whole(&self) -> Cost {
        self.total(StackId::EMPTY)
    }

    pub fn children(&self, id: StackId) -> &[StackId] {
        &self.children[self.first_child[id.index()] as usize..self.first_child[id.index() + 1] as usize]
    }

    pub fn path_count(&self) -> usize {
        self.children.len()
    }

    /// The least total that at most `count` paths exceed.
    pub fn threshold(&self, count: usize) -> Nanos {
        let mut totals: Vec<_> = self.children.iter().map(|id| Reverse(self.total(*id).weight)).collect();
        if totals.len() > count { totals.select_nth_unstable(count).1.0 } else { -1 }
    }

    /// Depth first, over the paths whose total exceeds `above`. No depth can overflow the stack.
    pub fn walk(&self, above: Nanos, mut visit: impl FnMut(Visit<'a>)) {
        let mut open = vec![(None, self.children(StackId::EMPTY).iter())];
        while let Some((node, children)) = open.last_mut() {
            match children.next().filter(|id| self.total(**id).weight > above) {
                Some(&id) => {
                    let node = self.stacks.node(id);
                    node.into_iter().for_each(|node| visit(Visit::Enter(id, node)));
                    open.push((node, self.children(id).iter()));
                }
                None => {
                    node.iter().for_each(|node| visit(Visit::Leave(node)));
                    open.pop();
                }
            }
        }
    }
}
