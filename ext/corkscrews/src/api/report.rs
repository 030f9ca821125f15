//! Turns recordings into reports, without the GVL.

mod bar;

use std::io::{BufReader, BufWriter, Write};
use std::path::PathBuf;

use corkscrews_core::report::{self, Options, Report};
use corkscrews_core::store::Destination;
use corkscrews_core::store::load::{self, Recording};
use magnus::{Error, Object, RHash, RModule, RString, Ruby, function};

use super::errors::{attempt, safepoint};
use super::options;
use crate::{os, vm};
use bar::Bar;

type Outcome<T> = corkscrews_core::Result<T>;

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("kind_of_recording", function!(kind_of_recording, 1))?;
    native.define_singleton_method("report", function!(render, 4))?;
    native.define_singleton_method("live_page", function!(report::live_page, 0))?;
    native.define_singleton_method("diff", function!(diff, 5))?;
    native.define_singleton_method("plan", function!(plan, 4))
}

fn kind_of_recording(ruby: &Ruby, path: PathBuf) -> Result<&'static str, Error> {
    attempt(ruby, || Ok(load::kind_of(&path)?.name()))
}

/// With `output` the report goes to that file, and the string is empty.
fn render(
    ruby: &Ruby,
    paths: Vec<PathBuf>,
    options: RHash,
    output: Option<PathBuf>,
    shows_bar: bool,
) -> Result<RString, Error> {
    let write = |options: &Options, text: &mut Vec<u8>| {
        let bar = Bar::new(shows_bar, &paths);
        let mut recording = read(&paths, options.recording(), &bar)?;
        options.choose_source(&mut recording, os::read_source);
        let options = options.for_reading(&recording);
        let report = Report::new(recording, &options)?;
        deliver(output, text, |out| report.write(out))
    };
    produce(ruby, options, write).map(|(text, ())| text)
}

/// Also returns by how many percent the whole has grown, and at least has, if both have measured it.
fn diff(
    ruby: &Ruby,
    old: Vec<PathBuf>,
    new: Vec<PathBuf>,
    options: RHash,
    output: Option<PathBuf>,
    shows_bar: bool,
) -> Result<(RString, Option<(f64, f64)>), Error> {
    produce(ruby, options, |options, text| {
        let bar = Bar::new(shows_bar, &[&old[..], &new].concat());
        let report = |paths| Report::for_diff(read(paths, options.recording(), &bar)?, options);
        let (old, new) = (report(&old)?, report(&new)?);
        deliver(output, text, |out| old.write_diff(&new, out))
    })
}

fn plan(
    ruby: &Ruby,
    paths: Vec<PathBuf>,
    grid: RHash,
    options: RHash,
    output: Option<PathBuf>,
) -> Result<RString, Error> {
    let grid = options::parse(ruby, grid)?;
    let write = |options: &Options, text: &mut Vec<u8>| {
        let recording = read(&paths, options.recording(), &Bar::new(false, &[]))?;
        deliver(output, text, |out| report::write_plan(recording, &grid, options, out))
    };
    produce(ruby, options, write).map(|(text, ())| text)
}

/// Among several, one that was cut off before its header, as by a full disk, is left out with a warning.
fn read(paths: &[PathBuf], mut recording: Recording, bar: &Bar) -> Outcome<Recording> {
    let mut first_failure = None;
    for path in paths {
        let append = |file| recording.append(BufReader::with_capacity(1 << 16, bar.watch(file)), path);
        match load::open(path).and_then(append) {
            Err(error) if paths.len() > 1 && load::is_stub(path) => {
                recording.warn(&format!("{} is empty or was cut off, so it is left out.", path.display()));
                first_failure.get_or_insert(error);
            }
            outcome => outcome?,
        }
    }
    first_failure.filter(|_| recording.is_empty()).map_or(Ok(recording), Err)
}

/// A file has a draft name until it is whole, so that a report that fails leaves an earlier one as it was.
pub fn deliver<T>(
    file: Option<PathBuf>,
    text: &mut Vec<u8>,
    write: impl FnOnce(&mut dyn Write) -> Outcome<T>,
) -> Outcome<T> {
    let Some(path) = &file else { return write(text) };
    let (mut destination, file) = Destination::for_report(path, os::unique(), report::is_report)?;
    let mut out = BufWriter::with_capacity(1 << 16, os::OwnFile::new(file, path)?);
    let result = write(&mut out).and_then(|result| Ok(out.flush().map(|()| result)?));
    let result = result.map_err(|error| error.while_writing(path))?;
    destination.commit().map(|()| result)
}

pub fn produce<T: Send>(
    ruby: &Ruby,
    options: RHash,
    write: impl FnOnce(&Options, &mut Vec<u8>) -> Outcome<T> + Send,
) -> Result<(RString, T), Error> {
    let (at, options, mut bytes) = (safepoint(ruby)?, options::parse::<Options>(ruby, options)?, Vec::new());
    let work = || write(&options, &mut bytes);
    let (mut work, mut outcome) = (Some(work), None);
    while !vm::without_gvl(at, |_| outcome = work.take().map(|work| work())) {
        ruby.thread_check_ints()?;
    }
    let result = attempt(ruby, || outcome.unwrap_or_else(|| Err(corkscrews_core::Error::damaged("internal error"))))?;
    let is_binary = options.format == report::Format::Pprof;
    Ok((ruby.enc_str_new(&bytes, if is_binary { ruby.ascii8bit_encoding() } else { ruby.utf8_encoding() }), result))
}
