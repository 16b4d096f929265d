//! Comparisons, with Kusto's rules: null equals no value and differs from every value, two nulls
//! compare to null, and NaN is neither equal to, below nor above anything.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions::math::expr_fn::isnan;
use datafusion::functions::string::expr_fn::lower;
use datafusion::logical_expr::{Expr, Operator, binary_expr, cast, lit};
use windrow_kql::{BinaryOp, TextMatch, TextTest};
use windrow_model::{ColumnType, LARGEST_EXACT_INTEGER, Timespan, Timestamp};

use super::scalar::Scalar;
use super::{Result, functions, wrong};
use crate::functions::{Matcher, RowFunction};

pub(super) fn binary(left: Scalar, op: BinaryOp, right: Scalar) -> Result<Expr> {
    let left = like(left, &right)?;
    let right = like(right, &left)?;
    Ok(match op {
        BinaryOp::Less => order(left, Operator::Lt, right)?,
        BinaryOp::LessOrEqual => order(left, Operator::LtEq, right)?,
        BinaryOp::Greater => order(left, Operator::Gt, right)?,
        BinaryOp::GreaterOrEqual => order(left, Operator::GtEq, right)?,
        BinaryOp::NotEqual => !equal(left, right)?,
        BinaryOp::EqualIgnoringCase => equal(lower_case(left)?, lower_case(right)?)?,
        BinaryOp::NotEqualIgnoringCase => !equal(lower_case(left)?, lower_case(right)?)?,
        _ => equal(left, right)?,
    })
}

/// `value has needle` and its kin, without the test's negation.
pub(super) fn text(value: Scalar, test: TextTest, needle: Scalar) -> Result<Expr> {
    let (span, value, needle) =
        (value.span, value.to(&ColumnType::String)?, needle.implicitly(&ColumnType::String)?);
    let function = match (test.kind, needle.constant_text()) {
        (TextMatch::Regex, pattern) => {
            let mut function =
                RowFunction::new("matches", |row| Some(row.regex()?.is_match(row.text(0)?).into()));
            function.regex = Some(functions::compile(&pattern?, needle.span)?);
            function
        }
        (_, Ok(constant)) => {
            return Ok(Matcher::new(test, &constant).kernel().call(vec![value.expr, needle.expr]));
        }
        _ => RowFunction::new(Matcher::name(test), move |row| {
            Some(Matcher::new(test, row.text(1)?).is_match(row.text(0)?, &mut String::new()).into())
        }),
    };
    Ok(Scalar::computed(function, vec![value, needle], ColumnType::Bool, span)?.expr)
}

/// A dynamic value takes the type of what it is compared with.
pub(super) fn like(value: Scalar, other: &Scalar) -> Result<Scalar> {
    match &other.kind {
        _ if !value.kind.is_dynamic() => Ok(value),
        kind if kind.is_dynamic() => Err(wrong(
            value.span,
            "cannot compare two dynamic values; convert one, as with tostring()",
        )),
        // As a long, 1.5 would equal 1. A real holds every integer but the very largest.
        _ if other.is_number()
            && other
                .exact_constant()
                .is_none_or(|number| number.unsigned_abs() < LARGEST_EXACT_INTEGER.into()) =>
        {
            value.to(&ColumnType::Real)?.folded()
        }
        kind => value.parsed(kind)?.folded(),
    }
}

pub(super) fn lower_case(text: Scalar) -> Result<Scalar> {
    let text = text.implicitly(&ColumnType::String)?;
    Ok(match text.constant().and_then(|value| value.try_as_str().flatten()) {
        Some(constant) => Scalar::text(&constant.to_lowercase(), text.span),
        None => {
            Scalar::new(cast(lower(text.expr), DataType::Utf8View), ColumnType::String, text.span)
        }
    })
}

pub(super) fn equal(left: Scalar, right: Scalar) -> Result<Expr> {
    let has_value = |side: &Scalar| side.constant().is_some_and(|value| !value.is_null());
    let (is_text, one_has_value) =
        (left.kind.is_text() && right.kind.is_text(), has_value(&left) || has_value(&right));
    let both_nan = may_be_nan(&left) && may_be_nan(&right);
    let numbers = not_nan(&left, &right).filter(|_| both_nan).map(Expr::is_not_false);
    let (left, right) = aligned(left, right)?;
    let same = binary_expr(left.clone(), Operator::IsNotDistinctFrom, right.clone());
    let same = if is_text {
        left.eq(right)
    } else if one_has_value {
        same
    } else {
        same.and(left.is_not_null().or(right.is_not_null()).or(lit(ScalarValue::Boolean(None))))
    };
    Ok(numbers.into_iter().fold(same, Expr::and))
}

