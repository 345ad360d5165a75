//! A sink of your own that gets each change exactly once, however often it is killed:
//! `cargo run --example custom_sink mysql://cdc:secret@127.0.0.1 parts`.
//!
//! It writes numbered files, each a checkpoint on the first line and then the changes that lead up to it. One rename
//! stores both, so neither can be there without the other. In a database, one transaction would do that.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowtide::Pipeline;
use rowtide::change::Checkpoint;
use rowtide::format::Json;
use rowtide::sink::{Error, Sink};
use rowtide::source::{Stream, StreamOptions};

struct Parts {
    folder: PathBuf,
    count: usize,
    bytes: Vec<u8>,
    latest: Option<Arc<Checkpoint>>,
    /// How many of `bytes` lead up to `latest`, if that has not been stored.
    unstored: Option<usize>,
    stored_at: Instant,
}

impl Parts {
    fn path(&self, number: usize) -> PathBuf {
        self.folder.join(format!("{number:08}.jsonl"))
    }

    /// Finds the last part, and gives its checkpoint.
    fn resume(&mut self) -> Result<Option<Checkpoint>, Box<dyn std::error::Error>> {
        fs::create_dir_all(&self.folder)?;
        while self.path(self.count + 1).try_exists()? {
            self.count += 1;
        }
        if self.count == 0 {
            return Ok(None);
        }
        let mut first_line = Vec::new();
        BufReader::new(File::open(self.path(self.count))?).read_until(b'\n', &mut first_line)?;
        Ok(Some(Checkpoint::from_json(&first_line)?))
    }

    fn store(&mut self) -> io::Result<()> {
        let (Some(checkpoint), Some(len)) = (&self.latest, self.unstored.take()) else { return Ok(()) };
        let draft = self.folder.join("draft");
        let mut file = File::create(&draft)?;
        writeln!(file, "{}", checkpoint.to_json())?;
        file.write_all(&self.bytes[..len])?;
        file.sync_all()?;
        self.count += 1;
        fs::rename(draft, self.path(self.count))?;
        self.bytes.drain(..len);
        self.stored_at = Instant::now();
        File::open(&self.folder)?.sync_all()
    }
}

impl Sink for Parts {
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn commit(&mut self, checkpoint: &Arc<Checkpoint>) -> Result<(), Error> {
        // An idle stream repeats its checkpoint.
        if self.latest.replace(checkpoint.clone()).is_none_or(|last| !Arc::ptr_eq(&last, checkpoint)) {
            self.unstored = Some(self.bytes.len());
        }
        let is_due = checkpoint.must_store || self.stored_at.elapsed() > Duration::from_secs(1);
        if is_due { self.store().map_err(Error::other) } else { Ok(()) }
    }

    fn finish(&mut self, _succeeded: bool) -> Result<(), Error> {
        self.store().map_err(Error::other)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [url, folder] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("give a server's URL and a folder".into());
    };
    let (folder, stored_at) = (folder.into(), Instant::now());
    let mut sink = Parts { folder, count: 0, bytes: Vec::new(), latest: None, unstored: None, stored_at };
    let mut options = StreamOptions::new(url.parse()?);
    options.until_caught_up = true;
    let mut stream = Stream::open(options, sink.resume()?)?;
    Ok(Pipeline::default().run(&mut stream, &mut Json::default(), &mut sink)?)
}
