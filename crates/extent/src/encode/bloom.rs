//! Parquet's Bloom filters, for the columns of an index policy.

use parquet::bloom_filter::Sbbf;

use crate::Result;
use crate::layout::column::{DecodedColumn, Row, Values};

/// The share of extents that a search for an absent value still has to read.
const FALSE_POSITIVES: f64 = 0.01;

pub(super) fn filter(column: &DecodedColumn, rows: &[Row]) -> Result<Sbbf> {
    let rows = column.present(rows).rows;
    let mut filter = Sbbf::new_with_ndv_fpp(rows.len().max(1) as u64, FALSE_POSITIVES)?;
    match &column.values {
        Values::Narrow(blocks) => rows.iter().for_each(|row| filter.insert(&row.read(blocks))),
        Values::Wide(blocks) => rows.iter().for_each(|row| filter.insert(&row.read(blocks))),
        Values::Text(blocks) => {
            let mut values = Vec::new();
            for rows in rows.chunks(4096) {
                values.clear();
                blocks.locate(rows, &mut values);
                values.iter().for_each(|value| filter.insert(value.bytes()));
            }
        }
        Values::Other(_) => unreachable!("an index policy admits only text and integers"),
    }
    filter.fold_to_target_fpp(FALSE_POSITIVES);
    Ok(filter)
}
