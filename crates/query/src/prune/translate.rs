//! From a DataFusion filter to the [`Predicate`] that it implies.

use std::cmp::Ordering;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Between, BinaryExpr, Expr, Operator};
use windrow_kql::TextMatch;
use windrow_model::{Column, ColumnStats, ColumnType, Schema, Value};

use super::{Predicate, Test};
use crate::Language;
use crate::provider::{LAST_COMMIT, row_fact_columns};

const COMPUTED: &str =
    "it tests a computed value, and only a column itself has partitions and bounds";
const CONVERTED: &str =
    "it converts the column to another type; compare with a value of the column's type";
const CASE_BLIND: &str = "it ignores case, and partitions and bounds are case-sensitive";
const NOT_CONSTANT: &str = "it compares the column with something that is not a constant";
const PATTERN: &str = "it matches a pattern, which partitions and bounds cannot answer";
const NO_BOUNDS: &str = "values of this type have no bounds";

impl Predicate {
    pub(crate) fn of(filter: &Expr, schema: &Schema, language: Language) -> Self {
        Translator { schema, language }.rows_where(filter, true)
    }
}

struct Translator<'a> {
    schema: &'a Schema,
    language: Language,
}

type Reason = &'static str;

impl Translator<'_> {
    /// Covers the rows for which `expr` is `truth`. Null is neither true nor false, which is why
    /// negation is carried down to the tests and not applied to their result.
    fn rows_where(&self, expr: &Expr, truth: bool) -> Predicate {
        let both = |is_and: bool, parts| {
            if is_and == truth { Predicate::All(parts) } else { Predicate::Any(parts) }
        };
        let tested = match expr {
            Expr::Alias(alias) => return self.rows_where(&alias.expr, truth),
            Expr::Not(inner) => return self.rows_where(inner, !truth),
            Expr::Literal(value, _) => {
                let holds = *value == ScalarValue::Boolean(Some(truth));
                return if holds { Predicate::All(Vec::new()) } else { Predicate::Any(Vec::new()) };
            }
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Operator::And | Operator::Or),
                right,
            }) => {
                return both(
                    *op == Operator::And,
                    vec![self.rows_where(left, truth), self.rows_where(right, truth)],
                );
            }
            Expr::Between(Between { expr, negated, low, high }) => {
                let within =
                    expr.clone().gt_eq(*low.clone()).and(expr.clone().lt_eq(*high.clone()));
                return self.rows_where(&within, truth != *negated);
            }
            Expr::IsTrue(inner) if truth => return self.rows_where(inner, true),
            Expr::IsFalse(inner) if truth => return self.rows_where(inner, false),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match (&**left, op.swap()) {
                (Expr::Literal(..), Some(swapped)) => self.comparison(right, swapped, left, truth),
                _ => self.comparison(left, *op, right, truth),
            },
            Expr::InList(InList { expr, list, negated }) => {
                self.membership(expr, list, truth != *negated)
            }
            Expr::IsNull(inner) | Expr::IsNotNull(inner) => {
                let is_null = matches!(expr, Expr::IsNull(_)) == truth;
                self.column(inner).map(|column| {
                    self.test(column, if is_null { Test::Null } else { Test::NotNull })
                })
            }
            Expr::Column(_) => self
                .column(expr)
                .map(|column| self.test(column, Test::OneOf(vec![Value::Exact(truth.into())]))),
            Expr::ScalarFunction(call) if call.name() == "isnan" => self
                .column(&call.args[0])
                .map(|column| self.test(column, if truth { Test::Nan } else { Test::NotNull })),
            Expr::ScalarFunction(call)
                if TextMatch::NAMED.iter().any(|(name, _)| *name == call.name()) =>
            {
                Err(PATTERN)
            }
            Expr::Like(like) if like.case_insensitive => Err(CASE_BLIND),
            Expr::Like(_) | Expr::SimilarTo(_) => Err(PATTERN),
            _ => Err(COMPUTED),
        };
        tested.unwrap_or_else(Predicate::Unusable)
    }

    fn comparison(
        &self,
        left: &Expr,
        op: Operator,
        right: &Expr,
        truth: bool,
    ) -> Result<Predicate, Reason> {
        let column = self.column(left)?;
        let op = if truth { Some(op) } else { op.negate() }.ok_or(PATTERN)?;
        let (is_null_safe, is_equal) = (
            matches!(op, Operator::IsDistinctFrom | Operator::IsNotDistinctFrom),
            matches!(op, Operator::Eq | Operator::IsNotDistinctFrom),
        );
        let Some(value) = constant(right, column)? else {
            let null_test = if is_equal { Test::Null } else { Test::NotNull };
            return Ok(if is_null_safe {
                self.test(column, null_test)
            } else {
                Predicate::Any(Vec::new())
            });
        };
        let inclusive = matches!(op, Operator::LtEq | Operator::GtEq);
        let test = match op {
            _ if is_equal => Test::OneOf(vec![value]),
            Operator::NotEq | Operator::IsDistinctFrom => Test::NoneOf(vec![value]),
            Operator::Lt | Operator::LtEq => Test::Below { limit: value, inclusive },
            Operator::Gt | Operator::GtEq => Test::Above { limit: value, inclusive },
            _ => return Err(PATTERN),
        };
        Ok(match op {
            Operator::IsDistinctFrom => {
                Predicate::Any(vec![self.test(column, test), self.test(column, Test::Null)])
            }
            _ => self.test(column, test),
        })
    }

    fn membership(&self, expr: &Expr, list: &[Expr], is_member: bool) -> Result<Predicate, Reason> {
        let column = self.column(expr)?;
        let values = list.iter().filter_map(|item| constant(item, column).transpose());
        let mut values: Vec<Value> = values.collect::<Result<_, _>>()?;
        values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
        Ok(self.test(column, if is_member { Test::OneOf(values) } else { Test::NoneOf(values) }))
    }

    /// The column that `expr` is, looking through casts that change no value.
    fn column(&self, expr: &Expr) -> Result<&Column, Reason> {
        match expr {
            Expr::Column(column)
                if column.name != LAST_COMMIT
                    && row_fact_columns().iter().any(|hidden| hidden.name == column.name) =>
            {
                Err(NO_BOUNDS)
            }
            Expr::Column(column) => self.schema.column(&column.name).map_err(|_| COMPUTED),
            Expr::Cast(cast) => {
                let column = self.column(&cast.expr)?;
                let is_exact = match (&column.kind, cast.field.data_type()) {
                    (ColumnType::Int, DataType::Int64) => true,
                    (ColumnType::Datetime(stored), DataType::Timestamp(unit, zone)) => {
                        *unit >= stored.arrow()
                            && zone.as_deref().is_none_or(|zone| ["UTC", "+00:00"].contains(&zone))
                    }
                    (kind, target) => kind.is_text() && target.is_string(),
                };
                if is_exact { Ok(column) } else { Err(CONVERTED) }
            }
            Expr::ScalarFunction(call) if ["lower", "upper"].contains(&call.name()) => {
                Err(CASE_BLIND)
            }
            _ => Err(COMPUTED),
        }
    }

    /// KQL sees a stored null string as an empty one.
    fn test(&self, column: &Column, test: Test) -> Predicate {
        let empty = || Value::Text(String::new());
        let holds_for_null = self.language == Language::Kql
            && column.kind.is_text()
            && test.may_match(
                &ColumnStats { bounds: Some((empty(), empty())), ..ColumnStats::default() },
                1,
            );
        let on_column = |test| Predicate::Column(column.name.clone(), test);
        if holds_for_null {
            Predicate::Any(vec![on_column(test), on_column(Test::Null)])
        } else {
            on_column(test)
        }
    }
}

