//! Long lists of numbers, in a form that a page reads far faster than JSON.

use base64::Engine;
use prost::encoding::encode_varint;
use serde_json::{Value, json};

/// Each number is its difference from the one before, as a zigzag varint. A 0 is followed by how many times more the
/// number comes.
pub fn column(numbers: impl Iterator<Item = i64>) -> Value {
    let (mut bytes, mut last, mut length, mut numbers) = (Vec::new(), 0_i64, 0, numbers.peekable());
    while let Some(number) = numbers.next() {
        encode_varint(zigzag(number.wrapping_sub(last)), &mut bytes);
        if number == last {
            let repeats = std::iter::from_fn(|| numbers.next_if_eq(&last)).count();
            encode_varint(zigzag(repeats as i64), &mut bytes);
            length += repeats;
        }
        (last, length) = (number, length + 1);
    }
    json!([length, base64::prelude::BASE64_STANDARD.encode(bytes)])
}

fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63) as u64
}
