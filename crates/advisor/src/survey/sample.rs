//! A random sample of rows in arrival order, for the questions that involve two columns or the order.

use arrow::array::{Array, Int64Array};
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Block, Hashed};

/// With a million keys this still has thousands of pairs of rows that share one.
const MOST_ROWS: u64 = 200_000;

/// A value's hash, or a datetime's microseconds. `None` is null.
type Cell = Option<i64>;

pub(crate) struct RowSample {
    /// One row in this many is taken.
    stride: usize,
    /// Each row's file, and its place in it.
    pub(crate) places: Vec<(usize, usize)>,
    pub(crate) columns: Vec<Vec<Cell>>,
}

impl RowSample {
    pub(super) fn new(columns: usize, rows: u64, bytes_per_column: u64) -> Self {
        let most = (bytes_per_column / size_of::<Cell>() as u64).clamp(1000, MOST_ROWS);
        Self {
            stride: rows.div_ceil(most).max(1) as usize,
            places: Vec::new(),
            columns: vec![Vec::new(); columns],
        }
    }

    /// A row at random from each stride of `block`. Even steps could fall in with a cycle in the data.
    pub(super) fn pick(&self, block: &Block) -> Vec<usize> {
        let offset = |start: usize| {
            xxh3_64_with_seed(&(block.start + start).to_le_bytes(), block.file as u64) as usize
                % self.stride
        };
        (0..block.rows)
            .step_by(self.stride)
            .map(|start| start + offset(start))
            .filter(|row| *row < block.rows)
            .collect()
    }

    pub(super) fn cells(
        picked: &[usize],
        hashed: &Hashed,
        times: Option<&Int64Array>,
    ) -> Vec<Cell> {
        let cell = |&row: &usize| match times {
            Some(times) => times.is_valid(row).then(|| times.value(row)),
            None => hashed.hash(row).map(|hash| hash as i64),
        };
        picked.iter().map(cell).collect()
    }

    pub(super) fn add(&mut self, block: &Block, picked: &[usize], cells: Vec<Vec<Cell>>) {
        self.places.extend(picked.iter().map(|row| (block.file, block.start + row)));
        self.columns.iter_mut().zip(cells).for_each(|(column, cells)| column.extend(cells));
    }

    pub(super) fn in_arrival_order(mut self) -> Self {
        let order: Vec<usize> =
            (0..self.places.len()).sorted_unstable_by_key(|&row| self.places[row]).collect();
        self.columns
            .iter_mut()
            .for_each(|column| *column = order.iter().map(|&row| column[row]).collect());
        self.places.sort_unstable();
        self
    }
}
