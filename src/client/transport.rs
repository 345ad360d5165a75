//! Packets over a TCP or Unix socket, with or without TLS.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustls::ClientConnection;
use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};

use super::{ConnectOptions, Error, tls};
use crate::protocol::{Command, Framer, ProtocolError};

/// Until it has logged us in, the other end is anyone, and gets little memory.
const MAX_LOGIN_PACKET: usize = 64 << 10;
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10));

/// Lets another thread end a connection, waking a call that is waiting on it.
#[derive(Clone, Debug)]
pub struct ShutdownHandle(Arc<SharedSocket>);

#[derive(Debug)]
struct SharedSocket {
    socket: Socket,
    stopped: AtomicBool,
}

impl ShutdownHandle {
    /// Shuts the socket. Once it has used up what was received before, the connection fails with [`Error::Stopped`].
    pub fn shut_down(&self) {
        self.0.stopped.store(true, Ordering::SeqCst);
        self.close();
    }

    fn close(&self) {
        // This fails only if the socket is closed already.
        let _ = self.0.socket.shutdown(Shutdown::Both);
    }
}

pub(super) struct Tls {
    session: ClientConnection,
    /// rustls asks for 4 KB at a time, which would cost a system call each.
    input: BufReader<Socket>,
}

impl Tls {
    /// Waits for some plain text, then goes on decrypting for as long as that needs no more waiting.
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < out.len() {
            match self.session.reader().read(&mut out[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(_) if filled > 0 && self.input.buffer().is_empty() => break,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.session.read_tls(&mut self.input)?;
                    self.session.process_new_packets().map_err(io::Error::other)?;
                }
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => break,
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }

    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut stream = rustls::Stream::new(&mut self.session, self.input.get_mut());
        stream.write_all(bytes)?;
        stream.flush()
    }
}

pub(crate) struct Transport {
    pub(crate) framer: Framer,
    pub(crate) handle: ShutdownHandle,
    pub(super) tls: Option<Box<Tls>>,
    timeout: Option<Duration>,
}

impl Transport {
    pub(super) fn connect(options: &ConnectOptions) -> Result<Self, Error> {
        if options.connect_timeout.is_zero() {
            return Err(Error::Usage("the connect timeout must be longer than zero".into()));
        }
        let socket = open_socket(options).map_err(|source| Error::Connect { address: options.address(), source })?;
        let handle = ShutdownHandle(Arc::new(SharedSocket { socket, stopped: AtomicBool::new(false) }));
        let mut transport = Self { framer: Framer::new(MAX_LOGIN_PACKET), handle, tls: None, timeout: None };
        transport.set_timeout(Some(options.connect_timeout))?;
        Ok(transport)
    }

    pub(super) fn set_timeout(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        self.timeout = timeout;
        let socket = &self.handle.0.socket;
        socket.set_read_timeout(timeout).and(socket.set_write_timeout(timeout)).map_err(|error| self.explain(error))
    }

    pub(super) fn start_tls(&mut self, mut session: ClientConnection) -> Result<(), Error> {
        // Bytes slipped in before the handshake would later pass for protected ones.
        if !self.framer.is_empty() {
            return Err(ProtocolError::Malformed("greeting, with more bytes after it").into());
        }
        let mut socket = self.handle.0.socket.try_clone().map_err(|error| self.explain(error))?;
        while session.is_handshaking() {
            session.complete_io(&mut socket).map_err(|error| self.explain(error))?;
        }
        self.tls = Some(Box::new(Tls { session, input: BufReader::with_capacity(128 << 10, socket) }));
        Ok(())
    }

    pub(super) fn send_command(&mut self, command: Command<'_>) -> Result<(), Error> {
        self.framer.restart_sequence();
        self.send(&command.encode())
    }

    pub(super) fn send(&mut self, payload: &[u8]) -> Result<(), Error> {
        let bytes = self.framer.frame(payload);
        let sent = match &mut self.tls {
            Some(tls) => tls.write_all(&bytes),
            None => (&self.handle.0.socket).write_all(&bytes),
        };
        sent.map_err(|error| self.explain(error))
    }

    /// Waits for the next packet.
    #[inline]
    pub(crate) fn receive(&mut self) -> Result<&[u8], Error> {
        while !self.framer.has_packet()? {
            self.fill()?;
        }
        Ok(self.framer.next_packet()?.unwrap_or_default())
    }

    fn fill(&mut self) -> Result<(), Error> {
        if self.is_stopped() {
            return Err(Error::Stopped);
        }
        let received = self.framer.receive(|room| match &mut self.tls {
            Some(tls) => tls.read(room),
            None => (&self.handle.0.socket).read(room),
        });
        match received {
            Ok(0) if self.is_stopped() => Err(Error::Stopped),
            Ok(0) => Err(Error::closed()),
            Err(error) if error.kind() != ErrorKind::Interrupted => Err(self.explain(error)),
            _ => Ok(()),
        }
    }

    fn is_stopped(&self) -> bool {
        self.handle.0.stopped.load(Ordering::SeqCst)
    }

    fn explain(&self, error: io::Error) -> Error {
        match (error.downcast::<rustls::Error>(), self.timeout) {
            _ if self.is_stopped() => Error::Stopped,
            // Damage in transit is cured by a new connection, unlike a disagreement about certificates or ciphers.
            (Ok(error @ (rustls::Error::DecryptError | rustls::Error::InvalidMessage(_))), _) if self.tls.is_some() => {
                Error::Disconnected(io::Error::other(error))
            }
            (Ok(error), _) => tls::explain(error),
            (Err(error), Some(timeout)) if error.kind() == ErrorKind::WouldBlock => Error::TimedOut(timeout),
            (Err(error), _) => Error::Disconnected(error),
        }
    }
}

impl Drop for Transport {
    /// A handle that outlives the connection must not keep the server's session open.
    fn drop(&mut self) {
        self.handle.close();
    }
}

fn open_socket(options: &ConnectOptions) -> io::Result<Socket> {
    if let Some(path) = &options.socket {
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        // On a Unix socket this also limits the wait for a place in the server's queue.
        socket.set_write_timeout(Some(options.connect_timeout))?;
        socket.connect(&SockAddr::unix(path)?)?;
        return Ok(socket);
    }
    // `localhost` gets the lax defaults, so no resolver may lead it off this machine.
    let addresses: Vec<_> = (options.host.as_str(), options.tcp_port())
        .to_socket_addrs()?
        .filter(|address| !options.is_local() || address.ip().to_canonical().is_loopback())
        .collect();
    let mut failure = io::Error::other("the name has no usable address");
    for address in &addresses {
        match TcpStream::connect_timeout(address, options.connect_timeout / addresses.len() as u32) {
            Ok(stream) => {
                stream.set_nodelay(true)?;
                let socket = Socket::from(stream);
                socket.set_tcp_keepalive(&KEEPALIVE)?;
                return Ok(socket);
            }
            Err(error) => failure = error,
        }
    }
    Err(failure)
}
