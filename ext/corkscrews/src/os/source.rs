//! The application's source files.

use std::path::PathBuf;

use corkscrews_core::model::source::LARGEST_SOURCE;

use super::file::OwnFile;
use super::listing::paths_in;

/// Only plain files: reading a pipe that a script came from would take the program's input.
pub fn read_source(name: &str) -> Option<Vec<u8>> {
    let path = name.starts_with('/').then(|| path_named(name))??;
    let is_plain = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_SOURCE);
    is_plain.then(|| OwnFile::read_whole(&path).ok())?
}

/// A recording's names are text, so one that was not UTF-8 has to be looked up in its folder.
fn path_named(name: &str) -> Option<PathBuf> {
    name.split('/').try_fold(PathBuf::from("/"), |folder, part| {
        if !part.contains(char::REPLACEMENT_CHARACTER) {
            return Some(folder.join(part));
        }
        paths_in(&folder).into_iter().find(|it| it.file_name().is_some_and(|name| name.to_string_lossy() == part))
    })
}
