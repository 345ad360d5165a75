//! Joins the two passes, and applies the range.

use super::assembly::assembler::Assembler;
use super::assembly::held::{Run, RunOrigin};
use super::interpreter::Interpreter;
use super::selection::range::Placement;
use super::{
    Batch, Cause, Checkpoint, Error, EventsDigest, FileEnd, History, OpSet, Options, Position, Segment,
    SelectionSummary,
};
use crate::binlog::{EventType, GtidSet, Header};
use crate::schema::{Catalog, TableName};

/// Turns log events into committed changes. The [module](super) says what I/O it may do.
///
/// Call [`Self::fill`] until it needs input, then [`Self::push`] the next events.
#[derive(Default)]
pub struct Decoder {
    assembler: Assembler,
    interpreter: Interpreter,
    segment: Segment,
    /// The same events, as the second pass reads them.
    run: Run,
    /// How much of `segment` the first pass has read.
    read: usize,
    /// The second pass is part-way through a transaction.
    replaying: bool,
    last_commit: Option<u32>,
}

/// Why [`Decoder::fill`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The batch is full; call again with an empty one.
    BatchFull,
    /// All events pushed have been read.
    NeedsInput,
    /// The next transaction lies past the end of the range.
    RangeEnded,
}

impl Decoder {
    /// A decoder that starts with the tables in `catalog`.
    pub fn new(options: Options, catalog: Catalog) -> Self {
        let mut decoder = Self::default();
        decoder.assembler.drops_rows = options.skip_ops.includes(OpSet::ROWS);
        Self { interpreter: Interpreter::new(options, catalog), ..decoder }
    }

    /// A decoder that goes on from `checkpoint`, and keeps its GTID set up to date.
    pub fn resume(mut options: Options, checkpoint: &Checkpoint) -> Self {
        options.filter.renames = checkpoint.renames.clone();
        let mut decoder = Self::new(options, checkpoint.catalog.clone());
        decoder.assembler.gtids.clone_from(&checkpoint.gtids);
        decoder.assembler.prepared.restore(checkpoint.prepared.clone());
        decoder.assembler.prepared.committed.clone_from(&checkpoint.committed_xa);
        if let Some(Position { file, offset }) = checkpoint.position.clone() {
            decoder.push(Segment { file, offset, ..Segment::default() });
        }
        decoder
    }

    /// The same, with no notes on tables, for a look at the log that shows no rows.
    pub(crate) fn silent(mut self) -> Self {
        self.interpreter.tracker.is_silent = true;
        self
    }

    /// Lets it ask `history` for what the events leave open.
    pub(crate) fn set_history(&mut self, history: impl History + 'static) {
        self.interpreter.tracker.history = Some(Box::new(history));
    }

    /// Records its own state in `checkpoint`, and returns `true`, unless it is part-way through delivering a transaction.
    pub fn save(&self, checkpoint: &mut Checkpoint) -> bool {
        if !self.replaying {
            checkpoint.position = Some(self.position());
            checkpoint.gtids.clone_from(&self.assembler.gtids);
            let filter = &self.options().filter;
            checkpoint.catalog = self.interpreter.tracker.captured_catalog(filter).clone();
            checkpoint.prepared = self.assembler.prepared.save(filter);
            checkpoint.committed_xa.clone_from(&self.assembler.prepared.committed);
            checkpoint.renames = filter.renames.clone();
        }
        !self.replaying
    }

    /// Hands over the next events, once [`Self::fill`] has asked for them.
    pub fn push(&mut self, segment: Segment) {
        let place = RunOrigin { file: segment.file.clone(), offset: segment.offset, ..RunOrigin::default() };
        self.run = Run { place, bytes: segment.bytes.clone() };
        self.segment = segment;
        self.read = 0;
    }

