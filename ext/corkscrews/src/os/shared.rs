//! The core's `SharedState`, laid over mapped memory.

use std::io;
use std::ops::Deref;

use corkscrews_core::runtime::shared::SharedState;

use super::mapping::{Mapping, Segment};

const LENGTH: usize = size_of::<SharedState>();

fn state_in(mapping: &Mapping) -> &SharedState {
    assert_eq!(size_of_val(mapping.as_ref()), LENGTH);
    // SAFETY: the memory has the state's size and is page-aligned, and it is made only of atomic
    // integers, so any contents are valid and other processes may write to it at any time.
    unsafe { &*mapping.as_ref().as_ptr().cast() }
}

/// State that other processes can join.
pub struct SharedSegment {
    pub id: u32,
    mapping: Mapping,
}

impl SharedSegment {
    pub fn create() -> io::Result<Self> {
        let (segment, mapping) = Segment::create(LENGTH)?;
        Ok(Self { id: segment.0, mapping })
    }
}

impl Deref for SharedSegment {
    type Target = SharedState;

    fn deref(&self) -> &SharedState {
        state_in(&self.mapping)
    }
}

/// State that is private between recordings and shared during one, always at the same address,
/// so that hooks can use it with no lock and no check.
pub struct SwitchableState(Mapping);

impl SwitchableState {
    pub fn new() -> io::Result<Self> {
        Mapping::private(LENGTH).map(Self)
    }

    pub fn join(&self, segment: Segment) -> io::Result<()> {
        segment.map()?.replace(&self.0)
    }

    pub fn leave(&self) -> io::Result<()> {
        let private = Mapping::private(LENGTH)?;
        state_in(&private).continue_from(self);
        private.replace(&self.0)
    }
}

impl Deref for SwitchableState {
    type Target = SharedState;

    fn deref(&self) -> &SharedState {
        state_in(&self.0)
    }
}
