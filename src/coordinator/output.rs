//! Where the coordinator puts what it hears: one file, or one for each period.

use std::io::{self, Write};

use crate::store::cork::Writer;
use crate::wire::record::Record;
use crate::{Nanos, Result};

pub trait Output: Send {
    fn record(&mut self, record: &Record) -> io::Result<()>;

    fn events(&mut self, process: u32, bytes: &[u8]) -> Result<()>;

    /// `at` counts from the start of the recording.
    fn flush(&mut self, at: Nanos) -> io::Result<()>;

    /// Ends the period early, where there are periods.
    fn cut(&mut self, _at: Nanos) -> io::Result<()> {
        Ok(())
    }

    fn length(&self) -> u64;

    /// The process will send nothing more.
    fn forget(&mut self, _process: u32) {}
}

impl<W: Write + Send> Output for Writer<W> {
    fn record(&mut self, record: &Record) -> io::Result<()> {
        Writer::record(self, record)
    }

    fn events(&mut self, process: u32, bytes: &[u8]) -> Result<()> {
        Ok(Writer::events(self, process, bytes)?)
    }

    fn flush(&mut self, _: Nanos) -> io::Result<()> {
        Writer::flush(self)
    }

    fn length(&self) -> u64 {
        Writer::length(self)
    }
}
