//! Totals over time, in periods that widen as the span grows.

use serde::Serialize;

const MOST_PERIODS: u32 = 24;
const HOUR: u32 = 3600;
const DAY: u32 = 24 * HOUR;
/// Each divides the next, so that periods merge exactly. The last covers any span.
#[rustfmt::skip]
const WIDTHS: [u32; 17] = [
    1, 5, 10, 30, 60, 300, 600, 1800,
    HOUR, 3 * HOUR, 6 * HOUR,
    DAY, 7 * DAY, 28 * DAY, 84 * DAY, 336 * DAY, 3360 * DAY,
];

/// At most 24 periods of equal length, with none left out between the first and the last.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Timeline {
    /// The length of each.
    pub period_seconds: u32,
    /// The periods, in order.
    pub periods: Vec<Period>,
}

/// The transactions that committed in one period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Period {
    /// When it starts, in seconds since 1970.
    pub start: u32,
    /// How many there were.
    pub transactions: u64,
    /// How many rows they changed.
    pub rows: u64,
    /// Their size in the log.
    pub bytes: u64,
}

impl Timeline {
    /// Adds `totals` to the period in which they start.
    #[inline]
    pub(super) fn add(&mut self, totals: Period) {
        let index = |first: &Period| Some((totals.start.checked_sub(first.start)? / self.period_seconds) as usize);
        match self.periods.first().and_then(index).and_then(|index| self.periods.get_mut(index)) {
            Some(period) => {
                period.transactions += totals.transactions;
                period.rows += totals.rows;
                period.bytes += totals.bytes;
            }
            None => self.widen_for(totals),
        }
    }

    #[cold]
    fn widen_for(&mut self, totals: Period) {
        let mut all = std::mem::take(&mut self.periods);
        all.push(totals);
        let (first, last) = all.iter().fold((u32::MAX, 0), |(low, high), it| (it.start.min(low), it.start.max(high)));
        let fits = |&width: &u32| width >= self.period_seconds && last / width - first / width < MOST_PERIODS;
        let width = WIDTHS.into_iter().find(fits).expect("the last width covers any span");
        let empty = |index| Period { start: index * width, ..Period::default() };
        *self = Self { period_seconds: width, periods: (first / width..=last / width).map(empty).collect() };
        all.into_iter().for_each(|period| self.add(period));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_time_lands_in_its_period_in_any_order_and_span() {
        let mut random = fastrand::Rng::with_seed(7);
        for bits in 0..=32 {
            let times: Vec<_> = (0..200).map(|_| u32::MAX - random.u32(..).unbounded_shr(32 - bits)).collect();
            let mut timeline = Timeline::default();
            times.iter().for_each(|&start| timeline.add(Period { start, transactions: 1, ..Period::default() }));
            assert!(timeline.periods.len() <= 24);
            assert_eq!(timeline.periods.iter().map(|period| period.transactions).sum::<u64>(), 200);
            for period in &timeline.periods {
                let inside = times.iter().filter(|&&time| time - time % timeline.period_seconds == period.start);
                assert_eq!(inside.count() as u64, period.transactions);
            }
        }
    }
}
