//! Inputs as the layout kernel reads them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, DictionaryArray, Int32Array, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use windrow_extent::{Batches, ExtentError, ParquetSource, Source, conform};
use windrow_model::{Column, ColumnType};

use crate::spill::{Kept, Spill};

type Result<T> = std::result::Result<T, ExtentError>;

/// Adjacent rows of one input. A column that it lacks is null.
#[derive(Clone, Default)]
pub(crate) struct Group {
    pub(crate) rows: usize,
    pub(crate) columns: HashMap<Arc<str>, Kept>,
}

/// Rows that have been parsed or converted.
pub(crate) struct Staged {
    pub(crate) name: std::path::PathBuf,
    pub(crate) spill: Arc<Spill>,
    pub(crate) groups: Vec<Arc<Group>>,
}

/// The sizes of the batches that `rows` rows are read in, each with its first row.
fn batches(rows: Range<usize>, batch_rows: usize) -> impl Iterator<Item = (usize, usize)> {
    rows.clone().step_by(batch_rows).map(move |start| (start, batch_rows.min(rows.end - start)))
}

impl Source for Staged {
    fn groups(&self) -> Vec<usize> {
        self.groups.iter().map(|group| group.rows).collect()
    }

    fn decoded_size(&self, group: usize, column: &Column) -> Result<u64> {
        let Group { rows, columns } = &*self.groups[group];
        let least = rows * column.kind.arrow().primitive_width().unwrap_or(4);
        Ok(columns.get(&*column.name).map_or(0, |kept| kept.bytes).max(least as u64))
    }

    fn read_rows(
        &self,
        group: usize,
        column: &Column,
        rows: Range<usize>,
        batch_rows: usize,
    ) -> Result<Batches> {
        let group = &self.groups[group];
        let array = match group.columns.get(&*column.name) {
            Some(kept) => conform(self.spill.get(kept)?, &column.kind).map_err(|error| {
                let (path, column) = (self.name.clone(), column.name.clone());
                ExtentError::Unconvertible { path, column, problem: error.to_string() }
            })?,
            None => new_null_array(&column.kind.arrow(), group.rows),
        };
        Ok(Box::new(
            batches(rows, batch_rows).map(move |(start, rows)| Ok(array.slice(start, rows))),
        ))
    }
}

/// A source with the columns that its folders give every row.
pub(crate) struct InFolders {
    pub(crate) rows: Arc<dyn Source>,
    /// One group of one row.
    pub(crate) folders: Staged,
}

impl InFolders {
    fn is_from_folder(&self, column: &Column) -> bool {
        self.folders.groups.iter().any(|group| group.columns.contains_key(&*column.name))
    }
}

impl Source for InFolders {
    fn groups(&self) -> Vec<usize> {
        self.rows.groups()
    }

    fn decoded_size(&self, group: usize, column: &Column) -> Result<u64> {
        self.rows.decoded_size(group, column)
    }

    fn read_rows(
        &self,
        group: usize,
        column: &Column,
        rows: Range<usize>,
        batch_rows: usize,
    ) -> Result<Batches> {
        if !self.is_from_folder(column) {
            return self.rows.read_rows(group, column, rows, batch_rows);
        }
        let value: Vec<ArrayRef> =
            self.folders.read_rows(0, column, 0..1, 1)?.collect::<Result<_>>()?;
        let is_codable = column.kind != ColumnType::Binary && value[0].null_count() == 0;
        Ok(Box::new(batches(rows, batch_rows).map(move |(_, rows)| {
            Ok(match value[0].data_type() {
                DataType::Utf8 if is_codable => Arc::new(DictionaryArray::try_new(
                    Int32Array::from_value(0, rows),
                    value[0].clone(),
                )?),
                _ => take(&value[0], &UInt32Array::from_value(0, rows), None)?,
            })
        })))
    }

    fn copyable(&self, group: usize, column: &Column) -> Option<&ParquetSource> {
        self.rows.copyable(group, column)
    }
}
