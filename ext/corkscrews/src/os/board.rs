//! The core's `Board`, laid over mapped memory.

use std::io;
use std::ops::Deref;

use corkscrews_core::causal::board::Board;

use super::{Mapping, Segment};

const LENGTH: usize = size_of::<Board>();

fn board_in(mapping: &Mapping) -> &Board {
    assert_eq!(size_of_val(mapping.as_ref()), LENGTH);
    // SAFETY: the memory has a board's size and is page-aligned, and a board is made only of atomic
    // integers, so any contents are valid and other processes may write to it at any time.
    unsafe { &*mapping.as_ref().as_ptr().cast() }
}

/// A board that other processes can join.
pub struct SharedBoard {
    pub id: u32,
    mapping: Mapping,
}

impl SharedBoard {
    pub fn create() -> io::Result<Self> {
        let (segment, mapping) = Segment::create(LENGTH)?;
        segment.remove_when_unused();
        Ok(Self { id: segment.0, mapping })
    }
}

impl Deref for SharedBoard {
    type Target = Board;

    fn deref(&self) -> &Board {
        board_in(&self.mapping)
    }
}

/// A board that is private between recordings and shared during one, always at the same address,
/// so that hooks can use it with no lock and no check.
pub struct SwitchableBoard(Mapping);

impl SwitchableBoard {
    pub fn new() -> io::Result<Self> {
        Mapping::private(LENGTH).map(Self)
    }

    pub fn join(&self, segment: Segment) -> io::Result<()> {
        segment.map()?.replace(&self.0)
    }

    pub fn leave(&self) -> io::Result<()> {
        let private = Mapping::private(LENGTH)?;
        board_in(&private).continue_from(self);
        private.replace(&self.0)
    }
}

impl Deref for SwitchableBoard {
    type Target = Board;

    fn deref(&self) -> &Board {
        board_in(&self.0)
    }
}