/// The value of a literal in the terms of `column`'s bounds, or `None` for a null.
fn constant(expr: &Expr, column: &Column) -> Result<Option<Value>, Reason> {
    use ScalarValue as Scalar;
    let Expr::Literal(scalar, _) = expr else { return Err(NOT_CONSTANT) };
    let exact = |value: i64, scale: i128| Value::Exact(i128::from(value) * scale);
    Ok(Some(match (scalar, &column.kind) {
        _ if scalar.is_null() => return Ok(None),
        (Scalar::Boolean(Some(value)), _) => Value::Exact((*value).into()),
        (Scalar::Int32(Some(value)), _) => Value::Exact((*value).into()),
        (Scalar::Int64(Some(value)), _) => exact(*value, 1),
        (Scalar::Float64(Some(value)), _) if !value.is_nan() => Value::Real(*value),
        (Scalar::Decimal128(Some(digits), _, scale), ColumnType::Decimal { scale: stored, .. })
            if scale == stored =>
        {
            Value::Exact(*digits)
        }
        (
            Scalar::TimestampMicrosecond(Some(time), _) | Scalar::DurationMicrosecond(Some(time)),
            _,
        ) => exact(*time, 1_000),
        (
            Scalar::TimestampNanosecond(Some(time), _) | Scalar::DurationNanosecond(Some(time)),
            _,
        ) => exact(*time, 1),
        _ => Value::Text(scalar.try_as_str().flatten().ok_or(NO_BOUNDS)?.to_owned()),
    }))
}
