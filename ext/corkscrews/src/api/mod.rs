//! The classes and methods that Ruby sees.

mod associations;
mod comparing;
mod engine;
mod errors;
mod gc_profiler;
mod options;
mod progress;
mod report;
mod sampling;
mod session;
mod system;
mod tacho;
mod units;
mod watchers;

use magnus::{Error, Module, Ruby};

use crate::agent::globals::ENGINE;

pub fn define(ruby: &Ruby) -> Result<(), Error> {
    std::sync::LazyLock::force(&ENGINE);
    let corkscrews = ruby.define_module("Corkscrews")?;
    let native = corkscrews.define_module("Native")?;
    engine::define(corkscrews)?;
    progress::define(ruby, corkscrews, native)?;
    system::define(native)?;
    session::define(ruby, native)?;
    sampling::define(ruby, native)?;
    units::define(ruby, native)?;
    associations::define(ruby, native)?;
    watchers::define(native)?;
    tacho::define(ruby, native)?;
    gc_profiler::define(corkscrews)?;
    comparing::define(ruby, native)?;
    report::define(native)
}
