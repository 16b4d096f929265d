//! Assembling encoded values into a column chunk: levels, compression, page headers and indexes.

use std::cell::RefCell;
use std::ops::Range;

use arrow::buffer::BooleanBuffer;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder};
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::{Chunk, PAGE_ROWS, bits};

/// Compression is the largest cost of a load, and higher levels gain little on pages this small.
pub(super) const ZSTD_LEVEL: i32 = 1;

thread_local! {
    static COMPRESSOR: RefCell<Option<zstd::bulk::Compressor<'static>>> = const { RefCell::new(None) };
}

fn compress(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    COMPRESSOR.with_borrow_mut(|compressor| match compressor {
        Some(compressor) => compressor.compress(bytes),
        None => {
            let compressor = compressor.insert(zstd::bulk::Compressor::new(ZSTD_LEVEL)?);
            // Fewer, longer matches make log text both smaller and faster to write and read.
            compressor.set_parameter(zstd::zstd_safe::CParameter::MinMatch(7))?;
            compressor.compress(bytes)
        }
    })
}

/// The least and greatest value of a page, in Parquet's plain encoding.
pub(super) type PageBounds = Option<(Vec<u8>, Vec<u8>)>;

/// A column's values, ready to be written a page at a time. Nulls are left out of them.
pub(super) trait PageValues {
    fn encoding(&self) -> Encoding;

    /// The plain-encoded entries and their number, if values are codes.
    fn dictionary(&self) -> Option<(Vec<u8>, usize)>;

    /// Takes the first of the `offered` values for the next page, and says how many fit.
    fn take(&mut self, offered: Range<usize>) -> usize {
        offered.len()
    }

    /// Appends the values just taken.
    fn put(&mut self, values: Range<usize>, page: &mut Vec<u8>) -> PageBounds;
}

/// The bit width for `codes` into a dictionary of `entries`. Zstandard models bytes, so a width
/// that divides a byte wins back more than its padding. Whole bytes above that do so only if the
/// codes are uneven or clustered, which a page from the middle shows.
pub(super) fn code_width(codes: &[u32], entries: usize) -> u32 {
    let exact = (entries.max(2) - 1).ilog2() + 1;
    let padded = exact.next_multiple_of(8);
    let pays = |sample: &[u32]| {
        let mut page = Vec::new();
        bits::put_codes(sample, padded, &mut page);
        compress(&page).is_ok_and(|shrunk| shrunk.len() * 8 < sample.len() * exact as usize / 8 * 7)
    };
    match codes[codes.len() / 2..].get(..PAGE_ROWS) {
        _ if exact <= 8 => exact.next_power_of_two(),
        Some(sample) if padded > exact && pays(sample) => padded,
        _ => exact,
    }
}

pub(super) fn put_codes(codes: &[u32], width: u32, page: &mut Vec<u8>) {
    page.push(width as u8);
    bits::put_codes(codes, width, page);
}

pub(super) struct ChunkWriter {
    leaf: ColumnDescPtr,
    sink: TrackedWrite<Vec<u8>>,
    /// Pages that wait for the choice of whether to compress the chunk.
    undecided: Vec<(Vec<u8>, usize, Option<Encoding>)>,
    compressed: Option<bool>,
    uncompressed_size: usize,
    rows: usize,
    encodings: Vec<Encoding>,
    has_dictionary: bool,
    column_index: ColumnIndexBuilder,
    offset_index: OffsetIndexBuilder,
}

impl ChunkWriter {
    /// Writes every page of a column of `rows` rows.
    pub(super) fn write(
        leaf: &ColumnDescPtr,
        values: &mut impl PageValues,
        rows: usize,
        validity: Option<&BooleanBuffer>,
    ) -> Result<Self> {
        let mut chunk = Self {
            leaf: leaf.clone(),
            sink: TrackedWrite::new(Vec::new()),
            undecided: Vec::new(),
            compressed: None,
            uncompressed_size: 0,
            rows,
            encodings: vec![Encoding::RLE, values.encoding()],
            has_dictionary: false,
            column_index: ColumnIndexBuilder::new(leaf.physical_type()),
            offset_index: OffsetIndexBuilder::new(),
        };
        if let Some((entries, count)) = values.dictionary() {
            chunk.has_dictionary = true;
            chunk.encodings.push(Encoding::PLAIN);
            chunk.undecided.push((entries, count, None));
        }
        let (mut row, mut value, mut page) = (0, 0, Vec::new());
        while row < rows {
            let mut page_rows = PAGE_ROWS.min(rows - row);
            let valid = |page_rows| validity.map(|validity| validity.slice(row, page_rows));
            let offered = valid(page_rows).map_or(page_rows, |valid| valid.count_set_bits());
            let taken = values.take(value..value + offered);
            if taken < offered {
                page_rows =
                    valid(page_rows).and_then(|v| v.set_indices().nth(taken)).unwrap_or(taken);
            }
            page.clear();
            bits::put_levels(
                page_rows,
                valid(page_rows).filter(|_| taken < page_rows).as_ref(),
                &mut page,
            );
            let (min, max) = values.put(value..value + taken, &mut page).unwrap_or_default();
            chunk.column_index.append(taken == 0, min, max, (page_rows - taken) as i64);
            chunk.add_page(&page, page_rows, values.encoding())?;
            (row, value) = (row + page_rows, value + taken);
        }
        Ok(chunk)
    }

