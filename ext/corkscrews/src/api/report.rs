//! Turns recordings into reports.

use std::path::PathBuf;

use corkscrews_core::report;
use corkscrews_core::store::load::{self, Recording};
use magnus::{Error, Object, RHash, RModule, RString, Ruby, function};

use super::{attempt, options};

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("kind_of_recording", function!(kind_of_recording, 1))?;
    native.define_singleton_method("report", function!(render, 2))
}

fn kind_of_recording(ruby: &Ruby, path: PathBuf) -> Result<&'static str, Error> {
    attempt(ruby, || Ok(load::header(&path)?.kind.name()))
}

fn render(ruby: &Ruby, paths: Vec<PathBuf>, options: RHash) -> Result<RString, Error> {
    let (options, mut bytes) = (options::parse(ruby, options)?, Vec::new());
    attempt(ruby, || report::write(&Recording::load(&paths)?, &options, &mut bytes))?;
    Ok(ruby.enc_str_new(&bytes, ruby.utf8_encoding()))
}
