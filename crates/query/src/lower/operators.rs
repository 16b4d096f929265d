//! Tabular operators, and the naming of their columns.

use std::sync::Arc;

use datafusion::common::{ScalarValue, TableReference};
use datafusion::functions::math::expr_fn::isnan;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, SortExpr, ident, lit, when};
use windrow_kql::{self as kql, ExprKind, Named, Operator, SortKey, Span};
use windrow_model::{Column, ColumnType, Schema};

use super::scalar::{Scalar, Scope};
use super::{Relation, Result, summarize, wrong};

/// The columns that an operator gives.
#[derive(Default)]
pub(super) struct Outputs(pub(super) Vec<(String, Scalar)>);

impl Outputs {
    pub(super) fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(taken, _)| taken == name)
    }

    /// Adds a column under the name that the user `gave`, which must be new, or else under `default`,
    /// which gains a number if it is taken. Without either, it is `Column1` and so on.
    pub(super) fn add(
        &mut self,
        gave: Option<&kql::Name>,
        default: Option<&str>,
        value: Scalar,
    ) -> Result<()> {
        let name = match (gave, default) {
            (Some(name), _) if self.has(&name.text) => {
                return Err(wrong(
                    name.span,
                    format!("there are two columns called `{}`; rename one", name.text),
                ));
            }
            (Some(name), _) => name.text.clone(),
            (None, Some(default)) if !self.has(default) => default.to_owned(),
            (None, default) => {
                let mut numbered =
                    (1..).map(|number| format!("{}{number}", default.unwrap_or("Column")));
                numbered.find(|name| !self.has(name)).unwrap_or_default()
            }
        };
        self.0.push((name, value));
        Ok(())
    }
}

/// The name that an expression passes on: a column's own, also through `bin`.
pub(super) fn inherited_name(expr: &kql::Expr) -> Option<&str> {
    match &expr.kind {
        ExprKind::Name(name) => Some(name),
        ExprKind::Call { function, args }
            if ["bin", "bin_at", "floor"].contains(&function.text.as_str()) =>
        {
            inherited_name(args.first()?)
        }
        _ => None,
    }
}

pub(super) fn only_name(named: &Named) -> Result<Option<&kql::Name>> {
    match &named.names[..] {
        [_, surplus, ..] => {
            Err(wrong(surplus.span, "this expression gives one column, so it takes one name"))
        }
        names => Ok(names.first()),
    }
}

/// NaN as null, for the operations that Kusto has pass over it.
pub(super) fn without_nan(real: &Expr) -> Result<Expr> {
    Ok(when(isnan(real.clone()), lit(ScalarValue::Float64(None))).otherwise(real.clone())?)
}

