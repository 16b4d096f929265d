//! Ints, longs, times and reals: a dictionary if few are distinct, and otherwise deltas for
//! integers and plain bytes for reals.

use std::ops::Range;

use arrow::buffer::BooleanBuffer;
use parquet::basic::Encoding;
use parquet::file::statistics::Statistics;
use windrow_model::{ColumnStats, ColumnType, OriginId, TimeUnit, Value};

use super::chunk::{PageBounds, PageValues, code_width, put_codes, write_pages};
use super::dictionary::{Dictionary, Limit};
use super::{Encoded, Target, bits};
use crate::Result;
use crate::vectorized::{integer_range, vectorized};

/// With more distinct integers than this, codes are about as wide as deltas.
const MOST_CODED_INTEGERS: usize = 2048;

#[derive(Clone, Copy, PartialEq)]
enum Physical {
    Int32,
    Int64,
    Double,
}

impl Physical {
    fn plain(self, value: i64) -> Vec<u8> {
        value.to_le_bytes()[..self.width()].to_vec()
    }

    fn width(self) -> usize {
        if self == Self::Int32 { 4 } else { 8 }
    }

    /// The bounds as Parquet wants them: a zero is negative below and positive above.
    fn bounds(self, values: &[i64]) -> Option<(i64, i64)> {
        if self != Self::Double {
            return Some(integer_range(values)).filter(|(min, max)| min <= max);
        }
        let signed = |bound: i64, zero: f64| match sortable(bound) {
            bits if real(bits) == 0.0 => zero.to_bits() as i64,
            bits => bits,
        };
        let (min, max) = sortable_range(values);
        (min <= max).then(|| (signed(min, -0.0), signed(max, 0.0)))
    }
}

/// Maps a real's bits to an integer that sorts as the real does, with NaNs at both ends, and maps
/// that back again.
#[inline]
fn sortable(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

vectorized! {
    fn sortable_range(reals: &[i64]) -> (i64, i64) {
        let values = reals.iter().map(|&bits| sortable(bits));
        values.fold((i64::MAX, i64::MIN), |(min, max), value| (min.min(value), max.max(value)))
    }
}

fn real(bits: i64) -> f64 {
    f64::from_bits(bits as u64)
}

struct Numbers<'a> {
    physical: Physical,
    values: &'a [i64],
    dictionary: Option<Dictionary<i64>>,
    code_width: u32,
    page_bounds: Vec<i64>,
}

impl PageValues for Numbers<'_> {
    fn encoding(&self) -> Encoding {
        match (&self.dictionary, self.physical) {
            (Some(_), _) => Encoding::RLE_DICTIONARY,
            (None, Physical::Double) => Encoding::PLAIN,
            (None, _) => Encoding::DELTA_BINARY_PACKED,
        }
    }

    fn dictionary(&self) -> Option<(Vec<u8>, usize)> {
        let entries = &self.dictionary.as_ref()?.entries;
        let mut page = Vec::with_capacity(entries.len() * 8);
        for entry in entries {
            page.extend_from_slice(&entry.to_le_bytes()[..self.physical.width()]);
        }
        Some((page, entries.len()))
    }

    fn put(&mut self, range: Range<usize>, page: &mut Vec<u8>) -> PageBounds {
        let values = &self.values[range.clone()];
        match (&self.dictionary, self.physical) {
            (Some(coded), _) => put_codes(&coded.codes[range], self.code_width, page),
            (None, Physical::Double) => {
                page.extend(values.iter().flat_map(|bits| bits.to_le_bytes()))
            }
            (None, physical) => bits::put_deltas(values, physical == Physical::Int32, page),
        }
        let (min, max) = self.physical.bounds(values)?;
        self.page_bounds.extend([min, max]);
        Some((self.physical.plain(min), self.physical.plain(max)))
    }
}

/// One long in every row, which needs no memory for each.
struct Constant(i64);

impl PageValues for Constant {
    fn encoding(&self) -> Encoding {
        Encoding::RLE_DICTIONARY
    }

    fn dictionary(&self) -> Option<(Vec<u8>, usize)> {
        Some((Physical::Int64.plain(self.0), 1))
    }

    fn put(&mut self, values: Range<usize>, page: &mut Vec<u8>) -> PageBounds {
        page.push(1);
        bits::put_run(0, values.len(), 1, page);
        Some((Physical::Int64.plain(self.0), Physical::Int64.plain(self.0)))
    }
}

/// Encodes the origin column of a load. The catalog keeps no statistics for it.
pub(crate) fn origin(target: &Target, OriginId(value): OriginId, rows: usize) -> Result<Encoded> {
    let statistics = Statistics::int64(Some(value), Some(value), None, Some(0), false);
    let chunk =
        write_pages(target, &mut Constant(value), rows, None)?.finish(Some(statistics), None)?;
    Ok(Encoded { chunks: vec![chunk], stats: ColumnStats::default() })
}

/// Encodes a column of `rows` rows, whose values that are not null are `values`. Reals are bits.
pub(super) fn encode(
    target: &Target,
    values: &[i64],
    rows: usize,
    validity: Option<&BooleanBuffer>,
) -> Result<Encoded> {
    let kind = &target.column.kind;
    let (physical, most_entries) = match kind {
        ColumnType::Real => (Physical::Double, values.len() / 2),
        ColumnType::Int => (Physical::Int32, MOST_CODED_INTEGERS.min(values.len() / 8)),
        _ => (Physical::Int64, MOST_CODED_INTEGERS.min(values.len() / 8)),
    };
    let limit = Limit::new(most_entries.max(1), values.len());
    let dictionary = Dictionary::build(values, limit, |value| Some(value as u64), |value| value)
        .filter(|_| !values.is_empty());
    let code_width =
        dictionary.as_ref().map_or(0, |coded| code_width(&coded.codes, coded.entries.len()));
    let mut numbers = Numbers { physical, values, dictionary, code_width, page_bounds: Vec::new() };
    let chunk = write_pages(target, &mut numbers, rows, validity)?;

    let is_nan = |value: &i64| physical == Physical::Double && real(*value).is_nan();
    let has_nan = numbers.page_bounds.iter().any(is_nan);
    let candidates = if has_nan { values } else { &numbers.page_bounds };
    let bounds = physical
        .bounds(&candidates.iter().copied().filter(|value| !is_nan(value)).collect::<Vec<_>>());
    let nulls = (rows - values.len()) as u64;
    let (min, max) = bounds.unzip();
    let statistics = match physical {
        Physical::Int32 => Statistics::int32(
            min.map(|n| n as i32),
            max.map(|n| n as i32),
            None,
            Some(nulls),
            false,
        ),
        Physical::Int64 => Statistics::int64(min, max, None, Some(nulls), false),
        Physical::Double => {
            Statistics::double(min.map(real), max.map(real), None, Some(nulls), false)
        }
    };
    let value = |bound: i64| match physical {
        Physical::Double => Value::Real(real(bound)),
        _ => Value::Exact(i128::from(bound) * kind.value_scale()),
    };
    let stats = ColumnStats {
        nulls,
        bounds: bounds.map(|(min, max)| (value(min), value(max))),
        has_nan,
        has_nanos: *kind == ColumnType::Datetime(TimeUnit::Nanos)
            && values.iter().any(|n| n % 1_000 != 0),
        original_size: (rows * physical.width()) as u64,
    };
    // Parquet's bounds leave out NaN, and readers that skip by them then lose it.
    let chunk = chunk.finish((!has_nan).then_some(statistics), None)?;
    Ok(Encoded { chunks: vec![chunk], stats })
}
