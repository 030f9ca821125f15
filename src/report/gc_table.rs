//! The table of `GC::Profiler`, and the one that CRuby adds when compiled for more detail.

use std::fmt::Display;
use std::io::{Result, Write};

use crate::model::Collection;
use crate::{Nanos, SECOND};

/// CRuby's profiler takes every slot for this size, and every page for this many.
const SLOT_BYTES: u64 = 40;
const SLOTS_PER_PAGE: u64 = 1638;

pub fn seconds(time: Nanos) -> f64 {
    time as f64 / SECOND as f64
}

/// As `{:.20}` gives it, which is slow for so many digits. The float has no bit below
/// 2^-73, so its digits are exact in 128 bits.
fn milliseconds(time: Nanos) -> String {
    let time = seconds(time.max(0)) * 1000.0;
    let scaled = (time.fract() * 2_f64.powi(73)) as u128 * 5_u128.pow(20);
    // Halves round to even.
    let digits = (scaled + (1 << 52) - 1 + (scaled >> 53 & 1)) >> 53;
    format!("{}.{digits:020}", time as u64)
}

/// The size in use, the total size and the total objects. All are 0 until the sweep has ended.
pub fn sizes(collection: &Collection) -> [u64; 3] {
    let Some(survivors) = collection.survivors else { return [0; 3] };
    let slots = collection.pages.saturating_mul(SLOTS_PER_PAGE);
    [survivors.saturating_mul(SLOT_BYTES), slots.saturating_mul(SLOT_BYTES), slots]
}

/// Pads each cell at once. The standard library does it a space at a time, which is slow.
fn write_row<const N: usize>(widths: [usize; N], cells: [&dyn Display; N], out: &mut dyn Write) -> Result<()> {
    let mut row = Vec::with_capacity(128);
    for (width, cell) in widths.into_iter().zip(cells) {
        let start = row.len();
        write!(row, "{cell}")?;
        let padding = (start + width).saturating_sub(row.len());
        row.resize(row.len() + padding, b' ');
        row[start..].rotate_right(padding);
        row.push(b' ');
    }
    row.pop();
    row.push(b'\n');
    out.write_all(&row)
}

/// `dropped` earlier records are missing. With no record, nothing is written.
pub fn write(
    invokes: u64,
    dropped: usize,
    records: &[Collection],
    more_detail: bool,
    out: &mut dyn Write,
) -> Result<()> {
    if records.is_empty() {
        return Ok(());
    }
    writeln!(out, "GC {invokes} invokes.")?;
    writeln!(
        out,
        "Index{:>20}{:>21}{:>21}{:>21}{:>31}",
        "Invoke Time(sec)", "Use Size(byte)", "Total Size(byte)", "Total Object", "GC Time(ms)"
    )?;
    for (record, index) in records.iter().zip(dropped + 1..) {
        let ([used, total, slots], invoked, time) =
            (sizes(record), seconds(record.cpu_at), milliseconds(record.time()));
        write_row([5, 19, 20, 20, 20, 30], [&index, &format_args!("{invoked:.3}"), &used, &total, &slots, &time], out)?;
    }
    if !more_detail {
        return Ok(());
    }
    writeln!(out, "\n\nMore detail.")?;
    writeln!(
        out,
        "Index{:>18}{:>18}{:>10}{:>15}{:>26}{:>26}",
        "Allocate Increase", "Allocate Limit", "Use Slot", "Have Finalize", "Mark Time(ms)", "Sweep Time(ms)"
    )?;
    for (record, index) in records.iter().zip(dropped + 1..) {
        let Collection { malloc_increase, malloc_limit, pages, has_finalizer, .. } = record;
        let [mark, sweep] = [record.mark, record.sweep].map(milliseconds);
        let cells: [&dyn Display; 7] = [&index, malloc_increase, malloc_limit, pages, has_finalizer, &mark, &sweep];
        write_row([5, 17, 17, 9, 14, 25, 25], cells, out)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn milliseconds_have_the_digits_of_the_float() {
        let mut random = fastrand::Rng::with_seed(1);
        for time in (0..20_000).map(|_| random.i64(0..) >> random.u32(..63)) {
            assert_eq!(milliseconds(time), format!("{:.20}", seconds(time) * 1000.0));
        }
    }
}
