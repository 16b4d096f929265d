//! Foreseeing what the partitioner will make of a table's backlog.

use std::collections::BTreeSet;
use std::sync::Arc;

use rayon::prelude::*;
use windrow_catalog::Snapshot;
use windrow_extent::{ExtentFile, count_partitions};
use windrow_model::{ExtentMeta, Forecast, RangeKey, RangeValue, Table, Timestamp, Totals};

use crate::Result;

/// Reading the keys of this many rows takes a fraction of a second.
const SAMPLE_ROWS: u64 = 16_000_000;
const SAMPLE_EXTENTS: usize = 1024;

/// The extents that the rows awaiting the partitioner will settle into, or `None` without a policy.
/// A small backlog's partitions are counted exactly. Of a large one, a sample gives the hash
/// partitions and the column bounds give the ranges.
pub fn forecast(snapshot: &Snapshot, table: &Table) -> Result<Option<Forecast>> {
    let Some(definition) = table.definition() else { return Ok(None) };
    let waiting = snapshot.backlog(table)?;
    let backlog = Totals::of(&waiting);

    let step = (backlog.rows.div_ceil(SAMPLE_ROWS) as usize)
        .max(waiting.len().div_ceil(SAMPLE_EXTENTS))
        .max(1);
    let open = |extent| Ok(ExtentFile::open(snapshot.storage(), extent)?.source);
    let sample = waiting.par_iter().step_by(step).map(open).collect::<Result<Vec<_>>>()?;
    let mut counted = (**definition).clone();
    let ranges =
        counted.range.take_if(|_| step > 1).map_or(1, |key| ranges_spanned(&key, &waiting));
    let partitions = count_partitions(&sample, &table.schema, &counted)?.max(1) * ranges;

    let extents = partitions.max(backlog.rows.div_ceil(table.sharding.max_rows)).min(backlog.rows);
    Ok(Some(Forecast { definition: (**definition).clone(), totals: Totals { extents, ..backlog } }))
}

fn ranges_spanned(key: &RangeKey, extents: &[Arc<ExtentMeta>]) -> u64 {
    let window =
        (Timestamp::from_micros(key.window_start), Timestamp::from_micros(key.window_end - 1));
    let number = |time: Timestamp| match key.of(Some(time.clamp(window.0, window.1))) {
        RangeValue::Start(start) => start.0.div_euclid(key.span().0),
        RangeValue::Outlier => 0,
    };
    let bounds = extents.iter().filter_map(|extent| extent.stats(&key.column)?.time_range());
    let spans: BTreeSet<_> = bounds.map(|times| (number(times.min), number(times.max))).collect();
    let (mut count, mut covered) = (0, i128::MIN);
    for (first, last) in spans {
        count += (last + 1 - first.max(covered)).max(0);
        covered = covered.max(last + 1);
    }
    count.clamp(1, u32::MAX.into()) as u64
}
