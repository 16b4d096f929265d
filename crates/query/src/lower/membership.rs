//! `in`, `has_any` and `has_all`, over constants, arrays and subqueries.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};
use itertools::Itertools;
use windrow_kql::{self as kql, ListTest, TextMatch, TextTest};
use windrow_model::ColumnType;
use windrow_model::text::thousands;

use super::compare::{self, as_constant_of, equal, lower_case, read_as};
use super::names::Bound;
use super::naming::Outputs;
use super::scalar::Scalar;
use super::scope::{Scope, spread};
use super::summarize::Grouping;
use super::{Relation, Result, wrong};
use crate::functions::Kernel;

/// Kusto's limits.
const MOST_VALUES: usize = 1_000_000;
const MOST_NEEDLES: usize = 10_000;
/// A longer list would leave no partition out, and is a set that the optimizer does not look into.
const MOST_PRUNING_VALUES: usize = 10_000;

impl Scope<'_> {
    pub(super) fn membership(
        &self,
        value: Scalar,
        list: &[kql::Expr],
        test: ListTest,
    ) -> Result<Expr> {
        let mut items = Vec::new();
        for item in list {
            match self.value(item)? {
                Bound::Table(rows) => items
                    .extend(self.distinct_values(rows, item.span)?.into_iter().flat_map(spread)),
                Bound::Scalar(value) if value.kind.is_dynamic() && value.constant().is_none() => {
                    return Err(wrong(
                        item.span,
                        "Windrow does not support an array that differs by row here; use set_has_element()",
                    ));
                }
                Bound::Scalar(value) => items.extend(spread(Scalar { span: item.span, ..value })),
                Bound::Function(..) => {
                    return Err(wrong(item.span, "expected a value or a table here"));
                }
            }
        }
        let most =
            if let ListTest::HasAny | ListTest::HasAll = test { MOST_NEEDLES } else { MOST_VALUES };
        if items.len() > most {
            return Err(wrong(
                list[0].span,
                format!("this list has over {} values; use a join", thousands(most as u64)),
            ));
        }
        let has = |needle| {
            compare::text(
                value.clone(),
                TextTest { kind: TextMatch::Has, minds_case: false, negated: false },
                needle,
            )
        };
        match test {
            ListTest::HasAny => items
                .into_iter()
                .map(has)
                .process_results(|each| each.tree_reduce(Expr::or).unwrap_or(lit(false))),
            ListTest::HasAll => items
                .into_iter()
                .map(has)
                .process_results(|each| each.tree_reduce(Expr::and).unwrap_or(lit(true))),
            ListTest::EqualIgnoringCase => within(
                lower_case(value)?,
                items.into_iter().map(lower_case).collect::<Result<_>>()?,
            ),
            ListTest::Equal => within(
                items.first().map_or(Ok(value.clone()), |first| compare::like(value, first))?,
                items,
            ),
        }
    }

    /// Of the first column.
    fn distinct_values(&self, rows: Relation, span: kql::Span) -> Result<Vec<Scalar>> {
        let ((name, first), mut grouping) =
            (rows.all_columns().columns.swap_remove(0), Grouping::default());
        let first = if first.kind.is_nested() { first.to(&ColumnType::Dynamic)? } else { first };
        let outputs: Outputs = [(name, grouping.key(first))].into_iter().collect();
        let (arrays, kind) =
            self.first_column(grouping.apply(rows, outputs)?, MOST_VALUES + 1, span)?;
        let values = arrays.iter().flat_map(|array| {
            (0..array.len()).map(move |row| ScalarValue::try_from_array(array, row))
        });
        values.map(|value| Ok(Scalar::new(lit(value?), kind.clone(), span))).collect()
    }
}

/// `value in (list)`, which is an `or` of equalities.
fn within(value: Scalar, list: Vec<Scalar>) -> Result<Expr> {
    let (mut constants, mut others) = (Vec::new(), Vec::new());
    for item in list {
        let item = read_as(item, &value.kind)?;
        match as_constant_of(&item, &value.kind) {
            // A list compares reals by their bits, which tells the two zeros apart and finds NaN.
            Some(Expr::Literal(ScalarValue::Float64(Some(real)), _))
                if real == 0.0 || real.is_nan() =>
            {
                others.push(equal(value.clone(), item)?)
            }
            Some(constant) => constants.push(constant),
            None => others.push(equal(value.clone(), item)?),
        }
    }
    let listed = match constants.len() {
        0 => None,
        1..=MOST_PRUNING_VALUES if value.kind.is_text() => {
            Some(value.expr.clone().in_list(constants, false))
        }
        1..=MOST_PRUNING_VALUES => {
            Some(value.expr.clone().in_list(constants, false).and(value.expr.clone().is_not_null()))
        }
        _ => Some(in_set(
            value.expr.clone(),
            &ScalarValue::iter_to_array(constants.iter().filter_map(Expr::as_literal).cloned())?,
        )?),
    };
    Ok(listed.into_iter().chain(others).tree_reduce(Expr::or).unwrap_or(lit(false)))
}

fn in_set(value: Expr, set: &ArrayRef) -> Result<Expr> {
    let converter = RowConverter::new(vec![SortField::new(set.data_type().clone())])?;
    let rows = converter.convert_columns(std::slice::from_ref(set))?;
    let set: HashSet<Box<[u8]>, foldhash::fast::RandomState> =
        rows.iter().map(|row| row.data().into()).collect();
    let kernel = Kernel::on_arrays("in", uuid::Uuid::new_v4(), DataType::Boolean, move |args| {
        Ok(Arc::new(
            converter
                .convert_columns(args)?
                .iter()
                .map(|row| set.contains(row.data()))
                .collect::<BooleanArray>(),
        ))
    });
    Ok(kernel.call(vec![value]))
}