impl Relation {
    pub(super) fn scope(&self) -> Scope<'_> {
        Scope { columns: &self.columns, now: self.now, aggregate: None }
    }

    pub(super) fn apply(self, operator: &Operator) -> Result<Self> {
        match operator {
            Operator::Where(condition) => {
                let condition = self.scope().scalar(condition)?.condition()?;
                self.then(|plan| plan.filter(condition))
            }
            Operator::Project(columns) => {
                let mut outputs = Outputs::default();
                for named in columns {
                    outputs.add(
                        only_name(named)?,
                        inherited_name(&named.expr),
                        self.scope().scalar(&named.expr)?,
                    )?;
                }
                self.project(outputs)
            }
            Operator::Extend(columns) => self.extend(columns),
            Operator::Summarize { aggregates, by } => summarize::summarize(self, aggregates, by),
            Operator::Count => {
                let columns =
                    Arc::new(Schema { columns: vec![Column::new("Count", ColumnType::Long)] });
                Self { columns, ..self }.then(|plan| {
                    plan.aggregate(Vec::<Expr>::new(), [count(lit(1_i64)).alias("Count")])
                })
            }
            Operator::Take(count) => {
                let count = self.row_count(count)?;
                self.then(|plan| plan.limit(0, Some(count)))
            }
            Operator::Sort(keys) => {
                let keys = self.sort_keys(keys)?;
                self.then(|plan| plan.sort(keys))
            }
            Operator::Top { count, by } => {
                let (count, keys) = (self.row_count(count)?, self.sort_keys(by)?);
                self.then(|plan| plan.sort(keys)?.limit(0, Some(count)))
            }
        }
    }

    pub(super) fn then(
        self,
        step: impl FnOnce(LogicalPlanBuilder) -> datafusion::error::Result<LogicalPlanBuilder>,
    ) -> Result<Self> {
        Ok(Self { plan: step(self.plan)?, ..self })
    }

    pub(super) fn project(self, Outputs(outputs): Outputs) -> Result<Self> {
        let columns =
            outputs.iter().map(|(name, value)| Column::new(name, value.kind.clone())).collect();
        // DataFusion drops a projection that equals the one before it, even `x + 1 AS x`. A
        // qualifier of its own makes each differ.
        let projections = self.projections + 1;
        let qualifier = TableReference::bare(format!("\u{1}{projections}"));
        let exprs = outputs.into_iter().map(|(name, Scalar { expr, .. })| {
            if expr == ident(&name) {
                expr
            } else {
                expr.alias_qualified(Some(qualifier.clone()), name)
            }
        });
        Self { columns: Arc::new(Schema { columns }), projections, ..self }
            .then(|plan| plan.project(exprs))
    }

    fn all_columns(&self, span: Span) -> Outputs {
        let columns = self.columns.columns.iter();
        Outputs(
            columns
                .map(|Column { name, kind }| {
                    (name.clone(), Scalar::new(ident(name), kind.clone(), span))
                })
                .collect(),
        )
    }

    /// A column that is named again is replaced where it stands. An expression sees the columns that
    /// the same `extend` made before it.
    fn extend(mut self, columns: &[Named]) -> Result<Self> {
        let mut outputs = self.all_columns(columns[0].expr.span);
        for named in columns {
            let is_new = |name: &String| {
                outputs.0.iter().any(|(made, value)| made == name && value.expr != ident(name))
            };
            let value = match self.scope().scalar(&named.expr) {
                Ok(value)
                    if !value.expr.column_refs().iter().any(|column| is_new(&column.name)) =>
                {
                    value
                }
                _ => {
                    self = self.project(outputs)?;
                    outputs = self.all_columns(named.expr.span);
                    self.scope().scalar(&named.expr)?
                }
            };
            let name =
                only_name(named)?.map(|name| name.text.as_str()).or(inherited_name(&named.expr));
            match outputs.0.iter_mut().find(|(taken, _)| Some(taken.as_str()) == name) {
                Some((_, replaced)) => *replaced = value,
                None => outputs.add(None, name, value)?,
            }
        }
        self.project(outputs)
    }

    fn row_count(&self, count: &kql::Expr) -> Result<usize> {
        let value = self.scope().scalar(count)?;
        let rows = value
            .exact_constant()
            .filter(|_| value.is_integer())
            .and_then(|rows| usize::try_from(rows).ok());
        rows.ok_or_else(|| wrong(count.span, "expected a number of rows here, such as 10"))
    }

    fn sort_keys(&self, keys: &[SortKey]) -> Result<Vec<SortExpr>> {
        let mut sorts = Vec::new();
        for &SortKey { ref expr, ascending, nulls_first } in keys {
            let key = self
                .scope()
                .scalar(expr)?
                .require("a value that has an order", |key| !key.kind.is_nested())?;
            match key.kind {
                // NaN goes between the nulls and the numbers.
                ColumnType::Real => sorts.extend([
                    without_nan(&key.expr)?.sort(ascending, nulls_first),
                    key.expr.is_null().sort(!nulls_first, false),
                ]),
                _ => sorts.push(key.expr.sort(ascending, nulls_first)),
            }
        }
        Ok(sorts)
    }
}
