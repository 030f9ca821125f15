//! The `.tch` files of the Tacho viewer. `docs/format.md` describes the bytes.

pub mod reader;
pub mod writer;

const START: u8 = b'S';
const SWITCH: u8 = b'T';
const CALL: u8 = b'C';
const RETURN: u8 = b'R';
const BEGIN_SECTION: u8 = b'B';
const END_SECTION: u8 = b'E';
const FINISH: u8 = b'F';
