//! Text: a sorted dictionary if values repeat, and otherwise all lengths followed by all bytes,
//! which compresses better than Parquet's plain encoding.

use std::ops::Range;

use parquet::basic::Encoding;
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};
use windrow_model::{ColumnStats, Value};

use super::chunk::{ChunkWriter, PageBounds, PageValues, code_width, put_codes, write_pages};
use super::dictionary::{Dictionary, Limit, leading};
use super::{Encoded, Target, bits};
use crate::Result;
use crate::layout::column::{Present, Row};
use crate::layout::text::{BATCH_ROWS, Located, TextColumn};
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
    page_offsets: Vec<i32>,
    code_width: u32,
    summary: Summary,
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
            Located::append_all(&values, &mut self.page_bytes, &mut self.page_offsets);
            if self.page_bytes.len() >= PAGE_BYTES {
                break;
            }
        }
        self.page_offsets.len() - 1
    }

    fn put(&mut self, range: Range<usize>, page: &mut Vec<u8>) -> PageBounds {
        match &self.dictionary {
            Some(Dictionary { entries, codes }) => {
                let codes = &codes[range];
                put_codes(codes, self.code_width, page);
                self.summary.bytes +=
                    codes.iter().map(|&code| entries[code as usize].len()).sum::<usize>();
                let (min, max) = code_range(codes);
                self.summary
                    .add_page(entries.get(min as usize).map(|min| (*min, entries[max as usize])))
            }
            None => {
                let values = self
                    .page_offsets
                    .windows(2)
                    .map(|ends| &self.page_bytes[ends[0] as usize..ends[1] as usize]);
                bits::put_deltas(
                    &values.clone().map(|value| value.len() as i64).collect::<Vec<_>>(),
                    true,
                    page,
                );
                page.extend_from_slice(&self.page_bytes);
                self.summary.bytes += self.page_bytes.len();
                self.summary.add_page(bounds_of(values))
            }
        }
    }
}

/// The statistics of a text column, gathered page by page.
#[derive(Default)]
pub(super) struct Summary {
    stats: ColumnStats,
    is_shortened: bool,
    /// The length of all values.
    pub(super) bytes: usize,
}

impl Summary {
    /// Takes a page's least and greatest value, and gives its entry in the page index.
    pub(super) fn add_page(&mut self, extremes: Option<(&[u8], &[u8])>) -> PageBounds {
        let [min, max] = <[_; 2]>::from(extremes?).map(String::from_utf8_lossy);
        let (lower, upper) = (lower_bound(&min).to_owned(), upper_bound(&max));
        self.is_shortened |= lower != min || upper != max;
        let bounds = Some((Value::Text(lower.clone()), Value::Text(upper.clone())));
        self.stats =
            std::mem::take(&mut self.stats).union(ColumnStats { bounds, ..ColumnStats::default() });
        Some((lower.into_bytes(), upper.into_bytes()))
    }

    pub(super) fn finish(self, chunk: ChunkWriter, rows: usize, nulls: usize) -> Result<Encoded> {
        let (min, max) = match &self.stats.bounds {
            Some((Value::Text(min), Value::Text(max))) => {
                (Some(min.as_str().into()), Some(max.as_str().into()))
            }
            _ => (None, None),
        };
        let statistics =
            ValueStatistics::<ByteArray>::new(min, max, None, Some(nulls as u64), false)
                .with_min_is_exact(!self.is_shortened)
                .with_max_is_exact(!self.is_shortened);
        let chunk =
            chunk.finish(Some(Statistics::ByteArray(statistics)), Some(self.bytes as u64))?;
        let stats = ColumnStats {
            nulls: nulls as u64,
            original_size: (self.bytes + 4 * rows) as u64,
            ..self.stats
        };
        Ok(Encoded { chunks: vec![chunk], stats })
    }
}

pub(super) fn bounds_of<'a>(
    values: impl Iterator<Item = &'a [u8]>,
) -> Option<(&'a [u8], &'a [u8])> {
    let mut keyed = values.map(|value| (u128::from_be_bytes(leading(value)), value));
    let mut min = keyed.next()?;
    let mut max = min;
    for (prefix, value) in keyed {
        // The first bytes, as one number, rule out nearly every value.
        if prefix <= min.0 && value < min.1 {
            min = (prefix, value);
        } else if prefix >= max.0 && value > max.1 {
            max = (prefix, value);
        }
    }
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
    let mut text = Text {
        column,
        rows: &present.rows,
        code_width: dictionary
            .as_ref()
            .map_or(0, |coded| code_width(&coded.codes, coded.entries.len())),
        dictionary,
        page_bytes: Vec::new(),
        page_offsets: vec![0],
        summary: Summary::default(),
    };
    let chunk = write_pages(target, &mut text, rows, present.validity.as_ref())?;
    text.summary.finish(chunk, rows, rows - values)
}
