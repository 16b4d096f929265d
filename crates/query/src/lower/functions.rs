//! The scalar functions, in one table.

use std::ops::RangeInclusive;

use datafusion::logical_expr::{Expr, lit};
use windrow_kql::{self as kql, BinaryOp, Name, Span};
use windrow_model::text::suggest;
use windrow_model::{ColumnType, Timestamp};

use super::scalar::{Scalar, Scope};
use super::{Result, arithmetic, summarize, wrong};

/// A call whose arguments are lowered, and known to be of an allowed number.
struct Call {
    args: std::vec::IntoIter<Scalar>,
    span: Span,
    now: Timestamp,
}

impl Call {
    fn arg(&mut self) -> Scalar {
        self.args.next().expect("the number of arguments was checked against the table")
    }

    fn truth(&self, expr: Expr) -> Result<Scalar> {
        Ok(Scalar::new(expr, ColumnType::Bool, self.span))
    }

    fn now(&self) -> Result<Scalar> {
        Scalar::time(self.now.0, ColumnType::Datetime, self.span)
    }

    fn now_and(&mut self, op: BinaryOp) -> Result<Scalar> {
        let offset = self
            .arg()
            .require("a timespan such as 1h", |arg| matches!(arg.kind, ColumnType::Timespan(_)))?;
        arithmetic::binary(self.now()?, op, offset)
    }

    fn test(&mut self, test: fn(Scalar) -> Expr, holds: bool) -> Result<Scalar> {
        let tested = test(self.arg());
        self.truth(if holds { tested } else { !tested })
    }
}

type Function = (&'static str, RangeInclusive<usize>, fn(&mut Call) -> Result<Scalar>);

const FUNCTIONS: &[Function] = &[
    ("ago", 1..=1, |call| call.now_and(BinaryOp::Subtract)),
    (
        "now",
        0..=1,
        |call| if call.args.len() == 0 { call.now() } else { call.now_and(BinaryOp::Add) },
    ),
    ("bin", 2..=2, |call| arithmetic::bin(call.arg(), call.arg(), None)),
    ("floor", 2..=2, |call| arithmetic::bin(call.arg(), call.arg(), None)),
    ("bin_at", 3..=3, |call| arithmetic::bin(call.arg(), call.arg(), Some(call.arg()))),
    ("not", 1..=1, |call| call.arg().condition().and_then(|condition| call.truth(!condition))),
    ("isnull", 1..=1, |call| call.test(is_null, true)),
    ("isnotnull", 1..=1, |call| call.test(is_null, false)),
    ("isempty", 1..=1, |call| call.test(is_empty, true)),
    ("isnotempty", 1..=1, |call| call.test(is_empty, false)),
];

/// A null guid reads as empty text, like a null string, but is still null.
fn is_null(value: Scalar) -> Expr {
    match value.kind {
        ColumnType::String => lit(false),
        _ => is_empty(value),
    }
}

fn is_empty(value: Scalar) -> Expr {
    if value.kind.is_text() {
        value.expr.eq(Scalar::text("", value.span).expr)
    } else {
        value.expr.is_null()
    }
}

pub(super) fn check_arity(
    name: &Name,
    allowed: &RangeInclusive<usize>,
    given: usize,
) -> Result<()> {
    let expected = match (*allowed.start(), *allowed.end()) {
        _ if allowed.contains(&given) => return Ok(()),
        (least, usize::MAX) => format!("{least} or more arguments"),
        (1, 1) => "1 argument".to_owned(),
        (least, most) if least == most => format!("{least} arguments"),
        (least, most) => format!("{least} to {most} arguments"),
    };
    Err(wrong(name.span, format!("{}() takes {expected}, not {given}", name.text)))
}

pub(super) fn call(scope: &Scope, name: &Name, args: &[kql::Expr], span: Span) -> Result<Scalar> {
    let Some((_, arity, lower)) = FUNCTIONS.iter().find(|(known, ..)| *known == name.text) else {
        let text = &name.text;
        if summarize::names().any(|aggregate| aggregate == text) {
            return Err(wrong(
                name.span,
                format!("{text}() is an aggregate; use it directly in `summarize`"),
            ));
        }
        let known = FUNCTIONS.iter().map(|(known, ..)| *known).chain(summarize::names());
        let hint = suggest(text, "supported functions", known);
        return Err(wrong(
            name.span,
            format!("Windrow does not support a function `{text}`; {hint}"),
        ));
    };
    check_arity(name, arity, args.len())?;
    lower(&mut Call { args: scope.scalars(args)?.into_iter(), span, now: scope.now })
}
