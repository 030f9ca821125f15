//! Between Ruby's exceptions and interrupts, and the core's errors and panics.

use std::panic::{AssertUnwindSafe, catch_unwind};

use magnus::{Error, ExceptionClass, Module, RModule, Ruby};

use crate::vm::Safepoint;

/// Methods are confined to the main Ractor unless they are defined otherwise.
pub fn safepoint(ruby: &Ruby) -> Result<Safepoint, Error> {
    Safepoint::of(ruby).ok_or_else(|| failure(ruby, "Error", "Corkscrews is controlled from the main Ractor"))
}

/// Runs core code, turning its errors and panics into exceptions that Ruby can rescue.
pub fn attempt<T>(ruby: &Ruby, work: impl FnOnce() -> corkscrews_core::Result<T>) -> Result<T, Error> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(corkscrews_core::Error::Usage(message))) => Err(failure(ruby, "UsageError", message)),
        Ok(Err(error)) => Err(failure(ruby, "Error", error)),
        Err(_) => Err(failure(ruby, "Error", "internal error")),
    }
}

pub fn failure(ruby: &Ruby, class: &str, message: impl ToString) -> Error {
    let corkscrews = ruby.class_object().const_get::<_, RModule>("Corkscrews");
    match corkscrews.and_then(|corkscrews| corkscrews.const_get::<_, ExceptionClass>(class)) {
        Ok(class) => Error::new(class, message.to_string()),
        Err(error) => error,
    }
}

/// For work that has to be done, and may wait for another Ruby thread, as a write to a pipe can. An
/// interrupt is raised once it is done. `None` if it panicked.
pub fn blocking<T: Send>(ruby: &Ruby, work: impl FnOnce() -> T + Send) -> Result<Option<T>, Error> {
    let (at, mut work, mut result) = (safepoint(ruby)?, Some(work), None);
    let mut run = || result = work.take().map(|work| work());
    while !crate::vm::without_gvl(at, |_| run()) {
        if let Err(interrupt) = ruby.thread_check_ints() {
            run();
            return Err(interrupt);
        }
    }
    Ok(result)
}
