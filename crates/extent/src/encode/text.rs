//! Text: a sorted dictionary if values repeat, and otherwise all lengths followed by all bytes,
//! which compresses better than Parquet's plain encoding.

use std::ops::Range;

use parquet::basic::Encoding;
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};
use windrow_model::{ColumnStats, Value};

use super::chunk::{ChunkWriter, PageBounds, PageValues, put_codes};
use super::dictionary::{Dictionary, Limit, leading};
use super::{Encoded, Target, bits};
use crate::Result;
use crate::layout::column::{Present, Row, TextBlocks};
use crate::stats::{lower_bound, upper_bound};

/// A page of long values ends once it has this many bytes.
const PAGE_BYTES: usize = 1 << 20;
/// A reader decodes the whole dictionary to get any row, so it is kept to the size of a few pages.
const DICTIONARY_BYTES: usize = 4 << 20;

struct Text<'a> {
    blocks: &'a TextBlocks,
    rows: &'a [Row],
    dictionary: Option<Dictionary<&'a [u8]>>,
    /// The values of the page being written, if there is no dictionary.
    page_values: Vec<&'a [u8]>,
    bounds: Option<(&'a [u8], &'a [u8])>,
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
        self.page_values.clear();
        self.page_values.extend(self.rows[offered].iter().map(|&row| self.blocks.get(row)));
        let mut bytes = 0;
        let last = self.page_values.iter().position(|value| {
            bytes += value.len();
            bytes >= PAGE_BYTES
        });
        self.page_values.truncate(last.map_or(usize::MAX, |last| last + 1));
        self.page_values.len()
    }

    fn put(&mut self, range: Range<usize>, page: &mut Vec<u8>) -> PageBounds {
        let (min, max) = match &self.dictionary {
            Some(Dictionary { entries, codes }) => {
                let codes = &codes[range];
                put_codes(codes, entries.len(), page);
                self.bytes += codes.iter().map(|&code| entries[code as usize].len()).sum::<usize>();
                let (min, max) = (codes.iter().copied().min()?, codes.iter().copied().max()?);
                (entries[min as usize], entries[max as usize])
            }
            None => {
                let lengths: Vec<i64> =
                    self.page_values.iter().map(|value| value.len() as i64).collect();
                bits::put_deltas(&lengths, true, page);
                // The bounds come first: their short loop pulls many values into the cache at once.
                let bounds = bounds_of(&self.page_values);
                let start = page.len();
                self.page_values.iter().for_each(|value| page.extend_from_slice(value));
                self.bytes += page.len() - start;
                bounds?
            }
        };
        self.bounds = Some(self.bounds.map_or((min, max), |all| (all.0.min(min), all.1.max(max))));
        let (min, max) = shortened(min, max);
        Some((min.into_bytes(), max.into_bytes()))
    }
}

fn bounds_of<'a>(values: &[&'a [u8]]) -> Option<(&'a [u8], &'a [u8])> {
    // Only values that tie for the least or greatest first eight bytes are compared in full.
    let prefixes: Vec<u64> =
        values.iter().map(|value| u64::from_be_bytes(leading(value))).collect();
    let tied = |prefix: u64| {
        values.iter().zip(&prefixes).filter(move |(_, p)| **p == prefix).map(|(v, _)| *v)
    };
    let (least, greatest) = (prefixes.iter().copied().min()?, prefixes.iter().copied().max()?);
    tied(least).min().zip(tied(greatest).max())
}

fn shortened(min: &[u8], max: &[u8]) -> (String, String) {
    let (min, max) = (String::from_utf8_lossy(min), String::from_utf8_lossy(max));
    (lower_bound(&min).to_owned(), upper_bound(&max))
}

pub(super) fn encode(
    target: &Target,
    blocks: &TextBlocks,
    present: &Present,
    rows: usize,
) -> Result<Encoded> {
    let values = present.rows.len();
    let dictionary =
        blocks.dictionary(&present.rows, Limit::new(values.div_ceil(2), values)).filter(|coded| {
            values > 0
                && coded.entries.iter().map(|entry| entry.len()).sum::<usize>() <= DICTIONARY_BYTES
        });
    let mut text = Text {
        blocks,
        rows: &present.rows,
        dictionary,
        page_values: Vec::new(),
        bounds: None,
        bytes: 0,
    };
    let chunk = ChunkWriter::write(&target.leaves[0], &mut text, rows, present.validity.as_ref())?;

    let nulls = (rows - values) as u64;
    let bounds = text.bounds.map(|(min, max)| shortened(min, max));
    let (min, max) = bounds.clone().map(|(min, max)| (min.into_bytes(), max.into_bytes())).unzip();
    let (least, greatest) = text.bounds.unzip();
    let (min_is_exact, max_is_exact) = (min.as_deref() == least, max.as_deref() == greatest);
    let statistics = ValueStatistics::new(
        min.map(ByteArray::from),
        max.map(ByteArray::from),
        None,
        Some(nulls),
        false,
    )
    .with_min_is_exact(min_is_exact)
    .with_max_is_exact(max_is_exact);
    let stats = ColumnStats {
        nulls,
        bounds: bounds.map(|(min, max)| (Value::Text(min), Value::Text(max))),
        original_size: (text.bytes + 4 * rows) as u64,
        ..ColumnStats::default()
    };
    let chunk = chunk.finish(Some(Statistics::ByteArray(statistics)), Some(text.bytes as u64))?;
    Ok(Encoded { chunks: vec![chunk], stats })
}
