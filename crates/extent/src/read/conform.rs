//! Converting an array as a file stores it to a table column's type.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, DurationMicrosecondArray, ListArray, MapArray, StringArray,
    StructArray, make_array, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Int64Type, IntervalMonthDayNanoType, IntervalUnit};
use arrow::error::ArrowError;
use windrow_model::json::{self, nanos_in};
use windrow_model::{Column, ColumnType};

type Result<T> = std::result::Result<T, ArrowError>;

const NANOS_IN_A_DAY: i128 = 86_400_000_000_000;

/// `array` with `kind`'s Arrow type, except that text stays in the form that it was read in. A
/// value that does not fit is an error and never a null.
pub fn conform(array: ArrayRef, kind: &ColumnType) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::Utf8View | DataType::Dictionary(..) if kind.is_stored_as_text() => Ok(array),
        _ => convert(array, kind),
    }
}

fn convert(array: ArrayRef, kind: &ColumnType) -> Result<ArrayRef> {
    let target = kind.arrow();
    match (array.data_type(), kind) {
        (found, _) if *found == target => Ok(array),
        (DataType::Null, _) => Ok(new_null_array(&target, array.len())),
        (DataType::Dictionary(_, values), _) => convert(exact_cast(&array, values)?, kind),
        (DataType::RunEndEncoded(_, values), _) => {
            convert(exact_cast(&array, values.data_type())?, kind)
        }
        (DataType::FixedSizeBinary(16), _) if kind.is_text() => Ok(guids_as_text(&array)),
        (DataType::FixedSizeBinary(12) | DataType::Interval(_), ColumnType::Timespan(_)) => {
            convert(intervals(&array)?, kind)
        }
        (found, ColumnType::Dynamic) if found.is_nested() => {
            let own = ColumnType::of_arrow(found).ok_or_else(|| unsupported(found))?;
            Ok(Arc::new(json::encode(&convert(array, &own)?)?))
        }
        (_, ColumnType::List(_) | ColumnType::Struct(_) | ColumnType::Map(..)) => {
            convert_nested(&array, kind)
        }
        (found, _) => match nanos_per_tick(found) {
            Some(tick) => convert_ticks(&array, tick, kind),
            None => exact_cast(&array, &target),
        },
    }
}

fn unsupported(found: &DataType) -> ArrowError {
    ArrowError::CastError(format!("type {found} cannot be stored"))
}

fn exact_cast(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, target, &CastOptions { safe: false, ..CastOptions::default() })
}

/// Fields match by name, and one that the array lacks is null.
fn convert_nested(array: &ArrayRef, kind: &ColumnType) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match (array.data_type(), kind, kind.arrow()) {
        (DataType::Struct(_), ColumnType::Struct(columns), DataType::Struct(fields)) => {
            let child =
                |Column { name, kind }: &Column| match array.as_struct().column_by_name(name) {
                    Some(child) => convert(child.clone(), kind),
                    None => Ok(new_null_array(&kind.arrow(), array.len())),
                };
            let children = columns.iter().map(child).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields, children, nulls)?)
        }
        (DataType::List(_), ColumnType::List(item), DataType::List(field)) => {
            let list = array.as_list::<i32>();
            let items = convert(list.values().clone(), item)?;
            Arc::new(ListArray::try_new(field, list.offsets().clone(), items, nulls)?)
        }
        (
            DataType::LargeList(item)
            | DataType::FixedSizeList(item, _)
            | DataType::ListView(item)
            | DataType::LargeListView(item),
            ..,
        ) => convert(exact_cast(array, &DataType::List(item.clone()))?, kind)?,
        (DataType::Map(..), ColumnType::Map(key, value), DataType::Map(field, _)) => {
            let (map, DataType::Struct(pair)) = (array.as_map(), field.data_type()) else {
                return Err(unsupported(field.data_type()));
            };
            let sides =
                vec![convert(map.keys().clone(), key)?, convert(map.values().clone(), value)?];
            let entries = StructArray::try_new(pair.clone(), sides, None)?;
            Arc::new(MapArray::try_new(field, map.offsets().clone(), entries, nulls, false)?)
        }
        (found, ..) => return Err(unsupported(found)),
    })
}

fn nanos_per_tick(data_type: &DataType) -> Option<i128> {
    match data_type {
        DataType::Date32 => Some(NANOS_IN_A_DAY),
        DataType::Date64 => Some(1_000_000),
        DataType::Timestamp(unit, _)
        | DataType::Duration(unit)
        | DataType::Time32(unit)
        | DataType::Time64(unit) => Some(nanos_in(*unit)),
        _ => None,
    }
}

/// Changes the unit of times by arithmetic alone: a zone is only a label on a UTC instant, and a
/// time without one is UTC. A coarser unit rounds down, and is chosen only where no digit is lost
/// or the user asked for rounding.
fn convert_ticks(array: &ArrayRef, tick: i128, kind: &ColumnType) -> Result<ArrayRef> {
    let ticks = exact_cast(array, &DataType::Int64)?;
    let ticks = ticks.as_primitive::<Int64Type>();
    let unit = kind.value_scale();
    let converted = if tick == unit {
        ticks.clone()
    } else if tick < unit {
        ticks.unary(|value| value.div_euclid(1_000))
    } else {
        let factor = (tick / unit) as i64;
        ticks.try_unary(|value| {
            let overflow = || ArrowError::CastError(format!("{value} is out of range for {kind}"));
            value.checked_mul(factor).ok_or_else(overflow)
        })?
    };
    Ok(make_array(converted.into_data().into_builder().data_type(kind.arrow()).build()?))
}

/// Arrow's intervals, or the months, days and milliseconds of Parquet's, as durations.
fn intervals(array: &ArrayRef) -> Result<ArrayRef> {
    let micros = |months: i64, days: i64, nanos: i128| {
        let nanos = i128::from(days) * NANOS_IN_A_DAY + nanos;
        let exact = i64::try_from(nanos / 1_000).ok().filter(|_| months == 0 && nanos % 1_000 == 0);
        exact.ok_or_else(|| {
            let problem = "an interval of months, or finer than a microsecond, is no timespan";
            ArrowError::CastError(problem.to_owned())
        })
    };
    let spans: Result<DurationMicrosecondArray> = match array.as_fixed_size_binary_opt() {
        Some(stored) => {
            let span = |bytes: &[u8]| {
                let part = |index: usize| i32::from_le_bytes(bytes.as_chunks().0[index]);
                micros(part(0).into(), part(1).into(), i128::from(part(2) as u32) * 1_000_000)
            };
            stored.iter().map(|bytes| bytes.map(span).transpose()).collect()
        }
        None => {
            let whole = exact_cast(array, &DataType::Interval(IntervalUnit::MonthDayNano))?;
            let parts = whole.as_primitive::<IntervalMonthDayNanoType>().iter();
            let spans = parts.map(|parts| {
                parts.map(|of| micros(of.months.into(), of.days.into(), of.nanoseconds.into()))
            });
            spans.map(Option::transpose).collect()
        }
    };
    Ok(Arc::new(spans?))
}

fn guids_as_text(array: &ArrayRef) -> ArrayRef {
    let text = |bytes: &[u8]| uuid::Uuid::from_slice(bytes).ok().map(|guid| guid.to_string());
    Arc::new(array.as_fixed_size_binary().iter().map(|b| b.and_then(text)).collect::<StringArray>())
}
