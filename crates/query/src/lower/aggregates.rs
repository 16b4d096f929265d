//! The aggregates, in one table, and how their partial results combine in a materialized view.

use std::ops::RangeInclusive;

use datafusion::common::ScalarValue;
use datafusion::functions::core::expr_fn::{coalesce, get_field};
use datafusion::functions::math::expr_fn::sqrt;
use datafusion::functions_aggregate::expr_fn::{
    array_agg, avg, count, count_distinct, sum, var_pop, var_sample,
};
use datafusion::logical_expr::{Expr, lit};
use windrow_kql::{self as kql, BinaryOp, ExprKind, Span};
use windrow_model::{ColumnType, json};

use super::naming::inherited_name;
use super::operators::without_nan;
use super::scalar::Scalar;
use super::scope::Scope;
use super::summarize::Grouping;
use super::{Result, arithmetic, functions, wrong};
use crate::functions::lists::{MOST_ITEMS, nearest_rank};
use crate::functions::{
    Collect, RowFunction, arg_extreme, array_of, extreme, field_name, object_of,
};
use crate::provider::query_type;

pub(super) struct Aggregate {
    name: &'static str,
    /// Its result is named this, `_`, and its argument's name.
    prefix: &'static str,
    pub(super) arity: RangeInclusive<usize>,
    pub(super) lower: fn(&Call) -> Result<Results>,
}

const fn aggregate(
    name: &'static str,
    prefix: &'static str,
    arity: RangeInclusive<usize>,
    lower: fn(&Call) -> Result<Results>,
) -> Aggregate {
    Aggregate { name, prefix, arity, lower }
}

const MANY: usize = usize::MAX;

/// Those whose names end in `if` take a condition after their value.
const AGGREGATES: &[Aggregate] = &[
    aggregate("count", "count", 0..=1, count_of),
    aggregate("countif", "countif", 1..=1, count_of),
    aggregate("sum", "sum", 1..=1, |call| call.folded(Fold::Sum, call.summable()?)),
    aggregate("sumif", "sumif", 2..=2, |call| call.folded(Fold::Sum, call.summable()?)),
    aggregate("avg", "avg", 1..=1, average_of),
    aggregate("avgif", "avgif", 2..=2, average_of),
    aggregate("min", "min", 1..=1, |call| extreme_of(call, false)),
    aggregate("minif", "minif", 2..=2, |call| extreme_of(call, false)),
    aggregate("max", "max", 1..=1, |call| extreme_of(call, true)),
    aggregate("maxif", "maxif", 2..=2, |call| extreme_of(call, true)),
    aggregate("dcount", "dcount", 1..=2, distinct_count_of),
    aggregate("dcountif", "dcountif", 2..=3, distinct_count_of),
    aggregate("count_distinct", "count_distinct", 1..=1, distinct_count_of),
    aggregate("count_distinctif", "count_distinctif", 2..=2, distinct_count_of),
    aggregate("arg_max", "max", 1..=MANY, |call| row_of(call, Fold::Row(true), call.args)),
    aggregate("arg_min", "min", 1..=MANY, |call| row_of(call, Fold::Row(false), call.args)),
    aggregate("take_any", "any", 1..=MANY, |call| row_of(call, Fold::Any, call.args)),
    aggregate("take_anyif", "any", 2..=2, |call| row_of(call, Fold::Any, &call.args[..1])),
    aggregate("percentile", "percentile", 2..=2, percentiles_of),
    aggregate("percentiles", "percentile", 2..=MANY, percentiles_of),
    aggregate("percentiles_array", "percentiles", 2..=MANY, percentiles_of),
    aggregate("stdev", "stdev", 1..=1, |call| spread_of(call, |x| sqrt(var_sample(x)))),
    aggregate("stdevif", "stdevif", 2..=2, |call| spread_of(call, |x| sqrt(var_sample(x)))),
    aggregate("stdevp", "stdevp", 1..=1, |call| spread_of(call, |x| sqrt(var_pop(x)))),
    aggregate("variance", "variance", 1..=1, |call| spread_of(call, var_sample)),
    aggregate("varianceif", "varianceif", 2..=2, |call| spread_of(call, var_sample)),
    aggregate("variancep", "variancep", 1..=1, |call| spread_of(call, var_pop)),
    aggregate("make_list", "list", 1..=2, |call| items_of(call, false)),
    aggregate("make_list_if", "list", 2..=3, |call| items_of(call, false)),
    aggregate("make_set", "set", 1..=2, |call| items_of(call, true)),
    aggregate("make_set_if", "set", 2..=3, |call| items_of(call, true)),
    aggregate("make_bag", "bag", 1..=1, |call| {
        call.folded(Fold::Bag, call.value()?.to(&ColumnType::Dynamic)?)
    }),
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    AGGREGATES.iter().map(|aggregate| aggregate.name)
}

