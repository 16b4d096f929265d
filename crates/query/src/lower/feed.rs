//! Telling rows by the load that brought them: cursors, the change feed, and a view's newer rows.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::logical_expr::{Expr, ident, lit};
use windrow_model::{Commit, ORIGIN_COLUMN, Table};

use super::{Lowered, Lowerer, Relation, Result};
use crate::Language;
use crate::functions::Kernel;
use crate::provider::{LAST_COMMIT, row_fact_columns};

impl Lowerer<'_> {
    /// Counts the loads into `tables` after `commit` from 1, and gives each row its load's number, or 0.
    fn load_number(&self, tables: &[Arc<Table>], commit: Commit) -> Result<Expr> {
        let mut numbers = HashMap::new();
        for (table, snapshot) in tables.iter().zip(self.scope.loads().iter().cycle()) {
            numbers.extend(
                snapshot.loads_after(table, commit)?.iter().map(|load| load.origin.0).zip(1_i64..),
            );
        }
        let identity = (commit, Vec::from_iter(tables.iter().map(|table| table.id)));
        let kernel = Kernel::on_arrays("load_number", identity, DataType::Int64, move |args| {
            let origins = args[0].as_primitive::<Int64Type>();
            // Neighbours are mostly of one load.
            let mut last = None;
            let number = |origin: &i64| match last {
                Some((known, number)) if known == *origin => number,
                _ => last.insert((*origin, numbers.get(origin).copied().unwrap_or(0))).1,
            };
            Ok(Arc::new(arrow::array::Int64Array::new(
                origins.values().iter().map(number).collect(),
                origins.nulls().cloned(),
            )))
        });
        Ok(kernel.call(vec![ident(ORIGIN_COLUMN)]))
    }

    /// Holds for the rows of `tables` that were loaded after `commit`. Its first half prunes, and the
    /// second is needed because merging may have put them in one extent with older rows.
    pub(super) fn is_loaded_after(&self, tables: &[Arc<Table>], commit: Commit) -> Result<Expr> {
        Ok(ident(LAST_COMMIT)
            .gt(lit(commit.0))
            .and(self.load_number(tables, commit)?.gt(lit(0_i64))))
    }

    /// The rows in the extents of `table` that were loaded after `commit`.
    pub(super) fn extents(&self, table: &Arc<Table>, commit: Commit) -> Result<Relation> {
        if commit == Commit::default() {
            return Ok(Relation {
                has_row_facts: self.needs_row_facts,
                ..self.scan(table, self.needs_row_facts, Language::Kql)?
            });
        }
        self.scan(table, true, Language::Kql)?
            .filter(self.is_loaded_after(std::slice::from_ref(table), commit)?)?
            .visible()
    }

    /// The same as they were loaded, null strings included, and load by load.
    pub(crate) fn changes(&self, table: &Arc<Table>, commit: Commit) -> Result<Lowered> {
        let tables = std::slice::from_ref(table);
        let rows =
            self.scan(table, true, Language::Sql)?.filter(self.is_loaded_after(tables, commit)?)?;
        match self.scope.loads().map(|snapshot| snapshot.loads_after(table, commit)).transpose()? {
            Some(loads) if loads.len() > 1 => {
                rows.sorted(vec![self.load_number(tables, commit)?.sort(true, true)])?.finish()
            }
            _ => rows.finish(),
        }
    }

    fn scan(&self, table: &Arc<Table>, with_facts: bool, language: Language) -> Result<Relation> {
        let hidden = with_facts.then(row_fact_columns).into_iter().flatten().collect();
        let provider = self.scope.extents_of(
            table.clone(),
            hidden,
            language,
            self.is_hot_only.get().then_some(self.now),
        );
        Ok(Relation::of_provider(&table.name, provider, table.schema.clone())?
            .labelled(&table.name))
    }
}
