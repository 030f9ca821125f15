//! Lists a folder from inside a program. The standard library panics if the program closes the descriptor meanwhile.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Dir, Mode, OFlags};

use super::guarded::Guarded;

/// As many as could be read.
pub fn paths_in(folder: &Path) -> Vec<PathBuf> {
    let opened = rustix::fs::open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
    let listing = opened.ok().and_then(|it| Dir::new(Guarded::new(it).ok()?.raised().unguarded()).ok());
    let entries = listing.into_iter().flatten().map_while(Result::ok);
    let children = entries.filter(|it| ![c".", c".."].contains(&it.file_name()));
    children.map(|it| folder.join(OsStr::from_bytes(it.file_name().to_bytes()))).collect()
}
