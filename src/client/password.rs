//! Where a password comes from.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Error;

/// Far above the longest cloud token.
const MAX_FILE_BYTES: usize = 64 << 10;

/// The source of a password. It is asked again for each connection, so that a short-lived token can be renewed.
#[derive(Clone)]
pub struct Password(Arc<dyn Fn() -> Result<Vec<u8>, Error> + Send + Sync>);

impl Password {
    /// A password that never changes.
    pub fn new(password: impl Into<Vec<u8>>) -> Self {
        let password = password.into();
        Self(Arc::new(move || Ok(password.clone())))
    }

    /// The one line in a file. A pipe can be read only once, so what it gave is kept.
    pub fn from_file(path: impl Into<PathBuf>) -> Result<Self, Error> {
        let path = path.into();
        let password = read_file(&path)?;
        Ok(if path.is_file() { Self(Arc::new(move || read_file(&path))) } else { Self::new(password) })
    }

    /// Whatever `fetch` returns.
    pub fn from_fn(fetch: impl Fn() -> io::Result<Vec<u8>> + Send + Sync + 'static) -> Self {
        Self(Arc::new(move || fetch().map_err(Error::Password)))
    }

    /// The password as it is now.
    pub fn reveal(&self) -> Result<Vec<u8>, Error> {
        self.0()
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password(..)")
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>, Error> {
    let fail = |reason: &str| Error::file("password file", path, reason);
    let mut text = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut text))
        .map_err(|error| fail(&error.to_string()))?;
    if text.len() > MAX_FILE_BYTES {
        return Err(fail("it is over 64 KB; it should hold the password alone"));
    }
    if text.contains(&0) {
        return Err(fail("it holds zero bytes, as UTF-16 does; save it as UTF-8"));
    }
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    let mut lines = text.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_empty());
    match (lines.next(), lines.next()) {
        (password, None) => Ok(password.unwrap_or_default().to_vec()),
        _ => Err(fail("it has several lines; it should hold the password alone")),
    }
}
