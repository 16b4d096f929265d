//! Lowering an expression, given what its names mean.

use std::sync::LazyLock;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, ident, lit};
use itertools::Itertools;
use windrow_kql::{self as kql, BinaryOp, ExprKind, Literal, Span};
use windrow_model::text::suggest;
use windrow_model::{ColumnType, Schema, json};

use super::names::{Bound, Names};
use super::scalar::Scalar;
use super::{Lowerer, Relation, Result, arithmetic, compare, functions, with_stack, wrong};

/// What the names in an expression mean. A column hides a `let` of the same name.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub(super) lowerer: &'a Lowerer<'a>,
    pub(super) names: &'a Names,
    pub(super) columns: &'a Schema,
    pub(super) has_row_facts: bool,
    /// Whether `prev()` and its kin may be used.
    pub(super) is_ordered: bool,
    /// Inside `summarize`, lowers a call if it is of an aggregate.
    pub(super) aggregate: Option<&'a AggregateHook<'a>>,
}

pub(super) type AggregateHook<'a> = dyn Fn(&kql::Expr) -> Option<Result<Scalar>> + 'a;

impl<'a> Scope<'a> {
    /// Without columns.
    pub(super) fn new(lowerer: &'a Lowerer<'a>, names: &'a Names) -> Self {
        static NO_COLUMNS: LazyLock<Schema> = LazyLock::new(Schema::default);
        Self {
            lowerer,
            names,
            columns: &NO_COLUMNS,
            has_row_facts: false,
            is_ordered: false,
            aggregate: None,
        }
    }

    pub(super) fn over<'b>(&'b self, rows: &'b Relation) -> Scope<'b> {
        Scope {
            columns: &rows.columns,
            has_row_facts: rows.has_row_facts,
            ..Scope::new(self.lowerer, self.names)
        }
    }

    /// For an operator that passes its expressions through [`Relation::with_windows`].
    pub(super) fn in_order_over<'b>(&'b self, rows: &'b Relation) -> Scope<'b> {
        Scope { is_ordered: rows.is_ordered, ..self.over(rows) }
    }

    pub(super) fn scalar(&self, expr: &kql::Expr) -> Result<Scalar> {
        match self.aggregate.and_then(|hook| hook(expr)) {
            Some(aggregated) => aggregated,
            None => Scalar { span: expr.span, ..with_stack(|| self.unfolded(expr))? }.folded(),
        }
    }

    fn unfolded(&self, expr: &kql::Expr) -> Result<Scalar> {
        let span = expr.span;
        let truth = |negated: bool, expr: Expr| {
            Scalar::new(if negated { !expr } else { expr }, ColumnType::Bool, span)
        };
        let only_scalar = |bound| match bound {
            Bound::Scalar(value) => Ok(value),
            _ => {
                Err(wrong(span, "expected a value here, found a table; toscalar() takes its first"))
            }
        };
        Ok(match &expr.kind {
            ExprKind::Literal(value) => literal(value, span)?,
            ExprKind::Name(name) => match (self.column(name, span), self.names.get(name)) {
                (Err(_), Some(bound)) => only_scalar(bound.clone())?,
                (Err(_), None) if self.columns.columns.is_empty() => {
                    let hint = suggest(name, "names", self.names.iter().map(|(name, _)| name));
                    return Err(wrong(span, format!("there is no name `{name}` here; {hint}")));
                }
                (column, _) => column?,
            },
            ExprKind::Star => {
                return Err(wrong(
                    span,
                    "`*` stands for columns only in arg_max, take_any, distinct and before `has`",
                ));
            }
            ExprKind::Type(_) => return Err(wrong(span, "expected a value here, found a type")),
            ExprKind::Pipe(..) | ExprKind::Source(_) => only_scalar(self.value(expr)?)?,
            ExprKind::Call { function, args } => match self.call(function, None, args)? {
                Some(bound) => only_scalar(bound)?,
                None => functions::call(self, function, args, span)?,
            },
            ExprKind::Index(value, index) => {
                functions::index(self.scalar(value)?, self.scalar(index)?, span)?
            }
            ExprKind::Negate(operand) => arithmetic::negate(self.scalar(operand)?, span)?,
            ExprKind::Binary(left, op, right) => {
                let (left, right) = (self.scalar(left)?, self.scalar(right)?);
                match op {
                    BinaryOp::Add
                    | BinaryOp::Subtract
                    | BinaryOp::Multiply
                    | BinaryOp::Divide
                    | BinaryOp::Modulo => arithmetic::binary(left, *op, right)?,
                    _ => truth(false, compare::binary(left, *op, right)?),
                }
            }
            ExprKind::And(terms) => truth(false, self.balanced(terms, Expr::and)?),
            ExprKind::Or(terms) => truth(false, self.balanced(terms, Expr::or)?),
            ExprKind::Text(value, test, needle) => {
                let (needle, columns) = (self.scalar(needle)?, self.columns.columns.iter());
                let values = match value.kind {
                    ExprKind::Star => columns
                        .map(|column| self.column(&column.name, span))
                        .collect::<Result<_>>()?,
                    _ => vec![self.scalar(value)?],
                };
                let each: Vec<Expr> = values
                    .into_iter()
                    .map(|value| compare::text(value, *test, needle.clone()))
                    .collect::<Result<_>>()?;
                truth(test.negated, each.into_iter().tree_reduce(Expr::or).unwrap_or(lit(false)))
            }
            ExprKind::In { value, list, test, negated } => {
                truth(*negated, self.membership(self.scalar(value)?, list, *test)?)
            }
            ExprKind::Between { value, low, high, negated } => {
                let (value, low, mut high) =
                    (self.scalar(value)?, self.scalar(low)?, self.scalar(high)?);
                if low.kind.is_datetime() && matches!(high.kind, ColumnType::Timespan(_)) {
                    high = arithmetic::binary(low.clone(), BinaryOp::Add, high)?.folded()?;
                }
                let from = compare::binary(value.clone(), BinaryOp::GreaterOrEqual, low)?;
                truth(*negated, from.and(compare::binary(value, BinaryOp::LessOrEqual, high)?))
            }
        })
    }

