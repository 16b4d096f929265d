//! Conditions, tests for null, and conversions.

use datafusion::functions::core::expr_fn::{coalesce, greatest, least};
use datafusion::logical_expr::{Case, Expr, lit};
use windrow_model::{ColumnType, TimeUnit, json};

use super::{Call, Function, MANY, by_row, special};
use crate::functions::Value;
use crate::lower::convert::unified;
use crate::lower::scalar::Scalar;
use crate::lower::{Result, wrong};

pub(super) const FUNCTIONS: &[Function] = &[
    special("not", 1..=1, |call| call.result(!call.arg(0)?.condition()?, ColumnType::Bool)),
    special("iff", 3..=3, case),
    special("iif", 3..=3, case),
    special("case", 3..=MANY, case),
    special("coalesce", 1..=MANY, first_present),
    special("max_of", 2..=MANY, |call| pick(call, greatest)),
    special("min_of", 2..=MANY, |call| pick(call, least)),
    special("isnull", 1..=1, |call| call.result(is_null(call.arg(0)?)?, ColumnType::Bool)),
    special("isnotnull", 1..=1, |call| call.result(!is_null(call.arg(0)?)?, ColumnType::Bool)),
    special("isempty", 1..=1, |call| call.result(is_empty(call.arg(0)?)?, ColumnType::Bool)),
    special("isnotempty", 1..=1, |call| call.result(!is_empty(call.arg(0)?)?, ColumnType::Bool)),
    special("column_ifexists", 2..=2, |call| {
        call.scope.column(&call.arg(0)?.constant_text()?, call.span).or_else(|_| call.arg(1))
    }),
    special("tostring", 1..=1, |call| call.arg(0)?.parsed(&ColumnType::String)),
    special("toint", 1..=1, |call| call.arg(0)?.parsed(&ColumnType::Int)),
    special("tolong", 1..=1, |call| call.arg(0)?.parsed(&ColumnType::Long)),
    special("toreal", 1..=1, |call| call.arg(0)?.parsed(&ColumnType::Real)),
    special("todouble", 1..=1, |call| call.arg(0)?.parsed(&ColumnType::Real)),
    special("todecimal", 1..=1, |call| call.arg(0)?.parsed(&ColumnType::DECIMAL)),
    special("tobool", 1..=1, |call| call.arg(0)?.parsed(&ColumnType::Bool)),
    special("toboolean", 1..=1, |call| call.arg(0)?.parsed(&ColumnType::Bool)),
    special("toguid", 1..=1, |call| call.arg(0)?.parsed(&ColumnType::Guid)),
    special("todatetime", 1..=1, |call| {
        call.arg(0)?.parsed(&ColumnType::Datetime(TimeUnit::Micros))
    }),
    special("totimespan", 1..=1, |call| {
        call.arg(0)?.parsed(&ColumnType::Timespan(TimeUnit::Micros))
    }),
    special("todynamic", 1..=1, |call| call.arg(0)?.parsed(&ColumnType::Dynamic)),
    special("parse_json", 1..=1, |call| call.arg(0)?.parsed(&ColumnType::Dynamic)),
    special("gettype", 1..=1, type_name),
    by_row("tohex", "l|l>s", |row| {
        Some(format!("{:01$x}", row.long(0)?, row.long_or(1, 0)?.clamp(0, 16) as usize).into())
    }),
];

/// A null guid reads as empty text, like a null string, but is still null.
fn is_null(value: Scalar) -> Result<Expr> {
    match value.kind {
        ColumnType::String => Ok(lit(false)),
        ColumnType::Guid => is_empty(value),
        _ => Ok(value.expr.is_null()),
    }
}

pub(in crate::lower) fn is_empty(value: Scalar) -> Result<Expr> {
    Ok(match value.kind {
        ColumnType::Dynamic => is_empty(value.to(&ColumnType::String)?)?,
        ColumnType::String | ColumnType::Guid => value.expr.eq(Scalar::text("", value.span).expr),
        _ => value.expr.is_null(),
    })
}

fn case(call: &Call) -> Result<Scalar> {
    if call.args.len().is_multiple_of(2) {
        return Err(wrong(
            call.span,
            "case() takes conditions and values in pairs, and then one value for all other rows",
        ));
    }
    let (mut conditions, mut values) = (Vec::new(), Vec::new());
    for (index, arg) in call.all()?.into_iter().enumerate() {
        if index % 2 == 0 && index + 1 < call.args.len() {
            conditions.push(arg.condition()?.into())
        } else {
            values.push(arg)
        }
    }
    let mut values = unified(values)?;
    let Scalar { expr: otherwise, kind, .. } = values.remove(conditions.len());
    let pairs =
        conditions.into_iter().zip(values.into_iter().map(|value| value.expr.into())).collect();
    call.result(Expr::Case(Case::new(None, pairs, Some(otherwise.into()))), kind)
}

/// Of strings, the first that is not empty.
fn first_present(call: &Call) -> Result<Scalar> {
    let values = unified(call.all()?)?;
    let kind = values[0].kind.clone();
    let present = values.into_iter().map(|value| {
        Ok(if kind.is_text() { value.clone().only_if(!is_empty(value)?) } else { value }.expr)
    });
    Ok(call.result(coalesce(present.collect::<Result<_>>()?), kind)?.never_null_text())
}

/// Nulls are passed over.
fn pick(call: &Call, choose: fn(Vec<Expr>) -> Expr) -> Result<Scalar> {
    let values = unified(call.all()?)?;
    let kind = values[0].clone().ordered()?.kind;
    call.result(choose(values.into_iter().map(|value| value.expr).collect()), kind)
}

fn type_name(call: &Call) -> Result<Scalar> {
    match call.arg(0)?.kind {
        kind if kind.is_dynamic() => call.by_row("d>s", |row| {
            let name = row.text(0).map_or("null", |json| match Value::inside(json) {
                Some(Value::Bool(_)) => "bool",
                Some(Value::Long(_)) => "long",
                Some(Value::Real(_)) => "double",
                Some(_) => "string",
                None if json::items(json).is_some() => "array",
                None => "dictionary",
            });
            Some(name.into())
        }),
        kind => Ok(Scalar::text(kind.name(), call.span)),
    }
}
