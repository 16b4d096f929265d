//! Typed scalar expressions.

use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, cast, ident, lit};
use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyContext};
use itertools::Itertools;
use windrow_kql::{self as kql, BinaryOp, ExprKind, Literal, LiteralType, Span};
use windrow_model::{ColumnType, Schema, TimeNeeds, TimeUnit, Timestamp};

use super::{Result, arithmetic, compare, functions, wrong};
use crate::provider::query_type;

#[derive(Clone)]
pub(super) struct Scalar {
    pub(super) expr: Expr,
    pub(super) kind: ColumnType,
    pub(super) span: Span,
}

impl Scalar {
    pub(super) fn new(expr: Expr, kind: ColumnType, span: Span) -> Self {
        Self { expr, kind, span }
    }

    pub(super) fn null(kind: ColumnType, span: Span) -> Result<Self> {
        Ok(Self::new(lit(ScalarValue::try_from(query_type(&kind))?), kind, span))
    }

    pub(super) fn text(text: &str, span: Span) -> Self {
        Self::new(lit(ScalarValue::Utf8View(Some(text.to_owned()))), ColumnType::String, span)
    }

    /// A datetime or a timespan of `nanos`, in the unit that holds it.
    pub(super) fn time(nanos: i128, kind: fn(TimeUnit) -> ColumnType, span: Span) -> Result<Self> {
        let needs =
            TimeNeeds { precision: nanos % 1_000 != 0, range: i64::try_from(nanos).is_err() };
        let unit = needs.unit("", TimeUnit::Micros).ok();
        let value =
            unit.and_then(|unit| Some((i64::try_from(nanos / unit.nanos()).ok()?, kind(unit))));
        let (ticks, kind) = value.ok_or_else(|| {
            wrong(span, "this time is too large for its precision; round it to microseconds")
        })?;
        Ok(Self::new(lit(ScalarValue::from(ticks).cast_to(&kind.arrow())?), kind, span))
    }

    pub(super) fn constant(&self) -> Option<&ScalarValue> {
        self.expr.as_literal()
    }

    /// A constant long as it is, or a constant time in nanoseconds.
    pub(super) fn exact_constant(&self) -> Option<i128> {
        use ScalarValue::{
            DurationMicrosecond, DurationNanosecond, Int64, TimestampMicrosecond,
            TimestampNanosecond,
        };
        match self.constant()? {
            Int64(ticks)
            | TimestampMicrosecond(ticks, _)
            | TimestampNanosecond(ticks, _)
            | DurationMicrosecond(ticks)
            | DurationNanosecond(ticks) => Some(i128::from((*ticks)?) * self.kind.value_scale()),
            _ => None,
        }
    }

    pub(super) fn is_integer(&self) -> bool {
        matches!(self.kind, ColumnType::Int | ColumnType::Long)
    }

    pub(super) fn is_number(&self) -> bool {
        self.is_integer() || matches!(self.kind, ColumnType::Real | ColumnType::Decimal { .. })
    }

    /// The expression as `kind`, which the caller knows that it converts to.
    pub(super) fn as_kind(&self, kind: &ColumnType) -> Expr {
        let target = query_type(kind);
        match self.constant().and_then(|value| value.cast_to(&target).ok()) {
            _ if query_type(&self.kind) == target => self.expr.clone(),
            Some(converted) => lit(converted),
            None => cast(self.expr.clone(), target),
        }
    }

    /// Itself, if `accept` holds, and otherwise an error that says what is `expected`.
    pub(super) fn require(self, expected: &str, accept: impl Fn(&Self) -> bool) -> Result<Self> {
        if accept(&self) {
            return Ok(self);
        }
        Err(wrong(self.span, format!("expected {expected} here, found {}", self.kind.name())))
    }

    pub(super) fn condition(self) -> Result<Expr> {
        Ok(self.require("a condition", |value| value.kind == ColumnType::Bool)?.expr)
    }

    /// A literal, if no column is involved: comparisons need to see their constants.
    fn folded(self) -> Result<Self> {
        if self.constant().is_some() || self.expr.any_column_refs() {
            return Ok(self);
        }
        let simplifier = ExprSimplifier::new(SimplifyContext::default());
        let expr = simplifier.simplify(simplifier.coerce(self.expr, &DFSchema::empty())?)?;
        Ok(Self { expr, ..self })
    }
}

/// What the names in an expression mean.
pub(super) struct Scope<'a> {
    pub(super) columns: &'a Schema,
    pub(super) now: Timestamp,
    /// Inside `summarize`, lowers a call if it is of an aggregate.
    pub(super) aggregate: Option<&'a AggregateHook<'a>>,
}

pub(super) type AggregateHook<'a> = dyn Fn(&kql::Expr) -> Option<Result<Scalar>> + 'a;

