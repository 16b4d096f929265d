//! From a KQL syntax tree to a DataFusion plan.
//!
//! Every expression carries its Kusto type, because that decides what an operator means and lets an
//! error point into the text. A comparison of a column with a constant stays in that form, so it can
//! prune. A string is never null: the scan sees to that, and so must whatever could make one.
//!
//! `operators` and `summarize` turn one [`Relation`] into the next. `scalar` lowers expressions, with
//! the help of `compare`, `arithmetic` and the table in `functions`.

mod arithmetic;
mod compare;
mod functions;
mod operators;
mod scalar;
mod summarize;

use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::datasource::provider_as_source;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use windrow_kql::{Pipeline, Problem, Source, Span};
use windrow_model::{Schema, Timestamp};

use crate::QueryError;
use crate::provider::QueryScope;

type Result<T> = std::result::Result<T, LowerError>;

pub(crate) enum LowerError {
    /// The query is wrong.
    Query(Problem),
    Engine(DataFusionError),
}

impl LowerError {
    pub(crate) fn in_text(self, text: &str) -> QueryError {
        match self {
            Self::Query(problem) => problem.in_text(text).into(),
            Self::Engine(error) => error.into(),
        }
    }
}

impl From<DataFusionError> for LowerError {
    fn from(error: DataFusionError) -> Self {
        Self::Engine(error)
    }
}

fn wrong(span: Span, message: impl ToString) -> LowerError {
    LowerError::Query(Problem::new(span, message.to_string()))
}

/// Rows part of the way down a pipeline.
struct Relation {
    plan: LogicalPlanBuilder,
    columns: Arc<Schema>,
    /// What `now()` gives throughout the query.
    now: Timestamp,
    /// How many projections came before.
    projections: usize,
}

pub(crate) fn lower(
    pipeline: &Pipeline,
    scope: &Arc<QueryScope>,
    now: Timestamp,
) -> Result<LogicalPlan> {
    let Source::Table(name) = &pipeline.source;
    let table = scope.table(&name.text).map_err(|unknown| wrong(name.span, unknown))?;
    let columns = table.table.schema.clone();
    let source = provider_as_source(Arc::new(table));
    let plan = LogicalPlanBuilder::scan(TableReference::bare(name.text.as_str()), source, None)?;
    let rows = Relation { plan, columns, now, projections: 0 };
    Ok(pipeline.operators.iter().try_fold(rows, Relation::apply)?.plan.build()?)
}
