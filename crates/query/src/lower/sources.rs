//! Where rows come from: stored tables, literals, and what is computed beforehand.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch, StringViewArray, new_empty_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema as ArrowSchema};
use datafusion::common::{ScalarValue, plan_datafusion_err};
use datafusion::datasource::MemTable;
use datafusion::functions_table::generate_series::{GenSeriesArgs, GenerateSeriesTable};
use datafusion::logical_expr::{LogicalPlanBuilder, ident};
use windrow_kql::{self as kql, BinaryOp, ExprKind, Name, Source, Span};
use windrow_model::{Column, ColumnType, Commit, Schema, Table};

use super::convert::common_kind;
use super::names::Bound;
use super::naming::{Outputs, only_name};
use super::scalar::Scalar;
use super::scope::Scope;
use super::view::ViewPart;
use super::{Lowerer, Relation, Result, arithmetic, functions, with_stack, wrong};
use crate::provider::query_type;
use crate::scan::{batch, settle_nulls};

impl Relation {
    fn of_batches(columns: Schema, batches: Vec<(Vec<ArrayRef>, usize)>) -> Result<Self> {
        let fields = columns
            .columns
            .iter()
            .map(|column| Field::new(&column.name, query_type(&column.kind), true));
        let schema = Arc::new(ArrowSchema::new(fields.collect::<Vec<_>>()));
        let batches = batches
            .into_iter()
            .map(|(arrays, rows)| batch(&schema, arrays, rows))
            .collect::<datafusion::error::Result<_>>()?;
        let rows = Self::of_provider(
            "rows",
            MemTable::try_new(schema, vec![batches])?,
            Arc::new(columns),
        )?;
        Ok(Self { is_ordered: true, ..rows })
    }

    /// Rows from outside a query, whose fields say what types they have.
    pub(super) fn of_batch(rows: &RecordBatch) -> Result<Self> {
        let (mut columns, mut arrays) = (Vec::new(), Vec::new());
        for (field, array) in rows.schema_ref().fields().iter().zip(rows.columns()) {
            let column = Column::of_field(field)
                .ok_or_else(|| plan_datafusion_err!("KQL has no type for {field}"))?;
            let array = cast(array, &query_type(&column.kind))?;
            arrays.push(if column.kind.is_text() { settle_nulls(array, true)? } else { array });
            columns.push(column);
        }
        Self::of_batches(Schema { columns }, vec![(arrays, rows.num_rows())])
    }

    /// What `getschema` gives.
    pub(super) fn described(&self) -> Result<Self> {
        let columns = &self.columns.columns;
        let texts = |of: fn(&Column) -> &str| {
            Arc::new(StringViewArray::from_iter_values(columns.iter().map(of))) as ArrayRef
        };
        Self::of_batch(&RecordBatch::try_from_iter([
            ("ColumnName", texts(|column| &column.name)),
            ("ColumnOrdinal", Arc::new(Int32Array::from_iter_values(0..columns.len() as i32))),
            ("DataType", texts(|column| column.kind.system_name())),
            ("ColumnType", texts(|column| column.kind.name())),
        ])?)
    }
}

