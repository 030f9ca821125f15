//! From a recording to the facts that reports show.

pub mod causal;
pub mod compare;
pub mod diff;
pub mod gc;
pub mod shape;
pub mod summary;
pub mod totals;
pub mod tree;

/// The value at this fraction of the way through `sorted`, by nearest rank.
fn percentile<T: Copy>(sorted: &[T], fraction: f64) -> Option<T> {
    let rank = (fraction * sorted.len() as f64).ceil() as usize;
    sorted.get(rank.saturating_sub(1)).copied()
}
