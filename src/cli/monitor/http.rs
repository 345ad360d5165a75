//! Just enough HTTP for a scrape, with a bound on all that a client can take: one thread serves everyone and waits for
//! no one.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// One more closes the oldest, so clients that hold on cannot keep a scrape out.
const MOST_CLIENTS: usize = 32;
const LONGEST_REQUEST: usize = 16 << 10;
const PATIENCE: Duration = Duration::from_secs(10);
const TICK: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

struct Client {
    socket: TcpStream,
    request: Vec<u8>,
    since: Instant,
}

/// Answers every request with `body`, for ever. The listener must not block.
pub fn serve(listener: &TcpListener, body: impl Fn() -> String) {
    let mut clients = VecDeque::<Client>::new();
    loop {
        let sockets = clients.iter().map(|client| PollFd::new(&client.socket, PollFlags::IN));
        _ = poll(&mut Vec::from_iter(sockets.chain([PollFd::new(listener, PollFlags::IN)])), Some(&TICK));
        clients.retain_mut(|client| client.attend(&body) && client.since.elapsed() < PATIENCE);
        match listener.accept().and_then(|(socket, _)| socket.set_nonblocking(true).map(|()| socket)) {
            Ok(socket) => {
                clients.drain(..clients.len().saturating_sub(MOST_CLIENTS - 1));
                clients.push_back(Client { socket, request: Vec::new(), since: Instant::now() });
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // With no descriptor to spare, the connection stays in the queue and would wake the loop at once.
            Err(_) => thread::sleep(Duration::from_millis(100)),
        }
    }
}

impl Client {
    /// Reads what has come, and answers a whole request. Returns whether to wait for more.
    fn attend(&mut self, body: impl Fn() -> String) -> bool {
        let room = LONGEST_REQUEST - self.request.len();
        let read = (&self.socket).take(room as u64).read_to_end(&mut self.request);
        if [&b"\n\r\n"[..], b"\n\n"].iter().all(|end| memchr::memmem::find(&self.request, end).is_none()) {
            return read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        }
        let body = body();
        let head = format!("Content-Type: {CONTENT_TYPE}\r\nContent-Length: {}\r\nConnection: close", body.len());
        let body = if self.request.starts_with(b"HEAD ") { "" } else { &body };
        // The answer is smaller than any socket's buffer.
        _ = self.socket.write_all(format!("HTTP/1.1 200 OK\r\n{head}\r\n\r\n{body}").as_bytes());
        false
    }
}
