//! `summarize`. It becomes an aggregation with private column names, and then a projection that
//! applies Kusto's names and its results for empty groups.

use std::cell::RefCell;

use datafusion::logical_expr::{Expr, ident};
use windrow_kql::{self as kql, ExprKind, Named};

use super::aggregates::{self, Call, Fold, Results};
use super::naming::{Outputs, inherited_name, private_name};
use super::relation::on_column;
use super::scalar::Scalar;
use super::scope::Scope;
use super::{Relation, Result, functions, wrong};

/// The keys and aggregates of one grouping, each of which is computed once.
#[derive(Default)]
pub(super) struct Grouping {
    keys: Vec<Expr>,
    aggregates: RefCell<Vec<Expr>>,
}

fn intern(known: &mut Vec<Expr>, role: &str, expr: Expr) -> Expr {
    let index = known.iter().position(|other| *other == expr).unwrap_or(known.len());
    known.extend((index == known.len()).then_some(expr));
    ident(private_name(role, index))
}

impl Grouping {
    /// The column that holds `key` after grouping.
    pub(super) fn key(&mut self, key: Scalar) -> Scalar {
        Scalar { expr: intern(&mut self.keys, "key", key.expr), ..key }
    }

    /// The column that holds the result of `aggregate`.
    pub(super) fn aggregate(&self, aggregate: Expr) -> Expr {
        intern(&mut self.aggregates.borrow_mut(), "aggregate", aggregate)
    }

    pub(super) fn apply(self, rows: Relation, outputs: Outputs) -> Result<Relation> {
        let mut known = Vec::new();
        for (column, condition) in &rows.known {
            if let Some(index) = self.keys.iter().position(|key| *key == ident(column)) {
                known.push((
                    private_name("key", index),
                    on_column(condition.clone(), &private_name("key", index))?,
                ));
            }
        }
        let private = |role, exprs: Vec<Expr>| {
            Vec::from_iter(
                exprs
                    .into_iter()
                    .enumerate()
                    .map(|(index, expr)| expr.alias(private_name(role, index))),
            )
        };
        Relation { is_ordered: false, has_row_facts: false, known, ..rows }
            .then(|plan| match (private("key", self.keys), self.aggregates.into_inner()) {
                // DataFusion turns a lone distinct count into two fast groupings, unless it has an alias.
                (keys, only) if matches!(&only[..], [Expr::AggregateFunction(call)] if call.params.distinct) => {
                    let plan = plan.aggregate(keys, only)?;
                    let mut columns: Vec<_> = plan.schema().columns().into_iter().map(Expr::Column).collect();
                    let count = private("aggregate", Vec::from_iter(columns.pop()));
                    plan.project([columns, count].concat())
                }
                (keys, aggregates) => plan.aggregate(keys, private("aggregate", aggregates)),
            })?
            .project(outputs)
    }
}

pub(super) struct Summary {
    pub(super) rows: Relation,
    /// For partial results: how those of each aggregate combine, and the columns that they are in.
    pub(super) folds: Vec<(Fold, Vec<String>)>,
}

impl Scope<'_> {
    pub(super) fn summarize(
        &self,
        rows: Relation,
        aggregates: &[Named],
        by: &[Named],
    ) -> Result<Relation> {
        Ok(self.summarize_by(rows, aggregates, by, None, false)?.rows)
    }

    /// `last_key` follows those of `by`. `is_partial` asks for results that can be combined with others.
    pub(super) fn summarize_by(
        &self,
        mut rows: Relation,
        aggregates: &[Named],
        by: &[Named],
        last_key: Option<(String, Scalar)>,
        is_partial: bool,
    ) -> Result<Summary> {
        let (mut outputs, mut grouping, mut folds) =
            (Outputs::default(), Grouping::default(), Vec::new());
        let scope = self.over(&rows);
        for named in by {
            let key = scope
                .scalar(&named.expr)?
                .require("a value to group by, such as tostring() of this,", |key| {
                    !key.kind.is_dynamic()
                })?;
            outputs.add_named(named, grouping.key(key))?;
        }
        last_key.into_iter().for_each(|(name, key)| outputs.set(&name, grouping.key(key)));
        let keys: Vec<String> = outputs.columns.iter().map(|(name, _)| name.clone()).collect();
        let call = |expr: &kql::Expr| {
            let ExprKind::Call { function, args } = &expr.kind else { return None };
            let aggregate = aggregates::find(&function.text)?;
            let call = Call {
                scope: &scope,
                grouping: &grouping,
                keys: &keys,
                aggregate,
                args,
                span: expr.span,
                is_partial,
            };
            Some(
                functions::check_arity(function, &aggregate.arity, args.len())
                    .and_then(|()| (aggregate.lower)(&call)),
            )
        };
        for Named { names, expr } in aggregates {
            let Results { columns, fold } =
                call(expr).unwrap_or_else(|| scope.formula(expr, &call))?;
            if let Some(surplus) = names.get(columns.len()) {
                return Err(wrong(surplus.span, "there are more names here than columns"));
            }
            let mut own: Vec<String> = Vec::new();
            for (index, (default, value)) in columns.into_iter().enumerate() {
                // A second part of one result is named after the first.
                let default = default.map(|name| {
                    if name.starts_with('$') && index > 0 {
                        format!("{}{name}", own[0])
                    } else {
                        name
                    }
                });
                own.push(outputs.add(names.get(index), default.as_deref(), value)?);
            }
            match fold {
                None if is_partial => {
                    return Err(wrong(
                        expr.span,
                        "Windrow does not support this in a materialized view; see docs/kql.md for the aggregates that it does",
                    ));
                }
                fold => folds.extend(fold.map(|fold| (fold, own))),
            }
        }
        if grouping.keys.is_empty() && grouping.aggregates.borrow().is_empty() {
            return Err(wrong(
                aggregates[0].expr.span,
                "expected an aggregate here, such as count()",
            ));
        }
        if rows.is_ordered && grouping.aggregates.borrow().iter().any(aggregates::follows_order) {
            rows = rows.serialized(self.lowerer, aggregates[0].expr.span)?;
        }
        Ok(Summary { rows: grouping.apply(rows, outputs)?, folds })
    }

    /// An expression over aggregates, such as `sum(x) / count()`.
    fn formula(
        &self,
        expr: &kql::Expr,
        call: &dyn Fn(&kql::Expr) -> Option<Result<Results>>,
    ) -> Result<Results> {
        let hook = |part: &kql::Expr| match &part.kind {
            ExprKind::Name(name) if self.columns.position(name).is_some() => Some(Err(wrong(
                part.span,
                format!(
                    "`{name}` needs an aggregate here, such as max({name}), or a place after `by`"
                ),
            ))),
            _ => Some(call(part)?.map(|mut results| results.columns.swap_remove(0).1)),
        };
        let value = Scope { aggregate: Some(&hook), ..*self }.scalar(expr)?;
        Ok(Results { columns: vec![(inherited_name(expr), value)], fold: None })
    }
}
