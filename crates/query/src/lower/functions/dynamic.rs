//! Functions of arrays and property bags. Given anything else, each gives null.

use std::cmp::Ordering;
use std::collections::HashSet;

use datafusion::functions::core::expr_fn::get_field;
use itertools::Itertools;
use windrow_kql::Span;
use windrow_model::json::{entries, items, member};
use windrow_model::{ColumnType, Timespan, Timestamp};

use super::{Call, Function, by_row, special};
use crate::functions::lists::MOST_ITEMS;
use crate::functions::{Row, RowFunction, Value, array_of, object_of};
use crate::lower::Result;
use crate::lower::scalar::Scalar;

pub(super) const FUNCTIONS: &[Function] = &[
    by_row("array_length", "d>l", |row| Some(array(row, 0)?.len().into())),
    by_row("array_concat", "d*>d", |row| Some(array_of(arrays(row)?.concat()))),
    by_row("array_reverse", "d>d", |row| Some(array_of(array(row, 0)?.into_iter().rev()))),
    by_row("array_slice", "dll>d", |row| {
        let all = array(row, 0)?;
        let [first, last] =
            [row.long(1)?, row.long(2)?].map(|at| if at < 0 { at + all.len() as i64 } else { at });
        Some(array_of(
            all.iter().zip(0..).filter(|(_, at)| (first..=last).contains(at)).map(|(item, _)| item),
        ))
    }),
    by_row("array_index_of", "dd>l", |row| Some(position(row)?.map_or(-1, |at| at as i64).into())),
    by_row("array_sum", "d>r", |row| {
        Some(
            array(row, 0)?
                .into_iter()
                .filter(|item| *item != "null")
                .map(|item| item.parse::<f64>().ok())
                .sum::<Option<f64>>()?
                .into(),
        )
    }),
    by_row("array_sort_asc", "d>d", |row| sorted(row, false)),
    by_row("array_sort_desc", "d>d", |row| sorted(row, true)),
    by_row("set_has_element", "dd>b", |row| Some(position(row)?.is_some().into())),
    by_row("set_union", "dd*>d", |row| Some(array_of(arrays(row)?.concat().into_iter().unique()))),
    by_row("set_intersect", "dd*>d", |row| {
        filtered(row, |others, item| others.iter().all(|other| other.contains(item)))
    }),
    by_row("set_difference", "dd*>d", |row| {
        filtered(row, |others, item| !others.iter().any(|other| other.contains(item)))
    }),
    by_row("pack_array", "d*>d", |row| {
        Some(array_of((0..row.len()).map(|item| row.text(item).unwrap_or("null"))))
    }),
    by_row("bag_pack", "dd*>d", pack),
    by_row("pack", "dd*>d", pack),
    special("pack_all", 0..=0, pack_all),
    by_row("bag_keys", "d>d", |row| {
        Some(array_of(
            entries(row.text(0)?)?.into_iter().map(|(key, _)| Value::from(key).into_json()),
        ))
    }),
    by_row("bag_has_key", "ds>b", |row| {
        Some(row.text(0).and_then(|bag| member(bag, row.text(1)?)).is_some().into())
    }),
    by_row("bag_merge", "dd*>d", |row| {
        Some(object_of((0..row.len()).filter_map(|bag| entries(row.text(bag)?)).flatten()))
    }),
    by_row("bag_remove_keys", "dd>d", |row| {
        let keys: Vec<_> =
            array(row, 1)?.into_iter().filter_map(windrow_model::json::string).collect();
        Some(object_of(
            entries(row.text(0)?)?
                .into_iter()
                .filter(|(key, _)| keys.iter().all(|gone| gone != key)),
        ))
    }),
    by_row("range", "vv|v>d", range),
];

fn array(row: Row<'_>, argument: usize) -> Option<Vec<&str>> {
    items(row.text(argument)?)
}

/// Of the arguments that are not null.
fn arrays(row: Row<'_>) -> Option<Vec<Vec<&str>>> {
    (0..row.len())
        .filter_map(|argument| row.text(argument))
        .map(items)
        .collect::<Option<Vec<_>>>()
        .filter(|all| !all.is_empty())
}

/// Where the second argument is in the first, if that is an array. 1 and 1.0 are the same.
fn position(row: Row<'_>) -> Option<Option<usize>> {
    let wanted = row.text(1).unwrap_or("null");
    let is_same = |item: &&str| *item == wanted || compare(item, wanted) == Some(Ordering::Equal);
    Some(array(row, 0)?.iter().position(is_same))
}

/// `None` unless both are numbers, strings or bools.
fn compare(a: &str, b: &str) -> Option<Ordering> {
    match (Value::inside(a)?, Value::inside(b)?) {
        (Value::Long(a), Value::Long(b)) => Some(a.cmp(&b)),
        (Value::Text(a), Value::Text(b)) => Some(a.cmp(&b)),
        (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(&b)),
        (a @ (Value::Long(_) | Value::Real(_)), b @ (Value::Long(_) | Value::Real(_))) => {
            a.real()?.partial_cmp(&b.real()?)
        }
        _ => None,
    }
}

