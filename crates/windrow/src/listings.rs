//! What a database holds, as rows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use windrow_model::{ExtentMeta, RangeValue, Table, Totals};

use crate::{Database, Listing, Result};

struct TableStatus {
    table: Arc<Table>,
    all: Totals,
    partitioned: Totals,
    waiting: Totals,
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

    /// A row for each table: how much of it is partitioned under its policy, and how much waits.
    pub fn status(&self) -> Result<RecordBatch> {
        let snapshot = self.snapshot()?;
        let mut tables = Vec::new();
        for table in snapshot.tables() {
            let extents = snapshot.extents(table)?;
            let sum = |wanted: fn(&Table, &ExtentMeta) -> bool| {
                extents
                    .iter()
                    .filter(|extent| wanted(table, extent))
                    .map(|extent| extent.totals())
                    .sum()
            };
            let (partitioned, waiting) =
                (sum(Table::is_partitioned), sum(Table::awaits_partitioner));
            tables.push(TableStatus {
                table: table.clone(),
                all: Totals::of(&extents),
                partitioned,
                waiting,
            });
        }
        Listing::of(&tables)
            .text("TableName", |status| Some(status.table.name.clone()))
            .long("ExtentCount", |status| Some(status.all.extents))
            .long("TotalRowCount", |status| Some(status.all.rows))
            .long("PartitionedRowCount", |status| Some(status.partitioned.rows))
            // Rounded down, so that 100 means every row.
            .real("PartitionedRowPercentage", 2, |status| {
                Some(
                    (status.partitioned.rows * 10_000).checked_div(status.all.rows)? as f64 / 100.0,
                )
            })
            .long("BacklogExtents", |status| Some(status.waiting.extents))
            .long("BacklogRows", |status| Some(status.waiting.rows))
            .finish()
    }

    /// A row for each of the last `limit` loads and maintenance operations, newest first.
    pub fn operations(&self, limit: u32) -> Result<RecordBatch> {
        let operations = self.catalog.operations(limit)?;
        Listing::of(&operations)
            .time("StartedOn", |operation| Some(operation.started))
            .span("Duration", |operation| operation.finished - operation.started)
            .text("TableName", |operation| Some(operation.table.clone()))
            .text("Operation", |operation| Some(operation.kind.name().to_owned()))
            .text("State", |operation| Some(operation.state.name().to_owned()))
            .long("RowCount", |operation| Some(operation.rows))
            .long("ExtentsIn", |operation| Some(operation.extents_in))
            .long("ExtentsOut", |operation| Some(operation.extents_out))
            .finish()
    }

    /// A row for each extent of `table`, in partition order. `Node` is null on one machine.
    pub fn extents(&self, table: &str) -> Result<RecordBatch> {
        let snapshot = self.snapshot()?;
        let mut extents = snapshot.extents(snapshot.table(table)?)?;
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
            .text("Path", |extent| Some(snapshot.root().join(&extent.path).display().to_string()))
            .text("Node", |_| None)
            .finish()
    }
}