    pub(super) fn scalars(&self, exprs: &[kql::Expr]) -> Result<Vec<Scalar>> {
        exprs.iter().map(|expr| self.scalar(expr)).collect()
    }

    /// The values of `exprs`, with a constant array standing for its items.
    pub(super) fn constants(&self, exprs: &[kql::Expr]) -> Result<Vec<Scalar>> {
        Ok(self.scalars(exprs)?.into_iter().flat_map(spread).collect())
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

/// The scalars in a constant dynamic value, however they are nested in arrays. Any other value is itself.
pub(super) fn spread(value: Scalar) -> Vec<Scalar> {
    use crate::functions::Value;
    fn items(text: &str, span: Span) -> Vec<Scalar> {
        match (json::items(text), Value::inside(text)) {
            (Some(all), _) => all.into_iter().flat_map(|item| items(item, span)).collect(),
            (_, Some(Value::Bool(flag))) => vec![Scalar::new(lit(flag), ColumnType::Bool, span)],
            (_, Some(Value::Long(number))) => vec![Scalar::long(number, span)],
            (_, Some(Value::Real(real))) => vec![Scalar::new(lit(real), ColumnType::Real, span)],
            _ => Value::dynamic(text)
                .map(|json| Scalar::text(&json.into_text(), span))
                .into_iter()
                .collect(),
        }
    }

    match value.constant() {
        Some(ScalarValue::LargeUtf8(text)) => items(text.as_deref().unwrap_or("null"), value.span),
        _ => vec![value],
    }
}

fn literal(value: &Literal, span: Span) -> Result<Scalar> {
    Ok(match value {
        Literal::Bool(value) => Scalar::new(lit(*value), ColumnType::Bool, span),
        Literal::Int(value) => Scalar::new(lit(*value), ColumnType::Int, span),
        Literal::Long(value) => Scalar::long(*value, span),
        Literal::Real(value) => Scalar::new(lit(*value), ColumnType::Real, span),
        Literal::Decimal(digits) => Scalar::text(digits, span).to(&ColumnType::DECIMAL)?,
        Literal::String(text) => Scalar::text(text, span),
        Literal::Guid(text) => Scalar { kind: ColumnType::Guid, ..Scalar::text(text, span) },
        Literal::Datetime(time) => Scalar::time(time.0, ColumnType::Datetime, span)?,
        Literal::Timespan(time) => Scalar::time(time.0, ColumnType::Timespan, span)?,
        Literal::Dynamic(json) => Scalar::new(
            lit(ScalarValue::LargeUtf8((!json.is_null()).then(|| json.to_string()))),
            ColumnType::Dynamic,
            span,
        ),
        Literal::Null(kind) => Scalar::null(kind.clone(), span)?,
    })
}
