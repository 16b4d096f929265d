//! One column of a pass, decoded and split by partition, from which extents gather their rows.

use std::borrow::Cow;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::compute::interleave;
use arrow::datatypes::{ArrowNativeType, Int32Type};
use windrow_model::ColumnType;

use crate::Result;
use crate::encode::dictionary::{Dictionary, Limit};

/// A row of a pass: its block in the upper 16 bits, and its place there in the lower.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) struct Row(u32);

impl Row {
    pub(crate) fn new(block: usize, place: usize) -> Self {
        debug_assert!(block < 1 << 16 && place < 1 << 16);
        Self((block << 16 | place) as u32)
    }

    #[inline]
    fn block(self) -> usize {
        (self.0 >> 16) as usize
    }

    #[inline]
    fn place(self) -> usize {
        (self.0 & 0xFFFF) as usize
    }
}

pub(crate) struct DecodedColumn {
    blocks: Vec<ArrayRef>,
    /// Empty if no block has a null.
    nulls: Vec<Option<NullBuffer>>,
    pub(crate) values: Values,
}

/// Direct access to the kinds of column that have a fast encoder.
pub(crate) enum Values {
    Narrow(Vec<ScalarBuffer<i32>>),
    /// Longs and times, and reals as their bits.
    Wide(Vec<ScalarBuffer<i64>>),
    Text(TextBlocks),
    Other,
}

/// The rows of an extent that have a value in some column.
pub(crate) struct Present<'a> {
    pub(crate) rows: Cow<'a, [Row]>,
    /// A bit for every row of the extent, or `None` if all have a value.
    pub(crate) validity: Option<BooleanBuffer>,
}

impl DecodedColumn {
    pub(crate) fn new(kind: &ColumnType, blocks: Vec<ArrayRef>) -> Self {
        use ColumnType::{Datetime, Int, Long, Real, Timespan};
        let values = match kind {
            Int => Values::Narrow(blocks.iter().map(numbers).collect()),
            Long | Real | Datetime(_) | Timespan(_) => {
                Values::Wide(blocks.iter().map(numbers).collect())
            }
            text if text.is_text() => Values::Text(TextBlocks::new(&blocks)),
            _ => Values::Other,
        };
        let mut nulls = Vec::new();
        if blocks.iter().any(|block| block.null_count() > 0) {
            nulls.extend(blocks.iter().map(|block| block.nulls().cloned()));
        }
        Self { blocks, nulls, values }
    }

    pub(crate) fn present<'a>(&self, rows: &'a [Row]) -> Present<'a> {
        if self.nulls.is_empty() {
            return Present { rows: Cow::Borrowed(rows), validity: None };
        }
        let mut present = vec![Row::default(); rows.len()];
        let mut count = 0;
        let validity = BooleanBuffer::collect_bool(rows.len(), |index| {
            let row = rows[index];
            let valid = self.nulls[row.block()].as_ref().is_none_or(|n| n.is_valid(row.place()));
            present[count] = row;
            count += usize::from(valid);
            valid
        });
        present.truncate(count);
        Present { rows: Cow::Owned(present), validity: (count < rows.len()).then_some(validity) }
    }

    /// `rows` as one array, for any kind of column.
    pub(crate) fn gather(&self, rows: &[Row]) -> Result<ArrayRef> {
        let blocks: Vec<&dyn Array> = self.blocks.iter().map(AsRef::as_ref).collect();
        let places: Vec<_> = rows.iter().map(|row| (row.block(), row.place())).collect();
        Ok(interleave(&blocks, &places)?)
    }
}

/// The values of a fixed-width array, whatever its logical type.
pub(super) fn numbers<T: ArrowNativeType>(array: &ArrayRef) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

pub(crate) fn gather_numbers<T: ArrowNativeType + Into<i64>>(
    blocks: &[ScalarBuffer<T>],
    rows: &[Row],
) -> Vec<i64> {
    rows.iter().map(|row| blocks[row.block()][row.place()].into()).collect()
}

pub(crate) struct TextBlocks(Vec<TextBlock>);

struct TextBlock {
    /// The dictionary's if there are codes, and otherwise the rows' own.
    offsets: ScalarBuffer<i32>,
    bytes: Buffer,
    codes: Option<ScalarBuffer<i32>>,
    /// Added to a code, it numbers the entries of all of the column's dictionaries as one.
    first_entry: u64,
}

impl TextBlock {
    #[inline]
    fn entry(&self, index: usize) -> &[u8] {
        &self.bytes[self.offsets[index] as usize..self.offsets[index + 1] as usize]
    }
}

impl TextBlocks {
    fn new(arrays: &[ArrayRef]) -> Self {
        let mut blocks: Vec<TextBlock> = Vec::with_capacity(arrays.len());
        for array in arrays {
            let coded = array.as_dictionary_opt::<Int32Type>();
            let strings: &StringArray = coded.map_or(array, |coded| coded.values()).as_string();
            let offsets = strings.offsets().inner().clone();
            let first_entry = blocks.last().map_or(0, |last| {
                let is_same = last.offsets.ptr_eq(&offsets) && last.bytes.ptr_eq(strings.values());
                last.first_entry + if is_same { 0 } else { last.offsets.len() as u64 }
            });
            let codes = coded.map(|coded| coded.keys().values().clone());
            blocks.push(TextBlock { offsets, bytes: strings.values().clone(), codes, first_entry });
        }
        Self(blocks)
    }

    #[inline]
    pub(crate) fn get(&self, row: Row) -> &[u8] {
        let block = &self.0[row.block()];
        block.entry(block.codes.as_ref().map_or(row.place(), |codes| codes[row.place()] as usize))
    }

    /// The distinct values of `rows`, none of which is null, in ascending order. Where the source
    /// has a dictionary, only its entries are hashed and not each row.
    pub(crate) fn dictionary(&self, rows: &[Row], limit: Limit) -> Option<Dictionary<&[u8]>> {
        let entry = |row: Row| {
            let block = &self.0[row.block()];
            Some(block.first_entry + block.codes.as_ref()?[row.place()] as u64)
        };
        Dictionary::build(rows, limit, entry, |row| self.get(row)).map(Dictionary::sorted)
    }
}
