//! Reading chosen columns of files or extents in parallel, a block of rows at a time.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use rayon::prelude::*;
use windrow::Options;
use windrow_catalog::Snapshot;
use windrow_extent::{ExtentError, ExtentFile, Source, map_limited};
use windrow_ingest::Prepared;
use windrow_model::{Column, ColumnType, ExtentMeta, Totals};

use crate::Result;

/// The values in a block, over all of its columns.
const BLOCK_CELLS: usize = 1 << 19;
/// What a thread holds for each column that it reads: a page and a dictionary, decoded.
const READER_BYTES: u64 = 2 << 20;

type Opener<'a> = dyn Fn(usize) -> std::result::Result<Arc<dyn Source>, ExtentError> + Sync + 'a;

/// A source, its number, one of its groups, and that group's first row and length.
type Group = (Arc<dyn Source>, usize, usize, (usize, usize));

/// Files in arrival order, each opened only while it is read.
pub(crate) struct Input<'a> {
    pub(crate) rows: u64,
    files: usize,
    open: Box<Opener<'a>>,
}

/// Adjacent rows of one file.
pub(crate) struct Block {
    pub(crate) file: usize,
    /// Where its first row is in the file.
    pub(crate) start: usize,
    pub(crate) rows: usize,
    pub(crate) arrays: Vec<ArrayRef>,
}

impl<'a> Input<'a> {
    pub(crate) fn of_files(files: &'a Prepared) -> Self {
        Self { rows: files.rows, files: files.files(), open: Box::new(|index| files.source(index)) }
    }

    pub(crate) fn of_extents(snapshot: &'a Snapshot, extents: &'a [Arc<ExtentMeta>]) -> Self {
        let open =
            |index: usize| Ok(ExtentFile::open(snapshot.storage(), &extents[index])?.source as _);
        Self { rows: Totals::of(extents).rows, files: extents.len(), open: Box::new(open) }
    }

    /// Calls `visit` on every block, from several threads and in no order.
    pub(crate) fn for_each_block(
        &self,
        columns: &[Column],
        task: &str,
        options: &Options,
        visit: impl Fn(Block) -> Result<()> + Sync + Send,
    ) -> Result<()> {
        options.progress.start(task, self.rows);
        let block_rows = (BLOCK_CELLS / columns.len().max(1)).clamp(1024, 1 << 16);
        let groups = (0..self.files).flat_map(|file| match (self.open)(file) {
            Ok(source) => {
                let starts = source
                    .groups()
                    .into_iter()
                    .scan(0, |end, rows| Some((std::mem::replace(end, *end + rows), rows)));
                starts
                    .enumerate()
                    .map(|(group, rows)| Ok((source.clone(), file, group, rows)))
                    .collect()
            }
            Err(error) => vec![Err(error)],
        });
        let at_once = options.work_memory() / 2 / (READER_BYTES * columns.len().max(1) as u64);
        let read = |group: std::result::Result<Group, ExtentError>| {
            let (source, file, group, (first, rows)) = group?;
            let all = 0..rows;
            let open = |column| source.read_rows(group, column, all.clone(), block_rows);
            let mut readers =
                columns.iter().map(open).collect::<std::result::Result<Vec<_>, _>>()?;
            all.step_by(block_rows).try_for_each(|start| {
                let arrays = readers
                    .par_iter_mut()
                    .filter_map(Iterator::next)
                    .collect::<std::result::Result<_, _>>()?;
                let block = Block {
                    file,
                    start: first + start,
                    rows: block_rows.min(rows - start),
                    arrays,
                };
                options.progress.advance(block.rows as u64);
                visit(block)
            })
        };
        options.pool()?.install(|| map_limited(groups, at_once, read)).map(drop)
    }
}

/// A datetime column as microseconds.
pub(crate) fn times_of(array: &ArrayRef, kind: &ColumnType) -> Result<Int64Array> {
    let ticks = cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone();
    Ok(if kind.value_scale() == 1 { ticks.unary(|nanos| nanos.div_euclid(1_000)) } else { ticks })
}
