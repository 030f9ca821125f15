//! The steps of a trace, and their packed form in a `.cork` file.

use crate::{Error, Nanos, Result};

/// Each comes with the time since the step before. Every return matches the call on top.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The number of a frame.
    Call(u32),
    Return,
    /// The steps that follow are this fiber's. A fiber's number is unique in its process.
    Switch {
        thread: u32,
        fiber: u32,
    },
}

impl Step {
    /// A call of frame `callee - 1`, or with 0 a return.
    #[inline]
    pub fn of_callee(callee: u32) -> Self {
        callee.checked_sub(1).map_or(Self::Return, Self::Call)
    }
}

/// Turns ticks of a counter into nanoseconds, losing no fraction on the way.
#[derive(Clone, Copy, Default)]
pub struct Ticks {
    /// Nanoseconds for each tick, times 2^32.
    scale: u64,
    fraction: u32,
}

impl Ticks {
    pub fn set_rate(&mut self, nanoseconds_per_tick: f64) {
        self.scale = (nanoseconds_per_tick * 2_f64.powi(32)) as u64;
    }

    #[inline]
    pub fn convert(&mut self, ticks: u64) -> u64 {
        let exact = u128::from(ticks) * u128::from(self.scale) + u128::from(self.fraction);
        self.fraction = exact as u32;
        (exact >> 32) as u64
    }
}

/// Appends a varint of twice the time, plus one unless it is a return. Then a call has its frame's
/// number plus one, and a switch has 0, its thread and its fiber.
pub fn pack(time: u64, step: Step, bytes: &mut Vec<u8>) {
    put(time << 1 | u64::from(step != Step::Return), bytes);
    match step {
        Step::Return => {}
        Step::Call(frame) => put(u64::from(frame) + 1, bytes),
        Step::Switch { thread, fiber } => [0, thread, fiber].into_iter().for_each(|it| put(it.into(), bytes)),
    }
}

/// As `pack`, for `Step::of_callee(callee)`. The processor cannot guess which
/// comes next, nor a varint's length, so the usual case has no branch.
#[inline]
pub fn pack_call_or_return(time: u64, callee: u32, bytes: &mut Vec<u8>) {
    let first = time << 1 | u64::from(callee != 0);
    if first | u64::from(callee) >= 1 << 14 {
        return pack(time, Step::of_callee(callee), bytes);
    }
    let varint = |value: u32| {
        let is_long = u32::from(value >= 0x80);
        (value & 0x7f | is_long << 7 | (value >> 7) << 8, is_long + 1)
    };
    let ((first, first_length), (second, second_length)) = (varint(first as u32), varint(callee));
    let end = bytes.len() + (first_length + second_length - u32::from(callee == 0)) as usize;
    bytes.extend_from_slice(&(first | second << (8 * first_length)).to_le_bytes());
    bytes.truncate(end);
}

#[inline]
pub fn unpack(mut bytes: &[u8], mut each: impl FnMut(Nanos, Step) -> Result<()>) -> Result<()> {
    while !bytes.is_empty() {
        let first = take(&mut bytes)?;
        let step = match if first & 1 == 0 { None } else { Some(take(&mut bytes)?) } {
            None => Step::Return,
            Some(0) => Step::Switch { thread: take(&mut bytes)? as u32, fiber: take(&mut bytes)? as u32 },
            Some(frame) => Step::Call((frame - 1) as u32),
        };
        each((first >> 1) as Nanos, step)?;
    }
    Ok(())
}

#[inline]
fn put(mut value: u64, bytes: &mut Vec<u8>) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

#[inline]
fn take(bytes: &mut &[u8]) -> Result<u64> {
    let mut value = 0;
    for (index, byte) in bytes.iter().take(8).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte & 0x80 == 0 {
            *bytes = &bytes[index + 1..];
            return Ok(value);
        }
    }
    Err(Error::damaged("a call cannot be decoded"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_come_back_as_they_were_and_a_quick_call_takes_three_bytes() {
        let steps = [(30, Step::Call(5)), (25, Step::Return), (1 << 45, Step::Switch { thread: 300, fiber: 0 })];
        let (mut bytes, mut read) = (Vec::new(), Vec::new());
        steps[..2].iter().for_each(|&(time, step)| pack(time as u64, step, &mut bytes));
        assert_eq!(bytes.len(), 3);
        pack(steps[2].0 as u64, steps[2].1, &mut bytes);
        let keep = |time, step| {
            read.push((time, step));
            Ok(())
        };
        unpack(&bytes, keep).unwrap();
        assert_eq!(read, steps);
        assert!(unpack(&bytes[..bytes.len() - 1], |_, _| Ok(())).is_err());
    }

    #[test]
    fn the_quick_way_packs_the_same_bytes() {
        let (mut random, mut quick, mut plain) = (fastrand::Rng::with_seed(1), Vec::new(), Vec::new());
        for _ in 0..5000 {
            let [time, callee] = [(); 2].map(|()| random.u32(..1 << 16) >> random.u32(..17));
            pack_call_or_return(time.into(), callee, &mut quick);
            pack(time.into(), Step::of_callee(callee), &mut plain);
        }
        assert_eq!(quick, plain);
    }

    #[test]
    fn fractions_of_a_nanosecond_add_up() {
        let mut ticks = Ticks::default();
        ticks.set_rate(0.375);
        assert_eq!((0..800).map(|_| ticks.convert(1)).sum::<u64>(), 300);
    }
}
