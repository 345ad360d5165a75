//! Finding the logs that a user means.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::Error;
use crate::binlog::{self, check_magic};
use crate::change::{Position, log_number};

/// One binlog or relay log, which may be compressed with gzip or zstd unless it is in memory.
#[non_exhaustive]
pub enum Input {
    /// A file.
    Path(PathBuf),
    /// A whole file in memory, and the name to report it by.
    Memory(String, Bytes),
    /// A stream, and the name to report it by.
    Reader(String, Box<dyn Read + Send>),
}

impl Input {
    /// The logs that `paths` stand for, each once. A path is a log, a folder of logs, an index file, or `-` for
    /// standard input.
    ///
    /// Logs that differ only in their number are put in order. An index beside its own logs is passed over, so a
    /// shell's `binlog.*` works.
    pub fn find(paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Vec<Self>, Error> {
        let paths: Vec<PathBuf> = paths.into_iter().map(|path| path.as_ref().into()).collect();
        if paths.iter().any(|path| Self::is_url(path)) {
            let remedy = "only `decode` reads from a server, given one mysql:// URL and no files";
            return Err(Error::Refused(format!("a server's address was given in place of a file; {remedy}")));
        }
        let mut found = Vec::new();
        for path in &paths {
            let open_error = |source| Error::Open { path: path.clone(), source };
            let is_series_of = |other: &PathBuf| series(other).is_some_and(|stem| stem == path.with_extension(""));
            match path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref() {
                _ if path.is_dir() => found.extend(in_folder(path).map_err(open_error)?),
                // MariaDB keeps a GTID index, `.idx`, beside each log, and its GTID position in `.state`.
                Some("index" | "state") if paths.iter().any(is_series_of) => {}
                Some("idx") if paths.contains(&path.with_extension("")) => {}
                Some("index") => found.extend(in_index(path).map_err(open_error)?),
                _ => found.push(path.clone()),
            }
        }
        let mut seen = HashSet::new();
        found.retain(|path| seen.insert(fs::canonicalize(path).unwrap_or_else(|_| path.clone())));
        for run in found.chunk_by_mut(|a, b| series(a).is_some() && series(a) == series(b)) {
            run.sort_by_cached_key(|path| Position::new(log_name(path), 0));
            if let Some([_, twin]) = run.array_windows().find(|[a, b]| log_name(a) == log_name(b)) {
                let source = io::Error::other("it is a second copy of the same log; give only one");
                return Err(Error::Open { path: twin.clone(), source });
            }
        }
        let stdin = || Self::Reader("stdin".into(), Box::new(io::stdin()));
        Ok(found.into_iter().map(|path| if path.as_os_str() == "-" { stdin() } else { Self::Path(path) }).collect())
    }

    /// Whether `path` is a server's URL, even a mistyped one. It may then hold a password, and must not be shown.
    pub fn is_url(path: &Path) -> bool {
        let text = path.to_string_lossy().to_lowercase();
        let has_password =
            text.split_once(':').is_some_and(|(_, rest)| rest.contains('@')) || text.contains("password=");
        (text.contains("://") || has_password) && !path.exists()
    }

    /// The name in positions: a file's base name, without `.gz` or `.zst`.
    pub fn name(&self) -> String {
        match self {
            Self::Path(path) => log_name(path),
            Self::Memory(name, _) | Self::Reader(name, _) => name.clone(),
        }
    }

    /// How many bytes there are to read, if that is known.
    pub fn stored_len(&self) -> Option<u64> {
        match self {
            Self::Path(path) => path.metadata().ok().filter(fs::Metadata::is_file).map(|file| file.len()),
            Self::Memory(_, bytes) => Some(bytes.len() as u64),
            Self::Reader(..) => None,
        }
    }

    /// A second handle on the same log, unless it can be read only once.
    pub fn try_clone(&self) -> Option<Self> {
        match self {
            Self::Path(path) => path.is_file().then(|| Self::Path(path.clone())),
            Self::Memory(name, bytes) => Some(Self::Memory(name.clone(), bytes.clone())),
            Self::Reader(..) => None,
        }
    }
}

fn log_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
    name.strip_suffix(".gz").or(name.strip_suffix(".zst")).unwrap_or(&name).into()
}

/// A numbered log's path without its number.
fn series(path: &Path) -> Option<PathBuf> {
    log_number(&log_name(path)).map(|(stem, _)| path.with_file_name(stem))
}

/// The numbered logs in a folder, which may be a server's whole data folder.
fn in_folder(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut logs = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        // Servers write at least six digits. MariaDB's `aria_log.00000001` has them too.
        let is_numbered =
            series(&path).is_some() && log_name(&path).rsplit('.').next().is_some_and(|digits| digits.len() >= 6);
        if is_numbered && path.is_file() {
            logs.push(path);
        }
    }
    logs.sort();
    let mut series_of_logs = Vec::new();
    for run in logs.chunk_by(|a, b| series(a) == series(b)) {
        if run.iter().any(|path| !is_other_file(path)) {
            series_of_logs.push(run);
        }
    }
    match series_of_logs[..] {
        [logs] => Ok(logs.to_vec()),
        [] => Err(io::Error::other("the folder holds no numbered binlogs; name the files instead")),
        [first, second, ..] => Err(io::Error::other(format!(
            "the folder holds more than one series of logs, such as {} and {}; name one, as in `{}.*`",
            log_name(&first[0]),
            log_name(&second[0]),
            series(&first[0]).unwrap_or_default().display()
        ))),
    }
}

fn is_other_file(path: &Path) -> bool {
    let mut start = [0; 4];
    let is_plain = path.file_name().is_some_and(|name| name.to_string_lossy() == log_name(path));
    is_plain
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && check_magic(&start) == Err(binlog::Error::NotBinlog)
}

/// An index lists paths as the server saw them, so a copy beside the index is preferred.
fn in_index(index: &Path) -> io::Result<Vec<PathBuf>> {
    let text = io::read_to_string(encoding_rs_io::DecodeReaderBytes::new(File::open(index)?))?;
    let locate = |line: &str| {
        let name = line.rsplit(['/', '\\']).next().unwrap_or(line);
        let copies = ["", ".gz", ".zst"].map(|suffix| index.with_file_name(format!("{name}{suffix}")));
        copies.into_iter().find(|copy| copy.exists()).unwrap_or_else(|| index.with_file_name(line))
    };
    let logs: Vec<_> = text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty()).map(locate).collect();
    if logs.is_empty() { Err(io::Error::other("the index lists no logs")) } else { Ok(logs) }
}
