//! Arithmetic on numbers and times, and binning.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions::math::expr_fn::{abs, floor};
use datafusion::logical_expr::{Expr, Operator, binary_expr, cast, lit, when};
use windrow_kql::{BinaryOp, Span};
use windrow_model::{ColumnType, TimeUnit, Timespan, Timestamp};

use super::scalar::Scalar;
use super::{Result, wrong};
use crate::functions::{ExactOp, RowFunction, Value, exact};

pub(super) fn negate(value: Scalar, span: Span) -> Result<Scalar> {
    let value = value.require("a number or a timespan", |v| {
        v.is_number() || matches!(v.kind, ColumnType::Timespan(_))
    })?;
    match value.kind {
        ColumnType::Timespan(_) => {
            binary(Scalar::time(0, ColumnType::Timespan, span)?, BinaryOp::Subtract, value)
        }
        ColumnType::Int => {
            Ok(Scalar::new(-value.as_kind(&ColumnType::Long), ColumnType::Long, span))
        }
        kind => Ok(Scalar::new(-value.expr, kind, span)),
    }
}

pub(super) fn binary(left: Scalar, op: BinaryOp, right: Scalar) -> Result<Scalar> {
    use BinaryOp::{Add, Divide, Modulo, Multiply, Subtract};
    use ColumnType::{Datetime, Long, Real, Timespan};
    let span = left.span.to(right.span);
    let plain = |kind: ColumnType, left: Expr, right: Expr| {
        let operator = match op {
            Add => Operator::Plus,
            Subtract => Operator::Minus,
            Multiply => Operator::Multiply,
            _ => Operator::Divide,
        };
        Scalar::new(binary_expr(left, operator, right), kind, span)
    };
    let is_integers = left.is_integer() && right.is_integer();
    Ok(match (&left.kind, op, &right.kind) {
        (_, Divide, _) if is_integers => on_ticks(left, ExactOp::Divide, right, |_| Long),
        (_, Modulo, _) if is_integers => on_ticks(left, ExactOp::Modulo, right, |_| Long),
        _ if is_integers => plain(Long, left.as_kind(&Long), right.as_kind(&Long)),
        (_, Modulo, _) if left.is_number() && right.is_number() => {
            let (value, size) = (left.as_kind(&Real), abs(right.as_kind(&Real)));
            Scalar::new((value % size.clone() + size.clone()) % size, Real, span)
        }
        _ if left.is_number() && right.is_number() => {
            plain(Real, left.as_kind(&Real), right.as_kind(&Real))
        }
        (Datetime(_), Add, Timespan(_)) | (Timespan(_), Add, Datetime(_)) => {
            on_ticks(left, ExactOp::Add, right, Datetime)
        }
        (Datetime(_), Subtract, Timespan(_)) => on_ticks(left, ExactOp::Subtract, right, Datetime),
        (Timespan(_), Add, Timespan(_)) => on_ticks(left, ExactOp::Add, right, Timespan),
        (Timespan(_), Modulo, Timespan(_)) => on_ticks(left, ExactOp::Modulo, right, Timespan),
        (Datetime(_), Subtract, Datetime(_)) | (Timespan(_), Subtract, Timespan(_)) => {
            on_ticks(left, ExactOp::Subtract, right, Timespan)
        }
        (Timespan(a), Divide, Timespan(b)) => {
            let unit = *a.max(b);
            plain(Real, as_real(&left, unit), as_real(&right, unit))
        }
        (Timespan(_), Multiply, _) if right.is_integer() => {
            scaled(left, right, |nanos, by| nanos.checked_mul(by.long()?.into()), false)?
        }
        (Timespan(_), Multiply, _) if right.is_number() => {
            scaled(left, right, |nanos, by| in_ticks(nanos as f64 * by.real()?), true)?
        }
        (Timespan(_), Divide, _) if right.is_number() => {
            scaled(left, right, |nanos, by| in_ticks(nanos as f64 / by.real()?), true)?
        }
        (_, Multiply, Timespan(_)) if left.is_number() => binary(right, op, left)?,
        (a, _, b) if a.is_dynamic() || b.is_dynamic() => {
            return Err(wrong(
                span,
                "Windrow does not support arithmetic on a dynamic value; convert it, as with tolong() or toreal()",
            ));
        }
        (a, _, b) => {
            return Err(wrong(
                span,
                format!("this operator does not apply to {} and {}", a.name(), b.name()),
            ));
        }
    })
}

