//! Rows in aligned columns, for people.

use std::io::Write;

use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use unicode_width::UnicodeWidthStr;

use super::cells_of;
use super::printable;

/// Rows are measured this many at a time, and columns only ever widen.
const MEASURED_ROWS: usize = 5000;

struct Table<'a> {
    schema: &'a SchemaRef,
    widths: Vec<usize>,
    waiting: Vec<Vec<String>>,
    has_header: bool,
}

pub(super) fn write(
    schema: &SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    out: &mut impl Write,
) -> Result<()> {
    let header =
        schema.fields().iter().map(|field| printable(field.name(), false).into_owned()).collect();
    let mut table = Table {
        schema,
        widths: vec![0; schema.fields().len()],
        waiting: vec![header],
        has_header: true,
    };
    for batch in batches {
        let batch = batch?;
        let mut columns = cells_of(&batch)?;
        for row in 0..batch.num_rows() {
            let cells = columns
                .iter_mut()
                .map(|cells| printable(cells.text(row).unwrap_or(""), false).into_owned());
            table.waiting.push(cells.collect());
            if table.waiting.len() == MEASURED_ROWS {
                table.flush(out)?;
            }
        }
    }
    table.flush(out)
}

impl Table<'_> {
    fn flush(&mut self, out: &mut impl Write) -> Result<()> {
        for row in &self.waiting {
            self.widths
                .iter_mut()
                .zip(row)
                .for_each(|(width, cell)| *width = cell.width().max(*width));
        }
        if std::mem::take(&mut self.has_header) {
            self.waiting.insert(1, self.widths.iter().map(|width| "-".repeat(*width)).collect());
        }
        for row in self.waiting.drain(..) {
            let cells = row.iter().zip(&self.widths).zip(self.schema.fields()).map(
                |((cell, width), field)| {
                    let padding = " ".repeat(width - cell.width());
                    if field.data_type().is_numeric() {
                        padding + cell
                    } else {
                        format!("{cell}{padding}")
                    }
                },
            );
            writeln!(out, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}
