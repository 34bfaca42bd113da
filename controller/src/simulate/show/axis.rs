//! The picture's time axis. It folds long gaps, or a weekend's wait would leave no room for the work.

use crate::simulate::agenda::{MINUTE, Millis, SECOND};
use crate::simulate::scenario::DAY;

const FOLD_WIDTH: f64 = 56.0;
const MOST_FOLDS: usize = 7;
const TICK_SPACING: f64 = 64.0;

pub struct Axis {
    left: f64,
    end: Millis,
    /// Pixels for a millisecond.
    scale: f64,
    pub folds: Vec<(Millis, Millis)>,
}

impl Axis {
    /// `busy` are the periods that must not be folded.
    pub fn new(left: f64, width: f64, end: Millis, mut busy: Vec<(Millis, Millis)>) -> Self {
        let end = end.max(SECOND);
        busy.push((end, end));
        busy.sort_unstable();
        let (mut gaps, mut reached) = (Vec::new(), 0);
        for (start, until) in busy {
            gaps.extend((start > reached).then_some((reached, start)));
            reached = reached.max(until);
        }
        let length = |(start, until): &(Millis, Millis)| until - start;
        let worked = end - gaps.iter().map(length).sum::<Millis>();
        gaps.retain(|gap| worked > 0 && length(gap) > (3 * worked).max(30 * MINUTE));
        gaps.sort_by_key(|gap| -length(gap));
        gaps.truncate(MOST_FOLDS);
        gaps.sort_unstable();
        let unfolded = end - gaps.iter().map(length).sum::<Millis>();
        Self { left, end, scale: (width - FOLD_WIDTH * gaps.len() as f64) / unfolded as f64, folds: gaps }
    }

    pub fn x(&self, time: Millis) -> f64 {
        let time = time.clamp(0, self.end);
        self.folds.iter().fold(self.left + time as f64 * self.scale, |x, &(start, until)| {
            let within = (time.clamp(start, until) - start) as f64;
            x + within * (FOLD_WIDTH / (until - start) as f64 - self.scale)
        })
    }

    /// Round times outside the folds, and the end of each fold, far enough apart for their labels.
    pub fn ticks(&self) -> Vec<Millis> {
        let seconds = [1, 2, 5, 10, 15, 30].map(|count| count * SECOND);
        let minutes = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map(|count| count * MINUTE);
        let mut steps = seconds.into_iter().chain(minutes).chain([1, 2, 7, 14, 30, 90, 365].map(|count| count * DAY));
        let step = steps.find(|&step| step as f64 * self.scale >= TICK_SPACING).unwrap_or(self.end);
        let starts = [0].into_iter().chain(self.folds.iter().map(|fold| fold.1));
        let ends = self.folds.iter().map(|fold| fold.0).chain([self.end]);
        let mut ticks: Vec<Millis> = Vec::new();
        for (start, end) in starts.zip(ends) {
            for tick in [start].into_iter().chain((start / step + 1..=end / step).map(|count| count * step)) {
                if ticks.last().is_none_or(|&last| self.x(tick) - self.x(last) >= FOLD_WIDTH - 0.5) {
                    ticks.push(tick);
                }
            }
        }
        ticks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_weekend_between_two_minutes_of_work_is_folded() {
        let end = 2 * DAY + MINUTE;
        let axis = Axis::new(0.0, 256.0, end, vec![(0, MINUTE), (2 * DAY, end)]);
        assert_eq!([0, MINUTE, 2 * DAY, end].map(|time| axis.x(time).round()), [0.0, 100.0, 156.0, 256.0]);
        assert_eq!(axis.ticks(), [0, MINUTE, 2 * DAY, end]);
    }
}
