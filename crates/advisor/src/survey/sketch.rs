//! A summary of one column's values in fixed memory.
//!
//! Counts are exact while the distinct values fit the table. After that, the distinct count is a
//! HyperLogLog estimate with a standard error of 0.4%, and the table keeps the most frequent values,
//! counting one in sixteen of the rows that come singly.

use std::cmp::Reverse;

use cardinality_estimator::CardinalityEstimator;
use hashbrown::HashMap;
use itertools::Itertools;
use xxhash_rust::xxh64::xxh64;

use super::Hashed;
use super::hashed::Occurrence;

/// Enough to count Kusto's advised minimum of 10,000 keys exactly.
const MOST_COUNTED: u64 = 1 << 15;
const BYTES_PER_COUNTED: u64 = 160;
const THINNING: u64 = 16;
/// Rows are counted by the low bits of their hash, which give every count that is a power of two.
const BUCKETS: usize = 2048;

pub(crate) struct Sketch {
    pub(crate) nulls: u64,
    pub(crate) empties: u64,
    /// Rows and a label for each hash.
    counts: HashMap<u64, (u64, Box<str>)>,
    capacity: usize,
    is_exact: bool,
    distinct: CardinalityEstimator<u64, std::hash::DefaultHasher, 16, 6>,
    buckets: Vec<u64>,
    /// Decides which rows are counted.
    dice: u64,
}

impl Sketch {
    pub(crate) fn within(bytes: u64) -> Self {
        Self {
            nulls: 0,
            empties: 0,
            counts: HashMap::new(),
            capacity: (bytes / BYTES_PER_COUNTED).clamp(256, MOST_COUNTED) as usize,
            is_exact: true,
            distinct: CardinalityEstimator::new(),
            buckets: vec![0; BUCKETS],
            dice: 0,
        }
    }

    pub(crate) fn add(&mut self, block: &Hashed) {
        let of_empty = xxh64(b"", 1);
        self.nulls += block.nulls();
        self.buckets[of_empty as usize % BUCKETS] += block.nulls();
        block.occurrences(|Occurrence { hash, mut rows, index }| {
            self.buckets[hash as usize % BUCKETS] += rows;
            self.empties += if hash == of_empty { rows } else { 0 };
            self.distinct.insert_hash(hash);
            if !self.is_exact && rows == 1 {
                self.dice = self.dice.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                if self.dice >= u64::MAX / THINNING {
                    return;
                }
                rows = THINNING;
            }
            self.counts.entry(hash).or_insert_with(|| (0, block.label(index))).0 += rows;
            if self.counts.len() > self.capacity {
                self.forget_rare();
            }
        });
    }

    fn forget_rare(&mut self) {
        let mut rows: Vec<u64> = self.counts.values().map(|(rows, _)| *rows).collect();
        let (_, &mut median, _) = rows.select_nth_unstable(self.capacity / 2);
        self.counts.retain(|_, (rows, _)| *rows > median);
        self.is_exact = false;
    }

    /// Without null.
    pub(crate) fn distinct(&self) -> u64 {
        let values = self.buckets.iter().sum::<u64>() - self.nulls;
        if self.is_exact {
            self.counts.len() as u64
        } else {
            values.min(self.distinct.estimate() as u64)
        }
    }

    /// The most frequent values, each with its hash and rows. Null is not among them.
    pub(crate) fn heaviest(&self, count: usize) -> Vec<(&str, u64, u64)> {
        let all = self.counts.iter().map(|(hash, (rows, label))| (&**label, *hash, *rows));
        all.k_smallest_by_key(count, |&(label, _, rows)| (Reverse(rows), label)).collect()
    }

    /// The rows in each of `count` partitions, a power of two.
    pub(crate) fn partition_rows(&self, count: usize) -> Vec<u64> {
        (0..count)
            .map(|partition| self.buckets.iter().skip(partition).step_by(count).sum())
            .collect()
    }
}
