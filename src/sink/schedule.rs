//! When to store a checkpoint.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::change::Checkpoint;

/// How often a destination can afford to store a checkpoint.
#[derive(Clone, Debug)]
pub struct Pace {
    /// The time between stores while changes keep coming. Within this range, a fifth of the time goes on storing.
    pub pause: RangeInclusive<Duration>,
    /// The time between stores while the source only moves past changes that are not captured.
    pub idle_pause: Duration,
    /// How many bytes of output make a store due at once.
    pub most_bytes: usize,
}

/// Keeps a sink's latest checkpoint and its stored one, and says when the next store is due.
#[derive(Debug)]
pub struct Schedule {
    pace: Pace,
    latest: Option<Arc<Checkpoint>>,
    stored: Option<Arc<Checkpoint>>,
    /// What has been written since the last store began.
    unstored_bytes: usize,
    /// When the last store began or, once it is acknowledged, ended.
    since: Instant,
    pause: Duration,
}

impl Schedule {
    /// For a destination that has the checkpoint `stored`. Without one, the first that comes is due.
    pub fn new(pace: Pace, stored: Option<Arc<Checkpoint>>) -> Self {
        Self {
            pause: *pace.pause.start(),
            pace,
            latest: stored.clone(),
            stored,
            unstored_bytes: 0,
            since: Instant::now(),
        }
    }

    /// Counts output that the destination has been given.
    pub fn wrote(&mut self, bytes: usize) {
        self.unstored_bytes += bytes;
    }

    /// Takes the argument of [`Sink::commit`](super::Sink::commit), and returns whether to store it now.
    pub fn reach(&mut self, checkpoint: &Arc<Checkpoint>) -> bool {
        // A source repeats its checkpoint when it has nothing more, so waiting would gather nothing.
        let is_repeated = self.latest.replace(checkpoint.clone()).is_some_and(|last| Arc::ptr_eq(&last, checkpoint));
        let Some(stored) = &self.stored else { return true };
        let file = |checkpoint: &Checkpoint| checkpoint.position.as_ref().map(|position| position.file.clone());
        let is_due = match self.unstored_bytes {
            // The server may purge the file that the stored position is in.
            0 => self.since.elapsed() >= self.pace.idle_pause || file(stored) != file(checkpoint),
            bytes => is_repeated || self.since.elapsed() >= self.pause || bytes >= self.pace.most_bytes,
        };
        self.is_behind() && (is_due || checkpoint.must_store || stored.in_snapshot() != checkpoint.in_snapshot())
    }

    /// Whether there is output or a checkpoint that is not stored.
    pub fn is_behind(&self) -> bool {
        self.unstored_bytes > 0 || self.latest.as_ref().map(Arc::as_ptr) != self.stored.as_ref().map(Arc::as_ptr)
    }

    /// Notes that a store begins, of all the output so far.
    pub fn begin_store(&mut self) {
        self.unstored_bytes = 0;
        self.since = Instant::now();
    }

    /// Notes that the store has ended, and that the destination has `checkpoint`.
    pub fn acknowledge(&mut self, checkpoint: Arc<Checkpoint>) {
        self.pause = (4 * self.since.elapsed()).clamp(*self.pace.pause.start(), *self.pace.pause.end());
        self.since = Instant::now();
        self.stored = Some(checkpoint);
    }

    /// The last checkpoint that was reached.
    pub fn latest(&self) -> Option<Arc<Checkpoint>> {
        self.latest.clone()
    }

    /// The last one that was acknowledged.
    pub fn stored(&self) -> Option<Arc<Checkpoint>> {
        self.stored.clone()
    }
}

#[test]
fn a_store_is_due_for_each_reason_and_no_other() {
    let at = |file: &str, must_store| {
        let position = Some(crate::change::Position::new(file, 4));
        Arc::new(Checkpoint { position, must_store, ..Checkpoint::default() })
    };
    let pace = Pace { pause: Duration::MAX..=Duration::MAX, idle_pause: Duration::MAX, most_bytes: 10 };
    assert!(Schedule::new(pace.clone(), None).reach(&at("a.1", false)));
    let (mut schedule, next) = (Schedule::new(pace, Some(at("a.1", false))), at("a.1", false));
    assert!(!schedule.reach(&next) && !schedule.reach(&next));
    assert!(schedule.reach(&at("a.2", false)) && schedule.reach(&at("a.1", true)));
    schedule.wrote(9);
    assert!(!schedule.reach(&next) && schedule.reach(&next));
    schedule.wrote(1);
    let last = at("a.1", true);
    assert!(schedule.reach(&at("a.1", false)) && schedule.reach(&last));
    schedule.begin_store();
    assert!(schedule.is_behind());
    schedule.acknowledge(last.clone());
    assert!(!schedule.reach(&last) && !schedule.is_behind());
}
