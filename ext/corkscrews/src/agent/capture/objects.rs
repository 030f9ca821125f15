//! How many objects each request or job makes. The VM counts only for all threads together, so that
//! count is read when the GVL changes hands.

use rustc_hash::FxHashMap;

use super::feed::Feed;
use crate::agent::context::Context;
use crate::agent::globals::ENGINE;
use crate::vm::Gvl;

#[derive(Default)]
pub struct Objects {
    /// The VM's count, as far as it has been given out.
    allocated: u64,
    /// The thread that gave the GVL up inside a request or job, if none has had it since.
    left_by: Option<u32>,
    /// What each thread made in its last turn, until it runs again.
    unclaimed: FxHashMap<u32, u64>,
}

impl Objects {
    /// Gives those made since the last count to `context`, or with none to nobody.
    pub fn count(&mut self, gvl: Gvl, context: Option<&Context>, feed: &Feed) {
        let made = self.take(gvl, context.is_some(), feed);
        context.into_iter().for_each(|context| _ = context.objects.add_alone(made as i64));
    }

    pub fn end_turn(&mut self, context: &Context) {
        self.left_by = (context.units.get() > 0).then(|| context.number());
    }

    pub fn begin_turn(&mut self, gvl: Gvl, context: &Context, feed: &Feed) {
        let (last, own) = (self.left_by.take(), (context.units.get() > 0).then(|| context.number()));
        if last != own {
            let made = self.take(gvl, last.is_some(), feed);
            self.unclaimed.extend(last.map(|thread| (thread, made)));
            context.objects.add_alone(own.and_then(|thread| self.unclaimed.remove(&thread)).unwrap_or(0) as i64);
        }
    }

    fn take(&mut self, gvl: Gvl, is_in_unit: bool, feed: &Feed) -> u64 {
        let allocated = feed.figures.allocated(gvl);
        let made = allocated.saturating_sub(std::mem::replace(&mut self.allocated, allocated));
        ENGINE.shared.objects.add(if is_in_unit { made as i64 } else { 0 });
        made
    }
}