pub(super) fn find(name: &str) -> Option<&'static Aggregate> {
    AGGREGATES.iter().find(|aggregate| aggregate.name == name)
}

/// Whether the result shows the order of the rows.
pub(super) fn follows_order(aggregate: &Expr) -> bool {
    matches!(aggregate, Expr::AggregateFunction(call) if call.func.name().starts_with("make_"))
}

impl Aggregate {
    pub(super) fn default_name(&self, args: &[kql::Expr]) -> String {
        let argument = args.first().filter(|_| self.name != "countif").and_then(inherited_name);
        format!("{}_{}", self.prefix, argument.unwrap_or_default())
    }
}

/// The columns that an aggregate gives, each with its default name.
pub(super) struct Results {
    pub(super) columns: Vec<(Option<String>, Scalar)>,
    /// `None` if partial results cannot be combined.
    pub(super) fold: Option<Fold>,
}

/// An aggregate whose result over several partial results is that over all of their rows.
#[derive(Clone)]
pub(super) enum Fold {
    Sum,
    /// The greatest, or the least.
    Extreme(bool),
    /// The row with the greatest first value, or the least.
    Row(bool),
    /// Any row, if it can be one whose first value is not empty.
    Any,
    Items(Collect),
    Bag,
    /// A sum and a count, whose quotient is the result.
    Average,
    /// A set, whose size is the result.
    Distinct,
}

const ALL_DISTINCT: Collect = Collect { is_distinct: true, flattens: true, most_items: usize::MAX };

/// Field `index` of the struct `row`, which holds `like`.
pub(super) fn field_of(row: Expr, index: usize, like: Scalar) -> Scalar {
    Scalar { expr: get_field(row, field_name(index)), ..like }.never_null_text()
}

impl Fold {
    /// Aggregates `values`, which are partial results if `combines`.
    pub(super) fn apply(
        &self,
        grouping: &Grouping,
        mut values: Vec<Scalar>,
        combines: bool,
    ) -> Result<Vec<Scalar>> {
        let exprs = || values.iter().map(|value| value.expr.clone());
        let fields = |row: Expr, skipped: usize| {
            let row = grouping.aggregate(row);
            Ok(values
                .iter()
                .cloned()
                .zip(skipped..)
                .map(|(like, index)| field_of(row.clone(), index, like))
                .collect())
        };
        let collected = |how: Collect| {
            grouping.aggregate(
                Collect { flattens: how.flattens || combines, ..how }.call(values[0].expr.clone()),
            )
        };
        let expr = match *self {
            Self::Sum | Self::Average => {
                return values.into_iter().map(|value| total(grouping, value)).collect();
            }
            Self::Row(is_max) => return fields(arg_extreme(is_max, exprs().collect()), 0),
            Self::Any => {
                let rank = Scalar::new(
                    (!functions::is_empty(values[0].clone())?).is_true(),
                    ColumnType::Bool,
                    values[0].span,
                );
                return fields(
                    arg_extreme(
                        true,
                        [rank.as_kind(&ColumnType::Long)].into_iter().chain(exprs()).collect(),
                    ),
                    1,
                );
            }
            Self::Extreme(is_max) => {
                let Scalar { expr, kind, .. } = &values[0];
                grouping.aggregate(extreme(is_max).call(vec![if *kind == ColumnType::Real {
                    without_nan(expr)?
                } else {
                    expr.clone()
                }]))
            }
            Self::Items(how) => collected(how),
            Self::Distinct => collected(ALL_DISTINCT),
            Self::Bag => {
                let bags = Scalar {
                    expr: grouping.aggregate(
                        Collect { flattens: false, ..ALL_DISTINCT }.call(values[0].expr.clone()),
                    ),
                    ..values.remove(0)
                };
                let merged = RowFunction::new("make_bag", |row| {
                    Some(object_of(
                        json::items(row.text(0)?)?.into_iter().filter_map(json::entries).flatten(),
                    ))
                });
                return Ok(vec![Scalar::computed(
                    merged,
                    vec![bags.clone()],
                    ColumnType::Dynamic,
                    bags.span,
                )?]);
            }
        };
        Ok(vec![Scalar { expr, ..values.remove(0) }.never_null_text()])
    }

