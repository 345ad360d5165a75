//! An output that cannot be cut back, and how much of it its reader has taken.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::outlet::Outlet;
use super::state::Mark;
use crate::change::Checkpoint;
use crate::sink::{Error, Sink};

pub(super) const STDOUT: &str = "standard output";

pub(super) struct Pipe {
    pub sink: Box<dyn Sink>,
    /// Standard output, if that is where `sink` writes. Otherwise what it has accepted counts as taken.
    pub stdout: Option<Arc<File>>,
    pub written: u64,
}

impl Sink for Pipe {
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.written += bytes.len() as u64;
        self.sink.write(bytes)
    }

    fn commit(&mut self, checkpoint: &Arc<Checkpoint>) -> Result<(), Error> {
        self.sink.commit(checkpoint)
    }

    fn finish(&mut self, succeeded: bool) -> Result<(), Error> {
        self.sink.finish(succeeded)
    }
}

impl Outlet for Pipe {
    fn end(&self) -> Mark {
        Mark { length: self.written, tail_crc: 0 }
    }

    fn delivered(&self) -> Result<u64, Error> {
        let unread = self.stdout.as_deref().map_or(Ok(0), unread);
        Ok(self.written.saturating_sub(unread.map_err(|source| Error::Write { name: STDOUT.into(), source })?))
    }
}

/// At least as many bytes as wait in the system's buffer. It fails if the reader has gone and left some.
fn unread(output: &File) -> io::Result<u64> {
    let kind = output.metadata()?.file_type();
    let count = match kind {
        _ if kind.is_fifo() => rustix::io::ioctl_fionread(output)?,
        _ if kind.is_socket() => unsent(output)?,
        _ => return Ok(0),
    };
    // A pipe keeps what its last reader left. A socket drops it, but only after it has noted the error.
    let mut polled = [PollFd::new(output, PollFlags::empty())];
    rustix::io::retry_on_intr(|| poll(&mut polled, Some(&Timespec::default())))?;
    let is_lost = polled[0].revents().contains(PollFlags::ERR) && (count > 0 || kind.is_socket());
    if is_lost { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(count) }
}

/// What a Unix socket's peer has not read, with the system's overhead, or what a TCP peer has not acknowledged.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "no dependency wraps this request")]
fn unsent(socket: &File) -> io::Result<u64> {
    use rustix::ioctl::{Getter, Opcode, ioctl};
    // SAFETY: on a socket, TIOCOUTQ writes one `int` and does nothing else.
    let count = unsafe { ioctl(socket, Getter::<{ libc::TIOCOUTQ as Opcode }, std::ffi::c_int>::new()) }?;
    Ok(count.unsigned_abs().into())
}

#[cfg(not(target_os = "linux"))]
fn unsent(_: &File) -> io::Result<u64> {
    Ok(0)
}
