//! Tags samples with their route or job, which a framework knows only once the work is done.

use rustc_hash::FxHashMap;

use crate::Nanos;
use crate::model::Profile;
use crate::model::units::{Stint, Unit};

const DEEPEST_NESTING: usize = 16;

/// One thread's work for the unit that another was in.
pub struct Help {
    pub owner: u32,
    pub asked: Nanos,
    pub stint: Stint,
    pub queries: u32,
    pub objects: u64,
}

pub fn add_helpers<'a>(units: &mut [Unit], helps: impl Iterator<Item = &'a Help>) {
    let mut starts: Vec<_> = units.iter().enumerate().map(|(place, it)| (it.thread, it.began, place)).collect();
    starts.sort_unstable();
    for help in helps {
        let earlier = starts[..starts.partition_point(|it| (it.0, it.1) <= (help.owner, help.asked))].last();
        let Some(unit) =
            earlier.map(|it| &mut units[it.2]).filter(|it| it.thread == help.owner && help.asked <= it.ended)
        else {
            continue;
        };
        (unit.queries, unit.objects) =
            (unit.queries.saturating_add(help.queries), unit.objects.saturating_add(help.objects));
        unit.helpers.push(help.stint);
    }
}

/// For the units, samples and allocations from these positions on.
pub fn tag_by_unit(profile: &mut Profile, [first_unit, first_sample, first_allocation]: [usize; 3]) {
    let Profile { units, samples, allocations, tags, .. } = profile;
    let mut by_thread = FxHashMap::<u32, Vec<_>>::default();
    for unit in &units[first_unit..] {
        unit.stints().for_each(|stint| by_thread.entry(stint.thread).or_default().push((stint, unit)));
    }
    by_thread.values_mut().for_each(|units| units.sort_by_key(|(stint, _)| stint.began));
    // The fibers of one thread overlap, and a sample does not say whose it is.
    let interleave = |pair: &&[(Stint, &Unit)]| pair[1].0.began < pair[0].0.ended && pair[0].1.whole == pair[1].1.whole;
    by_thread.retain(|_, units| units.windows(2).filter(interleave).count() * 10 < units.len());
    let mut tagged = FxHashMap::default();
    let mut retag = |thread: u32, at: Nanos, old: &mut u32| {
        let own = by_thread.get(&thread).map_or(&[][..], Vec::as_slice);
        // A request can lie inside an example, and a job inside either.
        let mut earlier = own[..own.partition_point(|(stint, _)| stint.began <= at)].iter().rev().take(DEEPEST_NESTING);
        let Some((_, unit)) = earlier.find(|(stint, _)| at <= stint.ended) else { return };
        *old = *tagged.entry((*old, &unit.whole, &unit.part)).or_insert_with(|| {
            let (mut new, tag) =
                (old.checked_sub(1).map_or_else(Vec::new, |index| tags[index as usize].clone()), unit.tag());
            new.extend((!new.iter().any(|(key, _)| *key == tag.0)).then_some(tag));
            tags.push(new);
            tags.len() as u32
        });
    };
    samples[first_sample..].iter_mut().for_each(|it| retag(it.thread, it.middle(), &mut it.tags));
    allocations[first_allocation..].iter_mut().for_each(|it| retag(it.thread, it.at, &mut it.tags));
}
