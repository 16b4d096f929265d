//! Mathematics, bits and hashes.

use datafusion::functions::math::expr_fn as math;
use datafusion::logical_expr::{Expr, lit};
use windrow_model::ColumnType;
use xxhash_rust::xxh64::xxh64;

use super::{Call, Function, by_row, special};
use crate::functions::{Row, RowFunction, Value};
use crate::lower::Result;
use crate::lower::scalar::Scalar;

pub(super) const FUNCTIONS: &[Function] = &[
    special("abs", 1..=1, absolute),
    special("ceiling", 1..=1, |call| {
        keeping_integers(call, |call| call.by_row("r>r", |row| Some(row.real(0)?.ceil().into())))
    }),
    special("round", 1..=2, round),
    by_row("sign", "r>r", |row| {
        row.real(0).map(|x| if x == 0.0 { 0.0 } else { x.signum() }.into())
    }),
    by_row("sqrt", "r>r", |row| row.real(0).filter(|x| *x >= 0.0).map(|x| x.sqrt().into())),
    by_row("pow", "rr>r", |row| Some(row.real(0)?.powf(row.real(1)?).into())),
    by_row("exp", "r>r", |row| Some(row.real(0)?.exp().into())),
    by_row("exp2", "r>r", |row| Some(row.real(0)?.exp2().into())),
    by_row("exp10", "r>r", |row| Some(10_f64.powf(row.real(0)?).into())),
    by_row("log", "r>r", |row| row.real(0).filter(|x| *x >= 0.0).map(|x| x.ln().into())),
    by_row("log2", "r>r", |row| row.real(0).filter(|x| *x >= 0.0).map(|x| x.log2().into())),
    by_row("log10", "r>r", |row| row.real(0).filter(|x| *x >= 0.0).map(|x| x.log10().into())),
    special("sin", 1..=1, |call| of_real(call, math::sin)),
    special("cos", 1..=1, |call| of_real(call, math::cos)),
    special("tan", 1..=1, |call| of_real(call, math::tan)),
    special("asin", 1..=1, |call| of_real(call, math::asin)),
    special("acos", 1..=1, |call| of_real(call, math::acos)),
    special("atan", 1..=1, |call| of_real(call, math::atan)),
    by_row("atan2", "rr>r", |row| Some(row.real(0)?.atan2(row.real(1)?).into())),
    special("degrees", 1..=1, |call| of_real(call, math::degrees)),
    special("radians", 1..=1, |call| of_real(call, math::radians)),
    special("pi", 0..=0, |call| call.result(lit(std::f64::consts::PI), ColumnType::Real)),
    by_row("isnan", "r>b", |row| Some(row.real(0)?.is_nan().into())),
    by_row("isinf", "r>b", |row| Some(row.real(0)?.is_infinite().into())),
    by_row("isfinite", "r>b", |row| Some(row.real(0)?.is_finite().into())),
    special("rand", 0..=1, random),
    special("new_guid", 0..=0, |call| {
        call.scope.lowerer.runner(call.span, "new_guid()")?;
        let guids = RowFunction::new("new_guid", |_| Some(uuid::Uuid::new_v4().to_string().into()));
        call.result(guids.kernel(ColumnType::Guid).volatile().call(Vec::new()), ColumnType::Guid)
    }),
    by_row("binary_and", "ll>l", |row| Some((row.long(0)? & row.long(1)?).into())),
    by_row("binary_or", "ll>l", |row| Some((row.long(0)? | row.long(1)?).into())),
    by_row("binary_xor", "ll>l", |row| Some((row.long(0)? ^ row.long(1)?).into())),
    by_row("binary_not", "l>l", |row| Some((!row.long(0)?).into())),
    by_row("binary_shift_left", "ll>l", |row| {
        Some(row.long(0)?.wrapping_shl(row.long(1)?.try_into().ok()?).into())
    }),
    by_row("binary_shift_right", "ll>l", |row| {
        Some(row.long(0)?.wrapping_shr(row.long(1)?.try_into().ok()?).into())
    }),
    by_row("hash", "v|l>l", hash),
    by_row("hash_xxhash64", "v|l>l", hash),
];

fn of_real(call: &Call, function: fn(Expr) -> Expr) -> Result<Scalar> {
    call.result(function(call.arg(0)?.implicitly(&ColumnType::Real)?.expr), ColumnType::Real)
}

/// For a function that leaves whole numbers as they are.
fn keeping_integers(call: &Call, lower: fn(&Call) -> Result<Scalar>) -> Result<Scalar> {
    let value = call.arg(0)?;
    if value.is_integer() { Ok(value) } else { lower(call) }
}

fn absolute(call: &Call) -> Result<Scalar> {
    match call.arg(0)? {
        value if value.is_integer() => {
            call.by_row("l>l", |row| Some(row.long(0)?.checked_abs()?.into()))
        }
        Scalar { kind: ColumnType::Timespan(_), .. } => {
            call.by_row("p>p", |row| Some(windrow_model::Timespan(row.span(0)?.0.abs()).into()))
        }
        _ => of_real(call, math::abs),
    }
}

/// Halves go away from zero.
fn round(call: &Call) -> Result<Scalar> {
    fn rounded(row: Row<'_>) -> Option<Value<'_>> {
        let (digits, scale) = row
            .long_or(1, 0)
            .map(|digits| (digits, 10_f64.powi(digits.unsigned_abs().min(300) as i32)))?;
        Some(match row.get(0)? {
            whole @ Value::Long(_) if digits >= 0 => whole,
            value if digits < 0 => ((value.real()? / scale).round() * scale).into(),
            value => value
                .real()
                .map(|x| if (x * scale).is_finite() { (x * scale).round() / scale } else { x })?
                .into(),
        })
    }
    call.by_row(if call.arg(0)?.is_integer() { "ll>l" } else { "rl>r" }, rounded)
}

/// From 0 to below 1, or a whole number below the one given.
fn random(call: &Call) -> Result<Scalar> {
    call.scope.lowerer.runner(call.span, "rand()")?;
    let below = call.optional(0)?.map(|count| count.implicitly(&ColumnType::Real)).transpose()?;
    call.result(
        below.map_or_else(math::random, |count| math::floor(math::random() * count.expr)),
        ColumnType::Real,
    )
}

/// XXH64 with seed 0: of 8 little-endian bytes for an integer or a time's ticks, and else of the text.
fn hash(row: Row<'_>) -> Option<Value<'_>> {
    let hash = match row.get(0)? {
        whole @ (Value::Long(_) | Value::Time(_) | Value::Span(_)) => {
            xxh64(&whole.long()?.to_le_bytes(), 0)
        }
        other => xxh64(other.into_text().as_bytes(), 0),
    };
    let reduced =
        if row.len() == 1 { hash } else { hash.checked_rem(row.long(1)?.try_into().ok()?)? };
    Some((reduced as i64).into())
}
