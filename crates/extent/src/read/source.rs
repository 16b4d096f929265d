//! What the layout kernel reads from.

use std::ops::Range;

use arrow::array::ArrayRef;
use windrow_model::Column;

use super::{ParquetSource, TextForm};
use crate::Result;

/// Decoded arrays, each of the batch size but the last.
pub type Batches = Box<dyn Iterator<Item = Result<ArrayRef>> + Send>;

/// Groups of rows whose columns can be read one at a time, and more than once.
pub trait Source: Send + Sync {
    /// The number of rows in each group.
    fn groups(&self) -> Vec<usize>;

    /// About how many bytes a group's column takes once it is read.
    fn decoded_size(&self, group: usize, column: &Column) -> Result<u64>;

    /// Some rows of a group as `column`'s type, or nulls if the source lacks it. Text may be plain,
    /// coded or views.
    fn read_rows(
        &self,
        group: usize,
        column: &Column,
        rows: Range<usize>,
        batch_rows: usize,
    ) -> Result<Batches>;

    /// The file, if an extent can take the column's pages from it as they are.
    fn copyable(&self, _group: usize, _column: &Column) -> Option<&ParquetSource> {
        None
    }
}

impl Source for ParquetSource {
    fn groups(&self) -> Vec<usize> {
        self.row_groups().collect()
    }

    fn decoded_size(&self, group: usize, column: &Column) -> Result<u64> {
        self.estimate_size(group, column)
    }

    fn read_rows(
        &self,
        group: usize,
        column: &Column,
        rows: Range<usize>,
        batch_rows: usize,
    ) -> Result<Batches> {
        self.read(group, column, &[rows], batch_rows, TextForm::Coded)
    }

    fn copyable(&self, group: usize, column: &Column) -> Option<&Self> {
        self.can_copy(group, column).then_some(self)
    }
}
