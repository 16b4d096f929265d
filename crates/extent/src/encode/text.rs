//! Text: a sorted dictionary if values repeat, and otherwise all lengths followed by all bytes,
//! which compresses better than Parquet's plain encoding.

use std::ops::Range;

use parquet::basic::Encoding;
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};
use windrow_model::{ColumnStats, Value};

use super::chunk::{ChunkWriter, PageBounds, PageValues, code_width, put_codes};
use super::dictionary::{Dictionary, Limit, leading};
use super::{Encoded, Target, bits};
use crate::Result;
use crate::layout::column::{Present, Row};
use crate::layout::text::{BATCH_ROWS, TextColumn};
use crate::stats::{lower_bound, upper_bound};
use crate::vectorized::code_range;

/// A page of long values ends once it has this many bytes.
const PAGE_BYTES: usize = 1 << 20;
/// A reader decodes the whole dictionary to get any row, so it is kept to the size of a few pages.
const DICTIONARY_BYTES: usize = 4 << 20;

struct Text<'a> {
    column: &'a TextColumn,
    rows: &'a [Row],
    dictionary: Option<Dictionary<&'a [u8]>>,
    /// Without a dictionary, the values of the page being written, and where each starts.
    page_bytes: Vec<u8>,
    page_offsets: Vec<usize>,
    code_width: u32,
    stats: ColumnStats,
    /// No bound has been shortened.
    is_exact: bool,
    bytes: usize,
}

impl PageValues for Text<'_> {
    fn encoding(&self) -> Encoding {
        match self.dictionary {
            Some(_) => Encoding::RLE_DICTIONARY,
            None => Encoding::DELTA_LENGTH_BYTE_ARRAY,
        }
    }

    fn dictionary(&self) -> Option<(Vec<u8>, usize)> {
        let entries = &self.dictionary.as_ref()?.entries;
        let mut page = Vec::with_capacity(entries.iter().map(|entry| 4 + entry.len()).sum());
        for entry in entries {
            page.extend_from_slice(&(entry.len() as u32).to_le_bytes());
            page.extend_from_slice(entry);
        }
        Some((page, entries.len()))
    }

    fn take(&mut self, offered: Range<usize>) -> usize {
        if self.dictionary.is_some() {
            return offered.len();
        }
        self.page_bytes.clear();
        self.page_offsets.truncate(1);
        let mut values = Vec::with_capacity(BATCH_ROWS);
        for rows in self.rows[offered].chunks(BATCH_ROWS) {
            values.clear();
            self.column.locate(rows, &mut values);
            for value in &values {
                value.append_to(&mut self.page_bytes);
                self.page_offsets.push(self.page_bytes.len());
                if self.page_bytes.len() >= PAGE_BYTES {
                    return self.page_offsets.len() - 1;
                }
            }
        }
        self.page_offsets.len() - 1
    }

    fn put(&mut self, range: Range<usize>, page: &mut Vec<u8>) -> PageBounds {
        let (min, max) = match &self.dictionary {
            Some(Dictionary { entries, codes }) => {
                let codes = &codes[range];
                put_codes(codes, self.code_width, page);
                self.bytes += codes.iter().map(|&code| entries[code as usize].len()).sum::<usize>();
                let (min, max) = code_range(codes);
                (*entries.get(min as usize)?, entries[max as usize])
            }
            None => {
                let values =
                    self.page_offsets.windows(2).map(|ends| &self.page_bytes[ends[0]..ends[1]]);
                bits::put_deltas(
                    &values.clone().map(|value| value.len() as i64).collect::<Vec<_>>(),
                    true,
                    page,
                );
                page.extend_from_slice(&self.page_bytes);
                self.bytes += self.page_bytes.len();
                bounds_of(values)?
            }
        };
        let [min, max] = [min, max].map(String::from_utf8_lossy);
        let (lower, upper) = (lower_bound(&min).to_owned(), upper_bound(&max));
        self.is_exact &= lower == min && upper == max;
        let bounds = Some((Value::Text(lower.clone()), Value::Text(upper.clone())));
        self.stats =
            std::mem::take(&mut self.stats).union(ColumnStats { bounds, ..ColumnStats::default() });
        Some((lower.into_bytes(), upper.into_bytes()))
    }
}

fn bounds_of<'a>(values: impl Iterator<Item = &'a [u8]>) -> Option<(&'a [u8], &'a [u8])> {
    let mut keyed = values.map(|value| (u128::from_be_bytes(leading(value)), value));
    let first = keyed.next()?;
    // The first bytes, as one number, rule out nearly every value.
    let (min, max) = keyed.fold((first, first), |(min, max), value| {
        if value.0 > min.0 && value.0 < max.0 {
            (min, max)
        } else {
            (min.min(value), max.max(value))
        }
    });
    Some((min.1, max.1))
}

pub(super) fn encode(
    target: &Target,
    column: &TextColumn,
    present: &Present,
    rows: usize,
) -> Result<Encoded> {
    let values = present.rows.len();
    let dictionary =
        column.dictionary(&present.rows, Limit::new(values.div_ceil(2), values)).filter(|coded| {
            values > 0
                && coded.entries.iter().map(|entry| entry.len()).sum::<usize>() <= DICTIONARY_BYTES
        });
    let nulls = (rows - values) as u64;
    let mut text = Text {
        column,
        rows: &present.rows,
        code_width: dictionary
            .as_ref()
            .map_or(0, |coded| code_width(&coded.codes, coded.entries.len())),
        dictionary,
        page_bytes: Vec::new(),
        page_offsets: vec![0],
        stats: ColumnStats { nulls, ..ColumnStats::default() },
        is_exact: true,
        bytes: 0,
    };
    let chunk = ChunkWriter::write(&target.leaves[0], &mut text, rows, present.validity.as_ref())?;

    let (min, max) = match &text.stats.bounds {
        Some((Value::Text(min), Value::Text(max))) => {
            (Some(min.as_str().into()), Some(max.as_str().into()))
        }
        _ => (None, None),
    };
    let statistics = ValueStatistics::<ByteArray>::new(min, max, None, Some(nulls), false)
        .with_min_is_exact(text.is_exact)
        .with_max_is_exact(text.is_exact);
    let chunk = chunk.finish(Some(Statistics::ByteArray(statistics)), Some(text.bytes as u64))?;
    let stats = ColumnStats { original_size: (text.bytes + 4 * rows) as u64, ..text.stats };
    Ok(Encoded { chunks: vec![chunk], stats })
}
