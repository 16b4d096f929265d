//! What a database holds, as rows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use windrow_catalog::Snapshot;
use windrow_model::{ExtentMeta, RangeValue, Table, Totals};

use crate::service::PATIENCE;
use crate::{Database, Listing, OperationKind, OperationState, Result, Timespan, Timestamp};

const RATE_PERIOD: Timespan = Timespan(Timespan::hours(1).0 / 12);

pub(crate) struct TableStatus {
    pub(crate) table: Arc<Table>,
    all: Totals,
    partitioned: Totals,
    waiting: Totals,
    /// When the rows that have waited longest were loaded.
    oldest: Option<Timestamp>,
}

impl TableStatus {
    pub(crate) fn of(snapshot: &Snapshot, table: &Arc<Table>) -> Result<Self> {
        let extents = snapshot.extents(table)?;
        let sum = |wanted: fn(&Table, &ExtentMeta) -> bool| {
            extents
                .iter()
                .filter(|extent| wanted(table, extent))
                .map(|extent| extent.totals())
                .sum()
        };
        let oldest = extents
            .iter()
            .filter(|extent| table.awaits_partitioner(extent))
            .map(|extent| extent.lineage.loaded.min)
            .min();
        let (partitioned, waiting) = (sum(Table::is_partitioned), sum(Table::awaits_partitioner));
        Ok(Self { table: table.clone(), all: Totals::of(&extents), partitioned, waiting, oldest })
    }
}

impl Listing<'_, TableStatus> {
    pub(crate) fn partitioned_rows(self) -> Self {
        self.long("TotalRowCount", |status| Some(status.all.rows))
            .long("PartitionedRowCount", |status| Some(status.partitioned.rows))
            // Rounded down, so that 100 means every row.
            .real("PartitionedRowPercentage", 2, |status| {
                Some(
                    (status.partitioned.rows * 10_000).checked_div(status.all.rows)? as f64 / 100.0,
                )
            })
    }
}

impl Database {
    /// A row for each table: its size, keys and schema.
    pub fn tables(&self) -> Result<RecordBatch> {
        let snapshot = self.snapshot()?;
        let tables = snapshot.tables().iter().map(|table| Ok((table, snapshot.totals(table)?)));
        Listing::of(&tables.collect::<Result<Vec<_>>>()?)
            .text("TableName", |(table, _)| Some(table.name.clone()))
            .long("RowCount", |(_, totals)| Some(totals.rows))
            .long("ExtentCount", |(_, totals)| Some(totals.extents))
            .long("ExtentSize", |(_, totals)| Some(totals.bytes))
            .text("TimeColumn", |(table, _)| table.time_column.clone())
            .text("PartitionKeys", |(table, _)| Some(table.definition()?.to_string()))
            .text("Schema", |(table, _)| Some(table.schema.to_string()))
            .finish()
    }

    /// A row for each table: how much of it is partitioned under its policy, how much waits,
    /// and how fast rows have been loaded and partitioned lately.
    pub fn status(&self) -> Result<RecordBatch> {
        let snapshot = self.snapshot()?;
        let tables = snapshot.tables().iter().map(|table| TableStatus::of(&snapshot, table));
        let (now, mut recent) = (self.now(), self.catalog.operations(u32::MAX)?);
        recent.retain(|(_, done)| {
            now - done.finished <= RATE_PERIOD && done.state == OperationState::Completed
        });
        // The log may not reach back over the whole period.
        let period = recent
            .iter()
            .map(|(_, done)| now - done.started)
            .max()
            .map_or(1.0, |span| span.0 as f64 / 1e9)
            .max(1.0);
        let rate = |status: &TableStatus, kind| {
            let done = recent
                .iter()
                .filter(|(_, done)| done.kind == kind && done.table == status.table.name);
            done.map(|(_, done)| done.rows).sum::<u64>() as f64 / period
        };
        Listing::of(&tables.collect::<Result<Vec<_>>>()?)
            .text("TableName", |status| Some(status.table.name.clone()))
            .long("ExtentCount", |status| Some(status.all.extents))
            .partitioned_rows()
            .long("BacklogExtents", |status| Some(status.waiting.extents))
            .long("BacklogRows", |status| Some(status.waiting.rows))
            .long("LoadedPerSecond", |status| Some(rate(status, OperationKind::Ingest) as u64))
            .long("PartitionedPerSecond", |status| {
                Some(rate(status, OperationKind::Partition) as u64)
            })
            .flag("KeepingUp", |status| {
                status.oldest.is_none_or(|oldest| (now - oldest).0 <= 2 * PATIENCE.0)
                    || rate(status, OperationKind::Partition) > rate(status, OperationKind::Ingest)
            })
            .finish()
    }

    /// A row for each of the last `limit` loads and maintenance operations, newest first.
    pub fn operations(&self, limit: u32) -> Result<RecordBatch> {
        let operations: Vec<_> =
            self.catalog.operations(limit)?.into_iter().map(|(_, operation)| operation).collect();
        Listing::of(&operations)
            .time("StartedOn", |operation| Some(operation.started))
            .span("Duration", |operation| Some(operation.finished - operation.started))
            .text("TableName", |operation| Some(operation.table.clone()))
            .text("Operation", |operation| Some(operation.kind.name().to_owned()))
            .text("State", |operation| Some(operation.state.name().to_owned()))
            .long("RowCount", |operation| Some(operation.rows))
            .long("ExtentsIn", |operation| Some(operation.extents_in))
            .long("ExtentsOut", |operation| Some(operation.extents_out))
            .finish()
    }

    /// A row for each extent of `table`, in partition order. `Node` is null without workers.
    pub fn extents(&self, table: &str) -> Result<RecordBatch> {
        let snapshot = self.snapshot()?;
        let (table, workers) = (snapshot.table(table)?, self.options().workers.as_ref());
        let mut extents = snapshot.extents(table)?;
        extents.sort_by(|a, b| a.partition.cmp(&b.partition));
        Listing::of(&extents)
            .text("ExtentId", |extent| Some(extent.id.to_string()))
            .long("RowCount", |extent| Some(extent.rows))
            .long("ExtentSize", |extent| Some(extent.size))
            .time("MinCreatedOn", |extent| Some(extent.lineage.created.min))
            .time("MaxCreatedOn", |extent| Some(extent.lineage.created.max))
            .flag("Homogeneous", |extent| extent.partition.is_some())
            .long("HashPartition", |extent| Some(extent.partition.as_ref()?.value.hash?.into()))
            .time("RangeStart", |extent| match extent.range_value()? {
                RangeValue::Start(start) => Some(start),
                RangeValue::Outlier => None,
            })
            .flag("Outlier", |extent| extent.range_value() == Some(RangeValue::Outlier))
            .text("Path", |extent| {
                Some(snapshot.storage().location(&extent.path).display().to_string())
            })
            .text("Node", |extent| Some(workers?.node_of(table, extent).to_owned()))
            .finish()
    }
}