    /// Adds committed changes to `batch`. After an error, the batch holds the whole transactions before it, and the
    /// decoder stands at the start of the one that failed.
    pub fn fill(&mut self, batch: &mut Batch) -> Result<Progress, Error> {
        // A batch that begins inside a transaction ends with it, or batches might never end where a checkpoint can go.
        let resumed = self.replaying;
        loop {
            if !self.replaying {
                if !self.assembler.scan(&self.segment, &mut self.read)? {
                    return Ok(Progress::NeedsInput);
                }
                self.find_prepared()?;
                let transaction = &mut self.assembler.transaction;
                let Interpreter { options, tracker, .. } = &mut self.interpreter;
                let (commit, gtid) = (transaction.timestamp, &transaction.contents.gtid);
                let end = self.segment.offset + self.read as u64;
                let wanted = match tracker.summary.place(&options.range, commit, gtid, &self.segment.file, end) {
                    Placement::PastEnd => return Ok(Progress::RangeEnded),
                    placement => placement == Placement::Wanted,
                };
                if let Some(defect) = transaction.defect.take() {
                    transaction.contents.held.clear();
                    if wanted {
                        self.options().on_bad_event.handle(Error::new(self.assembler.start.clone(), defect))?;
                    }
                }
                self.run.place.format = self.assembler.format.unwrap_or_default();
                self.interpreter.begin(wanted);
                self.replaying = true;
            }
            let earlier = self.assembler.transaction.contents.has_statements.then(|| self.catalog().clone());
            let transaction = &mut self.assembler.transaction;
            match self.interpreter.replay(&mut transaction.contents, &self.run, &self.assembler.start, batch) {
                Ok(true) => {}
                Ok(false) => return Ok(Progress::BatchFull),
                Err(error) => {
                    batch.drop_unclosed();
                    earlier.into_iter().for_each(|catalog| self.interpreter.tracker.restore(catalog));
                    self.replaying = resumed;
                    return Err(error);
                }
            }
            match (&mut self.assembler.gtids, &transaction.gtid) {
                (Some(gtids), Some(gtid)) => gtids.insert(gtid),
                (gtids, _) => *gtids = None,
            }
            if transaction.contents.is_xa {
                self.assembler.prepared.note_committed(std::mem::take(&mut transaction.xa_id));
            }
            self.last_commit = Some(transaction.timestamp);
            transaction.clear();
            self.replaying = false;
            if resumed || batch.is_full() {
                return Ok(Progress::BatchFull);
            }
        }
    }

    /// Asks the history for the rows of an XA transaction that was prepared before the reading began.
    #[inline]
    fn find_prepared(&mut self) -> Result<(), Error> {
        let (transaction, start) = (&mut self.assembler.transaction, &self.assembler.start);
        let committed = &self.assembler.prepared.committed;
        transaction.defect.take_if(|defect| matches!(defect, Cause::UnknownXa(id) if committed.contains(id)));
        if let Some(Cause::UnknownXa(id)) = &transaction.defect
            && let Some(history) = &mut self.interpreter.tracker.history
            && let Some(contents) =
                history.prepared(id, start).map_err(|error| Error::new(start.clone(), Cause::History(error)))?
        {
            transaction.contents = contents;
            transaction.defect = None;
        }
        Ok(())
    }

    /// How what it has read lay against its range and filter.
    pub fn selection_summary(&self) -> &SelectionSummary {
        &self.interpreter.tracker.summary
    }

    /// The options it was made with.
    pub fn options(&self) -> &Options {
        &self.interpreter.options
    }

    /// The tables as of the last transaction read.
    pub fn catalog(&self) -> &Catalog {
        self.interpreter.tracker.catalog()
    }

    /// Says that the next events open a file.
    pub(crate) fn start_file(&mut self, is_relay_log: bool) {
        self.assembler.format = None;
        self.assembler.ending = None;
        self.assembler.in_relay_log = is_relay_log;
    }

    /// Says that part of the log is missing here, so that the tables which DDL has touched become unknown.
    pub(crate) fn pass_gap(&mut self) {
        self.interpreter.tracker.pass_gap();
    }

    /// Where the first transaction that has not been wholly delivered starts.
    pub fn position(&self) -> Position {
        let passed = self.read.max(self.description_len()) as u64;
        self.open_transaction()
            .unwrap_or_else(|| Position::new(self.segment.file.clone(), self.segment.offset + passed))
    }

