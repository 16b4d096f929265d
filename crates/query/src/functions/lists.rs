//! Functions between dynamic values and Arrow lists, for `mv-expand`, `make-series` and percentiles.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, LargeStringArray, LargeStringBuilder, ListArray, ListBuilder,
    UInt32Array,
};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use windrow_model::json;

use super::{Kernel, array_of, object_of};

/// Kusto's limit on the length of an array that a query makes.
pub(crate) const MOST_ITEMS: usize = 1 << 20;

/// The first `limit` rows that `mv-expand` makes of a dynamic value. A null or a scalar makes one.
pub(crate) fn expanded(value: Expr, bags_as_pairs: bool, limit: usize) -> Expr {
    let entry = move |(key, value): (String, &str)| match bags_as_pairs {
        true => array_of([&*serde_json::Value::from(key).to_string(), value]).into_json(),
        false => object_of([(key, value)]).into_json(),
    };
    let kernel = Kernel::on_arrays(
        "mv-expand",
        (bags_as_pairs, limit),
        DataType::new_list(DataType::LargeUtf8, true),
        move |args| {
            let mut lists = ListBuilder::new(LargeStringBuilder::new());
            for value in args[0].as_string::<i64>().iter().map(|value| value.unwrap_or("null")) {
                match json::entries(value) {
                    Some(entries) => {
                        lists.append_value(entries.into_iter().take(limit).map(entry).map(Some))
                    }
                    None => {
                        let items = json::items(value)
                            .unwrap_or_else(|| vec![value])
                            .into_iter()
                            .take(limit);
                        lists.append_value(items.map(|item| (item != "null").then_some(item)));
                    }
                }
            }
            Ok(Arc::new(lists.finish()))
        },
    );
    kernel.call(vec![value])
}

/// The numbers from 0 for the longest of `lists`.
pub(crate) fn indexes(lists: Vec<Expr>) -> Expr {
    let kernel = Kernel::on_arrays(
        "with_itemindex",
        (),
        DataType::new_list(DataType::Int64, true),
        |args| {
            let longest = |row| {
                args.iter().map(|lists| lists.as_list::<i32>().value_length(row)).max().unwrap_or(0)
            };
            let each = (0..args[0].len()).map(|row| Some((0..longest(row).into()).map(Some)));
            Ok(Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(each)))
        },
    );
    kernel.call(lists)
}

/// The first and last step of a series. One that is not given is that of each series' own rows.
pub(crate) type Steps = (Option<i64>, Option<i64>);

/// A JSON array for each list of step numbers. A step has its item of `values`, or else what `fill`
/// gives, which `identity` stands for.
pub(crate) fn series(
    steps: Expr,
    values: Option<Expr>,
    bounds: Steps,
    identity: String,
    fill: impl Fn(i64) -> String + Send + Sync + 'static,
) -> Expr {
    let one = move |args: &[ArrayRef], row: usize| -> Result<String> {
        let lists: Vec<_> = args.iter().map(|lists| lists.as_list::<i32>().value(row)).collect();
        let steps = lists[0].as_primitive::<Int64Type>().values();
        let first = bounds.0.or(steps.iter().copied().min()).unwrap_or(0);
        let last = bounds.1.or(steps.iter().copied().max()).unwrap_or(-1);
        if last.saturating_sub(first) >= MOST_ITEMS as i64 {
            return exec_err!("a series would have over {MOST_ITEMS} steps; take longer ones");
        }
        let mut items: Vec<Option<&str>> = (first..=last).map(|_| None).collect();
        for (step, value) in
            steps.iter().zip(lists.get(1).into_iter().flat_map(|values| values.as_string::<i64>()))
        {
            items
                .get_mut(step.wrapping_sub(first) as usize)
                .into_iter()
                .for_each(|item| *item = value);
        }
        let items = items
            .into_iter()
            .zip(first..=last)
            .map(|(item, step)| item.map_or_else(|| fill(step).into(), std::borrow::Cow::from));
        Ok(array_of(items).into_json().into_owned())
    };
    let kernel =
        Kernel::on_arrays("make-series", (bounds, identity), DataType::LargeUtf8, move |args| {
            let each = (0..args[0].len()).map(|row| one(args, row).map(Some));
            Ok(Arc::new(each.collect::<Result<LargeStringArray>>()?))
        });
    kernel.call([steps].into_iter().chain(values).collect())
}

/// The least value of each list that has `percent` of the list at or below it. Nulls and NaN are left out.
pub(crate) fn nearest_rank(lists: Expr, kind: DataType, percent: f64) -> Expr {
    let kernel = Kernel::on_arrays("percentile", percent, kind, move |args| {
        let (lists, mut ranked) = (args[0].as_list::<i32>(), Vec::new());
        let sortable = |bits: i64| bits ^ ((bits >> 63) as u64 >> 1) as i64;
        let keys = match lists.values().data_type() {
            DataType::Float64 | DataType::Decimal128(..) | DataType::Decimal256(..) => {
                cast(lists.values(), &DataType::Float64)?
                    .as_primitive::<Float64Type>()
                    .unary_opt::<_, Int64Type>(|real| {
                        (!real.is_nan()).then(|| sortable(real.to_bits() as i64))
                    })
            }
            _ => cast(lists.values(), &DataType::Int64)?.as_primitive().clone(),
        };
        let chosen = lists.value_offsets().windows(2).map(|ends| {
            ranked.clear();
            ranked.extend(
                (ends[0] as usize..ends[1] as usize)
                    .filter(|at| keys.is_valid(*at))
                    .map(|at| (keys.value(at), at as u32)),
            );
            let rank = ((percent * ranked.len() as f64 / 100.0).ceil() as usize).max(1);
            (!ranked.is_empty())
                .then(|| ranked.select_nth_unstable_by_key(rank - 1, |(key, _)| *key).1.1)
        });
        Ok(take(lists.values(), &chosen.collect::<UInt32Array>(), None)?)
    });
    kernel.call(vec![lists])
}
