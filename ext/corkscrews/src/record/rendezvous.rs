//! The folder in shared memory, private to the user, where processes find a recording.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use corkscrews_core::session::settings::Invitation;

use crate::os;

pub const MAILBOX_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Rendezvous(pub PathBuf);

impl Rendezvous {
    pub fn create(unique: u64) -> io::Result<Self> {
        let folder = Path::new(os::SHARED_MEMORY).join(format!("corkscrews-{unique:016x}"));
        DirBuilder::new().mode(0o700).create(&folder)?;
        Ok(Self(folder))
    }

    pub fn invite(&self, invitation: &Invitation) -> io::Result<()> {
        fs::write(self.0.join("invitation"), serde_json::to_vec(invitation)?)
    }

    pub fn invitation(&self) -> io::Result<Invitation> {
        Ok(serde_json::from_slice(&fs::read(self.0.join("invitation"))?)?)
    }

    pub fn board(&self) -> PathBuf {
        self.0.join("board")
    }

    pub fn mailbox(&self, number: u32) -> PathBuf {
        self.0.join(number.to_string())
    }

    pub fn remove(&self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
