//! Writing an extent again without some of its rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use windrow_catalog::Thinned;
use windrow_model::{Column, ExtentMeta, Table};

use crate::{
    Batches, Cut, Destination, ExtentFile, ParquetSource, Resources, Result, Rewrite, Source,
    TextForm, map_limited,
};

/// An extent, and a bit for each of its rows that is set if the row is to go.
pub type Marked = (Arc<ExtentMeta>, BooleanBuffer);

struct Kept {
    file: Arc<ParquetSource>,
    /// For each run, a bit for each row that stays.
    runs: Vec<BooleanBuffer>,
}

impl Source for Kept {
    fn groups(&self) -> Vec<usize> {
        self.runs.iter().map(BooleanBuffer::count_set_bits).collect()
    }

    fn decoded_size(&self, group: usize, column: &Column) -> Result<u64> {
        self.file.decoded_size(group, column)
    }

    fn read_rows(
        &self,
        group: usize,
        column: &Column,
        rows: Range<usize>,
        batch_rows: usize,
    ) -> Result<Batches> {
        let (mut ranges, mut passed) = (Vec::new(), 0);
        for (start, end) in self.runs[group].set_slices() {
            let [from, to] =
                [rows.start, rows.end].map(|row| end.min(start + row.saturating_sub(passed)));
            ranges.extend((from < to).then_some(from..to));
            passed += end - start;
        }
        self.file.read(group, column, &ranges, batch_rows, TextForm::Coded)
    }
}

/// The other rows keep their partition, their age and their origin.
pub fn thin(
    table: &Table,
    marked: &[Marked],
    destination: &Destination,
    resources: Resources,
) -> Result<Vec<Thinned>> {
    let steps = marked.iter().map(|(extent, gone)| {
        Rewrite::steps(&table.schema, extent.rows - gone.count_set_bits() as u64)
    });
    resources.progress.start("Deleting", steps.sum());
    let (at_once, resources) = resources.shared(crate::layout::ARRIVAL_PASS_BYTES);
    map_limited(marked, at_once, |(extent, gone)| {
        let (kept, mut start) = (!gone, 0);
        let runs = extent.runs.iter().map(|&rows| {
            start += rows as usize;
            kept.slice(start - rows as usize, rows as usize)
        });
        let source = Kept {
            runs: runs.collect(),
            file: ExtentFile::open(destination.storage(), extent)?.source,
        };
        let cut = extent
            .partition
            .as_ref()
            .map_or(Cut::Arrival, |partition| Cut::Partitions(partition.definition.clone()));
        let rewrite = Rewrite {
            table,
            cut,
            lineage: extent.lineage.clone(),
            origin: None,
            destination,
            resources,
        };
        let outputs = rewrite.run([Ok(Arc::new(source) as _)].into_iter(), |_, _| {})?;
        Ok(Thinned { input: extent.clone(), outputs, deleted: gone.count_set_bits() as u64 })
    })
}
