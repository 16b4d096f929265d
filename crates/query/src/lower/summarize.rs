//! `summarize`, and the table of aggregates. It becomes an aggregation with private column names,
//! and then a projection that applies Kusto's names and its results for empty groups.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use datafusion::common::ScalarValue;
use datafusion::functions::core::expr_fn::{coalesce, get_field};
use datafusion::functions_aggregate::expr_fn::{avg, count, sum};
use datafusion::logical_expr::{Expr, ident, lit};
use windrow_kql::{self as kql, ExprKind, Named, Span};
use windrow_model::ColumnType;

use super::functions::check_arity;
use super::operators::{Outputs, inherited_name, only_name, without_nan};
use super::scalar::{Scalar, Scope};
use super::{Relation, Result, wrong};
use crate::functions::{arg_extreme, extreme, field_name};
use crate::provider::query_type;

/// The columns that an aggregate gives, each with its default name.
type Results = Vec<(Option<String>, Scalar)>;

type Aggregate = (&'static str, RangeInclusive<usize>, fn(&Call) -> Result<Results>);

const AGGREGATES: &[Aggregate] = &[
    ("count", 0..=0, |call| Ok(call.one(call.aggregate(count(lit(1_i64))), ColumnType::Long))),
    ("sum", 1..=1, sum_of),
    ("avg", 1..=1, average_of),
    ("min", 1..=1, |call| extreme_of(call, false)),
    ("max", 1..=1, |call| extreme_of(call, true)),
    ("arg_max", 1..=usize::MAX, |call| row_with_extreme(call, true)),
    ("arg_min", 1..=usize::MAX, |call| row_with_extreme(call, false)),
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    AGGREGATES.iter().map(|(name, ..)| *name)
}

struct Summary<'a> {
    input: &'a Relation,
    /// The names of the `by` columns.
    keys: Vec<String>,
    aggregates: RefCell<Vec<Expr>>,
}

struct Call<'a> {
    summary: &'a Summary<'a>,
    name: &'a str,
    args: &'a [kql::Expr],
    span: Span,
}

/// A name that no column has, as it cannot be typed.
fn private_name(role: &str, index: usize) -> String {
    format!("\u{1}{role}{index}")
}

impl Call<'_> {
    fn argument(&self) -> Result<Scalar> {
        self.summary.input.scope().scalar(&self.args[0])
    }

    /// Adds `expr` to the aggregation, and gives the column that holds its result.
    fn aggregate(&self, expr: Expr) -> Expr {
        let mut aggregates = self.summary.aggregates.borrow_mut();
        let index = aggregates.iter().position(|known| *known == expr).unwrap_or_else(|| {
            aggregates.push(expr);
            aggregates.len() - 1
        });
        ident(private_name("aggregate", index))
    }

    /// A single result, named like `sum_x`.
    fn one(&self, expr: Expr, kind: ColumnType) -> Results {
        let name =
            format!("{}_{}", self.name, self.args.first().and_then(inherited_name).unwrap_or(""));
        vec![(Some(name), Scalar::new(expr, kind, self.span))]
    }
}

fn summable(call: &Call) -> Result<Scalar> {
    call.argument()?.require("a number or a timespan", |value| {
        value.is_number() || matches!(value.kind, ColumnType::Timespan(_))
    })
}

fn sum_of(call: &Call) -> Result<Results> {
    let value = summable(call)?;
    let kind = match value.kind.clone() {
        ColumnType::Int => ColumnType::Long,
        ColumnType::Decimal { precision, scale } => {
            ColumnType::Decimal { precision: precision.max(38), scale }
        }
        kind => kind,
    };
    let total = Scalar::new(call.aggregate(sum(value.as_kind(&kind))), kind.clone(), call.span);
    Ok(call.one(coalesce(vec![total.expr, lit(ScalarValue::new_zero(&query_type(&kind))?)]), kind))
}

fn average_of(call: &Call) -> Result<Results> {
    let value = summable(call)?;
    if !value.is_number() {
        return Ok(call.one(call.aggregate(avg(value.expr)), value.kind));
    }
    let average = call.aggregate(avg(value.as_kind(&ColumnType::Real)));
    Ok(call.one(coalesce(vec![average, lit(f64::NAN)]), ColumnType::Real))
}

fn extreme_of(call: &Call, is_max: bool) -> Result<Results> {
    let value = ordered(call.argument()?)?;
    let compared =
        if value.kind == ColumnType::Real { without_nan(&value.expr)? } else { value.expr.clone() };
    Ok(call.one(
        never_null_text(call.aggregate(extreme(is_max).call(vec![compared])), &value),
        value.kind,
    ))
}