/// Nulls go last. An array of several types has no order.
fn sorted(row: Row<'_>, descends: bool) -> Option<Value<'_>> {
    let (nulls, mut values): (Vec<_>, Vec<_>) =
        array(row, 0)?.into_iter().partition(|item| *item == "null");
    values.iter().try_for_each(|value| compare(values[0], value).map(drop))?;
    values.sort_by(|a, b| {
        if descends { compare(b, a) } else { compare(a, b) }.unwrap_or(Ordering::Equal)
    });
    Some(array_of(values.into_iter().chain(nulls)))
}

/// The distinct items of the first array that `keeps` holds for, given the other arrays.
fn filtered<'a>(row: Row<'a>, keeps: fn(&[HashSet<&str>], &str) -> bool) -> Option<Value<'a>> {
    let others: Vec<HashSet<&str>> =
        (1..row.len()).map(|other| array(row, other).into_iter().flatten().collect()).collect();
    Some(array_of(array(row, 0)?.into_iter().unique().filter(|item| keeps(&others, item))))
}

fn pack(row: Row<'_>) -> Option<Value<'_>> {
    let entry =
        |key| Some((row.get(key)?.into_text().into_owned(), row.text(key + 1).unwrap_or("null")));
    Some(object_of((0..row.len()).step_by(2).filter_map(entry)))
}

fn pack_all(call: &Call) -> Result<Scalar> {
    let mut args = Vec::new();
    for column in &call.scope.columns.columns {
        args.extend([
            Scalar::text(&column.name, call.span),
            call.scope.column(&column.name, call.span)?.to(&ColumnType::Dynamic)?,
        ]);
    }
    Scalar::computed(RowFunction::new("pack_all", pack), args, ColumnType::Dynamic, call.span)
}

/// From the first argument to the second, by the third or else by 1 or by an hour.
fn range(row: Row<'_>) -> Option<Value<'_>> {
    fn exact<'a>(
        from: i128,
        to: i128,
        step: i128,
        value: fn(i128) -> Value<'a>,
    ) -> Option<Value<'a>> {
        let count =
            if (to - from) * step.signum() < 0 { 0 } else { (to - from).checked_div(step)? + 1 };
        Some(array_of(
            (0..count).take(MOST_ITEMS).map(|number| value(from + number * step).into_json()),
        ))
    }

    let span = || if row.len() > 2 { row.span(2) } else { Some(Timespan::hours(1)) };
    match (row.get(0)?, row.get(1)?, row.get(2)) {
        (Value::Time(from), Value::Time(to), _) => {
            exact(from.0, to.0, span()?.0, |at| Timestamp(at).into())
        }
        (Value::Span(from), Value::Span(to), _) => {
            exact(from.0, to.0, span()?.0, |at| Timespan(at).into())
        }
        (Value::Long(from), Value::Long(to), None | Some(Value::Long(_))) => {
            exact(from.into(), to.into(), row.long_or(2, 1)?.into(), |at| (at as i64).into())
        }
        (from, to, step) => {
            let (from, step) = (from.real()?, step.map_or(Some(1.0), |step| step.real())?);
            let last =
                Some(((to.real()? - from) / step).floor()).filter(|last| last.is_finite())? as i64;
            Some(array_of(
                (0..=last)
                    .take(MOST_ITEMS)
                    .map(|number| Value::from(from + number as f64 * step).into_json()),
            ))
        }
    }
}

/// `value[index]` and `value.name`. A negative position counts from the end.
pub(in crate::lower) fn index(value: Scalar, index: Scalar, span: Span) -> Result<Scalar> {
    let value = value
        .require("a dynamic value (a column with a dot in its name is ['a.b'])", |value| {
            value.kind.is_dynamic() || value.kind == ColumnType::Null
        })?;
    if let (ColumnType::Struct(fields), Ok(name)) = (&value.kind, index.constant_text())
        && let Some(field) = fields.iter().find(|field| field.name == name)
    {
        let inner = Scalar::new(get_field(value.expr, name), field.kind.clone(), span);
        return match field.kind {
            ColumnType::String => Scalar {
                expr: datafusion::logical_expr::cast(
                    inner.expr,
                    arrow::datatypes::DataType::Utf8View,
                ),
                ..inner
            }
            .to(&ColumnType::Dynamic),
            _ if field.kind.is_nested() => Ok(inner),
            _ => inner.to(&ColumnType::Dynamic),
        };
    }
    let found = RowFunction::new("index", |row| {
        let json = row.text(0)?;
        let index = match row.get(1)? {
            Value::Json(_) => Value::inside(row.text(1)?)?,
            plain => plain,
        };
        Value::dynamic(match index {
            Value::Text(key) => member(json, &key)?,
            Value::Long(at) => {
                let all = items(json)?;
                *all.get(usize::try_from(if at < 0 { at + all.len() as i64 } else { at }).ok()?)?
            }
            _ => return None,
        })
    });
    let index = index.require("a string or an integer", |index| {
        index.is_integer() || index.kind.is_stored_as_text()
    })?;
    Scalar::computed(found, vec![value.to(&ColumnType::Dynamic)?, index], ColumnType::Dynamic, span)
}