    /// The length of the format description that opens the segment, if one does. A server sends it again wherever
    /// reading starts, so its own place may be made up, and only its end is a position.
    fn description_len(&self) -> usize {
        let description =
            Header::peek(&self.segment.bytes).filter(|header| header.kind == EventType::FORMAT_DESCRIPTION);
        description.map_or(0, |header| header.len as usize)
    }

    /// The last events before [`Self::position`], if they are still at hand.
    pub(crate) fn sample(&self) -> Option<EventsDigest> {
        let (start, segment) = (&self.assembler.start, &self.segment);
        let in_segment = if start.file == segment.file { start.offset.saturating_sub(segment.offset) } else { 0 };
        let events = match self.assembler.transaction.is_open() {
            true => self.description_len()..in_segment as usize,
            false => self.description_len().max(in_segment as usize)..self.read,
        };
        let bytes = segment.bytes.get(events.clone()).filter(|bytes| !bytes.is_empty())?;
        Some(EventsDigest::of(segment.offset + events.start as u64, bytes))
    }

    /// The GTIDs before [`Self::position`], if it was resumed with a set and every transaction since has had one.
    pub(crate) fn gtids(&self) -> Option<&GtidSet> {
        self.assembler.gtids.as_ref()
    }

    /// Whether part of a transaction has been delivered, and the rest is still to come.
    pub(crate) fn is_mid_transaction(&self) -> bool {
        self.replaying
    }

    /// The timestamp of the last transaction delivered, in seconds since 1970.
    pub(crate) fn last_commit(&self) -> Option<u32> {
        self.last_commit
    }

    /// Takes the tables and GTIDs that the server had at [`Self::position`].
    pub(crate) fn adopt(&mut self, catalog: &Catalog, databases: &[String], gtids: Option<&GtidSet>) {
        self.interpreter.tracker.adopt(catalog, databases);
        self.assembler.gtids = self.assembler.gtids.take().or_else(|| gtids.cloned());
    }

    /// Makes sure that the catalog has `table`, if the history knows it.
    pub(crate) fn look_up(&mut self, table: &TableName) -> Result<(), Error> {
        let position = self.position();
        self.interpreter.tracker.look_up(table, &position)
    }

    /// Delivers only statements from here on, and no longer holds any rows.
    pub(crate) fn drop_rows(&mut self) {
        self.set_skip_ops(OpSet::ROWS);
        self.assembler.drops_rows = true;
    }

    /// Changes the operations to leave out. Call it between transactions.
    pub(crate) fn set_skip_ops(&mut self, ops: OpSet) {
        self.interpreter.options.skip_ops = ops;
        self.assembler.drops_rows = false;
    }

    /// Where the transaction that has begun, and has not been wholly delivered, starts.
    pub(crate) fn open_transaction(&self) -> Option<Position> {
        self.assembler.transaction.is_open().then(|| self.assembler.start.clone())
    }

    /// Drops what has been read of a transaction that will not end. The next events must start at [`Self::position`].
    pub(crate) fn abandon_transaction(&mut self) {
        let Position { file, offset } = self.position();
        self.push(Segment { file, offset, ..Segment::default() });
        self.assembler.transaction.clear();
    }

    /// Says that events of the open transaction may be missing here. It is then a bad event, unless it starts again.
    pub(crate) fn doubt_transaction(&mut self) {
        self.assembler.transaction.defect = self.open_transaction().map(Cause::Unfinished);
    }

    /// How the server ended the file, if the last event read does that.
    pub(crate) fn ending(&self) -> Option<&FileEnd> {
        let (end, ending) = self.assembler.ending.as_ref()?;
        (*end == self.segment.offset + self.read as u64).then_some(ending)
    }

    /// Makes a second commit of any XA transaction so far an error, for a caller that may have dropped the first.
    pub(crate) fn forget_committed_xa(&mut self) {
        self.assembler.prepared.committed.clear();
    }

    /// The ids of the XA transactions that await their outcome.
    pub(crate) fn prepared_xa(&self) -> impl Iterator<Item = &str> {
        self.assembler.prepared.ids()
    }

    /// Gives up what the XA transaction `id` holds, if it is prepared.
    pub(crate) fn take_prepared(&mut self, id: &str) -> Option<super::Contents> {
        self.assembler.prepared.take(id)
    }
}