fn row_with_extreme(call: &Call, is_max: bool) -> Result<Results> {
    let scope = call.summary.input.scope();
    let default = format!("{}_", &call.name["arg_".len()..]);
    let mut columns = vec![(
        Some(inherited_name(&call.args[0]).map_or(default, str::to_owned)),
        ordered(call.argument()?)?,
    )];
    for arg in &call.args[1..] {
        if arg.kind != ExprKind::Star {
            columns.push((inherited_name(arg).map(str::to_owned), scope.scalar(arg)?));
            continue;
        }
        let is_named = |name: &String| {
            call.summary.keys.contains(name)
                || call.args.iter().any(|arg| matches!(&arg.kind, ExprKind::Name(n) if n == name))
        };
        for other in scope.columns.columns.iter().filter(|column| !is_named(&column.name)) {
            columns.push((Some(other.name.clone()), scope.column(&other.name, arg.span)?));
        }
    }
    let row = call.aggregate(arg_extreme(
        is_max,
        columns.iter().map(|(_, value)| value.expr.clone()).collect(),
    ));
    let fields = columns.into_iter().enumerate().map(|(index, (name, value))| {
        (
            name,
            Scalar {
                expr: never_null_text(get_field(row.clone(), field_name(index)), &value),
                ..value
            },
        )
    });
    Ok(fields.collect())
}

fn ordered(value: Scalar) -> Result<Scalar> {
    value.require("a value that has an order", |value| !value.kind.is_nested())
}

/// An aggregate of no rows is null, which a string cannot be.
fn never_null_text(result: Expr, like: &Scalar) -> Expr {
    if like.kind.is_text() {
        coalesce(vec![result, Scalar::text("", like.span).expr])
    } else {
        result
    }
}

impl Summary<'_> {
    /// `None` unless `expr` is a call of an aggregate.
    fn call(&self, expr: &kql::Expr) -> Option<Result<Results>> {
        let ExprKind::Call { function, args } = &expr.kind else { return None };
        let (name, arity, lower) = AGGREGATES.iter().find(|(name, ..)| *name == function.text)?;
        Some(
            check_arity(function, arity, args.len())
                .and_then(|()| lower(&Call { summary: self, name, args, span: expr.span })),
        )
    }

    /// An expression over aggregates, such as `sum(x) / count()`.
    fn formula(&self, expr: &kql::Expr) -> Result<Results> {
        let hook = |part: &kql::Expr| {
            match &part.kind {
            ExprKind::Name(name) => Some(self.input.scope().column(name, part.span).and_then(|_| {
                Err(wrong(part.span, format!("`{name}` needs an aggregate here, such as max({name}), or a place after `by`")))
            })),
            _ => Some(self.call(part)?.map(|mut results| results.swap_remove(0).1)),
        }
        };
        Ok(vec![(None, Scope { aggregate: Some(&hook), ..self.input.scope() }.scalar(expr)?)])
    }
}

pub(super) fn summarize(input: Relation, aggregates: &[Named], by: &[Named]) -> Result<Relation> {
    let (mut outputs, mut keys) = (Outputs::default(), Vec::new());
    for named in by {
        let key = input
            .scope()
            .scalar(&named.expr)?
            .require("a value to group by", |key| !key.kind.is_nested())?;
        let index = keys.iter().position(|known| *known == key.expr).unwrap_or(keys.len());
        keys.extend((index == keys.len()).then(|| key.expr.clone()));
        outputs.add(
            only_name(named)?,
            inherited_name(&named.expr),
            Scalar { expr: ident(private_name("key", index)), ..key },
        )?;
    }
    let names = outputs.0.iter().map(|(name, _)| name.clone()).collect();
    let summary = Summary { input: &input, keys: names, aggregates: RefCell::default() };
    for Named { names, expr } in aggregates {
        let results = summary.call(expr).unwrap_or_else(|| summary.formula(expr))?;
        if let Some(surplus) = names.get(results.len()) {
            return Err(wrong(surplus.span, "there are more names here than columns"));
        }
        for (index, (default, value)) in results.into_iter().enumerate() {
            outputs.add(names.get(index), default.as_deref(), value)?;
        }
    }
    let computed = summary.aggregates.into_inner();
    if keys.is_empty() && computed.is_empty() {
        return Err(wrong(aggregates[0].expr.span, "expected an aggregate here, such as count()"));
    }
    let private = |role, exprs: Vec<Expr>| -> Vec<Expr> {
        exprs
            .into_iter()
            .enumerate()
            .map(|(index, expr)| expr.alias(private_name(role, index)))
            .collect()
    };
    input
        .then(|plan| plan.aggregate(private("key", keys), private("aggregate", computed)))?
        .project(outputs)
}