    /// The aggregate's results, from its combined partial ones.
    pub(super) fn finish(&self, mut parts: Vec<Scalar>) -> Result<Vec<Scalar>> {
        Ok(match self {
            Self::Average => {
                vec![arithmetic::binary(parts.remove(0), BinaryOp::Divide, parts.remove(0))?]
            }
            Self::Distinct => {
                let (size, span) = (
                    RowFunction::new("array_length", |row| {
                        Some(json::items(row.text(0)?)?.len().into())
                    }),
                    parts[0].span,
                );
                vec![Scalar::computed(size, parts, ColumnType::Long, span)?]
            }
            _ => parts,
        })
    }
}

fn total(grouping: &Grouping, value: Scalar) -> Result<Scalar> {
    let kind = match value.kind.clone() {
        ColumnType::Int => ColumnType::Long,
        ColumnType::Decimal { precision, scale } => {
            ColumnType::Decimal { precision: precision.max(38), scale }
        }
        kind => kind,
    };
    let zero = lit(ScalarValue::new_zero(&query_type(&kind))?);
    Ok(Scalar::new(
        coalesce(vec![grouping.aggregate(sum(value.as_kind(&kind))), zero]),
        kind,
        value.span,
    ))
}

/// A call whose number of arguments has been checked.
pub(super) struct Call<'a> {
    pub(super) scope: &'a Scope<'a>,
    pub(super) grouping: &'a Grouping,
    /// The names of the `by` columns.
    pub(super) keys: &'a [String],
    pub(super) aggregate: &'static Aggregate,
    pub(super) args: &'a [kql::Expr],
    pub(super) span: Span,
    pub(super) is_partial: bool,
}

impl Call<'_> {
    fn is_conditional(&self) -> bool {
        self.aggregate.name.ends_with("if")
    }

    /// `value`, and null in rows that fail the call's condition.
    fn where_wanted(&self, value: Scalar) -> Result<Scalar> {
        match self.args.get(1).or(self.args.first()).filter(|_| self.is_conditional()) {
            Some(condition) => Ok(value.only_if(self.scope.scalar(condition)?.condition()?)),
            None => Ok(value),
        }
    }

    fn value(&self) -> Result<Scalar> {
        self.where_wanted(self.scope.scalar(&self.args[0])?)
    }

    fn summable(&self) -> Result<Scalar> {
        self.value()?.require("a number or a timespan", |value| {
            value.is_number() || matches!(value.kind, ColumnType::Timespan(_))
        })
    }

    fn one(&self, value: Scalar, fold: Option<Fold>) -> Result<Results> {
        Ok(Results { columns: vec![(Some(self.aggregate.default_name(self.args)), value)], fold })
    }

    fn folded(&self, fold: Fold, value: Scalar) -> Result<Results> {
        self.one(fold.apply(self.grouping, vec![value], false)?.remove(0), Some(fold))
    }

    fn counted(&self, aggregate: Expr) -> Scalar {
        Scalar::new(self.grouping.aggregate(aggregate), ColumnType::Long, self.span)
    }
}

/// As in Kusto's own example, `count(x)` counts nulls too.
fn count_of(call: &Call) -> Result<Results> {
    call.scope.scalars(call.args)?;
    call.one(
        call.counted(count(call.where_wanted(Scalar::long(1, call.span))?.expr)),
        Some(Fold::Sum),
    )
}

fn average_of(call: &Call) -> Result<Results> {
    let value = call.summable()?;
    let value = if value.is_number() { value.to(&ColumnType::Real)? } else { value };
    if value.is_number() && !call.is_partial {
        let average =
            coalesce(vec![call.grouping.aggregate(avg(value.expr.clone())), lit(f64::NAN)]);
        return call.one(Scalar { expr: average, ..value }, None);
    }
    let parts = vec![total(call.grouping, value.clone())?, call.counted(count(value.expr))];
    if !call.is_partial {
        return call.one(Fold::Average.finish(parts)?.remove(0), None);
    }
    let names = [call.aggregate.default_name(call.args), "$count".to_owned()].map(Some);
    Ok(Results { columns: names.into_iter().zip(parts).collect(), fold: Some(Fold::Average) })
}

fn extreme_of(call: &Call, is_max: bool) -> Result<Results> {
    let value = call.value()?.ordered()?;
    // The empty string of a part without rows would win.
    let combines = is_max || !call.is_conditional() || !value.kind.is_text();
    call.folded(Fold::Extreme(is_max), value)
        .map(|results| Results { fold: results.fold.filter(|_| combines), ..results })
}

