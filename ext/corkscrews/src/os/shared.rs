//! The core's `SharedState`, laid over mapped memory.

use std::io;
use std::ops::Deref;
use std::path::PathBuf;

use corkscrews_core::model::settings::SegmentName;
use corkscrews_core::runtime::shared::SharedState;

use super::mapping::{Backing, Mapping};
use super::segment::Segment;

const LENGTH: usize = size_of::<SharedState>();

fn state_in(mapping: &Mapping) -> &SharedState {
    assert_eq!(size_of_val(mapping.as_ref()), LENGTH);
    // SAFETY: the memory has the state's size and is page-aligned, and it is made only of atomic
    // integers, so any contents are valid and other processes may write to it at any time.
    unsafe { &*mapping.as_ref().as_ptr().cast() }
}

/// State that other processes can join.
pub struct SharedSegment {
    pub segment: Segment,
    mapping: Mapping,
    maker: u32,
}

impl SharedSegment {
    /// Only a listed one can be joined by another user's processes.
    pub fn create(folders: &[PathBuf], is_listed: bool) -> io::Result<Self> {
        let (mut segment, mapping) = Segment::create(LENGTH, folders)?;
        if !is_listed {
            segment.unlist();
        }
        Ok(Self { segment, mapping, maker: std::process::id() })
    }
}

impl Drop for SharedSegment {
    fn drop(&mut self) {
        if self.maker == std::process::id() {
            Segment::remove(&self.segment.name);
        }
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

    pub fn join(&self, name: &SegmentName) -> io::Result<()> {
        Segment::map_over(name, &self.0)
    }

    pub fn leave(&self) -> io::Result<()> {
        let before = Mapping::private(LENGTH)?;
        state_in(&before).continue_from(self);
        self.0.replace(Backing::Private, LENGTH).map(|()| self.continue_from(state_in(&before)))
    }
}

impl Deref for SwitchableState {
    type Target = SharedState;

    fn deref(&self) -> &SharedState {
        state_in(&self.0)
    }
}
