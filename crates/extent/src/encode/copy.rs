//! Taking a text column's Snappy pages from a user's file without compressing them again. They are
//! decoded all the same, to check them and to give them our own bounds.

use arrow::array::{Array, AsArray, StringViewArray};
use parquet::basic::Compression;
use parquet::column::page::{CompressedPage, Page};

use super::chunk::ChunkWriter;
use super::text::{Summary, bounds_of};
use super::{Encoded, PAGE_ROWS, Target};
use crate::{ParquetSource, Result, TextForm};

/// The column of a whole row group, for which [`ParquetSource::can_copy`] holds.
pub(crate) fn copy(target: &Target, source: &ParquetSource, group: usize) -> Result<Encoded> {
    let name = &target.column.name;
    let all = 0..source.row_groups().nth(group).unwrap_or(0);
    let mut batches = source.read(
        group,
        &target.column,
        std::slice::from_ref(&all),
        PAGE_ROWS,
        TextForm::Views,
    )?;
    let mut unplaced = StringViewArray::new_null(0);
    let pages = source.stored_pages(group, name)?;
    let capacity = pages.iter().map(|page| page.buffer().len() + 64).sum();
    let mut chunk = ChunkWriter::new(target, Compression::SNAPPY, capacity);
    let (mut summary, mut rows, mut nulls) = (Summary::default(), 0, 0);

    for (index, mut page) in pages.into_iter().enumerate() {
        let size =
            uncompressed_size(&page).ok_or_else(|| source.unreadable(name, "a page is corrupt"))?;
        match &mut page {
            Page::DataPage { statistics, .. } | Page::DataPageV2 { statistics, .. } => {
                *statistics = None
            }
            Page::DictionaryPage { .. } if index == 0 => {
                chunk.put(CompressedPage::new(page, size))?;
                continue;
            }
            Page::DictionaryPage { .. } => {
                return Err(source.unreadable(name, "it has two dictionaries"));
            }
        }
        let (mut parts, mut missing) = (Vec::new(), page.num_values() as usize);
        while missing > 0 {
            if unplaced.is_empty() {
                let next = batches.next().ok_or_else(|| {
                    source.unreadable(name, "it has more rows than the footer says")
                });
                unplaced = next??.as_string_view().clone();
            }
            let taken = missing.min(unplaced.len());
            parts.push(unplaced.slice(0, taken));
            (unplaced, missing) = (unplaced.slice(taken, unplaced.len() - taken), missing - taken);
        }
        let values = parts.iter().flatten().flatten().map(str::as_bytes);
        let extremes = bounds_of(values.inspect(|value| summary.bytes += value.len()));
        let page_nulls = parts.iter().map(StringViewArray::null_count).sum();
        (rows, nulls) = (rows + page.num_values() as usize, nulls + page_nulls);
        if !parts.is_empty() {
            chunk.put_data(
                CompressedPage::new(page, size),
                page_nulls,
                summary.add_page(extremes),
            )?;
        }
    }
    if rows < all.end {
        return Err(source.unreadable(name, "it has fewer rows than the footer says"));
    }
    summary.finish(chunk, rows, nulls)
}

/// The second version of a data page keeps its levels, and perhaps its values, uncompressed.
fn uncompressed_size(page: &Page) -> Option<usize> {
    let levels = match *page {
        Page::DataPageV2 { is_compressed: false, .. } => return Some(page.buffer().len()),
        Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
            def_levels_byte_len as usize + rep_levels_byte_len as usize
        }
        _ => 0,
    };
    Some(levels + snap::raw::decompress_len(page.buffer().get(levels..)?).ok()?)
}
