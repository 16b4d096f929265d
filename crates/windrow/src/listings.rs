//! What a database holds, as rows.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, DurationMicrosecondArray, Float64Array, Int64Array, RecordBatch,
    StringArray, TimestampMicrosecondArray,
};
use windrow_model::{ExtentMeta, RangeValue, Table, Timestamp, Totals};

use crate::{Database, Result};

/// Builds a batch a column at a time, from one item for each row.
struct Listing<'a, T> {
    items: &'a [T],
    columns: Vec<(&'static str, ArrayRef, bool)>,
}

impl<'a, T> Listing<'a, T> {
    fn of(items: &'a [T]) -> Self {
        Self { items, columns: Vec::new() }
    }

    fn with(mut self, name: &'static str, column: impl arrow::array::Array + 'static) -> Self {
        self.columns.push((name, Arc::new(column), true));
        self
    }

    fn map<V, A: FromIterator<Option<V>>>(&self, value: impl Fn(&T) -> Option<V>) -> A {
        self.items.iter().map(value).collect()
    }

    fn text(self, name: &'static str, value: impl Fn(&T) -> Option<String>) -> Self {
        let column: StringArray = self.map(value);
        self.with(name, column)
    }

    fn long(self, name: &'static str, value: impl Fn(&T) -> Option<u64>) -> Self {
        let column: Int64Array = self.map(|item| Some(value(item)? as i64));
        self.with(name, column)
    }

    fn flag(self, name: &'static str, value: impl Fn(&T) -> bool) -> Self {
        let column: BooleanArray = self.map(|item| Some(value(item)));
        self.with(name, column)
    }

    fn time(self, name: &'static str, value: impl Fn(&T) -> Option<Timestamp>) -> Self {
        let column: TimestampMicrosecondArray = self.map(|item| Some(value(item)?.micros()));
        self.with(name, column.with_timezone("UTC"))
    }

    fn finish(self) -> Result<RecordBatch> {
        Ok(RecordBatch::try_from_iter_with_nullable(self.columns)?)
    }
}

struct TableStatus {
    table: Arc<Table>,
    all: Totals,
    partitioned: Totals,
    waiting: Totals,
}

impl Database {
    /// A row for each table: its size, keys and schema.
    pub fn tables(&self) -> Result<RecordBatch> {
        let snapshot = self.catalog.snapshot()?;
        let tables = snapshot.tables().iter().map(|table| Ok((table, snapshot.totals(table)?)));
        let schema = |table: &Table| {
            let columns = table
                .schema
                .columns
                .iter()
                .map(|column| format!("{}:{}", column.name, column.kind.name()));
            columns.collect::<Vec<_>>().join(", ")
        };
        Listing::of(&tables.collect::<Result<Vec<_>>>()?)
            .text("TableName", |(table, _)| Some(table.name.clone()))
            .long("RowCount", |(_, totals)| Some(totals.rows))
            .long("ExtentCount", |(_, totals)| Some(totals.extents))
            .long("ExtentSize", |(_, totals)| Some(totals.bytes))
            .text("TimeColumn", |(table, _)| table.time_column.clone())
            .text("PartitionKeys", |(table, _)| Some(table.definition()?.to_string()))
            .text("Schema", |(table, _)| Some(schema(table)))
            .finish()
    }

    /// A row for each table: how much of it is partitioned under its policy, and how much waits.
    pub fn status(&self) -> Result<RecordBatch> {
        let snapshot = self.catalog.snapshot()?;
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
        let listing = Listing::of(&tables)
            .text("TableName", |status| Some(status.table.name.clone()))
            .long("ExtentCount", |status| Some(status.all.extents))
            .long("TotalRowCount", |status| Some(status.all.rows))
            .long("PartitionedRowCount", |status| Some(status.partitioned.rows));
        // Rounded down, so that 100 means every row.
        let share: Float64Array = listing.map(|status| {
            Some((status.partitioned.rows * 10_000).checked_div(status.all.rows)? as f64 / 100.0)
        });
        listing
            .with("PartitionedRowPercentage", share)
            .long("BacklogExtents", |status| Some(status.waiting.extents))
            .long("BacklogRows", |status| Some(status.waiting.rows))
            .finish()
    }

    /// A row for each of the last `limit` loads and maintenance operations, newest first.
    pub fn operations(&self, limit: u32) -> Result<RecordBatch> {
        let operations = self.catalog.operations(limit)?;
        let listing =
            Listing::of(&operations).time("StartedOn", |operation| Some(operation.started));
        let durations: DurationMicrosecondArray =
            listing.map(|op| Some(op.finished.micros() - op.started.micros()));
        listing
            .with("Duration", durations)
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
        let snapshot = self.catalog.snapshot()?;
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
