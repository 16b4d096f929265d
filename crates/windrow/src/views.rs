//! Keeping materialized views up to date, by loading the results of queries.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchIterator};
use arrow::compute::cast;
use arrow::datatypes::Schema as ArrowSchema;
use arrow::error::ArrowError;
use windrow_catalog::ViewStep;
use windrow_kql::{ExprKind, Operator};
use windrow_model::{Column, Table, View};
use windrow_query::ViewPart;

use crate::{Database, IngestOptions, Operation, OperationKind, Result, Rows, Schema, SourceFiles};

impl Database {
    /// Adds the newer rows of their sources to the view called `name`, to the views of the table called
    /// `name`, or to all views.
    pub fn materialize(&self, name: Option<&str>) -> Result<Vec<Operation>> {
        let mut done = Vec::new();
        for view in self.with_views(name)? {
            done.extend(self.materialize_view(&view.name)?);
        }
        Ok(done)
    }

    /// For before rows are taken from `table`, so that what its views keep does not depend on how far
    /// maintenance had come.
    pub(crate) fn update_views_of(&self, table: &str, with_copies: bool) -> Result<()> {
        let tables = self.snapshot()?.tables().to_vec();
        let is_wanted = |view: &View| view.source == table && (with_copies || !view.is_copy);
        let mut views = tables.iter().filter(|table| table.view.as_ref().is_some_and(is_wanted));
        views.try_for_each(|view| self.materialize_view(&view.name).map(drop))
    }

    /// The table called `name` and its views, or all tables and views.
    pub(crate) fn with_views(&self, name: Option<&str>) -> Result<Vec<Arc<Table>>> {
        let snapshot = self.snapshot()?;
        snapshot.select_tables(name)?;
        let is_wanted = |own: &str| name.is_none_or(|name| name == own);
        let tables = snapshot.tables().iter().filter(|table| {
            is_wanted(&table.name)
                || table.view.as_ref().is_some_and(|view| is_wanted(&view.source))
        });
        Ok(tables.cloned().collect())
    }

    pub(crate) fn materialize_view(&self, name: &str) -> Result<Option<Operation>> {
        let (snapshot, started) = (self.snapshot()?, self.now());
        let Ok(table) = snapshot.table(name).cloned() else { return Ok(None) };
        let Some(view) = &table.view else { return Ok(None) };
        if snapshot.loads_after(snapshot.table(&view.source)?, view.cursor)?.is_empty() {
            return Ok(None);
        }
        // Combining only when the rows have doubled keeps the work for each new row constant.
        let replace = !view.is_copy && snapshot.totals(&table)?.rows >= 2 * view.compacted_rows;
        let view_step = Some(ViewStep { view: table.id, from: view.cursor, to: snapshot.commit() });
        let rows = self.engine()?.view(
            snapshot,
            &table,
            if replace { ViewPart::Compacted } else { ViewPart::Newer },
        )?;
        let options = IngestOptions {
            replace,
            view_step,
            partition: table.definition().is_some(),
            ..IngestOptions::default()
        };
        let columns = columns_of(&rows)?;
        let report = self.ingest(name, &as_input(rows, &columns), &options)?;
        Ok((!report.is_retry).then(|| Operation {
            rows: report.written.rows,
            extents_out: report.written.extents,
            ..Operation::completed(OperationKind::Materialize, name, started, self.now())
        }))
    }
}

pub(crate) fn summarizes(query: &str) -> bool {
    windrow_kql::parse(query).is_ok_and(|query| {
        matches!(&query.result.kind, ExprKind::Pipe(_, steps) if matches!(steps.last(), Some((_, Operator::Summarize { .. }))))
    })
}

pub(crate) fn columns_of(rows: &Rows) -> Result<Schema> {
    let column = |field: &Arc<_>| {
        Column::of_field(field)
            .ok_or_else(|| ArrowError::SchemaError(format!("{field} cannot be stored")).into())
    };
    Ok(Schema { columns: rows.schema().fields().iter().map(column).collect::<Result<_>>()? })
}

/// `rows` as something to load, under the names of `columns`.
pub(crate) fn as_input(rows: Rows, columns: &Schema) -> SourceFiles {
    let fields = columns.columns.iter().map(|column| column.mark(column.field()));
    let schema = Arc::new(ArrowSchema::new(fields.collect::<Vec<_>>()));
    let target = schema.clone();
    let batches = rows.map(move |batch| {
        let batch = batch.map_err(|error| ArrowError::ExternalError(error.into()))?;
        let arrays = batch
            .columns()
            .iter()
            .zip(target.fields())
            .map(|(array, field)| cast(array, field.data_type()));
        RecordBatch::try_new(target.clone(), arrays.collect::<std::result::Result<_, _>>()?)
    });
    SourceFiles::of_batches("the query's result", RecordBatchIterator::new(batches, schema))
}
