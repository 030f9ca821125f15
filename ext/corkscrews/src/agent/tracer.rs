//! The call hook. For most events it reads the clock, looks up a number and appends a word.

mod methods;

use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::model::SECTION_FILE;
use corkscrews_core::model::scope::Scope;
use corkscrews_core::model::settings::TraceSettings;
use corkscrews_core::model::{Clock, Frame};
use corkscrews_core::runtime::shadow::Shadow;
use corkscrews_core::wire::event::Event;
use corkscrews_core::wire::mailbox::Sender;
use corkscrews_core::wire::patient::PatientSender;
use rustc_hash::{FxHashMap, FxHashSet};

use super::globals::{PROCESS, RACTOR_WARNING};
use crate::os::{self, SharedMapping, Ticker};
use crate::vm::{
    self, CallEvent, CallKind, CallListener, Fiber, GcFigures, Gvl, Listener, Receiver, Refusal, Safepoint, Thread,
};
use methods::{Methods, OWN};

/// What a tracer needs of whoever starts it.
pub struct TracerHost {
    /// Gets the first event in a forked child.
    pub in_child: Refusal,
    pub figures: GcFigures,
}

#[derive(Default)]
struct TracedThread {
    number: u32,
    turns: u64,
    /// Its own clock's reading, while another thread makes calls.
    reading: u64,
}

pub struct Tracer {
    /// The fiber whose events need no second look.
    fiber: Option<Fiber>,
    forks: u64,
    /// The same if the clock is the processor's counter, and otherwise a count that no process has.
    quick_forks: u64,
    in_child: Refusal,
    ticker: Ticker,
    shadow: Shadow<SharedMapping>,
    methods: Methods,
    settings: TraceSettings,
    /// By address. One that is used again gets a new number when its thread begins.
    threads: FxHashMap<u64, TracedThread>,
    thread_count: u32,
    thread: u64,
    chosen: FxHashSet<u64>,
    /// With `only_fiber` set, the first fiber to make a call.
    chosen_fiber: Option<Fiber>,
    is_listening: bool,
    has_ended: bool,
}

impl Tracer {
    pub fn new(
        at: Safepoint,
        sender: Sender<SharedMapping>,
        TracerHost { in_child, figures }: TracerHost,
        settings: &TraceSettings,
        scope: Scope,
    ) -> Self {
        let (ticker, forks) = (Ticker::of(settings.clock), PROCESS.forks.load(Relaxed));
        Self {
            fiber: None,
            forks,
            quick_forks: if ticker == Ticker::Cycles { forks } else { u64::MAX },
            in_child,
            ticker,
            shadow: Shadow::new(PatientSender::new(sender, os::nap), ticker.read()),
            methods: Methods::new(at, scope, figures),
            settings: settings.clone(),
            threads: FxHashMap::default(),
            thread_count: 0,
            thread: 0,
            chosen: FxHashSet::default(),
            chosen_fiber: None,
            is_listening: false,
            has_ended: false,
        }
    }

    pub fn listen(mut self, at: Safepoint) -> Listener<Self> {
        self.is_listening = true;
        let c_calls = self.settings.c_calls;
        vm::listen_to_calls(at, self, c_calls)
    }

    /// For the event in which a forked child has attached.
    pub fn take_first(&mut self, event: CallEvent) {
        let _ = self.is_listening.then(|| self.on_event(event));
    }

    pub fn choose(&mut self, thread: Thread) {
        self.chosen.insert(thread.address());
    }

    /// False once it has given up on its reader.
    pub fn catch_up(&mut self) -> bool {
        if !self.is_inherited() {
            self.shadow.catch_up();
        }
        !self.shadow.has_given_up()
    }

    pub fn announce(&mut self, event: &Event) {
        if !self.is_inherited() {
            self.shadow.announce(event);
        }
    }

    /// The thread's number in the trace, once it has made a call.
    pub fn number_of(&self, thread: Thread) -> Option<u32> {
        self.threads.get(&thread.address()).map(|it| it.number)
    }

    /// With a name it begins a section, and without one it ends the innermost. It is called straight
    /// from a Ruby method, whose own event has made the calling fiber the current one.
    pub fn section(&mut self, gvl: Gvl, name: Option<&str>) {
        if self.fiber.is_none() || self.thread != Thread::current(&gvl).address() || self.is_inherited() {
            return;
        }
        let Some(name) = name else { return self.shadow.end_section(self.ticker.read()) };
        let frame = Frame { name: name.into(), file: SECTION_FILE.into(), line: 0, in_scope: true };
        let number = self.methods.number_of(frame, &mut self.shadow);
        self.shadow.begin_section(number, self.ticker.read());
    }

    /// Brings open calls up to now, and ignores all that follow. `thread` is the caller's address.
    pub fn end_on(&mut self, thread: u64) {
        let is_our_clock = self.settings.clock != Clock::Thread || self.thread == thread;
        if is_our_clock && !self.has_ended && !self.is_inherited() {
            self.shadow.mark_time(self.ticker.read());
        }
        (self.has_ended, self.fiber) = (true, None);
    }

    pub fn end(&mut self, gvl: Gvl) {
        self.end_on(Thread::current(&gvl).address());
    }

