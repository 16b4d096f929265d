//! Column statistics from Arrow arrays, and the rule for shortening text bounds.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{self, cast};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use windrow_model::{ColumnStats, ColumnType, Value};

use crate::Result;

/// Long enough for a guid with a prefix, short enough to keep page indexes small.
const BOUND_BYTES: usize = 64;

/// Text that is at most `text`, and short.
pub(crate) fn lower_bound(text: &str) -> &str {
    &text[..text.floor_char_boundary(BOUND_BYTES)]
}

/// Text that is at least `text`, and short: a prefix with its last character raised.
pub(crate) fn upper_bound(text: &str) -> String {
    let mut prefix = lower_bound(text).to_owned();
    if prefix.len() == text.len() {
        return prefix;
    }
    while let Some(last) = prefix.pop() {
        if let Some(raised) = (last..=char::MAX).nth(1) {
            prefix.push(raised);
            return prefix;
        }
    }
    text.to_owned()
}

/// The statistics of `array`, which has `kind`'s Arrow type, by plain library calls. The fast
/// encoders compute the same as they go, but for shortening text, and `verify` holds them to this.
pub(crate) fn stats_of(array: &ArrayRef, kind: &ColumnType) -> Result<ColumnStats> {
    let mut stats = ColumnStats {
        nulls: array.logical_null_count() as u64,
        original_size: array.to_data().get_slice_memory_size()? as u64,
        ..ColumnStats::default()
    };
    let exact = |min: i128, max: i128| (Value::Exact(min), Value::Exact(max));
    stats.bounds = match array.data_type() {
        DataType::Utf8 => {
            let text = array.as_string::<i32>();
            let bounds = compute::min_string(text).zip(compute::max_string(text));
            bounds.map(|(min, max)| (Value::Text(min.to_owned()), Value::Text(max.to_owned())))
        }
        DataType::Float64 => {
            let values = || array.as_primitive::<Float64Type>().iter().flatten();
            stats.has_nan = values().any(f64::is_nan);
            let numbers = || values().filter(|value| !value.is_nan());
            let bounds = numbers().reduce(f64::min).zip(numbers().reduce(f64::max));
            bounds.map(|(min, max)| (Value::Real(min), Value::Real(max)))
        }
        DataType::Decimal128(..) => {
            let digits = array.as_primitive::<Decimal128Type>();
            compute::min(digits).zip(compute::max(digits)).map(|(min, max)| exact(min, max))
        }
        DataType::Boolean
        | DataType::Int32
        | DataType::Int64
        | DataType::Timestamp(..)
        | DataType::Duration(_) => {
            let integers = cast(array, &DataType::Int64)?;
            let integers = integers.as_primitive::<Int64Type>();
            let scaled = |value: i64| i128::from(value) * kind.value_scale();
            stats.has_nanos = kind.is_datetime()
                && integers.iter().flatten().any(|value| scaled(value) % 1_000 != 0);
            let bounds = compute::min(integers).zip(compute::max(integers));
            bounds.map(|(min, max)| exact(scaled(min), scaled(max)))
        }
        _ => None,
    };
    Ok(stats)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortened_bounds_still_enclose_the_text() {
        let highest = char::MAX.to_string();
        for text in ["a".repeat(200), "é".repeat(99), "\u{D7FF}".repeat(50), highest.repeat(50)] {
            assert!(lower_bound(&text) <= text.as_str() && text <= upper_bound(&text));
        }
        assert_eq!(upper_bound(&"a".repeat(200)), "a".repeat(63) + "b");
        assert_eq!(upper_bound("short"), "short");
    }
}
