//! From a KQL syntax tree to a DataFusion plan.
//!
//! Every expression carries its Kusto type, because that decides what an operator means and lets an
//! error point into the text. A comparison of a column with a constant stays in that form, so it can
//! prune; for the same reason `toscalar` and subqueries of `in` are run here, and become constants.
//!
//! A string is never null: the scan sees to that, and so must whatever could make one. A `dynamic`
//! value is JSON text in a `LargeUtf8` array, which nothing else is.
//!
//! `names` resolves `let`s and functions, `sources` starts a [`Relation`], and `operators` with the
//! modules named after operators turns one into the next. `scope` lowers expressions, with the help
//! of `compare`, `arithmetic`, `convert` and the table in `functions`.

mod aggregates;
mod arithmetic;
mod compare;
mod convert;
mod expand;
mod feed;
mod functions;
mod join;
mod membership;
mod names;
mod naming;
mod operators;
mod parse;
mod relation;
mod scalar;
mod scope;
mod series;
mod sources;
mod summarize;
mod union;
mod view;

use std::cell::Cell;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{LogicalPlan, ident};
use windrow_kql::{Block, Problem, Render, Request, Span};
use windrow_model::{ColumnType, Schema, Timestamp};

use self::names::{Bound, Names};
use self::relation::Relation;
use self::scalar::Scalar;
use self::scope::Scope;
pub use self::view::ViewPart;
use crate::provider::{EXTENT_ID, PLACE, QueryScope};
use crate::{Query, QueryError};

type Result<T> = std::result::Result<T, LowerError>;

pub(crate) enum LowerError {
    /// The query is wrong.
    Query(Problem),
    Engine(QueryError),
}

impl LowerError {
    pub(crate) fn in_text(self, text: &str) -> QueryError {
        match self {
            Self::Query(problem) => problem.in_text(text).into(),
            Self::Engine(error) => error,
        }
    }

    /// For an error in the stored text of `what`, which the query names at `span`.
    fn within(self, what: &str, span: Span) -> Self {
        match self {
            Self::Query(problem) => wrong(span, format!("in {what}: {}", problem.message)),
            other => other,
        }
    }
}

impl<E: Into<QueryError>> From<E> for LowerError {
    fn from(error: E) -> Self {
        Self::Engine(error.into())
    }
}

fn wrong(span: Span, message: impl ToString) -> LowerError {
    LowerError::Query(Problem::new(span, message.to_string()))
}

/// Runs the subqueries that a plan depends on.
pub(crate) trait Runner {
    fn optimize(&self, plan: &LogicalPlan) -> std::result::Result<LogicalPlan, DataFusionError>;
    fn collect(&self, plan: &LogicalPlan) -> crate::Result<Vec<RecordBatch>>;
}

/// What stays the same throughout one query.
pub(crate) struct Lowerer<'a> {
    scope: &'a Arc<QueryScope>,
    /// `None` in a materialized view, whose result may depend on nothing but its source's rows.
    runner: Option<&'a dyn Runner>,
    now: Timestamp,
    parameters: &'a [(String, String)],
    /// Whether rows carry the hidden columns that say which load and extent they are from.
    needs_row_facts: bool,
    is_hot_only: Cell<bool>,
    /// How many calls of the user's functions have been made, and how many are open.
    calls: Cell<(usize, usize)>,
}

pub(crate) struct Lowered {
    pub(crate) plan: LogicalPlan,
    pub(crate) columns: Arc<Schema>,
    pub(crate) render: Option<Render>,
}

impl<'a> Lowerer<'a> {
    pub(crate) fn new(
        scope: &'a Arc<QueryScope>,
        runner: &'a dyn Runner,
        query: Query<'a>,
        now: Timestamp,
    ) -> Self {
        let stored = scope.functions().iter();
        let mut texts = stored.map(|function| &*function.body).chain([query.text]);
        let needs_row_facts =
            texts.any(|text| functions::ROW_FACTS.iter().any(|name| text.contains(name)));
        Self {
            runner: Some(runner),
            now,
            parameters: query.parameters,
            needs_row_facts,
            ..Self::for_views(scope)
        }
    }

    pub(crate) fn for_views(scope: &'a Arc<QueryScope>) -> Self {
        Self {
            scope,
            runner: None,
            now: Timestamp::UNIX_EPOCH,
            parameters: &[],
            needs_row_facts: false,
            is_hot_only: Cell::new(false),
            calls: Cell::default(),
        }
    }

    /// `results` are those of the command that the query follows.
    pub(crate) fn lower(&self, query: &Block, results: Option<&RecordBatch>) -> Result<Lowered> {
        let mut names = Names::default();
        if let Some(results) = results {
            names = names.with(Request::RESULTS, Bound::Table(Relation::of_batch(results)?));
        }
        let names = self.define(&query.statements, names)?;
        Scope::new(self, &names).table(&query.result)?.finish()
    }

    /// For each stored row that `query` gives, its extent and its place there.
    pub(crate) fn places(mut self, query: &Block) -> Result<Lowered> {
        self.needs_row_facts = true;
        let (names, span) = (self.define(&query.statements, Names::default())?, query.result.span);
        let rows = Scope::new(&self, &names).table(&query.result)?;
        if !rows.has_row_facts {
            return Err(wrong(
                span,
                "this must give rows of the table, as `T | where ...` does, and not rows that it computes",
            ));
        }
        let column =
            |name: &str, hidden, kind| (name.to_owned(), Scalar::new(ident(hidden), kind, span));
        let columns = [
            column("ExtentId", EXTENT_ID, ColumnType::Guid),
            column("Place", PLACE, ColumnType::Long),
        ];
        rows.project(columns.into_iter().collect())?.finish()
    }

    /// Refuses `what` in a materialized view.
    fn runner(&self, span: Span, what: &str) -> Result<&dyn Runner> {
        self.runner.ok_or_else(|| wrong(span, format!("a materialized view cannot use {what}")))
    }
}

/// The names of the scalar functions, and of the aggregates.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    functions::names().chain(aggregates::names())
}

/// Lowering recurses through the syntax tree and through the user's functions.
fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(512 << 10, 8 << 20, work)
}