fn order(left: Scalar, op: Operator, right: Scalar) -> Result<Expr> {
    if left.kind.is_text() && right.kind.is_text() {
        return Err(wrong(
            left.span.to(right.span),
            "KQL does not order strings with < or >; use strcmp()",
        ));
    }
    let numbers = not_nan(&left, &right);
    let (left, right) = aligned(left, right)?;
    Ok(numbers.into_iter().fold(binary_expr(left, op, right), Expr::and))
}

/// That neither side is NaN, if one could be.
fn not_nan(left: &Scalar, right: &Scalar) -> Option<Expr> {
    [left, right]
        .into_iter()
        .filter(|side| may_be_nan(side))
        .map(|side| !isnan(side.expr.clone()))
        .reduce(Expr::and)
}

fn may_be_nan(side: &Scalar) -> bool {
    side.kind == ColumnType::Real
        && !matches!(side.constant(), Some(ScalarValue::Float64(Some(real))) if !real.is_nan())
}

/// Both sides in one type. A constant takes the other side's type if it can, which leaves a column
/// bare for pruning.
pub(super) fn aligned(left: Scalar, right: Scalar) -> Result<(Expr, Expr)> {
    use ColumnType::{Bool, Datetime, Decimal, Long, Null, Real, Timespan};
    let left = read_as(left, &right.kind)?;
    let right = read_as(right, &left.kind)?;
    if let Some(constant) = as_constant_of(&right, &left.kind) {
        return Ok((left.expr, constant));
    } else if let Some(constant) = as_constant_of(&left, &right.kind) {
        return Ok((constant, right.expr));
    }
    let common = match (&left.kind, &right.kind) {
        (a, b) if a == b && !a.is_nested() || a.is_text() && b.is_text() => a.clone(),
        (Null, known) | (known, Null) => known.clone(),
        (Datetime(_), Datetime(_)) | (Timespan(_), Timespan(_)) => {
            return Ok((in_nanos(left), in_nanos(right)));
        }
        (Bool, Long) | (Long, Bool) => Long,
        _ if !left.is_number() || !right.is_number() => {
            let message = format!("cannot compare {} with {}", left.kind.name(), right.kind.name());
            return Err(wrong(left.span.to(right.span), message));
        }
        (Real, _) | (_, Real) => Real,
        (Decimal { .. }, _) | (_, Decimal { .. }) => return Ok((left.expr, right.expr)),
        _ => Long,
    };
    Ok((left.as_kind(&common), right.as_kind(&common)))
}

/// Times in different units meet as wide decimals, since neither unit holds all values of the other.
fn in_nanos(time: Scalar) -> Expr {
    let wide = DataType::Decimal128(24, 0);
    let scale = ScalarValue::Decimal128(Some(time.kind.value_scale()), 4, 0);
    cast(cast(cast(time.expr, DataType::Int64), DataType::Decimal128(19, 0)) * lit(scale), wide)
}

/// A constant string that is compared with a time or a guid is read as one.
pub(super) fn read_as(value: Scalar, other: &ColumnType) -> Result<Scalar> {
    let Some(text) = value.constant().and_then(|constant| constant.try_as_str().flatten()) else {
        return Ok(value);
    };
    let unreadable = |error| wrong(value.span, error);
    match other {
        ColumnType::Datetime(_) => Scalar::time(
            text.parse::<Timestamp>().map_err(unreadable)?.0,
            ColumnType::Datetime,
            value.span,
        ),
        ColumnType::Timespan(_) => Scalar::time(
            text.parse::<Timespan>().map_err(unreadable)?.0,
            ColumnType::Timespan,
            value.span,
        ),
        ColumnType::Guid => Ok(Scalar::text(&text.to_lowercase(), value.span)),
        _ => Ok(value),
    }
}

/// `value` as a literal of type `kind`, if it is a constant, not null, and unchanged by that.
pub(super) fn as_constant_of(value: &Scalar, kind: &ColumnType) -> Option<Expr> {
    use ColumnType::{Datetime, Decimal, Int, Long, Real, Timespan};
    let constant = value.constant().filter(|constant| !constant.is_null())?;
    let converted = match (&value.kind, kind) {
        (a, b) if a == b || a.is_text() && b.is_text() => constant.clone(),
        (Datetime(_), Datetime(unit)) | (Timespan(_), Timespan(unit)) => {
            let nanos = value.exact_constant().filter(|nanos| nanos % unit.nanos() == 0)?;
            ScalarValue::from(i64::try_from(nanos / unit.nanos()).ok()?)
                .cast_to(&kind.arrow())
                .ok()?
        }
        (Int | Long | Real, Int | Long | Real | Decimal { .. }) => {
            let is_exact = |converted: &ScalarValue| {
                converted.cast_to(&constant.data_type()).is_ok_and(|back| back == *constant)
            };
            constant.cast_to(&kind.arrow()).ok().filter(is_exact)?
        }
        _ => return None,
    };
    Some(lit(converted))
}
