//! Has the HTTP client use our sockets. Its own would wait on a low descriptor, and close whatever that led to by then.

use std::io;
use std::time::{Duration, Instant};

use ureq::config::Config;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{
    Buffers, ConnectProxyConnector, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, RustlsConnector,
    Transport,
};
use ureq::{Agent, Error};

use crate::os::OwnSocket;

/// `config` must have a timeout, and keep no idle connection.
pub fn agent(config: Config) -> Agent {
    let connector = ().chain(ConnectProxyConnector::default()).chain(Dialer).chain(RustlsConnector::default());
    Agent::with_parts(config, connector, DefaultResolver::default())
}

#[derive(Debug)]
struct Dialer;

impl<Tunnel: Transport> Connector<Tunnel> for Dialer {
    type Out = Either<Tunnel, Connection>;

    fn connect(&self, details: &ConnectionDetails, tunnel: Option<Tunnel>) -> Result<Option<Self::Out>, Error> {
        if let Some(tunnel) = tunnel {
            return Ok(Some(Either::A(tunnel)));
        }
        // An address that never answers must leave time for the others.
        let share = *details.timeout.after / details.addrs.len().max(1) as u32;
        let mut failure = Error::HostNotFound;
        for address in &details.addrs {
            match OwnSocket::connect(*address, share) {
                Ok(socket) => {
                    let config = details.config;
                    let buffers = LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size());
                    return Ok(Some(Either::B(Connection { socket, buffers })));
                }
                Err(error) => failure = explain(error, details.timeout),
            }
        }
        Err(failure)
    }
}

#[derive(Debug)]
struct Connection {
    socket: OwnSocket,
    buffers: LazyBuffers,
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let (mut rest, began) = (&self.buffers.output()[..amount], Instant::now());
        while !rest.is_empty() {
            rest = &rest[within(timeout, began, |patience| self.socket.send(rest, patience))?..];
        }
        Ok(())
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        let room = self.buffers.input_append_buf();
        let received = within(timeout, Instant::now(), |patience| self.socket.receive(room, patience))?;
        self.buffers.input_appended(received);
        Ok(received > 0)
    }

    /// Asked only before it would be used again.
    fn is_open(&mut self) -> bool {
        false
    }
}

/// Gives `call` the time that is left. A change of user, or a stop of the process, interrupts any thread.
fn within(
    timeout: NextTimeout,
    began: Instant,
    mut call: impl FnMut(Duration) -> io::Result<usize>,
) -> Result<usize, Error> {
    loop {
        // To the system, less than a microsecond is no limit at all.
        let left = timeout.after.checked_sub(began.elapsed()).filter(|left| left.as_millis() > 0);
        match call(left.ok_or(Error::Timeout(timeout.reason))?) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome.map_err(|error| explain(error, timeout)),
        }
    }
}

fn explain(error: io::Error, timeout: NextTimeout) -> Error {
    let is_late = matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut);
    if is_late { Error::Timeout(timeout.reason) } else { error.into() }
}
