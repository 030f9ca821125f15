//! Clocks, processes and sockets, for Ruby code that must not count on methods that the program can
//! replace, or on one system's ways.

use std::path::PathBuf;

use corkscrews_core::model::command;
use corkscrews_core::report::gc_table::seconds;
use corkscrews_core::{MILLISECOND, Nanos, SECOND};
use magnus::{Error, Object, RArray, RModule, RString, Ruby, function};

use super::errors::safepoint;
use super::options;
use crate::os::{self, system};
use crate::vm;

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("now", function!(|| seconds(os::now()), 0))?;
    native.define_singleton_method("sleep", function!(sleep, 1))?;
    native.define_singleton_method("time_stamp", function!(os::local_stamp, 0))?;
    native.define_singleton_method("family", function!(os::family, 1))?;
    native
        .define_singleton_method("stopped?", function!(|pid| system().facts(pid).is_some_and(|it| it.is_stopped), 1))?;
    native
        .define_singleton_method("running?", function!(|pid| system().facts(pid).is_some_and(|it| !it.is_zombie), 1))?;
    native.define_singleton_method("directory_of", function!(directory_of, 1))?;
    native.define_singleton_method("describe_command", function!(describe_command, 1))?;
    native.define_singleton_method("attach_address", function!(attach_address, 1))?;
    native.define_singleton_method("peer_pid", function!(|socket| system().peer_pid(socket), 1))?;
    native.define_singleton_method("high_copy", function!(os::high_copy, 1))?;
    native.define_singleton_method("own_cores", function!(|| system().own_cores(), 0))?;
    native.define_singleton_method("use_cores", function!(|cores: Vec<usize>| system().use_cores(&cores), 1))
}

fn sleep(ruby: &Ruby, seconds: f64) -> Result<(), Error> {
    let deadline = os::now() + (seconds * SECOND as f64) as Nanos;
    while os::now() < deadline {
        vm::without_gvl(safepoint(ruby)?, |_| {
            std::thread::sleep(os::duration((deadline - os::now()).min(20 * MILLISECOND)))
        });
        ruby.thread_check_ints()?;
    }
    Ok(())
}

fn directory_of(pid: u32) -> Option<PathBuf> {
    system().directory_of(pid)
}

fn describe_command(words: RArray) -> String {
    let words: Vec<_> = words.into_iter().filter_map(options::text).collect();
    command::describe(&words, |word| std::path::Path::new(word).is_file())
}

fn attach_address(ruby: &Ruby, pid: u32) -> RString {
    ruby.str_from_slice(system().attach_address(pid).as_bytes())
}
