//! Counting a table's rows, loads and query time by partition.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, AsArray, Int64Array};
use arrow::datatypes::Int64Type;
use hashbrown::{HashMap, HashSet};
use itertools::Itertools;
use parking_lot::Mutex;
use windrow::{Database, QueryRecord, Timespan, Timestamp};
use windrow_catalog::Snapshot;
use windrow_model::{
    Column, ColumnType, ExtentMeta, HashKey, ORIGIN_COLUMN, PartitionValue, RangePolicy, Table,
    TimeRange,
};

use super::LISTED;
use crate::Result;
use crate::findings::share;
use crate::page::Heat;
use crate::survey::{Hashed, Input, Sketch, times_of};

/// The load rate is taken over this long, up to the table's latest load.
const LOAD_PERIOD: Timespan = Timespan::hours(1);

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Usage {
    pub(super) rows: u64,
    pub(super) bytes: u64,
    pub(super) recent_rows: u64,
    pub(super) query_micros: u64,
}

/// Every row, under the partition that the current policy gives it.
pub(super) struct Census {
    pub(super) partitions: BTreeMap<i64, Usage>,
    pub(super) keys: Sketch,
    pub(super) heat: Option<Heat>,
}

pub(super) struct FanOut<'a> {
    pub(super) text: &'a str,
    pub(super) runs: u64,
    pub(super) milliseconds: f64,
    pub(super) rows: u64,
}

impl Census {
    pub(super) fn take(database: &Database, snapshot: &Snapshot, table: &Table) -> Result<Self> {
        let extents = snapshot.extents(table)?;
        let recent: HashSet<i64> = snapshot
            .recent_origins(table, LOAD_PERIOD)?
            .into_iter()
            .map(|origin| origin.0)
            .collect();
        let (hash, range) = table
            .definition()
            .map_or((None, None), |keys| (keys.hash.as_ref(), keys.range.as_ref()));
        let range = range.filter(|_| hash.is_none());
        let names =
            [hash.map(|key| &key.column), range.map(|key| &key.column), table.time_column.as_ref()];
        let mut columns = vec![Column::new(ORIGIN_COLUMN, ColumnType::Long)];
        let [hashed_at, ranged_at, timed_at] = names.map(|name| {
            columns.push(table.schema.column(name?).ok()?.clone());
            Some(columns.len() - 1)
        });
        let empty_heat =
            table.time_column.as_ref().and_then(|name| usual_times(&extents, name)).map(Heat::new);
        let partitions = (0..hash.map_or(0, |key| key.count))
            .map(|partition| (partition.into(), Usage::default()))
            .collect();
        let census = Mutex::new(Self {
            partitions,
            keys: Sketch::within(database.options().work_memory()),
            heat: empty_heat.clone(),
        });

        Input::of_extents(snapshot, &extents).for_each_block(
            &columns,
            "Reading keys",
            database.options(),
            |block| {
                let times = |at: Option<usize>| {
                    at.map(|at| times_of(&block.arrays[at], &columns[at].kind)).transpose()
                };
                let keys = hash
                    .zip(hashed_at)
                    .map(|(key, at)| Hashed::with_seed(&block.arrays[at], key.seed))
                    .transpose()?;
                let (ranged, timed) = (times(ranged_at)?, times(timed_at)?);
                let time = |times: &Option<Int64Array>, row| {
                    times.as_ref().filter(|all| all.is_valid(row)).map(|all| all.value(row))
                };
                let partition_of = |row: usize| {
                    let hashed = |(key, keys): (&HashKey, &Hashed)| {
                        keys.hash(row).map_or_else(
                            || key.of_null(),
                            |hash| (hash % u64::from(key.count)) as u32,
                        )
                    };
                    let range =
                        range.map(|key| key.of(time(&ranged, row).map(Timestamp::from_micros)));
                    PartitionValue { hash: hash.zip(keys.as_ref()).map(hashed), range }.leading()
                };
                let (mut heat, mut usages) = (empty_heat.clone(), HashMap::<i64, Usage>::new());
                for (row, origin) in
                    block.arrays[0].as_primitive::<Int64Type>().values().iter().enumerate()
                {
                    let partition = partition_of(row);
                    let usage = usages.entry(partition).or_default();
                    usage.rows += 1;
                    usage.recent_rows += u64::from(recent.contains(origin));
                    heat.iter_mut().for_each(|heat| heat.add(partition, time(&timed, row)));
                }
                let (mut census, extent) = (census.lock(), &extents[block.file]);
                for (partition, more) in usages {
                    let usage = census.partitions.entry(partition).or_default();
                    // An extent's bytes are shared by its rows.
                    usage.bytes +=
                        (extent.size as f64 * share(more.rows, extent.rows)).round() as u64;
                    (usage.rows, usage.recent_rows) =
                        (usage.rows + more.rows, usage.recent_rows + more.recent_rows);
                }
                keys.iter().for_each(|keys| census.keys.add(keys));
                census.heat.iter_mut().zip(heat).for_each(|(all, more)| all.absorb(more));
                Ok(())
            },
        )?;
        Ok(census.into_inner())
    }

    /// Shares each query's time among the partitions that it picked. Returns the costliest of those
    /// that picked none.
    pub(super) fn add_queries<'a>(
        &mut self,
        table: &Table,
        history: &'a [QueryRecord],
    ) -> Vec<FanOut<'a>> {
        let keys = table.definition().map(ToString::to_string);
        let mut fan_outs: BTreeMap<&str, FanOut> = BTreeMap::new();
        for QueryRecord { text, milliseconds, scans, .. } in history {
            let scans =
                || scans.iter().filter(|scan| scan.table == table.name && scan.keys == keys);
            let picked: Vec<i64> =
                scans().flat_map(|scan| scan.partitions.iter().copied()).collect();
            for partition in &picked {
                self.partitions.entry(*partition).or_default().query_micros +=
                    (milliseconds * 1e3) as u64 / picked.len() as u64;
            }
            if scans().any(|scan| scan.is_fan_out) {
                let query = fan_outs.entry(text).or_insert(FanOut {
                    text,
                    runs: 0,
                    milliseconds: 0.0,
                    rows: 0,
                });
                (query.runs, query.milliseconds) =
                    (query.runs + 1, query.milliseconds + milliseconds);
                query.rows += scans().map(|scan| scan.rows).sum::<u64>();
            }
        }
        fan_outs
            .into_values()
            .sorted_by(|a, b| b.milliseconds.total_cmp(&a.milliseconds))
            .take(LISTED)
            .collect()
    }
}

/// The range of a time column, without the bounds that stray dates have moved.
fn usual_times(extents: &[Arc<ExtentMeta>], column: &str) -> Option<TimeRange> {
    let RangePolicy { window_start, window_end, .. } = RangePolicy::new(column, LOAD_PERIOD);
    let bounds = extents
        .iter()
        .filter_map(|extent| extent.stats(column)?.time_range())
        .flat_map(|range| [range.min, range.max]);
    bounds
        .filter(|time| (window_start..window_end).contains(time))
        .map(TimeRange::at)
        .reduce(TimeRange::union)
}
