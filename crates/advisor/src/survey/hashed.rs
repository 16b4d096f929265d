//! A block of one column, with its values hashed as a key with the default seed would hash them.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringViewArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use xxhash_rust::xxh64::xxh64;

use crate::Result;

pub(crate) struct Hashed {
    /// The rows' values, or if there are `codes`, the dictionary's.
    values: Values,
    hashes: Vec<u64>,
    codes: Option<ScalarBuffer<i32>>,
    nulls: Option<NullBuffer>,
    rows: usize,
}

enum Values {
    Text(StringViewArray),
    Integers(Int64Array),
}

/// Some rows with one value.
#[derive(Clone, Copy)]
pub(crate) struct Occurrence {
    pub(crate) hash: u64,
    pub(crate) rows: u64,
    /// Where [`Hashed::label`] finds the value.
    pub(crate) index: usize,
}

impl Hashed {
    pub(crate) fn of(array: &ArrayRef) -> Result<Self> {
        Self::with_seed(array, 1)
    }

    pub(crate) fn with_seed(array: &ArrayRef, seed: u64) -> Result<Self> {
        let coded = array.as_dictionary_opt::<Int32Type>();
        let distinct = coded.map_or(array, |coded| coded.values());
        let (hashes, values) = if distinct.data_type().is_string() {
            let text = cast(distinct, &DataType::Utf8View)?.as_string_view().clone();
            (text.bytes_iter().map(|bytes| xxh64(bytes, seed)).collect(), Values::Text(text))
        } else {
            let integers = cast(distinct, &DataType::Int64)?.as_primitive::<Int64Type>().clone();
            (
                integers.values().iter().map(|n| xxh64(&n.to_le_bytes(), seed)).collect(),
                Values::Integers(integers),
            )
        };
        let (codes, nulls) =
            (coded.map(|coded| coded.keys().values().clone()), array.nulls().cloned());
        Ok(Self {
            values,
            hashes,
            codes,
            nulls: nulls.filter(|nulls| nulls.null_count() > 0),
            rows: array.len(),
        })
    }

    pub(crate) fn nulls(&self) -> u64 {
        self.nulls.as_ref().map_or(0, |nulls| nulls.null_count() as u64)
    }

    /// `None` for a null.
    pub(crate) fn hash(&self, row: usize) -> Option<u64> {
        let is_valid = self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        is_valid.then(|| self.hashes[self.codes.as_ref().map_or(row, |codes| codes[row] as usize)])
    }

    /// Every row that is not null, once. With a dictionary, the rows of each entry come together.
    pub(crate) fn occurrences(&self, mut visit: impl FnMut(Occurrence)) {
        let valid = (0..self.rows)
            .filter(|&row| self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
        let Some(codes) = &self.codes else {
            return valid
                .for_each(|index| visit(Occurrence { hash: self.hashes[index], rows: 1, index }));
        };
        let mut counts = vec![0_u32; self.hashes.len()];
        valid.for_each(|row| counts[codes[row] as usize] += 1);
        for (index, (&hash, rows)) in
            self.hashes.iter().zip(counts).enumerate().filter(|(_, (_, rows))| *rows > 0)
        {
            visit(Occurrence { hash, rows: rows.into(), index });
        }
    }

    /// A value as people read it, cut to 100 bytes.
    pub(crate) fn label(&self, index: usize) -> Box<str> {
        match &self.values {
            Values::Text(text) => {
                text.value(index)[..text.value(index).floor_char_boundary(100)].into()
            }
            Values::Integers(integers) => integers.value(index).to_string().into(),
        }
    }
}
