//! Tags samples with their route or job, which a framework knows only once the work is done.

use rustc_hash::FxHashMap;

use crate::Nanos;
use crate::model::Profile;

/// For the units, samples and allocations from these positions on.
pub fn tag_by_unit(profile: &mut Profile, [first_unit, first_sample, first_allocation]: [usize; 3]) {
    let Profile { units, samples, allocations, tags, .. } = profile;
    let mut by_thread = FxHashMap::<u32, Vec<_>>::default();
    units[first_unit..].iter().for_each(|unit| by_thread.entry(unit.thread).or_default().push(unit));
    by_thread.values_mut().for_each(|units| units.sort_by_key(|unit| unit.began));
    // The fibers of one thread overlap, and a sample does not say whose it is.
    by_thread
        .retain(|_, units| units.windows(2).filter(|pair| pair[1].began < pair[0].ended).count() * 10 < units.len());
    let mut tagged = FxHashMap::default();
    let mut retag = |thread: u32, at: Nanos, old: &mut u32| {
        let own = by_thread.get(&thread).map_or(&[][..], Vec::as_slice);
        let unit = own.partition_point(|unit| unit.began <= at).checked_sub(1).map(|index| own[index]);
        let Some(unit) = unit.filter(|unit| at <= unit.ended) else { return };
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
