//! Counting rows by partition and time.

use std::collections::BTreeMap;

use windrow::Timestamp;
use windrow_model::TimeRange;

use crate::Chart;

const STEPS: usize = 60;
/// With more partitions than this, neighbours share a line.
const MOST_LINES: usize = 128;

#[derive(Clone)]
pub(crate) struct Heat {
    start: i64,
    step: i64,
    rows: BTreeMap<i64, [u64; STEPS]>,
}

impl Heat {
    pub(crate) fn new(times: TimeRange) -> Self {
        let (start, end) = (times.min.micros(), times.max.micros());
        Self { start, step: (end.abs_diff(start) / STEPS as u64 + 1) as i64, rows: BTreeMap::new() }
    }

    /// Rows with no time, or one outside the range, are left out.
    pub(crate) fn add(&mut self, partition: i64, micros: Option<i64>) {
        let step = micros.and_then(|micros| {
            usize::try_from(micros.checked_sub(self.start)?.div_euclid(self.step)).ok()
        });
        if let Some(step) = step.filter(|step| *step < STEPS) {
            self.rows.entry(partition).or_insert([0; STEPS])[step] += 1;
        }
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        for (partition, more) in other.rows {
            self.rows
                .entry(partition)
                .or_insert([0; STEPS])
                .iter_mut()
                .zip(more)
                .for_each(|(rows, more)| *rows += more);
        }
    }

    pub(crate) fn chart(&self, title: String, label: impl Fn(i64) -> String) -> Chart {
        let all: Vec<_> = self.rows.iter().collect();
        let lines = all.chunks(all.len().div_ceil(MOST_LINES).max(1));
        // Dates if steps are long, and otherwise minutes too.
        let length =
            if self.step >= 3_600_000_000 { "2026-01-01".len() } else { "2026-01-01T00:00".len() };
        let time = |step: usize| {
            Timestamp::from_micros(self.start + step as i64 * self.step)
                .to_string()
                .chars()
                .take(length)
                .collect()
        };
        Chart::Heat {
            title,
            partitions: lines.clone().map(|line| label(*line[0].0)).collect(),
            times: (0..STEPS).map(time).collect(),
            cells: lines
                .map(|line| {
                    (0..STEPS).map(|step| line.iter().map(|(_, rows)| rows[step]).sum()).collect()
                })
                .collect(),
        }
    }
}
