//! Checking an extent's file against everything that the catalog says about it. This uses plain
//! library calls and none of the writer's fast paths, so that it can catch their faults.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use arrow::row::{OwnedRow, RowConverter, SortField};
use windrow_model::{Column, ColumnStats, ExtentMeta, Partition, Timestamp};

use crate::stats::stats_of;
use crate::write::file_columns;
use crate::{ExtentError, ExtentFile, Result, TextForm};

const BATCH_ROWS: usize = 8192;

/// Checks the checksums, that every value decodes, the statistics, the order of each run, and that
/// a homogeneous extent is so.
pub fn verify(storage: &windrow_store::Storage, extent: &Arc<ExtentMeta>) -> Result<()> {
    let file = ExtentFile::open(storage, extent)?;
    let damaged = |problem: String| ExtentError::damaged(file.source.path(), problem);
    file.bytes.slice(0..extent.size as usize).map_err(|error| damaged(error.to_string()))?;
    if extent.runs.iter().sum::<u64>() != extent.rows {
        return Err(damaged("its row count is not the catalog's".to_owned()));
    }
    let read = |run: usize, column: &Column| {
        let all = 0..extent.runs[run] as usize;
        file.source.read(run, column, &[all], BATCH_ROWS, TextForm::Plain)
    };

    for (position, column) in file_columns(&extent.schema).iter().enumerate() {
        let mut found = ColumnStats::default();
        for run in 0..extent.runs.len() {
            for array in read(run, column)? {
                let array = array?;
                found = found.union(stats_of(&array, &column.kind)?);
                if !extent.partition.as_ref().map_or(Ok(true), |p| is_within(p, column, &array))? {
                    return Err(damaged(format!(
                        "a value of `{}` is in another partition",
                        column.name
                    )));
                }
            }
        }
        let is_true = |said: &ColumnStats| {
            let facts = |stats: &ColumnStats| (stats.nulls, stats.has_nan, stats.has_nanos);
            facts(said) == facts(&found) && said.clone().union(found.clone()).bounds == said.bounds
        };
        if !extent.columns.get(position).map_or(found.nulls == 0, is_true) {
            return Err(damaged(format!("the statistics of `{}` are wrong", column.name)));
        }
    }

    let keys: Vec<&Column> =
        extent.sort_columns.iter().filter_map(|n| extent.schema.column(n).ok()).collect();
    let converter =
        RowConverter::new(keys.iter().map(|key| SortField::new(key.kind.arrow())).collect())?;
    for run in (0..extent.runs.len()).filter(|_| !keys.is_empty()) {
        let mut readers = keys.iter().map(|key| read(run, key)).collect::<Result<Vec<_>>>()?;
        let (mut previous, mut ends): (Option<OwnedRow>, [Vec<ArrayRef>; 2]) = Default::default();
        while let Some(arrays) =
            readers.iter_mut().map(Iterator::next).collect::<Option<Result<Vec<_>>>>()
        {
            let arrays = arrays?;
            let rows = converter.convert_columns(&arrays)?;
            if previous.is_none() {
                ends[0] = arrays.iter().map(|array| array.slice(0, 1)).collect();
            }
            ends[1] = arrays.iter().map(|array| array.slice(array.len() - 1, 1)).collect();
            if !previous.iter().map(OwnedRow::row).chain(&rows).is_sorted() {
                return Err(damaged(format!("run {run} is not sorted")));
            }
            previous = rows.iter().next_back().map(|row| row.owned());
        }
        for (said, found) in extent.key_range.iter().flatten().zip(&ends) {
            for ((said, found), key) in said.iter().zip(found).zip(&keys) {
                let bounds = stats_of(found, &key.kind)?.bounds;
                if !said.as_ref().map_or(bounds.is_none(), |said| {
                    bounds.is_some_and(|(min, max)| min <= *said && *said <= max)
                }) {
                    return Err(damaged("its first or last key is not the catalog's".to_owned()));
                }
            }
        }
    }
    Ok(())
}

/// Whether the values of `column`, if it is a key, all belong to `partition`.
fn is_within(partition: &Partition, column: &Column, array: &ArrayRef) -> Result<bool> {
    let hash = partition.definition.hash.as_ref().filter(|key| key.column == column.name);
    let range = partition.definition.range.as_ref().filter(|key| key.column == column.name);
    if let (Some(key), Some(text)) = (hash, array.as_string_opt::<i32>()) {
        let of = |text: Option<&str>| Some(key.of_text(text.unwrap_or("").as_bytes()));
        return Ok(text.iter().all(|text| of(text) == partition.value.hash));
    } else if hash.is_none() && range.is_none() {
        return Ok(true);
    }
    let integers = cast(array, &DataType::Int64)?;
    Ok(integers.as_primitive::<Int64Type>().iter().all(|value| {
        let time = value.map(|ticks| Timestamp(i128::from(ticks) * column.kind.value_scale()));
        let hashed = hash.map(|key| value.map_or(key.of_null(), |value| key.of_integer(value)));
        hashed.is_none_or(|found| Some(found) == partition.value.hash)
            && range.is_none_or(|key| Some(key.of(time)) == partition.value.range)
    }))
}
