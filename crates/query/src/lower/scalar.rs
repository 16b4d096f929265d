//! Typed scalar expressions.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{ColumnarValue, Expr, cast, lit};
use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyContext};
use datafusion::physical_expr::create_physical_expr;
use windrow_kql::Span;
use windrow_model::{ColumnType, TimeNeeds, TimeUnit};

use super::{Result, wrong};
use crate::functions::{RowFunction, only_if};
use crate::provider::query_type;

/// Names and functions are written out where they are used, so these bound what one expression may
/// grow to. A list of constants counts as one part.
const MOST_PARTS: usize = 100_000;
const MOST_DEPTH: usize = 256;
const MOST_CONSTANT_BYTES: usize = 64 << 20;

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

    /// Of a string or a guid, the empty one.
    pub(super) fn null(kind: ColumnType, span: Span) -> Result<Self> {
        if kind.is_text() {
            return Ok(Self { kind, ..Self::text("", span) });
        }
        Ok(Self::new(lit(ScalarValue::try_from(query_type(&kind))?), kind, span))
    }

    pub(super) fn long(value: i64, span: Span) -> Self {
        Self::new(lit(value), ColumnType::Long, span)
    }

    /// `function` of `args`. A time that is computed from constants gets the unit that holds it.
    pub(super) fn computed(
        function: RowFunction,
        args: Vec<Self>,
        kind: ColumnType,
        span: Span,
    ) -> Result<Self> {
        let constants: Option<Vec<_>> =
            args.iter().map(|arg| Some(ColumnarValue::Scalar(arg.constant()?.clone()))).collect();
        let time = match (&kind, constants) {
            (ColumnType::Datetime(TimeUnit::Nanos), Some(constants)) => {
                function.time_of(&constants)?.map(|at| Self::time(at, ColumnType::Datetime, span))
            }
            (ColumnType::Timespan(TimeUnit::Nanos), Some(constants)) => {
                function.time_of(&constants)?.map(|at| Self::time(at, ColumnType::Timespan, span))
            }
            _ => None,
        };
        time.unwrap_or_else(|| {
            Ok(Self::new(
                function.kernel(kind.clone()).call(args.into_iter().map(|arg| arg.expr).collect()),
                kind,
                span,
            ))
        })
    }

    pub(super) fn text(text: &str, span: Span) -> Self {
        Self::new(lit(ScalarValue::Utf8View(Some(text.to_owned()))), ColumnType::String, span)
    }

    /// A datetime or a timespan of `nanos`, in the unit that holds it.
    pub(super) fn time(nanos: i128, kind: fn(TimeUnit) -> ColumnType, span: Span) -> Result<Self> {
        let unit = TimeNeeds::of(nanos).unit("", TimeUnit::Micros).ok();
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
            ScalarValue::Int32(number) => number.map(i128::from),
            _ => None,
        }
    }

    pub(super) fn constant_text(&self) -> Result<String> {
        let text = self
            .constant()
            .filter(|_| self.kind.is_text())
            .and_then(|value| value.try_as_str().flatten());
        text.map(str::to_owned).ok_or_else(|| wrong(self.span, "expected a constant string here"))
    }

    pub(super) fn constant_real(&self) -> Result<f64> {
        match self.as_kind(&ColumnType::Real).as_literal().filter(|_| self.is_number()) {
            Some(ScalarValue::Float64(Some(real))) => Ok(*real),
            _ => Err(wrong(self.span, "expected a constant of the same type as the others here")),
        }
    }

    /// Its one value. It may name no column.
    pub(super) fn evaluated(self) -> Result<ScalarValue> {
        let Self { expr, span, .. } = self.folded_as_it_is()?;
        if let Expr::Literal(value, _) = expr {
            return Ok(value);
        } else if expr.any_column_refs() {
            return Err(wrong(span, "expected a constant here"));
        }
        let one_row = crate::scan::batch(
            &std::sync::Arc::new(arrow::datatypes::Schema::empty()),
            Vec::new(),
            1,
        )?;
        let value = create_physical_expr(
            &expr,
            &DFSchema::empty(),
            &ExecutionProps::new(),
            &Default::default(),
        )?
        .evaluate(&one_row)?;
        Ok(ScalarValue::try_from_array(&value.into_array(1)?, 0)?)
    }

    pub(super) fn is_time(&self) -> bool {
        matches!(self.kind, ColumnType::Datetime(_) | ColumnType::Timespan(_))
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

    pub(super) fn ordered(self) -> Result<Self> {
        self.require("a value that has an order, such as tostring() of this,", |value| {
            !value.kind.is_dynamic()
        })
    }

    pub(super) fn into_condition(self) -> Result<Self> {
        self.require("a condition", |value| {
            matches!(value.kind, ColumnType::Bool | ColumnType::Dynamic | ColumnType::Null)
        })?
        .to(&ColumnType::Bool)
    }

    pub(super) fn condition(self) -> Result<Expr> {
        Ok(self.into_condition()?.expr)
    }

    /// Null where `condition` is not true, even if it is a string.
    pub(super) fn only_if(self, condition: Expr) -> Self {
        Self { expr: only_if(self.expr, query_type(&self.kind), condition), ..self }
    }

    /// For the result of something that may give null, which a string cannot be.
    pub(super) fn never_null_text(self) -> Self {
        match self.kind.is_text() {
            true => {
                Self { expr: coalesce(vec![self.expr, Self::text("", self.span).expr]), ..self }
            }
            false => self,
        }
    }

    /// A literal, if no column is involved: comparisons need to see their constants. A time is then
    /// in microseconds unless it has finer digits.
    pub(super) fn folded(self) -> Result<Self> {
        let folded = self.folded_as_it_is()?;
        match (&folded.kind, folded.exact_constant()) {
            (ColumnType::Datetime(TimeUnit::Nanos), Some(nanos)) => {
                Self::time(nanos, ColumnType::Datetime, folded.span)
            }
            (ColumnType::Timespan(TimeUnit::Nanos), Some(nanos)) => {
                Self::time(nanos, ColumnType::Timespan, folded.span)
            }
            _ => Ok(folded),
        }
    }

    fn folded_as_it_is(mut self) -> Result<Self> {
        if self.constant().is_none() && !self.expr.any_column_refs() && !self.expr.is_volatile() {
            let simplifier = ExprSimplifier::new(SimplifyContext::default());
            self.expr = simplifier.simplify(simplifier.coerce(self.expr, &DFSchema::empty())?)?;
        }
        let is_huge = self.constant().is_some_and(|value| value.size() > MOST_CONSTANT_BYTES);
        if is_huge || !fits(&self.expr, MOST_DEPTH, &mut MOST_PARTS.clone()) {
            return Err(wrong(
                self.span,
                "this is too large once its names and functions are written out; compute a part of it with `extend`",
            ));
        }
        Ok(self)
    }
}

fn fits(expr: &Expr, depth: usize, parts: &mut usize) -> bool {
    *parts = parts.saturating_sub(1);
    match expr {
        _ if depth == 0 || *parts == 0 => false,
        Expr::InList(list) => fits(&list.expr, depth - 1, parts),
        _ => {
            let each = |child: &Expr| {
                Ok(if fits(child, depth - 1, parts) {
                    TreeNodeRecursion::Continue
                } else {
                    TreeNodeRecursion::Stop
                })
            };
            expr.apply_children(each).is_ok_and(|outcome| outcome == TreeNodeRecursion::Continue)
        }
    }
}
