//! Any kind of column, through the `parquet` crate's writer.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::interleave;
use arrow::datatypes::Schema;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;
use windrow_model::ColumnStats;

use super::chunk::ZSTD_LEVEL;
use super::{Encoded, PAGE_ROWS, Target};
use crate::Result;
use crate::layout::column::Row;
use crate::stats::stats_of;
use crate::write::chunks_of;

/// Writes the column as a file of its own in memory, and takes the chunks out of that.
pub(super) fn encode(target: &Target, blocks: &[ArrayRef], rows: &[Row]) -> Result<Encoded> {
    let schema = Arc::new(Schema::new(vec![target.column.field()]));
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?))
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_max_row_group_row_count(None)
        .build();
    let options =
        ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let mut file = Vec::new();
    let mut writer = ArrowWriter::try_new_with_options(&mut file, schema.clone(), options)?;
    let blocks: Vec<&dyn Array> = blocks.iter().map(AsRef::as_ref).collect();
    let mut stats = ColumnStats::default();
    for rows in rows.chunks(PAGE_ROWS) {
        let places: Vec<_> = rows.iter().map(|row| (row.block(), row.place())).collect();
        let array = interleave(&blocks, &places)?;
        stats = stats.union(stats_of(&array, &target.column.kind)?);
        writer.write(&RecordBatch::try_new(schema.clone(), vec![array])?)?;
    }
    let footer = writer.close()?;
    Ok(Encoded { chunks: chunks_of(&Bytes::from(file), &footer, 0), stats })
}
