//! Long lists of numbers, in a form that a page reads far faster than JSON.

use base64::Engine;
use serde_json::{Value, json};

/// Each number is its difference from the one before, as a zigzag varint.
pub fn column(numbers: impl Iterator<Item = i64>) -> Value {
    let (mut bytes, mut last, mut length) = (Vec::new(), 0_i64, 0);
    for number in numbers {
        prost::encoding::encode_varint(zigzag(number.wrapping_sub(last)), &mut bytes);
        (last, length) = (number, length + 1);
    }
    json!([length, base64::prelude::BASE64_STANDARD.encode(bytes)])
}

fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63) as u64
}
