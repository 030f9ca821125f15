//! Has the HTTP client use our sockets. Its own would wait on a low descriptor, and close whatever that led to by then.

use std::io;
use std::io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
use std::time::{Duration, Instant};

use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectProxyConnector, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, RustlsConnector,
    Transport,
};
use ureq::{Agent, Error};

use crate::os::OwnSocket;

/// `config` must have a timeout, and keep no idle connection.
pub fn agent(config: Config) -> Agent {
    let connector = ().chain(ConnectProxyConnector::default()).chain(Dialer).chain(RustlsConnector::default());
    Agent::with_parts(config, connector, InlineResolver)
}

/// It leaves time limits to the system. With one, the default waits for a thread in libdispatch on macOS, which the
/// program's forks then cannot use.
#[derive(Debug)]
struct InlineResolver;

impl Resolver for InlineResolver {
    fn resolve(&self, uri: &Uri, config: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        DefaultResolver::default().resolve(uri, config, NextTimeout::default())
    }
}

#[derive(Debug)]
struct Dialer;

impl<Tunnel: Transport> Connector<Tunnel> for Dialer {
    type Out = Either<Tunnel, Connection>;

    fn connect(&self, details: &ConnectionDetails, tunnel: Option<Tunnel>) -> Result<Option<Self::Out>, Error> {
        if let Some(tunnel) = tunnel {
            return Ok(Some(Either::A(tunnel)));
        }
        let (mut failure, began) = (Error::HostNotFound, Instant::now());
        for (index, address) in details.addrs.iter().enumerate() {
            // An address that never answers must leave time for the others.
            let parts = if index + 1 < details.addrs.len() { 2 } else { 1 };
            match within(details.timeout, began, |left| OwnSocket::connect(*address, left / parts)) {
                Ok(socket) => {
                    let config = details.config;
                    let buffers = LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size());
                    return Ok(Some(Either::B(Connection { socket, buffers })));
                }
                Err(error) => failure = error,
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
fn within<T>(
    timeout: NextTimeout,
    began: Instant,
    mut call: impl FnMut(Duration) -> io::Result<T>,
) -> Result<T, Error> {
    loop {
        // To the system, less than a microsecond is no limit at all.
        let left = timeout.after.checked_sub(began.elapsed()).filter(|left| left.as_millis() > 0);
        match call(left.ok_or(Error::Timeout(timeout.reason))?) {
            Err(error) if error.kind() == Interrupted => {}
            Err(error) if matches!(error.kind(), WouldBlock | TimedOut) => return Err(Error::Timeout(timeout.reason)),
            outcome => return Ok(outcome?),
        }
    }
}