/// It is exact, so the accuracy that `dcount` may be given is not needed.
fn distinct_count_of(call: &Call) -> Result<Results> {
    let value = call.scope.scalar(&call.args[0])?.ordered()?;
    match call.is_partial {
        true => call.folded(Fold::Distinct, call.where_wanted(value.to(&ColumnType::Dynamic)?)?),
        false => call.one(call.counted(count_distinct(call.where_wanted(value)?.expr)), None),
    }
}

fn row_of(call: &Call, fold: Fold, args: &[kql::Expr]) -> Result<Results> {
    let (scope, mut names, mut values) = (call.scope, Vec::new(), Vec::new());
    for arg in args {
        if arg.kind != ExprKind::Star {
            names.push(
                inherited_name(arg)
                    .or(names.is_empty().then(|| format!("{}_", call.aggregate.prefix))),
            );
            values.push(call.where_wanted(scope.scalar(arg)?)?);
            continue;
        }
        let is_named = |name: &String| {
            call.keys.contains(name)
                || args.iter().any(|arg| matches!(&arg.kind, ExprKind::Name(own) if own == name))
        };
        for other in scope.columns.columns.iter().filter(|column| !is_named(&column.name)) {
            names.push(Some(other.name.clone()));
            values.push(scope.column(&other.name, arg.span)?);
        }
    }
    match (values.first(), &fold) {
        (None, _) => return Err(wrong(call.span, "`*` stands for no column here")),
        (Some(first), Fold::Row(_)) => drop(first.clone().ordered()?),
        _ => {}
    }
    Ok(Results {
        columns: names.into_iter().zip(fold.apply(call.grouping, values, false)?).collect(),
        fold: Some(fold),
    })
}

/// The nearest rank, exactly.
fn percentiles_of(call: &Call) -> Result<Results> {
    let value = call
        .value()?
        .require("a number or a time", |value| value.is_number() || value.is_time())?;
    let (all, name) = (
        call.grouping.aggregate(array_agg(value.expr.clone())),
        call.aggregate.default_name(call.args),
    );
    let mut columns = Vec::new();
    for percent in call.scope.constants(&call.args[1..])? {
        let number = Some(percent.constant_real()?).filter(|number| (0.0..=100.0).contains(number));
        let number = number.ok_or_else(|| wrong(percent.span, "a percentile is from 0 to 100"))?;
        let found = Scalar {
            expr: nearest_rank(all.clone(), query_type(&value.kind), number),
            ..value.clone()
        };
        columns.push((Some(format!("{name}_{}", number.to_string().replace('.', "_"))), found));
    }
    if call.aggregate.name != "percentiles_array" {
        return Ok(Results { columns, fold: None });
    }
    let items = columns
        .into_iter()
        .map(|(_, value)| value.to(&ColumnType::Dynamic))
        .collect::<Result<Vec<_>>>()?;
    let pack = RowFunction::new("pack_array", |row| {
        Some(array_of((0..row.len()).map(|item| row.text(item).unwrap_or("null"))))
    });
    call.one(Scalar::computed(pack, items, ColumnType::Dynamic, call.span)?, None)
}

fn spread_of(call: &Call, spread: fn(Expr) -> Expr) -> Result<Results> {
    use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
    let value = call.value()?.require("a number", Scalar::is_number)?.to(&ColumnType::Real)?;
    let group = |expr| {
        Ok(if let Expr::AggregateFunction(_) = expr {
            Transformed::yes(call.grouping.aggregate(expr))
        } else {
            Transformed::no(expr)
        })
    };
    call.one(
        Scalar {
            expr: coalesce(vec![
                spread(value.expr.clone()).transform_down(group).data()?,
                lit(0.0),
            ]),
            ..value
        },
        None,
    )
}

/// A set takes the items of an array, and a list the array itself.
fn items_of(call: &Call, is_distinct: bool) -> Result<Results> {
    let limit = call
        .args
        .get(1 + usize::from(call.is_conditional()))
        .map(|limit| call.scope.row_count(limit));
    let how = Collect {
        is_distinct,
        flattens: is_distinct,
        most_items: limit.transpose()?.unwrap_or(MOST_ITEMS).min(MOST_ITEMS),
    };
    call.folded(
        Fold::Items(how),
        call.where_wanted(call.scope.scalar(&call.args[0])?.to(&ColumnType::Dynamic)?)?,
    )
}
