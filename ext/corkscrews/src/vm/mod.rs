//! CRuby's C API behind safe wrappers. Each kind of callback says what it may do.

mod calls;
mod code;
mod collector;
mod compaction;
mod control;
mod copier;
mod fingerprints;
mod frames;
mod guard;
mod gvl;
mod holders;
mod hooks;
mod job;
mod links;
mod listener;
mod names;
mod pins;
mod stacks;
mod threads;
mod waits;
mod weak;

pub use calls::{CallEvent, CallKind, CallListener, Fiber, Refusal, listen_to_calls};
pub use collector::{
    AllocationListener, Class, GcEvent, GcFigures, GcListener, Marking, PinnedClass, collect, listen_to_allocations,
    listen_to_gc,
};
pub use control::Layout;
pub use copier::{Copier, Onlooker, RunningThread, Top};
pub use fingerprints::{Fingerprinter, global};
pub use frames::innermost_frames;
pub use guard::{ractor_safe, take_panic};
pub use gvl::{AtVmExit, Gvl, GvlCell, Safepoint, after_last_ruby_code, without_gvl};
pub use holders::paths as holder_paths;
pub use hooks::{Hooks, Observer};
pub use job::{EndedThreads, Job, Task, call_from_job};
pub use links::{LinkObserver, Linkable, Links};
pub use listener::Listener;
pub use names::{name_of, name_of_class, variable, with_name};
pub use pins::{PinnedThreads, Pins, await_copy};
pub use stacks::Stacks;
pub use threads::{Thread, ThreadSlot};
pub use waits::{Receiver, is_between_fibers, last_reaped, receiver};
pub use weak::{Admit, WeakTable, look_for_ractors};

pub fn init(ruby: &magnus::Ruby) -> Result<(), magnus::Error> {
    gvl::note_main_ractor(ruby);
    guard::report_panics();
    control::check_layout(ruby, code::is_laid_out_as_expected)?;
    threads::find_name_method(ruby)
}
