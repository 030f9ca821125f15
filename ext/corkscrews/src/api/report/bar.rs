//! A progress bar on standard error, once reading has taken long enough to need one.

use std::cell::Cell;
use std::io::{self, Read};
use std::path::PathBuf;

use corkscrews_core::{MILLISECOND, Nanos};

use crate::os;

const DELAY: Nanos = 400 * MILLISECOND;
const INTERVAL: Nanos = 100 * MILLISECOND;
const WIDTH: u64 = 30;

pub struct Bar {
    whole: u64,
    done: Cell<u64>,
    next: Cell<Nanos>,
    is_drawn: Cell<bool>,
}

impl Bar {
    pub fn new(is_shown: bool, paths: &[PathBuf]) -> Self {
        let whole = paths.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum::<u64>().max(1);
        let next = if is_shown { os::now() + DELAY } else { Nanos::MAX };
        Self { whole, done: 0.into(), next: next.into(), is_drawn: false.into() }
    }

    pub fn watch(&self, input: impl Read) -> impl Read {
        Watched(input, self)
    }

    fn advance(&self, bytes: usize) {
        self.done.set((self.done.get() + bytes as u64).min(self.whole));
        if os::now() >= self.next.get() {
            let (filled, percent) = (WIDTH * self.done.get() / self.whole, 100 * self.done.get() / self.whole);
            os::write_error(&format!("\rReading [{:<1$}] {percent}%", "#".repeat(filled as usize), WIDTH as usize));
            self.next.set(os::now() + INTERVAL);
            self.is_drawn.set(true);
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if self.is_drawn.get() {
            os::write_error("\r\x1b[K");
        }
    }
}

struct Watched<'a, R>(R, &'a Bar);

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|length| self.1.advance(*length))
    }
}
