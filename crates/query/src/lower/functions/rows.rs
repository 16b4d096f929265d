//! Functions of more than their arguments: a row's origin, its neighbours, or a whole subquery.

use std::collections::HashMap;

use datafusion::common::ScalarValue;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::functions_window::expr_fn::{lag, lead, row_number};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, ExprFunctionExt, WindowFrame, ident, lit, when};
use windrow_kql::BinaryOp;
use windrow_model::{ColumnType, Commit, ORIGIN_COLUMN, TimeUnit};

use super::{Call, Function, special};
use crate::functions::RowFunction;
use crate::lower::convert::unified;
use crate::lower::names::Bound;
use crate::lower::scalar::Scalar;
use crate::lower::scope::Scope;
use crate::lower::{Result, arithmetic, wrong};
use crate::provider::{EXTENT_ID, EXTENT_TAGS};
use crate::serial::ROW_NUMBER;

/// How the names of the functions that read hidden columns start.
pub(in crate::lower) const ROW_FACTS: [&str; 4] =
    ["ingestion_time", "extent_id", "extent_tags", "cursor_"];

pub(super) const FUNCTIONS: &[Function] = &[
    special("toscalar", 1..=1, to_scalar),
    special("ingestion_time", 0..=0, ingestion_time),
    special("extent_id", 0..=0, |call| match has_facts(call)? {
        true => call.result(ident(EXTENT_ID), ColumnType::Guid),
        false => call
            .result(Scalar::text(&uuid::Uuid::nil().to_string(), call.span).expr, ColumnType::Guid),
    }),
    special("extent_tags", 0..=0, |call| match has_facts(call)? {
        true => call.result(ident(EXTENT_TAGS), ColumnType::Dynamic),
        false => Scalar::null(ColumnType::Dynamic, call.span),
    }),
    special("cursor_current", 0..=0, |call| {
        has_facts(call).map(|_| Scalar::text(&newest(call).0.to_string(), call.span))
    }),
    special("cursor_after", 1..=1, |call| call.result(is_after_cursor(call)?, ColumnType::Bool)),
    special("cursor_before_or_at", 1..=1, |call| {
        call.result(!is_after_cursor(call)?, ColumnType::Bool)
    }),
    special("row_number", 0..=2, number),
    special("prev", 1..=3, |call| neighbour(call, lag)),
    special("next", 1..=3, |call| neighbour(call, lead)),
    special("row_cumsum", 1..=2, |call| {
        let value = call.arg(0)?.require("a number", Scalar::is_number)?;
        let kind = if value.is_integer() { ColumnType::Long } else { ColumnType::Real };
        let total = in_order(call, running_sum(value.as_kind(&kind)), call.optional(1)?)?;
        Scalar::new(
            coalesce(vec![total, Scalar::long(0, call.span).as_kind(&kind)]),
            kind,
            call.span,
        )
        .folded()
    }),
];

/// The first value of the first column, or null.
fn to_scalar(call: &Call) -> Result<Scalar> {
    let rows = match Scope::new(call.scope.lowerer, call.scope.names).value(&call.args[0])? {
        Bound::Table(rows) => rows,
        _ => return call.arg(0),
    };
    match call.scope.first_column(rows, 1, call.span)? {
        (arrays, kind) if arrays.is_empty() => Scalar::null(kind, call.span),
        (arrays, kind) => call.result(lit(ScalarValue::try_from_array(&arrays[0], 0)?), kind),
    }
}

/// Rows that an operator has computed have none.
fn has_facts(call: &Call) -> Result<bool> {
    call.scope.lowerer.runner(call.span, &format!("{}()", call.name))?;
    Ok(call.scope.has_row_facts)
}

fn newest(call: &Call) -> Commit {
    call.scope.lowerer.scope.commit()
}

fn is_after_cursor(call: &Call) -> Result<Expr> {
    if !has_facts(call)? {
        return Err(wrong(
            call.span,
            format!("{}() needs the rows of a table, before they are summarized", call.name),
        ));
    }
    let (cursor, lowerer) = (call.arg(0)?, call.scope.lowerer);
    let commit = Commit::of_cursor(&cursor.constant_text()?, newest(call))
        .map_err(|why| wrong(cursor.span, why))?;
    lowerer.is_loaded_after(lowerer.scope.tables(), commit)
}

fn ingestion_time(call: &Call) -> Result<Scalar> {
    let (kind, mut times) = (ColumnType::Datetime(TimeUnit::Micros), HashMap::new());
    let (true, Some(snapshot)) = (has_facts(call)?, call.scope.lowerer.scope.loads()) else {
        return Scalar::null(kind, call.span);
    };
    for table in snapshot.tables() {
        times.extend(
            snapshot
                .loads_after(table, Commit::default())?
                .iter()
                .map(|load| (load.origin.0, load.time)),
        );
    }
    let time =
        RowFunction::new("ingestion_time", move |row| Some((*times.get(&row.long(0)?)?).into()));
    Scalar::computed(
        time,
        vec![Scalar::new(ident(ORIGIN_COLUMN), ColumnType::Long, call.span)],
        kind,
        call.span,
    )
}

fn require_order(call: &Call) -> Result<()> {
    let message = || {
        format!(
            "{}() needs rows in order, in `extend`, `project` or `where`; put `sort by` or `serialize` before it",
            call.name
        )
    };
    if call.scope.is_ordered { Ok(()) } else { Err(wrong(call.span, message())) }
}

fn running_sum(value: Expr) -> Expr {
    WindowFunction::new(sum_udaf(), vec![value]).into()
}

/// A `window` function over the rows so far, or over those since `restart` was last true.
fn in_order(call: &Call, window: Expr, restart: Option<Scalar>) -> Result<Expr> {
    require_order(call)?;
    let stretch = restart.map(|restart| {
        let starts = when(restart.condition()?, lit(1_i64)).otherwise(lit(0_i64))?;
        in_order(call, running_sum(starts), None)
    });
    let window = window
        .order_by(vec![ident(ROW_NUMBER).sort(true, true)])
        .window_frame(WindowFrame::new(Some(true)));
    Ok(window.partition_by(stretch.transpose()?.into_iter().collect()).build()?)
}

fn number(call: &Call) -> Result<Scalar> {
    let first =
        call.optional(0)?.unwrap_or(Scalar::long(1, call.span)).implicitly(&ColumnType::Long)?;
    let earlier = match call.optional(1)? {
        None => require_order(call).map(|()| ident(ROW_NUMBER))?,
        restart => {
            datafusion::logical_expr::cast(
                in_order(call, row_number(), restart)?,
                ColumnType::Long.arrow(),
            ) - lit(1_i64)
        }
    };
    arithmetic::binary(call.result(earlier, ColumnType::Long)?, BinaryOp::Add, first)
}

fn neighbour(
    call: &Call,
    shift: fn(Expr, Option<i64>, Option<ScalarValue>) -> Expr,
) -> Result<Scalar> {
    let (value, distance) =
        (call.arg(0)?, call.args.get(1).map_or(Ok(1), |distance| call.scope.row_count(distance))?);
    let absent =
        call.optional(2)?.map_or_else(|| Scalar::null(value.kind.clone(), call.span), Ok)?;
    let mut both = unified(vec![value, absent])?;
    let (absent, value) = (both.remove(1).evaluated()?, both.remove(0));
    call.result(
        in_order(call, shift(value.expr, Some(distance as i64), Some(absent)), None)?,
        value.kind,
    )
}
