//! Finding the stored rows that a load replaces.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanBufferBuilder};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use arrow::row::{RowConverter, Rows, SortField};
use arrow::util::display::array_value_to_string;
use itertools::Itertools;
use windrow_catalog::Snapshot;
use windrow_extent::{ExtentFile, Marked, TextForm, map_limited};
use windrow_model::{Column, ColumnStats, ExtentMeta, HashKey, Table};

use crate::{IngestError, Result};

const BATCH_ROWS: usize = 8192;
/// What a set takes for each key, beside the key.
const ENTRY_BYTES: u64 = 48;

struct Keys<'a> {
    snapshot: &'a Snapshot,
    columns: Vec<&'a Column>,
    converter: RowConverter,
}

impl Keys<'_> {
    fn each_batch(
        &self,
        extent: &Arc<ExtentMeta>,
        mut visit: impl FnMut(&[ArrayRef], Rows) -> Result<()>,
    ) -> Result<()> {
        let file = ExtentFile::open(self.snapshot.storage(), extent)?;
        for (run, &rows) in extent.runs.iter().enumerate() {
            let all = 0..rows as usize;
            let read = |column: &&Column| {
                file.source.read(
                    run,
                    column,
                    std::slice::from_ref(&all),
                    BATCH_ROWS,
                    TextForm::Plain,
                )
            };
            let mut readers: Vec<_> = self.columns.iter().map(read).try_collect()?;
            while let Some(arrays) = readers
                .iter_mut()
                .map(Iterator::next)
                .collect::<Option<std::result::Result<Vec<_>, _>>>()
            {
                let arrays = arrays?;
                visit(&arrays, self.converter.convert_columns(&arrays)?)?;
            }
        }
        Ok(())
    }
}

/// Marks the rows of `stored` whose values in `names` are those of a row in the `new` extents, which
/// were written as `incoming`. Null equals null.
pub(crate) fn replaced(
    snapshot: &Snapshot,
    stored: Option<&Table>,
    incoming: &Table,
    new: &[ExtentMeta],
    names: &[String],
    memory: u64,
) -> Result<Vec<Marked>> {
    let columns = names.iter().map(|name| {
        incoming
            .schema
            .column(name)
            .map_err(|cause| IngestError::Option { option: "--upsert-on", cause })
    });
    let columns: Vec<_> = columns.try_collect()?;
    let converter = RowConverter::new(
        columns.iter().map(|column| SortField::new(column.kind.arrow())).collect(),
    )?;
    let keys = Keys { snapshot, columns, converter };
    let definition = stored.and_then(Table::definition);
    let hashed = definition
        .and_then(|definition| definition.hash.as_ref())
        .and_then(|key| Some((key, names.iter().position(|name| *name == key.column)?)));

    let (mut wanted, mut partitions, mut held) = (HashSet::<Box<[u8]>>::new(), BTreeSet::new(), 0);
    for extent in new {
        keys.each_batch(&Arc::new(extent.clone()), |arrays, rows| {
            for (index, row) in rows.iter().enumerate() {
                held += row.data().len() as u64 + ENTRY_BYTES;
                if held > memory / 2 {
                    return Err(IngestError::UpsertTooLarge);
                } else if !wanted.insert(row.data().into()) {
                    let values = arrays
                        .iter()
                        .map(|array| array_value_to_string(array, index).unwrap_or_default());
                    return Err(IngestError::RepeatedKey(
                        values.map(|value| crate::error::shown(&value)).join(", "),
                    ));
                }
            }
            hashed.map_or(Ok(()), |(key, position)| {
                add_partitions(key, &arrays[position], &mut partitions)
            })
        })?;
    }

    let Some(stored) = stored else { return Ok(Vec::new()) };
    let mut extents = snapshot.extents_in(stored, |own| {
        hashed.filter(|(key, _)| own.hash.as_ref() == Some(key)).map(|_| partitions.clone())
    })?;
    for name in names {
        let ours = new
            .iter()
            .filter_map(|extent| extent.stats(name))
            .cloned()
            .fold(ColumnStats::default(), ColumnStats::union);
        extents.retain(|extent| {
            !extent.has_bounds_for(&incoming.schema, name)
                || extent.stats(name).map_or(ours.nulls > 0, |theirs| may_share(&ours, theirs))
        });
    }
    let marked = map_limited(extents, u64::MAX, |extent| {
        let mut found = BooleanBufferBuilder::new(extent.rows as usize);
        keys.each_batch(&extent, |_, rows| {
            rows.iter().for_each(|row| found.append(wanted.contains(row.data())));
            Ok(())
        })?;
        Result::Ok(Some((extent, found.finish())).filter(|(_, found)| found.count_set_bits() > 0))
    })?;
    Ok(marked.into_iter().flatten().collect())
}

fn add_partitions(key: &HashKey, values: &ArrayRef, partitions: &mut BTreeSet<u32>) -> Result<()> {
    match values.as_string_opt::<i32>() {
        Some(texts) => {
            partitions.extend(texts.iter().map(|text| key.of_text(text.unwrap_or("").as_bytes())))
        }
        None => {
            let integers = cast(values, &DataType::Int64)?;
            partitions.extend(
                integers
                    .as_primitive::<Int64Type>()
                    .iter()
                    .map(|value| value.map_or(key.of_null(), |value| key.of_integer(value))),
            );
        }
    }
    Ok(())
}

fn may_share(a: &ColumnStats, b: &ColumnStats) -> bool {
    let are_apart =
        a.bounds.as_ref().zip(b.bounds.as_ref()).is_some_and(|(a, b)| a.1 < b.0 || b.1 < a.0);
    !are_apart || a.nulls > 0 && b.nulls > 0 || a.has_nan && b.has_nan
}