impl Scope<'_> {
    pub(super) fn table(&self, expr: &kql::Expr) -> Result<Relation> {
        // No column of the rows around it can be named in a subquery.
        let scope = Scope::new(self.lowerer, self.names);
        let bound = with_stack(|| match &expr.kind {
            ExprKind::Pipe(head, operators) => {
                scope.pipe(scope.table(head)?, operators).map(Bound::Table)
            }
            ExprKind::Source(source) => scope.source(source, expr.span).map(Bound::Table),
            ExprKind::Name(name) => match scope.named(name, expr.span)? {
                Some(bound) => Ok(bound),
                None => scope.stored_table(name, expr.span).map(Bound::Table),
            },
            ExprKind::Binary(left, BinaryOp::Subtract, _) | ExprKind::Index(left, _)
                if matches!(left.kind, ExprKind::Name(_)) =>
            {
                Err(wrong(
                    expr.span,
                    "expected a table here; write a name with punctuation like ['my-table']",
                ))
            }
            _ => scope.value(expr),
        })?;
        match bound {
            Bound::Table(rows) => rows.checked(expr.span),
            _ => Err(wrong(expr.span, "expected a table here; `print` makes one of a value")),
        }
    }

    pub(super) fn stored_table(&self, name: &str, span: Span) -> Result<Relation> {
        self.lowerer.runner(span, "another table")?;
        let table = self.lowerer.scope.find_table(name).map_err(|unknown| wrong(span, unknown))?;
        match table.view {
            Some(_) => self.view(&table, ViewPart::Answer, span),
            None => self.lowerer.extents(&table, Commit::default()),
        }
    }

    fn view(&self, table: &Arc<Table>, part: ViewPart, span: Span) -> Result<Relation> {
        let rows = Lowerer::for_views(self.lowerer.scope).view_rows(table, part);
        rows.map_err(|error| error.within(&format!("the view `{}`", table.name), span))
    }

    /// `None` unless `name` is a built-in function that gives a table.
    pub(super) fn table_function(
        &self,
        name: &Name,
        args: &[kql::Expr],
    ) -> Result<Option<Relation>> {
        let table_name = || self.scalar(&args[0])?.constant_text();
        match &*name.text {
            "materialize" | "table" | "materialized_view" => {
                functions::check_arity(name, &(1..=1), args.len())?
            }
            "cluster" | "database" | "external_table" => {
                return Err(wrong(name.span, format!("Windrow does not support {}()", name.text)));
            }
            _ => return Ok(None),
        }
        Ok(Some(match &*name.text {
            "table" => self.stored_table(&table_name()?, args[0].span)?,
            "materialized_view" => {
                self.lowerer.runner(name.span, "another view")?;
                let table = self
                    .lowerer
                    .scope
                    .find_table(&table_name()?)
                    .map_err(|unknown| wrong(args[0].span, unknown))?;
                self.view(&table, ViewPart::Materialized, args[0].span)?
            }
            _ => {
                let rows = self.table(&args[0])?;
                let (columns, is_ordered) = (Schema::clone(&rows.columns), rows.is_ordered);
                let batches = rows.collect(self.lowerer, name.span, "materialize()")?;
                let batches =
                    batches.iter().map(|batch| (batch.columns().to_vec(), batch.num_rows()));
                Relation { is_ordered, ..Relation::of_batches(columns, batches.collect())? }
            }
        }))
    }

    /// The first column of `rows`, up to `limit` values of it, and its type.
    pub(super) fn first_column(
        &self,
        rows: Relation,
        limit: usize,
        span: Span,
    ) -> Result<(Vec<ArrayRef>, ColumnType)> {
        let (name, first) = rows.all_columns().columns.swap_remove(0);
        let first = if first.kind.is_nested() { first.to(&ColumnType::Dynamic)? } else { first };
        let kind = first.kind.clone();
        let rows = rows
            .project([(name, first)].into_iter().collect())?
            .then(|plan| plan.limit(0, Some(limit)))?;
        let batches = rows.collect(self.lowerer, span, "a subquery")?;
        Ok((
            batches
                .iter()
                .filter(|batch| batch.num_rows() > 0)
                .map(|batch| batch.column(0).clone())
                .collect(),
            kind,
        ))
    }

    fn source(&self, source: &Source, span: Span) -> Result<Relation> {
        match source {
            Source::Print(values) => {
                let mut outputs = Outputs::default();
                for (index, named) in values.iter().enumerate() {
                    outputs.add(
                        only_name(named)?,
                        Some(&format!("print_{index}")),
                        self.scalar(&named.expr)?,
                    )?;
                }
                Relation {
                    is_ordered: true,
                    ..Relation::new(LogicalPlanBuilder::empty(true), Arc::default())
                }
                .project(outputs)
            }
            Source::Datatable(columns, values) => self.datatable(columns, values, span),
            Source::Range(column, bounds) => self.range(column, bounds.each_ref()),
            Source::Scoped(table, is_hot_only) => {
                let outer = self.lowerer.is_hot_only.replace(*is_hot_only);
                let rows = self.table(table);
                self.lowerer.is_hot_only.set(outer);
                rows
            }
            Source::Union(union) => self.union(None, union, span),
        }
    }

    fn datatable(&self, columns: &Schema, values: &[kql::Expr], span: Span) -> Result<Relation> {
        let (width, mut typed, mut arrays) = (columns.columns.len(), Schema::default(), Vec::new());
        if width == 0 || !values.len().is_multiple_of(width) {
            return Err(wrong(
                span,
                format!("{} values do not fill rows of {width} columns", values.len()),
            ));
        }
        for (position, column) in columns.columns.iter().enumerate() {
            let own = values.iter().skip(position).step_by(width);
            let own: Vec<Scalar> = own
                .map(|value| self.scalar(value)?.implicitly(&column.kind))
                .collect::<Result<_>>()?;
            let kind = if own.is_empty() { column.kind.clone() } else { common_kind(&own)? };
            let constants: Vec<ScalarValue> =
                own.into_iter().map(|value| value.to(&kind)?.evaluated()).collect::<Result<_>>()?;
            arrays.push(if constants.is_empty() {
                new_empty_array(&query_type(&kind))
            } else {
                ScalarValue::iter_to_array(constants)?
            });
            typed.columns.push(Column::new(&column.name, kind));
        }
        Relation::of_batches(typed, vec![(arrays, values.len() / width)])
    }

    fn range(&self, column: &Name, bounds: [&kql::Expr; 3]) -> Result<Relation> {
        let [from, to, step] = bounds.map(|bound| self.scalar(bound));
        let (from, to, step) = (from?, to?, step?);
        let steps = match [&from, &to, &step].map(Scalar::exact_constant) {
            [Some(from), Some(to), Some(step @ 1..)] => Some((to - from).div_euclid(step) as f64),
            [Some(from), Some(to), Some(step @ ..=-1)] => {
                Some((from - to).div_euclid(-step) as f64)
            }
            _ => Some(
                ((to.constant_real()? - from.constant_real()?) / step.constant_real()?).floor(),
            )
            .filter(|steps| steps.is_finite()),
        };
        common_kind(&[from.clone(), to])?;
        let end =
            steps.ok_or_else(|| wrong(step.span, "the step of a range cannot be zero"))? as i64;
        let schema = Arc::new(ArrowSchema::new(vec![Field::new("value", DataType::Int64, false)]));
        let numbers = GenerateSeriesTable::new(
            schema,
            GenSeriesArgs::Int64Args { start: 0, end, step: 1, include_end: true, name: "range" },
        );
        let offset = arithmetic::binary(
            Scalar::new(ident("value"), ColumnType::Long, column.span),
            BinaryOp::Multiply,
            step,
        )?;
        let value = arithmetic::binary(from, BinaryOp::Add, offset)?;
        Relation { is_ordered: true, ..Relation::of_provider("range", numbers, Arc::default())? }
            .project([(column.text.clone(), value)].into_iter().collect())
    }
}