/// Rounds `value` down to a multiple of `size` from `origin`. Datetimes count from 0001-01-01, so
/// weekly bins start on Mondays.
pub(super) fn bin(value: Scalar, size: Scalar, origin: Option<Scalar>) -> Result<Scalar> {
    use ColumnType::{Datetime, Long, Real, Timespan};
    let span = value.span.to(size.span);
    let is_exact =
        value.is_integer() && size.is_integer() && origin.as_ref().is_none_or(Scalar::is_integer);
    if value.is_number() && !is_exact {
        let real = |number: Scalar| {
            Ok::<_, super::LowerError>(
                number.require("a number", Scalar::is_number)?.as_kind(&Real),
            )
        };
        let (value, size, origin) = (real(value)?, real(size)?, origin.map_or(Ok(lit(0.0)), real)?);
        let binned = floor((value - origin.clone()) / size.clone()) * size.clone() + origin;
        return Ok(Scalar::new(
            when(size.gt(lit(0.0)), binned).otherwise(lit(ScalarValue::Float64(None)))?,
            Real,
            span,
        ));
    }
    let (kind, default_origin): (fn(TimeUnit) -> ColumnType, _) = match value.kind {
        _ if is_exact => (|_| Long, 0),
        Datetime(_) => (Datetime, Timestamp::KUSTO_EPOCH.0),
        Timespan(_) => (Timespan, 0),
        _ => {
            return Err(wrong(
                value.span,
                format!("expected a number or a time here, found {}", value.kind.name()),
            ));
        }
    };
    let size =
        size.require("a timespan such as 1h", |size| is_exact || matches!(size.kind, Timespan(_)))?;
    let scale = value.kind.value_scale().min(size.kind.value_scale());
    let origin = match origin {
        Some(origin) => {
            let constant = origin.exact_constant().filter(|at| {
                at % scale == 0 && (is_exact || origin.kind.name() == value.kind.name())
            });
            constant.ok_or_else(|| {
                wrong(
                    origin.span,
                    "expected a constant of the binned value's type and precision here",
                )
            })?
        }
        None => default_origin,
    };
    Ok(on_ticks(value, ExactOp::Bin { origin: origin / scale }, size, kind))
}

/// Computes in the finer of the operands' units.
fn on_ticks(left: Scalar, op: ExactOp, right: Scalar, kind: fn(TimeUnit) -> ColumnType) -> Scalar {
    let finest = left.kind.value_scale().min(right.kind.value_scale());
    let kind = kind(if finest == 1 { TimeUnit::Nanos } else { TimeUnit::Micros });
    let span = left.span.to(right.span);
    let operands =
        [left, right].map(|operand| (operand.expr, (operand.kind.value_scale() / finest) as i64));
    Scalar::new(exact(op, operands, kind.arrow()), kind, span)
}

/// A time as a real number of `unit`s.
fn as_real(time: &Scalar, unit: TimeUnit) -> Expr {
    let factor = (time.kind.value_scale() / unit.nanos()) as f64;
    cast(cast(time.expr.clone(), DataType::Int64), DataType::Float64) * lit(factor)
}

/// A timespan times or over a number. `is_inexact` gives the result the unit that has Kusto's ticks.
fn scaled(
    span: Scalar,
    number: Scalar,
    scale: fn(i128, Value) -> Option<i128>,
    is_inexact: bool,
) -> Result<Scalar> {
    let (kind, place) = (
        if is_inexact { ColumnType::Timespan(TimeUnit::Nanos) } else { span.kind.clone() },
        span.span.to(number.span),
    );
    let function = RowFunction::new("scale", move |row| {
        Some(Timespan(scale(row.span(0)?.0, row.get(1)?)?).into())
    });
    Scalar::computed(function, vec![span, number.readable()?], kind, place)
}

/// To the nearest 100 ns.
fn in_ticks(nanos: f64) -> Option<i128> {
    nanos.is_finite().then(|| ((nanos / 100.0).round() as i128).saturating_mul(100))
}