impl Scope<'_> {
    pub(super) fn scalar(&self, expr: &kql::Expr) -> Result<Scalar> {
        if let Some(aggregated) = self.aggregate.and_then(|hook| hook(expr)) {
            return aggregated;
        }
        let span = expr.span;
        let truth = |expr| Scalar::new(expr, ColumnType::Bool, span);
        let negate = |negated: bool, expr: Expr| truth(if negated { !expr } else { expr });
        let lowered = match &expr.kind {
            ExprKind::Literal(value) => literal(value, span)?,
            ExprKind::Name(name) => self.column(name, span)?,
            ExprKind::Star => {
                return Err(wrong(
                    span,
                    "`*` can only follow the first argument of arg_max or arg_min",
                ));
            }
            ExprKind::Call { function, args } => functions::call(self, function, args, span)?,
            ExprKind::Negate(operand) => arithmetic::negate(self.scalar(operand)?, span)?,
            ExprKind::Binary(left, op, right) => {
                let (left, right) = (self.scalar(left)?, self.scalar(right)?);
                match op {
                    BinaryOp::Add
                    | BinaryOp::Subtract
                    | BinaryOp::Multiply
                    | BinaryOp::Divide
                    | BinaryOp::Modulo => arithmetic::binary(left, *op, right)?,
                    _ => truth(compare::binary(left, *op, right)?),
                }
            }
            ExprKind::And(terms) => truth(self.balanced(terms, Expr::and)?),
            ExprKind::Or(terms) => truth(self.balanced(terms, Expr::or)?),
            ExprKind::In { value, list, negated, ignore_case } => negate(
                *negated,
                compare::within_list(self.scalar(value)?, self.scalars(list)?, *ignore_case)?,
            ),
            ExprKind::Between { value, low, high, negated } => {
                let (value, low, mut high) =
                    (self.scalar(value)?, self.scalar(low)?, self.scalar(high)?);
                if low.kind.is_datetime() && matches!(high.kind, ColumnType::Timespan(_)) {
                    high = arithmetic::binary(low.clone(), BinaryOp::Add, high)?.folded()?;
                }
                let from = compare::binary(value.clone(), BinaryOp::GreaterOrEqual, low)?;
                negate(*negated, from.and(compare::binary(value, BinaryOp::LessOrEqual, high)?))
            }
        };
        Scalar { span, ..lowered }.folded()
    }

    pub(super) fn scalars(&self, exprs: &[kql::Expr]) -> Result<Vec<Scalar>> {
        exprs.iter().map(|expr| self.scalar(expr)).collect()
    }

    pub(super) fn column(&self, name: &str, span: Span) -> Result<Scalar> {
        let column = self.columns.column(name).map_err(|unknown| wrong(span, unknown))?;
        Ok(Scalar::new(ident(name), column.kind.clone(), span))
    }

    /// Joins conditions as a balanced tree, so that its depth stays small.
    fn balanced(&self, terms: &[kql::Expr], join: fn(Expr, Expr) -> Expr) -> Result<Expr> {
        let terms: Vec<Expr> =
            terms.iter().map(|term| self.scalar(term)?.condition()).collect::<Result<_>>()?;
        Ok(terms.into_iter().tree_reduce(join).unwrap_or(lit(true)))
    }
}

fn literal(value: &Literal, span: Span) -> Result<Scalar> {
    Ok(match value {
        Literal::Bool(value) => Scalar::new(lit(*value), ColumnType::Bool, span),
        Literal::Long(value) => Scalar::new(lit(*value), ColumnType::Long, span),
        Literal::Real(value) => Scalar::new(lit(*value), ColumnType::Real, span),
        Literal::String(text) => Scalar::text(text, span),
        Literal::Guid(text) => Scalar { kind: ColumnType::Guid, ..Scalar::text(text, span) },
        Literal::Datetime(time) => Scalar::time(time.0, ColumnType::Datetime, span)?,
        Literal::Timespan(time) => Scalar::time(time.0, ColumnType::Timespan, span)?,
        Literal::Null(LiteralType::Guid) => {
            Scalar { kind: ColumnType::Guid, ..Scalar::text("", span) }
        }
        Literal::Null(LiteralType::Bool) => Scalar::null(ColumnType::Bool, span)?,
        Literal::Null(LiteralType::Long) => Scalar::null(ColumnType::Long, span)?,
        Literal::Null(LiteralType::Real) => Scalar::null(ColumnType::Real, span)?,
        Literal::Null(LiteralType::Datetime) => {
            Scalar::null(ColumnType::Datetime(TimeUnit::Micros), span)?
        }
        Literal::Null(LiteralType::Timespan) => {
            Scalar::null(ColumnType::Timespan(TimeUnit::Micros), span)?
        }
    })
}
