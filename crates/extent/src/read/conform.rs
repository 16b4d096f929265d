//! Converting an array as a file stores it to a table column's type.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, make_array, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use arrow::error::ArrowError;
use windrow_model::ColumnType;

/// `array` with `kind`'s Arrow type, except that text stays in the form that it was read in. A
/// value that does not fit is an error and never a null.
pub(super) fn conform(array: ArrayRef, kind: &ColumnType) -> Result<ArrayRef, ArrowError> {
    let target = kind.arrow();
    match (array.data_type(), nanos_per_tick(array.data_type())) {
        (found, _) if *found == target => Ok(array),
        (DataType::Null, _) => Ok(new_null_array(&target, array.len())),
        (DataType::Utf8View | DataType::Dictionary(..), _) if kind.is_text() => Ok(array),
        (DataType::FixedSizeBinary(16), _) if kind.is_text() => Ok(guids_as_text(&array)),
        (_, Some(tick)) => convert_ticks(&array, tick, kind),
        _ => exact_cast(&array, &target),
    }
}

fn exact_cast(array: &ArrayRef, target: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(array, target, &CastOptions { safe: false, ..CastOptions::default() })
}

fn nanos_per_tick(data_type: &DataType) -> Option<i128> {
    match data_type {
        DataType::Date32 => Some(86_400_000_000_000),
        DataType::Date64 => Some(1_000_000),
        DataType::Timestamp(unit, _)
        | DataType::Duration(unit)
        | DataType::Time32(unit)
        | DataType::Time64(unit) => Some(match unit {
            TimeUnit::Second => 1_000_000_000,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1_000,
            TimeUnit::Nanosecond => 1,
        }),
        _ => None,
    }
}

/// Changes the unit of times by arithmetic alone: a zone is only a label on a UTC instant, and a
/// time without one is UTC. A coarser unit rounds down, and is chosen only where no digit is lost
/// or the user asked for rounding.
fn convert_ticks(array: &ArrayRef, tick: i128, kind: &ColumnType) -> Result<ArrayRef, ArrowError> {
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

fn guids_as_text(array: &ArrayRef) -> ArrayRef {
    let text = |bytes: &[u8]| uuid::Uuid::from_slice(bytes).ok().map(|guid| guid.to_string());
    Arc::new(array.as_fixed_size_binary().iter().map(|b| b.and_then(text)).collect::<StringArray>())
}