    /// The first data page, with the dictionary, decides whether the chunk is compressed: packed
    /// numbers often do not shrink, and are then faster to write and to read as they are.
    fn add_page(&mut self, page: &[u8], rows: usize, encoding: Encoding) -> Result<()> {
        if let Some(compressed) = self.compressed {
            let stored = if compressed { compress(page)? } else { page.to_vec() };
            return self.put_page(stored, page.len(), rows, Some(encoding));
        }
        let mut pages = std::mem::take(&mut self.undecided);
        pages.push((page.to_vec(), rows, Some(encoding)));
        let shrunk =
            pages.iter().map(|(page, ..)| compress(page)).collect::<std::io::Result<Vec<_>>>()?;
        let (mut before, mut after) = (0, 0);
        for ((page, _, encoding), shrunk) in pages.iter().zip(&shrunk) {
            let copies = if encoding.is_some() { self.rows.div_ceil(rows) } else { 1 };
            (before, after) = (before + page.len() * copies, after + shrunk.len() * copies);
        }
        let compressed = *self.compressed.insert(after < before / 16 * 15);
        for ((page, count, encoding), shrunk) in pages.into_iter().zip(shrunk) {
            let size = page.len();
            self.put_page(if compressed { shrunk } else { page }, size, count, encoding)?;
        }
        Ok(())
    }

    /// Writes a data page in `encoding`, or without one the dictionary page.
    fn put_page(
        &mut self,
        stored: Vec<u8>,
        size: usize,
        count: usize,
        encoding: Option<Encoding>,
    ) -> Result<()> {
        let (buf, num_values) = (Bytes::from(stored), count as u32);
        let page = match encoding {
            Some(encoding) => Page::DataPage {
                buf,
                num_values,
                encoding,
                def_level_encoding: Encoding::RLE,
                rep_level_encoding: Encoding::RLE,
                statistics: None,
            },
            None => Page::DictionaryPage {
                buf,
                num_values,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            },
        };
        let written = SerializedPageWriter::new(&mut self.sink)
            .write_page(CompressedPage::new(page, size))?;
        self.uncompressed_size += written.uncompressed_size;
        if encoding.is_some() {
            self.offset_index
                .append_offset_and_size(written.offset as i64, written.compressed_size as i32);
            self.offset_index.append_row_count(count as i64);
        }
        Ok(())
    }

    /// `statistics` is `None` where bounds would mislead other readers; the page bounds go too.
    /// `text_bytes` is the length of all values of a text column.
    pub(super) fn finish(
        self,
        statistics: Option<Statistics>,
        text_bytes: Option<u64>,
    ) -> Result<Chunk> {
        let bytes = Bytes::from(self.sink.into_inner()?);
        let offset_index = self.offset_index.build();
        let compression = match self.compressed {
            Some(true) => Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?),
            _ => Compression::UNCOMPRESSED,
        };
        let mut metadata = ColumnChunkMetaData::builder(self.leaf)
            .set_compression(compression)
            .set_encodings(self.encodings)
            .set_num_values(self.rows as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(self.uncompressed_size as i64)
            .set_dictionary_page_offset(self.has_dictionary.then_some(0))
            .set_data_page_offset(offset_index.page_locations.first().map_or(0, |page| page.offset))
            .set_unencoded_byte_array_data_bytes(text_bytes.map(|bytes| bytes as i64));
        let column_index = statistics.is_some().then(|| self.column_index.build()).transpose()?;
        if let Some(statistics) = statistics {
            metadata = metadata.set_statistics(statistics);
        }
        let close = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: self.rows as u64,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index,
            offset_index: Some(offset_index),
        };
        Ok(Chunk { bytes, close })
    }
}
