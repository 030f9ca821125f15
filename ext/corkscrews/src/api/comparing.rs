//! Real runs of variants, which Ruby makes and the core judges.

use std::cell::RefCell;
use std::path::PathBuf;

use corkscrews_core::analysis::compare::{self, Run, Terms, Timing};
use corkscrews_core::analysis::tune::{self, Choice, Yardstick};
use corkscrews_core::store::Destination;
use corkscrews_core::store::load::{self, Recording};
use corkscrews_core::{Nanos, SECOND, report};
use magnus::{Error, Module, Object, RHash, RModule, RString, Ruby, TryConvert, Value, function, method};

use super::errors::attempt;
use super::options;
use super::report::{deliver, produce};
use crate::os;

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    native.define_singleton_method("check_output", function!(check_output, 1))?;

    let class = native.define_class("Comparison", ruby.class_object())?;
    class.define_singleton_method("open", function!(Comparison::open, 1))?;
    class.define_method("add", method!(Comparison::add, 2))?;
    class.define_method("note", method!(Comparison::note, 1))?;
    class.define_method("wants_pair?", method!(Comparison::wants_pair, 2))?;
    class.define_method("report", method!(Comparison::report, 3))?;

    let class = native.define_class("Tuning", ruby.class_object())?;
    class.define_singleton_method("open", function!(Tuning::open, 1))?;
    class.define_method("warmup", method!(Tuning::warmup, 0))?;
    class.define_method("figures", method!(Tuning::figures, 2))?;
    class.define_method("play", method!(Tuning::play, 4))
}

fn nanoseconds(seconds: f64) -> Nanos {
    (seconds * SECOND as f64) as Nanos
}

/// Raises as writing a report there would, and leaves the file as it is.
fn check_output(ruby: &Ruby, path: PathBuf) -> Result<(), Error> {
    attempt(ruby, || Destination::for_report(&path, os::unique(), report::is_report).map(drop))
}

/// A recording, with its run's wall and CPU seconds.
type Measured = (PathBuf, f64, f64);

fn read(path: &std::path::Path) -> corkscrews_core::Result<Recording> {
    let mut recording = Recording::new(0..Nanos::MAX);
    recording.append(std::io::BufReader::new(load::open(path)?), path).map(|()| recording)
}

#[magnus::wrap(class = "Corkscrews::Native::Comparison")]
struct Comparison(RefCell<compare::Comparison>, Terms);

impl Comparison {
    fn open(ruby: &Ruby, terms: RHash) -> Result<Self, Error> {
        options::parse::<Terms>(ruby, terms).map(|terms| Self(compare::Comparison::new(terms.clone()).into(), terms))
    }

    fn add(ruby: &Ruby, this: &Self, old: Measured, new: Measured) -> Result<(), Error> {
        let run = |(path, wall, cpu): Measured| {
            let timing = Timing { wall: nanoseconds(wall), cpu: nanoseconds(cpu) };
            Run::of(read(&path)?, timing, this.1.has_load, this.1.is_cut)
        };
        attempt(ruby, || this.0.borrow_mut().add([run(old)?, run(new)?]))
    }

    fn note(&self, text: Value) {
        self.0.borrow_mut().warn(options::text(text).unwrap_or_default());
    }

    fn wants_pair(ruby: &Ruby, this: &Self, spent: f64, pair: f64) -> Result<bool, Error> {
        attempt(ruby, || Ok(this.0.borrow().wants_pair(nanoseconds(spent), nanoseconds(pair))))
    }

    /// Also returns what a reader of the log alone has to know: the remarks, and why the gate fails.
    fn report(
        ruby: &Ruby,
        this: &Self,
        options: RHash,
        output: Option<PathBuf>,
        is_interrupted: bool,
    ) -> Result<(RString, Vec<String>, Option<String>), Error> {
        let outcome = attempt(ruby, || Ok(this.0.borrow().outcome(is_interrupted)))?;
        let (text, (remarks, failure)) = produce(ruby, options, |options, text| {
            deliver(output, text, |out| report::write_comparison(&outcome, options, out))
        })?;
        Ok((text, remarks, failure))
    }
}

#[derive(serde::Deserialize)]
struct Field {
    choices: Vec<Choice>,
}

#[magnus::wrap(class = "Corkscrews::Native::Tuning")]
struct Tuning(Yardstick);

impl Tuning {
    fn open(ruby: &Ruby, first_run: PathBuf) -> Result<Self, Error> {
        attempt(ruby, || Ok(Self(Yardstick::of(&read(&first_run)?))))
    }

    fn warmup(&self) -> Option<f64> {
        self.0.warmup.map(|time| time as f64 / SECOND as f64)
    }

    fn figures(ruby: &Ruby, this: &Self, path: PathBuf, wall: f64) -> Result<Vec<Option<f64>>, Error> {
        attempt(ruby, || Ok(this.0.measure(&read(&path)?, nanoseconds(wall))?.into()))
    }

    /// Yields the places of the choices to run with, for their `figures`, the reason of a failure, or nil to stop.
    fn play(
        ruby: &Ruby,
        this: &Self,
        field: RHash,
        budget: f64,
        options: RHash,
        output: Option<PathBuf>,
    ) -> Result<RString, Error> {
        let (Field { choices }, mut raised) = (options::parse(ruby, field)?, None);
        let ask = |places: &[usize]| {
            let answer: Value = ruby.yield_value(places.to_vec())?;
            match options::text(answer) {
                Some(failure) => Ok(Some(Err(failure))),
                None => Option::<(_, _, _)>::try_convert(answer).map(|figures| figures.map(|it| Ok(it.into()))),
            }
        };
        let mut run = |places: &[usize]| {
            let began = os::now();
            Some((ask(places).map_err(|error| raised = Some(error)).ok()??, os::now() - began))
        };
        let is_rate = this.0.warmup.is_some();
        let tuning = attempt(ruby, || Ok(tune::Tuning::of(&choices, nanoseconds(budget), is_rate, &mut run)))?;
        raised.map_or(Ok(()), Err)?;
        let write =
            |options: &_, text: &mut _| deliver(output, text, |out| report::write_tuning(&tuning, options, out));
        produce(ruby, options, write).map(|(text, ())| text)
    }
}
