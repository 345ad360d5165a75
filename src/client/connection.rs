//! A session on a server: statements and their results.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::login::log_in;
use super::transport::Transport;
use super::{ConnectOptions, Error, Rows, session};
use crate::binlog::ServerVersion;
use crate::protocol::{self, BinaryRow, ColumnDefinition, Command, PrepareReader, ResultPart, ResultReader};

/// Servers stop at 1 GiB, plus an event's header.
const MAX_PACKET: usize = (1 << 30) + (1 << 20);

/// A session on a server.
///
/// Whatever the server's defaults, it starts in utf8mb4 and UTC, with autocommit, REPEATABLE READ, an empty
/// `sql_mode`, generated invisible keys shown, and no limit on a statement's time or rows. After an error that the server
/// reported it can be used again; after any other, open a new one.
pub struct Connection {
    pub(crate) transport: Transport,
    version: ServerVersion,
    /// Whether part of the last command's answer is still unread.
    busy: bool,
}

impl Connection {
    /// Connects and logs in.
    pub fn open(options: &ConnectOptions) -> Result<Self, Error> {
        let mut transport = log_in(options)?;
        transport.framer.limit = MAX_PACKET;
        let mut connection = Self { transport, version: ServerVersion::default(), busy: false };
        let results = connection.query_all(session::reset())?;
        let [.., version, shown] = &results[..] else { return Err(Error::Answer("lacks its settings".into())) };
        if let Some(corrections) = session::corrections(shown)? {
            connection.execute(corrections)?;
        }
        connection.version = ServerVersion::parse(&version.one()?.get::<String>(0)?);
        connection.set_read_timeout(options.read_timeout)?;
        Ok(connection)
    }

    /// The server's flavour and release.
    pub fn version(&self) -> ServerVersion {
        self.version
    }

    /// Whether the connection uses TLS.
    pub fn is_encrypted(&self) -> bool {
        self.transport.tls.is_some()
    }

    /// Changes the longest silence that is allowed while a statement runs.
    pub fn set_read_timeout(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        self.transport.set_timeout(timeout)
    }

    /// Runs one statement, or several separated by semicolons, up to the first that fails.
    pub fn execute(&mut self, sql: impl AsRef<[u8]>) -> Result<(), Error> {
        self.run(Command::Query(sql.as_ref()), |_, _| Ok(()))
    }

    /// Like [`Self::execute`], but gives the last statement's rows.
    pub fn query(&mut self, sql: impl AsRef<[u8]>) -> Result<Rows, Error> {
        Ok(self.query_all(sql)?.pop().unwrap_or_default())
    }

    /// The first value of a query's first row.
    pub fn query_value<T: FromStr>(&mut self, sql: impl AsRef<[u8]>) -> Result<T, Error> {
        self.query(sql)?.one()?.get(0)
    }

    /// The first value of each of a query's rows.
    pub(crate) fn query_column<T: FromStr, C: FromIterator<T>>(&mut self, sql: impl AsRef<[u8]>) -> Result<C, Error> {
        self.query(sql)?.iter().map(|row| row.get(0)).collect()
    }

    /// Like [`Self::execute`], but gives every statement's rows.
    pub(crate) fn query_all(&mut self, sql: impl AsRef<[u8]>) -> Result<Vec<Rows>, Error> {
        let mut results = Vec::new();
        self.query_each(sql, |rows| results.push(rows)).map(|()| results)
    }

    /// Runs statements in one round trip, and passes on each one's result; so their count tells which one failed.
    pub(crate) fn query_each(&mut self, sql: impl AsRef<[u8]>, mut each: impl FnMut(Rows)) -> Result<(), Error> {
        let mut rows = Rows::default();
        self.run(Command::Query(sql.as_ref()), |columns, part| {
            match part {
                ResultPart::Header => {}
                ResultPart::Row(row) => rows.push(columns, row)?,
                ResultPart::End { .. } => each(std::mem::take(&mut rows)),
            }
            Ok(())
        })
    }

    /// Runs a query as a prepared statement, whose floats come back exact, and lends each row to `each` straight from
    /// the receive buffer. If `each` fails, the rest stays unread and the connection is of no further use.
    pub(crate) fn for_each_row<E: From<Error>>(
        &mut self,
        sql: &str,
        mut each: impl FnMut(BinaryRow<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let statement = self.prepare(sql)?;
        self.run(Command::Execute { statement }, |columns, part| match part {
            ResultPart::Row(bytes) => each(BinaryRow { columns, bytes }),
            _ => Ok(()),
        })?;
        // It has no answer.
        Ok(self.transport.send_command(Command::Close { statement })?)
    }

    fn prepare(&mut self, sql: &str) -> Result<u32, Error> {
        self.send(Command::Prepare(sql.as_bytes()))?;
        let mut reader = PrepareReader::default();
        loop {
            let packet = self.transport.receive()?;
            if let Some(statement) = reader.read(packet).map_err(|error| settle(&mut self.busy, error))? {
                self.busy = false;
                return Ok(statement);
            }
        }
    }

    /// Sends a command, after which the connection counts as busy.
    pub(crate) fn send(&mut self, command: Command<'_>) -> Result<(), Error> {
        if std::mem::replace(&mut self.busy, true) {
            return Err(Error::lost("an earlier answer was left unread"));
        }
        let Err(failure) = self.transport.send_command(command) else { return Ok(()) };
        // A server that hangs up in the middle of a command, as when it is too large, says why first.
        if matches!(failure, Error::Disconnected(_))
            && let Ok(packet) = self.transport.receive()
            && let Err(reason @ protocol::Error::Server(_)) = ResultReader::default().read(packet)
        {
            return Err(reason.into());
        }
        Err(failure)
    }

    /// Sends a command and passes on every part of its results.
    pub(crate) fn run<E: From<Error>>(
        &mut self,
        command: Command<'_>,
        mut each: impl FnMut(&[ColumnDefinition], ResultPart<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.send(command)?;
        let mut reader = ResultReader::default();
        loop {
            let part = reader.read(self.transport.receive()?).map_err(|error| settle(&mut self.busy, error))?;
            each(reader.columns(), part)?;
            if let ResultPart::End { more_results: false } = part {
                self.busy = false;
                return Ok(());
            }
        }
    }
}

/// An error from the server ends its answer; any other leaves the connection out of step.
fn settle(busy: &mut bool, error: protocol::Error) -> Error {
    *busy = !matches!(error, protocol::Error::Server(_));
    error.into()
}

impl Drop for Connection {
    /// Says goodbye, so that the server does not log an aborted connection.
    fn drop(&mut self) {
        if !self.busy {
            let _ = self.transport.send_command(Command::Quit);
        }
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("version", &self.version).finish_non_exhaustive()
    }
}