    /// False if some of the trace was never sent.
    pub fn close(self, gvl: Gvl) -> bool {
        let is_whole = self.is_inherited() || self.shadow.close();
        self.methods.release(gvl);
        is_whole
    }

    fn is_inherited(&self) -> bool {
        self.forks != PROCESS.forks.load(Relaxed)
    }

    /// False if the event is none of ours.
    #[cold]
    fn switch(&mut self, event: CallEvent) -> bool {
        self.fiber = None;
        let gvl = event.safepoint().gvl();
        let thread = Thread::current(&gvl);
        let is_chosen = !self.settings.chosen_threads || self.chosen.contains(&thread.address());
        if self.has_ended
            || self.is_inherited()
            || !is_chosen
            || (self.settings.only_fiber && *self.chosen_fiber.get_or_insert(event.fiber()) != event.fiber())
        {
            return false;
        }
        let mut now = self.ticker.read();
        if event.is(CallKind::ThreadBegin) {
            self.threads.remove(&thread.address());
            self.thread = 0;
        }
        if thread.address() != self.thread {
            now = self.change_thread(thread, now);
        }
        let is_new = event.is(CallKind::ThreadBegin)
            || (event.is(CallKind::FiberSwitch) && vm::receiver(gvl, thread) == Receiver::None);
        self.shadow.switch(event.fiber().address(), self.threads[&self.thread].number, is_new, now);
        self.fiber = Some(event.fiber());
        true
    }

    /// Returns the time of the switch. On its own clock, a thread resumes where it left off.
    fn change_thread(&mut self, thread: Thread, now: u64) -> u64 {
        let next = self.threads.entry(thread.address()).or_insert_with(|| {
            self.thread_count += 1;
            TracedThread { number: self.thread_count, turns: 0, reading: now }
        });
        next.turns += 1;
        let (number, turns, reading) = (next.number, next.turns, next.reading);
        if turns.is_power_of_two() {
            os::preserving_errno(|| self.shadow.announce(&Event::Thread { number, name: &thread.short_name() }));
        }
        let previous = std::mem::replace(&mut self.thread, thread.address());
        if self.settings.clock != Clock::Thread {
            return now;
        }
        let last = self.shadow.swap_reading(reading);
        self.threads.entry(previous).and_modify(|previous| previous.reading = last);
        reading
    }

    #[inline(never)]
    fn on_rarer_event(&mut self, event: CallEvent) {
        let is_call = event.is(CallKind::CCall);
        if is_call || event.is(CallKind::CReturn) {
            if self.methods.known(event.method_key()) == Some(OWN) {
                return;
            }
            let key = event.c_method_key();
            match self.methods.known(key).unwrap_or_else(|| self.learn(key, event)) {
                OWN => {}
                number if is_call => self.shadow.call_c(event.address(), number, self.ticker.read()),
                number => self.shadow.leave_c(event.address(), number, self.ticker.read()),
            }
        } else if event.is(CallKind::Rescue) {
            // The clause has a frame of its own, where a call that overflowed may seem to be still.
            self.shadow.leave(event.address(), self.ticker.read());
        } else if event.is(CallKind::ThreadEnd) {
            // The next thread may get the same addresses.
            self.chosen.remove(&self.thread);
            self.fiber = None;
        }
    }

    #[cold]
    fn learn(&mut self, key: u64, event: CallEvent) -> u32 {
        let mut number = OWN;
        os::preserving_errno(|| {
            let starts_ractor;
            (number, starts_ractor) = self.methods.learn(key, event, &mut self.shadow);
            if starts_ractor {
                self.shadow.announce(&Event::Warning(RACTOR_WARNING));
            }
        });
        number
    }
}

impl CallListener for Tracer {
    #[inline(always)]
    fn usual_fiber(&self) -> Option<Fiber> {
        self.fiber
    }

    #[inline(always)]
    fn try_event(&mut self, event: CallEvent) -> bool {
        if self.quick_forks != PROCESS.forks.load(Relaxed) {
            return false;
        }
        if event.is(CallKind::Return) {
            return self.shadow.try_leave(event.address(), Ticker::Cycles.read());
        }
        event.is(CallKind::Call) && {
            // First, so that the rest overlaps with it.
            let now = Ticker::Cycles.read();
            self.methods.recent(event.method_key()).is_some_and(|it| self.shadow.try_call(event.address(), it, now))
        }
    }

    fn on_event(&mut self, event: CallEvent) -> Result<(), Refusal> {
        let is_usual = Some(event.fiber()) == self.fiber && !self.is_inherited() && !event.is(CallKind::ThreadBegin);
        if !is_usual && !self.switch(event) {
            return if self.is_inherited() { Err(self.in_child) } else { Ok(()) };
        }
        if event.is(CallKind::Return) {
            self.shadow.leave(event.address(), self.ticker.read());
        } else if event.is(CallKind::Call) {
            let key = event.method_key();
            let number = self.methods.known(key).unwrap_or_else(|| self.learn(key, event));
            if number != OWN {
                self.shadow.call(event.address(), number, self.ticker.read());
            }
        } else {
            self.on_rarer_event(event);
        }
        Ok(())
    }

    fn on_thread_name(&mut self, thread: Thread, name: &str) {
        if let Some(number) = self.number_of(thread) {
            self.announce(&Event::Thread { number, name });
        }
    }
}
