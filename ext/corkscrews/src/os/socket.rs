//! A TCP connection from inside a program, which may close any descriptor while we wait for the other end.

use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::time::Duration;

use rustix::fs::{OFlags, fcntl_setfl};
use socket2::{Domain, Socket, Type};

use super::guarded::Guarded;

/// Each call gives up after `patience`.
#[derive(Debug)]
pub struct OwnSocket(Guarded<Socket>);

impl OwnSocket {
    pub fn connect(address: SocketAddr, patience: Duration) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        // A part of its `Identity`.
        fcntl_setfl(&socket, OFlags::APPEND)?;
        let socket = Guarded::new(socket)?.raised();
        socket.get()?.set_tcp_nodelay(true)?;
        socket.get()?.connect_timeout(&address.into(), patience)?;
        Ok(Self(socket))
    }

    /// It may take only a part.
    pub fn send(&self, bytes: &[u8], patience: Duration) -> io::Result<usize> {
        let mut socket = self.0.get()?;
        // macOS refuses once the other end has closed, and then the call does not wait.
        let _ = socket.set_write_timeout(Some(patience));
        socket.write(bytes)
    }

    pub fn receive(&self, room: &mut [u8], patience: Duration) -> io::Result<usize> {
        let mut socket = self.0.get()?;
        let _ = socket.set_read_timeout(Some(patience));
        socket.read(room)
    }
}
